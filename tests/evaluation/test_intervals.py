import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binom

import physid_dask as pid
from physid_dask.evaluation.intervals import Evidence, differences, intervals

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/interval_coverage.py"))


def evidence(subjects, failing=0, trials=1):
    """Each subject either fails every trial or none, and no impostor comes close."""
    subject = np.repeat(np.arange(subjects), trials)
    genuine = np.where(subject < failing, np.nan, 0.0)
    rates = pid.metrics.verification(genuine, np.ones(5000))
    return Evidence(
        rates, subject, genuine, np.ones((4, subjects), int), subject, subject >= failing, subject[:0]
    )


def test_intervals_cover_and_the_paired_test_keeps_its_level():
    coverage, false_alarms = SIMULATION["simulate"](40, 3, 0.1, 150)
    assert (coverage > 0.9).all()
    assert coverage.mean() < 0.99
    assert (false_alarms < 0.09).all()


@pytest.mark.parametrize("subjects", [3, 30, 3000])
def test_no_error_gives_the_bound_of_the_subjects_not_of_the_pairs(subjects):
    found, bound = intervals(evidence(subjects, trials=20)), 1 - 0.05 ** (1 / subjects)
    assert found["eer"] == [0, pytest.approx(bound, rel=0.1)]
    assert 1 - np.array(found["rank1"]) == pytest.approx([bound, 0], rel=0.1)
    assert "no error was observed" in found["note"]
    assert ("rough" in found["note"]) == (subjects == 3)
    assert (found["fnmr_at_fmr"]["0.001"] == [0, 1]) == (subjects < 46)


@pytest.mark.parametrize(("subjects", "failing"), [(60, 2), (60, 15), (5000, 200)])
def test_subjects_that_fail_as_a_whole_give_the_mid_p_binomial_interval(subjects, failing):
    found = intervals(evidence(subjects, failing, trials=6))
    for ends in (found["eer"], found["fnmr_at_fmr"]["0.01"], 1 - np.flip(found["rank1"])):
        tails = binom.cdf([[failing - 1], [failing]], subjects, ends).mean(axis=0)
        assert tails == pytest.approx([0.975, 0.025], abs=0.012)


def test_the_paired_test_counts_subjects():
    one, many = (differences(evidence(50, failing, 100), evidence(50, 0, 100), 0)[0] for failing in (1, 12))
    assert one.p_value > 0.25
    assert many.p_value < 0.001
    assert many.low < many.difference == pytest.approx(0.24)
    assert differences(evidence(3, 3), evidence(3), 0)[-1].p_value == 0.25


def test_one_huge_subject_is_named_as_the_cause_of_a_wide_interval():
    subject = np.repeat(np.arange(300), [1200] + 299 * [3])
    genuine, impostors = np.zeros(len(subject)), np.ones((4, 300), int)
    rates = pid.metrics.verification(genuine, np.ones(5000))
    found = intervals(Evidence(rates, subject, genuine, impostors, subject, subject >= 0, subject[:0]))
    assert found["eer"][1] > 0.3
    assert "as for 3 subjects" in found["note"]
