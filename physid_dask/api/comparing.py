"""All pairs of two sets of templates, without a store."""

import math
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from physid_dask.errors import InputError
from physid_dask.kernels.devices import Device, count_gpus, to_device, to_host
from physid_dask.methods.arrays import Codes, Vectors, unmasked
from physid_dask.methods.base import ArrayMethod
from physid_dask.methods.options import make_method

BLOCK_BYTES = {"cpu": 2**25, "gpu": 2**28}
"""The most scores, and the most templates on each side, in one task."""


def compare(
    probes: Any,
    references: Any = None,
    *,
    metric: str,
    shifts: int = 0,
    probe_mask: Any = None,
    reference_mask: Any = None,
    device: Device = "cpu",
) -> xr.DataArray:
    """Lazy float32 distances between NumPy, Dask, zarr or xarray arrays, as `codes` and `vectors` give.

    `hamming` takes packed bits (sample, row, byte) and optional masks, and `circular` takes (sample, ring,
    angle); both give (rotation, probe, reference). `l1`, `l2` and `cosine` take (sample, feature) and give
    (probe, reference). Without `references`, the probes are compared with each other.

    >>> compare([[0, 0], [1, 2]], [[1, 1]], metric="l1").values.tolist()
    [[2.0], [1.0]]
    """
    if device not in BLOCK_BYTES:
        raise InputError(f"device is cpu or gpu, not {device!r}")
    if device == "gpu":
        count_gpus()
    if references is None:
        references, reference_mask = probes, probe_mask if reference_mask is None else reference_mask
    if metric not in ("hamming", "l1", "l2", "cosine", "circular"):
        raise InputError(f"metric is hamming, l1, l2, cosine or circular, not {metric!r}")
    if metric != "hamming" and (shifts or probe_mask is not None or reference_mask is not None):
        raise InputError(f"shifts and masks go with metric hamming, not {metric}")
    cls, options = (Codes, {"shifts": shifts}) if metric == "hamming" else (Vectors, {"metric": metric})
    method = make_method(cls, {"file": "", **options})
    assert isinstance(method, ArrayMethod)

    sides = [_arrays(probes, probe_mask), _arrays(references, reference_mask)]
    for arrays in sides:
        method.check(arrays)
    shapes, other = (_template_shapes(method, arrays["file"]) for arrays in sides)
    if shapes != other:
        raise InputError(
            f"probes of shape {sides[0]['file'].shape} do not fit references of {sides[1]['file'].shape}"
        )
    rotations = method.rotations(shapes).astype(np.float32)
    sample_bytes = math.prod(sides[0]["file"].shape[1:]) * sides[0]["file"].dtype.itemsize
    side = min(math.isqrt(BLOCK_BYTES[device] // (4 * len(rotations))), BLOCK_BYTES[device] // sample_bytes)
    blocks = [
        argument
        for axis, arrays in zip("pr", sides, strict=True)
        for array in arrays.values()
        for argument in (_in_blocks(array, 2 ** max(0, side.bit_length() - 1)), axis + "ab"[: array.ndim - 1])
    ]
    block = partial(_compare_block, method, len(rotations), device, [list(arrays) for arrays in sides])
    meta = np.empty((0, 0, 0), np.float32)
    scores = da.blockwise(
        block, "tpr", *blocks, new_axes={"t": len(rotations)}, concatenate=True, meta=meta, align_arrays=False
    )
    if metric in ("l1", "l2", "cosine"):
        return xr.DataArray(scores[0], dims=("probe", "reference"), name="score")
    rotation = xr.Variable("rotation", rotations, {"units": "degrees"})
    return xr.DataArray(scores, {"rotation": rotation}, ("rotation", "probe", "reference"), "score")


def _arrays(values: Any, mask: Any) -> dict[str, Any]:
    given = {"file": values} if mask is None else {"file": values, "mask": mask}
    given = {name: array.data if isinstance(array, xr.DataArray) else array for name, array in given.items()}
    given = {name: array if hasattr(array, "chunks") else unmasked(array) for name, array in given.items()}
    if any(np.isnan(array.shape).any() for array in given.values()):
        raise InputError("the Dask array's shape is unknown; call its compute_chunk_sizes() first")
    return given


def _template_shapes(method: ArrayMethod, array: Any) -> dict[str, tuple[int, ...]]:
    template = method.convert({"file": np.zeros((1, *array.shape[1:]), array.dtype)})
    return {name: values.shape[1:] for name, values in template.items()}


def _in_blocks(array: Any, side: int) -> da.Array:
    chunks = (side, *array.shape[1:])
    return array.rechunk(chunks) if isinstance(array, da.Array) else da.from_array(array, chunks, name=False)


def _compare_block(
    method: ArrayMethod, rotations: int, device: Device, names: list[list[str]], *blocks: np.ndarray
) -> np.ndarray:
    given = iter(blocks)
    sides = [{name: next(given) for name in side} for side in names]
    if not all(shape := [len(side["file"]) for side in sides]):
        return np.empty((rotations, *shape), np.float32)
    templates = [
        {name: to_device(array, device) for name, array in method.convert(side).items()} for side in sides
    ]
    return to_host(method.checked_compare(templates[0], templates[1], rotations))
