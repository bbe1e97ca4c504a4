"""The discrete cosine transform of an image's blocks."""

from functools import cache

import numpy as np

BLOCK = 8
ZIG_ZAG = np.array(
    sorted(np.ndindex(BLOCK, BLOCK), key=lambda at: (sum(at), at[0] if sum(at) % 2 else at[1]))
).T
"""The vertical and the horizontal frequency of each coefficient, in JPEG's order."""


@cache
def cosine_basis(size: int) -> np.ndarray:
    """The orthonormal DCT-II as (frequency, position). SciPy has it, but is slow to import."""
    basis = np.cos(np.outer(np.arange(size), np.arange(size) + 0.5) * np.pi / size)
    return basis / np.linalg.norm(basis, axis=1, keepdims=True)


@cache
def block_patterns() -> np.ndarray:
    """The basis pictures of a block in zig-zag order, as (coefficient, pixel)."""
    down, across = cosine_basis(BLOCK)[ZIG_ZAG]
    return (down[:, :, None] * across[:, None, :]).reshape(BLOCK**2, BLOCK**2)


def as_blocks(image: np.ndarray) -> np.ndarray:
    """A square image as (block, pixel), row by row."""
    side = len(image) // BLOCK
    return image.reshape(side, BLOCK, side, BLOCK).swapaxes(1, 2).reshape(side**2, BLOCK**2)


def as_image(blocks: np.ndarray) -> np.ndarray:
    side = round(len(blocks) ** 0.5)
    return blocks.reshape(side, side, BLOCK, BLOCK).swapaxes(1, 2).reshape(side * BLOCK, side * BLOCK)
