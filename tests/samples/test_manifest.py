import io
import os
import subprocess
import sys
import unicodedata

import numpy as np
import pytest

from physid_dask.errors import InputError
from physid_dask.samples import manifest as manifest_module
from physid_dask.samples.manifest import MAX_ROWS, read_manifest

CLEAN = """\
path,subject,session,pith_x,sensor,mask
Größe/1.jpg,007,1,10.5,phone,masks/1.png
Größe/2.jpg,7,2,,NA,
b.png,NA,2,-3,phone,
"""
PHOTOS = ["Größe/1.jpg", "Größe/2.jpg", "b.png"]
SEMICOLONS = CLEAN.replace(",", ";")


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.fixture
def read(tmp_path):
    touch(tmp_path, *PHOTOS, "masks/1.png")

    def read(content, **options):
        (tmp_path / "m.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_manifest(tmp_path / "m.csv", **options)

    return read


SAVED_FORMS = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace("10.5", "10,5"),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace("10.5", "10,5"),
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "titles": '\ufeffOak, 12" and up; by subject\nSubject,oak\n\n' + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("\n", "\n\n, ,,,,\n"),
    "trailing columns": CLEAN.replace("\n", ",,\n"),
    "short rows": CLEAN.replace(",\n", "\n"),
    "empty first column": "".join(f",{line}" for line in CLEAN.splitlines(keepends=True)),
    "spaces": CLEAN.replace(",", " ,\u00a0"),
    "quotes": CLEAN.replace("007", ' "007"').replace("path", '"path"'),
    "headings": CLEAN.replace("path,subject", "Path, SUBJECT ").replace("pith_x", '"Pith\nX"'),
    "repeated header": CLEAN.replace("b.png", CLEAN.splitlines()[0] + "\nb.png"),
}


@pytest.mark.parametrize(
    ("other", "expected"),
    [("2,500", ["1,250", "2,500"]), ("0,500", [1.25, 0.5]), ("1234,567", [1.25, 1234.567])],
)
def test_a_comma_between_tabs_is_decimal_only_if_it_cannot_mark_thousands(read, other, expected):
    text = f"id\tsubject\tweight\tnote\n1,1\t1\t1,250\t3,4\n1,2\t1\t{other}\tcracked\n"
    assert read(text, need_files=False).columns["weight"].tolist() == expected


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_files_as_people_save_them(read, tmp_path, form):
    manifest = read(SAVED_FORMS[form])
    assert (manifest.source, len(manifest)) == (str(tmp_path / "m.csv"), 3)
    assert manifest.ids == manifest.columns["path"].tolist() == PHOTOS
    assert manifest.subjects == ["007", "7", "NA"]
    assert manifest.paths == [str(tmp_path / name) for name in PHOTOS]
    assert list(manifest.columns) == ["path", "session", "pith_x", "sensor", "mask"]
    np.testing.assert_array_equal(manifest.columns["session"], np.array([1, 2, 2], np.int64), strict=True)
    np.testing.assert_array_equal(manifest.columns["pith_x"], [10.5, np.nan, -3])
    assert manifest.columns["sensor"].tolist() == ["phone", "NA", "phone"]


def test_paths_start_from_the_manifest_and_ids_stay_as_written(tmp_path, monkeypatch):
    touch(tmp_path, "lists/x/1.jpg", "2.jpg", "3.jpg")
    written = ["x\\1.jpg", "../2.jpg", str(tmp_path / "3.jpg")]
    (tmp_path / "lists/m.csv").write_text("path,subject\n" + "".join(f"{path},a\n" for path in written))
    monkeypatch.chdir(tmp_path)
    manifest = read_manifest("lists/m.csv")
    assert manifest.ids == written
    assert manifest.paths == [str(tmp_path / name) for name in ("lists/x/1.jpg", "2.jpg", "3.jpg")]


