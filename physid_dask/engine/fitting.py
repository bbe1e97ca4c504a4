"""What a method learns from the training samples. It stays frozen until they change."""

from contextlib import suppress
from functools import partial

import numpy as np

from physid_dask.digest import digest
from physid_dask.engine.extraction import fit, run_shared_steps
from physid_dask.engine.gallery import Gallery
from physid_dask.engine.inputs import FileInput
from physid_dask.engine.runner import Runner
from physid_dask.errors import DamagedError, InputError
from physid_dask.methods.base import Method
from physid_dask.methods.registry import template_digest
from physid_dask.store.groups import read_values
from physid_dask.store.record import METADATA
from physid_dask.store.workspace import Workspace, load_arrays, save_arrays


def wants_fit(method: Method, gallery: Gallery) -> bool:
    return method.needs_fit and (len(gallery.training) > 0 or not method.optional_fit)


def stored_fit(root: str, metadata: dict[str, str], name: str) -> dict[str, np.ndarray]:
    paths = [path.removesuffix(f"/{METADATA}") for path in metadata if path.startswith(f"{name}/fit/")]
    return {path.rsplit("/", 1)[1]: read_values(root, path) for path in paths if path != f"{name}/fit"}


def fitted(
    method: Method,
    source: FileInput,
    keys: np.ndarray,
    gallery: Gallery,
    workspace: Workspace,
    runner: Runner,
    refit: bool,
) -> tuple[Method, str]:
    """The method with its fit, and the key of what it was fitted on."""
    if not len(gallery.training):
        raise InputError(f"method {method.name} is fitted: name its training samples with --train COL=A,B")
    # In order of subject and content, so that neither the order of rows nor their ids matter.
    subjects = gallery.columns["subject"]
    training = sorted(
        (str(subjects[at]), keys[at].decode(), int(gallery.rows[at])) for at in gallery.training
    )
    key = digest(template_digest(method), [entry[:2] for entry in training])
    for name, record in workspace.record.methods.items():
        if record.fit_key == key and not refit and workspace.group_is_whole(f"{name}/fit"):
            with suppress(DamagedError):
                return method.with_fit(stored_fit(workspace.root, workspace.record.metadata, name)), key
    with suppress(DamagedError):
        return method.with_fit(load_arrays(workspace.scratch(key))), key
    if (groundwork := method.groundwork()) is not None:
        groundwork, _ = fitted(groundwork, source, keys, gallery, workspace, runner, refit)
        method = method.with_fit(groundwork.fitted)
    seconds = runner.guess(method, method.seconds_a_template * len(gallery))
    _prepare(method, source, [row for *_, row in training], runner, seconds)
    request = (method, [source.sample(row) for *_, row in training], [subject for subject, *_ in training])
    runner.begin(f"fitting {method.name}", len(training), "samples")
    ((_, arrays),) = runner.map(fit, [request], [len(training)], seconds=seconds)
    if workspace.writable:
        save_arrays(workspace.scratch(key), arrays)
    return method.with_fit(arrays), key


def _prepare(method: Method, source: FileInput, rows: list[int], runner: Runner, seconds: float) -> None:
    """Do in parallel what the fit, a single task, would do for one sample after another."""
    steps, samples = method.training_steps(), {row: source.sample(row) for row in rows}
    units = [
        (row, sample)
        for row, sample in samples.items()
        if any(sample.step_key(*step) not in source.prepared.get(row, ()) for step in steps)
    ]
    if units:
        runner.begin("preparing training samples", len(units), "samples")
    task = partial(run_shared_steps, steps)
    for _, results in runner.map(task, units, [1] * len(units), seconds=seconds, crashed=[]):
        source.prepared.update(results)
