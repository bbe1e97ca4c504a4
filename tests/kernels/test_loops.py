import itertools

import numpy as np
import pytest

from physid_dask.kernels.loops import best_loop


@pytest.mark.parametrize("seed", range(5))
def test_the_loop_is_the_middle_of_the_best_of_all_two_lap_paths(seed):
    gain, costs = np.random.default_rng(seed).random((4, 3)), np.array([0, 0.2])
    paths = np.array(list(itertools.product(range(3), repeat=8)))
    earned = gain[np.arange(-2, 6) % 4, paths].sum(axis=1)
    spent = np.append(costs, np.inf)[np.abs(np.diff(paths))].sum(axis=1)
    assert best_loop(gain, costs).tolist() == paths[(earned - spent).argmax(), 2:6].tolist()
