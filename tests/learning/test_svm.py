import io

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import weibull_min
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC, OneClassSVM

from physid_dask.learning.calibration import best_threshold, fit_low_tail
from physid_dask.learning.multiclass import class_scores, fit_classes
from physid_dask.learning.openset import fit_target, probability
from physid_dask.learning.search import Grid, search
from physid_dask.learning.splits import finest_needed, grouped_folds, open_set_folds, thin
from physid_dask.learning.svm import LINEAR, fit_scaling, gram_of, pairwise, scaled, solve, solve_one_class


def blobs(classes, each, spread, seed=0):
    """The classes' centres do not depend on the seed."""
    labels = np.repeat(np.arange(classes), each)
    centres = np.random.default_rng(99).normal(size=(classes, 12))
    noise = np.random.default_rng(seed).normal(size=(len(labels), 12))
    return ((centres[labels] + spread * noise) / 5).astype(np.float32), labels


@pytest.mark.parametrize(("gamma", "cost"), [(LINEAR, 4), (0.5, 1), (2, 500)])
def test_machines_equal_libsvm(gamma, cost):
    features, labels = blobs(2, [70, 40], 2.5)
    gram = gram_of(pairwise(features, features, gamma == LINEAR), gamma)
    ours = solve(gram, labels, 2, cost)
    kernel = {"kernel": "linear"} if gamma == LINEAR else {"gamma": gamma}
    theirs = SVC(C=cost, class_weight="balanced", **kernel).fit(features, labels)
    decisions = (gram @ ours.weights + ours.offsets)[:, 0]
    np.testing.assert_allclose(decisions, theirs.decision_function(features), atol=3e-3)


def test_jaccard_distances_equal_scipy():
    bits = np.random.default_rng(0).random((9, 40)) < 0.3
    samples = scaled(scaling := fit_scaling(bits, False, jaccard=True), bits)
    np.testing.assert_allclose(
        pairwise(samples, samples, False, "jaccard" in scaling), cdist(bits, bits, "jaccard"), atol=1e-6
    )


