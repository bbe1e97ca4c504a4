import builtins
import gzip

import cv2
import numpy as np
import pytest

from physid_dask.errors import SampleError
from physid_dask.samples import scan as scan_module
from physid_dask.samples.scan import read_landmarks, read_scan
from physid_dask.samples.scan_numbers import read_numbers

trimesh = pytest.importorskip("trimesh")

ROWS, COLUMNS = 9, 12
_y, _x = np.mgrid[:ROWS, :COLUMNS]
GRID = np.dstack([_x * 2.5, _y * -2.5, np.random.default_rng(0).normal(-900, 20, _x.shape)]).round(3)
POINTS = GRID.reshape(-1, 3)
QUADS = (_y * COLUMNS + _x)[:-1, :-1].reshape(-1, 1) + np.array([0, COLUMNS, COLUMNS + 1, 1])
TRIANGLES = QUADS[:, [0, 1, 2, 2, 3, 0]].reshape(-1, 3)


def lines(pattern, rows):
    return "".join(pattern.format(*row) + "\n" for row in rows).encode()


def frgc(valid=_x >= 0, missing="-999999.000000"):
    planes = (
        " ".join(f"{v:.6f}" if ok else missing for v, ok in zip(plane, valid.flat, strict=True))
        for plane in POINTS.T
    )
    flags = " ".join(map(str, valid.ravel().astype(int)))
    return "\r\n".join(
        [f"{ROWS} rows", f"{COLUMNS} columns", "pixels (flag X Y Z):", flags, *planes, ""]
    ).encode()


def exported(kind, faces=TRIANGLES, **options):
    shape = trimesh.PointCloud(POINTS) if faces is None else trimesh.Trimesh(POINTS, faces, process=False)
    data = shape.export(file_type=kind, **options)
    return data.encode() if isinstance(data, str) else data


def png(levels):
    return cv2.imencode(".png", levels)[1].tobytes()


XYZ = lines("{:.3f} {:.3f} {:.3f}", POINTS)
VERTICES = lines("v {:.3f} {:.3f} {:.3f}", POINTS)
MESHES = {
    "binary.ply": exported("ply"),
    "text.ply": exported("ply", encoding="ascii"),
    "a.obj": exported("obj"),
    "binary.STL": exported("stl"),
    "text.stl": exported("stl_ascii"),
}
CLOUDS = {
    "a.abs": frgc(),
    "a.abs.gz": gzip.compress(frgc()),
    "a.xyz": XYZ,
    "cloud.ply": exported("ply", None),
    "cloud-text.ply": exported("ply", None, encoding="ascii"),
    "cloud.obj": VERTICES,
}


@pytest.fixture
def read(tmp_path):
    def read(name, data, *arguments, reader=read_scan, **options):
        (tmp_path / name).write_bytes(data)
        return reader(str(tmp_path / name), *arguments, **options)

    return read


def assert_surface(scan):
    assert scan.points.shape == POINTS.shape
    centres = [
        np.sort(points[faces].mean(axis=1), axis=0)
        for points, faces in ((scan.points, scan.triangles), (POINTS, TRIANGLES))
    ]
    np.testing.assert_allclose(*centres, atol=1e-3)


@pytest.mark.parametrize("name", MESHES)
def test_meshes(read, name):
    assert_surface(read(name, MESHES[name]))


@pytest.mark.parametrize("name", CLOUDS)
def test_points_in_other_units(read, name):
    scan = read(name, CLOUDS[name], "cm")
    np.testing.assert_allclose(scan.points, POINTS * 10, atol=1e-3)
    assert scan.triangles is None


@pytest.mark.parametrize("missing", ["-999999.000000", "NaN"])
def test_frgc_grid(read, missing):
    valid = (_x + _y) % 5 > 0
    scan = read("a.abs", frgc(valid, missing))
    assert np.array_equal(scan.points, GRID[valid])