@pytest.mark.parametrize(("on_disk", "written"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_accents_match_however_they_are_composed(read, tmp_path, on_disk, written):
    file, name = tmp_path / unicodedata.normalize(on_disk, "é.png"), unicodedata.normalize(written, "é.png")
    file.touch()
    manifest = read(f"path,subject,mask\nb.png,a,\n{name},a,{name}\n")
    assert manifest.ids == manifest.columns["path"].tolist() == ["b.png", name]
    assert file.samefile(manifest.paths[1])
    assert file.samefile(manifest.annotations(1, ["mask"])["mask"])


def test_features_need_no_files(read):
    manifest = read("id,subject,mask\n01,a,none.png\n1,a,\n", need_files=False)
    assert (manifest.ids, manifest.paths, list(manifest.columns)) == (["01", "1"], None, ["mask"])
    assert read("path,subject\nnone.jpg,a\n", need_files=False).ids == ["none.jpg"]
    with pytest.raises(InputError, match="no column 'id' or 'path'"):
        read("name,subject\n1,a\n", need_files=False)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["+1", "-02", str(2**63 - 1)], np.array([1, -2, 2**63 - 1])),
        (["1", str(2**63)], None),
        (["", str(2**53 + 1)], None),
        (["1", ""], np.array([1, np.nan])),
        ([".5", "1e3", "2."], np.array([0.5, 1000, 2])),
        *[
            (["1", text], None)
            for text in ["nan", "inf", "1e999", "1_000", "NA", "-", "2024-01-02", "\u0663"]
        ],
        (["1,5", "1.5"], None),
    ],
)
def test_column_types(read, cells, expected):
    rows = "".join(f"{row};a;{cell}\n" for row, cell in enumerate(cells))
    column = read("id;subject;value\n" + rows, need_files=False).columns["value"]
    expected = np.array(cells, np.dtypes.StringDType()) if expected is None else expected
    np.testing.assert_array_equal(column, expected, strict=True)


def test_column_names(read):
    manifest = read(",id,subject,Sample,Log-End,Width/mm\n0,a,b,c,top,3\n", need_files=False)
    assert list(manifest.columns) == ["unnamed_1", "sample_column", "log_end", "width_mm"]
    assert [manifest.column(name).item() for name in ("ID", "subject", "sample", "log end")] == [
        *"abc",
        "top",
    ]
    with pytest.raises(InputError, match=r"no column 'size'.* id, subject, unnamed_1, sample_column"):
        manifest.column("size")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        ("path,subject\n,\n", "line 1: no rows"),
        ("Oak\npath;name\nb.png;a\n", "line 2: no column 'subject'. Found: path, name"),
        ("Oak\nfile;name\nb.png;a\n", "line 2: no column 'path'. Found: file, name"),
        ("id,subject\n1,a\n", "line 1: no column 'path'"),
        ("path,subject,Pith X,pith-x\n", "line 1: two columns are named 'pith_x'"),
        *[(f"path,subject,{name}\n", "line 1: .* Rename") for name in ("zarr.json", ".x", "__x", "x" * 300)],
        ("path,subject\nb.png,a\n\nb.png,b\n", "line 4: duplicate id 'b.png', first on line 2"),
        ("id,path,subject\n1,b.png,a\n1 ,b.png,b\n", "line 3: duplicate id '1'"),
        *[
            (f"id,path,subject\n1,b.png,é 1\n2,b.png,{twin}\n", "line 3: .* look the same")
            for twin in ("e\u0301 1", "é\u00a01", "é 1\u200b")
        ],
        ("id,path,subject\n,b.png,a\n", "line 2: the id is empty"),
        ("id,path,subject\n1,,a\n", "line 2: the path is empty"),
        ('Oak\npath,subject,note\nb.png,a,"two\nlines"\nc.png, \n', "line 5: the subject is empty"),
        ("path,subject,pith_x,\nb.png,a,10,5\n", "line 2: '5' lies beyond the header's 3 columns"),
        ('path,subject\nb.png,a\nc.png,"b\nd.png,c\n', "line 3: check the quotation marks"),
        ("path,subject\nb.png,a\nc.png,a\nmasks,a\n", "line 3: 2 of 3 files .* not found: c.png, masks"),
        (CLEAN.replace("NA,\n", "NA,2.png\n"), "line 3: 1 of 2 files in the column 'mask' not found: 2.png"),
        ("path,subject\nb.png,a\nftp://logs/c.png,a\n", "line 3: .* only local paths and s3://"),
        (CLEAN.replace("-3", "n/a"), "line 4: cannot read pith_x 'n/a'"),
        (SEMICOLONS.replace("-3", "3,5"), "line 4: cannot read pith_x '3,5'"),
        *[
            (f"id;path;subject\n1;b.png;a\n2;b.png;{spoilt}\n", "line 3: a spreadsheet has spoilt")
            for spoilt in ("#N/A", "#REF!", "9.85121E+14", "9,85121E+14")
        ],
        ("path,subject\nC:\\logs\\b.png,a\n", "line 2: C:/logs/ is on a Windows drive"),
        (CLEAN.encode("cp1252"), 'not UTF-8 text, near .*nGr..e/1.jpg.* Save it as "CSV UTF-8"'),
        (CLEAN.encode("utf-16"), "CSV UTF-8"),
    ],
    ids=lambda value: "",
)
def test_bad_manifests_name_the_cause(read, content, message):
    with pytest.raises(InputError, match=rf"m\.csv.*{message}"):
        read(content)


