"""Running a job, or working out what it would cost."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from physid_dask import files
from physid_dask.api.display import showing
from physid_dask.api.preparing import profile_of, reporter
from physid_dask.engine.analyses import check_analyses
from physid_dask.engine.gallery import assign_roles
from physid_dask.engine.pipeline import run_job
from physid_dask.engine.profile import Profile
from physid_dask.engine.progress import Progress
from physid_dask.engine.request import Request
from physid_dask.errors import InputError
from physid_dask.evaluation.fusion import Fusion
from physid_dask.job import CrossvalJob, Job, load_job
from physid_dask.kernels.devices import count_gpus
from physid_dask.methods.base import ArrayMethod, Comparer, Method
from physid_dask.methods.options import make_methods
from physid_dask.methods.registry import find_class, known_methods
from physid_dask.samples.formats import EVERY_SUFFIX, PHOTO_SUFFIXES
from physid_dask.samples.manifest import read_manifest
from physid_dask.store.workspace import is_vacant

Source = str | os.PathLike[str] | None


@dataclass(frozen=True)
class Result:
    store: str
    report: str | None
    methods: dict[str, dict[str, Any]]
    """The rates of each method, as `--json` prints them."""
    computed: dict[str, int]
    """The templates and pairs that this call computed rather than reused."""
    duplicates: list[list[str]]
    """Groups of ids with identical content."""

    def open(self, **options: Any) -> Any:
        from physid_dask.api.opening import open

        return open(self.store, **options)


def run(source: Source = None, /, *, client: Any = None, progress: bool = True, **settings: Any) -> Any:
    """Run a job to its end, reusing all that its store already holds.

    `source` is a manifest, a folder of subjects or a job file. `settings` are those of a job file
    (`method`, `out`, `options`, `keep`, `by`, `device`, ...) and override it. With `client`, tasks run
    on that Dask cluster. Returns a `Result`; a job file of `crossval` is run by that function.
    """
    job = load_job(source, settings)
    if isinstance(job, CrossvalJob):
        from physid_dask.api.crossval import crossval

        return crossval(job, client=client, progress=progress)
    with _prepared(job, client, progress) as (request, profile, shown):
        report, finish = reporter(job, request.root)
        record, names, computed = run_job(request, profile, client, job.device, shown, finish)
    for name in names:
        for title, analysis in record.methods[name].analyses.items():
            if analysis.refusal:
                kept = f"the store and in {report}" if report else "the store"
                raise InputError(f"analysis {title} of {name}: {analysis.refusal}. All else is in {kept}")
    rates = {name: record.methods[name].summary for name in names}
    return Result(request.root, report, rates, computed, record.duplicates)


def estimate(source: Source = None, /, *, progress: bool = True, **settings: Any) -> dict[str, Any]:
    """The pairs, disk, memory and time that `run` would need. It times a few samples on this machine."""
    from physid_dask.engine.estimate import estimate_job

    job = load_job(source, settings)
    if isinstance(job, CrossvalJob):
        from physid_dask.api.crossval import estimate_crossval

        return estimate_crossval(job, progress=progress)
    if job.device == "gpu":
        count_gpus()
    with _prepared(job, None, progress) as (request, profile, shown):
        return estimate_job(request, profile, job.device, shown)


@contextmanager
def _prepared(job: Job, client: Any, progress: bool) -> Iterator[tuple[Request, Profile, Progress]]:
    """Check all that can be checked before the store is touched."""
    root, profile = files.resolve(job.out), profile_of(job, client)
    if not job.method:
        raise InputError(
            f"name a method with --method. For this data there are: {', '.join(_suitable(job.data))}"
        )
    methods = make_methods(job.method, job.options)
    fusions = _with_members(job, methods)
    if job.device == "gpu":
        if without := [method.name for method in methods if not method.gpu]:
            raise InputError(f"method {without[0]} has no GPU kernel; run it with --device cpu")
        if client is None and profile.kind in ("local", "threads"):
            count_gpus()
    is_vacant(root)
    suffixes = frozenset().union(*(method.suffixes for method in methods if isinstance(method, Method)))
    manifest = read_manifest(job.data, need_files=bool(suffixes), suffixes=suffixes or PHOTO_SUFFIXES)
    roles = assign_roles(manifest, job.probes, job.references, job.train, job.by, job.exclude)
    labels = [*(method.label for method in methods), *(fusion.name for fusion in fusions)]
    check_analyses(job.analysis, labels, ["id", "subject", *manifest.columns])
    with showing(progress) as shown:
        settings = (job.analysis, job.intervals, job.keep, job.top, job.refit, job.drop)
        yield Request(root, manifest, roles, methods, fusions, *settings), profile, shown


def _with_members(job: Job, methods: list[Comparer]) -> list[Fusion]:
    """The job's fusions, each naming its members: by default, all the methods."""
    labels = [method.label for method in methods]
    names = [
        *dict.fromkeys(method.name for method in methods),
        *(fusion.name for fusion in job.fusion),
        "samples",
    ]
    folded = [name.lower() for name in names]
    if len(set(folded)) < len(folded):
        raise InputError(f"a fusion needs a name of its own, and {max(folded, key=folded.count)} is taken")
    if both := [name for name in job.drop if name in names]:
        raise InputError(f"{both[0]} cannot be both run and dropped")
    for fusion in job.fusion:
        if len(set(fusion.methods) & set(labels)) < len(fusion.methods):
            raise InputError(
                f"fusion {fusion.name} must name each member once, from this job's: {', '.join(labels)}"
            )
    return [fusion.model_copy(update={"methods": fusion.methods or labels}) for fusion in job.fusion]


def _suitable(data: str) -> list[str]:
    columns = read_manifest(data, need_files=False, suffixes=EVERY_SUFFIX).columns
    classes = {name: find_class(name) for name in known_methods()}
    if "path" not in columns:
        return [name for name, cls in classes.items() if issubclass(cls, ArrayMethod)]
    paths = [path.lower() for path in columns["path"][:1000].tolist()]
    readers = {name: cls.model_construct() for name, cls in classes.items() if issubclass(cls, Method)}
    suited = [
        name
        for name, method in readers.items()
        if any(path.endswith(tuple(method.suffixes)) for path in paths)
    ]
    if "log" in suited and "face" not in suited:
        suited.append("and for aligned faces, face-dct and its like with --set registration=none")
    return suited or list(classes)
