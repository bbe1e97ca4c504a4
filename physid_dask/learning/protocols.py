"""The outer folds of each protocol: which photos train, and which test."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from physid_dask.digest import digest
from physid_dask.errors import InputError, some_of
from physid_dask.learning.splits import places_within

Protocol = Literal["split", "closed", "class", "package"]
OPEN_SET = ("class", "package")
ROLES = ("unused", "train", "test", "test_unknown", "even_patches_train", "odd_patches_train")
UNUSED, TRAIN, TEST, UNKNOWN, EVEN_TRAIN, ODD_TRAIN = range(len(ROLES))
EVERY_CLASS = -1
FEWEST_PRODUCTS, FEWEST_PACKAGES = 3, 3
MOST_CELLS = 200_000_000


class Column(NamedTuple):
    numbers: np.ndarray
    """For each photo, an index into `names`."""
    names: list[str]


@dataclass(frozen=True)
class Photos:
    ids: np.ndarray
    classes: Column
    packages: Column
    manufacturers: Column
    modalities: Column
    sensors: Column
    trainable: np.ndarray
    testable: np.ndarray
    has_packages: bool
    """Whether the manifest tells packages apart. If not, a subject's photos count as one package."""

    def packages_of(self, chosen: np.ndarray) -> np.ndarray:
        return np.unique(self.packages.numbers[chosen])

    def in_packages(self, packages: np.ndarray) -> np.ndarray:
        return np.isin(self.packages.numbers, packages)

    def tally(self, classes: list[int]) -> str:
        """Names with the most packages that they have in one modality and sensor, for a message."""
        used, cells = (
            self.trainable | self.testable,
            self.modalities.numbers * len(self.sensors.names) + self.sensors.numbers,
        )
        counts = [
            max(
                len(self.packages_of(used & (self.classes.numbers == one) & (cells == cell)))
                for cell in np.unique(cells)
            )
            for one in classes[:10]
        ]
        named = [
            f"{self.classes.names[one]} has {count}" for one, count in zip(classes, counts, strict=False)
        ]
        return some_of(named + [""] * (len(classes) - len(named)), 10)


class Split(NamedTuple):
    target: int
    modality: int
    sensor: int
    """The one that is trained on."""
    fold: int
    roles: np.ndarray
    """For each photo."""


