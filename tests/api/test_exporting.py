import csv
import os

import numpy as np
import pyarrow.parquet
import pytest
import xarray as xr

import physid_dask as pid
from physid_dask.api import exported_pairs
from physid_dask.api.exported_tables import as_text_cell, csv_table, latex_table
from physid_dask.api.score_files import evaluate_file
from physid_dask.errors import InputError
from physid_dask.methods.arrays import Codes
from physid_dask.store.record import read_record

SUBJECTS = ["=1+1", "'=1+1", "007", "7", 'a,"b"', "@é"]
COUNTED = ("eer", "genuine", "impostor", "false_matches", "false_non_matches", "unscored_genuine", "auc")


def make_store(folder, **settings):
    random = np.random.default_rng(0)
    subject = random.permutation(np.arange(24) % 6)
    bits = random.integers(0, 2, (6, 2, 64))[subject] ^ (random.random((24, 2, 64)) < 0.3)
    mask = np.full((24, 2, 8), 255, np.uint8)
    mask[5] = 0
    np.save(folder / "codes.npy", np.packbits(bits, -1))
    np.save(folder / "mask.npy", mask)
    rows = [
        (f"-{index}", SUBJECTS[one], ["=a", "b_%", "c", ""][index % 4]) for index, one in enumerate(subject)
    ]
    with open(folder / "data.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("id", "subject", "session"), *rows])
    options = {"file": str(folder / "codes.npy"), "mask": str(folder / "mask.npy"), "shifts": 2}
    store = str(folder / "run.zarr")
    pid.run(folder / "data.csv", method="codes", options=options, out=store, report=False, **settings)
    return store, read_record(store).methods["codes"].summary


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return make_store(tmp_path_factory.mktemp("export"), by="session")


@pytest.mark.parametrize(
    "settings",
    [{}, {"keep": "none"}, {"exclude": "session"}, {"probes": "session==a,c", "references": "session=c,b_%"}],
)
def test_bob_csv_gives_the_stores_own_rates(tmp_path, monkeypatch, settings):
    monkeypatch.setattr(Codes, "block_size", 8)
    monkeypatch.setattr(exported_pairs, "PAIRS_AT_ONCE", 14)
    store, summary = make_store(tmp_path, **settings)
    found = evaluate_file(pid.export(store, tmp_path / "once.csv", format="bob"))
    assert {name: found[name] for name in COUNTED} == {name: summary[name] for name in COUNTED}
    assert found["threshold"] == -summary["threshold"]
    found = evaluate_file(pid.export(store, tmp_path / "both.csv", format="bob", both_directions=True))
    assert found["cmc"] == pid.open(store)["codes/metrics/cmc"].values.tolist()
    with open(tmp_path / "both.csv", encoding="utf-8") as file:
        assert not any(cell.startswith(tuple("=+-@")) for row in csv.reader(file) for cell in row[:-1])


def test_parquet_holds_the_stored_values_and_plain_ids(made, tmp_path):
    store, summary = made
    pairs = pyarrow.parquet.read_table(pid.export(store, tmp_path / "p", format="parquet")).to_pandas()
    assert (pairs.genuine.sum(), (~pairs.genuine).sum()) == (summary["genuine"], summary["impostor"])
    scores = pid.open(store)["codes/scores"].to_dataset()
    cells = scores.sel({role: xr.Variable("pair", pairs[role].tolist()) for role in ("probe", "reference")})
    for name in ("best", "best_rotation", "probe_subject", "reference_subject"):
        np.testing.assert_array_equal(pairs[name].tolist(), cells[name].values.tolist())


def test_tables_hold_the_headline_and_each_subset(made, tmp_path):
    store, summary = made
    with open(pid.export(store, tmp_path / "t.csv", format="csv", method="codes")) as file:
        rows = list(csv.DictReader(file))
    assert [float(row["eer"] or "nan") for row in rows] == pytest.approx(
        [
            np.nan if one["eer"] is None else one["eer"]
            for one in (summary, summary["scored_only"], *summary["by"])
        ],
        nan_ok=True,
    )
    assert (rows[3]["pairs"], rows[3]["probe"], rows[3]["reference"]) == ("session", "'=a", "b_%")
    pid.export(store, tmp_path / "t.tex", format="latex")
    assert r"codes & session =a vs b\_\% & " in (tmp_path / "t.tex").read_text()


def test_tables_show_intervals_and_escape_names(made):
    at_fmr = {"0.01": [0.2, 0.5], "0.001": None}
    intervals = {
        "level": 0.95,
        "eer": [0.1, 0.3],
        "fnmr_at_fmr": at_fmr,
        "rank1": [0.5, 1],
        "note": "5% & more",
    }
    summaries = {r"codes@file=\input{x}": made[1] | {"intervals": intervals, "eer": 0.25}}
    row = next(csv.DictReader(csv_table(summaries).splitlines()))
    assert (row["eer_low"], row["fnmr_at_fmr_0.01_high"], row["fnmr_at_fmr_0.001_low"]) == ("0.1", "0.5", "")
    latex = latex_table(summaries)
    assert r"codes@file=\textbackslash{}input\{x\} & all & 25.00\% (10.00\%--30.00\%) & " in latex
    assert r"5\% \& more" in latex


def test_guarded_ids_stay_distinct():
    assert [as_text_cell(text) for text in ("=a", "'=a", "\t+a", "a-b")] == ["'=a", "''=a", "'\t+a", "a-b"]


def test_a_file_is_replaced_only_by_a_whole_export_with_the_stores_permissions(made, tmp_path, monkeypatch):
    (out := tmp_path / "out.csv").write_text("earlier")
    with monkeypatch.context() as patch:
        patch.setattr(exported_pairs.Pairs, "batches", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            pid.export(made[0], out, format="bob")
    assert (os.listdir(tmp_path), out.read_text()) == (["out.csv"], "earlier")
    pid.export(made[0], out, format="bob")
    assert out.read_text().startswith("probe_template_id,")
    assert out.stat().st_mode & 0o777 == os.stat(made[0]).st_mode & 0o666


@pytest.mark.parametrize(
    ("out", "options", "message"),
    [
        ("../x", {"format": "xlsx"}, "choose from bob"),
        ("../x", {"format": "bob", "method": "codes@shifts=8"}, "holds codes, not codes@shifts=8"),
        ("zarr.json", {"format": "csv"}, "inside the store"),
        ("../data.csv", {"format": "csv"}, "manifest"),
        ("..", {"format": "csv"}, "must name a file"),
    ],
)
def test_bad_requests_are_refused(made, out, options, message):
    with pytest.raises(InputError, match=message):
        pid.export(made[0], f"{made[0]}/{out}", **options)
