"""Whole commands on synthetic codes of 10,240 bits, with 33 shifts: python benchmarks/jobs.py [PART ...]"""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from timing import SHIFTS, bare_kernel_rate, codes_job, race, seconds

import physid_dask as pid
from physid_dask.engine.runner import cores
from physid_dask.synthetic.codes import write_codes


def start_up(folder: Path) -> None:
    helping = race(
        lambda: subprocess.run([sys.executable, "-m", "physid_dask", "--help"], capture_output=True)
    )
    write_codes(folder, 50)
    small = [codes_job(folder, f"{attempt}.zarr", "auto").seconds for attempt in range(6)][1:]
    print(f"physid --help: {helping[0]:.2f} s; a job of 50 codes: {statistics.median(small):.2f} s")


def gallery(folder: Path, samples: int = 20_000) -> None:
    manifest = write_codes(folder, samples + samples // 100)
    lines, codes = manifest.read_text().splitlines(), np.load(folder / "codes.npy")

    def run_with(count: int):
        manifest.write_text("\n".join(lines[: count + 1]))
        np.save(folder / "codes.npy", codes[:count])
        return codes_job(folder, "run.zarr", "best")

    before, first, after = bare_kernel_rate(), run_with(samples), bare_kernel_rate()
    share = first.output["computed"]["pairs"] / first.seconds / (cores() * (before + after) / 2)
    print(f"{samples:,} codes, keep best: {first.seconds:.1f} s, {share:.0%} of the kernel x {cores()} cores")
    print(f"  worker {first.worker_bytes / 1e6:.0f} MB; {_stages(first)}")

    def one_row() -> None:
        scores.best.isel(probe=12_345 % samples).compute()

    scores = pid.open(folder / "run.zarr")["codes/scores"]
    opening, reading = race(lambda: pid.open(folder / "run.zarr"), one_row)
    print(f"One row: {reading:.3f} s, {reading / opening:.2f}x the {opening:.3f} s to open the store")

    grown = run_with(len(codes))
    scoring = grown.stages["scores of codes"] / first.stages["scores of codes"]
    print(f"Adding 1%: {scoring:.1%} of the score stage, {grown.seconds / first.seconds:.0%} of the command")
    print(f"  {_stages(grown)}")


def workers(folder: Path, samples: int = 32_000) -> None:
    write_codes(folder, samples)
    runs = []
    for count in (1, 2):
        (folder / "profile.toml").write_text(f"workers = {count}")
        runs.append(codes_job(folder, f"{count}.zarr", "none", "--cluster", folder / "profile.toml"))
    scoring = runs[0].stages["metrics of codes"] / runs[1].stages["metrics of codes"]
    print(f"Two workers against one, {samples:,} codes, keep none: {runs[0].seconds / runs[1].seconds:.2f}x")
    print(f"  {scoring:.2f}x while scoring; {runs[0].seconds:.1f} s and {runs[1].seconds:.1f} s")


def usual_way(folder: Path, samples: int = 7500) -> None:
    """dask.array.blockwise over NumPy, to_zarr, and scikit-learn's ROC."""
    import dask.array as da
    from sklearn.metrics import roc_curve

    manifest = write_codes(folder, samples)

    def best_of_block(probes: np.ndarray, references: np.ndarray) -> np.ndarray:
        bits, right = np.unpackbits(probes, axis=-1), references.reshape(len(references), -1).view(np.uint64)
        best = np.full((len(probes), len(references)), np.inf)
        for shift in range(-SHIFTS, SHIFTS + 1):
            left = np.packbits(np.roll(bits, shift, axis=-1), axis=-1).reshape(len(bits), -1).view(np.uint64)
            best = np.minimum(best, np.bitwise_count(left[:, None] ^ right).sum(axis=-1))
        return (best / bits[0].size).astype(np.float32)

    def usual() -> None:
        codes = da.from_array(np.load(folder / "codes.npy"), (100, -1, -1))
        da.blockwise(
            best_of_block, "pr", codes, "pab", codes, "rab", concatenate=True, dtype=np.float32
        ).to_zarr(folder / "usual.zarr")
        subjects, upper = (
            np.loadtxt(manifest, str, delimiter=",", skiprows=1)[:, 1],
            np.triu_indices(samples, 1),
        )
        fmr, tmr, _ = roc_curve(
            subjects[upper[0]] == subjects[upper[1]], -np.asarray(da.from_zarr(folder / "usual.zarr"))[upper]
        )
        eers.append(np.interp(0, fmr + tmr - 1, fmr))

    eers: list[float] = []
    theirs, ours = seconds(usual), codes_job(folder, "run.zarr", "best")
    np.testing.assert_allclose(ours.output["methods"]["codes"]["eer"], eers[0])
    print(f"Usual way: {theirs:.0f} s against {ours.seconds:.1f} s, {theirs / ours.seconds:.0f}x")


def _stages(ran) -> str:
    return ", ".join(f"{stage} {time:.1f} s" for stage, time in ran.stages.items())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (start_up, gallery, workers, usual_way)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
