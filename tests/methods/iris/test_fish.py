import numpy as np
import pytest
from other_eyes import STYLES, draw_eye, write_picture

import physid_dask as pid
from physid_dask.errors import InputError, SampleError
from physid_dask.kernels.turns import best_turn
from physid_dask.methods.iris.fish import FishIris
from physid_dask.methods.iris.pattern import pattern_template
from physid_dask.methods.options import make_method
from physid_dask.methods.registry import template_digest
from physid_dask.samples.sample import Sample
from physid_dask.synthetic.fish import write_fish

QUICK = {"cluster": "threads", "report": False, "intervals": False, "progress": False}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """One fish turned by 20, 30 and 145 degrees, and another."""
    folder, views = tmp_path_factory.mktemp("eyes"), [(0, 0, 20), (0, 1, 30), (0, 2, 145), (1, 0, 20)]
    return [
        Sample(write_picture(folder / f"{fish}{photo}.bmp", draw_eye(fish, photo, angle=angle)[0]))
        for fish, photo, angle in views
    ]


def block_of(templates):
    return {name: np.stack([one[name] for one in templates]) for name in templates[0]}


def scored(method, samples):
    block, rotations = block_of(list(map(method.extract, samples))), method.rotations({})
    return block, rotations, method.compare(block, block)


def test_the_default_finds_any_turn(samples):
    method = FishIris()
    block, rotations, _ = scored(method, samples)
    best = method.best(block, block, rotations)
    np.testing.assert_allclose(rotations[best.first[0, :3]], [0, 10, 125], atol=1)
    assert best.score[0, :3].max() < 0.3 < 0.8 < best.score[0, 3]


