import json
import shutil

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import physid_dask as pid
from physid_dask.cli import app
from physid_dask.methods.texture.patterns import Ltp
from physid_dask.synthetic.packaging import MODALITIES, product_code, render_package, write_packages

pytestmark = pytest.mark.extended
QUICK = {"cluster": "threads", "progress": False}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    manifest = write_packages(folder, 5, packages=4, size=256)
    return manifest, folder / "models", pid.train(manifest, out=folder / "models", **QUICK)


def unseen(folder, *products, forged=False):
    """Photos of a package that was not trained on, with each modality from one of these products."""
    photos = {}
    for modality, product in zip(MODALITIES, products * 3, strict=False):
        photos[modality] = folder / f"{product}{modality}.jpg"
        photo = render_package(product, 9, modality, size=256, forged=forged)
        Image.fromarray(photo).save(photos[modality], quality=90)
    return photos


def test_a_new_package_passes_under_its_own_code_alone(shop, tmp_path):
    found = [
        [pid.authenticate(shop[1], unseen(tmp_path, product), code=product_code(code)) for code in range(5)]
        for product in range(5)
    ]
    assert [[one["genuine"] for one in row] for row in found] == np.eye(5, dtype=bool).tolist()
    assert [[one["probability"] > 0.5 for one in row] for row in found] == np.eye(5, dtype=bool).tolist()


def test_most_forgeries_fail(shop, tmp_path):
    passed = [
        pid.authenticate(shop[1], unseen(tmp_path, product, forged=True), code=product_code(product))
        for product in range(5)
    ]
    assert sum(one["genuine"] for one in passed) <= 1


def test_two_of_three_carry_the_vote(shop, tmp_path):
    for products, votes in (((2, 2, 4), [False, True, True]), ((4, 2, 4), [False, True, False])):
        found = pid.authenticate(shop[1], unseen(tmp_path, *products), code="drug03")
        assert [found["votes"][name] for name in ("BB", "BT", "CB")] == votes
        assert found["genuine"] == (sum(votes) > 1)


def test_the_command_reads_the_code_from_a_photo(shop, tmp_path):
    zxing = pytest.importorskip("zxingcpp")
    barcode = zxing.create_barcode(product_code(2), zxing.BarcodeFormat.EAN13).to_image(scale=3)
    Image.fromarray(np.asarray(barcode)).save(code := tmp_path / "code.png")
    photos = [f"{modality.lower()}={path}" for modality, path in unseen(tmp_path, 2).items()]
    ran = CliRunner().invoke(
        app, ["authenticate", str(shop[1]), *photos, "--code-photo", str(code), "--json"]
    )
    assert {"product": "drug03", "code": product_code(2), "genuine": True}.items() <= json.loads(
        ran.stdout
    ).items()
    with pytest.raises(pid.InputError, match="conflicting"):
        pid.authenticate(shop[1], unseen(tmp_path, 2), code=product_code(1), code_photo=code)


def test_doubt_about_the_input_is_never_a_verdict(shop, tmp_path):
    photos = unseen(tmp_path, 0)
    (tmp_path / "empty.jpg").touch()
    for given, settings, message in [
        (photos, {"code": product_code(7)}, "unknown product"),
        (photos, {}, "--code"),
        ({"CB": photos["CB"], "BT": photos["BT"]}, {"code": "drug01"}, "each of BB, BT, CB"),
        (photos | {"BB": tmp_path / "empty.jpg"}, {"code": "drug01"}, "empty.jpg: the file is empty"),
    ]:
        with pytest.raises(pid.InputError, match=message):
            pid.authenticate(shop[1], given, **settings)


def test_no_threshold_is_so_low_that_a_foreign_material_passes(shop, tmp_path):
    settings = QUICK | {"features": "ltp", "options": {"patch_size": 128}}
    pid.train(shop[0], out=tmp_path / "models", **settings)
    stripes = np.tile(np.uint8([0, 0, 0, 255]), (256, 64))
    Image.fromarray(stripes).save(foreign := tmp_path / "foreign.png")
    for product in range(5):
        found = pid.authenticate(
            tmp_path / "models", dict.fromkeys(MODALITIES, foreign), code=product_code(product)
        )
        assert not any(found["votes"].values())
        assert found["probability"] < 0.1


