"""The report: one HTML file that needs nothing else."""

import os
import platform
from importlib.metadata import version
from typing import Any

from physid_dask import files
from physid_dask.errors import InputError
from physid_dask.report import charts, wording
from physid_dask.report.analyses import read_analyses
from physid_dask.report.experiments import describe_experiment, failures_of
from physid_dask.report.results import StoredResults, comparisons, leading, results_of
from physid_dask.store.finished import finished_record
from physid_dask.store.groups import read_values
from physid_dask.store.record import METADATA, Record
from physid_dask.version import __version__

MOST_LISTED = 200
LIBRARIES = ("numpy", "scipy", "numba", "dask", "zarr", "pillow")


def report_path(root: str) -> str:
    """Beside the store, since zarr readers complain of other files inside one."""
    return f"{root.removesuffix('.zarr')}.report.html"


def is_report(path: str) -> bool:
    return files.is_file(path) and b"physid report</title>" in files.read(path)


def write_report(store: str | os.PathLike[str], out: str | os.PathLike[str] | None = None) -> str:
    """Write a finished store's report, by default beside it, and return the path."""
    root = files.resolve(store)
    path = files.resolve(out) if out else report_path(root)
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder; the report needs a file's name")
    if files.is_file(path) and files.read(path) and not is_report(path):
        raise InputError(f"{path} exists and is not a physid report; choose another --out")
    render_report(root, finished_record(root, of_any_job=True), path)
    return path


def render_report(root: str, record: Record, path: str) -> None:
    from physid_dask.report.pictures import thumbnails

    results = results_of(root, record)
    summaries = {result.name: result.record.summary for result in results}
    shown = leading(results)
    details = list(map(_details, shown))
    pairs = [
        pair for detail in details for kind in ("worst_genuine", "best_impostors") for pair in detail[kind]
    ]
    page = _template().render(
        title=root.rsplit("/", 1)[-1],
        record=record,
        synthetic=_is_synthetic(root, record),
        rows=wording.result_rows(summaries, subsets=False),
        notes=[note for name, summary in summaries.items() for note in wording.footnotes(name, summary)],
        curves=comparisons(shown),
        details=details,
        thumbnails=thumbnails(record.data, (side.path for pair in pairs for side in pair[:2] if side.path)),
        experiments=[describe_experiment(root, record, name) for name in record.experiments],
        failures=_failures(root, record, results),
        most=MOST_LISTED,
        versions={"physid-dask": __version__, "Python": platform.python_version()}
        | {name: version(name) for name in LIBRARIES},
    )
    files.make_folder(os.path.dirname(path))
    files.write(path, page.encode(errors="backslashreplace"), like=root)


def _is_synthetic(root: str, record: Record) -> bool:
    """Whether a manifest said so of any sample, as those of the demos do."""
    columns = [
        os.path.dirname(name) for name in record.metadata if name.endswith(f"samples/synthetic/{METADATA}")
    ]
    return any("yes" in read_values(root, column).tolist() for column in columns)


def _details(result: StoredResults) -> dict[str, Any]:
    from physid_dask.report.matrix import score_matrix
    from physid_dask.report.pairs import best_impostors, worst_genuine

    turns = result.metadata("scores/rotation")["attributes"] if result.has("scores/rotation") else {}
    return {
        "name": result.name,
        "summary": result.record.summary,
        "distributions": charts.distributions(result.rates),
        "matrix": score_matrix(result),
        "analyses": read_analyses(result),
        "refusals": {name: one.refusal for name, one in result.record.analyses.items() if one.refusal},
        "worst_genuine": worst_genuine(result),
        "best_impostors": best_impostors(result),
        "units": turns.get("units"),
    }


def _failures(root: str, record: Record, results: list[StoredResults]) -> dict[tuple[str, str], list[str]]:
    """The methods that failed, by sample and reason."""
    methods: dict[tuple[str, str], list[str]] = {}
    found = [(result.name, result.failures()) for result in results] + [
        (f"{feature} in {name}", failures_of(root, name, feature))
        for name, experiment in record.experiments.items()
        for feature in experiment.outcomes
    ]
    for name, failures in found:
        for failure in failures:
            methods.setdefault(failure, []).append(name)
    return methods


def _template() -> Any:
    import jinja2

    from physid_dask.report import matrix, svg

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("physid_dask.report", ""),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {
        "short": wording.shortened,
        "number": wording.number,
        "percent": wording.percent,
        "count": "{:,}".format,
    }
    environment.globals |= {"wording": wording, "svg": svg, "palette": matrix}
    return environment.get_template("page.html")
