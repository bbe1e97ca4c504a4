"""How often the 95% intervals hold the true rate, and the paired test errs, on synthetic subjects.

python benchmarks/interval_coverage.py [EXPERIMENTS]
"""

import sys

import numpy as np
from scipy.stats import norm

from physid_dask.evaluation import blocks
from physid_dask.evaluation.blocks import Block
from physid_dask.evaluation.counts import count, thresholds_from
from physid_dask.evaluation.intervals import RATES, Evidence, differences, intervals, pivots
from physid_dask.evaluation.pairs import EVERY, Labels
from physid_dask.evaluation.verification import REPORTED_FMRS, Verification

SETTINGS = [(10, 5, 0.1), (25, 4, 0.05), (50, 4, 0.1), (50, 4, 0.01), (100, 2, 0.05), (200, 3, 0.05)]
"""Subjects, samples of each, and the true EER."""
SUBJECT_SHARE = 0.5
"""Of the variance of both kinds of score."""


def subject_effects(subjects, samples, random):
    """Some subjects match themselves badly, and some resemble everyone."""
    subject = np.repeat(np.arange(subjects), samples)
    own, towards_others = random.normal(size=(2, subjects))[:, subject]
    return np.where(subject[:, None] == subject, own, (towards_others[:, None] + towards_others) / 2**0.5)


def experiment(effects, samples, eer, random):
    """Both kinds of score are normal with unit variance, which gives the true rates in closed form."""
    subject = np.arange(len(effects), dtype=np.int32) // samples
    same, noise = subject[:, None] == subject, np.triu(random.normal(size=effects.shape), 1)
    scores = SUBJECT_SHARE**0.5 * effects + (1 - SUBJECT_SHARE) ** 0.5 * (noise + noise.T)
    scores = (scores + 2 * norm.ppf(eer) * same).astype(np.float32)
    everyone, none, numbers = (
        np.ones(len(subject), bool),
        np.full(len(subject), EVERY),
        np.arange(len(subject)),
    )
    labels, whole = Labels(subject, everyone, everyone, none, none, True), [Block(scores, numbers, numbers)]
    pairs = blocks.in_order(blocks.collect_genuine(labels, whole))
    genuine = labels.counted(pairs, blocks.ALL_PAIRS)
    thresholds = thresholds_from(genuine.score)
    impostors = blocks.count_impostors(thresholds, labels, whole)
    rates = Verification(thresholds, count(genuine.score, thresholds), impostors)
    by_subject, _ = blocks.count_by_subject(pivots(thresholds, impostors, rates.eer), labels, whole)
    ahead = (scores <= labels.mates(pairs, EVERY)[0][:, None]) & ~same
    rivals = ahead.reshape(len(subject), -1, samples).any(axis=2)
    searches = subject, ~rivals.any(axis=1), rivals[rivals.sum(axis=1) == 1].argmax(axis=1)
    return Evidence(rates, subject[genuine.probe], genuine.score, by_subject, *searches)


def simulate(subjects, samples, eer, experiments):
    """For each of RATES: the coverage, and how often two equally good methods differ at p < 0.05."""
    random, ends, p_values, rank1 = np.random.default_rng(0), [], [], []
    for _ in range(experiments):
        effects = subject_effects(subjects, samples, random)
        first, second = (experiment(effects, samples, eer, random) for _ in range(2))
        found = intervals(first)
        ends.append(
            [end or [np.nan] * 2 for end in (found["eer"], *found["fnmr_at_fmr"].values(), found["rank1"])]
        )
        p_values.append([one.p_value for one in differences(first, second, 0)])
        rank1.append(first.identified.mean())
    truth = [eer, *norm.sf(norm.ppf(REPORTED_FMRS) - 2 * norm.ppf(eer)), np.mean(rank1)]
    low, high = np.transpose(ends, (2, 0, 1))
    return ((low <= truth) & (truth <= high)).mean(axis=0), (np.array(p_values) < 0.05).mean(axis=0)


if __name__ == "__main__":
    print("subjects, samples, EER; then coverage and false alarms of", ", ".join(RATES))
    for setting in SETTINGS:
        shares = np.concatenate(simulate(*setting, int(sys.argv[1]) if sys.argv[1:] else 500))
        print(*setting, *(f"{share:.1%}" for share in shares), sep=" | ", flush=True)
