"""Plain, slow statements of what the fast paths must compute."""

import numpy as np


def hamming(probes, references, shifts, probe_mask=None, reference_mask=None):
    left, right = (np.unpackbits(codes, axis=-1).astype(bool) for codes in (probes, references))
    left_valid, right_valid = (
        np.ones_like(bits) if mask is None else np.unpackbits(mask, axis=-1).astype(bool)
        for bits, mask in ((left, probe_mask), (right, reference_mask))
    )
    scores = np.empty((2 * shifts + 1, len(left), len(right)), np.float32)
    for step, shift in enumerate(range(-shifts, shifts + 1)):
        for row in range(len(left)):
            valid = np.roll(left_valid[row], shift, axis=-1) & right_valid
            differ = ((np.roll(left[row], shift, axis=-1) ^ right) & valid).sum(axis=(1, 2))
            count = valid.sum(axis=(1, 2))
            scores[step, row] = differ / np.where(10 * count >= left[0].size, count, np.nan)
    return scores


def masked_l1_over_rotations(probes, probe_valid, references, reference_valid):
    stored, cells = probes.shape[1:3]
    scores = np.full((2 * stored - 1, len(probes), len(references)), np.nan, np.float32)
    for row, column, i, j in np.ndindex(len(probes), len(references), stored, stored):
        both = probe_valid[row, i] & reference_valid[column, j]
        if 10 * both.sum() >= cells:
            mean = np.abs(probes[row, i][both].astype(int) - references[column, j][both]).mean()
            scores[i - j + stored - 1, row, column] = np.fmin(scores[i - j + stored - 1, row, column], mean)
    return scores


def circular_cosine(probes, references):
    half = probes.shape[2] // 2
    left, right = (
        side / np.sqrt((side.astype(float) ** 2).sum(axis=(1, 2), keepdims=True))
        for side in (probes, references)
    )
    return np.stack(
        [1 - np.einsum("pka,rka->pr", np.roll(left, s, axis=2), right) for s in range(-half, half + 1)]
    )


def best_turn(scores, rotations):
    """The lowest score, and the first and last of the smallest turns that reach it."""
    lowest = np.fmin.reduce(scores, axis=0)
    size = np.where(scores == lowest, np.abs(rotations)[:, None, None], np.inf)
    return lowest, size.argmin(axis=0), len(rotations) - 1 - size[::-1].argmin(axis=0)


def ranking(scores, mate_score, probes, probe_subjects, references, reference_subjects, places):
    """Each probe's count of rival subjects, and its best (score, reference) by subject."""
    rivals, candidates = [], []
    for row, line in enumerate(scores):
        rivals.append(len(set(reference_subjects[line <= mate_score[row]]) - {probe_subjects[row]}))
        by_subject = {}
        for score, reference, subject in sorted(
            entry for entry in zip(line, references, reference_subjects, strict=True) if entry[0] < np.inf
        ):
            if reference != probes[row]:
                by_subject.setdefault(subject, (score, reference))
        candidates.append((list(by_subject.values()) + [(np.inf, -1)] * places)[:places])
    return rivals, candidates
