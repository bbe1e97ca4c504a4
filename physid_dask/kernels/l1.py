"""Masked L1 between quantised features that were stored at several rotations."""

from physid_dask.kernels.devices import Array, module_of
from physid_dask.kernels.differences import l1


def masked_l1(probes: Array, probe_valid: Array, references: Array, reference_valid: Array) -> Array:
    """The mean absolute difference over the cells valid in both; NaN where under a tenth are.

    Features are uint8 (sample, cell, feature) and must be zero in invalid cells. The plain sum then
    differs from the masked one only by each side's total in the cells that the other lacks, and a
    small matrix product, exact in float64, takes that away.
    """
    xp = module_of(probes)
    cells, depth = probes.shape[1:]
    sums = l1(probes.reshape(len(probes), -1), references.reshape(len(references), -1))
    probe_valid, reference_valid = probe_valid.astype(xp.float64), reference_valid.astype(xp.float64)
    probe_totals, reference_totals = (
        side.sum(axis=2, dtype=xp.uint32).astype(xp.float64) for side in (probes, references)
    )
    unmatched = probe_totals @ (1 - reference_valid).T + (1 - probe_valid) @ reference_totals.T
    shared = probe_valid @ reference_valid.T
    return ((sums - unmatched) / xp.where(10 * shared >= cells, shared * depth, xp.nan)).astype(xp.float32)


def masked_l1_over_rotations(
    probes: Array, probe_valid: Array, references: Array, reference_valid: Array
) -> Array:
    """`masked_l1` with a second axis of R stored rotations, as (2R - 1, probe, reference).

    Entry `d + R - 1` is the minimum over the probe's rotation i and the reference's j with i - j = d.
    """
    xp = module_of(probes)
    stored = probes.shape[1]
    flat = [
        array.reshape(-1, *array.shape[2:]) for array in (probes, probe_valid, references, reference_valid)
    ]
    pairs = masked_l1(*flat).reshape(len(probes), stored, len(references), stored).transpose(1, 3, 0, 2)
    scores = xp.full((2 * stored - 1, len(probes), len(references)), xp.nan, xp.float32)
    for turn in range(stored):
        window = scores[turn : turn + stored]
        xp.fmin(window, pairs[turn, ::-1], out=window)
    return scores
