"""Scoring two blocks of templates, some of which may have failed."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from physid_dask.engine.rows import Loaded, TemplateRows
from physid_dask.errors import InputError
from physid_dask.kernels.devices import GPU_THREADS, Array, Device, gpu_bytes, module_for, to_host
from physid_dask.kernels.turns import Best, opposites
from physid_dask.methods.base import Comparer

MOST_ROTATIONS = 2**12 + 1


def checked_rotations(method: Comparer, shapes: Mapping[str, tuple[int, ...]]) -> np.ndarray:
    rotations = np.asarray(method.rotations(shapes), np.float32)
    if rotations.ndim != 1 or not 0 < len(rotations) <= MOST_ROTATIONS or not (np.diff(rotations) > 0).all():
        raise InputError(
            f"method {method.name} must have from 1 to {MOST_ROTATIONS:,} rotations, in ascending order"
        )
    if method.symmetric and (opposites(rotations) < 0).any():
        raise InputError(
            f"method {method.name} is symmetric, so it must try the opposite of each of its rotations"
        )
    return rotations


@dataclass(frozen=True)
class Scorer:
    method: Comparer
    rotations: np.ndarray
    device: Device = "cpu"

    def every_rotation(self, probes: Loaded, references: Loaded) -> Array:
        def compare(*sides: dict[str, Array]) -> list[Array]:
            return [self.method.checked_compare(sides[0], sides[1], len(self.rotations))]

        return self._with_holes(compare, probes, references, [((len(self.rotations),), np.float32(np.nan))])[
            0
        ]

    def best(self, probes: Loaded, references: Loaded) -> Best:
        def compare(*sides: dict[str, Array]) -> list[Array]:
            return list(self.method.best(sides[0], sides[1], self.rotations))

        holes = [((), np.float32(np.nan)), ((), np.int16(0)), ((), np.int16(0))]
        return Best(*self._with_holes(compare, probes, references, holes))

    def _with_holes(
        self,
        compare: Array,
        probes: Loaded,
        references: Loaded,
        holes: Sequence[tuple[tuple[int, ...], Array]],
    ) -> list[Array]:
        """A method never sees a failed sample."""
        if probes.usable.all() and references.usable.all():
            return list(compare(probes.arrays, references.arrays))
        xp = module_for(self.device)
        rows, columns = np.flatnonzero(probes.usable), np.flatnonzero(references.usable)
        shape = (len(probes.usable), len(references.usable))
        wholes = [xp.full((*axes, *shape), hole, hole.dtype) for axes, hole in holes]
        if len(rows) and len(columns):
            for whole, part in zip(
                wholes, compare(probes.take(rows).arrays, references.take(columns).arrays), strict=True
            ):
                whole[..., xp.asarray(rows)[:, None], xp.asarray(columns)] = part
        return wholes

    def side(self, sample_bytes: int) -> int:
        """How many samples to take at once for `best`. A GPU needs far more than a core to be busy."""
        if self.device == "cpu":
            return self.method.block_size
        holds_rotations = type(self.method).best is Comparer.best
        room = gpu_bytes() // (4 * GPU_THREADS)
        return min(
            math.isqrt(room // (40 + 200 * len(self.rotations) * holds_rotations)),
            room // (8 * sample_bytes) + 1,
        )


def confirm_symmetric(scorer: Scorer, batch: list[TemplateRows]) -> None:
    loaded = batch[0].fetch(scorer.device)
    best = to_host(scorer.best(loaded, loaded).score)
    rounding = 1e-4 * np.abs(best[np.isfinite(best)]).max(initial=0)
    if not np.allclose(best, best.T, rtol=1e-3, atol=rounding, equal_nan=True):
        raise InputError(
            f"method {scorer.method.name} says that it is symmetric, but swapping a pair changes its score"
        )
