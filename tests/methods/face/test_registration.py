import json
import re
from pathlib import Path

import cv2
import numpy as np
import pytest
from real_data import real_data
from scipy.spatial.transform import Rotation

import physid_dask as pid
from physid_dask.errors import InputError, SampleError
from physid_dask.methods.face import registration
from physid_dask.methods.face.correspondence import (
    X,
    Y,
    fit_frame,
    generic_frame,
    image_and_vertices,
    warped_mesh,
)
from physid_dask.methods.face.default import Face
from physid_dask.methods.face.detection import GENERIC
from physid_dask.methods.face.given import OTHER_SIDE
from physid_dask.methods.face.landmarks import NAMES, chosen
from physid_dask.methods.face.recogniser import Recogniser
from physid_dask.methods.face.registration import register
from physid_dask.methods.options import make_methods
from physid_dask.samples.sample import Sample
from physid_dask.synthetic.faces import SMALLEST_DEMO, scan_face, write_demo, write_landmarks
from physid_dask.synthetic.faces_scanner import Scanner
from physid_dask.synthetic.faces_shape import generic_depth

ROOT = Path(__file__).parents[3]
POINTS, LANDMARKS = scan_face(1, scanner=Scanner(spacing=2, holes=0))


class Depth(Recogniser):
    def extract(self, sample):
        return {"image": self.image(sample), **self.location(sample)}

    def compare(self, probes, references):
        return np.abs(probes["image"][:, None] - references["image"]).mean(axis=(2, 3))


def errors(points, landmarks):
    return np.linalg.norm(register(points).landmarks_in_scan - landmarks, axis=1)


def sample_of(folder, points=POINTS, landmarks=None, name="scan"):
    np.savetxt(folder / f"{name}.xyz", points, "%.6g")
    if landmarks is None:
        return Sample(str(folder / f"{name}.xyz"))
    write_landmarks(folder / f"{name}.csv", landmarks)
    return Sample(str(folder / f"{name}.xyz"), {"landmarks": str(folder / f"{name}.csv")})


def block_of(method, samples):
    templates = list(map(method.extract, samples))
    return {name: np.array([template[name] for template in templates]) for name in templates[0]}


def ellipsoid(count, radii):
    directions = np.random.default_rng(0).normal(size=(count, 3))
    return directions / np.linalg.norm(directions, axis=1, keepdims=True) * radii


def test_landmarks_are_found_under_every_expression():
    found = np.array([errors(*scan_face(person, session)) for person in range(3) for session in range(1, 6)])
    assert (found < 8).mean() > 0.95
    assert np.median(found) < 2.5


@pytest.mark.parametrize("angles", [(0, 0, 180), (180, 0, 0), (0, 180, 0), (90, 0, 0), (40, 130, 70)])
def test_a_face_is_found_whichever_way_it_is_turned(angles):
    turn = Rotation.from_euler("xyz", angles, degrees=True)
    assert errors(turn.apply(POINTS) + 1e5, turn.apply(LANDMARKS) + 1e5).max() < 8


def test_a_face_is_found_on_a_whole_bust_before_a_wall_among_strays():
    back = ellipsoid(8000, (85, 115, 80)) + LANDMARKS[5] + (0, 20, -170)
    shoulders = ellipsoid(8000, (230, 90, 110)) + LANDMARKS[5] + (0, -240, -110)
    wall = np.random.default_rng(0).uniform((-600, -600, -2502), (600, 600, -2500), (30_000, 3))
    strays = [*np.zeros((500, 3)), (1e30, 0, 0)]
    assert errors(np.vstack([back, POINTS, shoulders, wall, strays]), LANDMARKS).max() < 8


@pytest.mark.parametrize("spacing", [0.7, 3.0])
def test_dense_and_sparse_scans_agree(spacing):
    images = [
        image_and_vertices(register(points), generic_frame(), (), "ray")[0]
        for points in (POINTS, scan_face(1, scanner=Scanner(spacing=spacing, holes=0))[0])
    ]
    assert np.median(np.abs(images[0] - images[1])) < 0.003


