"""One sample, as a method's `extract` sees it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from physid_dask import files
from physid_dask.errors import SampleError

if TYPE_CHECKING:
    from physid_dask.samples.photo import Photo

T = TypeVar("T")


@dataclass(frozen=True)
class Sample:
    """A file and its annotations. It carries no label, unless its method names `subject` as one."""

    path: str
    annotations: Mapping[str, Any] = field(default_factory=dict)
    """The manifest's non-empty cells in the columns that the method names. Files are absolute paths."""
    _shared: dict[Hashable, Any] = field(default_factory=dict, repr=False, compare=False)

    def read(self) -> bytes:
        return files.read(self.path)

    def photo(self, longest: int | None = None) -> Photo:
        """The upright photo, shrunk if need be so that its longer side is at most `longest`."""
        from physid_dask.samples.photo import decode_photo

        try:
            return decode_photo(self.read(), longest)
        except SampleError as error:
            error.add_note(self.path)
            raise

    def shared(self, step: Callable[..., T], *arguments: Hashable) -> T:
        """`step(self, *arguments)`, computed once for all the methods of a job. Treat it as read-only."""
        key = self.step_key(step, *arguments)
        if key not in self._shared:
            try:
                self._shared[key] = step(self, *arguments)
            except SampleError as error:  # a search that fails is the longest of all
                self._shared[key] = copy.copy(error)
                raise
        if isinstance(self._shared[key], SampleError):
            raise copy.copy(self._shared[key])
        return self._shared[key]

    def step_key(self, step: Callable[..., Any], *arguments: Hashable) -> Hashable:
        return (
            step,
            arguments,
            tuple(sorted(cell for cell in self.annotations.items() if cell[0] != "subject")),
        )
