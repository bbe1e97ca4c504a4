"""Poses as 4 x 4 matrices, and Procrustes analysis."""

import cv2
import numpy as np


def pose_of(turn: np.ndarray, shift: np.ndarray | tuple[float, ...] = (0, 0, 0)) -> np.ndarray:
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = turn, shift
    return pose


def turn_about(axis: str, degrees: float) -> np.ndarray:
    """Anticlockwise, as seen from the positive end of x, y or z."""
    return cv2.Rodrigues(np.radians(degrees) * np.eye(3)["xyz".index(axis)])[0]


def moved(points: np.ndarray, pose: np.ndarray) -> np.ndarray:
    return points @ pose[:3, :3].T + pose[:3, 3]


def moved_back(points: np.ndarray, pose: np.ndarray) -> np.ndarray:
    return (points - pose[:3, 3]) @ pose[:3, :3]


def procrustes(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The rigid pose that lays the source's points closest to the target's, without mirroring them."""
    source_centre, target_centre = source.mean(axis=0), target.mean(axis=0)
    left, _, right = np.linalg.svd((target - target_centre).T @ (source - source_centre))
    turn = (left * (1, 1, np.linalg.det(left @ right))) @ right
    return pose_of(turn, target_centre - turn @ source_centre)


def mean_shape(shapes: np.ndarray, upright: np.ndarray) -> np.ndarray:
    """Generalised Procrustes analysis of (shape, point, 3): the mean, at mean size, laid on `upright`."""
    centred = shapes - shapes.mean(axis=1, keepdims=True)
    sizes = np.linalg.norm(centred, axis=(1, 2))
    units = centred / sizes[:, None, None]
    mean = units[0]
    for _ in range(20):
        turned = np.array([moved(unit, procrustes(unit, mean)) for unit in units])
        # Each shape's best scale is its product with the mean.
        previous, mean = mean, np.tensordot((turned * mean).sum(axis=(1, 2)), turned, 1)
        mean /= np.linalg.norm(mean)
        if np.abs(mean - previous).max() < 1e-7:
            break
    mean *= sizes.mean()
    return moved(mean, procrustes(mean, upright))
