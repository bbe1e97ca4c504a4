"""Every log method and its main variants on the oak photos, as a Markdown table. One core.

python benchmarks/log_methods.py [--data DIR] [--only TEXT] [--accuracy]
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
from log_default import stack, timed
from threadpoolctl import threadpool_limits

from physid_dask.methods.log.located import LocatedMethod
from physid_dask.methods.options import make_method
from physid_dask.methods.registry import class_of, template_digest
from physid_dask.metrics import verification
from physid_dask.samples.manifest import read_manifest
from physid_dask.samples.sample import Sample

VARIANTS = [
    "log",
    "keypoints",
    "log-fingercode",
    "log-fingercode least_spread=0",
    *(f"log-fingercode matcher={matcher}" for matcher in ("ap-s", "f", "ap-f")),
    *(f"log-fingercode distance={distance}" for distance in ("l2", "emd", "2d")),
    "log-fingercode alignment=full-circle",
    "log-fingercode alignment=full-circle distance=emd",
    *(f"log-fingercode enhancement={enhancement}" for enhancement in ("none", "enh1", "enh2")),
    "log-fingercode grid=circular",
    "log-gabor",
    *(f"log-gabor alignment={alignment}" for alignment in ("none", "max", "max-sector", "full-circle")),
    "log-gabor orientation=vertical",
    "log-gabor rows=16 row_height=32",
    "log-gabor rows=50 row_height=10",
    *(f"log-iris coder={coder}" for coder in ("qsw", "ko", "cr")),
    "log-iris coder=ko orientation=vertical",
    *(f"log-iris coder={coder} height=64" for coder in ("lg", "qsw", "ko", "cr")),
    "log-shape",
]


def extract_all(method, samples, locating):
    """The block of templates, and the seconds for each, with `locating` for the shared outline and pith."""
    method.extract(samples[0])
    templates, seconds = timed(method.extract, samples)
    return stack(templates), seconds + locating * isinstance(method, LocatedMethod)


def pair_seconds(method, block, rotations):
    """In a block of up to 256 a side, which the photos fill by repeating."""
    count, side = len(next(iter(block.values()))), min(method.block_size, 256)
    full = {name: array[np.arange(side) % count] for name, array in block.items()}
    # Two copies, as between two blocks of a gallery: a block against itself may take a short cut.
    other = {name: array.copy() for name, array in full.items()}
    return timed(lambda right: method.best(full, right, rotations), [other])[1] / side**2


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    parser.add_argument("--only", default="", help="the variants whose names hold this text")
    parser.add_argument("--accuracy", action="store_true", help="leave out the timings")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    threadpool_limits(1)

    manifest = read_manifest(str(options.data / "oak" / "manifest.csv"))
    samples, subjects = [Sample(path) for path in manifest.paths], np.array(manifest.subjects)
    later = np.asarray(manifest.columns["session"]).astype(int) == 2
    same, pairs = np.equal.outer(subjects, subjects), np.triu_indices(len(samples), 1)
    locator = class_of("log-gabor")()
    locator.face(Sample(samples[0].path))
    locating = timed(locator.face, samples)[1]

    columns = ["Method", "Options", "EER", "Rank-1", "A template, ms", "A pair, µs"]
    columns = columns[:4] if options.accuracy else columns
    print("|", " | ".join(columns), "|\n|" + "---|" * len(columns))
    extracted = {}
    for variant in (variant for variant in VARIANTS if options.only in variant):
        name, *settings = variant.split()
        method = make_method(class_of(name), dict(setting.split("=") for setting in settings))
        if (key := template_digest(method)) not in extracted:
            extracted[key] = extract_all(method, samples, locating)
        block, seconds = extracted[key]
        rotations = method.rotations({name: array.shape[1:] for name, array in block.items()})
        best = method.best(block, block, rotations).score
        eer = verification(best[pairs][same[pairs]], best[pairs][~same[pairs]]).eer
        searches, mates = np.nan_to_num(best, nan=np.inf)[later][:, ~later], same[later][:, ~later]
        found = searches.min(axis=1, where=mates, initial=np.inf) < searches.min(
            axis=1, where=~mates, initial=np.inf
        )
        cells = [
            f"`{name}`",
            " ".join(f"`{one}`" for one in settings),
            f"{eer:.1%}",
            f"{found.sum()} of {len(found)}",
        ]
        if not options.accuracy:
            cells += [f"{seconds * 1e3:.0f}", f"{pair_seconds(method, block, rotations) * 1e6:.1f}"]
        print("|", " | ".join(cells), "|", flush=True)
    if not options.accuracy:
        print(
            f"\nReading a photo and finding its outline and pith take {locating * 1e3:.0f} ms of a template."
        )


if __name__ == "__main__":
    main()