def test_one_class_machine_equals_libsvm():
    features, _ = blobs(1, 90, 1)
    gram = gram_of(pairwise(features, features, False), 0.7)
    ours, theirs = solve_one_class(gram, 0.15), OneClassSVM(gamma=0.7, nu=0.15).fit(features)
    expected = theirs.decision_function(features) / theirs.offset_
    np.testing.assert_allclose((gram @ ours.weights + ours.offsets)[:, 0], expected, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_search_equals_grid_search_cv(seed):
    features, labels = blobs(2, 45, 2.5, seed)
    folds, grid = grouped_folds(labels, np.arange(90), 3), Grid([0.1, 1, 4], [0.5, 8, 128, 2048])
    theirs = GridSearchCV(SVC(), {"C": grid.costs, "gamma": grid.gammas}, cv=folds).fit(features, labels)
    merits = []

    def accuracy(decisions):
        hits = [(held[:, 0] > 0) == labels[fold.test] for held, fold in zip(decisions, folds, strict=True)]
        merits.append(np.mean(np.mean(hits, axis=1)))
        return merits[-1]

    ours = search(pairwise(features, features, False), labels, folds, grid, accuracy)
    assert {"C": ours.cost, "gamma": ours.gamma} == theirs.best_params_
    np.testing.assert_allclose(merits, theirs.cv_results_["mean_test_score"])


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(("classes", "each"), [(2, 12), (5, 12), (5, 1), (3, [1, 4, 9])])
def test_classes_are_told_apart(kernel, classes, each):
    model = fit_classes(*blobs(classes, each, 0.3), kernel=kernel)
    features, labels = blobs(classes, 20, 0.3, seed=1)
    assert (class_scores(model, features).argmax(axis=1) == labels).all()


@pytest.mark.parametrize("classifier", ["linear", "rbf", "one-class", "w-svm"])
def test_a_target_is_told_from_unseen_products_after_saving(classifier):
    features, products = blobs(12, 40, 0.4)
    seen = np.flatnonzero(products < 7)
    trained = fit_target(features[seen], products[seen] == 0, products[seen], seen // 10, classifier)
    np.savez(saved := io.BytesIO(), allow_pickle=False, **trained.model)
    model = dict(np.load(io.BytesIO(saved.getvalue())))
    features, products = blobs(12, 40, 0.4, seed=1)
    chances = probability(model, features)
    assert ((chances >= 0) & (chances <= 1)).all()
    assert f1_score(products == 0, chances >= model["threshold"]) > 0.9


def test_a_w_svm_rejects_a_copy_that_differs_where_no_other_product_does():
    def samples(classes, seed, offset=0.0):
        features, products = blobs(classes, 40, 0.4, seed)
        return np.c_[features, np.full(len(features), offset)], products

    features, products = samples(7, 0)
    model = fit_target(features, products == 0, products, np.arange(280) // 10, "w-svm").model
    distances = cdist(model["genuine"], model["genuine"], "sqeuclidean")
    distances[np.kron(np.eye(4), np.ones((10, 10))) > 0] = np.inf
    assert model["reach"] == pytest.approx(1.75 * np.sort(distances.min(axis=1))[36], rel=1e-4)
    genuine, forged = samples(1, 1)[0], samples(1, 1, offset=0.45)[0]
    assert (probability(model, genuine) >= model["threshold"]).mean() > 0.9
    assert not probability(model, forged).any()
    del model["reach"], model["genuine"]  # as the models of earlier releases are
    assert (probability(model, forged) >= model["threshold"]).mean() > 0.5


def test_threshold_is_the_best_of_all_cuts():
    for seed in range(20):
        random = np.random.default_rng(seed)
        genuine = np.arange(30) < 8
        scores = (random.integers(0, 6, 30) + 2 * genuine).astype(float)
        measure, threshold = best_threshold(scores, genuine)
        cuts = [2 * (genuine & (scores >= cut)).sum() / ((scores >= cut).sum() + 8) for cut in scores]
        assert measure == pytest.approx(max(cuts)) == f1_score(genuine, scores >= threshold)


def test_tail_is_the_likeliest_weibull():
    scores = np.random.default_rng(0).normal(size=200)
    location, scale, shape = fit_low_tail(scores)
    expected = weibull_min.fit(np.sort(scores)[:100], floc=scores.min() - 1)
    np.testing.assert_allclose([shape, location, scale], expected, rtol=1e-3)


def test_inner_folds_part_no_group_and_hold_out_whole_products():
    products, groups = np.repeat(np.arange(7), 12), np.arange(84) // 3
    for fold in open_set_folds(products == 2, products, groups):
        assert not set(groups[fold.train]) & set(groups[fold.test])
        assert len(set(products[fold.train])) == 4
        assert (products[fold.train] == 2).sum() == (products[fold.test] == 2).sum() == 6


@pytest.mark.parametrize(
    ("packages", "photos", "groups"),
    [
        ([0, 1, 2, 3, 4, 4], [0, 1, 2, 3, 4, 5], [2, 2, 1]),
        ([0, 1, 2, 2, 3, 3], [0, 1, 2, 3, 4, 4], [2, 2, 1]),
        ([0, 0, 1, 1, 2, 2], [0, 0, 1, 1, 2, 2], [2, 2, 2]),
    ],
)
def test_a_package_is_parted_only_while_there_is_nothing_else_to_validate_on(packages, photos, groups):
    found = finest_needed(np.arange(6) // 2, np.array(packages), np.array(photos), np.arange(6))
    assert [len(set(own)) for own in found.reshape(3, 2)] == groups
    assert len(set(found)) == sum(groups)


def test_thinning_is_even_over_classes_and_their_groups():
    classes, groups = np.repeat([0, 0, 1, 2], [100, 10, 50, 4]), np.repeat(range(4), [100, 10, 50, 4])
    assert np.bincount(groups[thin(28, classes, groups)]).tolist() == [6, 6, 12, 4]
