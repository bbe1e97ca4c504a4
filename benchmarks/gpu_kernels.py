"""The GPU kernels beside PyTorch, as medians on random data. Needs CuPy, PyTorch and a GPU with fp8.

Our times are whole calls, preparation included. The fp8 peer's is its matrix product alone.
"""

from collections.abc import Callable
from functools import partial
from statistics import median
from time import perf_counter

import cupy
import torch

from physid_dask.kernels.differences import l1
from physid_dask.kernels.hamming import best_hamming
from physid_dask.kernels.ranking import Candidates, rank_block

ROWS, WIDTH, SHIFTS = 20, 64, 16
BITS, STEPS = 8 * ROWS * WIDTH, 2 * SHIFTS + 1
FEATURES = 49_152
PEER_SIDE = 8192


def seconds(work: Callable[[], object], repeats: int = 15) -> float:
    def once() -> float:
        torch.cuda.synchronize()
        start = perf_counter()
        work()
        torch.cuda.synchronize()
        return perf_counter() - start

    once()
    return median(once() for _ in range(repeats))


def random_bytes(*shape: int) -> cupy.ndarray:
    return cupy.random.randint(0, 256, shape).astype(cupy.uint8)


def show(work: str, time: float, amount: int, unit: str, peer: float) -> None:
    rate = amount / time
    print(f"{work:38}{1e3 * time:8.3f}{rate / 1e12:9.2f}  {unit:10}{peer / 1e12:9.2f}{rate / peer:8.1f}x")


def fp8_rate() -> float:
    left, right = (torch.randn(PEER_SIDE, BITS, device="cuda").sign().to(torch.float8_e4m3fn) for _ in "ab")
    one = torch.ones((), device="cuda")
    product = partial(torch._scaled_mm, left, right.T, one, one, out_dtype=torch.float32)
    times = [seconds(partial(product, use_fast_accum=fast)) for fast in (False, True)]
    return PEER_SIDE**2 * BITS / min(times)


def hamming(side: int, masked: bool, peer: float) -> None:
    probes, references, *masks = (random_bytes(side, ROWS, WIDTH) for _ in range(4 if masked else 2))
    time = seconds(lambda: best_hamming(probes, references, SHIFTS, *masks))
    work = f"{'masked ' if masked else ''}Hamming, {side:,} x {side:,}"
    # With masks the peer needs two products: one of -1, 0 and +1, and one of the masks.
    show(work, time, side**2 * STEPS * BITS, "Tbit/s", peer / 2 if masked else peer)


def absolute_sums(side: int) -> None:
    vectors = [random_bytes(side, FEATURES) for _ in "ab"]
    floats = [torch.from_dlpack(array).float() for array in vectors]
    amount = side**2 * FEATURES
    peer = amount / seconds(lambda: torch.cdist(*floats, p=1), repeats=3)
    show(f"uint8 L1, {side:,} x {side:,}", seconds(lambda: l1(*vectors)), amount, "T values/s", peer)


def ranking(side: int, transposed: bool) -> None:
    """The hard case: empty lists of ten candidates, and half of all scores at or below the mate's."""
    scores = cupy.random.random((side, side), cupy.float32)
    scores = scores.T if transposed else scores
    numbers = cupy.arange(side, dtype=cupy.int32)
    labels = cupy.full(side, 0.5, cupy.float32), numbers, numbers // 2, numbers, numbers // 2

    def rank() -> None:
        seen, rivals = cupy.zeros((side, side // 64 + 1), cupy.uint32), cupy.zeros(side, cupy.int32)
        nobody = cupy.full((2, side, 10), -1, cupy.int32)
        candidates = Candidates(cupy.full((side, 10), cupy.inf, cupy.float32), *nobody)
        rank_block(scores, *labels, 0, seen, rivals, candidates)

    work = f"ranking, {side:,} x {side:,}{', transposed' if transposed else ''}"
    print(f"{work:38}{1e3 * seconds(rank):8.3f}")


def main() -> None:
    print(f"{torch.cuda.get_device_name()}, CuPy {cupy.__version__}, PyTorch {torch.__version__}")
    print(f"Hamming: {BITS:,} bits, best of {STEPS} shifts; peer torch._scaled_mm in fp8, halved for masks")
    print(f"L1: {FEATURES:,} features; peer torch.cdist(p=1)")
    print(f"{'work':38}{'ms':>8}{'rate':>9}  {'':10}{'peer':>9}{'ratio':>9}")
    peer = fp8_rate()
    for masked in (False, True):
        for side in (10_000, 512):
            hamming(side, masked, peer)
    for side in (2048, 288):
        absolute_sums(side)
    for transposed in (False, True):
        ranking(10_000, transposed)


if __name__ == "__main__":
    main()
