"""The table of rates as CSV and as LaTeX."""

import csv
import io
from collections.abc import Iterator
from typing import Any

from physid_dask.errors import printable
from physid_dask.report.wording import marked, percent
from physid_dask.store.record import ROLES

Summaries = dict[str, dict[str, Any]]

_COUNTS = ("genuine", "impostor", "failed_samples")
_FURTHER = (
    *("threshold", "false_matches", "false_non_matches", "unscored_genuine", "unscored_impostor"),
    *("identified", "mated_probes", "zero_fmr", "zero_fnmr", "auc", "d_prime", "overlap"),
    *("genuine_mean", "genuine_std", "impostor_mean", "impostor_std"),
)
_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[]*"}  # after \\, they would be read as its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\n": " "}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def as_text_cell(text: str) -> str:
    """Text that a spreadsheet will not run as a formula. Different texts stay different."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@", "'")) else text


def _rows(summaries: Summaries) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """The method, which pairs, and their rates."""
    for name, summary in summaries.items():
        name = marked(name, summary)
        yield name, "all", summary
        if summary["unscored_genuine"] or summary["unscored_impostor"]:
            yield name, "scored only", summary["scored_only"]
        for part in summary.get("by", ()):
            yield name, summary["by_column"], part


def _rates(rates: dict[str, Any]) -> dict[str, Any]:
    """Of a summary, or of its intervals."""
    at_fmr = {f"fnmr_at_fmr_{fmr}": value for fmr, value in (rates.get("fnmr_at_fmr") or {}).items()}
    return {"eer": rates.get("eer"), **at_fmr, "rank1": rates.get("rank1")}


def csv_table(summaries: Summaries) -> str:
    """Rates are fractions with all their digits; one that cannot be had is an empty cell."""
    rows = []
    for name, pairs, rates in _rows(summaries):
        row = {"method": name, "pairs": pairs} | {role: rates.get(role) for role in ROLES}
        row |= _rates(rates) | {key: rates.get(key) for key in (*_COUNTS, *_FURTHER)}
        if intervals := rates.get("intervals"):
            for rate, bounds in _rates(intervals).items():
                row[f"{rate}_low"], row[f"{rate}_high"] = bounds or (None, None)
            row |= {f"interval_{key}": intervals.get(key) for key in ("level", "note")}
        rows.append({key: as_text_cell(cell) if isinstance(cell, str) else cell for key, cell in row.items()})
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def latex_table(summaries: Summaries) -> str:
    """A `tabular` to \\input, which needs no package."""
    fmrs = next(iter(summaries.values()))["fnmr_at_fmr"]
    headings = ["Method", "Pairs", "EER", *(f"FNMR at {100 * float(fmr):g}% FMR" for fmr in fmrs), "Rank 1"]
    headings += ["Genuine", "Impostor", "Failed"]
    lines, notes = [], []
    for name, pairs, rates in _rows(summaries):
        intervals = rates.get("intervals") or {}
        bounds = _rates(intervals)
        shares = [
            percent(rate) + (f" ({'--'.join(map(percent, bounds[key]))})" if bounds.get(key) else "")
            for key, rate in _rates(rates).items()
        ]
        counts = [f"{rates[key]:,}" if key in rates else "" for key in _COUNTS]
        subset = f" {rates['probe']} vs {rates['reference']}" if "probe" in rates else ""
        lines.append(_latex_row([name, pairs + subset, *shares, *counts]))
        if intervals:
            notes.append(f"In brackets: {100 * intervals['level']:g}% confidence intervals.")
            notes += [f"{name}: {intervals['note']}"] if intervals.get("note") else []
    note = rf"\multicolumn{{{len(headings)}}}{{p{{0.9\linewidth}}}}{{\footnotesize %s}} \\"
    lines = [
        rf"\begin{{tabular}}{{ll{'r' * (len(headings) - 2)}}}",
        *(r"\hline", _latex_row(headings), r"\hline", *lines, r"\hline"),
        *(note % _latex(text) for text in dict.fromkeys(notes)),
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _latex(text: str) -> str:
    return printable(text).translate(_LATEX)


def _latex_row(cells: list[str]) -> str:
    return " & ".join(map(_latex, cells)) + r" \\"
