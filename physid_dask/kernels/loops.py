"""The best closed path through a polar map, by dynamic programming."""

import numpy as np

from physid_dask.kernels.target import kernel


@kernel
def best_loop(gain: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """A radius for each ray of `gain` (ray, radius), where moving by n radii between rays costs `costs[n]`.

    Half a lap's run-up at both ends closes the path.
    """
    rays, radii = gain.shape
    totals = np.zeros((2 * rays + 1, radii))
    sources = np.empty((2 * rays, radii), np.int64)
    for step in range(2 * rays):
        for radius in range(radii):
            best = -np.inf
            for source in range(max(0, radius - len(costs) + 1), min(radii, radius + len(costs))):
                total = totals[step, source] - costs[abs(source - radius)]
                if total > best:
                    best, sources[step, radius] = total, source
            totals[step + 1, radius] = best + gain[(step - rays // 2) % rays, radius]
    path = np.empty(2 * rays, np.int64)
    path[-1] = totals[-1].argmax()
    for step in range(2 * rays - 1, 0, -1):
        path[step - 1] = sources[step, path[step]]
    return path[rays // 2 : rays // 2 + rays]
