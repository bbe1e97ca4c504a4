"""The best closed path through a polar map, by dynamic programming."""

import numpy as np

from physid_dask.kernels.target import kernel


@kernel
def best_loop(gain: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """A radius for each ray of `gain` (ray, radius), where moving by n radii between rays costs `costs[n]`.

    Half a lap's run-up at both ends closes the path.
    """
    rays, radii = gain.shape
    reach = len(costs) - 1
    # Only the totals are kept, which vectorises; the way back finds each step's source again.
    totals = np.full((2 * rays + 1, radii + 2 * reach), -np.inf)
    for radius in range(radii):
        totals[0, reach + radius] = 0
    for step in range(2 * rays):
        before, after, earned = totals[step], totals[step + 1, reach:], gain[(step - rays // 2) % rays]
        for move in range(2 * reach + 1):
            cost = costs[abs(move - reach)]
            for radius in range(radii):
                total = before[np.uint64(radius + move)] - cost
                after[radius] = total if total > after[radius] else after[radius]
        for radius in range(radii):
            after[radius] += earned[radius]
    path = np.empty(2 * rays, np.int64)
    path[-1] = 0
    for radius in range(radii):  # numba's `argmax` would have every command import SciPy
        if totals[-1, reach + radius] > totals[-1, reach + path[-1]]:
            path[-1] = radius
    for step in range(2 * rays - 1, 0, -1):
        best, path[step - 1] = -np.inf, path[step]
        for move in range(2 * reach + 1):
            total = totals[step, path[step] + move] - costs[abs(move - reach)]
            if total > best:
                best, path[step - 1] = total, path[step] + move - reach
    return path[rays // 2 : rays // 2 + rays]
