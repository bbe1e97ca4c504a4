"""What we write and read without zarr is what zarr reads and writes."""

import json
from pathlib import Path

import numpy as np
import pytest
import zarr

from physid_dask.errors import DamagedError
from physid_dask.store.groups import Groups, read_metadata, read_values

FROZEN = Path(__file__).parents[2] / "storage/format-1.zarr"
NUMBERS = np.arange(6).reshape(2, 3)
ARRAYS = {
    **{kind: NUMBERS.astype(kind) for kind in ("bool", "uint8", "int16", "float16", "float64", "complex64")},
    "transposed": np.float32(NUMBERS.T),
    "big_endian": NUMBERS.astype(">i4"),
    "single": np.array(np.nan),
    "empty": np.zeros((0, 2), np.int32),
    "text": np.array([["", "ü", "007"], ["a", "b", "c"]]).T,
    "word": np.array("one"),
}


def save(groups, folder):
    for name, data in groups.files().items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def test_zarr_reads_every_type_and_shape_as_we_do(tmp_path):
    groups = Groups()
    groups.add_group("a/b", {name: (("x", "y")[: one.ndim], one) for name, one in ARRAYS.items()}, {"n": 1})
    save(groups, tmp_path)
    group = zarr.open_group(tmp_path / "a", mode="r")["b"]
    assert group.attrs["n"] == 1
    for name, values in ARRAYS.items():
        for found in (group[name][...], read_values(str(tmp_path), f"a/b/{name}")):
            assert np.shape(found) == values.shape
            np.testing.assert_equal(np.asarray(found).tolist(), values.tolist())


def test_the_metadata_and_values_are_those_of_the_frozen_store():
    arrays = [
        (path, one) for path, one in zarr.open_group(FROZEN, mode="r").members(None) if hasattr(one, "shape")
    ]
    assert len(arrays) > 40
    for path, array in arrays:
        stored, groups = read_metadata(str(FROZEN), path), Groups()
        dtype = "str" if stored["data_type"] == "string" else stored["data_type"]
        names = stored.get("dimension_names", ())
        groups.add_array(path, names, array.shape, array.chunks, dtype, **stored["attributes"])
        assert json.loads(groups.files()[f"{path}/zarr.json"]) == stored
        np.testing.assert_array_equal(read_values(str(FROZEN), path), array[...], strict=True)


def test_an_array_of_many_chunks_is_joined_and_a_lost_chunk_is_an_error(tmp_path):
    groups, values = Groups(), np.arange(35, dtype=np.float32).reshape(5, 7)
    groups.add_array("a", ("x", "y"), values.shape, (2, 3), "float32")
    save(groups, tmp_path)
    zarr.open_array(tmp_path / "a")[...] = values
    np.testing.assert_array_equal(read_values(str(tmp_path), "a"), values)
    (tmp_path / "a/c/2/1").unlink()
    with pytest.raises(DamagedError):
        read_values(str(tmp_path), "a")
