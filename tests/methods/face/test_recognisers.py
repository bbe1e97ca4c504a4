import csv

import cv2
import numpy as np
import pytest
from real_data import real_data
from scipy.fft import dctn
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal, norm

import physid_dask as pid
from physid_dask.errors import InputError
from physid_dask.methods.face import hmm_training
from physid_dask.methods.options import make_methods
from physid_dask.samples.sample import Sample
from physid_dask.synthetic.faces import SMALLEST_DEMO, write_demo

PEOPLE, PHOTOS = 6, 4
SUBJECTS = [f"p{person}" for person in range(PEOPLE) for _ in range(PHOTOS)]
PROTOCOL = {"train": "split=train", "references": "split=train", "probes": "split=test"}
QUICK = {"cluster": "threads", "report": False, "intervals": False}
FOR_IMAGES = ["face-dct", "face-svm", "face-eigen", "face-lda", "face-bayes", "face-ehmm"]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Training photos, and one more of each of those people and of two strangers."""
    folder, random = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)

    def pattern():
        return cv2.GaussianBlur(random.normal(size=(64, 64)), (0, 0), 2)

    looks = [pattern() for _ in range(PEOPLE + 2)]

    def photo(person, number):
        path = str(folder / f"{person}-{number}.png")
        cv2.imwrite(path, (128 + 150 * looks[person] + 50 * pattern()).clip(0, 255).astype(np.uint8))
        return Sample(path)

    training = [photo(person, number) for person in range(PEOPLE) for number in range(PHOTOS)]
    return training, *([photo(person, number) for person in range(PEOPLE + 2)] for number in "ab")


def ready(name, training, subjects=SUBJECTS, **options):
    [method] = make_methods([name], {"registration": "none"} | options)
    return method.with_fit(method.fit(training, subjects)) if method.needs_fit else method


def block(method, samples):
    templates = [method.extract(sample) for sample in samples]
    return {name: np.array([template[name] for template in templates]) for name in templates[0]}


def scores(method, probes, references):
    return method.compare(block(method, probes), block(method, references))


def labelled(samples, subjects):
    return [Sample(one.path, {"subject": name}) for one, name in zip(samples, subjects, strict=True)]


def pixels(samples):
    return np.array([cv2.imread(sample.path, 0).ravel() / 255 for sample in samples])


def principal(training, count, *others):
    mean = pixels(training).mean(axis=0)
    axes = np.linalg.svd(pixels(training) - mean, full_matrices=False)[2][:count]
    return [(pixels(samples) - mean) @ axes.T for samples in (training, *others)]


@pytest.mark.parametrize("name", FOR_IMAGES)
def test_people_are_recognised_whatever_the_block(photos, name):
    training, probes, _ = photos
    method = ready(name, training)
    found = scores(method, probes, training)
    assert (found.argmin(axis=1)[:PEOPLE] // PHOTOS).tolist() == list(range(PEOPLE))
    np.testing.assert_allclose(scores(method, probes[3:4], training[5:6]), found[3, 5], rtol=1e-6)
    for _, picture in [*method.stages(probes[0]), *method.aligned(probes[0], training[0], 0)]:
        assert picture.ndim in (2, 3)
        assert np.isfinite(picture).all()


def plain_dct(samples):
    """JPEG's coefficients 3 to 9."""
    blocks = pixels(samples).reshape(-1, 8, 8, 8, 8).swapaxes(2, 3).reshape(-1, 64, 8, 8)
    return dctn(blocks, axes=(2, 3), norm="ortho").reshape(-1, 64, 64)[..., [16, 9, 2, 3, 10, 17, 24]]


@pytest.mark.parametrize(
    ("normalisation", "metric", "in_scipy"),
    [
        ("unit", "l1", "cityblock"),
        ("deviation", "l2", "euclidean"),
        ("none", "correlation", "cosine"),
        ("unit", "covariance", "correlation"),
    ],
)
def test_dct(photos, device, normalisation, metric, in_scipy):
    training, probes, _ = photos
    method = ready("face-dct", training, skip=3, coefficients=7, normalisation=normalisation, metric=metric)
    values = plain_dct(probes)
    sizes = {"unit": np.linalg.norm(values, axis=2)[..., None], "deviation": plain_dct(training).std((0, 1))}
    vectors = (values / sizes.get(normalisation, 1)).reshape(len(probes), -1)
    module = pytest.importorskip("cupy") if device == "gpu" else np
    templates = {"vector": module.asarray(block(method, probes)["vector"])}
    found = method.compare(templates, templates).tolist()
    np.testing.assert_allclose(found, cdist(vectors, vectors, in_scipy), rtol=1e-4, atol=1e-6)
    assert method.optional_fit == (normalisation != "deviation")


