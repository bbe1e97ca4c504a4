"""For each method, the best distance of two blocks of its templates by a peer or by plain NumPy.

Each imports its own libraries, since the plain scripts are timed with their imports.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import face_reference


def masked_hamming(probes, references, shifts):
    """A probe at a time, so that its temporaries stay in cache."""

    def words(array, shift=0):
        rolled = (
            np.packbits(np.roll(np.unpackbits(array, axis=-1), shift, axis=-1), axis=-1) if shift else array
        )
        return rolled.reshape(len(array), -1).view(np.uint64)

    right, right_mask = words(references["code"]), words(references["mask"])
    best = np.full((len(probes["code"]), len(right)), np.inf)
    for shift in range(-shifts, shifts + 1):
        for row, code, mask in zip(
            best, words(probes["code"], shift), words(probes["mask"], shift), strict=True
        ):
            valid = mask & right_mask
            differing = np.bitwise_count((code ^ right) & valid).sum(axis=1)
            np.minimum(row, differing / np.bitwise_count(valid).sum(axis=1), out=row)
    return best


def _bits(method, probes, references):
    return masked_hamming(probes, references, len(method.rotations({"code": probes["code"].shape[1:]})) // 2)


def _flat(block):
    return np.ascontiguousarray(block.reshape(len(block), -1), np.float32)


def l1(probes, references):
    import faiss

    return faiss.pairwise_distances(_flat(probes), _flat(references), faiss.METRIC_L1)


def l2(probes, references):
    """By a matrix product, which can leave near neighbours below zero.

    faiss does the same, but its own BLAS is four times slower on processors newer than itself.
    """
    left, right = _flat(probes), _flat(references)
    squares = left @ (-2 * right).T
    squares += np.einsum("ij,ij->i", left, left)[:, None]
    squares += np.einsum("ij,ij->i", right, right)
    return np.sqrt(squares.clip(0, out=squares), out=squares)


def hamming(probes, references, shifts):
    """One call of faiss for each shift, on every core that it may use."""
    import faiss

    bits, right = np.unpackbits(probes, axis=-1), references.reshape(len(references), -1)

    def best_of(some):
        best, counts = np.full((2, len(some), len(right)), right.size * 8, np.int32)
        for shift in range(-shifts, shifts + 1):
            left = np.packbits(np.roll(some, shift, axis=-1), axis=-1)
            pointers = faiss.swig_ptr(left), faiss.swig_ptr(right)
            faiss.hammings(*pointers, len(left), len(right), right.shape[1], faiss.swig_ptr(counts))
            np.minimum(best, counts, out=best)
        return best

    with ThreadPoolExecutor(threads := faiss.omp_get_max_threads()) as pool:
        return np.concatenate(list(pool.map(best_of, np.array_split(bits, threads))))


def _l2(method, probes, references):
    return l2(probes["vector"], references["vector"])


def _keypoints(method, probes, references):
    """The nearest neighbours alone, with no check of their geometry."""
    import cv2

    matcher = cv2.BFMatcher(cv2.NORM_HAMMING)
    return [[matcher.match(probe, reference) for reference in references["code"]] for probe in probes["code"]]


def _fingercode(method, probes, references):
    """Without the masks."""
    left, right = probes["features"], references["features"]
    every = l1(*(side.reshape(-1, *side.shape[2:]) for side in (left, right)))
    return every.reshape(*left.shape[:2], *right.shape[:2]).min(axis=(1, 3))


def _spectral(method, probes, references):
    """Without the masks, and without turning anything."""
    turns = len(method.rotations({}))
    every = l1(probes["features"].repeat(turns, axis=0), references["features"])
    return every.reshape(len(probes["features"]), turns, -1).min(axis=1)


def _shape(method, probes, references):
    left, right = (
        np.stack([side[name] for name in method._profiles], axis=1) for side in (probes, references)
    )
    turned = np.concatenate([np.roll(left, turn, axis=2) for turn in range(left.shape[2])])
    return l1(turned, right).reshape(-1, len(left), len(right)).min(axis=0)


def _fish(method, probes, references):
    """One matrix product for each harmonic, then one inverse transform."""
    from scipy import fft

    def correlation(name, first=slice(None), second=slice(None)):
        left, right = (
            side[name][:, rings].astype(np.float32).view(np.complex64)[..., 0]
            for side, rings in ((probes, first), (references, second))
        )
        return fft.irfft(left.transpose(2, 0, 1).conj() @ right.transpose(2, 1, 0), 256, axis=0)

    inner, outer = slice(-1), slice(1, None)
    apart = np.maximum(correlation("pattern", inner, outer), correlation("pattern", outer, inner))
    return (np.maximum(correlation("pattern"), 0.9 * apart) / np.sqrt(abs(correlation("cover")))).max(axis=0)


def _capped(probes, references):
    weights, means = np.ones(probes.shape[1], np.float32), []
    for probe in probes.astype(np.float32):
        capped = np.minimum(np.abs(probe - references), 1)
        known = capped == capped
        means.append(np.where(known, capped, 0) @ weights / (known @ weights))
    return means


def _face(method, probes, references):
    return np.minimum(*(_capped(probes[name], references[name]) for name in ("relief", "resized_relief")))


def _svm(method, probes, references):
    """A machine for every reference, from the kernel values that the template already holds."""
    return probes["kernel"].astype(float) @ references["weights"].T + references["offset"]


BASELINES = {
    "log": ("OpenCV's matcher", _keypoints),
    "keypoints": ("OpenCV's matcher", _keypoints),
    "log-fingercode": ("faiss L1", _fingercode),
    "log-gabor": ("NumPy", _bits),
    "log-iris": ("NumPy", _bits),
    "log-shape": ("faiss L1", _shape),
    "log-spectral": ("faiss L1", _spectral),
    "fish-iris": ("NumPy", _fish),
    "face": ("NumPy", _face),
    "face-dct": ("faiss L1", lambda _, probes, references: l1(probes["vector"], references["vector"])),
    "face-svm": ("NumPy", _svm),
    **dict.fromkeys(("face-eigen", "face-lda", "face-bayes", "face-pdm"), ("NumPy", _l2)),
    "face-ehmm": (
        "NumPy",
        lambda _, probes, references: face_reference.path_costs(
            probes["observations"], references["model"], references["row_costs"]
        ),
    ),
    "face-psd": (
        "NumPy",
        lambda _, probes, references: face_reference.point_set_distances(
            probes["vertices"], references["vertices"]
        ),
    ),
    "codes": ("faiss Hamming", lambda _, probes, references: hamming(probes["code"], references["code"], 16)),
    "vectors": ("NumPy", _l2),
}
