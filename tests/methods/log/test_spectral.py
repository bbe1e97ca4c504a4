import itertools

import cv2
import numpy as np
import pytest
from spectral.io import envi
from template_blocks import block_of

import physid_dask as pid
from physid_dask.methods.log.filters import QUANTUM
from physid_dask.methods.log.spectral import LogSpectral, spectral_distances
from physid_dask.methods.options import make_methods
from physid_dask.samples.sample import Sample
from physid_dask.synthetic.cubes import render_bands

WAVELENGTHS = (500, 1450)


def _pixels(log=0, scan=0, angle=0):
    return np.dstack(list(render_bands(log, scan, np.array(WAVELENGTHS), angle=angle)))


@pytest.fixture
def cube(tmp_path):
    numbers = itertools.count()

    def write(pixels, wavelengths=WAVELENGTHS, interleave="bsq", **annotations):
        path = str(tmp_path / f"{next(numbers)}.hdr")
        envi.save_image(path, pixels, interleave=interleave, metadata={"wavelength": wavelengths})
        return Sample(path, annotations)

    return write


def test_logs_are_told_apart_at_any_angle_by_the_mean_over_shared_cells(cube):
    method = LogSpectral(least_spread=0)
    block = block_of(method, map(cube, [_pixels(), _pixels(0, 1, 130), _pixels(1)]))
    scores = method.compare(block, block)
    assert np.array_equal(scores, scores[::-1].transpose(0, 2, 1))
    assert scores[:, 0, 1].min() < 0.6 * scores[:, :2, 2].min()
    features, valid = block["features"] * float(QUANTUM), block["valid"]
    assert scores[3, 0, 2] == pytest.approx(np.abs(features[0] - features[2])[:, valid[0] & valid[2]].mean())
    between = np.abs(features[0, 0] - features[0, 1])[valid[0]].mean()
    assert spectral_distances(block["features"][0], valid[0]) == pytest.approx(between * (1 - np.eye(2)))


def test_blurred_logs_are_no_nearer_each_other_than_sharp_mates(cube):
    blurred = (cv2.GaussianBlur(_pixels(log), (0, 0), 3) for log in (0, 1))
    block = block_of(LogSpectral(), map(cube, [_pixels(), _pixels(0, 1, 130), *blurred]))
    best, plain = (LogSpectral(least_spread=least).compare(block, block).min(axis=0) for least in (18, 0))
    assert plain[2, 3] < best[0, 1] < 0.7 * best[2, 3]


def test_the_rotation_is_the_probes_anticlockwise_turn(cube):
    method = LogSpectral(alignment="none", max_rotation=180)
    block = block_of(method, map(cube, [*(_pixels(angle=angle) for angle in (0, 45, -110)), _pixels(1)]))
    scores = method.compare(block, block)[:, 0]
    assert method.rotations({})[scores.argmin(axis=0)[:3]].tolist() == [0, 45, -110]
    assert scores[:, 1].min() < 0.6 * scores[:, 3].min()


def test_neither_layout_nor_units_matter_and_a_dead_band_is_harmless(cube):
    pixels = _pixels()
    dead = np.dstack([pixels, 0 * pixels[..., 0]])
    first = LogSpectral().extract(cube(dead, (*WAVELENGTHS, 1700), "bil", pith_x=120, pith_y=130))
    second = LogSpectral().extract(cube(dead / 4096, (0.5, 1.45, 1.7), "bip", pith_x=120, pith_y=130))
    assert all(np.array_equal(first[name], second[name]) for name in first)
    assert (first["pith_x"], first["pith_y"]) == (120, 130)
    assert first["features"][2].mean() < 0.05 * first["features"][0].mean()


def test_other_wavelengths_are_compared_only_when_chosen(cube):
    pair = cube(_pixels()), cube(_pixels(), (503, 1450))
    block = block_of(LogSpectral(), pair)
    with pytest.raises(pid.InputError, match=r"different wavelengths.*500 to 1450.*503 to 1450"):
        LogSpectral().compare(block, block)
    block = block_of(chosen := LogSpectral(wavelengths=500), pair)
    assert chosen.compare(block, block)[3, 0, 1] == 0
    with pytest.raises(pid.SampleError, match="no band within 10 nm of 700 nm; the nearest is at 500"):
        LogSpectral(wavelengths=700).extract(pair[0])


def test_only_a_list_of_lists_of_wavelengths_is_a_sweep():
    def made(value):
        return [one.wavelengths for one in make_methods(["log-spectral"], {"wavelengths": value})]

    assert made("500,900") == made([500, 900]) == [(500, 900)]
    assert made([[500], [500, 900]]) == [(500,), (500, 900)]


def test_a_blank_cube_fails(cube):
    with pytest.raises(pid.SampleError, match="blank"):
        LogSpectral().extract(cube(np.ones((64, 64, 2), np.uint8)))


def test_the_pictures_name_their_bands(cube):
    sample = cube(_pixels())
    assert [title for title, _ in LogSpectral().stages(sample)][-3:] == [
        "Band 500",
        "Band 1450",
        "Band against band",
    ]
    ((_, overlay),) = LogSpectral().aligned(sample, sample, 0)
    assert np.array_equal(overlay[..., 0], overlay[..., 1])
