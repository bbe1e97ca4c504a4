"""One method's reduced scores as its summary and its `metrics` group."""

from typing import Any

import numpy as np

from physid_dask.engine.gallery import Gallery
from physid_dask.engine.reduction import Reduced
from physid_dask.evaluation.blocks import ALL_PAIRS
from physid_dask.evaluation.identification import cmc
from physid_dask.evaluation.pairs import EVERY, Subset
from physid_dask.store.groups import Variables
from physid_dask.store.record import ROLES


def summarise(reduced: Reduced, failed: np.ndarray, gallery: Gallery) -> dict[str, Any]:
    """`failed` is by position in the gallery."""
    labels, failed = reduced.labels, failed[gallery.by_number]
    numbers = np.arange(len(failed))

    def of(subset: Subset) -> dict[str, Any]:
        probes = labels.is_probe & labels.within(numbers, subset.probe_group)
        references = labels.is_reference & labels.within(numbers, subset.reference_group)
        ranks = reduced.ranks[subset.reference_group][probes]
        mated, identified = int(np.sum(~np.isnan(ranks))), int(np.sum(ranks == 1))
        summary = reduced.verifications[subset].summary()
        scored = int(np.isfinite(ranks).sum())
        summary["scored_only"]["rank1"] = identified / scored if scored else None
        return summary | {
            "rank1": identified / mated if mated else None,
            "identified": identified,
            "mated_probes": mated,
            "failed_samples": int(failed[probes | references].sum()),
        }

    summary = of(ALL_PAIRS)
    if gallery.by:
        summary["by_column"] = gallery.by
        summary["by"] = [
            {
                "probe": gallery.groups[subset.probe_group],
                "reference": gallery.groups[subset.reference_group],
                **of(subset),
            }
            for subset in labels.subsets()[1:]
        ]
    return summary


def metric_variables(reduced: Reduced, summary: dict[str, Any], gallery: Gallery) -> Variables:
    verification, labels = reduced.verifications[ALL_PAIRS], reduced.labels
    genuine, impostor = verification.genuine_counts, verification.impostor_counts
    both = genuine.histogram + impostor.histogram
    probes = gallery.numbers[gallery.probes]
    ranks = reduced.ranks[EVERY][probes]
    subjects = len(np.unique(labels.subject[labels.is_reference]))
    # The last cell serves the empty places, which hold -1.
    on_probe_axis, on_reference_axis = np.full((2, len(gallery) + 1), -1, np.int32)
    on_probe_axis[probes] = np.arange(len(probes))
    on_reference_axis[gallery.numbers[gallery.references]] = np.arange(len(gallery.references))
    candidates, worst = reduced.candidates, reduced.worst_genuine
    variables: dict[str, Any] = {
        "eer": ((), _number(summary["eer"])),
        "rank1": ((), _number(summary["rank1"])),
        "threshold": (("threshold",), verification.thresholds),
        "fmr": (("threshold",), verification.fmr),
        "fnmr": (("threshold",), verification.fnmr),
        "genuine_accepted": (("threshold",), genuine.up_to),
        "impostors_accepted": (("threshold",), impostor.up_to),
        "impostors_below": (("threshold",), impostor.below),
        "distance": (("distance",), (both.edges[1:] + both.edges[:-1]) / 2),
        "genuine_histogram": (("distance",), genuine.histogram.on_grid_of(both)),
        "impostor_histogram": (("distance",), impostor.histogram.on_grid_of(both)),
        "rank": (("rank",), np.arange(1, subjects + 1)),
        "cmc": (("rank",), cmc(ranks, subjects)),
        "probe": (("probe",), gallery.ids[gallery.probes]),
        "probe_rank": (("probe",), ranks),
        "worst_genuine_probe": (("worst",), on_probe_axis[worst.probe]),
        "worst_genuine_reference": (("worst",), on_reference_axis[worst.reference]),
        "worst_genuine_score": (("worst",), worst.score),
        "candidate_index": (("probe", "candidate"), on_reference_axis[candidates.reference[probes]]),
        "candidate_score": (
            ("probe", "candidate"),
            np.where(candidates.reference < 0, np.float32(np.nan), candidates.score)[probes],
        ),
    }
    if summary.get("by"):
        axes = {f"by_{role}": list(dict.fromkeys(part[role] for part in summary["by"])) for role in ROLES}
        variables |= {name: ((name,), values) for name, values in axes.items()}
        for rate in ("eer", "rank1"):
            table = np.reshape([_number(part[rate]) for part in summary["by"]], list(map(len, axes.values())))
            variables[f"by_{rate}"] = (tuple(axes), table)
    return variables


def _number(rate: float | None) -> float:
    return np.nan if rate is None else rate
