"""Plots, each drawn on a matplotlib axis. Call one again on the same axis to add another method."""

from statistics import NormalDist
from typing import Any

import numpy as np

from physid_dask.evaluation.verification import Verification

MOST_POINTS = 1500
GENUINE, IMPOSTOR = "#1b7f5c", "#c2492f"
DET_TICKS = (1e-7, 1e-5, 1e-3, 0.01, 0.05, 0.2, 0.5, 0.8)


def plot_distributions(axis: Any, rates: Verification) -> None:
    """Genuine and impostor distances, each as a share of its own kind."""
    both = rates.genuine_counts.histogram + rates.impostor_counts.histogram
    for label, counts, colour in (
        ("genuine", rates.genuine_counts, GENUINE),
        ("impostor", rates.impostor_counts, IMPOSTOR),
    ):
        if counts.scored:
            fine = counts.histogram.on_grid_of(both)
            bins = (
                np.clip(2 * np.sqrt(counts.scored), 24, 128)
                * len(fine)
                / (np.ptp(np.flatnonzero(fine)) + 1 + len(fine) / 8)
            )
            starts = np.arange(0, len(fine), max(1, round(len(fine) / bins)))
            edges = both.edges[[*starts, len(fine)]]
            density = np.add.reduceat(fine, starts) / counts.scored / np.diff(edges).max()
            axis.stairs(density, edges, fill=True, alpha=0.55, color=colour, label=label)
    if rates.threshold is not None:
        axis.axvline(rates.threshold, color="black", linestyle=":", linewidth=1, label="threshold")
    axis.set(xlabel="distance", ylabel="density")


def plot_det(axis: Any, rates: Verification, label: str | None = None) -> None:
    """FNMR against FMR on normal-deviate axes. A rate of zero is drawn at the edge."""
    lowest = [min(0.5 / max(pairs, 1), 0.004) for pairs in (rates.impostor, rates.genuine)]
    earlier = [line.get_xydata().min(axis=0) for line in axis.get_lines()]
    points = np.column_stack(
        [_deviates(np.clip(rate, low, 0.9999)) for rate, low in zip(_thinned(rates), lowest, strict=True)]
    )
    axis.plot(*points.T, label=label, clip_on=True)
    for side, low in zip(
        (axis.xaxis, axis.yaxis), np.min([_deviates(lowest), *earlier], axis=0), strict=True
    ):
        side.set_ticks(
            _deviates(DET_TICKS), [f"{100 * tick:.5f}".rstrip("0").rstrip(".") for tick in DET_TICKS]
        )
        side.set_view_interval(low - 0.05, _deviates([0.9])[0], ignore=True)
    axis.set(xlabel="false match rate (%)", ylabel="false non-match rate (%)", autoscale_on=False)


def plot_roc(axis: Any, rates: Verification, label: str | None = None) -> None:
    fmr, fnmr = _thinned(rates)
    axis.plot(100 * fmr, 100 * (1 - fnmr), label=label)
    axis.set(xlabel="false match rate (%)", ylabel="true match rate (%)", xlim=(-2, 102), ylim=(-2, 102))


def plot_cmc(axis: Any, cmc: np.ndarray, label: str | None = None, ranks: int = 20) -> None:
    shown = np.asarray(cmc)[:ranks]
    axis.plot(np.arange(1, len(shown) + 1), 100 * shown, marker=".", label=label)
    axis.xaxis.get_major_locator().set_params(integer=True)
    axis.set(xlabel="rank", ylabel="probes identified (%)")


def _deviates(rates: Any) -> np.ndarray:
    return np.array([NormalDist().inv_cdf(rate) for rate in rates])


def _thinned(rates: Verification) -> tuple[np.ndarray, np.ndarray]:
    """The curve's corners, fewer of them in its middle than at its ends, where each one shows."""
    fmr, fnmr = rates.curve
    if len(fmr) <= MOST_POINTS:
        return fmr, fnmr
    travelled = sum(
        np.abs(np.diff(np.log(rate + 1e-9), prepend=np.log(rate[0] + 1e-9))) for rate in (fmr, fnmr)
    ).cumsum()  # type: ignore[union-attr]
    reached = np.searchsorted(travelled, np.linspace(0, travelled[-1], MOST_POINTS // 2)).clip(
        1, len(fmr) - 1
    )
    kept = np.unique([reached - 1, reached])
    return fmr[kept], fnmr[kept]
