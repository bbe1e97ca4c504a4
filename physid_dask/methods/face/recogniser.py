"""What the paper's recognisers share: faces in dense correspondence, and the fit of their base mesh."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from pydantic import field_validator

from physid_dask.errors import InputError, SampleError
from physid_dask.kernels.devices import Array
from physid_dask.methods.base import Method, Stages
from physid_dask.methods.face.base import ScanMethod
from physid_dask.methods.face.landmarks import NAMES, chosen
from physid_dask.samples.formats import PHOTO_SUFFIXES, SCAN_SUFFIXES
from physid_dask.samples.sample import Sample

SIDE = 64


class Recogniser(ScanMethod):
    """A method that works on faces in dense correspondence, as Gao (2006) registers them.

    With training samples, the mean landmarks and the base mesh come from them; otherwise from the
    generic face. A recogniser that is fitted overrides `learn`, which runs once those are known.
    """

    registration: Literal["auto", "icp", "landmarks", "none"] = "auto"
    """Warp by landmarks that are found where not given; rigid ICP; given landmarks only; aligned photos."""
    landmarks: str = "10"
    """Those that drive the warp: the set 11, 10, 9, 8 or 7, or names joined by commas or +."""
    resampling: Literal["ray", "closest"] = "ray"
    """How the base mesh samples a face: along z, or at the closest point."""

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        super().__pydantic_init_subclass__(**kwargs)
        if "optional_fit" not in vars(cls):
            cls.optional_fit = cls.learn is Recogniser.learn and cls.fit is Recogniser.fit

    @field_validator("registration", mode="before")
    @classmethod
    def _off_is_none(cls, value: Any) -> Any:
        return "none" if str(value).lower() in ("none", "off", "no", "false") else value

    @field_validator("landmarks", mode="before")
    @classmethod
    def _known_landmarks(cls, value: Any) -> str:
        # Several names are one set. Any other list is refused here, which makes it a sweep.
        parts = value if isinstance(value, list | tuple) else str(value).split(",")
        if set(names := [str(part).strip() for part in parts]) <= set(NAMES):
            value = "+".join(names)
        chosen(str(value))
        return str(value)

    @property
    def suffixes(self) -> frozenset[str]:
        return PHOTO_SUFFIXES if self.registration == "none" else SCAN_SUFFIXES

    @property
    def needs_fit(self) -> bool:
        return self.registration != "none" or not self.optional_fit

    def groundwork(self) -> Method | None:
        from physid_dask.methods.face.psd import BaseMesh

        if self.registration == "none" or isinstance(self, BaseMesh):
            return None
        return BaseMesh(**self.model_dump(include=set(Recogniser.model_fields) - {"resampling"}))

    def training_steps(self) -> list[tuple[Any, ...]]:
        if self.registration == "none":
            return [(aligned_photo,)]
        return [self._resampling_step() if "base_mesh" in self.fitted else self._registration_step()]

    def fit(self, samples: Sequence[Sample], subjects: Sequence[str]) -> Mapping[str, np.ndarray]:
        (step,), usable, failures = self.training_steps(), {}, []
        for index, sample in enumerate(samples):
            try:
                usable[index] = sample.shared(*step)
            except SampleError as failure:
                failures.append(f"{sample.path} failed: {failure}")
        try:
            if not usable:
                raise InputError("none of the training samples can be used")
            frame = self.fitted
            if self.registration != "none" and "base_mesh" not in frame:
                from physid_dask.methods.face.correspondence import fit_frame

                frame = fit_frame(list(usable.values()), self._warped_by)._asdict()
            learnt = self.with_fit(frame).learn([samples[i] for i in usable], [subjects[i] for i in usable])
        except InputError as error:
            # Too few are left, and the user has yet to see why.
            raise InputError(". ".join([str(error), *failures[:1]])) from error
        return {**frame, **learnt}

    def learn(self, samples: Sequence[Sample], subjects: Sequence[str]) -> Mapping[str, np.ndarray]:
        """The recogniser's own part of `fit`, on the samples for which `image` and `vertices` work."""
        return {}

    def subject_numbers(self, subjects: Sequence[str]) -> np.ndarray:
        """From 0, for a method that learns to tell subjects apart."""
        names, numbers = np.unique(subjects, return_inverse=True)
        if len(names) < 2:
            raise InputError(f"method {self.name} needs usable training samples of two or more subjects")
        return numbers

    def location(self, sample: Sample) -> dict[str, np.ndarray]:
        return {} if self.registration == "none" else super().location(sample)

    def image(self, sample: Sample) -> np.ndarray:
        """float32 64 x 64: a photo's grey, or depth with the nose tip near 1 and 100 mm behind it 0."""
        return sample.shared(aligned_photo) if self.registration == "none" else self._resampled(sample)[0]

    def vertices(self, sample: Sample) -> np.ndarray:
        """float32 (vertex, 3) in millimetres: the face's point for each vertex of the base mesh."""
        if self.registration == "none":
            raise InputError(f"method {self.name} needs 3D scans, and cannot work with registration=none")
        return self._resampled(sample)[1]

    def stages(self, sample: Sample) -> Stages:
        if self.registration == "none":
            yield "Photo", sample.photo(1024).rgb
        else:
            yield from super().stages(sample)
        yield "Grey image" if self.registration == "none" else "Depth image", as_picture(self.image(sample))

    def aligned(self, probe: Sample, reference: Sample, rotation: float) -> Stages:
        from physid_dask.methods.pictures import overlaid

        yield (
            "Probe (red) on reference (cyan)",
            overlaid(as_picture(self.image(probe)), as_picture(self.image(reference))),
        )

    @property
    def _warped_by(self) -> tuple[int, ...]:
        return () if self.registration == "icp" else chosen(self.landmarks)

    @property
    def _registration(self) -> str:
        return self.registration

    def _resampled(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        return sample.shared(*self._resampling_step())

    def _resampling_step(self) -> tuple[Any, ...]:
        from physid_dask.methods.face.correspondence import Frame, generic_frame, resample_sample

        fitted = "base_mesh" in self.fitted
        frame = Frame(*(self.fitted[name] for name in Frame._fields)) if fitted else generic_frame()
        return resample_sample, self._registration_step(), frame.as_bytes(), self._warped_by, self.resampling


def aligned_photo(sample: Sample) -> np.ndarray:
    import cv2

    return cv2.resize(sample.photo(1024).grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA)


def as_picture(image: np.ndarray) -> np.ndarray:
    from physid_dask.methods.pictures import enlarged, stretched

    return enlarged(stretched(image).clip(0, 1), (6 * SIDE, 6 * SIDE))


def distances(metric: str, probes: Array, references: Array) -> Array:
    from physid_dask.kernels import differences

    if metric == "covariance":
        probes, references = (side - side.mean(axis=1, keepdims=True) for side in (probes, references))
    plain = {"l1": differences.l1, "l2": differences.l2, "squared": differences.squared_l2}
    return plain.get(metric, differences.cosine)(probes, references)