def test_flat_blocks_stay_zero_and_leave_the_hmm_finite(photos, tmp_path):
    image = cv2.imread(photos[0][0].path, 0)
    image[:32] = 77
    cv2.imwrite(path := str(tmp_path / "half.png"), image)
    assert not ready("face-dct", []).features(Sample(path))[:320].any()
    assert np.isfinite(scores(ready("face-ehmm", []), photos[1], [Sample(path)])).all()


def test_eigenfaces(photos):
    training, probes, _ = photos
    found = scores(ready("face-eigen", training, components=9), probes, training)
    np.testing.assert_allclose(found.T, cdist(*principal(training, 9, probes)), rtol=1e-4)
    assert len(ready("face-eigen", training).fitted["axes"]) == len(training) - 1


def test_lda_with_the_soft_distance(photos):
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    training, probes, _ = photos
    known, new = principal(training, 9, probes)
    lda = LinearDiscriminantAnalysis(solver="eigen").fit(known, SUBJECTS)
    known, new = (lda.transform(weights) * np.sqrt(1 - 1 / PHOTOS) for weights in (known, new))
    grouped = known.reshape(PEOPLE, PHOTOS, -1)
    ratios = grouped.mean(axis=1).var(axis=0) / grouped.var(axis=1).mean(axis=0)
    found = scores(ready("face-lda", training), probes, training)
    np.testing.assert_allclose(found, cdist(new, known, "sqeuclidean", w=ratios**0.2), rtol=1e-3)


