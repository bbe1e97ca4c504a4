from contextlib import suppress
from itertools import product

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, f1_score

from physid_dask.errors import InputError
from physid_dask.evaluation.classification import COUNTS, average_precision, count_decisions, rates_of
from physid_dask.learning.protocols import TEST, TRAIN, UNKNOWN, Column, Photos, make_splits, sides
from physid_dask.learning.voting import draw_attempts, fit_fusion, fused_probability, vote


def table(products, packages, photos=1, modalities=1, sensors=1, choose=None):
    """Two products for each manufacturer. `choose` gives the trainable and the testable from the columns."""
    cells = np.array(list(product(*map(range, (modalities, sensors, products, packages, photos))))).T
    modality, sensor, subject, instance, _ = cells

    def column(numbers, word):
        return Column(numbers, [f"{word}{number}" for number in range(numbers.max() + 1)])

    every = np.ones(len(subject), bool)
    return Photos(
        np.arange(len(subject)).astype(str),
        column(subject, "drug"),
        column(subject * packages + instance, "box"),
        column(subject // 2, "maker"),
        column(modality, "side"),
        column(sensor, "camera"),
        *(choose(*cells) if choose else (every, every)),
        has_packages=True,
    )


@pytest.mark.parametrize("protocol", ["closed", "class", "package"])
def test_nothing_is_on_both_sides_whatever_is_selected(protocol):
    checked = 0
    for seed in range(12):
        random = np.random.default_rng(seed)
        sizes = random.integers([4, 3, 1, 1, 1], [9, 6, 4, 3, 3])
        photos = table(*sizes, lambda first, *_: random.random((2, len(first))) < 0.75)  # noqa: B023
        classes, makers = photos.classes.numbers, photos.manufacturers.numbers
        with suppress(InputError):
            for split in make_splits(photos, protocol, [], 3)[0]:
                train, test = sides(split.roles, np.full(len(classes), checked := checked + 1))
                assert not (train & ~photos.trainable).any()
                assert not (test & ~photos.testable).any()
                assert set(photos.sensors.numbers[train]) <= {split.sensor}
                assert set(photos.modalities.numbers[train | test]) == {split.modality}
                assert not set(classes[split.roles == UNKNOWN]) & set(classes[train])
                if protocol != "class":
                    assert not set(photos.packages_of(train)) & set(photos.packages_of(test))
                if protocol != "closed":
                    assert split.target // 2 not in makers[train & (classes != split.target)]
    assert checked > 100


def test_package_folds_are_the_papers():
    photos = table(12, 4, sensors=2)
    splits = [split for split in make_splits(photos, "package", [3], 6)[0] if split.sensor == 0]
    classes = photos.classes.numbers
    assert [photos.packages_of((s.roles == TEST) & (classes == 3)).tolist() for s in splits] == [
        [12], [13], [14], [15]
    ]  # fmt: skip
    for split in splits:
        trained, tested = (np.bincount(classes[split.roles == role], minlength=12) for role in (TRAIN, TEST))
        assert sorted(trained) == [0] * 5 + [2] * 6 + [3]
        assert sorted(tested) == [0] * 5 + [2] + [4] * 6
        assert (split.roles == UNKNOWN).sum() == 5 * 4 * 2


@pytest.mark.parametrize("protocol", ["class", "closed", "package"])
def test_selections_with_nothing_in_common_give_one_training_set(protocol):
    photos = table(4, 5, choose=lambda _, __, ___, instance, ____: (instance < 3, instance >= 3))
    (split,), _ = make_splits(photos, protocol, [0] * (protocol != "closed"), 6)
    assert np.array_equal(split.roles > TRAIN, photos.testable)


def test_class_parts_a_photo_only_if_its_product_has_no_other():
    assert make_splits(table(4, 1, photos=2), "class", [0], 6)[0][0].roles[:2].tolist() == [TRAIN, TEST]
    first, second = (split.roles[:1].repeat(6) for split in make_splits(table(4, 1), "class", [0], 6)[0])
    assert sides(first, np.arange(6))[0].tolist() == [True, False] * 3
    assert sides(second, np.arange(6))[0].tolist() == [False, True] * 3


@pytest.mark.parametrize(
    ("photos", "protocol", "message"),
    [
        (table(2, 5), "package", "needs 3 products, but has only drug0, drug1"),
        (table(4, 2), "package", "needs 3 packages of a target.*drug0 has 2, drug1 has 2"),
        (table(4, 1), "closed", "needs 2 packages of a class.*drug3 has 1"),
        (table(1, 4), "closed", "needs 2 classes, but has only drug0"),
        (table(4, 2), "split", "both select 0, 1"),
        (table(4, 2, 2, choose=lambda *c: (c[4] == 0, c[4] == 1)), "split", "share the packages box0, box1"),
        (table(4, 2, choose=lambda *c: ((c[3] == 0) & (c[2] > 0), c[3] == 1)), "split", "selects drug0, but"),
    ],
)
def test_too_little_data_is_named(photos, protocol, message):
    with pytest.raises(InputError, match=message):
        make_splits(photos, protocol, [], 6)


def test_rates_equal_scikit_learn():
    random = np.random.default_rng(0)
    kinds, scores = random.integers(0, 3, 200), random.integers(0, 9, 200).astype(float)
    scores += 3 * (genuine := kinds == 0)
    counts = count_decisions(scores > 6, kinds, np.zeros(200, int), 1)[0]
    rates = rates_of(dict(zip(COUNTS, counts, strict=True)))
    assert rates["f_measure"] == pytest.approx(f1_score(genuine, scores > 6))
    weights = 1 / np.where(genuine, genuine.sum(), (~genuine).sum())
    assert rates["balanced_f_measure"] == pytest.approx(f1_score(genuine, scores > 6, sample_weight=weights))
    assert rates["error_unknown"] == pytest.approx((scores > 6)[kinds == 2].mean())
    assert average_precision(scores, genuine) == pytest.approx(average_precision_score(genuine, scores))


def test_attempts_take_patches_of_one_package_once():
    groups = [np.array([2, 0, 0, 2, 2, 1]), np.array([0, 0, 0, 2, 2])]
    first, second = draw_attempts(groups, np.arange(2))
    assert groups[0][first].tolist() == groups[1][second].tolist() == [0, 0, 2, 2]
    assert len(set(first)) == len(set(second)) == 4


def test_fusion_drops_useless_features_and_beats_each_modality():
    def chances(seed):
        genuine, random = np.arange(2000) < 1000, np.random.default_rng(seed)
        evidence = np.where(genuine, 1, -1) * np.array([1, 0] * 3)[:, None] + random.normal(size=(6, 2000))
        return 1 / (1 + np.exp(-2 * evidence)), genuine

    inner, genuine = chances(0)
    model = fit_fusion(inner, np.full(6, 0.5), np.arange(6) // 2, genuine)
    assert model["chosen"].tolist() == [0, 2, 4]
    outer, _ = chances(1)
    assert np.array_equal(vote(model, outer), (outer[::2] >= 0.5).sum(axis=0) >= 2)
    assert ((fused_probability(model, outer) >= model["threshold"]) == genuine).mean() > 0.945
