"""Recognising any textured surface by its keypoints."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from physid_dask.kernels.turns import Best
from physid_dask.methods.base import Method, Stages, Templates
from physid_dask.samples.sample import Sample

STEP = 5
"""Degrees between rotations."""
HALF_TURN = 180 // STEP
HALFWAY = np.float32(30)
"""The evidence at which the distance is one half."""
SIDE = 640
LEVELS = 7


class Surface(NamedTuple):
    """What keypoints are drawn from: `levels` sizes of a picture, the largest at `zoom`."""

    grey: np.ndarray
    mask: np.ndarray
    zoom: float
    levels: int
    ignored: np.ndarray | None = None
    """A part of the mask that gets no keypoints."""


class KeypointMethod(Method):
    """What is shared by every method whose template is a set of coded keypoints."""

    symmetric = True
    block_size = 512
    dimensions: ClassVar = {
        "pose": ("keypoint", "field"),
        "code": ("keypoint", "byte"),
        "keys": ("keypoint", "key"),
    }

    keypoints: int = Field(3000, ge=100, le=20000)
    """The most keypoints in a template. The time for a pair grows with its square."""

    @abstractmethod
    def surface(self, sample: Sample) -> Surface: ...

    def extract(self, sample: Sample) -> Mapping[str, Any]:
        from physid_dask.methods.keypoints_features import describe_surface

        return describe_surface(self.surface(sample), self.keypoints)

    def stages(self, sample: Sample) -> Stages:
        from physid_dask.methods.keypoints_pictures import shown, with_keypoints

        yield from super().stages(sample)
        surface = shown(self.surface(sample), self.keypoints)
        yield f"{len(surface.places):,} keypoints", with_keypoints(surface)

    def aligned(self, probe: Sample, reference: Sample, rotation: float) -> Stages:
        from physid_dask.methods.keypoints_pictures import aligned, shown

        one, other = (shown(self.surface(sample), self.keypoints) for sample in (probe, reference))
        yield from aligned(one, other, rotation)

    def rotations(self, shapes: Mapping[str, tuple[int, ...]]) -> np.ndarray:
        return np.arange(-HALF_TURN, HALF_TURN + 1, dtype=float) * STEP

    def compare(self, probes: Templates, references: Templates) -> np.ndarray:
        distances, steps = _candidates(probes, references)
        scores = np.ones((2 * HALF_TURN + 1, *distances.shape[:2]), np.float32)
        probe, reference = np.indices(distances.shape[:2])[..., None]
        np.minimum.at(scores, (HALF_TURN + steps, probe, reference), distances)
        scores[0] = scores[-1] = np.minimum(scores[0], scores[-1])
        return scores

    def best(self, probes: Templates, references: Templates, rotations: np.ndarray) -> Best:
        distances, steps = _candidates(probes, references)
        lowest = distances.min(axis=2)
        wins = distances == lowest[..., None]
        size = np.where(wins, np.abs(steps), HALF_TURN).min(axis=2)
        back, forth = (
            (wins & (steps == sign * size[..., None])).any(axis=2) | (size == HALF_TURN) for sign in (-1, 1)
        )
        return Best(lowest, HALF_TURN + np.where(back, -size, size), HALF_TURN + np.where(forth, size, -size))


class Keypoints(KeypointMethod):
    """Any flat, textured object, at any rotation, by matching keypoints."""

    name = "keypoints"
    version = 2
    earlier_versions = (1,)

    def surface(self, sample: Sample) -> Surface:
        photo = sample.photo(2 * SIDE)
        mask = np.ones(photo.grey.shape, bool) if photo.opaque is None else photo.opaque
        return Surface(photo.grey, mask, min(1, SIDE / max(mask.shape)), LEVELS)


def _candidates(probes: Templates, references: Templates) -> tuple[np.ndarray, np.ndarray]:
    """The distance and the turn, in steps, of each way of aligning a pair, as (probe, reference, way)."""
    from physid_dask.kernels.matching import match

    evidence, turns = match(probes, references)
    return HALFWAY / (HALFWAY + evidence), np.rint(turns / STEP).astype(np.int16)
