"""The embedded hidden Markov model (Nefian and Hayes, 1999)."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from physid_dask.errors import SampleError
from physid_dask.kernels.devices import Array
from physid_dask.methods.base import Stages, Templates
from physid_dask.methods.face.recogniser import Recogniser, as_picture
from physid_dask.samples.sample import Sample


class FaceEhmm(Recogniser):
    """Faces by how well a probe's windows fit each reference's embedded hidden Markov model."""

    name = "face-ehmm"
    optional_fit = True
    block_size = 256
    dimensions: ClassVar = {
        **Recogniser.dimensions,
        "observations": ("row", "column", "feature"),
        "model": ("state", "term"),
        "row_costs": ("super_state",),
    }

    def extract(self, sample: Sample) -> Mapping[str, Any]:
        from physid_dask.kernels.embedded_hmm import path_costs
        from physid_dask.methods.face.hmm_training import train

        observations = self._observations(sample)
        model = train(observations)
        arrays = {"observations": observations, "model": model.terms, "row_costs": model.row_costs}
        template = {name: values.astype(np.float32) for name, values in arrays.items()}
        own_cost = path_costs(*(values[None] for values in template.values()))[0, 0]
        return {**template, "own_cost": own_cost, **self.location(sample)}

    def compare(self, probes: Templates, references: Templates) -> Array:
        from physid_dask.kernels.embedded_hmm import SIDE, path_costs

        costs = path_costs(probes["observations"], references["model"], references["row_costs"])
        # A busy image is unlikely under every model, which would rule out one threshold for all probes.
        return (costs - probes["own_cost"][:, None]) / SIDE**2

    def stages(self, sample: Sample) -> Stages:
        yield from super().stages(sample)
        yield "The states of its own model", self._segmented(sample, sample)

    def aligned(self, probe: Sample, reference: Sample, rotation: float) -> Stages:
        yield "The reference's states", self._segmented(reference, reference)
        yield "The probe's best path through them", self._segmented(probe, reference)

    def _observations(self, sample: Sample) -> np.ndarray:
        from physid_dask.methods.face.hmm_training import observe

        observations = observe(self.image(sample))
        if observations.std(axis=(0, 1)).max() < 1e-4:
            raise SampleError("the image is the same all over")
        return observations

    def _segmented(self, sample: Sample, modelled: Sample) -> np.ndarray:
        from physid_dask.methods.face.hmm_training import STEP, WINDOW, align, train
        from physid_dask.methods.pictures import marked

        path = align(self._observations(sample), train(self._observations(modelled)))
        states = np.pad(path, (WINDOW - STEP) // 2 // STEP, "edge")
        picture = as_picture(self.image(sample))
        cell = len(picture) // len(states)
        states = states.repeat(cell, axis=0).repeat(cell, axis=1)
        return marked(picture, [states == state for state in np.unique(states)])
