"""Scores that another tool wrote, whatever the format."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Scores:
    """The arrays broadcast against `values`, so that a matrix needs no label for each cell."""

    format: str
    values: np.ndarray
    """float64, in the file's own direction."""
    genuine: np.ndarray
    similarity: bool | None = None
    """Whether higher is more alike; None where the format does not say."""
    probe: np.ndarray | None = None
    """Each pair's probe as a number, where the file names them."""
    subject: np.ndarray | None = None
    """The subject of each pair's reference, as a number."""
    labels: Sequence[str] = ()
    """The subjects' ids."""

    @staticmethod
    def of_lists(genuine: np.ndarray, impostor: np.ndarray) -> "Scores":
        kinds = np.repeat([True, False], [genuine.size, impostor.size])
        return Scores("two lists", np.concatenate([genuine.ravel(), impostor.ravel()]), kinds)
