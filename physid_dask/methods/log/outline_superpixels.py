"""The outline by superpixels, a mixture model and a graph cut, after Borovec, Švihlík, Kybic and Hábart."""

import cv2
import numpy as np
from scipy.ndimage import mean
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order, maximum_flow
from skimage.segmentation import slic
from sklearn.mixture import GaussianMixture

from physid_dask.errors import SampleError
from physid_dask.methods.regions import concave_hull, resized

SIDE = 320
"""The photo's longer side while it is cut. Other lengths here are in these pixels."""
SUPERPIXEL = 10
COMPACTNESS = 0.25
SMOOTHNESS = 2.0
"""The cost of parting two superpixels of one colour along a whole side, in nats."""
SUREST = 5.0
"""The most log-odds that colour gives a superpixel."""
HULL = 20
UNITS = 100
"""Capacities are whole numbers: this many to a nat."""


def cut_outline(rgb: np.ndarray) -> np.ndarray:
    """Split a float RGB photo into two classes of colour. The log is the one nearer the middle."""
    small = resized(rgb, SIDE / max(rgb.shape[:2])).clip(0, 1)
    wanted = small[..., 0].size // SUPERPIXEL**2
    labels = slic(
        small, max(1, wanted), COMPACTNESS, max_num_iter=5, sigma=1, convert2lab=False, start_label=0
    )
    index = np.arange(labels.max() + 1)
    colours = np.column_stack([mean(channel, labels, index) for channel in cv2.split(small)])
    if len(np.unique(colours, axis=0)) < 2:
        raise SampleError("the photo has too few colours to part a log from its ground")

    y, x = (np.linspace(-1, 1, side) for side in labels.shape)
    outwards = mean(np.hypot(x, y[:, None]), labels, index)
    classes = GaussianMixture(2, reg_covar=1e-4, n_init=3, random_state=0).fit(colours).predict_proba(colours)
    log, ground = classes.T[np.argsort(outwards @ classes / (classes.sum(axis=0) + 1e-9))]
    odds = np.log((log + 1e-12) / (ground + 1e-12)).clip(-SUREST, SUREST)

    pairs, lengths = _borders(labels)
    gaps = ((colours[pairs[0]] - colours[pairs[1]]) ** 2).sum(axis=1)
    ties = SMOOTHNESS * lengths / SUPERPIXEL * np.exp(-gaps / (2 * gaps.mean()))
    return concave_hull(graph_cut(odds, pairs, ties)[labels], HULL, rgb.shape[:2])


def graph_cut(odds: np.ndarray, pairs: np.ndarray, ties: np.ndarray) -> np.ndarray:
    """The set of nodes with the highest sum of `odds`, less the `ties` of the `pairs` that it parts."""
    nodes, source, sink = np.arange(len(odds)), len(odds), len(odds) + 1
    tails = np.concatenate([*pairs, np.where(odds > 0, source, nodes)])
    heads = np.concatenate([*pairs[::-1], np.where(odds > 0, nodes, sink)])
    capacities = np.rint(UNITS * np.concatenate([ties, ties, np.abs(odds)])).astype(np.int32)
    graph = coo_array((capacities, np.array([tails, heads], np.int32)), shape=(sink + 1,) * 2).tocsr()
    spare = graph - maximum_flow(graph, source, sink).flow
    return np.isin(nodes, breadth_first_order(spare > 0, source, return_predecessors=False))


def _borders(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The superpixels that touch, as (side, pair), and the length of each border."""
    touching = np.hstack([[image[1:].ravel(), image[:-1].ravel()] for image in (labels, labels.T)])
    return np.unique(np.sort(touching[:, touching[0] != touching[1]], axis=0), axis=1, return_counts=True)
