import cv2
import numpy as np
import pytest
from real_data import real_data

from physid_dask.errors import SampleError
from physid_dask.methods.log.default import Log
from physid_dask.methods.log.face import locate_face
from physid_dask.methods.log.fingercode import LogFingerCode
from physid_dask.methods.log.located import Search
from physid_dask.methods.log.outline import find_outline
from physid_dask.methods.log.shape import LogShape
from physid_dask.methods.regions import centre_of_mass
from physid_dask.samples.sample import Sample
from physid_dask.synthetic.logs import ground, render_view

VIEW = render_view(0, size=320)
BOX = np.zeros((320, 320), bool)
BOX[100:200, 90:230] = True


def overlap(one, other):
    return (one & other).sum() / (one | other).sum()


@pytest.mark.parametrize("log", range(2))
def test_the_outline_and_pith_of_synthetic_logs_are_found(save, log):
    view = render_view(log, seed=1, size=480)
    sample = Sample(save(view.rgb))
    face = locate_face(sample)
    assert overlap(face.mask_in(sample.photo()), view.mask) > 0.9
    assert face.pith_in_photo == pytest.approx(view.pith, abs=2)


@pytest.mark.parametrize("seed", range(3))
def test_a_small_log_is_found_anywhere_in_clutter(seed):
    rng = np.random.default_rng(seed)
    scene, mask = ground(rng, 1000)[:750].astype(np.float32), np.zeros((750, 1000), bool)
    for _ in range(60):
        ends = rng.integers(0, 1000, (2, 2)).tolist()
        cv2.line(
            scene, *ends, (rng.uniform(0, 0.8) * rng.uniform(0.8, 1, 3)).tolist(), int(rng.integers(2, 30))
        )
    top, left = rng.integers(0, (430, 680))
    mask[top : top + 320, left : left + 320] = VIEW.mask
    scene[mask] = VIEW.rgb[VIEW.mask] / 255
    assert overlap(find_outline(scene), mask) > 0.85


def test_a_small_log_in_a_large_photo_keeps_its_pixels(save):
    sample = Sample(
        save(np.pad(VIEW.rgb, ((40, 40), (840, 840), (0, 0)))),
        {"mask": save(np.pad(VIEW.mask, ((40,), (840,))))},
    )
    face = locate_face(sample)
    assert face.mask.sum() == pytest.approx(VIEW.mask.sum(), rel=0.02)
    assert face.pith_in_photo == pytest.approx(np.add(VIEW.pith, (840, 40)), abs=3)
    assert np.mean(face.mask_in(sample.photo(1000))) == pytest.approx(VIEW.mask.sum() / 800_000, rel=0.03)


@pytest.mark.extended
def test_nine_in_ten_real_piths_are_found(real_rows):
    notes = ((row["path"], {name: row[name] for name in ("true_x", "true_y")}) for row in real_rows("pith"))
    errors = np.array([Log(annotated="compare").location(Sample(*note))["pith_error"] for note in notes])
    assert np.mean(errors < 0.02) >= 0.9
    assert np.median(errors) < 0.006


@pytest.mark.extended
def test_logs_are_found_in_real_scenes():
    # Model-labelled centres and diameters, as shares of the longer side.
    circles = {
        "autre": (0.58, 0.41, 0.69),
        "douglas": (0.41, 0.37, 0.74),
        "logyard": (0.39, 0.35, 0.66),
        "outdoor": (0.37, 0.68, 0.55),
        "sawmill": (0.48, 0.4, 0.54),
    }
    for name, circle in circles.items():
        mask = find_outline(Sample(str(real_data("scenes") / f"{name}.jpg")).photo(1600).rgb)
        found = np.array([*centre_of_mass(mask), 2 * np.sqrt(mask.sum() / np.pi)]) / max(mask.shape)
        assert found == pytest.approx(circle, abs=0.04), name


def test_noise_is_no_log_unless_annotated(save):
    path = save(np.random.default_rng(0).integers(0, 256, (300, 400, 3), np.uint8))
    with pytest.raises(SampleError, match="no log found"):
        locate_face(Sample(path))
    assert locate_face(Sample(path, {"pith_x": 200, "pith_y": 150})).pith_in_photo == (200, 150)


@pytest.mark.parametrize("method", [LogFingerCode, LogShape])
def test_a_plain_disc_is_no_log(save, method):
    disc = np.full((300, 300, 3), 30, np.uint8)
    disc[np.hypot(*np.mgrid[-150:150, -150:150]) < 110] = 200, 160, 110
    with pytest.raises(SampleError, match="no log found"):
        method().extract(Sample(save(disc)))


@pytest.mark.parametrize("part", [np.s_[:, :], np.s_[100:220, 100:220]])
def test_a_grey_log_is_known_by_its_outline_or_its_rings(save, part):
    assert locate_face(Sample(save(VIEW.rgb[..., 1][part]))).mask.any()


