"""The default method for log ends: keypoints of the face, brought to a standard size."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from physid_dask.methods.keypoints import KeypointMethod
from physid_dask.methods.log.base import LogMethod
from physid_dask.samples.sample import Sample

DIAMETER = 540
"""Pixels across a round face of the same area, at the finest level."""
LEVELS = 4


class Log(KeypointMethod):
    """Log ends at any rotation, weathered or dirty, with no annotations."""

    name = "log"
    annotations = LogMethod.annotations

    def extract(self, sample: Sample) -> Mapping[str, Any]:
        from physid_dask.methods.keypoints_features import describe_surface
        from physid_dask.methods.log.face import locate_face

        face = sample.shared(locate_face)
        zoom = DIAMETER / np.sqrt(4 / np.pi * face.mask.sum())
        x, y = face.pith_in_photo
        surface = describe_surface(face.grey, face.mask, float(zoom), LEVELS, self.keypoints)
        return {**surface, "pith_x": np.float32(x), "pith_y": np.float32(y)}
