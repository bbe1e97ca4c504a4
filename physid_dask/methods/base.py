"""What every method is: typed options, an optional fit, `extract` and `compare`."""

import inspect
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, PrivateAttr

from physid_dask.digest import digest
from physid_dask.errors import InputError
from physid_dask.kernels.devices import Array
from physid_dask.kernels.turns import Best, best_turn
from physid_dask.methods.origin import made_with
from physid_dask.samples.formats import PHOTO_SUFFIXES
from physid_dask.samples.sample import Sample

Templates = Mapping[str, Array]
"""Named arrays. In a block of templates, the first axis of each runs over the samples."""
Stages = Iterator[tuple[str, np.ndarray]]
"""Titled pictures: grey or RGB, as uint8, as booleans, or as floats from 0 to 1."""


def is_ours(cls: type) -> bool:
    return cls.__module__.startswith("physid_dask.")


class Comparer(BaseModel, ABC):
    """The half of a method that scores templates. Its fields are the method's options."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)

    name: ClassVar[str]
    """The method's group in the store. The class's name unless it sets one."""
    version: ClassVar[int] = 1
    """Raise it whenever templates or scores change, so that stored ones are computed again."""
    earlier_versions: ClassVar[tuple[int, ...]] = ()
    """Of a built-in method without a fit: those whose stored templates it still scores as they did."""
    symmetric: ClassVar[bool] = False
    """Whether swapping probe and reference only reverses the rotation, so one triangle suffices."""
    gpu: ClassVar[bool] = False
    """Whether `compare` also takes CuPy arrays."""
    block_size: ClassVar[int] = 128
    """The most samples on each side of one call to `compare`."""
    seconds_a_template: ClassVar[float] = 0.1
    """Of a built-in method, roughly. It decides whether a job is worth worker processes."""
    compare_options: ClassVar[tuple[str, ...]] = ()
    """Options that only `compare` reads, so that changing them keeps the templates."""
    dimensions: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """Names for the axes of one sample's template arrays."""
    source_digest: ClassVar[str] = ""
    """Of the module that defines a user's class, as it was when imported."""
    made_with: ClassVar[str] = ""
    """Of the values that a function gave such a class, as they were then."""

    _fitted: dict[str, np.ndarray] = PrivateAttr(default_factory=dict)
    _swept: tuple[str, ...] = PrivateAttr(())

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        cls.name = vars(cls).get("name", cls.__name__)
        cls.source_digest = cls.made_with = ""
        if not is_ours(cls):
            with suppress(OSError, TypeError, KeyError):  # typed at a prompt or in a notebook
                module = sys.modules[cls.__module__]
                functions = (member for member in vars(cls).values() if inspect.isfunction(member))
                origins = {
                    function.__code__.co_filename
                    for function in functions
                    if function.__module__ == cls.__module__
                }
                if origins <= {inspect.getfile(module)}:
                    cls.source_digest = digest(inspect.getsource(module))
                    cls.made_with = made_with(cls)

    @property
    def fitted(self) -> Mapping[str, np.ndarray]:
        """What `fit` returned."""
        return self._fitted

    def with_fit(self, fitted: Mapping[str, np.ndarray]) -> Self:
        method = self.model_copy()
        method._fitted = dict(fitted)
        return method

    def as_variant(self, swept: Sequence[str]) -> Self:
        method = self.model_copy()
        method._swept = tuple(swept)
        return method

    @property
    def swept(self) -> tuple[str, ...]:
        """The options in which this variant differs from the others of its sweep."""
        return self._swept

    @property
    def label(self) -> str:
        """The name in the store: `codes`, or for a sweep's variant `codes@shifts=8`."""
        # Only what is safe in a file name on every system.
        values = (re.sub(r"[^\w.+-]+", "_", str(getattr(self, option))).strip("_.") for option in self._swept)
        return self.name + "".join(
            f"@{option}={value}" for option, value in zip(self._swept, values, strict=True)
        )

    def coordinates(self, shapes: Mapping[str, tuple[int, ...]]) -> Mapping[str, Sequence[Any]]:
        """Labels for some of the `dimensions`, given the shapes of one template."""
        return {}

    def rotations(self, shapes: Mapping[str, tuple[int, ...]]) -> np.ndarray:
        """The turns that `compare` tries, in ascending order, given the shapes of one template."""
        return np.zeros(1)

    @property
    def rotation_units(self) -> str:
        return "degrees"

    @abstractmethod
    def compare(self, probes: Templates, references: Templates) -> Array:
        """Distances as (rotation, probe, reference), or as (probe, reference) without rotations."""

    def best(self, probes: Templates, references: Templates, rotations: np.ndarray) -> Best:
        """The minimum of `compare` over rotations. Override it to avoid holding them all."""
        return best_turn(self.checked_compare(probes, references, len(rotations)), rotations)

    def checked_compare(self, probes: Templates, references: Templates, rotations: int) -> Array:
        """`compare` as float32 (rotation, probe, reference), whichever form it returned."""
        scores = self.compare(probes, references)
        wanted = (rotations, *(len(next(iter(block.values()))) for block in (probes, references)))
        shape = getattr(scores, "shape", None)
        if shape != wanted and (rotations, *(shape or ())) != (1, *wanted[1:]):
            raise InputError(f"{self.name}.compare returned shape {shape}, not an array of shape {wanted}")
        return scores.astype(np.float32, copy=False).reshape(wanted)


