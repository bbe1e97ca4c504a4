"""The commands that train models of products, and that judge a package with them."""

from typing import Annotated

import typer

import physid_dask as pid
from physid_dask.cli.output import (
    AsJson,
    Cluster,
    assignment,
    option,
    print_json,
    print_table,
    resumable,
    say,
    stdout_reserved,
)
from physid_dask.errors import InputError, some_of


def train(
    data: Annotated[str, typer.Argument(metavar="DATA", help="A manifest of genuine packages.")],
    out: Annotated[str, option("--out", "DIR", "The model repository to make or bring up to date.")],
    features: Annotated[
        list[str] | None, option("--features", "NAME", "As for crossval. Repeatable.")
    ] = None,
    classifier: Annotated[
        str | None, option("--classifier", "linear|rbf|one-class|w-svm", "The machine (w-svm).")
    ] = None,
    options: Annotated[
        list[str] | None, option("--set", "[FEATURE.]OPTION=VALUE", "Set a feature's option. Repeatable.")
    ] = None,
    train: Annotated[
        list[str] | None, option("--train", "COL=A,B", "Train on these photos only. Repeatable.")
    ] = None,
    cluster: Cluster = None,
    as_json: AsJson = False,
) -> None:
    """Train a model of each product, for authenticate."""
    with resumable():
        found = pid.train(
            data,
            out=out,
            features=[name for names in features or ["default"] for name in names.split(",")],
            classifier=classifier or "w-svm",
            options=dict(map(assignment, options or ())),
            train=train or None,
            cluster=cluster or "local",
        )
    if as_json:
        print_json(found)
        return
    rows = [
        [name, ", ".join(one["codes"][1:]), ", ".join(one["modalities"]), f"{one['inner_f_measure']:.3f}"]
        for name, one in found["products"].items()
    ]
    print_table(["Product", "Codes", "Modalities", "Inner F-measure"], rows, 3)
    say("\nThe inner loop also chose the thresholds; physid crossval gives an unbiased figure.")
    if found["negatives_only"]:
        say(f"With one package, these serve only as negatives: {some_of(found['negatives_only'], 10)}")
    say(f"Models: {found['models']}")


def authenticate(
    models: Annotated[str, typer.Argument(metavar="MODELS", help="A folder from physid train.")],
    photos: Annotated[
        list[str],
        typer.Argument(metavar="MODALITY=PHOTO...", help="Such as CB=box.jpg BT=top.jpg BB=under.jpg."),
    ],
    code: Annotated[list[str] | None, option("--code", "CODE", "The product's code or name.")] = None,
    code_photo: Annotated[
        list[str] | None, option("--code-photo", "PHOTO", "A photo of its EAN-13 or DataMatrix.")
    ] = None,
    features: Annotated[
        list[str] | None, option("--features", "module:Class", "A feature of your own. Repeatable.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Say whether a package is the product that its code names."""
    named = dict(photo.split("=", 1) for photo in photos if "=" in photo)
    if len(named) < len(photos) > 1:
        raise InputError("give each photo once, with its modality: CB=box.jpg BT=top.jpg BB=under.jpg")
    typed, shown = (set(given or ()) for given in (code, code_photo))
    if len(typed) > 1 or len(shown) > 1:
        raise InputError("conflicting product codes: give --code and --code-photo at most once each")
    with stdout_reserved():
        found = pid.authenticate(
            models,
            named or photos[0],
            code=min(typed, default=None),
            code_photo=min(shown, default=None),
            features=features or (),
        )
    if as_json:
        print_json(found)
        return
    verdicts = {True: "genuine", False: "NOT genuine"}
    rows = [[name, verdicts[vote]] for name, vote in found["votes"].items()]
    print_table(["Modality", "Vote"], rows, 2)
    votes = sum(found["votes"].values())
    say(
        f"\n{found['product']}: {verdicts[found['genuine']]}, with {votes} of {len(rows)} "
        f"votes for it. The probability that it is genuine is {found['probability']:.3f}."
    )
