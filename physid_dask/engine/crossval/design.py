"""An experiment's photos, labels and splits, all settled before any feature is extracted."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from physid_dask.digest import digest
from physid_dask.engine.gallery import Selection, text_bytes
from physid_dask.engine.inputs import identical_samples
from physid_dask.errors import InputError, SampleError, equalities, some_of
from physid_dask.learning.openset import Classifier
from physid_dask.learning.protocols import EVEN_TRAIN, OPEN_SET, UNUSED, Column, Photos, Protocol, make_splits
from physid_dask.methods.texture.base import TextureFeature
from physid_dask.samples.manifest import Manifest
from physid_dask.samples.sample import Sample
from physid_dask.samples.table import TEXT, distinct

VERSION = 2
"""Raise it whenever the folds' results change."""
ALL = "all"
"""The one modality or sensor of a manifest without that column."""
COPIES_NOTICE = "Of identical photos only one is used: "


@dataclass(frozen=True)
class Experiment:
    """A job's settings, with all their names looked up. They are described in docs/packaging.md."""

    root: str
    name: str
    manifest: Manifest
    features: list[TextureFeature]
    classifiers: list[Classifier]
    protocol: Protocol
    train: Selection
    test: Selection
    label: str
    instance: str | None
    target: list[str]
    known: int
    per_instance: int
    training_patches: int
    pool_sensors: bool

    @property
    def is_open_set(self) -> bool:
        return self.protocol in OPEN_SET

    @property
    def settings(self) -> dict[str, Any]:
        """Those that all its features share."""
        open_set = ("target", "known") if self.is_open_set else ()
        names = ("train", "test", "label", "instance", *open_set, "per_instance", "training_patches")
        return {name: getattr(self, name) for name in (*names, "pool_sensors")}


