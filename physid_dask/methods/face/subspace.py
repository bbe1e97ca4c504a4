"""Recognisers that project a face onto axes learnt from the training samples."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from physid_dask.errors import InputError
from physid_dask.methods.base import Stages
from physid_dask.methods.face.recogniser import SIDE, Recogniser, as_picture
from physid_dask.samples.sample import Sample

NEGLIGIBLE = 1e-10
"""A variance under this share of the largest is a rounding error."""


class Components(NamedTuple):
    mean: np.ndarray
    axes: np.ndarray
    """(component, value), orthonormal, in order of falling variance."""
    weights: np.ndarray
    """(sample, component) of the training samples."""

    def as_fit(self, turn: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """With the axes combined by the columns of `turn`."""
        axes = self.axes if turn is None else turn.T @ self.axes
        return {"mean": self.mean.astype(np.float32), "axes": np.ascontiguousarray(axes, np.float32)}


class SubspaceMethod(Recogniser):
    """Its fit holds a `mean` and `axes`."""

    symmetric = True
    block_size = 512
    dimensions: ClassVar = {**Recogniser.dimensions, "vector": ("component",)}

    def values(self, sample: Sample) -> np.ndarray:
        return self.image(sample).ravel()

    def extract(self, sample: Sample) -> Mapping[str, Any]:
        return {"vector": self._project(sample), **self.location(sample)}

    def stages(self, sample: Sample) -> Stages:
        yield from super().stages(sample)
        if "axes" in self.fitted and len(self.fitted["mean"]) == SIDE**2:
            axes = self.fitted["axes"]
            rebuilt = self.fitted["mean"] + np.linalg.lstsq(axes, self._project(sample))[0]
            yield f"Rebuilt from its {len(axes)} components", as_picture(rebuilt.reshape(SIDE, SIDE))

    def principal_components(self, samples: Sequence[Sample], most: int) -> Components:
        """Fewer than `most` where the samples span fewer."""
        from scipy.linalg import eigh

        centred = np.array([self.values(sample) for sample in samples], float)
        mean = centred.mean(axis=0)
        centred -= mean
        # The smaller of the two products has the same leading eigenvalues.
        wide = len(centred) < len(mean)
        products = centred @ centred.T if wide else centred.T @ centred
        variances, vectors = eigh(products, subset_by_index=(max(len(products) - most, 0), len(products) - 1))
        kept = np.flatnonzero(variances > NEGLIGIBLE * variances[-1])[::-1]
        if not len(kept):
            raise InputError(f"method {self.name} needs two or more usable training samples that differ")
        axes = (vectors[:, kept] / np.sqrt(variances[kept])).T @ centred if wide else vectors[:, kept].T
        return Components(mean, axes, centred @ axes.T)

    def repeats(self, subjects: Sequence[str]) -> int:
        """The samples beyond each subject's first: all that shows how one subject varies."""
        count = len(subjects) - int(self.subject_numbers(subjects).max()) - 1
        if not count:
            raise InputError(f"method {self.name} needs a subject with two or more usable training samples")
        return count

    def within_subjects(self, weights: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """Each sample's offset from the mean of its subject."""
        sums = np.zeros((numbers.max() + 1, weights.shape[1]))
        np.add.at(sums, numbers, weights)
        offsets = weights - (sums / np.bincount(numbers)[:, None])[numbers]
        if offsets.var() <= NEGLIGIBLE * weights.var():
            raise InputError(f"method {self.name} needs a subject whose training samples differ")
        return offsets

    def _project(self, sample: Sample) -> np.ndarray:
        return self.fitted["axes"] @ (self.values(sample) - self.fitted["mean"])
