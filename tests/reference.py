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


def rates(genuine, impostor):
    """EER and FNMR at FMR, by trying every threshold."""
    genuine, impostor = (
        np.where(np.isnan(side), np.inf, side) for side in (np.float64(genuine), np.float64(impostor))
    )
    cuts = [-np.inf, *np.unique(np.concatenate([genuine, impostor]))]
    false_matches = np.searchsorted(np.sort(impostor), cuts, "right")
    fmr, fnmr = (
        false_matches / len(impostor),
        1 - np.searchsorted(np.sort(genuine), cuts, "right") / len(genuine),
    )
    after = np.argmax(fmr >= fnmr)
    gap_before, gap_after = fnmr[after - 1] - fmr[after - 1], fmr[after] - fnmr[after]
    eer = fmr[after - 1] + (fmr[after] - fmr[after - 1]) * gap_before / (gap_before + gap_after)
    at_fmr = {
        str(1 / one_in): fnmr[false_matches * one_in <= len(impostor)].min()
        if len(impostor) >= one_in
        else None
        for one_in in (100, 1000)
    }
    return eer, at_fmr


def evaluation(best, subjects, probes=None, references=None, symmetric=True, exclude=None):
    """The headline figures and the ranks, pair by pair, from the matrix of all samples."""
    everyone = range(len(subjects))
    probes, references = (everyone if side is None else side for side in (probes, references))
    pairs = [
        (i, j) for i in probes for j in references if i != j and (exclude is None or exclude[i] != exclude[j])
    ]
    counted = {frozenset(pair) if symmetric else pair: pair for pair in pairs}.values()
    genuine, impostor = (
        [best[i, j] for i, j in counted if (subjects[i] == subjects[j]) == same] for same in (True, False)
    )
    by_subject = {i: {} for i in probes}
    for i, j in pairs:
        by_subject[i][subjects[j]] = np.fmin(by_subject[i].get(subjects[j], np.nan), best[i, j])
    ranks = {
        i: np.inf if np.isnan(row[subjects[i]]) else sum(score <= row[subjects[i]] for score in row.values())
        for i, row in by_subject.items()
        if subjects[i] in row
    }
    eer, at_fmr = rates(genuine, impostor) if genuine and impostor else (None, {"0.01": None, "0.001": None})
    rank1 = np.mean([rank == 1 for rank in ranks.values()]) if ranks else None
    return {
        "eer": eer,
        "fnmr_at_fmr": at_fmr,
        "rank1": rank1,
        "genuine": len(genuine),
        "impostor": len(impostor),
    }, ranks