@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ({"shifts": 16}, [*range(-16, 17)]),
        ({"alignment": "pca"}, [*range(-16, 17)]),
        (
            {"alignment": "max_rot", "shifts": 1},
            [-256, -255, -129, -128, -127, -1, 0, 1, 127, 128, 129, 255, 256],
        ),
        ({"alignment": "pca_rot", "shifts": 200}, [*range(-256, 257)]),
    ],
)
def test_the_papers_codes_are_scored_by_masked_hamming_distance(samples, options, steps):
    method = FishIris(**options)
    block, rotations, scores = scored(method, samples)
    assert block["code"].shape == (4, 20, 64)
    np.testing.assert_array_equal(rotations, np.multiply(steps, 360 / 512))
    code, mask = (np.unpackbits(block[name], axis=2) for name in ("code", "mask"))
    for step, found in zip(steps, scores, strict=True):
        valid = np.roll(mask[0], step, axis=1) & mask
        differing = (np.roll(code[0], step, axis=1) ^ code) & valid
        np.testing.assert_allclose(found[0], differing.sum(axis=(1, 2)) / valid.sum(axis=(1, 2)), rtol=1e-6)
    np.testing.assert_array_equal(scores, scores[::-1].swapaxes(1, 2))
    for ours, theirs in zip(method.best(block, block, rotations), best_turn(scores, rotations), strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize(
    "coder", ["lg", *(pytest.param(c, marks=pytest.mark.extended) for c in ("qsw", "cr"))]
)
def test_max_rot_undoes_a_turn_that_shifts_alone_cannot(samples, coder):
    aligned, plain = (
        scored(FishIris(alignment=alignment, shifts=16, coder=coder), samples)[2].min(axis=0)[0]
        for alignment in ("max_rot", "none")
    )
    assert max(aligned[1], aligned[2], plain[1]) < min(plain[2], aligned[3]) - 0.05


def test_impostors_are_no_luckier_when_little_overlaps():
    rng, spreads = np.random.default_rng(0), []
    for columns in (512, 128):
        valid = np.broadcast_to(np.arange(512) < columns, (64, 512))
        block = block_of([pattern_template(rng.random((64, 512), np.float32), valid) for _ in range(24)])
        scores = FishIris().compare(block, block)
        spreads.append(scores[128][np.triu_indices(24, 1)].std())
    assert np.isnan(scores[0]).all()  # half a turn leaves nothing in common
    assert spreads[1] == pytest.approx(spreads[0], rel=0.25)


@pytest.mark.parametrize("options", [{}, {"alignment": "max_rot"}])
@pytest.mark.parametrize("style", [{}, {"noise": 0, "shape": "round"}, {"skin": 0.5, "colour": None}])
def test_an_iris_without_a_pattern_fails(tmp_path, options, style):
    """Any two would be alike, by the edges of their pupils."""
    blank, faint = (
        Sample(write_picture(tmp_path / f"{contrast}.bmp", draw_eye(contrast=contrast, **style)[0]))
        for contrast in (0, 0.04)
    )
    FishIris(**options).extract(faint)
    with pytest.raises(SampleError, match="no pattern"):
        FishIris(**options).extract(blank)


def test_a_blank_strip_gives_no_template():
    with pytest.raises(SampleError, match="no pattern"):
        pattern_template(np.full((64, 512), 0.5, np.float32), np.ones((64, 512), bool))


def test_only_the_papers_codes_are_kept_when_shifts_change():
    default, few, many = (template_digest(FishIris(shifts=shifts)) for shifts in ("auto", 16, 32))
    assert default != few == many


def test_another_coder_needs_shifts():
    with pytest.raises(InputError, match="needs a number of shifts"):
        make_method(FishIris, {"coder": "qsw"})


@pytest.mark.parametrize("options", [{}, {"alignment": "max_rot"}])
def test_aligned_codes_differ_least_at_the_best_turn(samples, options):
    method = FishIris(**options)
    _, rotations, scores = scored(method, samples)
    best = rotations[scores[:, 0, 2].argmin()]
    right, wrong = (
        [*method.aligned(samples[0], samples[2], turn)][-1][1].mean() for turn in (best, best + 40)
    )
    assert right < wrong - 0.08
    titles = [title.split()[0].strip(",:") for title, _ in method.stages(samples[0])]
    assert titles == ["Photo", "Pupil", "Strip", "Mask", "Code"]


@pytest.mark.extended
@pytest.mark.parametrize("style", ["tiny", "hazy", "narrow iris", "wide iris", "side light", "streaks"])
def test_other_eyes_are_told_apart(tmp_path, style):
    views = [draw_eye(fish, photo, **STYLES[style])[0] for fish, photo in np.ndindex(5, 2)]
    samples = [Sample(write_picture(tmp_path / f"{index}.bmp", view)) for index, view in enumerate(views)]
    best, fish = scored(FishIris(), samples)[2].min(axis=0), np.arange(10) // 2
    assert best[fish[:, None] == fish].max() < best[fish[:, None] != fish].min()


@pytest.mark.extended
def test_a_job_over_two_sessions(tmp_path):
    manifest = write_fish(tmp_path, 30, 2, followed=30, sessions=2, seed=3, masks=True).with_stem("annotated")
    write_picture(
        tmp_path / "fish030_1_1.jpg", np.random.default_rng(0).integers(0, 256, (256, 320), np.uint8)
    )
    options = {"alignment": ["none", "max_rot"], "annotated": "compare"}
    tree = pid.run(manifest, method="fish-iris", options=options, out=tmp_path / "run.zarr", **QUICK).open()
    templates = tree["fish-iris@alignment=none/templates"].to_dataset().load()
    failed = templates.failure != ""
    assert [reason[:14] for reason in templates.failure[failed].values] == ["no pupil found"]
    assert templates.outline_f_measure[~failed].min() > 0.95
    usable = "subject=" + ",".join(f"fish{fish:03}" for fish in range(1, 30))
    found = pid.analyse(tmp_path / "run.zarr", "subsets", by="session", probes=usable, references=usable)
    default, paper = (found[f"fish-iris@alignment={name}"].eer.values for name in ("none", "max_rot"))
    assert default[0, 0] == default[1, 1] == 0
    assert default[0, 1] < min(0.05, paper[0, 1])  # too few fish to hold their ratio to a figure
