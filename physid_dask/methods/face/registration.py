"""From a scan to a cleaned, frontal face with its landmarks."""

import functools
from typing import NamedTuple

import numpy as np

from physid_dask.errors import SampleError
from physid_dask.methods.face.cloud import Reader, check_cloud
from physid_dask.methods.face.detection import detect_landmarks, generic_landmarks_on
from physid_dask.methods.face.given import check_on_scan, completed, given_landmarks, pose_from
from physid_dask.methods.face.rigid import moved, moved_back, pose_of, turn_about
from physid_dask.methods.face.search import Found, check_found, generic_points, on_symmetry_plane, search
from physid_dask.methods.face.size import checked_size
from physid_dask.methods.face.surface import FINE_STEP, Cleaned, inlier_weights, smoothed, without_spikes
from physid_dask.samples.sample import Sample
from physid_dask.synthetic.faces_shape import generic_depth

LEAST_COVER = 0.75
"""The share of the face, from brow to chin, that a scan must hold."""


class Registered(NamedTuple):
    pose: np.ndarray
    """From the face's own axes to the scan's."""
    surface: Cleaned
    landmarks: np.ndarray
    """(11, 3) in the face's own axes."""
    size: float
    """Where the generic face's is 1."""

    @property
    def landmarks_in_scan(self) -> np.ndarray:
        return moved(self.landmarks, self.pose)

    def at_generic_size(self) -> Cleaned:
        """Shrunk or enlarged, and laid on the generic face anew, so that the scan's scale plays no part."""
        _, pose = self.surface.known.align(_steady_points() * self.size, np.eye(4), (12,) * 5)
        # The plane of symmetry stays where it is.
        pitch = np.degrees(np.arctan2(pose[2, 1], pose[2, 2]))
        pose = pose_of(turn_about("x", pitch), pose[:3, 3] * (0, 1, 1))
        points = moved_back(self.surface.filled.vertices()[self.surface.measured], pose) / self.size
        return smoothed(points, np.ones(len(points)), FINE_STEP, 1.0, FINE_STEP)


def register_sample(sample: Sample, reader: Reader, registration: str, guided: bool) -> Registered:
    given = given_landmarks(sample, reader.units) if guided else None
    if registration == "landmarks" and "landmarks" not in sample.annotations:
        raise SampleError("registration=landmarks needs a file in the manifest's column landmarks")
    return register(reader.points(sample), given, rigid=registration == "icp")


def register(points: np.ndarray, given: np.ndarray | None = None, rigid: bool = False) -> Registered:
    """Register a cloud in millimetres.

    `given` holds the landmarks that are known, and NaN for those to find. With `rigid`, ICP alone
    sets the pose, and the landmarks are only the generic face's.
    """
    check_cloud(points)
    pose = None
    if given is not None and np.isfinite(given).any():
        check_on_scan(given, points)
        pose = pose_from(given)
    found = search(points) if pose is None else Found(1.0, pose)
    size = checked_size(points, found)
    check_found(points, found)
    pose = found.pose
    front, reach = without_spikes(moved_back(points, pose))
    rough = smoothed(front, np.ones(len(front)), 3.0, 2.0, reach)
    _check_cover(rough)
    _, better = rough.known.align(_steady_points(), np.eye(4), (12,) * 8)
    if not rigid:
        _, better = on_symmetry_plane(rough.known, generic_points(3), better, (6, 4, 3, 2, 1.5, 1, 1))
    surface = smoothed(moved_back(front, better), inlier_weights(front, rough.filled), FINE_STEP, 1.6, reach)
    pose = pose @ better
    landmarks = generic_landmarks_on(surface.filled) if rigid else detect_landmarks(surface)
    if given is not None:
        landmarks = completed(moved_back(given, pose), landmarks)
    return Registered(pose, surface, landmarks, size)


@functools.cache
def _steady_points() -> np.ndarray:
    """The generic face where skin lies on bone: the nose, the band of the eyes and the upper forehead."""
    x, y = np.meshgrid(np.arange(-57.0, 58, 3), np.arange(-9.0, 94, 3))
    nose = (np.abs(x) < 12 + 0.8 * np.clip(y - 5, 0, 12)) & (y < 36)
    steady = nose | ((y > 17) & (y < 40)) | ((y > 72) & (np.abs(x) < 50))
    return np.stack([x, y, generic_depth(x, y)], axis=-1)[steady]


def _check_cover(face: Cleaned) -> None:
    x, y = face.filled.axes
    cover = face.measured[np.ix_((y > -66) & (y < 60), np.abs(x) < 46)].mean()
    if cover < LEAST_COVER:
        raise SampleError(
            f"the scan is truncated: it holds {cover:.0%} of the face, and {LEAST_COVER:.0%} is needed"
        )
