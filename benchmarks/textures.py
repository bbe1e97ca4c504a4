"""Texture features: python benchmarks/textures.py speed | default | features [NAME...] | packages [SEED]

`default` and `features` need KTH-TIPS in ../shared/data/textures.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from skimage.feature import fisher_vector, learn_gmm, local_binary_pattern
from threadpoolctl import threadpool_limits
from timing import race

import physid_dask as pid
from physid_dask.kernels.patterns import binary_patterns, code_counts, ternary_patterns
from physid_dask.learning.fisher import Mixture, principal_axes
from physid_dask.methods.texture.registry import FEATURES, feature_class
from physid_dask.synthetic.packaging import MODALITIES, render_package, write_packages

TEXTURES = Path(__file__).resolve().parents[2] / "shared/data/textures/manifest.csv"
NEAR, FAR = "scale=1,2,3", "scale=7,8,9"
DRAWS = 5


def speed() -> None:
    photos = (
        render_package(product, 0, modality, size=256) for product in range(6) for modality in MODALITIES
    )
    patches = [cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY) for photo in photos]
    theirs, binary, ternary = race(
        lambda: [local_binary_pattern(patch, 8, 1) for patch in patches],
        lambda: [code_counts(binary_patterns(patch, 1).ravel()) for patch in patches],
        lambda: [code_counts(plane.ravel()) for patch in patches for plane in ternary_patterns(patch, 1, 5)],
    )
    print(
        f"scikit-image's LBP codes: {theirs / len(patches) * 1e3:.2f} ms for 256 x 256 pixels, at one radius"
    )
    print(f"  with their histograms, LBP {theirs / binary:.0f}x, LTP {theirs / ternary:.0f}x (target 20x)")
    race_fisher(patches)
    print("milliseconds for a patch: describe once, then encode in each fold; and seconds to learn from 18")
    for name in FEATURES:
        feature = feature_class(name)()
        described = list(map(feature.describe, patches))
        block = {key: np.stack([arrays[key] for arrays in described]) for key in described[0]}
        describing, encoding, learning = race(
            lambda feature=feature: list(map(feature.describe, patches)),
            partial(feature.encode, block, feature.learn(block)),
            partial(feature.learn, block),
            rounds=1,
        )
        each = 1e3 / len(patches)
        print(f"  {name:10}{describing * each:7.2f}{encoding * each:7.2f}{learning:7.2f}")


def race_fisher(patches: list[np.ndarray]) -> None:
    """The papers' setting: 768 SURF descriptors of 80 dimensions, and 256 Gaussians."""
    grids = np.array([feature_class("surf")().grid(patch).reshape(-1, 128) for patch in patches], np.float32)
    centre, axes, _ = principal_axes(grids.reshape(-1, 128), 80)
    for dtype in (np.float64, np.float32):
        clouds = ((grids - centre) @ axes).astype(dtype)
        gmm = learn_gmm(
            list(clouds), n_modes=256, gm_args={"covariance_type": "diag", "tol": 0.1, "random_state": 0}
        )
        mixture = Mixture(gmm.weights_, gmm.means_, gmm.covariances_)
        contenders = [
            partial(lambda encode, clouds: np.array(list(map(encode, clouds))), encode, clouds)
            for encode in (partial(fisher_vector, gmm=gmm, improved=True), mixture.fisher_vector)
        ]
        theirs, ours = race(*contenders)
        gap = np.abs(contenders[0]() - contenders[1]()).max()
        print(f"Fisher vector of {dtype.__name__} descriptors: {ours / len(clouds) * 1e3:.2f} ms, ", end="")
        print(f"{theirs / ours:.1f}x scikit-image (target 5x), values within {gap:.0e}")


def crossval(folder: Path, manifest: Path, **settings):
    return pid.crossval(
        manifest, out=folder / "run.zarr", cluster="threads", report=False, progress=False, **settings
    )


def widened(folder: Path) -> Path:
    """The manifest with random splits, and the far photos again at random angles, as scale 0."""
    rows, random = pd.read_csv(TEXTURES), np.random.default_rng(100)
    rows["path"] = [str(TEXTURES.parent / path) for path in rows.path]
    for draw in range(DRAWS):
        rows[f"draw{draw}"] = rows.groupby("subject").split.transform(random.permutation)
    turned = []
    for row in rows[rows.scale >= 7].itertuples():
        photo = cv2.imread(row.path, cv2.IMREAD_GRAYSCALE)
        side, centre = int(min(photo.shape) / np.sqrt(2)), np.array(photo.shape[::-1]) / 2
        pose = cv2.getRotationMatrix2D(centre, random.uniform(0, 360), 1)
        pose[:, 2] += side / 2 - centre
        turned.append({"path": str(folder / f"{row.Index}.png"), "subject": row.subject, "scale": 0})
        cv2.imwrite(turned[-1]["path"], cv2.warpAffine(photo, pose, (side, side), flags=cv2.INTER_LANCZOS4))
    pd.concat([rows, pd.DataFrame(turned)]).to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"


def default(folder: Path) -> None:
    run = partial(crossval, folder, widened(folder), features=["default", "lbp"])
    for title, settings in {
        "by `split` (target 0.995)": {"train": "split=train", "test": "split=test"},
        **{f"random split {n}": {"train": f"draw{n}=train", "test": f"draw{n}=test"} for n in range(DRAWS)},
        "scales 1-3 to 7-9 (target 0.85)": {"train": NEAR, "test": FAR},
        "scales 1-3 to 7-9, turned": {"train": NEAR, "test": "scale=0"},
        "scales 7-9 to 1-3": {"train": FAR, "test": NEAR},
        "open set, scales 1-3 to 7-9": {"train": NEAR, "test": FAR, "protocol": "class"},
    }.items():
        print(title)
        for name, rates in run(**settings).methods.items():
            shown = (key for key in ("accuracy", "f_measure", "tpr", "tnr") if key in rates)
            print(f"  {name:10}", *(f"{key} {rates[key]:.3f}" for key in shown))


def features(folder: Path, *names: str) -> None:
    print("accuracy by `split`, and from scales 1-3 to 7-9")
    for name in names or FEATURES:
        run = partial(crossval, folder, TEXTURES, features=name, options={"patches": 1}, protocol="split")
        print(f"  {name:10} {run().accuracy:.3f} {run(train=NEAR, test=FAR).accuracy:.3f}", flush=True)


def packages(folder: Path, seed: str = "1") -> None:
    manifest = write_packages(folder, 10, 4, sensors=("dslr", "phone"), size=512, seed=int(seed))
    result = crossval(folder, manifest, protocol="package", features=["default", "ltp"])
    print("synthetic packages, `package` protocol: F-measure on the training camera, and on the other")
    for name, rates in result.methods.items():
        for modality, part in rates["modalities"].items():
            print(f"  {name:10}{modality} {part['f_measure']:.3f} {part['cross_sensor']['f_measure']:.3f}")


if __name__ == "__main__":
    cv2.setNumThreads(1)
    studies = {"speed": lambda _: speed(), "default": default, "features": features, "packages": packages}
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        studies["".join(sys.argv[1:2]) or "speed"](Path(scratch), *sys.argv[2:])
