"""The constants of the texture methods, apart from the libraries that use them."""

import numpy as np

MID_GREY = 0.5
"""A face's median, and all that lies around it."""
SIDE = 512
SIDES = {"square": SIDE, "circular": 400}
"""The side, in pixels, of the picture under each grid."""
BLOCK = 16
SCALES = ((2, 1), (3.5, 2), (4.5, 3), (5.5, 3), (6.5, 3), (7.5, 3))
_LONGER = ((2.5, 2), (3.5, 3), (4.5, 3), (5.5, 3), (6.5, 3))
BANKS = {
    "pre-alignment": SCALES,
    "variances": ((2.5, 2), *_LONGER),
    "identification": ((1.5, 2), *_LONGER),
    "slices": ((1.5, 1), *_LONGER),
}
"""The wavelength and sigma, in pixels, of each paper's filters."""
ORIENTATIONS = 8
ASPECT = 0.7
QUANTUM = np.float32(1.5)
"""The deviation, in grey levels, of one uint8 step. Only the sharpest cracks and rings are clipped."""