@pytest.mark.parametrize(
    ("points", "reason"),
    [
        (POINTS[:40], "nearly empty or truncated: it has 40 points"),
        (POINTS * (1, 1, 0), "flat"),
        (POINTS * 0, "flat"),
        (POINTS[POINTS[:, 1] > LANDMARKS[5, 1] - 10], "truncated"),
        (POINTS / 1000, "impossible size.* 0.2\\d x .*option units"),
        (POINTS / 10, "impossible size.*option units"),
        (POINTS * 10, "impossible size.*option units"),
        (POINTS * 1e300, "impossible size.*e\\+302.*option units"),
        (ellipsoid(8000, (75, 110, 95)), "no face was found"),
        (
            np.column_stack([X.ravel(), Y.ravel(), 30 * np.exp(-(X**2 + Y**2).ravel() / 400)]),
            "no face was found",
        ),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_what_cannot_be_a_face_fails_with_its_reason(points, reason):
    with pytest.raises(SampleError, match=reason):
        register(points)


@pytest.mark.parametrize("scale", [0.5, 0.7, 1.35, 1.5, 2])
def test_a_face_at_the_wrong_scale_fails_with_its_size(scale):
    with pytest.raises(SampleError, match=r"impossible size.*units.*focal_length, pixel_size") as failure:
        register(POINTS * scale)
    assert float(re.search(r"about (\S+) times", str(failure.value))[1]) == pytest.approx(scale, rel=0.08)


def test_given_landmarks_do_not_excuse_the_scale():
    with pytest.raises(SampleError, match=r"about 1\.[34]\d times"):
        register(POINTS * 1.35, LANDMARKS * 1.35)


@pytest.mark.parametrize("scale", [0.87, 1.15])
def test_small_and_large_adults_pass(scale):
    assert errors(POINTS * scale, LANDMARKS * scale)[5] < 5


def test_neither_a_hood_nor_a_tight_crop_changes_the_size():
    hood = ellipsoid(30_000, (105, 135, 110))
    hood = hood[np.hypot(hood[:, 0], hood[:, 1].clip(0)) > 62] + LANDMARKS[2] + (0, 0, -105)
    for points in (np.vstack([POINTS, hood]), POINTS[np.linalg.norm(POINTS - LANDMARKS[5], axis=1) < 85]):
        assert errors(points, LANDMARKS)[5] < 5


def test_a_depth_cameras_frame_needs_its_focal_length(tmp_path):
    x, y = np.mgrid[-80:80:0.5, -120:110:0.5].reshape(2, -1)
    x, y, away = np.array([x, y, 680 - generic_depth(x, y)])[:, np.isfinite(generic_depth(x, y))]
    frame = np.full((480, 640), 1500.0)
    np.minimum.at(frame, ((240 - 580 * y / away).astype(int), (320 + 580 * x / away).astype(int)), away)
    cv2.imwrite(path := str(tmp_path / "frame.png"), frame.round().astype(np.uint16))
    with pytest.raises(SampleError, match=r"needs focal_length, or pixel_size.* measures 6\d\d x"):
        Face().extract(Sample(path))
    for method in (Face(focal_length=580), Face(pixel_size=1.25)):
        np.testing.assert_allclose(method.extract(Sample(path))["landmarks"][5], (0, 0, -680), atol=4)


def test_units_apply_to_the_scan_and_its_landmarks(tmp_path):
    template = Face(units="cm").extract(sample_of(tmp_path, POINTS / 10, LANDMARKS / 10))
    np.testing.assert_allclose(template["landmarks"], LANDMARKS, atol=0.06)


@pytest.mark.parametrize("order", [list(range(11)), OTHER_SIDE])
def test_given_landmarks_are_used_whoever_left_is_meant(tmp_path, order):
    template = Depth().extract(sample_of(tmp_path, landmarks=LANDMARKS[order]))
    np.testing.assert_allclose(template["landmarks"], LANDMARKS, atol=0.01)
    assert "landmark_error" not in template


@pytest.mark.parametrize("numbers", [(0,), (0, 4, 5), (0, 4, 7, 9), (0, 1, 3, 4, 7, 9), range(7)])
@pytest.mark.parametrize("order", [list(range(11)), OTHER_SIDE])
def test_a_few_landmarks_are_read_whoever_left_is_meant(tmp_path, numbers, order):
    known = np.isin(np.arange(11), numbers)
    sample = sample_of(tmp_path, landmarks=np.where(known[:, None], LANDMARKS, np.nan)[order])
    np.testing.assert_allclose(Face().extract(sample)["landmarks"][known], LANDMARKS[known], atol=0.01)
    compared = Face(annotated="compare").extract(sample)["landmark_error"]
    np.testing.assert_array_equal(compared < 8, known)


@pytest.mark.parametrize(("numbers", "place"), [((5,), 10), ((0, 4, 5), 10), (range(11), 7)])
def test_a_landmark_in_the_wrong_place_is_named(numbers, place):
    given = np.where(np.isin(np.arange(11), numbers)[:, None], LANDMARKS, np.nan)
    given[5] = LANDMARKS[place]
    with pytest.raises(SampleError, match=r"nose_tip is \d\d mm from where the face has it"):
        register(POINTS, given)


def test_comparing_is_not_guided_and_missing_landmarks_are_found(tmp_path):
    given = np.where(np.isin(np.arange(11), (5, 10))[:, None], LANDMARKS + 2, np.nan)
    sample = sample_of(tmp_path, landmarks=given)
    unguided = Depth().extract(Sample(sample.path))["landmarks"]
    compared = Depth(annotated="compare").extract(sample)
    np.testing.assert_array_equal(compared["landmarks"], unguided)
    np.testing.assert_allclose(
        compared["landmark_error"], np.linalg.norm(unguided - given, axis=1), atol=0.02
    )
    used = Depth().extract(sample)["landmarks"]
    np.testing.assert_allclose(used, np.where(np.isnan(given), unguided, given), atol=0.01)


@pytest.mark.parametrize(
    ("landmarks", "reason"),
    [
        (None, "needs a file in the manifest's column landmarks"),
        (LANDMARKS + 200, "left_eye_outer is \\d+ mm from the scan"),
        (LANDMARKS[::-1], "from those of any face"),
        (LANDMARKS * np.nan, "holds no landmark"),
    ],
)
def test_bad_landmarks_fail_the_sample(tmp_path, landmarks, reason):
    with pytest.raises(SampleError, match=reason):
        Depth(registration="landmarks").extract(sample_of(tmp_path, landmarks=landmarks))


def test_an_unknown_landmark_is_named(tmp_path):
    sample = sample_of(tmp_path, landmarks=LANDMARKS)
    (tmp_path / "scan.csv").write_text("name,x,y,z\near,1,2,3\n")
    with pytest.raises(SampleError, match="unknown landmark ear: the names are left_eye_outer"):
        Face().extract(sample)


def test_landmark_sets_are_numbers_or_names_and_can_be_swept():
    assert [len(chosen(name)) for name in ("11", "10", "9", "8", "7")] == [11, 10, 9, 8, 7]
    assert NAMES.index("mouth_middle") not in chosen("10")
    assert chosen("chin+nose_tip") == (5, 10)
    assert [method.landmarks for method in make_methods([Depth], {"landmarks": [11, "chin"]})] == [
        "11",
        "chin",
    ]
    with pytest.raises(InputError, match="give one of 11, 10"):
        make_methods([Depth], {"landmarks": "ear"})


@pytest.mark.parametrize(
    ("value", "sets"),
    [
        ("nose_tip, chin,left_eye_outer", ["nose_tip+chin+left_eye_outer"]),
        (["nose_tip", "chin"], ["nose_tip+chin"]),
        ("7,10,11", ["7", "10", "11"]),
        ("nose_tip+chin,nose_tip+nose_base", ["nose_tip+chin", "nose_tip+nose_base"]),
    ],
)
def test_a_list_of_names_is_one_set_and_a_list_of_sets_is_a_sweep(value, sets):
    assert [method.landmarks for method in make_methods([Depth], {"landmarks": value})] == sets


@pytest.mark.parametrize("options", [{}, {"registration": "icp"}, {"resampling": "closest"}])
def test_the_generic_face_gives_its_own_depth_image(tmp_path, options):
    x, y = np.mgrid[-75:75:1.7, -120:110:1.7].reshape(2, -1)
    sample = sample_of(tmp_path, np.column_stack([x, y, generic_depth(x, y)]), GENERIC)
    image, base = Depth(**options).image(sample), generic_frame().base_mesh
    assert (image.shape, image.dtype) == ((64, 64), np.float32)
    assert np.nanmedian(np.abs(100 * (image - 1) - base)) < 0.3
    np.testing.assert_allclose(
        Depth(**options).vertices(sample)[:, 2], 100 * (image[np.isfinite(base)] - 1), atol=1e-3
    )


def test_the_base_mesh_drops_what_is_far_from_a_training_face():
    face = register(POINTS, LANDMARKS)
    _, y = face.surface.filled.axes
    sunken = face.surface.filled.with_depth(face.surface.filled.depth - 60 * (y < -20)[:, None])
    other = face._replace(surface=face.surface._replace(filled=sunken))
    whole, cropped = (fit_frame(faces, ()).base_mesh for faces in ([face, face], [face, other]))
    np.testing.assert_array_equal(cropped[Y > -20], whole[Y > -20])
    centre = (np.abs(X) < 20) & (Y < -45) & (Y > -70)
    assert np.isfinite(whole[centre]).all()
    assert np.isnan(cropped[centre]).all()


def test_warping_takes_a_smile_onto_the_mean_landmarks():
    face = register(*scan_face(2, 2, scanner=Scanner(spacing=2, holes=0)))
    mesh = warped_mesh(face, GENERIC, chosen("11")).reshape(-1, 1, 3)
    assert np.nanmin(np.linalg.norm(mesh - GENERIC, axis=2), axis=0).max() < 2


def test_methods_share_one_registration_and_fit_without_failed_samples(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(
        registration, "register", lambda *given, **more: calls.append(1) or register(*given, **more)
    )
    sample, flat = sample_of(tmp_path), sample_of(tmp_path, POINTS * (1, 1, 0), name="flat")
    for method in (Face(), Depth(), Depth(landmarks=7, resampling="closest")):
        method.extract(sample)
    assert len(calls) == 1
    assert (Depth().needs_fit, Depth.optional_fit, Face().needs_fit) == (True, True, False)
    assert set(Depth().fit([flat, sample], ["a", "b"])) == {"mean_landmarks", "base_mesh"}
    with pytest.raises(InputError, match="none of the training samples"):
        Depth().fit([flat], ["a"])


def test_face_tells_people_apart_across_expressions(tmp_path):
    samples = [
        sample_of(tmp_path, scan_face(person, session)[0], name=f"{person}-{session}")
        for person in range(4)
        for session in (0, 2 + person)
    ]
    block = block_of(Face(), samples)
    scores, same = Face().compare(block, block), np.kron(np.eye(4), np.ones((2, 2))) > 0
    assert scores[same].max() < scores[~same].min()
    assert not scores.diagonal().any()
    for method in (Face(), Depth()):
        pictures = [*method.stages(samples[0]), *method.aligned(*samples[:2], 0)]
        assert all(np.isfinite(picture).all() and picture.std() > 0 for _, picture in pictures)


@pytest.mark.parametrize("scale", [0.9, 1.1, (0.92, 0.92, 1)])
def test_face_knows_people_at_a_slightly_wrong_scale(tmp_path, scale):
    references, probes = (
        block_of(
            Face(),
            [
                sample_of(tmp_path, scan_face(person, session)[0] * factor, name=f"{person}-{session}")
                for person in range(3)
            ],
        )
        for session, factor in ((0, 1), (1, scale))
    )
    scores, same = Face().compare(probes, references), np.eye(3, dtype=bool)
    assert scores[same].max() < scores[~same].min()
    np.testing.assert_allclose(probes["face_size"] / references["face_size"], np.min(scale), rtol=0.04)
    # Version 1 stored only the faces as scanned.
    as_scanned = Face().compare(probes, {"relief": references["relief"]})
    assert (scores[same] < as_scanned[same] - 0.1).all()


def test_a_fit_on_shared_groundwork_is_the_same(tmp_path):
    samples = [sample_of(tmp_path, scan_face(person)[0], name=str(person)) for person in range(3)]
    eigen, dct = make_methods(["face-eigen", "face-dct"], {"landmarks": "7"})
    assert eigen.groundwork() == dct.groundwork()
    shared = eigen.with_fit(dct.groundwork().fit(samples, "abc")).fit(samples, "abc")
    np.testing.assert_equal(shared, eigen.fit(samples, "abc"))


@pytest.mark.extended
def test_a_real_scan_has_its_landmarks_within_8_mm():
    folder = real_data("faces3d")
    truth = json.loads((folder / "james.ljson").read_text())["groups"]["LJSON"]["landmarks"]["points"]
    found = Face().extract(Sample(str(folder / "james.obj")))["landmarks"]
    counterparts = np.array(truth)[[26, 23, 34, 20, 17, 37, 40, 54, 62, 48, 8]]
    assert np.linalg.norm(found - counterparts, axis=1).max() < 8


@pytest.mark.extended
def test_simulated_people_are_identified_and_landmarked(tmp_path, monkeypatch):
    real_data("faces3d")
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from faces_simulation import simulate, write_scans

    manifest = write_scans(tmp_path, simulate(seed=5, people=15))
    settings = {"references": "split=train", "probes": "split=test", "cluster": "threads", "report": False}
    result = pid.run(manifest, method=Face(annotated="compare"), out=tmp_path / "run.zarr", **settings)
    assert result.methods["face"]["rank1"] >= 0.98
    found = (result.open()["face/templates"]["landmark_error"] < 8).mean("sample").compute()
    assert found.min() > 0.85
    assert found.sel(landmark="nose_tip") > 0.97


@pytest.mark.extended
def test_a_job_records_failures_and_goes_on(tmp_path):
    write_demo(tmp_path, SMALLEST_DEMO)
    np.savetxt(tmp_path / "faces/person001_3.xyz", POINTS / 1000)
    settings = {"method": "face", "cluster": "threads", "report": False, "intervals": False}
    result = pid.run(tmp_path / "faces/manifest.csv", out=tmp_path / "run.zarr", **settings)
    assert result.methods["face"]["failed_samples"] == 1
    assert "option units" in str(
        result.open()["face/templates"]["failure"].sel(sample="person001_3.xyz").values
    )
