"""Training the models that `authenticate` uses."""

import os
import re
from collections.abc import Mapping
from typing import Any, get_args

import numpy as np

from physid_dask import files
from physid_dask.api.folders import SCRATCH, read_index, working_in
from physid_dask.engine.crossval.design import COPIES_NOTICE, filled, package_names, without_copies
from physid_dask.engine.gallery import Selection
from physid_dask.engine.inputs import Inputs
from physid_dask.engine.profile import checked_profile
from physid_dask.engine.templates import template_key
from physid_dask.engine.training import Stock, train_products
from physid_dask.errors import InputError, equalities, some_of
from physid_dask.job import merged_selection
from physid_dask.learning.openset import Classifier
from physid_dask.learning.protocols import FEWEST_PRODUCTS, Column
from physid_dask.methods.texture.registry import make_features
from physid_dask.samples.barcodes import canonical_code
from physid_dask.samples.manifest import Manifest, read_manifest
from physid_dask.samples.table import distinct
from physid_dask.store.models import ARRAYS, INDEX, Feature, Repository, read_repository, write_repository
from physid_dask.store.workspace import Workspace

Path = str | os.PathLike[str]
FEWEST_PACKAGES = 2


def train(
    data: Path,
    *,
    out: Path,
    features: Any = "default",
    classifier: Classifier = "w-svm",
    options: Mapping[str, Any] | None = None,
    train: Selection | list[str] = None,
    cluster: Path = "local",
    client: Any = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Write a model repository into the folder `out`, with a model for every product of the manifest.

    A product with too few packages gets none, and is listed under `negatives_only`.
    """
    if classifier not in get_args(Classifier):
        raise InputError(f"unknown classifier {classifier!r}; there are {', '.join(get_args(Classifier))}")
    folder, chosen = files.resolve(out), make_features(features, options or {})
    profile = checked_profile(os.fspath(cluster), client)
    manifest, selection = read_manifest(data).with_one_spelling(), merged_selection(train)
    rows = np.flatnonzero(manifest.select(selection, "--train")) if selection else np.arange(len(manifest))
    stock = _stock(manifest, rows)
    codes = _products_to_model(stock, folder)
    with working_in(folder, INDEX, profile, client, progress, chosen) as runner:
        inputs = Inputs(manifest)
        contents = inputs.source_for(chosen[0]).keys(runner)[1]
        # A copy would validate the machine that was trained on it.
        rows, copies = without_copies(manifest, stock.rows, contents, stock.modalities.numbers)
        if copies:
            runner.progress.note(COPIES_NOTICE + equalities(copies))
            stock = _stock(manifest, rows)
            codes = _products_to_model(stock, folder)
        files.make_folder(f"{folder}/{ARRAYS}")
        products = train_products(
            folder, stock, inputs, codes, chosen, classifier, Workspace(f"{folder}/{SCRATCH}"), runner
        )
        described = {
            one.label: Feature(
                name=one.name, options=one.model_dump(mode="json"), template_key=template_key(one)
            )
            for one in chosen
        }
        write_repository(folder, Repository(features=described, products=products))
    return {
        "models": folder,
        "products": {
            name: {
                "codes": product.codes,
                "modalities": list(dict.fromkeys(voter.modality for voter in product.voters)),
                "inner_f_measure": product.f_measure,
            }
            for name, product in products.items()
        },
        "negatives_only": [name for name in stock.products.names if name not in products],
    }


def _stock(manifest: Manifest, rows: np.ndarray) -> Stock:
    ids, subjects = manifest.column("id"), manifest.column("subject")
    modalities, instances = filled(manifest, "modality"), package_names(manifest)
    # Without a package's name, a photo is all that can be held out.
    packages = np.where(instances == "", ids, subjects + " / " + instances)
    rows = np.array(sorted(rows, key=lambda row: (subjects[row], packages[row], ids[row])))

    def numbered(column: np.ndarray) -> Column:
        names, numbers = distinct(column[rows])
        return Column(numbers, names.tolist())

    return Stock(
        manifest, rows, numbered(subjects), numbered(np.strings.upper(modalities)), numbered(packages).numbers
    )


def _products_to_model(stock: Stock, folder: str) -> dict[int, list[str]]:
    """With their codes."""
    codes = _codes(stock, _targets(stock))
    if read_index(folder, INDEX):
        names = {stock.products.names[target] for target in codes}
        if lost := sorted(set(read_repository(folder).products) - names):
            raise InputError(
                f"{folder} holds models of {some_of(lost)}, which this job would delete; choose another --out"
            )
    return codes


def _targets(stock: Stock) -> list[int]:
    """The products that have packages to hold out, in every modality that they have at all."""
    products, modalities = stock.products, stock.modalities
    counts = np.zeros((len(products.names), len(modalities.names)), np.int64)
    np.add.at(counts, tuple(np.unique([products.numbers, modalities.numbers, stock.packages], axis=1)[:2]), 1)
    for name, column in zip(modalities.names, counts.T, strict=True):
        if len(present := [products.names[one] for one in np.flatnonzero(column)]) < FEWEST_PRODUCTS:
            raise InputError(
                f"modality {name} needs {FEWEST_PRODUCTS} products to train on, but has {some_of(present)}"
            )
    fewest = np.where(counts > 0, counts, counts.max()).min(axis=1)
    if fewest.max() < FEWEST_PACKAGES:
        raise InputError(
            f"a model needs {FEWEST_PACKAGES} packages of its product in each modality, "
            f"but {some_of(products.names, 10)} have only 1"
        )
    return np.flatnonzero(fewest >= FEWEST_PACKAGES).tolist()


def _codes(stock: Stock, targets: list[int]) -> dict[int, list[str]]:
    """A product answers to its name, and to every cell of its `code` column."""
    names, written = stock.products.names, stock.manifest.codes
    cells = [""] * len(stock.rows) if written is None else written[stock.rows].tolist()
    if rounded := [cell for cell in cells if re.fullmatch(r"\d[.,]\d+E\+\d+", cell, re.IGNORECASE)]:
        raise InputError(f"code {rounded[0]} has lost digits in a spreadsheet; format that column as text")
    cells = [re.sub(r"^(\d+)\.0$", r"\1", cell) for cell in cells]
    owners: dict[str, int] = {}
    for code, product in [
        *zip(names, range(len(names)), strict=True),
        *zip(cells, stock.products.numbers.tolist(), strict=True),
    ]:
        if code and (owner := owners.setdefault(canonical_code(code), product)) != product:
            raise InputError(f"code {code} is given to both {names[owner]} and {names[product]}")
    return {target: [code for code, owner in owners.items() if owner == target] for target in targets}
