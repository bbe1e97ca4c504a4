"""What each command does, as a short script on the usual libraries.

    python benchmarks/plain_commands.py NAME ARGUMENT...

Each imports only what it uses. None checks its input, resumes, or makes its output durable.
"""

import csv
import multiprocessing
import pickle
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

GALLERY = []
"""Forked workers find it here, which saves sending it."""


def _columns(manifest):
    rows = list(csv.DictReader(Path(manifest).read_text().splitlines()))
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    return columns | {"path": [str(Path(manifest).parent / row.get("path", "")) for row in rows]}


def _in_processes(function, items):
    """On every core. The workers are forked, and so import nothing again."""
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("fork")) as pool:
        return list(pool.map(function, items, chunksize=len(items) // 16 + 1))


def _template(method, path):
    from physid_dask import Sample

    return method.extract(Sample(path))


def _sift_row(probe):
    from sift import sift_inliers

    return [-sift_inliers(GALLERY[probe], other) if row > probe else 0 for row, other in enumerate(GALLERY)]


def run(name, manifest, out):
    """Templates, all pairs and a ROC curve. Where no peer makes such templates, they are ours."""
    from sklearn.metrics import roc_curve

    columns = _columns(manifest)
    probes = references = np.ones(len(columns["subject"]), bool)
    if name in ("log", "keypoints"):
        from sift import sift_template

        GALLERY.extend(_in_processes(sift_template, columns["path"]))
        scores = np.array(_in_processes(_sift_row, range(len(GALLERY))))
    elif name in ("codes", "vectors"):
        import baselines

        array = np.load(Path(manifest).with_name(f"{name}.npy"))
        scores = baselines.hamming(array, array, 16) if name == "codes" else baselines.l2(array, array)
    else:
        from baselines import BASELINES

        from physid_dask import Sample
        from physid_dask.methods.registry import find_class

        method = find_class(name)()
        if "split" in columns:
            probes, references = columns["split"] == "test", columns["split"] == "train"
            training = [Sample(path) for path in np.array(columns["path"])[references].tolist()]
            method = method.with_fit(method.fit(training, columns["subject"][references].tolist()))
        templates = _in_processes(partial(_template, method), columns["path"])
        block = {key: np.stack([template[key] for template in templates]) for key in templates[0]}
        sides = ({key: array[side] for key, array in block.items()} for side in (probes, references))
        scores = np.asarray(BASELINES[name][1](method, *sides))
    np.save(out, scores)
    counted = ~np.tri(*scores.shape, dtype=bool) if probes.all() else np.ones(scores.shape, bool)
    same = columns["subject"][probes, None] == columns["subject"][references]
    return roc_curve(same[counted], -np.nan_to_num(scores[counted]))


def report(store, out):
    """Three of the report's charts, from the stored metrics."""
    import xarray as xr
    from matplotlib.figure import Figure

    rates, figure = xr.open_zarr(store, group="log/metrics", consolidated=False, chunks=None), Figure()
    det, cmc, scores = figure.subplots(3)
    det.plot(rates.fmr, rates.fnmr)
    cmc.plot(rates.cmc)
    scores.plot(rates.distance, rates.genuine_histogram, rates.distance, rates.impostor_histogram)
    figure.savefig(out, format="svg")


def identify(photo, count):
    """The gallery is not read from a disk: a scrambled copy of the photo's template stands for each entry."""
    from sift import sift_template

    places, codes = sift_template(photo)
    GALLERY.extend([(places, codes), (places, codes[:, ::-1].copy())])
    return _in_processes(_sift_row, [0] * int(count))


def check(store):
    import zarr

    for _, member in zarr.open_group(store, mode="r").members(max_depth=None):
        if isinstance(member, zarr.Array):
            member[...]


def export(store, method, out):
    from plain_analyses import Scores

    scores = Scores(store, method)
    pairs = scores.arrays[["best", "best_rotation"]].drop_vars(["probe_session", "reference_session"])
    pairs.to_dataframe()[scores.upper.ravel()].to_parquet(out)


def metrics(file):
    import pandas as pd
    from plain_analyses import eer

    table = pd.read_csv(file, engine="pyarrow")
    return eer(table.probe_subject_id == table.bio_ref_subject_id, -table.score.to_numpy())


def _patch_histograms(path):
    """LBP of four patches."""
    import cv2
    from skimage.feature import local_binary_pattern

    grey = cv2.imread(path, cv2.IMREAD_GRAYSCALE)
    patches = [part for strip in np.array_split(grey, 2) for part in np.array_split(strip, 2, axis=1)]
    codes = (local_binary_pattern(patch, 8, 1).astype(int).ravel() for patch in patches)
    return [np.bincount(code, minlength=256) / len(code) for code in codes]


def _machine(vectors, labels, task):
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC

    product, rows = task
    own, others = (np.concatenate(vectors[rows & side]) for side in (labels == product, labels != product))
    # Our grid, our two inner folds, and as many negatives as we keep.
    grid = {"C": 8.0 ** np.arange(4), "gamma": 2.0 ** np.arange(-12, -5)}
    search = GridSearchCV(SVC(class_weight="balanced"), grid, cv=2, scoring="f1")
    samples = np.concatenate([own, np.random.default_rng(0).permutation(others)[: max(len(own), 240)]])
    return make_pipeline(StandardScaler(), search).fit(samples, np.arange(len(samples)) < len(own))


def train(manifest, out, leaving_out=False):
    import sklearn.model_selection  # noqa: F401  # once, before the fork

    columns = _columns(manifest)
    vectors = np.array(_in_processes(_patch_histograms, columns["path"]))
    packages = np.array([name.rsplit("-")[-1] for name in columns["instance"]])
    tasks = [
        (product, (columns["modality"] == modality) & (packages != package))
        for product in np.unique(columns["subject"])
        for modality in np.unique(columns["modality"])
        for package in (np.unique(packages) if leaving_out else [None])
    ]
    machines = _in_processes(partial(_machine, vectors, columns["subject"]), tasks)
    Path(out).write_bytes(pickle.dumps(machines[:3]))


def crossval(manifest, out):
    train(manifest, out, leaving_out=True)


def authenticate(models, *photos):
    machines = pickle.loads(Path(models).read_bytes())
    return [
        machine.predict(_patch_histograms(photo)) for machine, photo in zip(machines, photos, strict=True)
    ]


def main(name, *arguments):
    return globals()[name](*arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
