import subprocess
import sys

import cv2
import numpy as np
import pytest
from pydantic import ValidationError
from template_blocks import block_of

import physid_dask as pid
from physid_dask.errors import SampleError
from physid_dask.methods.log.filters import QUANTUM
from physid_dask.methods.log.fingercode import LogFingerCode
from physid_dask.methods.log.gabor import LogGabor
from physid_dask.methods.log.iris import LogIris
from physid_dask.methods.pictures import as_rgb
from physid_dask.methods.registry import template_digest
from physid_dask.samples.sample import Sample
from physid_dask.synthetic.logs import ground, render_view, write_logs

QUICK = [LogFingerCode(max_rotation=4, rotation_step=4), LogGabor()]


def assert_separated(method, samples, subjects):
    block = block_of(method, samples)
    best, same = method.compare(block, block).min(axis=0), np.equal.outer(subjects, subjects)
    assert best[same].max() < best[~same].min()


def annotated(save, rgb, mask, pith):
    return Sample(save(rgb), {"mask": save(mask), "pith_x": pith[0], "pith_y": pith[1]})


def turned_pair(save, degrees):
    """One log, and the same turned about its pith. OpenCV's positive angles are anticlockwise as seen."""
    view = render_view(0, size=512)
    rgb, mask = np.pad(view.rgb, [(64, 64), (64, 64), (0, 0)]), np.pad(view.mask, 64).astype(np.uint8)
    pith = view.pith[0] + 64, view.pith[1] + 64
    poses = (cv2.getRotationMatrix2D(pith, turn, 1) for turn in (0, degrees))
    return [
        annotated(save, *(cv2.warpAffine(x, pose, (640, 640)) for x in (rgb, mask)), pith) for pose in poses
    ]


def named(method):
    return "-".join([method.name, *map(str, method.model_dump(exclude_unset=True).values())])


