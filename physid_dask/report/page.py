"""The report: one HTML file that needs nothing else."""

import base64
import io
import os
from collections.abc import Callable
from importlib.resources import files as package_files
from typing import Any

from physid_dask import files
from physid_dask.report import plots
from physid_dask.report.results import StoredResults
from physid_dask.report.wording import HEADINGS, footnotes, result_rows
from physid_dask.store.finished import finished_record
from physid_dask.store.record import Record

MOST_LISTED = 200


def report_path(root: str) -> str:
    """Beside the store, since zarr readers complain of other files inside one."""
    return f"{root.removesuffix('.zarr')}.report.html"


def write_report(store: str | os.PathLike[str], out: str | os.PathLike[str] | None = None) -> str:
    """Write a finished store's report, by default beside it, and return the path."""
    root = files.resolve(store)
    path = files.resolve(out) if out else report_path(root)
    render_report(root, finished_record(root), path)
    return path


def render_report(root: str, record: Record, path: str) -> None:
    import jinja2

    results = [StoredResults(root, name, method) for name, method in record.methods.items()]
    summaries = {result.name: result.record.summary for result in results}
    source = package_files("physid_dask.report").joinpath("page.html").read_text("utf-8")
    page = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True).render(
        title=root.rsplit("/", 1)[-1],
        record=record,
        headings=HEADINGS,
        rows=result_rows(summaries),
        notes=[note for name, summary in summaries.items() for note in footnotes(name, summary)],
        curves=_curves(results),
        distributions=[
            (
                result.name,
                _picture(lambda axis, rates=result.verification: plots.plot_distributions(axis, rates)),
            )  # type: ignore[misc]
            for result in results
        ],
        failures=[(result.name, *failure) for result in results for failure in result.failures()],
        most=MOST_LISTED,
    )
    files.make_folder(os.path.dirname(path))
    files.write(path, page.encode(errors="backslashreplace"), like=root)


def _curves(results: list[StoredResults]) -> list[tuple[str, str]]:
    rated = [result for result in results if result.record.summary["eer"] is not None]
    drawings: dict[str, Callable[[Any, StoredResults], None]] = {
        "DET": lambda axis, result: plots.plot_det(axis, result.verification, result.name),
        "ROC": lambda axis, result: plots.plot_roc(axis, result.verification, result.name),
        "CMC": lambda axis, result: plots.plot_cmc(axis, result.values("metrics/cmc"), result.name),
    }
    return [
        (title, _picture(lambda axis, draw=draw: [draw(axis, result) for result in rated]))  # type: ignore[misc]
        for title, draw in drawings.items()
        if rated
    ]


def _picture(draw: Callable[[Any], Any]) -> str:
    """An SVG as a data URL. Inside an <img> it can run no script."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(
        {"svg.fonttype": "none", "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}
    ):
        figure = Figure(figsize=(4.2, 3.3))
        axis = figure.add_axes((0.15, 0.14, 0.82, 0.83))
        draw(axis)
        axis.grid(alpha=0.25)
        if axis.get_legend_handles_labels()[0]:
            axis.legend(frameon=False)
        buffer = io.BytesIO()
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
