import cv2
import numpy as np
import pytest

from physid_dask.errors import SampleError
from physid_dask.methods.log.face import locate_face
from physid_dask.methods.log.outline import centre_of_mass, find_outline
from physid_dask.samples.sample import Sample
from physid_dask.synthetic.logs import render_view

VIEW = render_view(0, size=320)
BOX = np.zeros((320, 320), bool)
BOX[100:200, 90:230] = True


@pytest.mark.parametrize("log", range(4))
def test_the_outline_and_pith_of_synthetic_logs_are_found(save, log):
    view = render_view(log, seed=1)
    mask = find_outline(view.rgb / np.float32(255))
    assert (mask & view.mask).sum() / (mask | view.mask).sum() > 0.9
    assert locate_face(Sample(save(view.rgb))).pith_in_photo == pytest.approx(view.pith, abs=6)


def test_most_real_piths_are_found(real_rows):
    errors = []
    for row in real_rows("pith")[::3]:
        sample = Sample(row["path"])
        x, y = locate_face(sample).pith_in_photo
        errors.append(np.hypot(x - float(row["true_x"]), y - float(row["true_y"])) / max(sample.photo().size))
    assert np.mean(np.array(errors) < 0.02) > 0.7
    assert np.median(errors) < 0.01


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
def test_a_sliver_of_a_photo_fails_as_a_sample(save, shape):
    with pytest.raises(SampleError, match="too small"):
        locate_face(Sample(save(np.random.default_rng(0).integers(0, 256, shape, np.uint8))))


def test_alignment_puts_the_centre_of_mass_left_of_the_pith(save):
    picture = VIEW.rgb // 2
    picture[129:132, 199:202] = 255
    face = locate_face(Sample(save(picture), {"pith_x": 200, "pith_y": 130, "mask": save(BOX)}))
    assert face.alignment("none") == 0
    assert face.alignment("cm") == pytest.approx(np.degrees(np.arctan2(130 - 149.5, 200 - 159.5)))
    grey, mask = face.turned(face.alignment("cm"), 256)
    pith = centre_of_mass(grey > 0.9)
    assert np.subtract(pith, centre_of_mass(mask)) == pytest.approx((45 * 256 / 169, 0), abs=1.5)
