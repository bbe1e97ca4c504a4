"""Bayesian face recognition (Moghaddam et al.), as a distance between projections.

Both kinds of difference are Gaussian. On axes where intra-personal differences have variance 1 and
extra-personal ones variance v, a difference d has log odds of sum((1 - 1/v) d^2 - log v) / 2 against being
one person. Scaling each axis by the root of its factor leaves a squared distance, less a constant.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from pydantic import Field

from physid_dask.errors import InputError
from physid_dask.kernels.devices import Array
from physid_dask.methods.base import Templates
from physid_dask.methods.face.recogniser import distances
from physid_dask.methods.face.subspace import SubspaceMethod
from physid_dask.samples.sample import Sample

REPEATS_FOR_AN_AXIS = 4
"""An intra-personal axis has its own variance only if there are this many repeats to estimate it from."""
LEAST_VARIANCE = 1e-4
"""As a share of the mean intra-personal variance."""


class FaceBayes(SubspaceMethod):
    """Faces by the log odds that their difference is extra-personal rather than intra-personal."""

    name = "face-bayes"

    components: int = Field(100, ge=1)
    """The most principal components, in which both densities are estimated."""

    def learn(self, samples: Sequence[Sample], subjects: Sequence[str]) -> Mapping[str, np.ndarray]:
        repeats, numbers = self.repeats(subjects), self.subject_numbers(subjects)
        found = self.principal_components(samples, self.components)
        offsets, sizes = self.within_subjects(found.weights, numbers), np.bincount(numbers)
        # Sums over all ordered pairs, without forming them.
        count, alike = len(numbers), sizes @ sizes
        intra = 2 * (offsets.T * sizes[numbers]) @ offsets
        extra = 2 * count * found.weights.T @ found.weights - intra

        variances, axes = np.linalg.eigh(intra / (alike - count))
        minor = max(len(variances) - repeats // REPEATS_FOR_AN_AXIS, 1)
        variances[:minor] = variances[:minor].mean()
        whitening = axes / np.sqrt(variances.clip(LEAST_VARIANCE * variances.mean()))
        ratios, turn = np.linalg.eigh(whitening.T @ extra @ whitening / (count**2 - alike))
        # Two people differ at least as much as one does, so a ratio under 1 is only chance.
        kept = np.flatnonzero(ratios > 1)[::-1]
        if not len(kept):
            raise InputError(
                f"method {self.name}: the training subjects differ no more than each one's samples"
            )
        ratios = ratios[kept]
        projection = whitening @ turn[:, kept] * np.sqrt((1 - 1 / ratios) / 2)
        return found.as_fit(projection) | {"offset": np.log(ratios).sum(keepdims=True) / 2}

    def compare(self, probes: Templates, references: Templates) -> Array:
        return distances("squared", probes["vector"], references["vector"]) - self.fitted["offset"]
