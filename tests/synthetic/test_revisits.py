import cv2
import numpy as np
import pytest

from physid_dask.synthetic.revisits import SIZE, revisit


def test_a_revisit_is_seeded_and_turned_as_it_says():
    rgb = np.zeros((200, 200, 3), np.uint8)
    rgb[:, :100, 0] = rgb[:, 100:, 2] = 255
    mask = np.hypot(*(np.indices((200, 200)) - 99.5)) < 95
    (jpeg, angle), again = (revisit(rgb, mask, np.random.default_rng(3)) for _ in range(2))
    assert (jpeg, angle) == again

    blue, green, red = cv2.split(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR) / 255)
    assert red.shape == (SIZE, SIZE)
    down, right = np.argwhere(blue > 2 * green + 0.1).mean(axis=0) - np.argwhere(red > 2 * green + 0.1).mean(
        axis=0
    )
    assert np.degrees(np.arctan2(-down, right)) == pytest.approx(angle, abs=15)