@pytest.mark.extended
def test_real_faces_and_cloth_are_no_logs():
    for path in [*sorted(real_data("orl").glob("*/*"))[::50], real_data("textures") / "cotton_5_1.jpg"]:
        with pytest.raises(SampleError, match="no log found"):
            locate_face(Sample(str(path)))


def test_compared_annotations_do_not_guide_the_search(save):
    path, (x, y) = save(VIEW.rgb), locate_face(Sample(save(VIEW.rgb))).pith_in_photo
    method, found = Log(annotated="compare"), find_outline(VIEW.rgb / np.float32(255))
    for column in "pith", "true":
        record = method.location(
            Sample(path, {f"{column}_x": x + 48, f"{column}_y": y - 64, "mask": save(BOX)})
        )
        precision, recall = (found & BOX).sum() / found.sum(), (found & BOX).sum() / BOX.sum()
        f_measure = 2 / (1 / precision + 1 / recall)
        assert record == pytest.approx(
            {"pith_x": x, "pith_y": y, "pith_error": 0.25, "outline_f_measure": f_measure}
        )
    bare = method.location(Sample(path))
    assert np.isnan([bare["pith_error"], bare["outline_f_measure"]]).all()
    assert Log().location(Sample(path, {"true_x": 9, "true_y": 9})) == pytest.approx(
        {"pith_x": x, "pith_y": y}
    )


def test_the_pith_is_in_pixels_of_the_full_photo(save):
    path = save(cv2.resize(VIEW.rgb, (1920, 1920)))
    x, y = np.multiply(VIEW.pith, 6) + 2.5
    found, given = (locate_face(Sample(path, notes)) for notes in ({}, {"pith_x": x, "pith_y": str(y)}))
    assert found.pith_in_photo == pytest.approx((x, y), abs=18)
    assert given.pith_in_photo == (x, y)
    assert given.pith == pytest.approx(found.pith, abs=8)


def test_a_given_pith_picks_its_log_out_of_two(save):
    other = render_view(1, size=320)
    path = save(np.hstack([VIEW.rgb, other.rgb]))
    for view, left in (VIEW, 0), (other, 320):
        face = locate_face(Sample(path, {"pith_x": left + view.pith[0], "pith_y": view.pith[1]}))
        assert face.mask.sum() == pytest.approx(view.mask.sum(), rel=0.15)


@pytest.mark.parametrize("mark", [np.uint8(255), np.uint8(1), np.uint16(1), True])
def test_any_non_zero_value_marks_the_log(save, mark):
    face = locate_face(Sample(save(VIEW.rgb), {"mask": save(BOX * mark)}))
    assert np.array_equal(face.mask, np.ones((100, 140)))


def test_transparency_is_a_mask(save):
    face = locate_face(Sample(save(np.dstack([VIEW.rgb, BOX * np.uint8(255)]))))
    assert np.array_equal(face.mask, np.ones((100, 140)))


@pytest.mark.parametrize(
    ("notes", "reason"),
    [
        ({"pith_x": 5}, "pith_y is missing"),
        ({"pith_x": "left", "pith_y": 5}, "pith_x is not a number: 'left'"),
        ({"pith_x": 5, "pith_y": np.nan}, "pith_y is not a number"),
        ({"pith_x": 321, "pith_y": 5}, "outside the photo of 320 x 320"),
        ({"pith_x": 5, "pith_y": -np.inf}, "outside the photo"),
        ({"pith_x": 5, "pith_y": 5, "mask": BOX}, "outside the log's outline"),
        ({"mask": BOX[:300]}, "mask is 320 x 300 pixels but the photo is 320 x 320"),
        ({"mask": BOX & False}, "mask is empty"),
        ({"mask": np.eye(320, dtype=bool)}, "too narrow"),
        ({"mask": "absent.png"}, "mask absent.png: No such file"),
        ({"mask": __file__}, "not a readable"),
    ],
)
def test_a_bad_annotation_fails_the_sample_with_its_reason(save, notes, reason):
    notes = {name: save(value) if isinstance(value, np.ndarray) else value for name, value in notes.items()}
    with pytest.raises(SampleError, match=reason):
        locate_face(Sample(save(VIEW.rgb), notes))


def test_a_face_without_any_texture_fails(save):
    with pytest.raises(SampleError, match="blank within"):
        locate_face(Sample(save(BOX), {"mask": save(BOX)}))


@pytest.mark.parametrize("shape", [(16, 3000), (3000, 16), (16, 16)])
@pytest.mark.parametrize("search", [Search(), Search(outline="growing-grey", pith="pca")])
def test_a_sliver_of_a_photo_fails_as_a_sample(save, shape, search):
    with pytest.raises(SampleError, match=r"too small|too narrow|no log"):
        locate_face(Sample(save(np.random.default_rng(0).integers(0, 256, shape, np.uint8))), search)
