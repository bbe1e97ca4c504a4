"""Bits from an unrolled texture."""

import numpy as np

WAVELENGTH = 36
"""The log-Gabor filter's centre wavelength, in columns."""
SIGMA_ON_F = 0.5
FAINTEST = 1e-4
"""A weaker response has no phase to speak of."""


def band_signals(texture: np.ndarray, valid: np.ndarray, height: int) -> tuple[np.ndarray, np.ndarray]:
    """Average each `height` rows of an 8-bit texture over its valid pixels.

    Returns circular signals from -0.5 to 0.5 as (band, column), and where they had a valid pixel.
    """
    bands = (-1, height, texture.shape[1])
    counts = valid.reshape(bands).sum(axis=1)
    sums = texture.reshape(bands).sum(axis=1, where=valid.reshape(bands))
    return np.where(counts > 0, sums / np.maximum(counts, 1), 128) / 255 - 0.5, counts > 0


def log_gabor_code(signals: np.ndarray, valid: np.ndarray) -> dict[str, np.ndarray]:
    """The packed `code` and `mask`: for each band, a row of real signs and then one of imaginary signs."""
    columns = signals.shape[1]
    frequencies = np.arange(1, columns // 2 + 1) / columns
    gain = np.zeros(columns)
    gain[1 : columns // 2 + 1] = np.exp(
        -(np.log(WAVELENGTH * frequencies) ** 2) / (2 * np.log(SIGMA_ON_F) ** 2)
    )
    response = np.fft.ifft(np.fft.fft(signals) * gain)
    bits = np.stack([response.real > 0, response.imag > 0], axis=1).reshape(-1, columns)
    usable = np.repeat(valid & (np.abs(response) >= FAINTEST), 2, axis=0)
    return packed(bits, usable)


def packed(bits: np.ndarray, usable: np.ndarray) -> dict[str, np.ndarray]:
    """Rows of bits as the template that `BitCodeComparer` scores."""
    return {"code": np.packbits(bits, axis=1), "mask": np.packbits(usable, axis=1)}
