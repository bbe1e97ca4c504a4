import cv2
import numpy as np
import pytest
from template_blocks import block_of

from physid_dask.methods.log.default import Log
from physid_dask.methods.pictures import ORANGE
from physid_dask.methods.registry import find_class
from physid_dask.samples.sample import Sample
from physid_dask.synthetic.logs import ground, render_view

LOG = Log()
ROTATIONS = LOG.rotations({})


def extract(paths):
    return block_of(LOG, map(Sample, paths))


def test_logs_match_at_their_turn_and_bare_ground_matches_nothing(save):
    assert find_class("log") is Log
    views = [render_view(0, 0, angle=-30), render_view(0, 1, angle=105), render_view(1, 0)]
    bare = [(ground(np.random.default_rng(seed), 500).clip(0, 1) * 255).astype(np.uint8) for seed in (0, 1)]
    block = extract(map(save, [*(view.rgb for view in views), *bare]))
    best = LOG.best(block, block, ROTATIONS)
    assert ROTATIONS[best.first[0, 1]] == 135
    assert best.score[0, 1] < 0.2
    assert best.score[np.triu_indices(5, 1)][1:].min() > 0.4
    assert (block["pith_x"][0], block["pith_y"][0]) == pytest.approx(views[0].pith, abs=4)


def test_the_same_tag_does_not_make_two_logs_alike_nor_hide_a_mate(save):
    tag = np.full((75, 150, 3), 235, np.uint8)
    for row, text in enumerate(["ACME Wood", "Lot 04-317", "PEFC 8529"], 1):
        cv2.putText(tag, text, (6, 23 * row), cv2.FONT_HERSHEY_SIMPLEX, 0.75, (20, 20, 20), 2, cv2.LINE_AA)
    photos = [render_view(log, photo).rgb for log, photo in ((0, 0), (0, 1), (1, 0))]
    for photo in photos[0], photos[2]:
        photo[280:355, 245:395] = tag
    block = extract(map(save, photos))
    distances = LOG.best(block, block, ROTATIONS).score
    assert distances[0, 1] < 0.2
    assert distances[0, 2] > 0.55


def test_extraction_is_repeatable(save):
    for array in extract([save(render_view(2, size=300).rgb)] * 2).values():
        assert np.array_equal(*array)


def test_stages_show_the_outline_the_face_and_its_keypoints(save):
    view = render_view(2, size=300)
    sample = Sample(save(view.rgb), {"mask": save(view.mask)})
    titles, pictures = zip(*Log(annotated="compare").stages(sample), strict=True)
    assert titles[:3] == ("Photo", "Outline and pith; those given in blue", "Face")
    assert titles[3] == f"{LOG.extract(Sample(sample.path))['found']:,} keypoints"
    assert tuple(pictures[1][round(view.pith[1]), round(view.pith[0]) + 3]) == ORANGE


@pytest.mark.extended
def test_weathered_oak_is_told_apart_with_a_wide_margin(real_rows):
    rows = real_rows("oak")
    block = extract(row["path"] for row in rows)
    distances = LOG.best(block, block, ROTATIONS).score
    subjects = np.array([row["subject"] for row in rows])
    same = subjects[:, None] == subjects
    assert distances[same].max() < 0.2
    assert distances[~same].min() > 0.6