class Design:
    """Photos are in an order of their own, so that nothing depends on that of the manifest's rows."""

    def __init__(self, experiment: Experiment, contents: np.ndarray) -> None:
        """`contents` has a digest of each row's file."""
        self.experiment, manifest = experiment, experiment.manifest
        self.notices: list[str] = []
        labels, subjects = texts(manifest, experiment.label), texts(manifest, "subject")
        instances = package_names(manifest, experiment.instance)
        makers = texts(manifest, "manufacturer", "")
        columns = {
            "modalities": filled(manifest, "modality"),
            "sensors": np.full(len(manifest), ALL, TEXT)
            if experiment.pool_sensors
            else filled(manifest, "sensor"),
            "classes": labels,
            "packages": np.where(instances == "", subjects, subjects + " / " + instances),
            "manufacturers": np.where(makers == "", labels, makers),
        }
        numbered = {name: distinct(column) for name, column in columns.items()}
        ids = manifest.column("id")
        self.rows = np.lexsort([distinct(ids)[1], *(n for _, n in reversed(numbered.values()))])
        """The manifest's row of each photo."""
        trainable, testable = self._sides(labels, contents, numbered["modalities"][1])
        self.photos = Photos(
            ids[self.rows],
            **{
                name: Column(inverse[self.rows], names.tolist())
                for name, (names, inverse) in numbered.items()
            },
            trainable=trainable[self.rows],
            testable=testable[self.rows],
            has_packages=bool((instances != "").any()),
        )
        self._contents, classes = contents[self.rows], self.photos.classes.names
        if strangers := [name for name in experiment.target if name not in classes]:
            raise InputError(
                f"--target {strangers[0]} is no {experiment.label}: there are {some_of(classes)}"
            )
        targets = sorted({classes.index(name) for name in experiment.target})
        self.splits, notices = make_splits(self.photos, experiment.protocol, targets, experiment.known)
        self.notices += notices
        self.roles = np.array([split.roles for split in self.splits])
        self.used = (self.roles != UNUSED).any(axis=0)
        if halved := self.photos.ids[(self.roles == EVEN_TRAIN).any(axis=0)].tolist():
            self.notices.append(
                "These photos are their product's only one, so half of their patches train and half test, "
                f"which flatters the rates: {some_of(halved, 3)}"
            )
        if unused := self.photos.ids[~self.used].tolist():
            self.notices.append(
                f"{len(unused):,} of {len(manifest):,} photos are in no fold: {some_of(unused, 3)}"
            )

    def _sides(
        self, labels: np.ndarray, contents: np.ndarray, modalities: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Which rows may train and which may test. One selection leaves the rest to the other side."""
        manifest, train, test = self.experiment.manifest, self.experiment.train, self.experiment.test
        trainable = manifest.select(train, "--train") if train else np.ones(len(manifest), bool)
        testable = manifest.select(test, "--test") if test else ~trainable if train else trainable
        if test and not train:
            trainable = ~testable
        if not (trainable.any() and testable.any()):
            raise InputError(f"--{'train' if train else 'test'} selects every photo, and leaves none")
        wanted = trainable | testable
        if unlabelled := int((wanted & (labels == "")).sum()):
            self.notices.append(f"{unlabelled:,} photos have no {self.experiment.label}, and are left out.")
        # Copies of a file could fall on both sides. One that may train is kept before one that may not.
        order = self.rows[np.argsort(~trainable[self.rows], kind="stable")]
        order = order[(wanted & (labels != ""))[order]]
        originals, self.duplicates = without_copies(manifest, order, contents, modalities[order])
        kept = np.isin(np.arange(len(manifest)), originals)
        if self.duplicates:
            self.notices.append(COPIES_NOTICE + (groups := equalities(self.duplicates)))
            if not (testable & kept).any():
                raise InputError(f"every photo to test is a copy of one to train on: {groups}")
        return trainable & kept, testable & kept

    @cached_property
    def key(self) -> str:
        """Of all that a fold's outcome depends on, apart from its feature and its classifier."""
        photos, experiment = self.photos, self.experiment
        return digest(
            [VERSION, experiment.per_instance, experiment.training_patches, photos.has_packages],
            [split[:-1] for split in self.splits],
            self.roles,
            text_bytes(photos.ids),
            self._contents,
            *(one.numbers for one in (photos.classes, photos.packages, photos.modalities, photos.sensors)),
        )


def _is_photo(path: str) -> bool:
    try:
        Sample(path).photo(256)
    except SampleError:
        return False
    return True


def without_copies(
    manifest: Manifest, rows: np.ndarray, contents: np.ndarray, modalities: np.ndarray
) -> tuple[np.ndarray, list[list[str]]]:
    """The first of `rows` with each file in each of their `modalities`, and the groups of identical ids.

    Empty files or blank frames are no copies: each is a capture that failed, and counts as one.
    """
    assert manifest.paths
    files = np.char.add(contents[rows], modalities.astype("S"))
    _, first, group, counts = np.unique(files, True, True, True)
    lost = [one for one in np.flatnonzero(counts > 1) if not _is_photo(manifest.paths[rows[first[one]]])]
    files = np.where(np.isin(group, lost), rows.astype("S"), files)
    first = np.unique(files, return_index=True)[1]
    return rows[first], identical_samples([manifest.ids[row] for row in rows], files)


def filled(manifest: Manifest, name: str) -> np.ndarray:
    """A column that may be absent, but has no gaps: a photo without a value would form a group of its own."""
    column = texts(manifest, name, ALL)
    if (empty := column == "").all():
        return np.full(len(manifest), ALL, TEXT)
    if empty.any():
        raise InputError(
            f"{manifest.source}: the {name} of {some_of(manifest.column('id')[empty].tolist())} is empty"
        )
    return column


def package_names(manifest: Manifest, name: str | None = None) -> np.ndarray:
    """A product names the package of all its photos or of none. A gap could put one on both sides."""
    column, subjects = texts(manifest, name or "instance", None if name else ""), manifest.column("subject")
    named = set(subjects[column != ""].tolist())
    if gaps := [manifest.ids[row] for row in np.flatnonzero(column == "") if subjects[row] in named]:
        raise InputError(f"{manifest.source}: the {name or 'instance'} of {some_of(gaps)} is empty")
    return column


def texts(manifest: Manifest, name: str, default: str | None = None) -> np.ndarray:
    """A column as text. With a default, it may be absent."""
    if default is not None and name not in manifest.columns:
        return np.full(len(manifest), default, TEXT)
    column = manifest.column(name)
    if column.dtype.kind == "f":
        return np.array(
            ["" if cell != cell else str(cell).removesuffix(".0") for cell in column.tolist()], TEXT
        )
    return column.astype(TEXT)
