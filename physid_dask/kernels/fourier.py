"""Two-dimensional transforms in single precision, by OpenCV, which is faster than SciPy."""

import cv2
import numpy as np


def as_channels(values: np.ndarray) -> np.ndarray:
    """Complex values in OpenCV's two-channel form. Of complex64, it is a view."""
    return values.astype(np.complex64, copy=False)[..., None].view(np.float32)


def as_complex(channels: np.ndarray) -> np.ndarray:
    return channels.view(np.complex64)[..., 0]


def fft2(image: np.ndarray) -> np.ndarray:
    planes = as_channels(image) if np.iscomplexobj(image) else image.astype(np.float32, copy=False)
    return as_complex(cv2.dft(planes, flags=cv2.DFT_COMPLEX_OUTPUT))


def ifft2(spectrum: np.ndarray) -> np.ndarray:
    return as_complex(cv2.idft(as_channels(spectrum), flags=cv2.DFT_SCALE))