def test_long_manifests_keep_their_order_and_line_numbers(read):
    content = "id,subject,n\n" + "".join(f"{row},s{row // 3},{row}\n" for row in range(3000))
    manifest = read(content, need_files=False)
    assert manifest.ids == list(map(str, range(3000)))
    np.testing.assert_array_equal(manifest.columns["n"], np.arange(3000))
    with pytest.raises(InputError, match="line 3002: duplicate id '5', first on line 7"):
        read(content + "5,a", need_files=False)


def test_missing_source(tmp_path):
    with pytest.raises(InputError, match=r"none\.csv: no such file or folder"):
        read_manifest(tmp_path / "none.csv")


def test_too_many_rows_are_refused_before_parsing(read):
    with pytest.raises(InputError, match="limit of 5,000,000 rows"):
        read(b'"x\n' * (MAX_ROWS + 2))


@pytest.mark.parametrize("form", ["clean", "crlf", "cr", "no final newline"])
def test_the_row_limit_is_exact(read, monkeypatch, form):
    monkeypatch.setattr(manifest_module, "MAX_ROWS", 3)
    assert len(read(SAVED_FORMS[form])) == 3
    monkeypatch.setattr(manifest_module, "MAX_ROWS", 2)
    with pytest.raises(InputError, match="limit of 2 rows"):
        read(SAVED_FORMS[form])


@pytest.mark.parametrize(
    ("spec", "rows"),
    [
        ("session=2", [1, 2]),
        (" Session = 01, 2.0", [0, 1, 2]),
        ("subject=7", [1]),
        ("subject=007,NA", [0, 2]),
        ("id=b.png", [2]),
        ("pith_x=-3", [2]),
        ({"session": 2, "sensor": ["phone"]}, [2]),
        ({"subject": 7, "session": (1, "2")}, [1]),
        ({}, [0, 1, 2]),
    ],
)
def test_select(read, spec, rows):
    chosen = read(CLEAN).select(spec, "--probes")
    np.testing.assert_array_equal(chosen, np.isin(range(3), rows), strict=True)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        *[(spec, "expected COLUMN=VALUE") for spec in ("session", "session=", "=1", "session=1,,2")],
        ("day=1", "no column 'day'. Its columns are: id, subject, path, session"),
        ("session=1,3", "has session=3. Its values are: 1, 2"),
        ("pith_x=nan", "Its values are: -3.0, 10.5"),
        ("sensor=phones", "Its values are: NA, phone"),
        ({"session": 1, "sensor": "NA"}, "meets all of"),
        ({"session": []}, "meets all of"),
    ],
)
def test_bad_selections_name_the_option(read, spec, message):
    with pytest.raises(InputError, match=f"^--probes: .*{message}"):
        read(CLEAN).select(spec, "--probes")


