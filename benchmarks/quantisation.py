"""FingerCode's EER from uint8 features and from floats: python benchmarks/quantisation.py MANIFEST"""

import sys
from itertools import combinations, product

import numpy as np

import physid_dask as pid
from physid_dask.methods.log.face import locate_face
from physid_dask.methods.log.fingercode import LogFingerCode
from physid_dask.samples.manifest import read_manifest


def float_distance(probe: tuple[np.ndarray, np.ndarray], reference: tuple[np.ndarray, np.ndarray]) -> float:
    turns = product(zip(*probe, strict=True), zip(*reference, strict=True))
    return min(np.abs(left - right)[ours & theirs].mean() for (left, ours), (right, theirs) in turns)


def main(data: str) -> None:
    manifest, method = read_manifest(data), LogFingerCode(least_spread=0)
    samples = [pid.Sample(path) for path in manifest.paths]
    templates = [method.extract(sample) for sample in samples]
    block = {name: np.stack([template[name] for template in templates]) for name in templates[0]}
    floats = [
        method.deviations(sample.shared(locate_face), float(turn))
        for sample, turn in zip(samples, block["alignment"], strict=True)
    ]
    pairs = np.array(list(combinations(range(len(samples)), 2)))
    genuine = np.equal(*np.array(manifest.subjects)[pairs.T])
    for kind, scores in (
        ("uint8", method.compare(block, block).min(axis=0)[tuple(pairs.T)]),
        ("float", np.array([float_distance(floats[left], floats[right]) for left, right in pairs])),
    ):
        print(f"{kind}: EER {pid.metrics.verification(scores[genuine], scores[~genuine]).eer:.2%}")


if __name__ == "__main__":
    main(sys.argv[1])
