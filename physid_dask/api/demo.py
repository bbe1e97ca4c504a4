"""Synthetic data with a job file, for a first look."""

import csv
import importlib
import tomllib
from importlib.resources import files
from pathlib import Path

from physid_dask.errors import InputError

KINDS = ("logs", "fish", "packaging", "faces")


def prepare_demo(kind: str, out: str, subjects: int | None = None) -> str:
    """Write the samples and the job file, and return the job file's path. Demos can share a folder."""
    if kind not in KINDS:
        raise InputError(f"there is no demo {kind!r}; there are: {', '.join(KINDS)}")
    folder, text = Path(out), (files(__package__) / "demos" / f"{kind}.toml").read_text()
    job, manifest = folder / f"{kind}.toml", folder / tomllib.loads(text)["data"]
    if not job.is_file():
        is_ours = (
            any((folder / f"{other}.toml").is_file() for other in KINDS) and not manifest.parent.exists()
        )
        if folder.exists() and not is_ours and (folder.is_file() or any(folder.iterdir())):
            raise InputError(f"{folder} holds something else; choose another --out")
        folder.mkdir(parents=True, exist_ok=True)
        job.write_text(text)
    if not manifest.exists():
        generator = importlib.import_module(f"physid_dask.synthetic.{kind}")
        earlier = set(folder.rglob("*.csv"))
        generator.write_demo(folder, *([subjects] if subjects else []))
        for path in set(folder.rglob("*.csv")) - earlier:
            _mark_synthetic(path)
    return str(job)


def _mark_synthetic(path: Path) -> None:
    """In the manifest, so that the report of any job on these samples says so."""
    from physid_dask.synthetic.writing import write_manifest

    rows = list(csv.DictReader(path.read_text("utf-8").splitlines()))
    if "subject" in rows[0]:  # a file of landmarks has none
        write_manifest(path, [row | {"synthetic": "yes"} for row in rows])
