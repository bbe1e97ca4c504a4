"""Geometric features of log ends, after Schraml, Petutschnigg and Uhl."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

import numpy as np

from physid_dask.errors import SampleError
from physid_dask.kernels.correlation import circle_steps
from physid_dask.kernels.devices import Array
from physid_dask.kernels.differences import l1
from physid_dask.methods.base import Stages, Templates
from physid_dask.methods.log.located import LocatedMethod
from physid_dask.samples.sample import Sample

PROFILES = ("centroid_distances", "pith_distances")
MOST_ON_FRAME = 0.5
"""Of the outline. Beyond it the shape is the photo's own, and the same for every close-up."""
DRAWN_SIDE = 480
Feature = Literal[
    "distances",
    "centroid-distances",
    "pith-distances",
    "zernike",
    "circularity",
    "rectangularity",
    "eccentricity",
    "pith-eccentricity",
    "hu1",
    "hu2",
    "hu3",
    "hu4",
    "hu5",
    "hu6",
    "hu7",
]


class LogShape(LocatedMethod):
    """Log ends by their outline and the place of their pith."""

    name = "log-shape"
    version = 2
    earlier_versions = (1,)
    symmetric = True
    block_size = 64
    seconds_a_template = 0.05
    compare_options = ("feature",)
    dimensions: ClassVar = {"hu": ("invariant",), "zernike": ("moment",)} | dict.fromkeys(PROFILES, ("ray",))

    feature: Feature = "distances"
    """What is compared: one of the paper's features, or both kinds of distances at the same turn."""

    @property
    def _array(self) -> str:
        return self.feature.replace("-", "_")

    @property
    def _profiles(self) -> list[str]:
        return [name for name in PROFILES if name.endswith(self._array)]

    def coordinates(self, shapes: Mapping[str, tuple[int, ...]]) -> Mapping[str, Sequence[Any]]:
        from physid_dask.methods.log.geometry import HU_DEGREES, RAYS, ZERNIKE_ORDERS

        return {
            "invariant": range(1, len(HU_DEGREES) + 1),
            "moment": [f"{order},{repeats}" for order, repeats in ZERNIKE_ORDERS],
            "ray": range(RAYS),
        }

    def rotations(self, shapes: Mapping[str, tuple[int, ...]]) -> np.ndarray:
        return circle_steps(*shapes[PROFILES[0]]).astype(float) if self._profiles else np.zeros(1)

    def extract(self, sample: Sample) -> Mapping[str, Any]:
        from physid_dask.methods.log.geometry import measure, trace

        face = self.textured_face(sample)
        if (share := face.share_on_frame()) > MOST_ON_FRAME:
            raise SampleError(
                f"the log's shape is not in view: {share:.0%} of its outline is the photo's edge"
            )
        return measure(trace(face.mask), face.pith) | self.location(sample)

    def compare(self, probes: Templates, references: Templates) -> Array:
        if self._profiles:
            return _turned_differences(
                *(np.stack([side[name] for name in self._profiles], axis=1) for side in (probes, references))
            )
        left, right = self._values(probes), self._values(references)
        return l1(left, right) / left.shape[1]

    def _values(self, block: Templates) -> np.ndarray:
        if self.feature.startswith("hu"):
            return block["hu"][:, [int(self.feature[2:]) - 1]]
        return block[self._array].reshape(len(block["hu"]), -1)

    def stages(self, sample: Sample) -> Stages:
        from physid_dask.methods.log.geometry import measured_picture

        yield from super().stages(sample)
        face = self.face(sample)
        yield "Outline, box, centroid and pith", measured_picture(face.grey, face.mask, face.pith)
        yield from _profile_pictures(self.extract(sample))

    def aligned(self, probe: Sample, reference: Sample, rotation: float) -> Stages:
        found = self.extract(probe)
        turned = {name: np.roll(found[name], round(rotation)) for name in PROFILES}
        yield from _profile_pictures(turned, self.extract(reference))


def _turned_differences(probes: np.ndarray, references: np.ndarray) -> np.ndarray:
    """The mean absolute difference of uint8 (sample, profile, ray), as (rotation, probe, reference)."""
    count, profiles, rays = probes.shape
    windows = np.lib.stride_tricks.sliding_window_view(np.tile(probes, 2), rays, axis=2)
    turned = windows.transpose(2, 0, 1, 3)[-circle_steps(rays) % rays]
    sums = l1(turned.reshape(-1, profiles * rays), references.reshape(len(references), -1))
    return np.divide(sums, 255 * profiles * rays, dtype=np.float32).reshape(-1, count, len(references))


def _profile_pictures(*templates: Mapping[str, np.ndarray]) -> Stages:
    """Each kind of distances about its own centre, with one curve for each template."""
    import cv2

    from physid_dask.methods.pictures import BLUE, ORANGE, marked

    middle = (DRAWN_SIDE // 2,) * 2
    for name in PROFILES:
        picture = marked(np.zeros((DRAWN_SIDE, DRAWN_SIDE)), points=middle, colour=(255, 255, 255))
        for template, colour in zip(templates, (ORANGE, BLUE), strict=False):
            radii = template[name] * (0.46 * DRAWN_SIDE / 255)
            tips = radii * np.exp(-1j * np.radians(np.arange(len(radii))))
            points = np.rint(np.column_stack([tips.real, tips.imag]) + middle).astype(np.int32)
            cv2.polylines(picture, [points], True, colour, 2, cv2.LINE_AA)
        yield name.replace("_", " ").capitalize(), picture
