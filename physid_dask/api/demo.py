"""Synthetic data with a job file, for a first look."""

from pathlib import Path

from physid_dask.errors import InputError
from physid_dask.synthetic.logs import write_logs

LOGS, PHOTOS = 20, 3
LOGS_JOB = """\
# Written by `physid demo`. The photos are synthetic.
data = "photos/manifest.csv"
method = ["log", "log-fingercode", "log-gabor"]
out = "logs.zarr"
"""


def prepare_demo(kind: str, out: str) -> str:
    """Write the samples and the job file, and return the job file's path."""
    if kind != "logs":
        raise InputError(f"there is no demo {kind!r}; there is: logs")
    folder = Path(out)
    job = folder / "logs.toml"
    if not job.is_file():
        if folder.exists() and (folder.is_file() or any(folder.iterdir())):
            raise InputError(f"{folder} holds something else; choose another --out")
        folder.mkdir(parents=True, exist_ok=True)
        job.write_text(LOGS_JOB)
    if not (folder / "photos" / "manifest.csv").exists():
        write_logs(folder / "photos", logs=LOGS, photos=PHOTOS)
    return str(job)
