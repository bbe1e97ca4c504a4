"""Gao's local appearance: a few cosine coefficients from each block of the image."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from physid_dask.kernels.devices import Array
from physid_dask.methods.base import Stages, Templates
from physid_dask.methods.face.cosines import BLOCK, as_blocks, as_image, block_patterns
from physid_dask.methods.face.recogniser import Recogniser, as_picture, distances
from physid_dask.samples.sample import Sample

FLAT = 1e-5
"""Coefficients under this are rounding errors, which must not be scaled up."""


class LocalDct(Recogniser):
    """The features, for whichever classifier follows."""

    coefficients: int = Field(10, ge=1)
    """M: how many are kept from each 8 x 8 block, in zig-zag order."""
    skip: int = Field(4, ge=0)
    """N of DCT-N: how many are dropped before those."""
    normalisation: Literal["unit", "deviation", "none"] = "unit"
    """Scale each block to length one, or each coefficient by its deviation over the training samples."""

    @model_validator(mode="after")
    def _fits_a_block(self) -> Self:
        if self.skip + self.coefficients > BLOCK**2:
            raise ValueError(f"skip and coefficients add up to more than the {BLOCK**2} of a block")
        return self

    def learn(self, samples: Sequence[Sample], subjects: Sequence[str]) -> Mapping[str, np.ndarray]:
        if self.normalisation != "deviation":
            return {}
        return {"deviation": np.concatenate([self._raw(sample) for sample in samples]).std(axis=0)}

    def features(self, sample: Sample) -> np.ndarray:
        values = self._raw(sample)
        if self.normalisation != "none":
            unit = self.normalisation == "unit"
            size = np.linalg.norm(values, axis=1, keepdims=True) if unit else self.fitted["deviation"]
            values /= np.where(size > FLAT, size, np.inf)
        return values.ravel().astype(np.float32)

    def stages(self, sample: Sample) -> Stages:
        yield from super().stages(sample)
        kept = self._raw(sample) @ self._patterns
        yield f"What DCT-{self.skip} keeps of each block", as_picture(as_image(kept))

    @property
    def _patterns(self) -> np.ndarray:
        return block_patterns()[self.skip : self.skip + self.coefficients]

    def _raw(self, sample: Sample) -> np.ndarray:
        return as_blocks(self.image(sample)) @ self._patterns.T


class FaceDct(LocalDct):
    """Faces by the cosine coefficients of 8 x 8 blocks, and their nearest neighbour (Gao, 2006)."""

    name = "face-dct"
    symmetric = True
    gpu = True
    block_size = 512
    compare_options = ("metric",)
    dimensions: ClassVar = {**Recogniser.dimensions, "vector": ("feature",)}

    metric: Literal["l1", "l2", "correlation", "covariance"] = "l1"
    """correlation is one minus the cosine; covariance first takes away each vector's mean."""

    @property
    def optional_fit(self) -> bool:  # type: ignore[override]
        return self.normalisation != "deviation"

    def extract(self, sample: Sample) -> Mapping[str, Any]:
        return {"vector": self.features(sample), **self.location(sample)}

    def compare(self, probes: Templates, references: Templates) -> Array:
        return distances(self.metric, probes["vector"], references["vector"])
