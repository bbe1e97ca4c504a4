"""The table of results, worded once for the terminal and the page."""

from typing import Any

HEADINGS = ("EER", "FNMR at 1% FMR", "FNMR at 0.1% FMR", "Rank 1", "Genuine", "Impostor", "Failed")


def percent(rate: float | None) -> str:
    if rate is None:
        return "n/a"
    # A few errors in millions of pairs must not read as none, nor a few misses as all found.
    digits = next((digits for digits in range(2, 12) if min(rate, 1 - rate) >= 10 ** -(digits + 1)), 2)
    return f"{100 * rate:.{digits}f}%"


def result_rows(summaries: dict[str, dict[str, Any]]) -> list[tuple[str, str, list[str]]]:
    """Method, the pairs that the row is about, and a cell for each of HEADINGS."""
    rows = []
    for name, summary in summaries.items():
        rows.append((name, "all", _cells(summary)))
        if summary["unscored_genuine"] or summary["unscored_impostor"]:
            rows.append(("", "scored only", _cells(summary["scored_only"])))
        for part in summary.get("by", ()):
            rows.append(("", f"{summary['by_column']} {part['probe']} vs {part['reference']}", _cells(part)))
    return rows


def _cells(rates: dict[str, Any]) -> list[str]:
    shares = (rates["eer"], *rates["fnmr_at_fmr"].values(), rates["rank1"])
    counts = (rates["genuine"], rates["impostor"], rates.get("failed_samples"))
    return [*map(percent, shares), *("" if count is None else f"{count:,}" for count in counts)]


def footnotes(name: str, summary: dict[str, Any]) -> list[str]:
    notes = []
    if summary["threshold"] is not None:
        notes.append(
            f"{name}: at threshold {summary['threshold']:.6g}, {summary['false_matches']:,} of {summary['impostor']:,} "
            f"impostor pairs are accepted and {summary['false_non_matches']:,} of {summary['genuine']:,} genuine pairs rejected."
        )
    for kind, cause in (
        ("genuine", "no subject has two samples to compare"),
        ("impostor", "all samples are of one subject"),
    ):
        if not summary[kind]:
            notes.append(f"{name}: there is no {kind} pair ({cause}), so no EER.")
    if summary["unscored_genuine"] or summary["unscored_impostor"]:
        notes.append(
            f"{name}: {summary['unscored_genuine']:,} genuine and {summary['unscored_impostor']:,} impostor pairs "
            "have no score, and count as rejected."
        )
    return notes
