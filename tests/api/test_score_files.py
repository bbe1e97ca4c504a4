from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from physid_dask.api.score_files import evaluate_file
from physid_dask.errors import InputError

SCORES = Path(__file__).parents[3] / "shared/data/scores"
real = pytest.mark.skipif(not SCORES.is_dir(), reason="../shared/data/scores is absent")


@real
@pytest.mark.parametrize(
    ("name", "eer", "fnmr"), [("face-C", 0.0445, 0.16054), ("finger-left", 0.0839, 0.16828)]
)
def test_known_values_of_bssr1(name, eer, fnmr):
    found = evaluate_file(SCORES / f"bssr1/{name}.csv", similarity=True)
    assert (round(found["eer"], 4), round(found["fnmr_at_fmr"]["0.001"], 5)) == (eer, fnmr)
    assert (found["genuine"], found["impostor"]) == (517, 517 * 516)


@real
@pytest.mark.parametrize("name", ["scores-cmc-4col.txt", "scores.mtx"])
def test_known_cmc_of_bob(name):
    assert evaluate_file(SCORES / "bob" / name)["cmc"] == [0.76, 0.89, 0.96, 0.98] + [1.0] * 16


@real
def test_known_errors_of_bob_at_a_threshold():
    found = evaluate_file(SCORES / "bob/dev-1.txt", threshold=-0.008025)["at_threshold"]
    assert (found["scored_only"]["fmr"], found["scored_only"]["fnmr"]) == (31 / 495, 28 / 451)
    assert (found["fmr"], found["fnmr"]) == (31 / 521, 56 / 479)


@real
def test_four_and_five_columns_agree_and_pyeer_lists_are_read_whole():
    four, five = (evaluate_file(SCORES / f"bob/dev-{columns}col.txt") for columns in (4, 5))
    assert four | {"format": ""} == five | {"format": ""}
    found = evaluate_file(SCORES / "pyeer/exp1_true.txt", SCORES / "pyeer/exp1_false.txt", similarity=True)
    assert (found["genuine"], found["impostor"], found["rank1"]) == (2793, 4950, None)


SUBJECT = st.sampled_from("abcd")


@given(
    st.lists(
        st.tuples(SUBJECT, SUBJECT, st.sampled_from("pq"), st.sampled_from([0, 1, 2, np.nan])), min_size=1
    )
)
def test_ranks_are_over_subjects_and_ties_lose(tmp_path, pairs):
    (tmp_path / "s.txt").write_text("".join(" ".join(map(str, pair)) + "\n" for pair in pairs))
    best = {}
    for subject, own, name, score in pairs:
        scores = best.setdefault((own, name), {})
        scores[subject] = np.fmax(scores.get(subject, np.nan), score)
    ranks = [
        sum(score >= scores[own] for score in scores.values()) or np.inf
        for (own, _), scores in best.items()
        if own in scores
    ]
    found = evaluate_file(tmp_path / "s.txt")
    length = len({subject for subject, *_ in pairs})
    assert found["cmc"] == ([np.mean(np.less_equal(ranks, k + 1)) for k in range(length)] if ranks else None)
    assert found["rank1"] == (found["cmc"] or [None])[0]
    assert found["failed_samples"] == sum(np.isnan(list(one.values())).all() for one in best.values())


def test_figures_are_in_the_files_direction_and_in_float64(tmp_path):
    (path := tmp_path / "s.txt").write_text("1 3.0\n1 1.0000000002\n-1 1.0000000001\n-1 -2.0\n")
    found = evaluate_file(path, threshold=1.0000000001)
    assert (found["eer"], found["threshold"], found["scored_only"]["threshold"]) == (0, *[1.0000000002] * 2)
    assert (found["genuine_mean"], found["impostor_mean"]) == pytest.approx((2, -0.5))
    assert (found["at_threshold"]["fmr"], found["at_threshold"]["fnmr"]) == (0.5, 0)
    assert evaluate_file(path, similarity=False)["eer"] == 1


def test_an_infinite_score_is_a_rejection_or_refused(tmp_path):
    (path := tmp_path / "s.txt").write_text("1 3\n1 -inf\n-1 1\n")
    assert evaluate_file(path)["unscored_genuine"] == 1
    with pytest.raises(InputError, match="-inf is better than any threshold"):
        evaluate_file(path, similarity=False)


def test_ids_that_look_alike_stay_apart_and_are_pointed_out(tmp_path):
    (path := tmp_path / "s.txt").write_text("ann ann p 3\nAnn ann p 2\nbo ann p 1\n")
    found = evaluate_file(path)
    assert (found["genuine"], found["lookalike_subjects"]) == (1, [["ann", "Ann"]])
