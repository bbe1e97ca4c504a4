"""What the stored candidates of each probe tell without a pass over the scores."""

from collections.abc import Callable

import numpy as np


def closest_strangers(read: Callable[[str], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each probe's best score against other subjects, or NaN; and that reference's place on its axis.

    `read` gives a method's arrays by their paths in its group.
    """
    # A probe's own subject takes one place at most, so the answer is in one of the first two.
    scores, references = (read(f"metrics/candidate_{part}")[:, :2].T for part in ("score", "index"))
    own_first = read("scores/reference_subject")[references[0]] == read("scores/probe_subject")
    return np.where(own_first, scores[1], scores[0]), np.where(own_first, references[1], references[0])
