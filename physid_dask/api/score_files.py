"""Rates from a file of scores that another tool wrote."""

import math
import os
from typing import Any

import numpy as np

from physid_dask import files
from physid_dask.errors import InputError
from physid_dask.evaluation.counts import count
from physid_dask.evaluation.identification import cmc, ranks
from physid_dask.evaluation.verification import Verification
from physid_dask.metrics import verification
from physid_dask.samples.score_cells import lookalikes
from physid_dask.samples.score_files import read_scores
from physid_dask.samples.scores import Scores

Path = str | os.PathLike[str]


def evaluate_file(
    file: Path,
    impostor_file: Path | None = None,
    *,
    similarity: bool | None = None,
    mask: Path | None = None,
    threshold: float | None = None,
) -> dict[str, Any]:
    """The rates of a score file, as `physid metrics --json` prints them.

    With `impostor_file`, `file` lists the genuine scores. `similarity` says whether higher is more alike;
    it is needed where the format does not say. Thresholds and means are in the file's own direction.
    """
    if threshold is not None and not math.isfinite(threshold):
        raise InputError(f"the threshold must be a finite number, not {threshold}")
    source = files.resolve(file)
    scores = read_scores(source, *(files.resolve(path) if path else None for path in (impostor_file, mask)))
    similarity = scores.similarity if similarity is None else similarity
    if similarity is None:
        raise InputError(
            f"{source} ({scores.format}) does not say which way its scores run. "
            "Add --similarity if higher is more alike, or --distance if lower is"
        )
    sign = -1.0 if similarity else 1.0
    distances = sign * scores.values
    if (distances == -np.inf).any():
        named = " or ".join(str(path) for path in (file, impostor_file) if path)
        raise InputError(f"{named}: {-sign * np.inf} is better than any threshold. Write a finite score")
    genuine, impostor = distances[scores.genuine], distances[~scores.genuine]
    summary = verification(genuine, impostor).summary()
    for part in (summary, summary["scored_only"]):
        for name in ("threshold", "genuine_mean", "impostor_mean"):
            if part.get(name) is not None:
                part[name] = sign * part[name] + 0.0
    _add_ranks(summary, scores, distances)
    if alike := lookalikes(scores.labels):
        summary["lookalike_subjects"] = alike
    if threshold is not None:
        limit = np.array([sign * threshold])
        rates = Verification(limit, count(genuine, limit), count(impostor, limit))
        summary["at_threshold"] = {
            "threshold": threshold,
            **_errors(rates),
            "scored_only": _errors(rates.scored_only),
        }
    return {"format": scores.format, "direction": "similarity" if similarity else "distance", **summary}


def _errors(rates: Verification) -> dict[str, Any]:
    """At the one threshold that `rates` has."""
    return {
        "fmr": float(rates.fmr[0]) if rates.impostor else None,
        "fnmr": float(rates.fnmr[0]) if rates.genuine else None,
        **{
            name: getattr(rates, name)
            for name in ("false_matches", "false_non_matches", "genuine", "impostor")
        },
    }


def _add_ranks(summary: dict[str, Any], scores: Scores, distances: np.ndarray) -> None:
    if scores.probe is None or scores.subject is None:
        unscored = summary["unscored_genuine"] + summary["unscored_impostor"]
        summary |= {"rank1": None, "failed_samples": None if unscored else 0}
        summary["scored_only"]["rank1"] = None
        return
    probe, subject = np.broadcast_arrays(scores.probe, scores.subject)
    probes, subjects = int(scores.probe.max()) + 1, int(scores.subject.max()) + 1
    mated, mate_score = probe[scores.genuine], np.full(probes, np.inf)
    np.fmin.at(mate_score, mated, distances[scores.genuine])
    ahead = (distances <= mate_score[scores.probe]) & ~scores.genuine
    rivals = np.unique(probe[ahead] * np.int64(subjects) + subject[ahead]) // subjects
    found = ranks(np.bincount(rivals, minlength=probes), mate_score, _present(mated, probes))
    mated_probes, identified = int(np.sum(~np.isnan(found))), int(np.sum(found == 1))
    scored = int(np.isfinite(found).sum())
    summary["scored_only"]["rank1"] = identified / scored if scored else None
    given = _present(scores.probe, probes)
    whole = not (summary["unscored_genuine"] or summary["unscored_impostor"])
    failed = given & ~(given if whole else _present(probe[distances < np.inf], probes))
    summary |= {
        "rank1": identified / mated_probes if mated_probes else None,
        "identified": identified,
        "mated_probes": mated_probes,
        "unmated_probes": int(given.sum()) - mated_probes,
        "failed_samples": int(failed.sum()),
        "cmc": cmc(found, int(_present(scores.subject, subjects).sum())).tolist() if mated_probes else None,
    }


def _present(numbers: np.ndarray, size: int) -> np.ndarray:
    present = np.zeros(size, bool)
    present[numbers] = True
    return present
