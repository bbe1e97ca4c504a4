"""Fish irises, after Schraml et al., "Towards fish individuality-based aquaculture"."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, ValidationError, field_validator, model_validator

from physid_dask.kernels.devices import Array
from physid_dask.kernels.turns import Best
from physid_dask.methods.base import Method, Stages, Templates
from physid_dask.methods.iris.codes import band_signals, log_gabor_code
from physid_dask.samples.sample import Sample

if TYPE_CHECKING:
    from physid_dask.kernels.harmonics import Side
    from physid_dask.methods.iris.eye import Eye

BITS = 512
"""In a row of the paper's code."""
BANDS, BAND_HEIGHT = 10, 5
"""They cover the inner four fifths of the strip."""
USUAL_SHIFTS = 16


class FishIris(Method):
    """Fish irises at any rotation, with no annotations; or the salmon paper's codes and pre-alignments."""

    name = "fish-iris"
    version = 2
    earlier_versions = (1,)
    symmetric = True
    annotations = ("mask",)
    block_size = 256
    seconds_a_template = 0.025
    dimensions: ClassVar = {
        "code": ("row", "byte"),
        "mask": ("row", "byte"),
        "pattern": ("ring", "harmonic", "part"),
        "cover": ("cover_ring", "cover_harmonic", "part"),
    }

    alignment: Literal["none", "pca", "max", "pca_rot", "max_rot"] = "none"
    """Start the paper's code at the pupil's long axis or farthest point; _rot also tries quarter turns."""
    shifts: Literal["auto"] | Annotated[int, Field(ge=0, le=BITS // 2)] = "auto"
    """Shift the paper's code this many bits each way. auto is 16 with an alignment, else the whole circle."""
    coder: Literal["lg", "qsw", "cr"] = "lg"
    """With shifts or an alignment: log-Gabor phase as in the paper, wavelet extrema, or intensity paths."""
    annotated: Literal["use", "compare"] = "use"
    """Use a given mask of the pupil, or find the pupil anyway and record `outline_f_measure`."""

    @field_validator("shifts", mode="wrap")
    @classmethod
    def _one_complaint(cls, shifts: Any, check: Callable[[Any], Any]) -> Any:
        try:
            return check(shifts)
        except ValidationError:
            raise ValueError(f"give auto, or a whole number from 0 to {BITS // 2}") from None

    @model_validator(mode="after")
    def _check_coder(self) -> Self:
        if self._whole_circle and self.coder != "lg":
            raise ValueError(f"coder {self.coder} needs a number of shifts, or an alignment")
        return self

    @property
    def _whole_circle(self) -> bool:
        return self.alignment == "none" and self.shifts == "auto"

    @property
    def _reach(self) -> int:
        return USUAL_SHIFTS if self.shifts == "auto" else self.shifts

    @property
    def _quarters(self) -> range:
        return range(4 if self.alignment.endswith("_rot") else 1)

    @property
    def compare_options(self) -> tuple[str, ...]:  # type: ignore[override]
        return () if self._whole_circle else ("shifts",)

    def _eye(self, sample: Sample) -> Eye:
        from physid_dask.methods.iris.eye import locate_eye

        return sample.shared(locate_eye, self.annotated == "use")

    def _strip(self, sample: Sample, turn: float = 0) -> tuple[np.ndarray, np.ndarray]:
        """Of the eye after its pre-alignment and a further anticlockwise turn."""
        eye = self._eye(sample)
        return eye.strip(eye.direction(self.alignment) - turn)

    def _code(self, strip: np.ndarray, valid: np.ndarray) -> Mapping[str, np.ndarray]:
        levels = 255 * strip.clip(0, 1)
        if self.coder == "cr":
            from physid_dask.methods.iris.cr import cr_code

            inner = np.arange(len(strip))[:, None] < BANDS * BAND_HEIGHT
            return cr_code(np.rint(levels).astype(np.uint8), valid & inner)
        signals = band_signals(levels[: BANDS * BAND_HEIGHT], valid[: BANDS * BAND_HEIGHT], BAND_HEIGHT)
        if self.coder == "qsw":
            from physid_dask.methods.iris.qsw import qsw_code

            return qsw_code(*signals)
        return log_gabor_code(*signals)

    def extract(self, sample: Sample) -> Mapping[str, Any]:
        from physid_dask.methods.iris.eye import agreement
        from physid_dask.methods.iris.pattern import pattern_template

        eye, (strip, valid) = self._eye(sample), self._strip(sample)
        eye.check_iris(strip, valid)
        x, y = eye.in_photo.centre
        facts = {"pupil_x": x, "pupil_y": y, "pupil_radius": eye.in_photo.radius}
        facts["alignment"] = 0 - eye.direction(self.alignment)
        if self.annotated == "compare":
            facts["outline_f_measure"] = sample.shared(agreement, eye)
        arrays = pattern_template(strip, valid) if self._whole_circle else self._code(strip, valid)
        return {**arrays, **{name: np.float32(value) for name, value in facts.items()}}

    def _steps(self) -> np.ndarray:
        """The shifts that are tried, as (quarter turn, shift) from -BITS / 2 to BITS / 2."""
        steps = np.add.outer(np.multiply(self._quarters, BITS // 4), np.arange(-self._reach, self._reach + 1))
        return np.where(steps > BITS // 2, steps - BITS, steps)

    def _axis(self) -> np.ndarray:
        """Those shifts in order. A half turn stands at both ends."""
        return np.union1d(self._steps(), -self._steps())

    def rotations(self, shapes: Mapping[str, tuple[int, ...]]) -> np.ndarray:
        if self._whole_circle:
            from physid_dask.kernels.harmonics import TURNS

            return np.linspace(-180, 180, TURNS + 1)
        return self._axis() * (360 / BITS)

    def compare(self, probes: Templates, references: Templates) -> Array:
        if self._whole_circle:
            from physid_dask.kernels.harmonics import every_turn

            return every_turn(_side(probes), _side(references))
        from physid_dask.kernels.hamming import hamming

        axis = self._axis()
        scores = np.empty((len(axis), len(probes["code"]), len(references["code"])), np.float32)
        for quarter, steps in enumerate(self._steps()):
            code, mask = (np.roll(probes[name], quarter * BITS // 32, axis=2) for name in ("code", "mask"))
            found = hamming(code, references["code"], self._reach, mask, references["mask"])
            scores[np.searchsorted(axis, steps)] = found
        if axis[-1] == BITS // 2:
            scores[0] = scores[-1]
        return scores

    def best(self, probes: Templates, references: Templates, rotations: np.ndarray) -> Best:
        if self._whole_circle:
            from physid_dask.kernels.harmonics import best_of_turns

            return best_of_turns(_side(probes), _side(references))
        if len(self._quarters) > 1:
            return super().best(probes, references, rotations)
        from physid_dask.kernels.hamming import best_hamming

        return best_hamming(
            probes["code"], references["code"], self._reach, probes["mask"], references["mask"]
        )

    def _signs(self, strip: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """What is compared, as a picture like the strip: from -1 to 1, and 0 where nothing is."""
        from physid_dask.methods.iris.pattern import whitened
        from physid_dask.methods.pictures import enlarged

        if self._whole_circle:
            detail, _ = whitened(strip, valid)
            signs = (detail / (2 * detail.std())).clip(-1, 1)
        else:
            template = self._code(strip, valid)
            code, mask = (np.unpackbits(template[name], axis=1) for name in ("code", "mask"))
            signs = (2.0 * code - 1) * mask
        return enlarged(signs, (max(len(strip), len(signs)), BITS))

    def stages(self, sample: Sample) -> Stages:
        yield from super().stages(sample)
        eye = self._eye(sample)
        yield "Pupil, limbus and the start of the strip", eye.drawn(eye.direction(self.alignment))
        strip, valid = self._strip(sample)
        yield "Strip, with the pupil above", strip
        yield "Mask: white is used", valid
        yield "Code", (1 + self._signs(strip, valid)) / 2

    def aligned(self, probe: Sample, reference: Sample, rotation: float) -> Stages:
        from physid_dask.methods.pictures import overlaid, stretched

        ours, theirs = self._strip(probe, rotation), self._strip(reference)
        yield "Probe red, reference cyan", overlaid(stretched(ours[0]), stretched(theirs[0]))
        yield "Where the codes differ, in white", (1 - self._signs(*ours) * self._signs(*theirs)) / 2


def _side(templates: Templates) -> Side:
    return templates["pattern"], templates["cover"], templates["scale"]
