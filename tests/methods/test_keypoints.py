import cv2
import numpy as np
import pytest
from template_blocks import stacked

from physid_dask.errors import SampleError
from physid_dask.kernels.turns import best_turn
from physid_dask.methods import keypoints
from physid_dask.methods.keypoints import Keypoints, Surface
from physid_dask.methods.keypoints_pictures import aligned, matches, shown
from physid_dask.samples.sample import Sample

METHOD = Keypoints(keypoints=1500)
ROTATIONS = METHOD.rotations({})


def paper(seed):
    fibres = cv2.GaussianBlur(np.random.default_rng(seed).standard_normal((600, 600)), (0, 0), 2)
    return (128 + 200 * fibres).clip(0, 255).astype(np.uint8)


def extract(folder, *pictures):
    templates = []
    for picture in pictures:
        cv2.imwrite(str(folder / "photo.png"), picture)
        templates.append(METHOD.extract(Sample(str(folder / "photo.png"))))
    return stacked(templates)


def test_a_surface_is_recognised_turned_shrunk_and_off_centre(tmp_path):
    moved = cv2.warpAffine(paper(0), cv2.getRotationMatrix2D((200, 180), 70, 0.7), (320, 320))
    block = extract(tmp_path, paper(0)[:400, :400], moved, paper(1)[:400, :400])
    best = METHOD.best(block, block, ROTATIONS)
    assert best.score[0, 1] < 0.3
    assert best.score[2, :2].min() > 0.7
    assert ROTATIONS[best.first[[0, 1], [1, 0]]].tolist() == [70, -70]
    scores = METHOD.compare(block, block)
    assert np.array_equal(scores, scores[::-1].transpose(0, 2, 1))


def test_the_matches_that_are_drawn_give_the_true_warp():
    turn = cv2.getRotationMatrix2D((150, 170), 70, 0.9)
    pictures = paper(0)[:320, :320], cv2.warpAffine(paper(0), turn, (320, 320)), paper(1)[:320, :320]
    first, turned, other = (
        shown(Surface(picture / np.float32(255), np.ones(picture.shape, bool), 1, 2), 500)
        for picture in pictures
    )
    pairs, warp = matches(first, turned, 70)
    assert len(pairs) > 50
    assert warp[:2] == pytest.approx(turn * (1, 1, 2), abs=0.01, rel=0.02)
    assert next(aligned(first, other, 70))[0] == "Aligned: no matches agree"


def test_best_is_the_minimum_of_compare_even_among_ties(monkeypatch):
    rng = np.random.default_rng(0)
    evidence = rng.choice(np.float32([0, 0, 3, 9]), (30, 40, 3))
    turns = rng.choice(np.float32([-180, -179, -20, 0, 20, 45, 180]), evidence.shape) * (evidence > 0)
    monkeypatch.setattr("physid_dask.kernels.matching.match", lambda *_: (evidence, turns))
    scores = METHOD.compare({}, {})
    assert np.array_equal(scores.min(axis=0), keypoints.HALFWAY / (keypoints.HALFWAY + evidence.max(axis=2)))
    for found, expected in zip(METHOD.best({}, {}, ROTATIONS), best_turn(scores, ROTATIONS), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("picture", [paper(0)[:16, :16], np.tile(np.arange(256, dtype=np.uint8), (256, 1))])
def test_a_surface_without_texture_fails(tmp_path, picture):
    with pytest.raises(SampleError, match="too little texture"):
        extract(tmp_path, picture)
