"""Keeping the analyses of a store current. The caller holds the store's lock."""

from typing import Any

from physid_dask.engine.analyses.base import Analysis, Findings
from physid_dask.engine.analyses.confidence import stored_intervals
from physid_dask.engine.analyses.matrix import StoredScores
from physid_dask.engine.analyses.requests import parse
from physid_dask.engine.runner import Runner
from physid_dask.errors import InputError
from physid_dask.store.commit import Commit, replay_journal
from physid_dask.store.groups import read_metadata
from physid_dask.store.record import AnalysisRecord, Record, check_names, read_record

Outcomes = dict[tuple[str, str], tuple[Analysis, Findings | str] | None]
"""By method and name. Text says why there are no findings, and None removes an analysis."""


def update_analyses(
    root: str, methods: list[str], asked: list[dict[str, Any]], intervals: bool, runner: Runner
) -> None:
    """Add the intervals and run what is asked for or out of date, in one commit.

    An asked analysis that cannot run is recorded with the reason, so that the job still finishes.
    """
    record = read_record(root)
    before, requests = record.model_copy(deep=True), list(map(parse, asked))
    outcomes: Outcomes = {}
    # Other methods too: their paired tests may be against one that has changed.
    for method, stored in record.methods.items():
        wanted = {one.name: one.analysis for one in requests if method in one.applies_to(methods)}
        if intervals and method in methods and stored.scores and "intervals" not in stored.summary:
            stored.summary["intervals"] = stored_intervals(StoredScores(root, record, method, runner))
        for name in stored.analyses | wanted:
            try:
                analysis = wanted[name] if name in wanted else _recorded(name, stored.analyses[name])
                current = AnalysisRecord(settings=analysis.settings(record), is_current=True)
                if stored.analyses.get(name) != current:
                    outcomes[method, name] = (
                        analysis,
                        analysis.run(StoredScores(root, record, method, runner)),
                    )
            except InputError as error:
                if name in wanted:
                    outcomes[method, name] = (analysis, str(error))
                else:
                    runner.progress.note(f"Dropped analysis {name} of {method}: {error}")
                    outcomes[method, name] = None
    if outcomes or record != before:
        runner.advance(0)  # raises if the job was cancelled or has lost its lock
        publish(root, record, outcomes)


def _recorded(name: str, recorded: AnalysisRecord) -> Analysis:
    settings = {key: value for key, value in recorded.settings.items() if key != "inputs"}
    return parse(settings | {"name": name}).analysis


def publish(root: str, record: Record, outcomes: Outcomes) -> None:
    commit = Commit(root, [f"{method}/analyses/{name}" for method, name in outcomes])
    check_names(root, commit.replaced)
    for (method, name), outcome in outcomes.items():
        analyses = record.methods[method].analyses
        if outcome:
            refusal = outcome[1] if isinstance(outcome[1], str) else None
            analyses[name] = AnalysisRecord(
                settings=outcome[0].settings(record), is_current=not refusal, refusal=refusal
            )
        else:
            del analyses[name]
    for method in {method for method, _ in outcomes}:
        # This parent would otherwise be written anew, without its attributes.
        commit.groups.add_group(method, attributes=read_metadata(root, method)["attributes"])
        commit.groups.add_group(f"{method}/analyses")
    for group, outcome in zip(commit.replaced, outcomes.values(), strict=True):
        if outcome and isinstance(outcome[1], Findings):
            commit.groups.add_group(group, attributes={"title": outcome[1].title})
            for name, (dimensions, values, long_name) in outcome[1].variables.items():
                commit.groups.add_values(f"{group}/{name}", dimensions, values, long_name=long_name)
    commit.write_journal(record)
    replay_journal(root)