def test_bayes_gives_the_log_odds(photos):
    training, probes, _ = photos
    known, new = principal(training, 4, probes)
    differences, same = known[:, None] - known, np.equal.outer(SUBJECTS, SUBJECTS)
    intra, extra = (
        multivariate_normal(cov=np.cov(differences[pairs].T, bias=True)).logpdf(new[:, None] - known)
        for pairs in (same & ~np.eye(len(same), dtype=bool), ~same)
    )
    found = scores(ready("face-bayes", training, components=4), probes, training)
    np.testing.assert_allclose(found, extra - intra, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("people", [2, PEOPLE])
def test_each_reference_gets_its_subjects_svm(photos, people):
    from sklearn.svm import SVC

    training, subjects, probes = photos[0][: people * PHOTOS], SUBJECTS[: people * PHOTOS], photos[1]
    method = ready("face-svm", training, subjects)
    found = scores(method, probes, labelled(training, subjects))
    known, new = (block(method, samples)["vector"] for samples in (training, probes))
    for column, subject in enumerate(subjects):
        machine = SVC(gamma=method.fitted["gamma"][0], C=method.fitted["cost"][0])
        expected = -machine.fit(known, np.equal(subjects, subject)).decision_function(new)
        np.testing.assert_allclose(found[:, column], expected, atol=5e-3)
        assert np.array_equal(found[:, column], found[:, subjects.index(subject)])


def test_new_references_join_their_subjects_svm_and_strangers_get_their_own(photos):
    training, probes, references = photos
    method = ready("face-svm", training)
    references = labelled(references, [*SUBJECTS[::PHOTOS], "x", "y"])
    assert block(method, references)["machine"].tolist() == [*range(PEOPLE), -1, -1]
    assert block(method, labelled(training[:1], ["a look-alike"]))["machine"] == -1
    mislabelled = labelled(probes, [SUBJECTS[0]] * len(probes))
    assert np.array_equal(scores(method, mislabelled, references), scores(method, probes, references))
    assert scores(method, probes, references).argmin(axis=1).tolist() == list(range(PEOPLE + 2))


def test_the_hmm_cost_is_the_negative_log_probability_of_its_path(photos):
    method, sample = ready("face-ehmm", []), photos[1][0]
    observations = hmm_training.observe(method.image(sample))
    window = dctn(method.image(sample)[4:16, 8:20], norm="ortho")[:4, :4]
    np.testing.assert_allclose(observations[1, 2], window.ravel(), atol=1e-5)
    model = hmm_training.train(observations)
    path = hmm_training.align(observations, model)
    scale, offset = model.terms[path, :16], model.terms[path, 16:32]
    expected = norm.logpdf(observations, -offset / scale, 1 / (scale * np.sqrt(2))).sum()
    for trained, runs in ((model.path, path), (model.path[None, :, 0], path[None, :, 0])):
        for state in np.unique(trained):
            leaving = ((trained == state).any(axis=1).sum() + 1) / ((trained == state).sum() + 2)
            visits, steps = (runs == state).any(axis=1).sum(), (runs == state).sum()
            expected += visits * np.log(leaving) + (steps - visits) * np.log1p(-leaving)
    assert method.extract(sample)["own_cost"] == pytest.approx(-expected, rel=1e-4)
    assert scores(method, [sample], [sample]) == 0


def test_a_bad_training_sample_is_left_out(photos, tmp_path):
    training = photos[0]
    (tmp_path / "empty.png").touch()
    bad = Sample(str(tmp_path / "empty.png"))
    with_bad = ready("face-lda", [bad, *training], ["p9", *SUBJECTS])
    assert np.array_equal(with_bad.fitted["axes"], ready("face-lda", training).fitted["axes"])
    with pytest.raises(InputError, match=r"two or more.*empty.png failed: the file is empty"):
        ready("face-eigen", [training[0], bad], ["a", "b"])


@pytest.mark.parametrize(
    ("name", "rows", "subjects", "message"),
    [
        ("face-svm", [0, 1], "aa", "two or more subjects"),
        ("face-lda", [0, 4], "ab", "a subject with two or more"),
        ("face-bayes", [0, 0, 4, 4], "aabb", "whose training samples differ"),
        ("face-eigen", [0, 0], "ab", "that differ"),
    ],
)
def test_too_little_to_learn_from(photos, name, rows, subjects, message):
    with pytest.raises(InputError, match=message):
        ready(name, [photos[0][row] for row in rows], list(subjects))


def test_options():
    for off in ("off", "None", False):
        assert make_methods(["face-dct"], {"registration": off})[0].registration == "none"
    for name in ("face-psd", "face-pdm"):
        with pytest.raises(InputError, match="3D scans"):
            make_methods([name], {"registration": "off"})
    with pytest.raises(InputError, match="more than the 64"):
        make_methods(["face-dct"], {"skip": 60})


@pytest.mark.extended
def test_the_known_values_on_orl():
    orl = real_data("orl")
    with (orl / "manifest.csv").open() as file:
        rows = list(csv.DictReader(file))
    (training, subjects), (probes, truth) = (
        zip(
            *((Sample(str(orl / row["path"])), row["subject"]) for row in rows if row["split"] == split),
            strict=True,
        )
        for split in ("train", "test")
    )

    def rank1(name, **options):
        nearest = scores(ready(name, training, subjects, **options), probes, training).argmin(axis=1)
        return np.equal(np.take(subjects, nearest), truth).mean()

    assert rank1("face-eigen") == pytest.approx(0.89, abs=0.02)
    assert rank1("face-lda", components=60, metric="cosine") == pytest.approx(0.94, abs=0.02)
    assert [rank1("face-dct", skip=n) for n in (0, 1, 4)] == pytest.approx([0.8, 0.825, 0.705], abs=0.02)
    assert rank1("face-ehmm") >= 0.95


@pytest.mark.extended
def test_all_eight_in_one_job_on_scans(tmp_path):
    write_demo(tmp_path, SMALLEST_DEMO)
    (tmp_path / "faces/person001_1.xyz").write_text("")
    names, out = [*FOR_IMAGES, "face-psd", "face-pdm"], tmp_path / "run.zarr"
    pid.run(tmp_path / "faces/manifest.csv", method=names, out=out, **PROTOCOL, **QUICK)
    tree = pid.open(out)
    for name in names:
        assert (tree[f"{name}/templates"].failure.values != "").sum() == 1
        assert tree[f"{name}/metrics"].eer < 0.35
    vertices = tree["face-psd/templates"].vertices
    score = tree["face-psd/scores"].best[-1, -1]
    probe, reference = (vertices.sel(sample=score[side].item()).values for side in ("probe", "reference"))
    assert float(score) == pytest.approx(np.linalg.norm(probe - reference, axis=1).sum(), rel=1e-5)
