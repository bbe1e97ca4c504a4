from math import factorial
from typing import get_args

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from template_blocks import stacked

import physid_dask as pid
from physid_dask.methods.log import geometry
from physid_dask.methods.log.shape import PROFILES, Feature, LogShape
from physid_dask.samples.sample import Sample
from physid_dask.synthetic.logs import render_view, write_logs

DEGREES = np.radians(np.arange(360))


def _measured(mask, pith):
    return geometry.measure(geometry.trace(mask), pith)


def test_an_ellipse_has_its_known_measures():
    y, x = np.indices((400, 500))
    mask = np.hypot((x - 250) / 200, (y - 200) / 150) <= 1
    mask[:, 300:303] = False  # a crack right through
    found = _measured(mask, (350, 200))
    perimeter = np.pi * (3 * 350 - np.sqrt(750 * 650))
    assert found["circularity"] == pytest.approx(4 * np.pi**2 * 200 * 150 / perimeter**2, rel=0.005)
    assert found["rectangularity"] == pytest.approx(np.pi / 4, rel=0.005)
    assert found["eccentricity"] == pytest.approx(4 / 3, rel=0.01)
    assert found["pith_eccentricity"] == pytest.approx(1 / 4, rel=0.005)
    assert found["hu"][:2] == pytest.approx(np.array([4 / 3 + 3 / 4, 4 / 3 - 3 / 4]) / 4 / np.pi, rel=0.01)
    radii = 255 / np.hypot(np.cos(DEGREES), np.sin(DEGREES) * 4 / 3)
    assert np.abs(found["centroid_distances"] - radii).max() < 2.5
    assert found["pith_distances"][[0, 90, 180]] == pytest.approx([85, 110, 255], abs=1.5)


@given(st.floats(-0.999, 0.999), st.floats(-0.999, 0.999))
def test_rays_from_any_point_end_on_a_square(x, y):
    square = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]], np.float32)
    distances = geometry.radial_distances(square, (x, y))
    ends = np.abs([x + distances * np.cos(DEGREES), y - distances * np.sin(DEGREES)])
    assert ends.max(axis=0) == pytest.approx(1)


def test_zernike_moments_equal_the_sum_over_pixels():
    mask = render_view(1, size=400).mask
    y, x = np.argwhere(mask).T
    radius = geometry.ZERNIKE_DISC * np.sqrt(len(x) / np.pi)
    points = (x - x.mean() + 1j * (y - y.mean())) / radius
    expected = []
    for n, m in geometry.ZERNIKE_ORDERS:
        radial = sum(
            (-1) ** k
            * factorial(n - k)
            / (factorial(k) * factorial((n + m) // 2 - k) * factorial((n - m) // 2 - k))
            * np.abs(points) ** (n - 2 * k)
            for k in range((n - m) // 2 + 1)
        )
        expected.append(
            abs((radial * np.exp(-1j * m * np.angle(points))).sum()) * (n + 1) / np.pi / radius**2
        )
    assert _measured(mask, (200, 200))["zernike"] == pytest.approx(expected, abs=0.002)


@pytest.fixture(scope="module")
def logs():
    """A log, the same one larger and turned by 70 degrees, and two others."""
    views = [
        render_view(0, 0, 0, 300, 10),
        render_view(0, 1, 0, 500, 80),
        *(render_view(n, size=300) for n in (1, 2)),
    ]
    return stacked([_measured(view.mask, view.pith) for view in views])


@pytest.mark.parametrize("feature", get_args(Feature))
def test_each_feature_is_a_symmetric_distance_that_ignores_pose(logs, feature):
    method = LogShape(feature=feature)
    rotations = method.rotations({name: array.shape[1:] for name, array in logs.items()})
    scores = method.checked_compare(logs, logs, len(rotations))
    assert np.array_equal(scores, scores[::-1].transpose(0, 2, 1))
    best = scores.min(axis=0)
    assert best[0, 0] == 0
    assert best[0, 1] < 0.5 * best[0, 2:].max()
    if "distances" in feature:
        assert rotations[scores[:, 0, 1].argmin()] == pytest.approx(70, abs=1)


def test_distances_equal_a_plain_search(logs):
    profiles = np.stack([logs[name] for name in PROFILES], axis=1) / 255
    expected = [
        np.abs(np.roll(profiles, turn, axis=2)[:, None] - profiles).mean(axis=(2, 3))
        for turn in range(-180, 181)
    ]
    np.testing.assert_allclose(LogShape().compare(logs, logs), expected, rtol=1e-6)


def test_a_close_up_has_no_shape_but_a_log_that_the_frame_clips_has(save):
    view = render_view(0, size=320)
    with pytest.raises(pid.SampleError, match=r"shape is not in view: \d+% of its outline"):
        LogShape().extract(Sample(save(view.rgb[90:230, 90:230]), {"mask": save(np.ones((140, 140), bool))}))
    left, top, width, height = cv2.boundingRect(view.mask.view(np.uint8))
    clipped = Sample(save(view.rgb[top : top + height, left + 20 : left + width]))
    assert LogShape().extract(clipped)["eccentricity"] < 1.3


def test_the_pictures_show_a_pair_aligned(save):
    views = [render_view(0, 0, size=200, angle=angle) for angle in (0, 90)]
    pair = [Sample(save(view.rgb), {"mask": save(view.mask)}) for view in views]
    assert [title for title, _ in LogShape().stages(pair[0])][-2:] == ["Centroid distances", "Pith distances"]
    drawn = [cv2.countNonZero(next(LogShape().aligned(*pair, turn))[1].max(axis=2)) for turn in (90, -90)]
    assert drawn[0] < 0.8 * drawn[1]


@pytest.mark.extended
def test_a_sweep_shares_its_templates_and_is_fused(tmp_path):
    write_logs(tmp_path, 5, 2, size=256, annotated=tmp_path / "annotated")
    result = pid.run(
        tmp_path / "annotated" / "manifest.csv",
        method="log-shape",
        options={"feature": ["hu7", "zernike", "pith-distances"]},
        fusion=[{"select": "sffs", "in_sample": True}],
        out=tmp_path / "run.zarr",
        cluster="threads",
        report=False,
        intervals=False,
    )
    assert result.computed["templates"] == 10
    assert result.methods["fused"]["eer"] == 0
    templates = pid.open(tmp_path / "run.zarr")["log-shape@feature=hu7/templates"]
    assert templates.zernike.sel(moment="0,0").values == pytest.approx(1 / geometry.ZERNIKE_DISC**2)
