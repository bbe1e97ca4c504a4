"""The face targets: `accuracy` on scans simulated from the ICT-FaceKit model, and `speed` against trimesh.

Both need ../shared/data/faces3d. Run `speed` with OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1.
"""

import argparse
import json
import statistics
import tempfile
from functools import partial
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import trimesh
from faces_simulation import DATA, simulate, write_scans
from timing import race

import physid_dask as pid
from physid_dask.methods.face.cloud import points_of
from physid_dask.methods.face.correspondence import generic_frame, image_and_vertices
from physid_dask.methods.face.default import Face
from physid_dask.methods.face.landmarks import NAMES, chosen
from physid_dask.methods.face.registration import register
from physid_dask.methods.face.relief import coarse_weight_maps, weight_maps
from physid_dask.samples.scan import read_scan
from physid_dask.synthetic.faces_scanner import Scanner

TABLE_4_2 = [93.1, 97.8, 97.3, 98.1, 91.3, 98.4, 98.4, 85.1, 89.7, 83.9, 82.6]
AMONG_JAMES = [26, 23, 34, 20, 17, 37, 40, 54, 62, 48, 8]
"""Its file lists the 68 landmarks in an order of its own."""
CONDITIONS = {
    "standard": {},
    "strong": {"strong": True},
    "harsh": {"strong": True, "scanner": Scanner(spacing=2.0, noise=0.7, spikes=0.02, holes=6)},
    "shrunk": {"probe_scale": 0.9},
}


def accuracy(seed: int, condition: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        manifest = write_scans(Path(scratch), simulate(seed, **CONDITIONS[condition]))
        store = Path(scratch) / "faces.zarr"
        selections = {"references": "split=train", "probes": "split=test"}
        quickly = {"cluster": "threads", "report": False, "intervals": False}
        result = pid.run(manifest, method=Face(annotated="compare"), out=store, **selections, **quickly)
        rates = result.methods["face"]
        errors = pid.open(store)["face/templates"]["landmark_error"].to_numpy()
    print(f"{condition}, seed {seed}: {len(errors)} scans, {rates['failed_samples']} failed")
    print(f"rank-1 {rates['rank1']:.2%} (target 97%), EER {rates['eer']:.2%}")
    truth = json.loads((DATA / "james.ljson").read_text())["groups"]["LJSON"]["landmarks"]["points"]
    james = register(points_of(read_scan(str(DATA / "james.obj")))).landmarks_in_scan
    gaps = np.linalg.norm(james - np.array(truth)[AMONG_JAMES], axis=1)
    print(f"{'landmark':20}{'within 8 mm':>12}{'Table 4.2':>11}{'james.obj (target 8 mm)':>25}")
    for name, found, paper, gap in zip(NAMES, (errors < 8).mean(axis=0), TABLE_4_2, gaps, strict=True):
        print(f"{name:20}{found:12.1%}{paper:10}%{gap:22.1f} mm")


def to_depth_image(points: np.ndarray) -> np.ndarray:
    return image_and_vertices(register(points), generic_frame(), chosen("10"), "ray")[0]


def speed(seed: int) -> None:
    cv2.setNumThreads(1)
    mean = np.load(DATA / "model.npz")["mean"].astype(float)
    rows = []
    for scan in islice(simulate(seed), 2, 45, 7):
        # The peer is handed the true nose tip, and stops once its cost stops falling.
        start = trimesh.transformations.translation_matrix(mean[mean[:, 2].argmax()] - scan.landmarks[5])
        icp = partial(trimesh.registration.icp, scan.points, mean, start, scale=False, reflection=False)
        contenders = partial(to_depth_image, scan.points), partial(icp, max_iterations=200), icp
        rows.append((len(scan.points), *race(*contenders, rounds=2)))
    points, ours, converged, capped = map(statistics.mean, zip(*rows, strict=True))
    print(f"{points:,.0f} points to a depth image: {ours * 1e3:.1f} ms")
    print(f"trimesh ICP to convergence: {converged * 1e3:.0f} ms, {converged / ours:.0f}x (target 5x)")
    print(f"the same, cut off at its default 20 steps: {capped * 1e3:.0f} ms, {capped / ours:.0f}x")
    rng, weights = (
        np.random.default_rng(seed),
        {"relief": weight_maps(), "resized_relief": coarse_weight_maps()},
    )
    block = {name: rng.random((1024, np.count_nonzero(maps)), np.float32) for name, maps in weights.items()}
    (comparing,) = race(lambda: Face().compare(block, block), rounds=3)
    print(f"face compares {1024**2 / comparing:,.0f} pairs a second")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["accuracy", "speed"])
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--condition", choices=CONDITIONS, default="standard")
    arguments = parser.parse_args()
    if arguments.part == "speed":
        speed(arguments.seed)
    else:
        accuracy(arguments.seed, arguments.condition)