def test_codes_keep_their_digits(shop, tmp_path):
    text, settings = shop[0].read_text(), QUICK | {"features": "ltp", "out": tmp_path / "models"}
    (edited := shop[0].with_name("codes.csv")).write_text(text.replace(product_code(0), "04150123"))
    assert pid.train(edited, **settings)["products"]["drug01"]["codes"] == ["drug01", "04150123"]
    edited.write_text(text.replace(product_code(0), "2.00001E+12"))
    with pytest.raises(pid.InputError, match="lost digits"):
        pid.train(edited, **settings)


def test_the_repository_is_plain_and_training_again_mends_it(shop, tmp_path):
    manifest, models, trained = shop
    copy = shutil.copytree(models, tmp_path / "models")
    assert sorted(path.name for path in copy.iterdir()) == ["arrays", "models.json"]
    assert {array.dtype.kind for path in copy.glob("arrays/*") for array in np.load(path).values()} <= set(
        "biuf"
    )
    machine = json.loads((copy / "models.json").read_text())["products"]["drug01"]["voters"][0]["machine"]
    (copy / "arrays" / f"{machine}.npz").write_bytes(b"lost")
    with pytest.raises(pid.InputError, match="damaged"):
        pid.authenticate(copy, unseen(tmp_path, 0), code="drug01")
    header, *lines = manifest.read_text().splitlines()
    (backwards := manifest.with_name("backwards.csv")).write_text("\n".join([header, *reversed(lines)]))
    assert pid.train(backwards, out=copy, **QUICK)["products"] == trained["products"]
    assert (copy / "models.json").read_text() == (models / "models.json").read_text()


def test_training_again_reads_only_the_modality_that_changed(shop, tmp_path, monkeypatch):
    manifest, described, settings = shop[0], [], QUICK | {"features": "ltp", "out": tmp_path / "models"}
    header, first, *lines = manifest.read_text().splitlines()
    (fewer := manifest.with_name("fewer.csv")).write_text("\n".join([header, *lines]))
    pid.train(fewer, **settings)
    monkeypatch.setattr(Ltp, "describe", lambda *given, own=Ltp.describe: described.append(1) or own(*given))
    for expected in (5 * 4, 0):
        described.clear()
        pid.train(manifest, **settings)
        assert len(described) == expected
    grown = (tmp_path / "models/models.json").read_text()

    # A photo that is listed again, as another package, counts once.
    copy = "z," + first.replace("drug01-1,", "drug01-9,")
    fewer.write_text(
        "\n".join([f"id,{header}", *(f"{line.split(',')[0]},{line}" for line in (first, *lines)), copy])
    )
    pid.train(fewer, **settings | {"out": tmp_path / "anew"})
    assert (tmp_path / "anew/models.json").read_text() == grown


def test_a_repeated_selection_adds_to_the_first(shop, tmp_path):
    command = [
        "train",
        str(shop[0]),
        "--out",
        str(tmp_path / "models"),
        "--train",
        "subject=drug01",
        "--train",
    ]
    for second, message in [("subject=drug02", "but has drug01, drug02"), ("drug02", "expected COLUMN=A,B")]:
        with pytest.raises(pid.InputError, match=message):
            CliRunner().invoke(app, [*command, second], catch_exceptions=False)


def test_training_names_what_it_lacks_and_loses_no_model(shop, tmp_path):
    manifest, models, _ = shop
    first_packages = "instance=" + ",".join(f"drug0{product}-1" for product in range(1, 6))
    for settings, message in [
        ({"train": "subject=drug01,drug02"}, "BB needs 3 products.*drug01, drug02"),
        ({"train": first_packages}, "2 packages.*drug01"),
        ({"train": "subject=drug01,drug02,drug03", "out": models}, "models of drug04, drug05"),
        ({"out": manifest.parent}, "holds something else"),
    ]:
        with pytest.raises(pid.InputError, match=message):
            pid.train(manifest, **{"out": tmp_path / "models"} | settings, **QUICK)
    (twice := manifest.with_name("twice.csv")).write_text(
        manifest.read_text().replace(product_code(1), product_code(0))
    )
    with pytest.raises(pid.InputError, match="both drug01 and drug02"):
        pid.train(twice, out=tmp_path / "models", **QUICK)
