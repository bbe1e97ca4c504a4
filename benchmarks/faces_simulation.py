"""Range scans simulated from the ICT-FaceKit morphable face, in the layout of Gao's Table 4.1."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from physid_dask.synthetic.faces import write_landmarks
from physid_dask.synthetic.faces_scanner import Scanner

DATA = Path(__file__).parents[2] / "shared" / "data" / "faces3d"
AMONG_68 = [[45], [42], [27], [39], [36], [30], [33], [54], [62, 66], [48], [8]]
"""Each of the 11 landmarks is the mean of these among the usual 68."""
SCANNER = Scanner()


class Simulated(NamedTuple):
    person: int
    split: str
    points: np.ndarray
    landmarks: np.ndarray


def eleven(landmarks68: np.ndarray) -> np.ndarray:
    return np.array([landmarks68[numbers].mean(axis=0) for numbers in AMONG_68])


def simulate(
    seed: int, people: int = 109, strong: bool = False, scanner: Scanner = SCANNER, probe_scale: float = 1
) -> Iterator[Simulated]:
    """Two neutral scans of each person and seven with expressions.

    An expression mixes one to three of the model's eight at weights from 0.3 to 1; a strong one, three
    to five at weights from 0.7 to 1.
    """
    model = dict(np.load(DATA / "model.npz"))
    identity, expressions = (model[name].astype(np.float32) for name in ("identity", "expression"))
    for person in range(people):
        rng = np.random.default_rng([seed, person])
        neutral = model["mean"] + np.tensordot(rng.standard_normal(len(identity), np.float32), identity, 1)
        for session in range(9):
            count = 0 if session < 2 else rng.integers(1, 4) + 2 * strong
            mixed = expressions[rng.choice(len(expressions), count, replace=False)]
            face = neutral + np.tensordot(rng.uniform(0.7 if strong else 0.3, 1, count), mixed, 1)
            scan = scanner.scan(face, model["triangles"], eleven(face[model["landmarks68"]]), rng)
            split, scale = ("test", probe_scale) if count else ("train", 1)
            yield Simulated(person, split, *(scale * points for points in scan))


def write_scans(folder: Path, scans: Iterator[Simulated]) -> Path:
    """Write binary PLY clouds and their landmarks, and return the path of the manifest."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = ["path,subject,split,landmarks"]
    for number, scan in enumerate(scans):
        axes = "".join(f"property float {axis}\n" for axis in "xyz")
        header = (
            f"ply\nformat binary_little_endian 1.0\nelement vertex {len(scan.points)}\n{axes}end_header\n"
        )
        (folder / f"{number}.ply").write_bytes(header.encode() + scan.points.astype("<f4").tobytes())
        write_landmarks(folder / f"{number}.csv", scan.landmarks)
        rows.append(f"{number}.ply,person{scan.person},{scan.split},{number}.csv")
    manifest = folder / "manifest.csv"
    manifest.write_text("\n".join(rows) + "\n")
    return manifest
