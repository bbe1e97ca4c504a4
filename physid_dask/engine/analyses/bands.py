"""Which bands of hyperspectral cubes are alike, and which tell logs apart."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from physid_dask.engine.analyses.base import Analysis, Findings, along
from physid_dask.engine.analyses.matrix import MethodShape, StoredScores, genuine_once_in
from physid_dask.engine.rows import Loaded, TemplateRows, by_chunk
from physid_dask.errors import InputError
from physid_dask.evaluation import blocks
from physid_dask.evaluation.blocks import Block
from physid_dask.evaluation.pairs import Labels
from physid_dask.store.chunks import ChunkSet
from physid_dask.store.record import family_of

if TYPE_CHECKING:
    from physid_dask.methods.log.spectral import LogSpectral

SECONDS_PER_BAND_PAIR = 1e-6


@dataclass(frozen=True)
class _Cubes:
    """A method's stored templates: all that a task needs to know."""

    method: "LogSpectral"
    chunks: ChunkSet
    positions: np.ndarray
    """Of each sample's template, by the sample's number."""

    def _load(self, positions: np.ndarray) -> Loaded:
        rows = TemplateRows.at(positions, self.chunks.size[0], lambda at: self.chunks._replace(index=(at,)))
        return rows.fetch("cpu")

    def spectral_sums(self, batch: list[np.ndarray]) -> tuple[np.ndarray | int, int]:
        """The sum of the (band, band) distances of the usable ones among some templates, and their count."""
        from physid_dask.methods.log.spectral import spectral_distances

        total, count = 0, 0
        for arrays, usable in map(self._load, batch):
            for row in np.flatnonzero(usable):
                total, count = (
                    total + spectral_distances(arrays["features"][row], arrays["valid"][row]),
                    count + 1,
                )
        return total, count

    def moments(self, labels: Labels, found: Iterator[Block]) -> np.ndarray:
        """The scores' count, sum and sum of squares, as (genuine or impostor, power, band)."""
        sums = np.zeros((2, 3, self.chunks.layout["features"].after[0]))
        for block in found:
            sides = (self._load(self.positions[side]).arrays for side in (block.probes, block.references))
            scored = ~np.isnan(block.scores)
            # A failed sample's slot is blank, and its pairs have no score.
            rows, columns = (np.flatnonzero(scored.any(axis=axis)) for axis in (1, 0))
            if not len(rows):
                continue
            probes, references = (
                {name: array[kept] for name, array in side.items()}
                for side, kept in zip(sides, (rows, columns), strict=True)
            )
            best = np.stack([np.fmin.reduce(one) for one in self.method.band_scores(probes, references)])
            part = Block(best.astype(float), block.probes[rows], block.references[columns], block.mirrored)
            genuine = genuine_once_in(part, labels).score.T
            for kind, values in enumerate((genuine, part.scores[:, blocks.are_impostors(part, labels)])):
                sums[kind] += [(~np.isnan(values)).sum(axis=1), np.nansum(values, 1), np.nansum(values**2, 1)]
        return sums


class Bands(Analysis):
    kind = "bands"

    def check_method(self, method: MethodShape) -> None:
        if not method.templates or family_of(method.name) != "log-spectral":
            raise InputError(f"{method.name} has no bands; only log-spectral does")
        super().check_method(method)

    def find(self, scores: StoredScores) -> Findings:
        cubes = _stored_cubes(scores)
        wavelengths = scores.values("templates/wavelength")
        matrix, count = _mean_matrix(cubes, scores, len(wavelengths))
        pairs, total, squares = scores.total(cubes.moments, once=True).transpose(1, 0, 2)
        with np.errstate(invalid="ignore", divide="ignore"):
            means = genuine, interclass = total / pairs
            spread = np.sqrt((squares / pairs - means**2).clip(0).mean(axis=0))
            separation = np.where(spread > 1e-6, (interclass - genuine) / spread, np.nan)
        # No camera sees below 100 nm, so these are numbers of bands.
        label = "wavelength (nm)" if wavelengths[0] >= 100 else "band"
        return Findings(
            "Bands: how alike they are, and how well each tells logs apart",
            along(
                "",
                cubes=(count, "cubes in the matrix"),
                genuine=(int(pairs[0, 0]), "genuine pairs"),
                impostor=(int(pairs[1, 0]), "impostor pairs"),
            )
            | along(
                "wavelength",
                wavelength=(wavelengths, label),
                interclass=(interclass, "mean interclass score"),
                intraclass=(genuine, "mean genuine score"),
                separation=(separation, "d'"),
            )
            | along("other_wavelength", other_wavelength=(wavelengths, label))
            | along("wavelength other_wavelength", distance=(matrix, "mean distance within a cube")),
        )


def _stored_cubes(scores: StoredScores) -> _Cubes:
    from physid_dask.methods.log.spectral import LogSpectral
    from physid_dask.methods.options import make_method

    record = scores.record
    method = make_method(LogSpectral, record.options)
    assert isinstance(method, LogSpectral)
    position = {name: index for index, name in enumerate(scores.values("templates/sample").tolist())}
    chunks = ChunkSet(
        scores.root, f"{scores.name}/templates", record.templates, (0,), (record.template_chunk,)
    )
    return _Cubes(method, chunks, np.array([position[name] for name in scores.ids.tolist()]))


def _mean_matrix(cubes: _Cubes, scores: StoredScores, bands: int) -> tuple[np.ndarray, int]:
    """Over the probes, and their count."""
    positions = cubes.positions[scores.labels.is_probe]
    units = [positions[rows] for _, rows in by_chunk(positions, cubes.chunks.size[0])]
    scores.runner.begin(f"bands of {scores.name}", len(positions), "samples")
    seconds = SECONDS_PER_BAND_PAIR * bands**2 * len(positions)
    total, count = np.zeros((bands, bands)), 0
    for _, (part, added) in scores.runner.map(
        cubes.spectral_sums, units, list(map(len, units)), seconds=seconds
    ):
        total, count = total + part, count + added
    return total / (count or np.nan), count
