"""Whether photos of a package show the product that its code names."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from physid_dask import files
from physid_dask.engine.extraction import extract
from physid_dask.engine.templates import template_key
from physid_dask.errors import InputError, SampleError
from physid_dask.learning.openset import probability
from physid_dask.learning.voting import fused_probability, vote
from physid_dask.methods.options import make_method
from physid_dask.methods.texture.base import REAL, TextureFeature
from physid_dask.methods.texture.patches import surface
from physid_dask.methods.texture.registry import FEATURES, feature_class, make_features
from physid_dask.samples.barcodes import canonical_code, read_product_code
from physid_dask.samples.sample import Sample
from physid_dask.store.models import Feature, Repository, read_model, read_repository

Path = str | os.PathLike[str]
SMALLEST_PHOTO = 64


def authenticate(
    models: Path,
    photos: Mapping[str, Path] | Path,
    *,
    code: str | None = None,
    code_photo: Path | None = None,
    features: Any = (),
) -> dict[str, Any]:
    """Judge one package, given a photo for each modality and its product's code, typed or photographed.

    `genuine` is the majority vote of the modalities, and `probability` their joint one at even prior odds.
    `features` names the classes of your own that the models were trained with.
    """
    folder = files.resolve(models)
    repository = read_repository(folder)
    name, number = _product(repository, code, code_photo)
    product = repository.products[name]
    modalities = sorted({voter.modality for voter in product.voters})
    samples = _samples(photos, modalities, name)
    own = {feature.name: type(feature) for feature in make_features(features, {})} if features else {}
    fusion, chances = read_model(folder, product.fusion), np.zeros((len(product.voters), 1))
    for at in fusion["chosen"]:
        voter = product.voters[at]
        feature, sample = _feature(repository.features[voter.feature], own), samples[voter.modality]
        if isinstance(template := extract(feature, sample), str):
            raise InputError(f"{sample.path}: {template}")
        if (side := min(sample.shared(surface).grey.shape)) < SMALLEST_PHOTO:
            raise InputError(f"{sample.path} is {side} pixels across, and a verdict needs {SMALLEST_PHOTO}")
        real = template.pop(REAL)
        patches = {array: values[real] for array, values in template.items()}
        vectors = feature.encode(patches, read_model(folder, voter.encoder))
        # The lower median reaches the threshold just if most patches do.
        chances[at] = np.quantile(
            probability(read_model(folder, voter.machine), vectors), 0.5, method="lower"
        )

    def votes_for(modality: int) -> bool:
        chosen = fusion["chosen"][fusion["modalities"][fusion["chosen"]] == modality]
        return vote(fusion | {"chosen": chosen}, chances).item()

    return {
        "product": name,
        "code": number,
        "genuine": vote(fusion, chances).item(),
        "probability": fused_probability(fusion, chances).item(),
        "votes": {modality: votes_for(at) for at, modality in enumerate(modalities)},
    }


def _product(repository: Repository, typed: str | None, photo: Path | None) -> tuple[str, str]:
    codes = [] if typed is None else [canonical_code(str(typed).strip())]
    if photo is not None:
        try:
            codes.append(read_product_code(files.read(files.existing_file(photo))))
        except SampleError as error:
            raise InputError(f"{photo}: {error}") from error
    if not codes:
        raise InputError("give the product's code with --code, or a photo of it with --code-photo")
    owners = {code: name for name, product in repository.products.items() for code in product.codes}
    if len({owners.get(code, code) for code in codes}) > 1:
        raise InputError(f"conflicting product codes: {codes[0]} was typed, but {photo} reads {codes[1]}")
    if codes[0] not in owners:
        raise InputError(f"unknown product {codes[0]!r}: the repository has no model of it")
    return owners[codes[0]], codes[-1]


def _samples(photos: Mapping[str, Path] | Path, modalities: list[str], product: str) -> dict[str, Sample]:
    """All are needed, or leaving out the photo that looks wrong would change the vote."""
    named = photos if isinstance(photos, Mapping) else {modalities[0]: photos}
    if sorted(modality.upper() for modality in named) != modalities:
        raise InputError(
            f"{product} needs one photo of each of {', '.join(modalities)}, "
            f"but got {', '.join(named) if isinstance(photos, Mapping) else 'one with no modality'}"
        )
    return {modality.upper(): Sample(files.existing_file(path)) for modality, path in named.items()}


def _feature(stored: Feature, own: Mapping[str, type[TextureFeature]]) -> TextureFeature:
    """A repository never causes code to be imported."""
    if stored.name not in own and stored.name not in FEATURES:
        raise InputError(
            f"feature {stored.name} is not built in: name its class with --features module:Class"
        )
    feature = make_method(own.get(stored.name) or feature_class(stored.name), stored.options)
    if not isinstance(feature, TextureFeature) or template_key(feature) != stored.template_key:
        raise InputError(
            f"feature {stored.name} has changed since the models were made; run physid train again"
        )
    return feature