def sides(roles: np.ndarray, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which patches train and which test, given their photos' roles and their places in those photos."""
    train = (roles == TRAIN) | (roles == EVEN_TRAIN + slots % 2)
    return train, (roles != UNUSED) & ~train


def shuffled_order(names: list[str], salt: str = "") -> np.ndarray:
    """A rank for each name by its hash, since neighbouring names often share a batch."""
    return np.argsort(np.argsort([digest(salt, name) for name in names]))


def make_splits(
    photos: Photos, protocol: Protocol, targets: list[int], known: int
) -> tuple[list[Split], list[str]]:
    """The splits, and what the user should know of them. With no `targets`, all that can be are taken."""
    is_open, splits = protocol in OPEN_SET, []
    present = np.unique(photos.classes.numbers[photos.trainable | photos.testable]).tolist()
    _check(photos, protocol, present)
    for split in (
        _open_set(photos, protocol, targets or present, known) if is_open else _closed_set(photos, protocol)
    ):
        splits.append(split)
        if len(splits) * len(photos.ids) > MOST_CELLS:
            raise InputError(
                f"{len(photos.ids):,} photos in more than {len(splits):,} folds are too many: "
                "narrow the job with --target, --train or --test"
            )
    judged = {split.target for split in splits}
    if not is_open:
        tested = np.any([split.roles == TEST for split in splits] or [False], axis=0) & photos.testable
        judged = set(photos.classes.numbers[tested].tolist())
    wanted = targets or np.unique(photos.classes.numbers[photos.testable]).tolist()
    if not (left_out := [one for one in wanted if one not in judged]):
        return splits, []
    lack = _lack(photos, protocol, left_out)
    if targets or protocol == "split" or len(judged) < (1 if is_open else 2):
        raise InputError(lack)
    return splits, [f"{lack}. These serve only as {'negatives' if is_open else 'training classes'}."]


def _lack(photos: Photos, protocol: Protocol, classes: list[int]) -> str:
    names = some_of([photos.classes.names[one] for one in classes], 10)
    if protocol == "split":
        return f"--test selects {names}, but --train selects no photo of them in the same modality"
    if protocol == "class":
        return f"protocol class needs photos of a target to train on and to test, but {names} lack them"
    needed = f"{FEWEST_PACKAGES} packages of a target" if protocol == "package" else "2 packages of a class"
    advice = (
        "" if photos.has_packages else " (no column names the packages: add `instance`, or use --instance)"
    )
    return f"protocol {protocol} needs {needed} in one modality and sensor: {photos.tally(classes)}{advice}"


def _check(photos: Photos, protocol: Protocol, present: list[int]) -> None:
    fewest, noun = (FEWEST_PRODUCTS, "products") if protocol in OPEN_SET else (2, "classes")
    trained = np.unique(photos.classes.numbers[photos.trainable]).tolist()
    for classes, needed, use in ((present, fewest, ""), (trained, 2, " to train on")):
        if len(classes) < needed:
            names = some_of([photos.classes.names[one] for one in classes])
            raise InputError(
                f"protocol {protocol} needs {needed} {noun}{use}, but has only {names or 'none'}"
            )
    if protocol == "split":
        if (both := photos.trainable & photos.testable).any():
            raise InputError(f"--train and --test both select {some_of(photos.ids[both].tolist())}")
        shared = np.intersect1d(photos.packages_of(photos.trainable), photos.packages_of(photos.testable))
        if photos.has_packages and len(shared):
            raise InputError(
                f"--train and --test share the packages {some_of([photos.packages.names[n] for n in shared])}"
                ". Select different ones, or use --protocol closed, which holds each out in turn"
            )
    if protocol == "package":
        used = photos.trainable | photos.testable
        pairs = np.unique([photos.packages.numbers[used], photos.classes.numbers[used]], axis=1)
        if len(mixed := pairs[0, 1:][np.diff(pairs[0]) == 0]):
            raise InputError(f"package {photos.packages.names[mixed[0]]} has photos with different labels")


def _by_sensor(photos: Photos) -> Iterator[tuple[int, np.ndarray]]:
    for sensor in np.unique(photos.sensors.numbers[photos.trainable]).tolist():
        yield sensor, photos.trainable & (photos.sensors.numbers == sensor)


def _held_out(photos: Photos, trainable: np.ndarray, testable: np.ndarray) -> list[np.ndarray]:
    """Each package that could be on both sides by itself; then all that are only ever tested."""
    trained, tested = photos.packages_of(trainable), photos.packages_of(testable)
    groups = [*np.intersect1d(trained, tested)[:, None], np.setdiff1d(tested, trained)]
    return [photos.in_packages(group) for group in groups if len(group)]


def _by_modality(photos: Photos, roles: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Each modality's roles, and which of its photos are trained on."""
    for modality in range(len(photos.modalities.names)):
        own = np.where(photos.modalities.numbers == modality, roles, UNUSED).astype(np.int8)
        trained = np.isin(own, (TRAIN, EVEN_TRAIN, ODD_TRAIN))
        own[(own == TEST) & ~np.isin(photos.classes.numbers, photos.classes.numbers[trained])] = UNKNOWN
        yield modality, own, trained


def _closed_set(photos: Photos, protocol: Protocol) -> Iterator[Split]:
    for sensor, trainable in _by_sensor(photos):
        folds = [photos.testable] if protocol == "split" else _held_out(photos, trainable, photos.testable)
        for fold, held in enumerate(folds):
            roles = TRAIN * (trainable & ~held) + TEST * (photos.testable & held)
            for modality, own, trained in _by_modality(photos, roles):
                own[own == UNKNOWN] = UNUSED
                if (own == TEST).any() and len(np.unique(photos.classes.numbers[trained])) > 1:
                    yield Split(EVERY_CLASS, modality, sensor, fold, own)


def _open_set(photos: Photos, protocol: Protocol, targets: list[int], known: int) -> Iterator[Split]:
    classes, folds = photos.classes.numbers, _package_folds if protocol == "package" else _class_folds
    for sensor, trainable in _by_sensor(photos):
        for target in targets:
            if not (trainable & (own := classes == target)).any():
                continue
            others = np.isin(classes, _known_negatives(photos, target, trainable, known))
            for fold, roles in enumerate(folds(photos, own, trainable & (own | others))):
                for modality, part, trained in _by_modality(photos, roles):
                    packages = len(photos.packages_of(trained & own))
                    enough = packages >= (FEWEST_PACKAGES - 1 if protocol == "package" else 1)
                    if enough and (trained & others).any() and (own & (part > TRAIN)).any():
                        yield Split(target, modality, sensor, fold, part)


def _known_negatives(photos: Photos, target: int, trainable: np.ndarray, most: int) -> np.ndarray:
    """Products of other manufacturers, as many different ones as can be. A third of all stay unknown."""
    classes, makers, name = photos.classes.numbers, photos.manufacturers.numbers, photos.classes.names[target]
    rivals = trainable & ~np.isin(makers, makers[classes == target])
    candidates, first = np.unique(classes[rivals], return_index=True)
    if not len(candidates):
        maker = photos.manufacturers.names[makers[classes == target][0]]
        raise InputError(
            f"the known negatives of {name} need 1 product of another manufacturer than {maker}, "
            "but there is none to train on"
        )
    order = np.argsort(shuffled_order([photos.classes.names[one] for one in candidates], name))
    turn = places_within(makers[rivals][first][order])
    seen = np.unique([classes[rivals], photos.modalities.numbers[rivals]], axis=1)[0]
    ranked = candidates[order][np.lexsort([turn, -np.bincount(seen)[candidates[order]]])]
    others = len(np.unique(classes[photos.trainable | photos.testable])) - 1
    return ranked[: min(most, others - max(1, others // 3))]


def _package_folds(photos: Photos, own: np.ndarray, trainable: np.ndarray) -> Iterator[np.ndarray]:
    """Leave one of the target's packages out. The known negatives' packages take turns, half by half."""
    packages = photos.packages.numbers
    shared = np.intersect1d(photos.packages_of(trainable & ~own), photos.packages_of(photos.testable))
    product = np.zeros(len(photos.packages.names), np.int64)
    product[packages[trainable]] = photos.classes.numbers[trainable]
    half = places_within(product[shared]) % 2
    can_spare = np.isin(product[shared], product[shared][half == 1])
    for fold, held in enumerate(_held_out(photos, trainable & own, photos.testable & own)):
        train = trainable & ~held & ~photos.in_packages(shared[can_spare & (half != fold % 2)])
        test = photos.testable & ~photos.in_packages(packages[train]) & (held | ~own)
        yield TRAIN * train + TEST * test


def _class_folds(photos: Photos, own: np.ndarray, trainable: np.ndarray) -> Iterator[np.ndarray]:
    """Halve each product by its photos, which then share no pixel, or if it has one by its patches."""
    shared = np.flatnonzero(trainable & photos.testable)
    cell = (photos.classes.numbers * len(photos.modalities.names) + photos.modalities.numbers)[shared]
    whole = np.bincount(cell)[cell] > 1
    for fold in range(2 if len(shared) else 1):
        roles, half = np.where(trainable, TRAIN, TEST * photos.testable), (places_within(cell) + fold) % 2
        roles[shared] = np.where(whole, TRAIN, EVEN_TRAIN) + half
        yield roles
