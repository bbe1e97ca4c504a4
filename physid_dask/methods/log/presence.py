"""Whether a photo shows a log at all."""

import cv2
import numpy as np

from physid_dask.methods.log import outline_survey
from physid_dask.methods.log.pith import ring_odds
from physid_dask.methods.regions import resized, resized_mask

WOODEN = 1.08
"""The least ratio of red to blue that suggests wood."""
OUTLINED = 24
RINGED = 15
"""The least odds of an outline, and of rings. Most textures and faces stay under both."""
UNIFORM = 0.04
"""A picture whose blurred log brightness deviates less than this is one even texture, or noise."""
FAINTEST = 0.002
"""Detail on a face of mid grey, at 128 pixels across. Sensor noise gives less, and sawn wood far more."""


def may_be_a_log(rgb: np.ndarray, box: tuple[slice, slice], grey: np.ndarray, mask: np.ndarray) -> bool:
    """Whether the face found in `box` of a photo has wood's colour, or a clear outline, or rings.

    Each is missing from some real logs, so any one is enough.
    """
    red, _, blue = rgb[box][::8, ::8].mean(axis=(0, 1))
    return bool(red > WOODEN * blue or _is_outlined(rgb) or ring_odds(grey, mask) > RINGED)


def is_featureless(grey: np.ndarray, mask: np.ndarray) -> bool:
    """Whether a face has less detail than any sawn wood."""
    scale = min(1, 128 / max(grey.shape))
    small = resized(grey, scale)
    inner = cv2.erode(resized_mask(mask, scale).view(np.uint8), np.ones((9, 9))) > 0
    return bool(inner.any() and np.percentile(np.abs(small - cv2.blur(small, (5, 5)))[inner], 75) < FAINTEST)


def _is_outlined(rgb: np.ndarray) -> bool:
    scale = outline_survey.SIDE / max(rgb.shape[:2])
    if scale > 1:  # Enlarged, anything is as smooth as sawn wood.
        return False
    survey = outline_survey.Survey(resized(rgb, scale))
    is_uniform = cv2.GaussianBlur(survey.looks[..., 0], (0, 0), 4).std() < UNIFORM
    return not is_uniform and bool(survey.odds(survey.best_curve()[None])[0] > OUTLINED)
