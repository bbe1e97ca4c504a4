"""The default log method against RootSIFT with RANSAC: accuracy and speed, in one run on one core.

python benchmarks/log_default.py [--seed N] [--rivals N] [--data DIR]
"""

import argparse
import csv
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from scipy.ndimage import binary_fill_holes
from threadpoolctl import threadpool_limits

from physid_dask.methods.log.default import Log
from physid_dask.metrics import verification
from physid_dask.samples.sample import Sample
from physid_dask.synthetic.logs import render_view
from physid_dask.synthetic.revisits import revisit

SYNTHETIC_LOGS = 30
GALLERY = 2000
LOG = Log()


def sift_template(path):
    grey = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    height, width = grey.shape
    ellipse = (width / 2, height / 2), (0.9 * width, 0.9 * height), 0
    mask = cv2.ellipse(np.zeros_like(grey), ellipse, 255, -1)
    points, codes = cv2.SIFT_create(4000).detectAndCompute(cv2.createCLAHE(3, (8, 8)).apply(grey), mask)
    return cv2.KeyPoint_convert(points), np.sqrt(codes / codes.sum(axis=1, keepdims=True))


def sift_inliers(probe, reference):
    """Nearest neighbours come from one matrix product, which is faster than OpenCV's matcher."""
    cosines = probe[1] @ reference[1].T
    rows, nearest = np.arange(len(cosines)), cosines.argmax(axis=1)
    first = cosines[rows, nearest]
    cosines[rows, nearest] = -1
    kept = 1 - first < 0.85**2 * (1 - cosines.max(axis=1))
    # Many matches to one keypoint would let RANSAC shrink an impostor onto it.
    kept = rows[kept][np.unique(nearest[kept], return_index=True)[1]]
    if len(kept) < 3:
        return 0
    _, inliers = cv2.estimateAffinePartial2D(
        probe[0][kept], reference[0][nearest[kept]], ransacReprojThreshold=8
    )
    return int(inliers.sum())


def simulate(data, folder, seed):
    """Two revisits of each `pith` photo and of some synthetic logs."""
    photos = [cv2.imread(str(path))[..., ::-1] for path in sorted((data / "pith").glob("*.jpg"))]
    logs = [(rgb, binary_fill_holes(cv2.medianBlur(rgb.max(axis=2), 5) > 12)) for rgb in photos]
    logs += [
        (view.rgb, view.mask)
        for view in (render_view(len(photos) + n, 0, seed, 800) for n in range(SYNTHETIC_LOGS))
    ]
    for log, (rgb, mask) in enumerate(logs):
        for visit in range(2):
            path = folder / f"{log:03}_{visit}.jpg"
            path.write_bytes(revisit(rgb, mask, np.random.default_rng([seed, log, visit]))[0])
            yield path


def timed(function, items):
    """The results, and the seconds for each."""
    start = time.thread_time()
    results = [function(item) for item in items]
    return results, (time.thread_time() - start) / len(results)


def stack(templates):
    return {name: np.stack([template[name] for template in templates]) for name in templates[0]}


def rates(distances, pairs, subjects, probing):
    """EER, rank-1 among the `probing` pairs, the worst genuine distance and the best impostor's."""
    same = subjects[pairs[:, 0]] == subjects[pairs[:, 1]]
    tries = [probing & (pairs[:, 0] == probe) for probe in np.unique(pairs[probing, 0])]
    right = sum(distances[own & same].min() < distances[own & ~same].min() for own in tries)
    genuine, impostor = distances[same], distances[~same]
    return verification(genuine, impostor).eer, f"{right}/{len(tries)}", genuine.max(), impostor.min()


def evaluate(name, paths, subjects, pairs, probing):
    """Print both methods' rows. Returns the templates of `log`, and SIFT's seconds for a pair."""
    LOG.extract(Sample(str(paths[0])))
    ours, our_time = timed(lambda path: LOG.extract(Sample(str(path))), paths)
    theirs, their_time = timed(sift_template, paths)
    inliers, pair_time = timed(lambda pair: sift_inliers(theirs[pair[0]], theirs[pair[1]]), pairs)
    best = LOG.best(stack(ours), stack(ours), LOG.rotations({})).score[tuple(pairs.T)]
    for method, distances, seconds in ("log", best, our_time), ("SIFT", -np.array(inliers), their_time):
        eer, rank1, genuine, impostor = rates(distances, pairs, subjects, probing)
        print(f"{name:10}{method:7}{eer:6.3f}{rank1:>9}{genuine:15.3g}{impostor:15.3g}{seconds:11.3f}")
    print(f"{name:10}extraction {their_time / our_time:.1f}x faster; SIFT {pair_time * 1e3:.1f} ms a pair")
    return ours, pair_time * len(pairs)


def gallery_seconds(templates):
    """Seconds for each distinct pair of a gallery. Repeats fill it, and add slow, genuine pairs."""
    starts = range(0, GALLERY, LOG.block_size)
    blocks = [
        stack([templates[n % len(templates)] for n in range(GALLERY)[start : start + LOG.block_size]])
        for start in starts
    ]
    triangle = [(left, right) for n, left in enumerate(blocks) for right in blocks[n:]]
    _, seconds = timed(lambda sides: LOG.best(*sides, LOG.rotations({})), triangle)
    return seconds * len(triangle) / (GALLERY * (GALLERY - 1) / 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=101, help="of the simulated set; 1 was for tuning")
    parser.add_argument("--rivals", type=int, default=19, help="other logs that each simulated probe meets")
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    threadpool_limits(1)
    print("set       method    EER   rank-1  worst genuine  best impostor  s a photo")

    rows = list(csv.DictReader((options.data / "oak" / "manifest.csv").read_text().splitlines()))
    rows.sort(key=lambda row: row["session"])
    subjects, sessions = (np.array([row[column] for row in rows]) for column in ("subject", "session"))
    pairs = np.column_stack(np.tril_indices(len(rows), -1))
    paths = [options.data / "oak" / row["path"] for row in rows]
    oak, oak_seconds = evaluate("oak", paths, subjects, pairs, sessions[pairs[:, 0]] != sessions[pairs[:, 1]])
    count = len(pairs)

    with tempfile.TemporaryDirectory() as folder:
        paths = list(simulate(options.data, Path(folder), options.seed))
        logs, rng = len(paths) // 2, np.random.default_rng(options.seed)
        pairs = np.array(
            [
                (2 * log + 1, 2 * ((log + step) % logs))
                for log in range(logs)
                for step in (0, *rng.permutation(range(1, logs))[: options.rivals])
            ]
        )
        simulated, seconds = evaluate(
            "simulated", paths, np.arange(2 * logs) // 2, pairs, np.ones(len(pairs), bool)
        )

    ours, theirs = gallery_seconds(oak + simulated), (oak_seconds + seconds) / (count + len(pairs))
    print(f"gallery of {GALLERY}: log {ours * 1e6:.1f} us a pair, SIFT {theirs * 1e3:.1f} ms")
    print(f"log is {theirs / ours:.0f}x faster for each pair")


if __name__ == "__main__":
    main()