class Method(Comparer):
    """A method that reads each sample from its own file."""

    annotations: ClassVar[tuple[str, ...]] = ()
    """The manifest columns that `extract` may read. A template is recomputed when one changes."""
    optional_fit: ClassVar[bool] = False
    """Whether it also works without training samples, and so with nothing in `fitted`."""

    @property
    def needs_fit(self) -> bool:
        """Whether, with these options, it learns from training samples."""
        return type(self).fit is not Method.fit

    @property
    def suffixes(self) -> frozenset[str]:
        """The types of file that it reads."""
        return PHOTO_SUFFIXES

    def groundwork(self) -> "Method | None":
        """A method that is fitted first, and once for all that name it.

        `training_steps` and `fit` then find its arrays in `self.fitted`.
        """
        return None

    def training_steps(self) -> list[tuple[Any, ...]]:
        """The arguments of the calls to `Sample.shared` that `fit` makes for every sample.

        They are run in parallel first, and once for all the methods of a job.
        """
        return []

    def fit(self, samples: Sequence[Sample], subjects: Sequence[str]) -> Mapping[str, np.ndarray]:
        """Learn from the training samples. The arrays are stored, and come back as `self.fitted`."""
        return {}

    @abstractmethod
    def extract(self, sample: Sample) -> Mapping[str, Any]:
        """One sample's named numeric arrays, of fixed shape. Raise `SampleError` if there are none."""

    def stages(self, sample: Sample) -> Stages:
        """What `physid inspect` draws. If a stage fails, it shows the earlier ones and the reason."""
        yield "Photo", sample.photo(1024).rgb

    def aligned(self, probe: Sample, reference: Sample, rotation: float) -> Stages:
        """What `physid inspect` draws for a pair, given its best rotation."""
        yield from ()


class ArrayMethod(Comparer):
    """A method whose templates were computed elsewhere, one array row for each manifest row."""

    file_options: ClassVar[tuple[str, ...]] = ("file", "mask")
    """Options that name files: their content, not their name, decides what is reused."""

    @abstractmethod
    def check(self, arrays: Mapping[str, Any]) -> None:
        """Raise `InputError` unless the arrays, named by their options, have a fitting shape and type."""

    @abstractmethod
    def convert(self, rows: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Some rows of those arrays as a block of templates."""

    def failures(self, rows: Mapping[str, np.ndarray]) -> np.ndarray:
        """Why each of those rows cannot be used; empty where it can."""
        return np.full(len(rows["file"]), "")
