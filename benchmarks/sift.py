"""The peer for photos of surfaces: RootSIFT, matched with RANSAC."""

import cv2
import numpy as np


def sift_template(path):
    grey = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    height, width = grey.shape
    ellipse = (width / 2, height / 2), (0.9 * width, 0.9 * height), 0
    mask = cv2.ellipse(np.zeros_like(grey), ellipse, 255, -1)
    points, codes = cv2.SIFT_create(4000).detectAndCompute(cv2.createCLAHE(3, (8, 8)).apply(grey), mask)
    return cv2.KeyPoint_convert(points), np.sqrt(codes / codes.sum(axis=1, keepdims=True))


def sift_inliers(probe, reference):
    """Nearest neighbours come from one matrix product, which is faster than OpenCV's matcher."""
    cosines = probe[1] @ reference[1].T
    rows, nearest = np.arange(len(cosines)), cosines.argmax(axis=1)
    first = cosines[rows, nearest]
    cosines[rows, nearest] = -1
    kept = 1 - first < 0.85**2 * (1 - cosines.max(axis=1))
    # Many matches to one keypoint would let RANSAC shrink an impostor onto it.
    kept = rows[kept][np.unique(nearest[kept], return_index=True)[1]]
    if len(kept) < 3:
        return 0
    _, inliers = cv2.estimateAffinePartial2D(
        probe[0][kept], reference[0][nearest[kept]], ransacReprojThreshold=8
    )
    return int(inliers.sum())
