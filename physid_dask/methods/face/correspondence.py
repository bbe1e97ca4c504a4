"""Dense correspondence: faces are warped onto the mean landmarks, and sampled by one base mesh."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from physid_dask.errors import InputError
from physid_dask.kernels.surfaces import cast_rays
from physid_dask.methods.face.detection import GENERIC
from physid_dask.methods.face.recogniser import SIDE
from physid_dask.methods.face.registration import Registered
from physid_dask.methods.face.rigid import mean_shape
from physid_dask.methods.face.spline import thin_plate_spline
from physid_dask.samples.sample import Sample
from physid_dask.synthetic.faces_shape import generic_depth

X, Y = np.meshgrid(np.linspace(-60, 60, SIDE), np.linspace(70, -80, SIDE))
"""Where each pixel of a depth image lies, in millimetres from the nose tip."""
CROP = 20.0
"""Millimetres within which a vertex of the base mesh is near a face."""
AGREEING = 0.9
"""The share of the training faces that a vertex must be near."""
DEPTH_RANGE = 100.0


class Frame(NamedTuple):
    mean_landmarks: np.ndarray
    base_mesh: np.ndarray
    """The z of the vertex at each pixel; NaN where there is none."""

    def as_bytes(self) -> bytes:
        return np.concatenate(self, axis=None, dtype=float).tobytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> Frame:
        landmarks, mesh = np.split(np.frombuffer(data), [GENERIC.size])
        return cls(landmarks.reshape(GENERIC.shape), mesh.reshape(X.shape))


@functools.cache
def generic_frame() -> Frame:
    depth = generic_depth(X, Y)
    # Narrower than the face towards the jaw, where outlines differ most.
    inside = np.hypot(X / 62, np.minimum(Y - 10, 0) / 98) < 1
    return Frame(GENERIC, np.where(inside, depth, np.nan))


def fit_frame(faces: Sequence[Registered], warped_by: Sequence[int]) -> Frame:
    """The mean landmarks, and as base mesh the median face without what is far from the others.

    The paper takes one face, and drops what is far from any, which lets one bad scan spoil every template.
    """
    # In one order, so that all recognisers get the same frame to the bit, and share its resampled faces.
    shapes = sorted(face.landmarks.tolist() for face in faces)
    landmarks = mean_shape(np.array(shapes), GENERIC)
    depths = np.array([_first_hits(warped_mesh(face, landmarks, warped_by)) for face in faces])
    base = np.ma.median(np.ma.masked_invalid(depths), axis=0).filled(np.nan)
    near = (np.abs(depths - base) <= CROP).mean(axis=0)
    base[(near < AGREEING) | np.isnan(generic_frame().base_mesh)] = np.nan
    if np.isfinite(base).mean() < 0.25:
        raise InputError(
            "the training faces have too little in common for a base mesh: check their landmarks"
        )
    return Frame(landmarks, base)


def resample_sample(
    sample: Sample, step: tuple[Any, ...], frame: bytes, warped_by: Sequence[int], resampling: str
) -> tuple[np.ndarray, np.ndarray]:
    return image_and_vertices(sample.shared(*step), Frame.from_bytes(frame), warped_by, resampling)


def image_and_vertices(
    face: Registered, frame: Frame, warped_by: Sequence[int], resampling: str
) -> tuple[np.ndarray, np.ndarray]:
    vertices = resample(warped_mesh(face, frame.mean_landmarks, warped_by), frame.base_mesh, resampling)
    outside = np.isnan(frame.base_mesh)
    image = np.empty(X.shape, np.float32)
    image[~outside] = 1 + vertices[:, 2] / DEPTH_RANGE
    # Repeating the edge adds no step that would outweigh the face's own relief.
    nearest = ndimage.distance_transform_edt(outside, return_distances=False, return_indices=True)
    return image[tuple(nearest)], vertices.astype(np.float32)


def warped_mesh(face: Registered, landmarks: np.ndarray, warped_by: Sequence[int]) -> np.ndarray:
    """(row, column, 3) vertices, NaN beside the face, bent to take the chosen landmarks to these."""
    flat = face.surface.filled.vertices().reshape(-1, 3)
    inside = np.flatnonzero(face.surface.within_outline())
    points, mesh = flat.take(inside, axis=0), np.full_like(flat, np.nan)
    chosen = list(warped_by)
    mesh[inside] = thin_plate_spline(face.landmarks[chosen], landmarks[chosen], points) if chosen else points
    return mesh.reshape(*face.surface.measured.shape, 3)


def resample(mesh: np.ndarray, base: np.ndarray, resampling: str) -> np.ndarray:
    """The mesh's point for each vertex of the base mesh. A ray that hits nothing near takes the closest."""
    vertices = _vertices(base)
    if resampling == "closest":
        return _closest(mesh, vertices)
    hits = _first_hits(mesh)[np.isfinite(base)]
    hit = np.abs(hits - vertices[:, 2]) <= CROP
    vertices[hit, 2] = hits[hit]
    if not hit.all():
        vertices[~hit] = _closest(mesh, vertices[~hit])
    return vertices


def _vertices(base: np.ndarray) -> np.ndarray:
    return np.stack([X, Y, base], axis=-1)[np.isfinite(base)]


def _first_hits(mesh: np.ndarray) -> np.ndarray:
    depth = np.full(X.shape, np.nan)
    cast_rays((mesh - (X[0, 0], Y[0, 0], 0)) / (X[0, 1] - X[0, 0], Y[1, 0] - Y[0, 0], 1), depth)
    return depth


def _closest(mesh: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Each point's foot on the tangent plane at the closest vertex; at the mesh's edge, that vertex."""
    rows, columns = np.nonzero(np.isfinite(mesh[..., 2]))
    _, closest = KDTree(mesh[rows, columns], 32, compact_nodes=False, balanced_tree=False).query(points)
    padded = np.pad(mesh, ((1, 1), (1, 1), (0, 0)), constant_values=np.nan)
    i, j = rows[closest] + 1, columns[closest] + 1
    normals = np.cross(padded[i, j + 1] - padded[i, j - 1], padded[i + 1, j] - padded[i - 1, j])
    offsets = points - padded[i, j]
    along = offsets - normals * ((offsets * normals).sum(axis=1) / np.square(normals).sum(axis=1))[:, None]
    return padded[i, j] + np.nan_to_num(along).clip(-1.5, 1.5)
