"""Inner loops between point clouds and depth images.

A grid is `(left, bottom, step)`: x and y of cell [0, 0], and the distance between cells. Rows run along y.
"""

import math

import numpy as np

from physid_dask.kernels.target import helper, kernel

Grid = tuple[float, float, float]
_KEPT = 8


@kernel
def front_depths(points: np.ndarray, grid: Grid, depth: np.ndarray) -> float:
    """Write each occupied cell's highest z after an eighth of its points, or after seven if fewer.

    That passes over both spikes and hidden layers. Returns how many points, up to 8, such a cell has
    on average in its front layer.
    """
    rows, columns = depth.shape
    highest = np.empty((rows, columns, _KEPT), np.float32)
    counts = np.zeros((rows, columns), np.int32)
    for at in range(len(points)):
        column, row = (points[at, 0] - grid[0]) / grid[2] + 0.5, (points[at, 1] - grid[1]) / grid[2] + 0.5
        if 0 <= row < rows and 0 <= column < columns:
            i, j, z = int(row), int(column), points[at, 2]
            place = min(counts[i, j], _KEPT)
            counts[i, j] += 1
            while place > 0 and highest[i, j, place - 1] < z:
                if place < _KEPT:
                    highest[i, j, place] = highest[i, j, place - 1]
                place -= 1
            if place < _KEPT:
                highest[i, j, place] = z
    total = occupied = 0
    for i in range(rows):
        for j in range(columns):
            if counts[i, j]:
                depth[i, j] = highest[i, j, min(counts[i, j] // 8, _KEPT - 1)]
                for place in range(min(counts[i, j], _KEPT)):
                    total += highest[i, j, place] > depth[i, j] - 30
                occupied += 1
    return total / max(occupied, 1)


@kernel
def cell_numbers(points: np.ndarray, grid: Grid, rows: int, columns: int, numbers: np.ndarray) -> None:
    """Write the flat index of the cell nearest to each point."""
    for at in range(len(points)):
        column, row = (points[at, 0] - grid[0]) / grid[2] + 0.5, (points[at, 1] - grid[1]) / grid[2] + 0.5
        numbers[at] = int(min(max(row, 0.0), rows - 1.0)) * columns + int(
            min(max(column, 0.0), columns - 1.0)
        )


@kernel
def median_of_known(depth: np.ndarray, medians: np.ndarray) -> None:
    """Write the median of each 3 x 3 window in which at least three values are not NaN."""
    window = np.empty(9, np.float32)
    for i in range(1, depth.shape[0] - 1):
        for j in range(1, depth.shape[1] - 1):
            count = 0
            for near in range(9):
                z = depth[i - 1 + near // 3, j - 1 + near % 3]
                if z == z:
                    place = count
                    count += 1
                    while place > 0 and window[place - 1] > z:
                        window[place] = window[place - 1]
                        place -= 1
                    window[place] = z
            if count >= 3:
                medians[i, j] = window[count // 2]


@kernel
def add_moments(points: np.ndarray, weights: np.ndarray, grid: Grid, moments: np.ndarray) -> None:
    """Add to each cell its points' weighted 1, x, y, z, xx, xy, yy, xz and yz."""
    for at in range(len(points)):
        x, y, z, weight = points[at, 0], points[at, 1], points[at, 2], weights[at]
        column, row = (x - grid[0]) / grid[2] + 0.5, (y - grid[1]) / grid[2] + 0.5
        if weight > 0 and 0 <= row < moments.shape[0] and 0 <= column < moments.shape[1]:
            i, j = int(row), int(column)
            terms = (1.0, x, y, z, x * x, x * y, y * y, x * z, y * z)
            for term in range(9):
                moments[i, j, term] += weight * terms[term]


@kernel
def plane_depths(moments: np.ndarray, grid: Grid, depth: np.ndarray) -> None:
    """Write the height, at each cell's centre, of the least-squares plane that its moments define."""
    for i in range(depth.shape[0]):
        for j in range(depth.shape[1]):
            scale = 1.0 / moments[i, j, 0]
            x, y, z = moments[i, j, 1] * scale, moments[i, j, 2] * scale, moments[i, j, 3] * scale
            # The ridge levels a plane that too few points leave free to tilt.
            xx, yy = moments[i, j, 4] * scale - x * x + 0.1, moments[i, j, 6] * scale - y * y + 0.1
            xy = moments[i, j, 5] * scale - x * y
            xz, yz = moments[i, j, 7] * scale - x * z, moments[i, j, 8] * scale - y * z
            across, up = grid[0] + j * grid[2] - x, grid[1] + i * grid[2] - y
            depth[i, j] = z + (across * (xz * yy - yz * xy) + up * (yz * xx - xz * xy)) / (xx * yy - xy * xy)


@helper
def _surface_at(depth: np.ndarray, grid: Grid, x: float, y: float) -> tuple[float, float, float]:
    """Bilinear z and its slopes along x and y; NaN outside."""
    column, row = (x - grid[0]) / grid[2], (y - grid[1]) / grid[2]
    if not (0 <= row < depth.shape[0] - 1 and 0 <= column < depth.shape[1] - 1):
        return math.nan, math.nan, math.nan
    i, j = int(row), int(column)
    right, up = column - j, row - i
    low, high = depth[i, j + 1] - depth[i, j], depth[i + 1, j + 1] - depth[i + 1, j]
    rise = depth[i + 1, j] - depth[i, j] + right * (high - low)
    return depth[i, j] + right * low + up * rise, (low + up * (high - low)) / grid[2], rise / grid[2]


@kernel
def sample_depths(depth: np.ndarray, grid: Grid, points: np.ndarray, found: np.ndarray) -> None:
    """Write for each point the surface's z there, and the cosine of its slope."""
    for at in range(len(points)):
        z, along_x, along_y = _surface_at(depth, grid, points[at, 0], points[at, 1])
        found[0, at], found[1, at] = z, 1 / math.sqrt(1 + along_x * along_x + along_y * along_y)


@kernel
def align(depth: np.ndarray, grid: Grid, model: np.ndarray, scales: np.ndarray, pose: np.ndarray) -> float:
    """Point-to-plane ICP: improve the 4 x 4 `pose` that lays the model's points on the surface.

    A point's partner is the tangent plane under it, so no search is needed. There is one step for each
    of `scales`, the distance at which a point loses most of its weight. Returns the mean loss, 0 to 1.
    """
    system, row = np.empty((6, 7)), np.empty(7)
    loss = 0.0
    for scale in scales:
        for i in range(6):
            for j in range(7):
                system[i, j] = 0.01 * (i == j)
        loss = 0.0
        for at in range(len(model)):
            a, b, c = model[at, 0], model[at, 1], model[at, 2]
            x = pose[0, 0] * a + pose[0, 1] * b + pose[0, 2] * c
            y = pose[1, 0] * a + pose[1, 1] * b + pose[1, 2] * c
            z = pose[2, 0] * a + pose[2, 1] * b + pose[2, 2] * c
            height, along_x, along_y = _surface_at(depth, grid, x + pose[0, 3], y + pose[1, 3])
            if height != height:
                loss += 0.75
                continue
            gap, flatness = height - z - pose[2, 3], 1 / (1 + along_x * along_x + along_y * along_y)
            closeness = 1 / (1 + gap * gap * flatness / (scale * scale))
            loss += 1 - closeness
            row[0], row[1], row[2] = y + z * along_y, -z * along_x - x, y * along_x - x * along_y
            row[3], row[4], row[5], row[6] = -along_x, -along_y, 1.0, gap
            for i in range(6):
                weighted = row[i] * closeness * closeness * flatness
                for j in range(7):
                    system[i, j] += weighted * row[j]
        for pivot in range(6):
            for i in range(6):
                factor = (i != pivot) * system[i, pivot] / system[pivot, pivot]
                for j in range(7):
                    system[i, j] -= factor * system[pivot, j]
        for axis in range(3):
            angle, i, j = system[axis, 6] / system[axis, axis], (axis + 1) % 3, (axis + 2) % 3
            cos, sin = math.cos(angle), math.sin(angle)
            for column in range(3):
                a, b = pose[i, column], pose[j, column]
                pose[i, column], pose[j, column] = cos * a - sin * b, sin * a + cos * b
            pose[axis, 3] += system[axis + 3, 6] / system[axis + 3, axis + 3]
    return loss / max(len(model), 1)


@kernel
def cast_rays(mesh: np.ndarray, depth: np.ndarray) -> None:
    """Raise each pixel of `depth` to where its ray along z first meets a mesh of quadrilaterals.

    `mesh` is (row, column, 3) with x and y in pixels of `depth`, and z NaN where there is no vertex.
    """
    for i in range(mesh.shape[0] - 1):
        for j in range(mesh.shape[1] - 1):
            for half in range(2):
                x, y, z = (
                    mesh[i + half, j + half, 0],
                    mesh[i + half, j + half, 1],
                    mesh[i + half, j + half, 2],
                )
                ax, ay, az = mesh[i, j + 1, 0] - x, mesh[i, j + 1, 1] - y, mesh[i, j + 1, 2] - z
                bx, by, bz = mesh[i + 1, j, 0] - x, mesh[i + 1, j, 1] - y, mesh[i + 1, j, 2] - z
                if az != az or bz != bz:
                    continue
                scale = 1 / (ax * by - ay * bx)
                top = min(math.floor(y + max(0.0, max(ay, by))) + 1, depth.shape[0])
                right = min(math.floor(x + max(0.0, max(ax, bx))) + 1, depth.shape[1])
                for row in range(max(math.ceil(y + min(0.0, min(ay, by))), 0), top):
                    for column in range(max(math.ceil(x + min(0.0, min(ax, bx))), 0), right):
                        a = ((column - x) * by - (row - y) * bx) * scale
                        b = ((row - y) * ax - (column - x) * ay) * scale
                        hit = z + a * az + b * bz
                        if a >= -1e-6 and b >= -1e-6 and a + b <= 1 + 1e-6 and not depth[row, column] > hit:
                            depth[row, column] = hit