def test_numbers_are_read_as_python_reads_them():
    random = np.random.default_rng(1)
    values = random.normal(size=300) * 10.0 ** random.integers(-9, 9, 300)
    words = [format(value, style) for value in values for style in ("+.6f", ".4E", ".0f", "")] + [
        ".5",
        "5.",
        "1e3",
    ]
    found = read_numbers(" \t\r\n".join(words).encode(), 0, 9999)
    np.testing.assert_allclose(found, list(map(float, words)), rtol=1e-15)
    for word in (b"-", b".", b"1e", b"1e+", b"1.2.3", b"1-2", b"0x10", b"\xff"):
        assert read_numbers(b"1 " + word, 0, 9) is None


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbfX,Y,Z\r\n" + XYZ.replace(b" ", b",").replace(b"\n", b"\r\n"),
        b"# scanner 2\n108\n" + XYZ.replace(b"\n", b" 255 0 0\n"),
        XYZ.replace(b" ", b", ").rstrip(),
        XYZ.replace(b" ", b";").replace(b".", b","),
        XYZ.replace(b" ", b"\t").replace(b".", b","),
        b"nan nan nan\n" + XYZ,
    ],
    ids=range(6),
)
def test_xyz_as_people_save_it(read, data):
    assert np.array_equal(read("a.xyz", data).points, POINTS)


@pytest.mark.parametrize("data", [b"1 2 3\n4 5\n6 7 8 9\n", b"1 2 3\n4 5 6 7 8 9\n", b"1 2 3\n4 5 "])
def test_xyz_lines_of_different_lengths_fail(read, data):
    with pytest.raises(SampleError, match="as many as the first"):
        read("a.xyz", data)


@pytest.mark.parametrize(
    "data",
    [
        VERTICES + lines("f {} {} {} {}", QUADS + 1).rstrip(),
        VERTICES + lines("f {} {} {} {}", QUADS[:5] + 1) + lines("f {} {} {}", TRIANGLES[10:] + 1),
        VERTICES.replace(b"\n", b" 1 0 0\r\n") + b"vn 0 0 1\n" + lines("f\t{}//1 {}//1 {}//1", TRIANGLES + 1),
        VERTICES[: VERTICES.index(b"v 0.000 -5")] + lines("f {} {} {}", TRIANGLES[:22] - 24)
        + VERTICES[VERTICES.index(b"v 0.000 -5") :] + lines("f {} {} {}", TRIANGLES[22:] - len(POINTS)),
    ],
    ids=["quads", "mixed", "colours", "negative"],
)  # fmt: skip
def test_obj_dialects(read, data):
    assert_surface(read("a.obj", data))


def test_an_obj_with_too_few_faces_is_its_whole_cloud(read):
    scan = read("a.obj", VERTICES + lines("f {} {} {}", TRIANGLES[:40] + 1))
    assert scan.triangles is None
    assert np.array_equal(scan.points, POINTS)


def test_files_that_a_scan_names_stay_unopened(read, tmp_path, monkeypatch):
    (tmp_path / "skin.mtl").write_text("newmtl skin\nmap_Kd skin.png\n")
    (tmp_path / "skin.png").write_bytes(png(np.zeros((4, 4), np.uint8)))
    opened, real = [], builtins.open
    monkeypatch.setattr(
        builtins, "open", lambda path, *a, **k: opened.append(str(path)) or real(path, *a, **k)
    )
    faces = lines("f {}/1 {}/2 {}/1", TRIANGLES + 1).replace(b"f 3", b"usemtl skin\nf 3")
    assert_surface(read("a.obj", b"mtllib skin.mtl\n" + VERTICES + b"vt 0 0\nvt 1 1\n" + faces))
    assert_surface(
        read("a.ply", MESHES["text.ply"].replace(b"element", b"comment TextureFile skin.png\nelement", 1))
    )
    assert [path for path in opened if "skin" in path] == []


def test_points_without_a_reading_take_their_triangles_along(read):
    scan = read("a.obj", b"v nan nan nan\n" + VERTICES + b"f 1 2 3\n" + lines("f {} {} {}", TRIANGLES + 2))
    assert_surface(scan)


def test_depth_png(read):
    data = png(np.array([[0, 1000, 1010], [500, 0, 2000]], np.uint16))
    scan = read("a.png", data)
    assert scan.points.tolist() == [[0, 0.5, -1000], [1, 0.5, -1010], [-1, -0.5, -500], [1, -0.5, -2000]]
    assert read("a.png", data, pixel_size=2, depth_step=-0.1).points[3].tolist() == [2, -1, 200]
    assert read("a.png", data, focal_length=500).points[3].tolist() == [4, -2, -2000]


