"""What every kind of analysis has in common."""

from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from physid_dask.engine.analyses.matrix import MethodShape, StoredScores
from physid_dask.samples.manifest import Manifest
from physid_dask.store.record import Record


def _listed(value: Any) -> Any:
    """A list, from the `A,B` of the command line too."""
    return value.split(",") if isinstance(value, str) else np.atleast_1d(value).tolist()


Listed = BeforeValidator(_listed)
Selection = str | dict[str, Any] | None
Seed = Annotated[int, Field(ge=0)]


class Findings(NamedTuple):
    title: str
    variables: dict[str, tuple[tuple[str, ...], Any, str]]
    """Dimensions, values and long name. A variable named as its dimension is that coordinate."""


def along(dimensions: str, **variables: tuple[Any, str]) -> dict[str, tuple[tuple[str, ...], Any, str]]:
    """Variables with the same dimensions, which are separated by spaces. None becomes NaN."""

    def array(values: Any) -> np.ndarray:
        values = np.asarray(values)
        return np.asarray(values, float) if values.dtype == object else values

    return {
        name: (tuple(dimensions.split()), array(values), long_name)
        for name, (values, long_name) in variables.items()
    }


def mean_of(values: np.ndarray) -> float:
    """Of those that are not NaN."""
    given = values[~np.isnan(values)]
    return float(given.mean(dtype=float)) if len(given) else np.nan


class Analysis(BaseModel):
    """Each kind and option is described in docs/analyses.md."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    kind: ClassVar[str]
    needs: ClassVar[str] = "best"
    """The stored array that it reads."""

    probes: Selection = None
    references: Selection = None

    @property
    def default_name(self) -> str:
        return self.kind

    def selections(self) -> dict[str, Selection]:
        """By option."""
        return {"probes": self.probes, "references": self.references}

    def columns(self) -> list[str]:
        """The columns of the manifest that it reads."""
        return [column for selection in self.selections().values() for column in _columns_of(selection)]

    def other_methods(self) -> list[str]:
        return []

    def settings(self, record: Record) -> dict[str, Any]:
        """All that its results depend on, besides its own method's scores and labels."""
        others = [record.methods[name].metrics_key for name in self.other_methods() if name in record.methods]
        return {"kind": self.kind, **self.model_dump(mode="json"), **({"inputs": others} if others else {})}

    def check_method(self, method: MethodShape) -> None:
        """Refuse a method that it cannot run on. A job asks before it computes any score."""
        method.require(self.needs)

    def check_samples(self, samples: Manifest) -> None:
        """Raise now what `run` would raise about these samples, whatever their scores."""
        for option, selection in self.selections().items():
            if selection:
                samples.select(selection, option)

    def run(self, scores: StoredScores) -> Findings:
        self.check_method(scores.shape)
        probes, references = (
            scores.samples.select(selection, option) if selection else True
            for selection, option in ((self.probes, "probes"), (self.references, "references"))
        )
        found = self.find(scores.among(probes, references))
        chosen = [f"{role} {getattr(self, role)}" for role in ("probes", "references") if getattr(self, role)]
        return found._replace(title="; ".join([found.title, *chosen]))

    def find(self, scores: StoredScores) -> Findings:
        raise NotImplementedError


def _columns_of(selection: Selection) -> list[str]:
    return [selection.partition("=")[0]] if isinstance(selection, str) else list(selection or ())
