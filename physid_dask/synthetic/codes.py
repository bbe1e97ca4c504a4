"""Random bit codes that behave like a gallery of irises."""

from pathlib import Path

import numpy as np

SAMPLES_A_SUBJECT = 4
SHAPE = 20, 64
"""The rows and bytes of a code."""
ROWS_AT_ONCE = 8192


def write_codes(folder: Path, samples: int, seed: int = 0) -> Path:
    """Write codes.npy and manifest.csv, in shuffled order, and return the manifest's path.

    A sample is its subject's code, rolled by up to a byte, with a quarter of its bits flipped. One in
    fifty is pure noise, so that no rate is perfect.
    """
    random = np.random.default_rng(seed)

    def bits(count: int) -> np.ndarray:
        return np.frombuffer(random.bytes(count * SHAPE[0] * SHAPE[1]), np.uint8).reshape(count, *SHAPE)

    folder.mkdir(parents=True, exist_ok=True)
    subjects = random.permutation(samples) // SAMPLES_A_SUBJECT
    originals = bits(subjects.max() + 1)
    codes = np.lib.format.open_memmap(folder / "codes.npy", "w+", np.uint8, (samples, *SHAPE))
    for start in range(0, samples, ROWS_AT_ONCE):
        block = originals[subjects[start : start + ROWS_AT_ONCE]]
        block ^= bits(len(block)) & bits(len(block))
        block[::50] = bits(len(block[::50]))
        block[::3] = np.roll(block[::3], 1, axis=-1)
        codes[start : start + len(block)] = block
    codes.flush()
    manifest = folder / "manifest.csv"
    manifest.write_text(
        "id,subject\n" + "".join(f"c{row},s{subject}\n" for row, subject in enumerate(subjects))
    )
    return manifest
