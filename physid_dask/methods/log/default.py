"""The default method for log ends: keypoints of the face, brought to a standard size."""

from collections.abc import Mapping
from typing import Any

from physid_dask.methods.keypoints import KeypointMethod, Surface
from physid_dask.methods.log.located import LocatedMethod
from physid_dask.samples.sample import Sample

DIAMETER = 540
"""Pixels across a round face of the same area, at the finest level."""
LEVELS = 4


class Log(KeypointMethod, LocatedMethod):
    """Log ends at any rotation, weathered or dirty, with no annotations."""

    name = "log"
    version = 3
    earlier_versions = (1, 2)

    def surface(self, sample: Sample) -> Surface:
        from physid_dask.methods.log.tags import printed
        from physid_dask.methods.regions import diameter

        face = self.face(sample)
        zoom = DIAMETER / diameter(face.mask)
        return Surface(face.grey, face.mask, zoom, LEVELS, ignored=printed(face.grey, face.mask))

    def extract(self, sample: Sample) -> Mapping[str, Any]:
        return {**super().extract(sample), **self.location(sample)}
