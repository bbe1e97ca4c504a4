"""Dealing samples into folds, and thinning them, without ever parting a group."""

from typing import NamedTuple

import numpy as np


class Fold(NamedTuple):
    train: np.ndarray
    test: np.ndarray


def numbers_of(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def places_within(classes: np.ndarray) -> np.ndarray:
    """For each item, how many earlier ones are of its class."""
    order = np.argsort(classes, kind="stable")
    places = np.empty(len(classes), np.int64)
    places[order] = np.arange(len(classes)) - np.searchsorted(classes[order], classes[order])
    return places


def deal(classes: np.ndarray, groups: np.ndarray, folds: int) -> np.ndarray:
    """Each sample's fold. A class's groups go round the folds, in the order of their numbers."""
    _, first, group_of = np.unique(groups, return_index=True, return_inverse=True)
    return places_within(classes[first])[group_of] % folds


def finest_needed(classes: np.ndarray, *levels: np.ndarray) -> np.ndarray:
    """The first of these ever finer groupings, so long as two classes have two groups to hold out.

    Until they do, the classes that have a single group take the next one.
    """
    groups = numbers_of(levels[0])
    for level in levels[1:]:
        labels, counts = np.unique(np.unique([classes, groups], axis=1)[0], return_counts=True)
        if (counts > 1).sum() > 1:
            break
        groups = np.where(np.isin(classes, labels[counts > 1]), groups, groups.max() + 1 + numbers_of(level))
    return groups


def thin(most: int, classes: np.ndarray, *levels: np.ndarray) -> np.ndarray:
    """The indices of at most `most` samples, spread evenly over the classes and each finer level."""
    order = np.random.default_rng(0).permutation(len(classes))
    for level in (*reversed(levels), classes):
        order = order[np.argsort(places_within(level[order]), kind="stable")]
    return np.sort(order[:most])


def grouped_folds(classes: np.ndarray, groups: np.ndarray, folds: int) -> list[Fold]:
    """A class with a single group is always trained on, and never held out."""
    fold = deal(classes, groups, folds)
    fold[~np.isin(classes, classes[fold > 0])] = -1
    return [Fold(np.flatnonzero(fold != at), np.flatnonzero(fold == at)) for at in np.unique(fold[fold >= 0])]


def open_set_folds(genuine: np.ndarray, products: np.ndarray, groups: np.ndarray) -> list[Fold]:
    """Two folds that rehearse the open set: in each, half the other products are not trained on.

    Every fold trains and validates on half of the genuine groups each.
    """
    half, others = deal(products, groups, 2), np.unique(products[~genuine])
    folds = []
    for at in range(2):
        known = np.isin(products, others[at::2] if len(others) > 1 else others)
        whole = ~np.isin(products, products[half > 0])
        train = (genuine | known) & ((half != at) | whole)
        folds.append(Fold(np.flatnonzero(train), np.flatnonzero(~train)))
    return folds
