"""FingerCode in every band of a hyperspectral cube, after Schraml, Entacher, Petutschnigg, Young and Uhl."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import BeforeValidator, Field, PositiveFloat

from physid_dask.errors import InputError, SampleError
from physid_dask.kernels.devices import Array
from physid_dask.kernels.differences import l1
from physid_dask.kernels.l1 import masked_l1
from physid_dask.methods.base import Stages, Templates
from physid_dask.methods.log.cells import turned_places
from physid_dask.methods.log.filters import QUANTUM
from physid_dask.methods.log.located import LocatedMethod
from physid_dask.methods.log.spread import LeastSpread, spread_of
from physid_dask.samples.cube import Cube, open_cube
from physid_dask.samples.formats import CUBE_SUFFIXES
from physid_dask.samples.sample import Sample

if TYPE_CHECKING:
    from physid_dask.methods.log.grids import Placement

MOST_BANDS = 1024
NEAREST = 10
"""A band stands for a chosen wavelength within this many nanometres."""
ROTATION_STEP = 5
"""In degrees: one cell of the grid's outer ring."""
BANDS_DRAWN = 4


def _listed(value: Any) -> Any:
    return (
        value.split(",") if isinstance(value, str) else [value] if isinstance(value, int | float) else value
    )


class LogSpectral(LeastSpread, LocatedMethod):
    """Hyperspectral cubes of log ends, by the strength of their rings in every band."""

    name = "log-spectral"
    version = 2
    earlier_versions = (1,)
    symmetric = True
    block_size = 32
    compare_options = ("max_rotation", "least_spread")
    dimensions: ClassVar = {
        "features": ("wavelength", "cell", "filter"),
        "valid": ("cell",),
        "wavelength_labels": ("wavelength",),
    }

    wavelengths: Annotated[tuple[PositiveFloat, ...], BeforeValidator(_listed)] = Field(
        (), max_length=MOST_BANDS
    )
    """Use only the bands nearest these, in nanometres, so that different cameras can be compared too."""
    alignment: Literal["cm", "max", "max-sector", "none"] = "cm"
    """How the face is turned first: by its centre of mass, its farthest bark, its widest sector, or not."""
    enhancement: Literal["clahe", "enh1", "enh2", "none"] = "clahe"
    """How each band's rings are strengthened. Only none keeps the bands' differences in contrast."""
    max_rotation: int = Field(15, ge=0, le=180, multiple_of=ROTATION_STEP)
    """Search this many degrees each way, in steps of 5. The paper has 0."""

    @property
    def suffixes(self) -> frozenset[str]:
        return CUBE_SUFFIXES

    def rotations(self, shapes: Mapping[str, tuple[int, ...]]) -> np.ndarray:
        return np.arange(-self.max_rotation, self.max_rotation + 1, ROTATION_STEP, dtype=float)

    def extract(self, sample: Sample) -> Mapping[str, Any]:
        from physid_dask.methods.log.grids import quantised

        indices, labels = self._chosen(sample)
        placed, turn = self._placed(sample)
        if not placed.valid.any():
            raise SampleError("no cell of the grid lies wholly on the log")
        features = np.stack(
            [quantised(placed.deviations(grey, self.enhancement)) for grey in self._faces(sample, indices)]
        )
        return {
            "features": features,
            "valid": placed.valid,
            "spread": spread_of(features, placed.valid),
            "wavelength_labels": labels,
            "alignment": np.float32(turn),
        } | self.location(sample.shared(_as_photo))

    def _chosen(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        """Which of the cube's bands are used, and their labels."""
        present = sample.shared(_cube).wavelengths
        if not self.wavelengths:
            if len(present) > MOST_BANDS:
                raise SampleError(f"more than {MOST_BANDS:,} bands; choose some with the option wavelengths")
            return np.arange(len(present)), present
        wanted = np.unique(self.wavelengths)
        indices = np.abs(wanted[:, None] - present).argmin(axis=1)
        for asked, found in zip(wanted, present[indices], strict=True):
            if abs(asked - found) > NEAREST:
                raise SampleError(f"no band within {NEAREST} nm of {asked:g} nm; the nearest is at {found:g}")
        return indices, wanted

    def _placed(self, sample: Sample, further: float = 0) -> tuple[Placement, float]:
        from physid_dask.methods.log.alignment import pre_alignment
        from physid_dask.methods.log.grids import place

        face = self.textured_face(sample.shared(_as_photo))
        turn = pre_alignment(face.mask, face.pith, self.alignment) + further
        return place(face.mask, face.pith, turn, "circular"), turn

    def _faces(self, sample: Sample, indices: np.ndarray) -> Iterator[np.ndarray]:
        from physid_dask.methods.log.cubes import band_face

        pictured = sample.shared(_as_photo)
        face = self.face(pictured)
        return (band_face(band, pictured.photo(), face) for band in sample.shared(_cube).bands(indices))

    def compare(self, probes: Templates, references: Templates) -> Array:
        mean = sum(self.band_scores(probes, references)) / probes["features"].shape[1]
        return self.scaled(mean, probes, references)

    def band_scores(self, probes: Templates, references: Templates) -> Iterator[np.ndarray]:
        """Each band's distances, in grey levels, as (rotation, probe, reference)."""
        _require_same_bands(probes["wavelength_labels"], references["wavelength_labels"])
        count, bands, _, filters = probes["features"].shape
        sources = [turned_places(turn, filters) for turn in self.rotations({}).tolist()]
        valid = np.concatenate([probes["valid"][:, cell] for cell, _ in sources])
        orders = {order.tobytes(): order for _, order in sources}  # neighbouring turns share theirs
        for band in range(bands):
            features = probes["features"][:, band]
            oriented = {key: features.take(order, axis=2) for key, order in orders.items()}
            turned = np.concatenate([oriented[order.tobytes()].take(cell, axis=1) for cell, order in sources])
            steps = masked_l1(turned, valid, references["features"][:, band], references["valid"])
            yield steps.reshape(len(sources), count, -1) * QUANTUM

    def stages(self, sample: Sample) -> Stages:
        from physid_dask.methods.pictures import marked, stretched

        yield from super().stages(sample.shared(_as_photo))
        (placed, _), (indices, labels) = self._placed(sample), self._chosen(sample)
        drawn = np.unique(np.linspace(0, len(indices) - 1, BANDS_DRAWN).round().astype(int))
        for label, grey in zip(labels[drawn], self._faces(sample, indices[drawn]), strict=True):
            yield f"Band {label:g}", marked(placed.picture(grey, self.enhancement), points=placed.pith)
        if len(indices) > 1:
            template = self.extract(sample)
            yield "Band against band", stretched(spectral_distances(template["features"], template["valid"]))

    def aligned(self, probe: Sample, reference: Sample, rotation: float) -> Stages:
        from physid_dask.methods.pictures import overlaid

        pictures = (
            self._placed(sample, further)[0].picture(self.face(sample.shared(_as_photo)).grey)
            for sample, further in ((probe, rotation), (reference, 0))
        )
        yield "All bands, aligned", overlaid(*pictures)


def spectral_distances(features: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """One template's distances, in grey levels, as (band, band)."""
    flat = features.reshape(len(features), -1)
    return l1(flat, flat) * (float(QUANTUM) / (valid.sum() * features.shape[2]))


def _cube(sample: Sample) -> Cube:
    return open_cube(sample.path)


def _as_photo(sample: Sample) -> Sample:
    from physid_dask.methods.log.cubes import CubeSample, false_colour

    return CubeSample(sample.path, sample.annotations, picture=false_colour(sample.shared(_cube)))


def _require_same_bands(*blocks: np.ndarray) -> None:
    first, *others = dict.fromkeys(tuple(row) for block in blocks for row in block.tolist())
    if others:
        found = (f"{len(one)} bands from {one[0]:g} to {one[-1]:g}" for one in (first, others[0]))
        raise InputError(
            "cubes with different wavelengths cannot be compared ({}, and {}). ".format(*found)
            + "Give each camera a job of its own, or choose bands that all have with the option wavelengths"
        )
