"""The synthetic inputs of `everything.py`: a small one, one of a usual size, and one ten times that."""

from pathlib import Path

import numpy as np

from physid_dask.synthetic import faces, fish, logs, packaging
from physid_dask.synthetic.codes import write_codes
from physid_dask.synthetic.writing import write_manifest

SEED = 9173
"""Nothing was tuned on it."""
SIZES = SMALL, USUAL, LARGE = 1, 4, 40


def _features(folder, size):
    """Codes, and vectors made of their bytes."""
    manifest = write_codes(folder, 400 * size, SEED)
    np.save(folder / "vectors.npy", np.load(folder / "codes.npy")[:, :8].reshape(-1, 512).astype(np.float32))
    return manifest


def _short_codes(folder, size):
    """In four sessions. They are quick to score, which leaves the analyses as the work."""
    random, count = np.random.default_rng(SEED), 80 * size
    folder.mkdir(parents=True, exist_ok=True)
    own = (random.random((count // 4, 8, 24)) < 0.5).repeat(4, axis=0)
    np.save(folder / "codes.npy", np.packbits(own ^ (random.random(own.shape) < 0.25), axis=2))
    rows = [{"id": row, "subject": row // 4, "session": row % 4} for row in range(count)]
    return write_manifest(folder / "manifest.csv", rows)


def _packages(folder, size):
    products, photos = {SMALL: (4, 1), USUAL: (6, 2), LARGE: (15, 8)}[size]
    return packaging.write_packages(folder, products, 4, photos, size=256, seed=SEED)


WRITERS = {
    "logs": lambda folder, size: logs.write_logs(folder, 8 * size, 3, SEED, annotated=folder / "annotated"),
    "cubes": lambda folder, size: logs.write_cubes(folder, 2 * size, 2, 16, SEED),
    "fish": lambda folder, size: fish.write_fish(folder, 10 * size, 4, seed=SEED),
    "faces": lambda folder, size: faces.write_faces(folder, max(6, 4 * size), SEED),
    "features": _features,
    "short": _short_codes,
    "packages": _packages,
}


def manifest_of(folder: Path, kind: str, size: int) -> Path:
    manifest = folder / f"{kind}-{size}" / "manifest.csv"
    return manifest if manifest.exists() else WRITERS[kind](manifest.parent, size)


def samples_in(manifest: Path) -> int:
    return len(manifest.read_text().splitlines()) - 1
