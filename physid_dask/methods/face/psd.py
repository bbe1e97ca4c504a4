"""Point set distance between faces in dense correspondence."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import model_validator

from physid_dask.kernels.devices import Array
from physid_dask.methods.base import Templates
from physid_dask.methods.face.recogniser import Recogniser
from physid_dask.samples.sample import Sample


class PointSetMethod(Recogniser):
    """A recogniser of vertices, which photos do not have."""

    @model_validator(mode="after")
    def _needs_scans(self) -> Self:
        if self.registration == "none":
            raise ValueError("it compares the points of 3D scans, so it cannot take registration=none")
        return self


class FacePsd(PointSetMethod):
    """3D faces by the summed distance between corresponding vertices, in millimetres."""

    name = "face-psd"
    optional_fit = True
    symmetric = True
    block_size = 256
    dimensions: ClassVar = {**Recogniser.dimensions, "vertices": ("vertex", "axis")}

    def extract(self, sample: Sample) -> Mapping[str, Any]:
        return {"vertices": self.vertices(sample), **self.location(sample)}

    def compare(self, probes: Templates, references: Templates) -> Array:
        from physid_dask.kernels.point_sets import point_set_distances

        return point_set_distances(probes["vertices"], references["vertices"])


class BaseMesh(FacePsd):
    """The groundwork of every recogniser: it learns the mean landmarks and the base mesh, and no more."""

    name = "the base mesh"
