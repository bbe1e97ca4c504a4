"""All that is learnt from a set of training patches: the encoder, the scaling, the SVM and its threshold.

A fold of a cross-validation and a model for use are both made here, and see nothing but their patches.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, Literal, NamedTuple, Protocol

import numpy as np

from physid_dask.learning.multiclass import fit_classes
from physid_dask.learning.openset import Classifier, Trained, fit_target
from physid_dask.learning.splits import finest_needed, places_within, thin
from physid_dask.learning.svm import Model

Arrays = Mapping[str, np.ndarray]
TRAINING_PATCHES = 3000
MOST_VECTORS, MOST_VECTOR_BYTES = 6000, 256 * 2**20
"""Of one training set, with its views. They bound a worker's memory."""
FEWEST_OTHERS = 240
"""The other products get as many patches as the target, as in the papers, but no fewer than this."""
PATCHES_AT_ONCE = 128


class Encoder(Protocol):
    """What training needs of a texture feature."""

    distance: ClassVar[Literal["euclidean", "jaccard"]]
    standardise: ClassVar[bool]
    learning_patches: ClassVar[int]

    @property
    def views(self) -> int: ...
    @property
    def learns(self) -> bool: ...
    def learn(self, patches: Arrays) -> dict[str, np.ndarray]: ...
    def encode(self, patches: Arrays, learnt: Arrays) -> np.ndarray: ...
    def augment(self, patches: Arrays, learnt: Arrays) -> np.ndarray: ...


class Examples(NamedTuple):
    """Training patches. Each has the number of its class, of its package and of its photo."""

    classes: np.ndarray
    packages: np.ndarray
    photos: np.ndarray
    read: Callable[[np.ndarray], Arrays]
    """The described patches at these ascending indices."""

    def spread(self, most: int, among: np.ndarray) -> np.ndarray:
        return among[thin(most, self.classes[among], self.packages[among], self.photos[among])]


def train_target(
    feature: Encoder,
    examples: Examples,
    target: int,
    classifiers: Sequence[Classifier],
    most: int = TRAINING_PATCHES,
    learnt: Model | None = None,
) -> tuple[Model, dict[Classifier, Trained]]:
    """What the feature learnt, and each classifier of the target against the rest.

    Both sides need two patches. `held_out` counts among the examples. To judge new patches:
    `openset.probability(model, feature.encode(patches, learnt)) >= model["threshold"]`.
    """
    learnt = learn_encoder(feature, examples) if learnt is None else learnt
    most = _affordable(feature, examples, learnt, most)
    own, others = (np.flatnonzero((examples.classes == target) == side) for side in (True, False))
    chosen = map(examples.spread, shares_of(len(own), len(others), most), (own, others))
    vectors, patches = _vectors(feature, learnt, examples, np.union1d(*chosen))
    classes, trained = examples.classes[patches], {}
    levels = [examples.packages[patches], examples.photos[patches], patches]
    if np.ptp(levels[0][classes == target]) == 0:
        del levels[0]  # no new package of the target can be rehearsed, so only seen ones are asked about
    groups, unaltered = finest_needed(classes == target, *levels), places_within(patches) == 0
    for classifier in classifiers:
        # With no negatives to hold it in, a one-class machine would spread over all that lies between views.
        rows = slice(None, None, 1 + feature.views if classifier == "one-class" else 1)
        model, held_out, chances = fit_target(
            vectors[rows],
            classes[rows] == target,
            classes[rows],
            groups[rows],
            classifier,
            unaltered=unaltered[rows],
            standardise=feature.standardise,
            jaccard=feature.distance == "jaccard",
        )
        trained[classifier] = Trained(model, patches[rows][held_out], chances)
    return learnt, trained


def train_classes(
    feature: Encoder,
    examples: Examples,
    kernels: Sequence[Literal["linear", "rbf"]],
    most: int = TRAINING_PATCHES,
) -> tuple[Model, dict[str, Model]]:
    """What the feature learnt, and for each kernel a model whose `classes` label its scores' columns."""
    learnt = learn_encoder(feature, examples)
    most = _affordable(feature, examples, learnt, most)
    chosen = examples.spread(max(most, len(np.unique(examples.classes))), np.arange(len(examples.classes)))
    vectors, patches = _vectors(feature, learnt, examples, chosen)
    classes, labels = np.unique(examples.classes[patches], return_inverse=True)
    groups = finest_needed(labels, examples.packages[patches], examples.photos[patches], patches)
    scaling = {"standardise": feature.standardise, "jaccard": feature.distance == "jaccard"}
    return learnt, {
        kernel: fit_classes(vectors, labels, groups, kernel=kernel, **scaling) | {"classes": classes}
        for kernel in kernels
    }


def learn_encoder(feature: Encoder, examples: Examples) -> Model:
    if not feature.learns:
        return {}
    every = np.arange(len(examples.classes))
    return feature.learn(examples.read(examples.spread(feature.learning_patches, every)))


def shares_of(own: int, others: int, most: int) -> tuple[int, int]:
    """How many of the target's patches, and of the others', are trained on."""
    return min(own, most // 2), min(others, max(own, FEWEST_OTHERS), most // 2)


def affordable_patches(feature: Encoder, vector_bytes: int, most: int) -> int:
    """The most whose vectors fit in memory."""
    return max(4, min(most, min(MOST_VECTORS, MOST_VECTOR_BYTES // vector_bytes) // (1 + feature.views)))


def _affordable(feature: Encoder, examples: Examples, learnt: Arrays, most: int) -> int:
    return affordable_patches(feature, feature.encode(examples.read(np.arange(1)), learnt).nbytes, most)


def _vectors(
    feature: Encoder, learnt: Arrays, examples: Examples, chosen: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each patch's vector followed by its views, and the patch behind each row."""
    blocks = []
    for start in range(0, len(chosen), PATCHES_AT_ONCE):
        patches = examples.read(chosen[start : start + PATCHES_AT_ONCE])
        block = feature.encode(patches, learnt)[:, None]
        if feature.views:
            block = np.concatenate([block, feature.augment(patches, learnt)], axis=1)
        blocks.append(block.reshape(-1, block.shape[-1]))
    return np.concatenate(blocks), np.repeat(chosen, 1 + feature.views)
