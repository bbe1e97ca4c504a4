"""Exact EER, and reading bob's CSV, against other tools, on synthetic scores and one core.

    python benchmarks/score_peers.py FOLDER [--scale 0.01]

The peers are installed into FOLDER, apart from this package, since bob.measure needs NumPy 1.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from threadpoolctl import threadpool_limits

import physid_dask as pid

# With newer ones bob does not import, or its loader takes a slower path.
PINS = ("numpy<2", "pyarrow<18", "scikit-learn<1.6", "setuptools<80")
REQUIREMENTS = (*PINS, "bob.measure", "bob.bio.base", "pyeer", "score-analysis")
SCORES = 10_000_000
GENUINE_SHARE = 0.001

# Each peer's import, and its EER from similarities.
PEERS = {
    "bob.measure": ("from bob.measure import eer", "eer(impostor, genuine)"),
    "pyeer": (
        "from pyeer.eer_stats import calculate_roc, get_eer_values",
        "get_eer_values(*calculate_roc(genuine, impostor)[1:])[-1]",
    ),
    "score-analysis": ("from score_analysis import Scores", "Scores(genuine, impostor).eer()[1]"),
}
TIME_EER = """
import sys, time, numpy
{}
def rate(genuine, impostor):
    return {}
genuine, impostor = (-numpy.load(path).astype(float) for path in sys.argv[1:])
rate(genuine[:100].copy(), impostor[:1000].copy())  # bob compiles on first use
start = time.perf_counter()
found = float(rate(genuine, impostor))
print([time.perf_counter() - start, found])
"""
# bob reads a file once for verification and again for ranks; `physid metrics` gives both.
TIME_LOADER = """
import sys, time
from bob.bio.base.score import load
start = time.perf_counter()
loaded = load.{}(sys.argv[1])
seconds = time.perf_counter() - start
print([seconds, *(sum(len(part[kind]) for part in {}) for kind in (1, 0))])
"""
LOADERS = {"bob's split() alone": ("split", "[loaded]"), "bob's cmc() alone": ("cmc", "loaded")}


def make_environment(environment: Path) -> None:
    if not (installed := environment / "peers-installed").exists():
        venv.create(environment, with_pip=True)
        subprocess.run([environment / "bin/python", "-m", "pip", "install", "-q", *REQUIREMENTS], check=True)
        installed.touch()


def _printed(*command: str | Path):
    """The JSON on the last line that a command prints."""
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])


def peer_eer_seconds(
    environment: str | Path, genuine_npy: str | Path, impostor_npy: str | Path, peers: Iterable[str] = PEERS
) -> dict[str, tuple[float, float]]:
    """Each peer's seconds and EER for two .npy files of distances, not counting imports or loading.

    Leave out of `peers` those that a smaller run has shown to be slow: pyeer also needs gigabytes.
    """
    make_environment(Path(environment))
    python = Path(environment, "bin/python")
    return {
        peer: tuple(_printed(python, "-c", TIME_EER.format(*PEERS[peer]), genuine_npy, impostor_npy))
        for peer in peers
    }


def eer_rows(environment: Path, scratch: Path, size: int) -> list[tuple[str, float, str]]:
    random, mated = np.random.default_rng(0), max(100, int(size * GENUINE_SHARE))
    genuine, impostor = random.normal(0, 1, mated), random.normal(3, 1, size - mated)
    np.save(scratch / "genuine.npy", genuine)
    np.save(scratch / "impostor.npy", impostor)
    verification = pid.metrics.verification
    verification(genuine[:100], impostor[:1000])  # warmed up as the peers are
    start = time.perf_counter()
    eer = verification(genuine, impostor).eer
    timings = {"pid.metrics.verification": (time.perf_counter() - start, eer)}
    timings |= peer_eer_seconds(environment, scratch / "genuine.npy", scratch / "impostor.npy")
    return [(name, seconds, f"EER {eer:.6f}") for name, (seconds, eer) in timings.items()]


def write_bob_csv(path: Path, size: int) -> None:
    """Ten probes of each subject against one reference of each, with the columns that bob writes."""
    random, subjects = np.random.default_rng(0), round((size / 10) ** 0.5)
    probe, reference = np.divmod(np.arange(10 * subjects**2), subjects)
    names = pa.array([f"s{number:04}" for number in range(subjects)])
    photos = pa.array([f"s{number // 10:04}/{number % 10}" for number in range(10 * subjects)])
    columns = {
        "probe_template_id": photos.take(probe),
        "probe_subject_id": names.take(probe // 10),
        "probe_key": photos.take(probe),
        "bio_ref_template_id": names.take(reference),
        "bio_ref_subject_id": names.take(reference),
        "score": random.normal(3.0 * (probe // 10 == reference)),
    }
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))


def csv_rows(environment: Path, scratch: Path, size: int) -> list[tuple[str, float, str]]:
    write_bob_csv(path := scratch / "scores.csv", size)
    start = time.perf_counter()
    ours = _printed(sys.executable, "-m", "physid_dask", "metrics", path, "--json")
    timings = {"physid metrics, whole": (time.perf_counter() - start, ours["genuine"], ours["impostor"])}
    for name, loader in LOADERS.items():
        timings[name] = _printed(environment / "bin/python", "-c", TIME_LOADER.format(*loader), path)
    counts = "{:,} genuine, {:,} impostor"
    return [(name, seconds, counts.format(*pairs)) for name, (seconds, *pairs) in timings.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="for the peers' environment; reused if it is there")
    parser.add_argument("--scale", type=float, default=1.0, help=f"of {SCORES:,} scores")
    parser.add_argument("--cores", type=int, default=1, help="that every tool may use")
    arguments = parser.parse_args()
    environment, size = arguments.folder.absolute(), int(SCORES * arguments.scale)
    make_environment(environment)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.cores])
    # BLAS has counted the cores already, and its threads would fight over one.
    with threadpool_limits(arguments.cores), tempfile.TemporaryDirectory() as scratch:
        for title, measure in (
            (f"Exact EER of {size:,} scores (target: 10x bob.measure)", eer_rows),
            (f"bob CSV of about {size:,} lines (target: 5x)", csv_rows),
        ):
            rows = measure(environment, Path(scratch), size)
            print(title)
            for name, seconds, result in rows:
                print(f"  {name:26}{seconds:9.3f} s{seconds / rows[0][1]:8.1f}x   {result}", flush=True)


if __name__ == "__main__":
    main()
