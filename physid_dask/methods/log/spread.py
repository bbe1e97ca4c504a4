"""Keeping faint or even faces apart under FingerCode's distances.

FingerCode compares amounts of texture, so two faces whose amounts hardly vary from cell to cell are near
each other whatever they show: two blurred logs, say, or two patches of soil. Unrelated faces lie at least
about their spread apart, so a pair with less than a log's usual spread has its distance scaled up to that.
"""

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from physid_dask.kernels.devices import Array, module_of
from physid_dask.methods.base import Templates
from physid_dask.methods.log.filters import QUANTUM


class LeastSpread(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    least_spread: float = Field(18, ge=0, le=255)
    """A pair whose features vary by fewer grey levels scores worse in proportion. The papers have 0."""

    def scaled(self, scores: Array, probes: Templates, references: Templates) -> Array:
        """Distances whose last axes are (probe, reference), with those of faint pairs raised in place."""
        if "spread" in references and "spread" in probes:  # stores of earlier versions have none
            xp = module_of(scores)
            spread = (probes["spread"][:, None] + references["spread"]) / 2
            scores *= xp.maximum(1, self.least_spread / xp.maximum(spread, 1e-3))
        return scores


def spread_of(features: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """How far uint8 (..., cell, filter) features lie from their mean over the valid cells, in grey levels."""
    on_log = features[..., valid, :].astype(np.float32)
    return np.asarray(QUANTUM * np.abs(on_log - on_log.mean(axis=-2, keepdims=True)).mean())