@pytest.mark.parametrize("name", [*MESHES, *CLOUDS, "a.png"])
def test_a_truncated_file_is_never_a_partial_scan(read, name):
    data = (MESHES | CLOUDS | {"a.png": png((-GRID[..., 2]).astype(np.uint16))})[name]
    for size in [*range(0, len(data) - 12, len(data) // 41), *range(len(data) // 2, len(data) // 2 + 25)]:
        # Nothing marks the end of these two, so a cut between lines or just before a break cannot show.
        if name.endswith((".xyz", ".obj")) and (size < 200 or b"\n" in data[size - 1 : size + 1]):
            continue
        with pytest.raises(SampleError, match=r"truncated|empty"):
            read(name, data[:size])


@pytest.mark.parametrize(
    ("name", "data", "reason"),
    [
        ("a.obj", b" \n", "the file is empty"),
        ("a.obj", b"# nothing\n", "no valid point"),
        ("a.stl", bytes(84), "no valid point"),
        ("a.abs", frgc(_x < 0), "no valid point"),
        ("a.png", png(np.zeros((4, 4), np.uint16)), "no valid point"),
        ("a.abs", frgc() + b"1\n", "it has more"),
        ("a.abs", frgc().replace(b"2.5", b"x.5"), "other than numbers"),
        ("a.obj", VERTICES + b"f 1 2 999\n", "damaged"),
        ("a.ply", MESHES["text.ply"].replace(b"\n3 0 ", b"\n3 999 "), "names a vertex"),
        ("a.abs", b"90000 rows\n90000 columns\npixels\n1", "the limit is 5,000,000"),
        ("a.ply", MESHES["binary.ply"].replace(b"vertex 108", b"vertex 9000000"), "the limit is"),
        ("a.png", png(np.ones((4, 4), np.uint8)), "--set registration=none with face-dct"),
        ("a.jpg", b"photo", "--set registration=none with face-dct, .* or face-ehmm"),
    ],
    ids=range(13),
)
def test_refusals(read, name, data, reason):
    with pytest.raises(SampleError, match=reason):
        read(name, data)


def test_the_size_limit_holds_after_unpacking(read, monkeypatch):
    monkeypatch.setattr(scan_module, "MAX_BYTES", 2000)
    for name in ("a.abs", "a.abs.gz"):
        with pytest.raises(SampleError, match="larger than the limit"):
            read(name, CLOUDS[name])


@pytest.mark.parametrize(
    "text",
    [
        "name,x,y,z\nnose_tip,1.5,2,-3\nchin,,,\n",
        "\ufeffExported\r\nZ;Landmark;X;Y;note\r\n-3; Nose Tip ;1,5;2;sure\r\n\r\n",
        ',x,y,z\n"nose-tip",1.5,2,-3e0\nchin,NA,NA,NA',
    ],
)
def test_landmarks(read, text):
    landmarks = read("a.csv", text.encode(), "cm", reader=read_landmarks)
    assert {name: point.tolist() for name, point in landmarks.items()} == {"nose_tip": [15, 20, -30]}


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "empty"),
        ("name,x,y\nchin,1,2", "lacks z"),
        ("name,x,y,z\nchin,1,2", "line 2: x, y and z must be three numbers"),
        ("name,x,y,z\nchin,1,2,3\nChin,1,2,3", "line 3: 'chin' is given twice"),
    ],
)
def test_bad_landmarks(read, text, reason):
    with pytest.raises(SampleError, match=reason):
        read("a.csv", text.encode(), reader=read_landmarks)


@pytest.mark.parametrize(("name", "reason"), [("absent.csv", "No such file"), ("folder", "Is a directory")])
def test_an_unreadable_landmarks_file_is_named(tmp_path, name, reason):
    (tmp_path / "folder").mkdir()
    with pytest.raises(SampleError, match=f"landmarks .*{name}: {reason}"):
        read_landmarks(str(tmp_path / name))
