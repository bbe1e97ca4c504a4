"""The default log method against RootSIFT with RANSAC: accuracy or speed, in one run on one core.

python benchmarks/log_default.py [accuracy|speed] [--seed N] [--rivals N] [--data DIR]
"""

import argparse
import csv
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from scipy.ndimage import binary_fill_holes
from sift import sift_inliers, sift_template
from threadpoolctl import threadpool_limits

from physid_dask.methods.log.default import Log
from physid_dask.metrics import verification
from physid_dask.samples.sample import Sample
from physid_dask.synthetic.logs import render_view
from physid_dask.synthetic.revisits import revisit

SYNTHETIC_LOGS = 30
BLOCK = 256
"""What the engine takes for these templates."""
GALLERY = 2000
SAMPLED = 5
SIFT_PAIRS = 100
LOG = Log()


def cut_outs(data):
    """Each `pith` photo, and its log's mask."""
    for path in sorted((data / "pith").glob("*.jpg")):
        rgb = cv2.imread(str(path))[..., ::-1]
        yield rgb, binary_fill_holes(cv2.medianBlur(rgb.max(axis=2), 5) > 12)


def simulate(data, folder, seed, visits=2):
    """Revisits of each `pith` photo and of some synthetic logs."""
    logs = list(cut_outs(data))
    logs += [
        (view.rgb, view.mask)
        for view in (render_view(len(logs) + n, 0, seed, 800) for n in range(SYNTHETIC_LOGS))
    ]
    for log, (rgb, mask) in enumerate(logs):
        for visit in range(visits):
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


def log_template(path):
    return LOG.extract(Sample(str(path)))


def evaluate(name, paths, subjects, pairs, probing):
    ours, theirs = stack(list(map(log_template, paths))), list(map(sift_template, paths))
    best = LOG.best(ours, ours, LOG.rotations({})).score[tuple(pairs.T)]
    inliers = np.array([sift_inliers(theirs[probe], theirs[reference]) for probe, reference in pairs])
    for method, distances in ("log", best), ("SIFT", -inliers):
        eer, rank1, genuine, impostor = rates(distances, pairs, subjects, probing)
        print(f"{name:10}{method:7}{eer:6.3f}{rank1:>9}{genuine:15.3g}{impostor:15.3g}", flush=True)


def gallery_seconds(templates):
    """Seconds for each distinct pair of a gallery. Repeats fill it, and add slow, genuine pairs."""
    starts = range(0, GALLERY, BLOCK)
    blocks = [
        stack([templates[n % len(templates)] for n in range(GALLERY)[start : start + BLOCK]])
        for start in starts
    ]
    triangle = [(left, right) for n, left in enumerate(blocks) for right in blocks[n:]]
    _, seconds = timed(lambda sides: LOG.best(*sides, LOG.rotations({})), triangle)
    return seconds * len(triangle) / (GALLERY * (GALLERY - 1) / 2)


def accuracy(options, folder):
    print("targets: EER 0 and 9/9 on oak; at most half SIFT's errors on the simulated set")
    print("set       method    EER   rank-1  worst genuine  best impostor")
    rows = list(csv.DictReader((options.data / "oak" / "manifest.csv").read_text().splitlines()))
    rows.sort(key=lambda row: row["session"])
    subjects, sessions = (np.array([row[column] for row in rows]) for column in ("subject", "session"))
    pairs = np.column_stack(np.tril_indices(len(rows), -1))
    paths = [options.data / "oak" / row["path"] for row in rows]
    evaluate("oak", paths, subjects, pairs, sessions[pairs[:, 0]] != sessions[pairs[:, 1]])

    paths = list(simulate(options.data, folder, options.seed))
    logs, rng = len(paths) // 2, np.random.default_rng(options.seed)
    pairs = np.array(
        [
            (2 * log + 1, 2 * ((log + step) % logs))
            for log in range(logs)
            for step in (0, *rng.permutation(range(1, logs))[: options.rivals])
        ]
    )
    evaluate("simulated", paths, np.arange(2 * logs) // 2, pairs, np.ones(len(pairs), bool))


def mirrored(path, folder):
    """Another log, as far as matching goes."""
    cv2.imwrite(str(folder / "mirrored.bmp"), cv2.flip(cv2.imread(str(path)), 1))
    return folder / "mirrored.bmp"


def speed(options, folder):
    sets = {
        "oak": sorted((options.data / "oak").glob("*.jpg")),
        "simulated": list(simulate(options.data, folder, options.seed, visits=1)),
    }
    warm = stack([log_template(sets["oak"][0])])
    LOG.best(warm, warm, LOG.rotations({}))
    ours, theirs = [], []
    for name, paths in sets.items():
        # Both are timed on the same photos; the rest only fill the gallery.
        templates, our_time = timed(log_template, paths[::SAMPLED])
        peers, their_time = timed(sift_template, paths[::SAMPLED])
        ours += templates + [log_template(path) for n, path in enumerate(paths) if n % SAMPLED]
        ours += [log_template(mirrored(path, folder)) for path in paths[::2]]
        theirs += peers
        ratio = their_time / our_time
        print(f"{name}: log {our_time:.3f} s a photo, SIFT {their_time:.3f} s, {ratio:.1f}x (target 2x)")
    rng = np.random.default_rng(options.seed)
    pairs = [rng.choice(len(theirs), 2, replace=False) for _ in range(SIFT_PAIRS)]
    their_time = timed(lambda pair: sift_inliers(theirs[pair[0]], theirs[pair[1]]), pairs)[1]
    our_time = gallery_seconds(ours)
    print(f"gallery of {GALLERY}: log {our_time * 1e6:.1f} us a pair, SIFT {their_time * 1e3:.1f} ms")
    print(f"log is {their_time / our_time:.0f}x faster for each pair (target 1000x)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["accuracy", "speed"], help="default: both")
    parser.add_argument(
        "--seed", type=int, default=102, help="of the simulated set; 1 and 101 were for tuning"
    )
    parser.add_argument("--rivals", type=int, default=19, help="other logs that each simulated probe meets")
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    threadpool_limits(1)
    with tempfile.TemporaryDirectory() as folder:
        for part in accuracy, speed:
            if options.part in (None, part.__name__):
                part(options, Path(folder))


if __name__ == "__main__":
    main()
