import subprocess
import sys

import cv2
import numpy as np
import pytest
from pydantic import ValidationError

from physid_dask.methods.log.face import locate_face
from physid_dask.methods.log.fingercode import QUANTUM, LogFingerCode
from physid_dask.methods.log.gabor import LogGabor
from physid_dask.samples.sample import Sample
from physid_dask.synthetic.logs import render_view

QUICK = [LogFingerCode(max_rotation=4, rotation_step=4), LogGabor()]


def block_of(method, samples):
    templates = [method.extract(sample) for sample in samples]
    return {name: np.stack([template[name] for template in templates]) for name in templates[0]}


def assert_separated(method, samples, subjects):
    block = block_of(method, samples)
    best, same = method.compare(block, block).min(axis=0), np.equal.outer(subjects, subjects)
    assert best[same].max() < best[~same].min()


@pytest.mark.parametrize("method", QUICK, ids=lambda method: method.name)
def test_synthetic_logs_are_told_apart_at_any_angle(save, method):
    samples = [Sample(save(render_view(log, photo).rgb)) for log in range(4) for photo in range(2)]
    assert_separated(method, samples, np.arange(8) // 2)


@pytest.mark.parametrize("method", QUICK, ids=lambda method: method.name)
def test_fresh_oak_is_told_apart(real_rows, method):
    rows = [row for row in real_rows("oak") if row["path"].endswith(("_1.jpg", "_2.jpg"))]
    assert_separated(method, [Sample(row["path"]) for row in rows], [row["subject"] for row in rows])


@pytest.mark.parametrize("method", QUICK, ids=lambda method: method.name)
def test_rotation_is_the_anticlockwise_turn_from_probe_to_reference(save, method):
    method = method.model_copy(update={"alignment": "none"})
    picture = render_view(0).rgb
    # OpenCV's positive angles are anticlockwise as seen.
    turned = cv2.warpAffine(picture, cv2.getRotationMatrix2D((320, 320), 4, 1), (640, 640))
    block = block_of(method, [Sample(save(picture)), Sample(save(turned))])
    rotations = method.rotations({name: array.shape[1:] for name, array in block.items()})
    scores = method.compare(block, block)
    assert (scores.shape, scores.dtype) == ((len(rotations), 2, 2), np.float32)
    np.testing.assert_allclose(rotations[scores.argmin(axis=0)], [[0, 4], [-4, 0]], atol=0.7)
    assert np.array_equal(scores, scores[::-1].transpose(0, 2, 1))
    assert not block["alignment"].any()


def test_alignment_undoes_the_photos_turn(save):
    picture = render_view(1).rgb
    block = block_of(LogGabor(), [Sample(save(picture)), Sample(save(np.rot90(picture)))])
    assert (block["alignment"][0] - block["alignment"][1]) % 360 == pytest.approx(90, abs=2)
    assert (block["pith_x"][1], block["pith_y"][1]) == pytest.approx(
        (block["pith_y"][0], 639 - block["pith_x"][0]), abs=1
    )


def test_fingercode_scores_are_those_of_the_float_features(save):
    method, samples = QUICK[0], [Sample(save(render_view(log).rgb)) for log in range(2)]
    block = block_of(method, samples)
    assert (block["features"].shape, block["features"].dtype) == ((2, 3, 1024, 48), np.uint8)
    assert not block["features"][~block["valid"]].any()
    (probe, probe_valid), (reference, reference_valid) = (
        method.deviations(sample.shared(locate_face), float(turn))
        for sample, turn in zip(samples, block["alignment"], strict=True)
    )
    assert (probe > 255 * QUANTUM).mean() < 1e-4
    wanted = np.full(5, np.inf)
    for i, j in np.ndindex(3, 3):
        distance = np.abs(probe[i] - reference[j])[probe_valid[i] & reference_valid[j]].mean()
        wanted[i - j + 2] = min(wanted[i - j + 2], distance)
    np.testing.assert_allclose(method.compare(block, block)[:, 0, 1], wanted, rtol=2e-3)
    assert method.rotations({}).tolist() == [-8, -4, 0, 4, 8]


def test_log_gabor_leaves_out_the_inner_rows_and_masks_the_background(save):
    view = render_view(0)
    sample = Sample(save(view.rgb), {"mask": save(view.mask)})
    whole, outer = LogGabor().extract(sample), LogGabor(rows=50).extract(sample)
    assert whole["code"].shape == whole["mask"].shape == (128, 64)
    assert np.array_equal(outer["code"], whole["code"][-100:])
    valid = np.unpackbits(whole["mask"], axis=1)
    assert valid[10:50].mean() > 0.99
    # Column 0 points through the centre of mass, where the log reaches farthest.
    assert valid[110, 0]
    assert not valid[110, 256]


def test_a_template_does_not_depend_on_what_came_before(save):
    paths = [save(render_view(log, size=320).rgb) for log in (0, 1, 0)]
    for method in LogFingerCode(max_rotation=0), LogGabor():
        for array in block_of(method, map(Sample, paths)).values():
            assert np.array_equal(array[0], array[2])


@pytest.mark.parametrize(
    ("kind", "options", "reason"),
    [
        (LogFingerCode, {"max_rotation": 7}, "whole multiple"),
        (LogFingerCode, {"max_rotation": 50, "rotation_step": 1}, "at most 45"),
        (LogFingerCode, {"rotation_step": 0}, "rotation_step"),
        (LogGabor, {"rows": 65}, "520"),
        (LogGabor, {"shifts": 257}, "shifts"),
        (LogGabor, {"alignment": "max"}, "alignment"),
    ],
)
def test_bad_options_are_refused(kind, options, reason):
    with pytest.raises(ValidationError, match=reason):
        kind(**options)


def test_listing_the_methods_loads_no_heavy_library():
    code = (
        "import sys, physid_dask.methods.log.fingercode, physid_dask.methods.log.gabor;"
        "assert not {'cv2', 'scipy', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
