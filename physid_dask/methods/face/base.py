"""What the face methods share: one registration of each scan, and the record of it in each template."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, field_validator

from physid_dask.methods.base import Method, Stages
from physid_dask.methods.face.landmarks import NAMES
from physid_dask.samples.formats import SCAN_SUFFIXES
from physid_dask.samples.sample import Sample

if TYPE_CHECKING:
    from physid_dask.methods.face.cloud import Reader
    from physid_dask.methods.face.registration import Registered


class ScanMethod(Method):
    """A method that finds the face in a 3D scan."""

    seconds_a_template = 0.025
    annotations: ClassVar[tuple[str, ...]] = ("landmarks",)
    dimensions: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "landmarks": ("landmark", "axis"),
        "landmark_error": ("landmark",),
    }

    units: Literal["mm", "cm", "m", "in"] = "mm"
    """Of the coordinates in scans and landmark files."""
    pixel_size: float | None = Field(None, gt=0)
    """Depth PNGs: millimetres between pixels, if not 1."""
    depth_step: float | None = None
    """Depth PNGs: millimetres further away for each level, if not one of `units`. May be negative."""
    focal_length: float | None = Field(None, gt=0)
    """Depth PNGs from a perspective camera: in pixels. It replaces `pixel_size`."""
    annotated: Literal["use", "compare"] = "use"
    """Use given landmarks; or find them regardless, and record `landmark_error`."""

    @field_validator("depth_step")
    @classmethod
    def _not_zero(cls, value: float | None) -> float | None:
        if value == 0:
            raise ValueError("it cannot be 0")
        return value

    @property
    def suffixes(self) -> frozenset[str]:
        return SCAN_SUFFIXES

    def coordinates(self, shapes: Mapping[str, tuple[int, ...]]) -> Mapping[str, Sequence[Any]]:
        return {"landmark": NAMES, "axis": ("x", "y", "z")} if "landmarks" in shapes else {}

    def registered(self, sample: Sample) -> Registered:
        return sample.shared(*self._registration_step())

    def location(self, sample: Sample) -> dict[str, np.ndarray]:
        """What each template records: its landmarks in millimetres, along the axes of the scan."""
        from physid_dask.methods.face.given import given_landmarks, sided_like

        face = self.registered(sample)
        record = {"landmarks": face.landmarks_in_scan}
        if self.annotated == "compare":
            given = sided_like(record["landmarks"], given_landmarks(sample, self.units))
            record["landmark_error"] = np.linalg.norm(record["landmarks"] - given, axis=1)
        return {name: values.astype(np.float32) for name, values in record.items()}

    def stages(self, sample: Sample) -> Stages:
        from physid_dask.methods.face import drawing

        yield "Scan", drawing.as_scanned(self._reader().points(sample))
        face = self.registered(sample)
        yield "Cleaned and turned to the front; filled holes in blue", drawing.cleaned(face.surface)
        yield "Landmarks", drawing.with_landmarks(face)

    def _reader(self) -> Reader:
        from physid_dask.methods.face.cloud import Reader

        return Reader(self.units, self.pixel_size, self.depth_step, self.focal_length)

    @property
    def _registration(self) -> str:
        return "auto"

    def _registration_step(self) -> tuple[Any, ...]:
        from physid_dask.methods.face.registration import register_sample

        registration = self._registration
        guided = registration == "landmarks" or (registration == "auto" and self.annotated == "use")
        return register_sample, self._reader(), registration, guided
