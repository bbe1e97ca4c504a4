import numpy as np

from physid_dask.methods.iris.codes import band_signals, log_gabor_code

COLUMNS = np.arange(512)


def unpacked(signals, valid):
    template = log_gabor_code(signals, valid)
    return (np.unpackbits(template[name], axis=1).astype(bool) for name in ("code", "mask"))


def test_a_band_is_the_mean_of_its_valid_pixels():
    texture = np.array([[255, 255, 9], [153, 0, 9], [0, 51, 102], [0, 51, 102]], np.uint8)
    valid = np.array([[1, 1, 0], [1, 0, 0], [1, 1, 1], [1, 1, 1]], bool)
    signals, usable = band_signals(texture, valid, 2)
    np.testing.assert_allclose(signals, [[0.3, 0.5, 128 / 255 - 0.5], [-0.5, -0.3, -0.1]])
    assert usable.tolist() == [[True, True, False], [True, True, True]]


def test_bits_are_the_phase_of_a_wave_near_the_centre_wavelength():
    phase = 2 * np.pi * 14 * COLUMNS / 512 + 0.1
    # The offset and the much shorter wave, though stronger, are outside the pass band.
    signal = 0.2 + 0.1 * np.cos(phase) + 0.2 * np.cos(2 * np.pi * 250 * COLUMNS / 512)
    code, mask = unpacked(np.stack([signal, -signal]), np.ones((2, 512), bool))
    cos, sin = np.cos(phase), np.sin(phase)
    assert np.array_equal(code, np.stack([cos, sin, -cos, -sin]) > 0)
    assert mask.all()


def test_invalid_columns_and_flat_bands_are_masked():
    signals = np.stack([np.cos(2 * np.pi * COLUMNS / 32), np.full(512, 0.3)])
    _, mask = unpacked(signals, np.stack([COLUMNS >= 13, COLUMNS >= 0]))
    assert (mask[:2] == (COLUMNS >= 13)).all()
    assert not mask[2:].any()
