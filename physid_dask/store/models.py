"""A model repository: one JSON index, and the archives of arrays that it names."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from physid_dask import files
from physid_dask.errors import DamagedError, InputError
from physid_dask.store.workspace import load_arrays, save_arrays
from physid_dask.version import __version__

INDEX, ARRAYS = "models.json", "arrays"
Key = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]


class Feature(BaseModel):
    name: str
    options: dict[str, Any]
    template_key: Key


class Voter(BaseModel):
    """One classifier, on one feature of one modality."""

    feature: str
    modality: str
    encoder: Key
    machine: Key


class Product(BaseModel):
    codes: list[str]
    voters: list[Voter] = Field(min_length=1)
    fusion: Key
    f_measure: float
    """Of the vote, on the patches that the inner loop held out."""


class Repository(BaseModel):
    physid: str = __version__
    format: Literal[1] = 1
    features: dict[str, Feature]
    products: dict[str, Product]


def read_repository(folder: str) -> Repository:
    try:
        return Repository.model_validate_json(files.read(f"{folder}/{INDEX}"))
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError) as error:
        raise InputError(f"{folder} is not a model repository from physid train") from error
    except ValidationError as error:
        raise InputError(f"{folder}/{INDEX} is damaged, or from a newer physid-dask") from error


def write_repository(folder: str, repository: Repository) -> None:
    """The index is replaced in one step, and only then do the arrays of the old one go."""
    files.write(f"{folder}/{INDEX}", repository.model_dump_json(indent=1).encode())
    voters = [voter for product in repository.products.values() for voter in product.voters]
    keys = [product.fusion for product in repository.products.values()]
    keys += [key for voter in voters for key in (voter.encoder, voter.machine)]
    for name in set(files.names_in(f"{folder}/{ARRAYS}")) - {f"{key}.npz" for key in keys}:
        files.remove(f"{folder}/{ARRAYS}/{name}")


def write_model(folder: str, key: str, arrays: Mapping[str, np.ndarray]) -> None:
    save_arrays(f"{folder}/{ARRAYS}/{key}.npz", arrays)


def read_model(folder: str, key: str) -> dict[str, np.ndarray]:
    try:
        return load_arrays(f"{folder}/{ARRAYS}/{key}.npz")
    except DamagedError as error:
        raise InputError(f"{error.path} is missing or damaged; run physid train again") from error


def has_model(folder: str, key: str) -> bool:
    try:
        read_model(folder, key)
    except InputError:
        return False
    return True
