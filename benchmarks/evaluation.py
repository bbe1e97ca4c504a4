"""The standard rates of 100 million stored scores, beside the peers' EER alone from memory.

    python benchmarks/evaluation.py ENVIRONMENT    (a folder for the peers; see score_peers.py)

Ours reads the store, through the system's file cache, and gives EER, FNMR at FMR, ROC, DET, AUC, d',
distributions, CMC and candidates. The time is that of the whole call, with planning and publishing.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from score_analysis import Scores
from score_peers import peer_eer_seconds
from timing import race, run_physid

import physid_dask as pid
from physid_dask.engine.runner import cores

SAMPLES = 14_143


def main(environment: str, folder: Path) -> None:
    random = np.random.default_rng(0)
    subjects = random.permutation(SAMPLES) // 4
    np.save(
        folder / "vectors.npy",
        random.normal(size=(SAMPLES, 32))[subjects] + 0.7 * random.normal(size=(SAMPLES, 32)),
    )
    (folder / "manifest.csv").write_text(
        "id,subject\n" + "".join(f"{row},{name}\n" for row, name in enumerate(subjects))
    )
    tops = iter(range(2, 100))

    def evaluate(intervals: bool):
        """Another `top` makes it reduce the stored scores afresh."""
        settings = {
            "out": folder / "run.zarr",
            "keep": "best",
            "top": 9 + next(tops) % 2,
            "intervals": intervals,
        }
        options = {"file": folder / "vectors.npy"}
        return pid.run(
            folder / "manifest.csv",
            method="vectors",
            options=options,
            report=False,
            progress=False,
            **settings,
        )

    first = evaluate(False)
    plain, with_intervals = race(lambda: evaluate(False), lambda: evaluate(True), rounds=3)
    options = [
        "--method",
        "vectors",
        "--set",
        f"file={folder / 'vectors.npy'}",
        "--keep",
        "best",
        "--top",
        11,
    ]
    command = run_physid(folder / "manifest.csv", *options, "--out", first.store)
    rates = first.methods["vectors"]
    print(f"{rates['genuine'] + rates['impostor']:,} scores, EER {rates['eer']:.6f}")
    print(f"pid.run: {plain:.2f} s; with intervals {with_intervals:.2f} s, {with_intervals / plain:.2f}x")
    memory = command.client_bytes + cores() * command.worker_bytes
    print(f"The command, with intervals and report: {command.seconds:.2f} s, {memory / 1e6:.0f} MB")

    best, same = first.open()["vectors/scores"].best.values, subjects[:, None] == subjects
    np.save(folder / "genuine.npy", best[np.triu(same, 1)])
    np.save(folder / "impostor.npy", best[np.triu(~same, 1)])
    # At a tenth of this size, pyeer is by far the slowest of the three.
    peers = peer_eer_seconds(
        environment, folder / "genuine.npy", folder / "impostor.npy", ["score-analysis", "bob.measure"]
    )
    # That environment has NumPy 1 for bob's sake, and NumPy 2 sorts far faster.
    genuine, impostor = (-np.load(folder / f"{kind}.npy") for kind in ("genuine", "impostor"))
    start = time.perf_counter()
    eer = Scores(genuine, impostor).eer()[1]
    peers["score-analysis on NumPy 2, float32"] = time.perf_counter() - start, eer
    for peer, (seconds, eer) in peers.items():
        print(f"{peer}: {seconds:.2f} s, {seconds / plain:.1f}x ours; EER {eer:.6f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
