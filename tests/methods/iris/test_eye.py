import itertools
from contextlib import suppress

import cv2
import numpy as np
import pytest
from other_eyes import STYLES, draw_eye, write_picture
from real_data import real_data
from scipy.ndimage import gaussian_filter1d

from physid_dask.errors import SampleError
from physid_dask.methods.iris.eye import agreement, locate_eye
from physid_dask.methods.iris.fish import FishIris
from physid_dask.methods.iris.smoothing import circular_gaussian
from physid_dask.samples.sample import Sample
from physid_dask.synthetic.logs import clouds


def sample_of(folder, pixels, mask=None):
    given = {} if mask is None else {"mask": write_picture(folder / "mask.png", mask.astype(np.uint8) * 255)}
    return Sample(write_picture(folder / "eye.bmp", pixels), given)


@pytest.mark.parametrize(
    "style",
    [pytest.param(name, marks=[pytest.mark.extended] * (name in ("huge", "far away"))) for name in STYLES],
)
def test_the_pupil_is_found_however_the_eye_is_drawn(tmp_path, style):
    pixels, pupil = draw_eye(fish=11, **STYLES[style])
    sample = sample_of(tmp_path, pixels, pupil)
    eye = locate_eye(sample, use_mask=False)
    assert agreement(sample, eye) > 0.95
    assert (
        np.hypot(*(eye.in_photo.centre - np.argwhere(pupil).mean(axis=0)[::-1])) < 0.05 * eye.in_photo.radius
    )


def test_the_specks_of_a_silver_iris_are_no_glare(tmp_path):
    radii = np.hypot(*np.mgrid[-150:150, -150:150])
    grey = np.where(radii < 100, 210 * (1 + 0.2 * clouds(np.random.default_rng(0), 300, 80)), 60)
    grey[radii < 45] = 15
    sample = sample_of(tmp_path, grey.clip(0, 255).astype(np.uint8), radii < 45)
    eye = locate_eye(sample, use_mask=False)
    assert agreement(sample, eye) > 0.97
    assert eye.valid.mean() > 0.95


@pytest.mark.parametrize("kind", ["noise", "slope", "shadows", "speckles", "spots", "sliver"])
def test_a_photo_without_a_pupil_says_so(tmp_path, kind):
    rng = np.random.default_rng(0)
    grey = {
        "noise": lambda: rng.random((200, 300)),
        "slope": lambda: np.linspace(0, 1, 300) * np.ones((200, 1)),
        "shadows": lambda: 0.5 + 0.2 * clouds(rng, 300, 6),
        "speckles": lambda: 0.5 + 0.2 * clouds(rng, 300, 30),
        "spots": lambda: 0.6 * (np.hypot(*(np.indices((300, 300)) % 60 - 30)) > 12),
        "sliver": lambda: rng.random((16, 3000)),
    }[kind]()
    with pytest.raises(SampleError, match="no pupil found"):
        locate_eye(sample_of(tmp_path, (255 * grey.clip(0, 1)).astype(np.uint8)), use_mask=False)


def test_a_pupil_is_found_under_a_ring_light_that_touches_a_highlight(tmp_path):
    sample = sample_of(tmp_path, *draw_eye(fish=401, ring=True))
    assert agreement(sample, locate_eye(sample, use_mask=False)) > 0.95


@pytest.mark.extended
def test_photos_of_other_things_mostly_fail_and_are_never_alike():
    """One photo of each person, log and material."""
    patterns = {"orl": "*/1.pgm", "oak": "*_1.jpg", "textures": "*_2_1.jpg"}
    paths = [path for name, pattern in patterns.items() for path in real_data(name).glob(pattern)]
    method, templates = FishIris(), []
    for path in paths:
        with suppress(SampleError):
            templates.append(method.extract(Sample(str(path))))
    assert len(templates) < 0.15 * len(paths)
    for one, other in itertools.combinations(templates, 2):
        sides = ({name: array[None] for name, array in side.items()} for side in (one, other))
        assert np.nanmin(method.compare(*sides)) > 0.7


@pytest.mark.parametrize(("length", "deviation"), [(40, 1.5), (128, 8), (512, 512 / 72)])
def test_circular_smoothing_equals_scipys(length, deviation):
    signal = np.random.default_rng(0).random(length)
    expected = gaussian_filter1d(signal, deviation, mode="wrap")
    np.testing.assert_allclose(signal @ circular_gaussian(length, deviation), expected)


def test_a_given_mask_is_used_as_it_is(tmp_path):
    pixels, _ = draw_eye()
    mask = cv2.circle(np.zeros(pixels.shape[:2], np.uint8), (120, 100), 30, 1, -1)
    pupil = locate_eye(sample_of(tmp_path, pixels, mask), use_mask=True).in_photo
    np.testing.assert_allclose(pupil.centre, (120, 100), atol=0.01)
    np.testing.assert_allclose(pupil.radii, 30, atol=0.7)


def test_masks_that_mark_no_pupil_are_refused(tmp_path):
    pixels, pupil = draw_eye()
    ring = cv2.dilate(pupil.view(np.uint8), np.ones((51, 51))) & ~pupil
    for mask, reason in ((ring, "must mark the pupil"), (0 * ring, "empty"), (pupil[1:], "400 x 299")):
        with pytest.raises(SampleError, match=reason):
            locate_eye(sample_of(tmp_path, pixels, mask), use_mask=True)


@pytest.mark.parametrize(("shape", "alignment", "period"), [("oval", "pca", 180), ("pear", "max_rot", 360)])
def test_a_pre_alignment_follows_the_turn(tmp_path, shape, alignment, period):
    eye = locate_eye(sample_of(tmp_path, draw_eye(angle=130, shape=shape, glints=0)[0]), use_mask=False)
    assert eye.direction(alignment) % period == pytest.approx(130, abs=3)


def test_highlights_and_what_is_outside_the_photo_are_masked(tmp_path):
    pixels, pupil = draw_eye(shape="round", glints=0, off=0, slope=0)
    radius = np.sqrt(pupil.sum() / np.pi)
    cv2.circle(pixels, (200, round(150 - 1.5 * radius)), 6, (255, 255, 255), -1)
    _, valid = locate_eye(sample_of(tmp_path, pixels[:, : round(200 + 1.5 * radius)]), False).strip()
    assert not valid[32, 128]  # half-way out, a quarter turn from the right
    assert valid[:28, 0].all()
    assert not valid[36:, 0].any()
    assert valid[:, 200:440].mean() > 0.98