@pytest.mark.extended
@pytest.mark.parametrize("method", QUICK, ids=named)
def test_synthetic_logs_are_told_apart_at_any_angle(save, method):
    samples = [Sample(save(render_view(log, photo).rgb)) for log in range(4) for photo in range(2)]
    assert_separated(method, samples, np.arange(8) // 2)


@pytest.mark.extended
def test_every_variant_tells_annotated_logs_apart(save):
    views = [render_view(log, photo, size=512) for log in range(3) for photo in range(2)]
    samples = [annotated(save, view.rgb, view.mask, view.pith) for view in views]
    for method in (
        *(LogFingerCode(max_rotation=0, enhancement=kind) for kind in ("none", "enh1", "enh2")),
        LogFingerCode(max_rotation=0, grid="circular", block=8, filters="slices"),
        LogGabor(orientation="vertical"),
        LogGabor(enhancement="enh2", orientation="vertical"),
        *(LogIris(coder=coder, height=64) for coder in ("lg", "qsw", "ko", "cr")),
        *(LogIris(coder=coder, orientation="vertical") for coder in ("qsw", "ko", "cr")),
    ):
        assert_separated(method, samples, np.arange(6) // 2)


@pytest.mark.extended
def test_fresh_oak_is_told_apart(real_rows):
    rows = [row for row in real_rows("oak") if row["path"].endswith(("_1.jpg", "_2.jpg"))]
    samples = [Sample(row["path"]) for row in rows]
    for method in QUICK:
        assert_separated(method, samples, [row["subject"] for row in rows])


@pytest.mark.parametrize(
    ("method", "degrees"),
    [
        (LogFingerCode(alignment="none", max_rotation=4, rotation_step=4), 4),
        (LogFingerCode(alignment="full-circle", rotation_step=15), -120),
        (LogFingerCode(alignment="full-circle", rotation_step=15, grid="circular"), 165),
        (LogGabor(alignment="none"), 4),
        (LogGabor(alignment="full-circle", enhancement="enh1"), -100),
        (LogIris(alignment="none", coder="qsw"), 9),
        (LogIris(alignment="none", coder="cr", height=64), -9),
        (LogIris(alignment="full-circle", coder="ko", height=64), 70),
    ],
    ids=lambda value: str(value) if isinstance(value, int) else named(value),
)
def test_rotation_is_the_anticlockwise_turn_from_probe_to_reference(save, method, degrees):
    block = block_of(method, turned_pair(save, degrees))
    rotations = method.rotations({name: array.shape[1:] for name, array in block.items()})
    scores = method.compare(block, block)
    assert (scores.shape, scores.dtype) == ((len(rotations), 2, 2), np.float32)
    slack = 2 if "slopes" in block else 0.7  # ko's cells are 7 degrees wide
    np.testing.assert_allclose(rotations[scores.argmin(axis=0)], [[0, degrees], [-degrees, 0]], atol=slack)
    best = method.best(block, block, rotations)
    assert np.array_equal(best.score, scores.min(axis=0))
    assert best.first[0, 1] == scores[:, 0, 1].argmin()
    assert np.array_equal(scores, scores[::-1].transpose(0, 2, 1))
    assert not block["alignment"].any()


def test_a_vertical_shift_moves_the_rings_outwards():
    method = LogGabor(orientation="vertical")
    texture, valid = (
        np.random.default_rng(0).integers(0, 256, (512, 512), np.uint8),
        np.ones((512, 512), bool),
    )
    sides = (method.encode(np.roll(texture, shift, axis=1), valid) for shift in (0, 5))
    scores = method.compare(*({name: array[None] for name, array in side.items()} for side in sides))
    assert (method.rotations({})[scores.argmin()], method.rotation_units) == (5, "pixels along the radius")


def test_the_texture_has_either_height_and_lies_either_way(save):
    face = LogIris().face(turned_pair(save, 0)[0])
    whole, _ = LogIris().unrolled(face, 0, "none")
    low, valid = LogIris(height=64, orientation="vertical").unrolled(face, 0, "none")
    np.testing.assert_allclose(low.T, whole.reshape(64, 8, 512).mean(axis=1), atol=0.5)
    assert valid.shape == (512, 64)
    assert valid[:, :30].all()


def test_log_gabor_is_the_lg_code_of_log_iris(save):
    sample = turned_pair(save, 0)[0]
    ours, theirs = LogGabor(rows=50, row_height=10).extract(sample), LogIris(bands="50x10").extract(sample)
    assert all(np.array_equal(ours[name], theirs[name]) for name in theirs)
    sizes = {
        coder: LogIris(coder=coder, height=64).extract(sample)["code"].size for coder in ("lg", "qsw", "cr")
    }
    assert sizes == {"lg": 1280, "qsw": 1280, "cr": 5376}


def test_only_ko_needs_new_templates_for_other_shifts():
    for coder, digests in ("lg", 1), ("ko", 2):
        assert len({template_digest(LogIris(coder=coder, shifts=shifts)) for shifts in (7, 21)}) == digests


def test_a_blank_ko_code_fails_rather_than_matching_everything():
    chequers = np.kron(np.indices((22, 52)).sum(axis=0) % 2, np.full((3, 10), 40))[:64, :512].astype(np.uint8)
    with pytest.raises(SampleError, match="blank"):
        LogIris(coder="ko", height=64).encode(chequers, chequers >= 0)


def test_neither_blurred_logs_nor_patches_of_ground_score_like_mates(save):
    views = [render_view(0, 0, size=400), render_view(0, 1, size=400), render_view(1, size=400)]
    soil = [(ground(np.random.default_rng(seed), 400).clip(0, 1) * 255).astype(np.uint8) for seed in (0, 1)]
    blurred = [cv2.GaussianBlur(view.rgb, (0, 0), 5) for view in views[1:]]
    pictures = zip([views[0].rgb, views[1].rgb, *blurred, *soil], [*views[:2], *views[1:] * 2], strict=True)
    method = LogFingerCode(max_rotation=0)
    block = block_of(method, [annotated(save, rgb, view.mask, view.pith) for rgb, view in pictures])
    scores = method.compare(block, block)[0]
    plain = LogFingerCode(max_rotation=0, least_spread=0).compare(block, block)[0]
    assert plain[2, 3] < scores[0, 1] < min(scores[2, 3], scores[4, 5])
    spreads = [
        QUANTUM * np.abs(features[valid] - features[valid].mean(axis=0)).mean()
        for features, valid in zip(block["features"][2:4], block["valid"][2:4], strict=True)
    ]
    assert scores[2, 3] == scores[3, 2] == pytest.approx(plain[2, 3] * 18 / np.mean(spreads), rel=1e-4)
    stored_earlier = {name: block[name] for name in ("features", "valid")}
    assert np.array_equal(method.compare(block, stored_earlier)[0], plain)


def test_a_sliver_has_no_fingercode(save):
    mask = np.zeros((320, 320), bool)
    mask[150:170] = True
    with pytest.raises(SampleError, match="under a tenth"):
        LogFingerCode().extract(annotated(save, render_view(0, size=320).rgb, mask, (100, 160)))


@pytest.mark.parametrize(
    "method",
    [
        LogFingerCode(alignment="none", grid="circular"),
        LogGabor(alignment="none"),
        LogIris(alignment="none", coder="ko"),
    ],
    ids=named,
)
def test_the_pictures_show_a_pair_aligned(save, method):
    pair = turned_pair(save, 11.25)
    assert all(np.ptp(as_rgb(picture)) > 100 for _, picture in method.stages(pair[0]))
    (_, right), _ = method.aligned(*pair, 11.25)
    (_, wrong), _ = method.aligned(*pair, -11.25)
    apart = [np.abs(picture[..., 0].astype(int) - picture[..., 1]).mean() for picture in (right, wrong)]
    assert apart[0] < apart[1] / 2


@pytest.mark.extended
def test_sweeps_run_as_a_job(tmp_path):
    write_logs(tmp_path / "photos", 2, 2, size=400, annotated=tmp_path / "annotated")
    options = {"coder": "lg,ko", "orientation": "vertical", "distance": "l2,emd", "max_rotation": 0}
    result = pid.run(
        tmp_path / "annotated/manifest.csv",
        method=["log-iris", "log-fingercode"],
        options=options,
        out=tmp_path / "run.zarr",
        cluster="threads",
        report=False,
        intervals=False,
    )
    assert [rates["eer"] for rates in result.methods.values()] == [0] * 4
    rotation = pid.open(result.store)["log-iris@coder=ko/scores"].rotation
    assert (rotation.units, rotation.values.tolist()) == ("pixels along the radius", list(range(-21, 22)))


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
        method.deviations(method.face(sample), float(turn))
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
        (LogGabor, {"alignment": "min"}, "alignment"),
        (LogFingerCode, {"block": 12}, "8, 16 or 32"),
        (LogFingerCode, {"alignment": "full-circle", "rotation_step": 4}, "divide 90"),
        (LogGabor, {"alignment": "full-circle", "orientation": "vertical"}, "no turn"),
        (LogIris, {"height": 100}, "64 or 512"),
        (LogIris, {"height": 64, "bands": "16x32"}, "512 rows of 64"),
        (LogIris, {"height": 64, "orientation": "vertical", "shifts": 33}, "at most 32"),
        (LogIris, {"bands": "0x8"}, "bands"),
    ],
)
def test_bad_options_are_refused(kind, options, reason):
    with pytest.raises(ValidationError, match=reason):
        kind(**options)


def test_listing_the_methods_loads_no_heavy_library():
    code = (
        "import sys, physid_dask.methods.log.fingercode, physid_dask.methods.log.gabor;"
        "import physid_dask.methods.log.iris;"
        "assert not {'cv2', 'scipy', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_default_method_once_compiled_loads_neither_the_compiler_nor_scipy(save):
    code = (
        "import sys, numpy as np, physid_dask as pid; from physid_dask.methods.registry import find_class;"
        "method = find_class('log')(); one = method.extract(pid.Sample(sys.argv[1]));"
        "block = {key: np.asarray(array)[None] for key, array in one.items()}; method.compare(block, block);"
        "print({'numba.np.arraymath', 'scipy.fft', 'scipy.ndimage', 'scipy.special'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", code, save(render_view(0, size=512).rgb)]
    assert [subprocess.check_output(command) for _ in range(2)][1] == b"set()\n"