def test_annotations(read, tmp_path):
    manifest = read(CLEAN.replace("masks/", "masks\\"))
    first = manifest.annotations(0, ["pith_x", "pith_y", "mask", "session"])
    assert first == {"pith_x": 10.5, "mask": str(tmp_path / "masks/1.png"), "session": 1}
    assert list(map(type, first.values())) == [float, str, int]
    assert manifest.annotations(1, ["pith_x", "mask", "sensor"]) == {"sensor": "NA"}


def test_folder(tmp_path):
    photos = ["007/a.JPG", "007/day 2/b.heic", "7/a.png", "Größe/a.tif"]
    clutter = [
        "7/._a.png",
        "7/Thumbs.db",
        "7/.DS_Store",
        ".DS_Store",
        "Thumbs.db",
        "7/@eaDir/a.png/SYNOPHOTO_THUMB_M.jpg",
        "$RECYCLE.BIN/S-1-5/$R1.jpg",
        "7/.old/a.png",
        "7/a.txt",
        "__MACOSX/7/a.png",
        "._7.jpg",
        "notes.txt",
    ]
    touch(tmp_path / "data", *reversed(photos), *clutter)
    touch(tmp_path, "elsewhere/a.pgm")
    (tmp_path / "data/linked").symlink_to(tmp_path / "elsewhere")
    manifest = read_manifest(f"{tmp_path}/data/")
    assert manifest.ids == manifest.column("path").tolist() == [*photos, "linked/a.pgm"]
    assert manifest.subjects == ["007", "007", "7", "Größe", "linked"]
    assert manifest.paths == [str(tmp_path / "data" / name) for name in manifest.ids]
    assert read_manifest(tmp_path / "data", need_files=False).paths is None


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a/1.jpg", "2.jpg"], "directly in this folder, so they have no subject: 2.jpg"),
        (["a/1.txt"], "no samples"),
        pytest.param(
            [os.fsdecode(b"a/\xe9.jpg")],
            "not UTF-8",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="only Linux allows such names"),
        ),
    ],
)
def test_bad_folders(tmp_path, names, message):
    touch(tmp_path, *names)
    with pytest.raises(InputError, match=message):
        read_manifest(tmp_path)


class FakeS3:
    def __init__(self, objects):
        self.objects, self.requests = objects, []

    def info(self, url):
        self.requests.append(url)
        return {"type": "file" if url.removeprefix("s3://") in self.objects else "directory"}

    def exists(self, url):
        return bool(self.find(url, detail=True))

    def open(self, url, mode):
        return io.BytesIO(self.objects[url.removeprefix("s3://")])

    def find(self, url, **options):
        self.requests.append(url)
        return {key: {"size": 0} for key in self.objects if f"s3://{key}".startswith(f"{url}/")}


def test_s3_is_checked_by_listing(monkeypatch):
    names = [f"s{subject}/1.jpg" for subject in range(9)]
    listed = "path,subject\n" + "".join(f"../oak/{name},a\n" for name in names)
    s3 = FakeS3({f"logs/oak/{name}": b"" for name in names} | {"logs/lists/m.csv": listed.encode()})
    monkeypatch.setattr("physid_dask.s3._system", lambda: s3)
    urls = [f"s3://logs/oak/{name}" for name in names]
    assert read_manifest("s3://logs/lists/m.csv").paths == urls
    assert s3.requests == ["s3://logs/lists/m.csv", "s3://logs/oak"]
    assert read_manifest("s3://logs/oak/").paths == urls
    del s3.objects["logs/oak/s4/1.jpg"]
    with pytest.raises(InputError, match=r"line 6: 1 of 9 files .* \.\./oak/s4/1\.jpg"):
        read_manifest("s3://logs/lists/m.csv")


def test_manifests_import_no_heavy_library():
    code = "import sys, physid_dask.samples.manifest; print({'PIL', 'cv2', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
