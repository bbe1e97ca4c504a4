"""Fisherfaces (Belhumeur et al., 1996), with the soft distance of Zhao et al."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from physid_dask.kernels.devices import Array
from physid_dask.methods.base import Templates
from physid_dask.methods.face.recogniser import distances
from physid_dask.methods.face.subspace import NEGLIGIBLE, SubspaceMethod
from physid_dask.samples.sample import Sample

SOFTNESS = 0.2
"""The soft distance weighs each axis's squared difference by its eigenvalue to this power."""
MOST_UNASKED = 300
RIDGE = 1e-6


class FaceLda(SubspaceMethod):
    """Faces by the linear discriminants of their principal components: PCA + LDA."""

    name = "face-lda"
    compare_options = ("metric",)

    components: int | None = Field(None, ge=1)
    """The most principal components. By default half of (training samples - subjects), up to 300."""
    metric: Literal["soft", "cosine", "l2", "l1"] = "soft"
    """soft sums the squared differences, each weighted by its axis's eigenvalue to the power 0.2."""

    def learn(self, samples: Sequence[Sample], subjects: Sequence[str]) -> Mapping[str, np.ndarray]:
        from scipy.linalg import eigh

        repeats, numbers = self.repeats(subjects), self.subject_numbers(subjects)
        # With more components than repeats, the scatter within subjects would be singular.
        most = min(self.components or min(-(-repeats // 2), MOST_UNASKED), repeats)
        found = self.principal_components(samples, most)
        offsets = self.within_subjects(found.weights, numbers)
        means = found.weights - offsets
        within = offsets.T @ offsets / repeats
        within += RIDGE * within.diagonal().mean() * np.eye(len(within))
        ratios, turn = eigh(means.T @ means / repeats, within)
        kept = slice(None, -1 - numbers.max(), -1)
        return found.as_fit(turn[:, kept]) | {"eigenvalues": ratios[kept].clip(NEGLIGIBLE)}

    def compare(self, probes: Templates, references: Templates) -> Array:
        if self.metric != "soft":
            return distances(self.metric, probes["vector"], references["vector"])
        weights = self.fitted["eigenvalues"] ** (SOFTNESS / 2)
        return distances("squared", probes["vector"] * weights, references["vector"] * weights)
