"""The default method for 3D faces."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from physid_dask.methods.base import Stages, Templates
from physid_dask.methods.face.base import ScanMethod
from physid_dask.samples.sample import Sample

LEAST_SHARED = 0.2
"""The share of the weight that two scans must have in common for a score."""
RESIZING = 0.05
"""Added to the distance between two faces at one size, so that their own sizes still count as evidence."""


class Face(ScanMethod):
    """3D faces with any expression, with no landmarks and no training."""

    name = "face"
    version = 2
    earlier_versions = (1,)
    symmetric = True
    block_size = 1024

    def extract(self, sample: Sample) -> Mapping[str, Any]:
        from physid_dask.methods.face.relief import coarse_weight_maps, relief_maps, weight_maps

        face = self.registered(sample)
        return {
            "relief": relief_maps(face.surface)[weight_maps() > 0],
            "resized_relief": relief_maps(face.at_generic_size())[coarse_weight_maps() > 0],
            "face_size": np.float32(face.size),
            **self.location(sample),
        }

    def compare(self, probes: Templates, references: Templates) -> np.ndarray:
        from physid_dask.kernels.capped import capped_l1
        from physid_dask.methods.face.relief import coarse_weight_maps, weight_maps

        def distances(name: str, weights: np.ndarray) -> np.ndarray:
            return capped_l1(probes[name], references[name], weights[weights > 0], LEAST_SHARED)

        as_scanned = distances("relief", weight_maps())
        if "resized_relief" not in references:  # stored by version 1
            return as_scanned
        resized = distances("resized_relief", coarse_weight_maps()) + RESIZING
        return np.where(resized < as_scanned, resized, as_scanned)

    def stages(self, sample: Sample) -> Stages:
        from physid_dask.methods.face import drawing

        yield from super().stages(sample)
        face = self.registered(sample)
        yield "Depth image", drawing.depth_image(face.surface)
        yield "Half-face features: depth, azimuth, curvature, asymmetry", drawing.relief(face.surface)

    def aligned(self, probe: Sample, reference: Sample, rotation: float) -> Stages:
        from physid_dask.methods.face import drawing

        faces = [self.registered(sample).surface for sample in (probe, reference)]
        yield "Probe (red) on reference (cyan)", drawing.one_on_another(*faces)
        yield "Unlike features in white: depth, azimuth, curvature, asymmetry", drawing.differences(*faces)
