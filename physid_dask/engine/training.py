"""Training a model for each product: templates, encoders, machines, and the fusion of their votes."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from physid_dask.digest import digest
from physid_dask.engine.axes import StoredAxes
from physid_dask.engine.crossval.design import VERSION
from physid_dask.engine.crossval.folds import PatchTable, Source
from physid_dask.engine.crossval.outcomes import Extracted
from physid_dask.engine.inputs import Inputs
from physid_dask.engine.runner import Runner
from physid_dask.engine.templates import TemplatePlan, make_templates, template_key
from physid_dask.errors import InputError, some_of
from physid_dask.evaluation.overlap import f_measure
from physid_dask.learning.openset import Classifier
from physid_dask.learning.protocols import Column
from physid_dask.learning.training import TRAINING_PATCHES, learn_encoder, train_target
from physid_dask.learning.voting import draw_attempts, fit_fusion, vote
from physid_dask.methods.texture.base import REAL, TextureFeature
from physid_dask.samples.manifest import Manifest
from physid_dask.store.models import Product, Voter, has_model, read_model, write_model
from physid_dask.store.workspace import Workspace


class Stock(NamedTuple):
    """The training photos, in an order that does not depend on the manifest's."""

    manifest: Manifest
    rows: np.ndarray
    products: Column
    modalities: Column
    packages: np.ndarray


class Lesson(NamedTuple):
    """One encoder to learn or, with a `target`, one machine to train on it."""

    feature: str
    modality: int
    encoder: str
    key: str
    target: int | None = None
    classifier: Classifier = "rbf"


def train_products(
    folder: str,
    stock: Stock,
    inputs: Inputs,
    codes: dict[int, list[str]],
    features: Sequence[TextureFeature],
    classifier: Classifier,
    workspace: Workspace,
    runner: Runner,
) -> dict[str, Product]:
    """Models of the products that have `codes`. Those that `folder` holds for the same input stand."""
    encoders, machines = [], []
    voters: dict[int, list[Voter]] = {target: [] for target in codes}
    for feature in features:
        keys = inputs.source_for(feature).keys(runner)[0][stock.rows]
        for modality, name in enumerate(stock.modalities.names):
            own = stock.modalities.numbers == modality
            products, packages = stock.products.numbers[own], stock.packages[own]
            encoder = digest(VERSION, template_key(feature), keys[own], products, packages)
            encoders.append(Lesson(feature.label, modality, encoder, encoder))
            for target in sorted(set(codes) & set(products.tolist())):
                key = digest(encoder, target, classifier)
                machines.append(Lesson(feature.label, modality, encoder, key, target, classifier))
                voters[target].append(
                    Voter(feature=feature.label, modality=name, encoder=encoder, machine=key)
                )
    encoders, machines = (
        [one for one in lessons if not has_model(folder, one.key)] for lessons in (encoders, machines)
    )
    if missing := encoders + machines:
        photos = np.flatnonzero(np.isin(stock.modalities.numbers, [one.modality for one in missing]))
        needed = [feature for feature in features if any(one.feature == feature.label for one in missing)]
        sources = _sources(stock, photos, inputs, needed, workspace, runner)
        learn = partial(_learn, folder, sources, stock.modalities.numbers[photos])
        for stage, lessons in (("encoders", encoders), ("machines", machines)):
            if lessons:
                runner.begin(stage, len(lessons), stage)
                list(runner.map(learn, lessons, [1] * len(lessons), seconds=0.3 * len(lessons)))
    return {
        stock.products.names[target]: _fused(folder, target, voters[target], codes[target])
        for target in codes
    }


def _sources(
    stock: Stock,
    photos: np.ndarray,
    inputs: Inputs,
    features: Sequence[TextureFeature],
    workspace: Workspace,
    runner: Runner,
) -> dict[str, Source]:
    """Each feature's patches of those photos."""
    every, rows, plans = np.arange(len(photos)), stock.rows[photos], []
    extracted = Extracted(photos, stock.manifest.column("id")[rows], rows)
    for feature in features:
        source = inputs.source_for(feature)
        keys = source.keys(runner)[0][rows]
        axis = StoredAxes(workspace, feature.label).match("sample", every, extracted.ids, keys)
        plans.append(TemplatePlan(feature, source, axis, None, None, extracted, workspace, runner))
    runner.accept_input()
    make_templates(plans, extracted, runner)
    sources, labels = {}, (stock.products.numbers[photos], stock.packages[photos])
    for feature, plan in zip(features, plans, strict=True):
        failures = zip(extracted.ids.tolist(), plan.failures().tolist(), strict=True)
        if failed := [f"{name} ({reason})" for name, reason in failures if reason]:
            raise InputError(f"these photos cannot be trained on; mend or remove them: {some_of(failed)}")
        patches = PatchTable(*np.nonzero(np.concatenate([chunks.read(REAL) for chunks in plan.chunks])))
        sources[feature.label] = Source(feature, plan.chunks, every, patches, *labels, TRAINING_PATCHES)
    return sources


def _learn(folder: str, sources: dict[str, Source], modalities: np.ndarray, batch: list[Lesson]) -> None:
    for lesson in batch:
        source = sources[lesson.feature]
        examples = source.examples(np.flatnonzero(modalities[source.patches.photos] == lesson.modality))
        if lesson.target is None:
            model = learn_encoder(source.feature, examples)
        else:
            learnt = read_model(folder, lesson.encoder)
            _, trained = train_target(
                source.feature, examples, lesson.target, [lesson.classifier], learnt=learnt
            )
            model, held_out, chances = trained[lesson.classifier]
            model |= {"inner_product": examples.classes[held_out], "inner_probability": chances}
        write_model(folder, lesson.key, model)


def _fused(folder: str, target: int, voters: list[Voter], codes: list[str]) -> Product:
    machines = [read_model(folder, voter.machine) for voter in voters]
    modalities = np.unique([voter.modality for voter in voters], return_inverse=True)[1]
    # Modalities may have been trained against different products, so all others count as one.
    sides = [(machine["inner_product"] == target).astype(np.int64) for machine in machines]
    drawn = draw_attempts(sides, modalities)
    chances = np.array(
        [machine["inner_probability"][at] for machine, at in zip(machines, drawn, strict=True)]
    )
    genuine = sides[0][drawn[0]] > 0
    fusion = fit_fusion(chances, np.concatenate([one["threshold"] for one in machines]), modalities, genuine)
    write_model(folder, key := digest("fusion", [voter.machine for voter in voters]), fusion)
    return Product(
        codes=codes, voters=voters, fusion=key, f_measure=f_measure(vote(fusion, chances), genuine)
    )
