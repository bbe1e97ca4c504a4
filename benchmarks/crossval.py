"""On synthetic packages: python benchmarks/crossval.py search | scale [PRODUCTS] | verdicts"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits
from timing import run_physid

import physid_dask as pid
from physid_dask.learning import svm
from physid_dask.learning.search import GRIDS, search
from physid_dask.learning.splits import open_set_folds, thin
from physid_dask.methods.texture.patterns import Ltp
from physid_dask.samples.manifest import read_manifest
from physid_dask.samples.sample import Sample
from physid_dask.synthetic.packaging import MODALITIES, product_code, render_package, write_packages
from physid_dask.synthetic.writing import write_picture

GRID, PACKAGES = GRIDS["rbf"], 5
JOB = """
data = "manifest.csv"
out = "scale.zarr"
protocol = "package"
features = "ltp"
classifiers = "rbf"
options = { placement = "random", patches = 100 }
"""


def ours(samples, genuine, folds, unseen):
    labels, pairs = genuine.astype(int), svm.pairwise(samples, samples, linear=False)

    def f_measure(decisions):
        sides = [(held[:, 0] > 0, genuine[fold.test]) for held, fold in zip(decisions, folds, strict=True)]
        return np.mean([2 * (said & truth).sum() / (said.sum() + truth.sum()) for said, truth in sides])

    gamma, cost, _ = search(pairs, labels, folds, GRID, f_measure)
    machine = svm.machine_of(samples, svm.solve(svm.gram_of(pairs, gamma), labels, 2, cost), gamma)
    return {"C": cost, "gamma": gamma}, svm.decide(machine | {"mean": 0, "factor": 1}, unseen)[:, 0] > 0


def theirs(samples, genuine, folds, unseen):
    grid = {"C": GRID.costs, "gamma": GRID.gammas}
    found = GridSearchCV(SVC(class_weight="balanced"), grid, scoring="f1", cv=folds).fit(samples, genuine)
    return found.best_params_, found.predict(unseen)


def race_search(folder: Path) -> None:
    """Leave one package out, with the product's grid and inner folds, each side from the same vectors."""
    manifest = read_manifest(write_packages(folder, 7, PACKAGES, modalities=("CB",), size=384))
    feature = Ltp(patch_size=128, placement="random", patches=100)
    vectors = np.concatenate([feature.extract(Sample(path))["vector"] for path in manifest.paths])
    packages = np.arange(len(vectors)) // feature.patches
    products, seconds, agreed = packages // PACKAGES, {ours: 0.0, theirs: 0.0}, np.zeros(3, int)
    svm.solve(np.eye(2, dtype=np.float32), np.arange(2), 2, 1)  # compile
    for fold in range(PACKAGES):
        held = packages % PACKAGES == fold
        own, others = (np.flatnonzero(~held & side) for side in (products == 0, products != 0))
        train = np.concatenate([own, others[thin(len(own), products[others], packages[others])]])
        scaling, genuine = svm.fit_scaling(vectors[train], False), products[train] == 0
        samples, unseen = svm.scaled(scaling, vectors[train]), svm.scaled(scaling, vectors[held])
        inner, found = open_set_folds(genuine, products[train], packages[train]), []
        for contender in seconds:
            start = time.process_time()
            found.append(contender(samples, genuine, inner, unseen))
            seconds[contender] += time.process_time() - start
        agreed += found[0][0] == found[1][0], (found[0][1] == found[1][1]).sum(), len(unseen)
        print(f"fold {fold}: {found[0][0]}, F-measure {f1_score(products[held] == 0, found[0][1]):.3f}")
    points = len(GRID.costs) * len(GRID.gammas)
    print(f"{len(train)} x {vectors.shape[1]} LTP vectors, {points} grid points, {PACKAGES} x 2 folds")
    print(f"ours {seconds[ours]:.2f} s, GridSearchCV {seconds[theirs]:.1f} s of one core: ", end="")
    print(f"{seconds[theirs] / seconds[ours]:.0f}x (target 8x)")
    print(f"the same choice in {agreed[0]} of {PACKAGES} folds, and {agreed[1]} of {agreed[2]} predictions")


def at_scale(folder: Path, products: int = 45) -> None:
    write_packages(folder, products, PACKAGES, size=384)
    (folder / "scale.toml").write_text(JOB)
    ran = run_physid(folder / "scale.toml")
    print(f"{products} products x 3 modalities x 500 patches of 256 px, LTP, RBF: {ran.seconds:.0f} s")
    print(f"  {ran.output['computed']['folds']} folds; F-measure {ran.output['f_measure']:.3f} (synthetic)")
    print(f"  worker {ran.worker_bytes / 1e6:.0f} MB (target: 2 GB), client {ran.client_bytes / 1e6:.0f} MB")
    print("  " + ", ".join(f"{stage} {seconds:.1f} s" for stage, seconds in ran.stages.items()))


def verdicts(folder: Path, products: int = 16, seed: int = 2) -> None:
    """`train` and `authenticate` with their defaults."""
    manifest = write_packages(folder, products, 4, seed=seed)
    pid.train(manifest, out=folder / "models", cluster="threads", progress=False)
    print(f"of {products} synthetic packages, those that pass; and the votes of {', '.join(MODALITIES)}")
    for title, (offset, kind) in {
        "genuine": (0, {}),
        "genuine, untrained camera": (0, {"sensor": "phone"}),
        "forged": (0, {"forged": True}),
        "of an untrained product": (products, {}),
    }.items():
        passed = np.zeros(1 + len(MODALITIES), int)
        for product in range(products):
            photos = {modality: folder / f"{modality}.jpg" for modality in MODALITIES}
            for modality, path in photos.items():
                write_picture(path, render_package(product + offset, 9, modality, seed=seed, **kind))
            found = pid.authenticate(folder / "models", photos, code=product_code(product))
            passed += found["genuine"], *(found["votes"][modality] for modality in MODALITIES)
        print(f"  {title:28}{passed[0]:3}  {passed[1:]}")


if __name__ == "__main__":
    study = {"search": race_search, "scale": at_scale, "verdicts": verdicts}[
        "".join(sys.argv[1:2]) or "search"
    ]
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        study(Path(scratch), *map(int, sys.argv[2:]))
