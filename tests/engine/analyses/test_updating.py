"""Analyses in a store: asking for them, keeping them current, and leaving the rest alone."""

import json
import re
from pathlib import Path

import pytest
import xarray as xr
from galleries import SPECIAL, CodeGallery, physid, plain

import physid_dask as pid
from physid_dask.cli.analyses import KINDS as HELP
from physid_dask.engine.analyses import check_analyses
from physid_dask.engine.analyses.matrix import StoredScores
from physid_dask.engine.analyses.requests import KINDS
from physid_dask.engine.launch import connect
from physid_dask.engine.profile import Profile
from physid_dask.store.record import read_record
from physid_dask.store.workspace import locked


def contents(store):
    return {path: path.read_bytes() for path in Path(store).rglob("*") if path.is_file()}


def test_an_analysis_is_stored_for_plain_xarray_and_nothing_else_changes(run_job, two_methods, tmp_path):
    store = run_job(tmp_path, **two_methods)[0].store
    before, found = contents(store), pid.analyse(store, "subsets", by="day")
    for method in ("codes", "second"):
        stored = plain(store, f"{method}/analyses/subsets_by_day")
        assert stored.title == "Subsets by day"
        assert all(variable.attrs["long_name"] for variable in stored.variables.values())
        xr.testing.assert_equal(stored, found[method])
    after = contents(store)
    assert [path for path in before if before[path] != after[path]] == [Path(store, "zarr.json")]
    assert pid.check(store)["damaged"] == []
    assert pid.status(store)["state"] == "finished"


def test_jobs_keep_analyses_current(run_job, tmp_path, monkeypatch):
    asked = [{"kind": "map"}, {"kind": "gallery_size", "name": "large", "sizes": 12}]
    store = run_job(tmp_path, analysis=asked)[0].store
    whole = plain(store, "codes/analyses/map")
    with monkeypatch.context() as patched:
        patched.delattr(StoredScores, "scan")
        run_job(tmp_path, analysis=asked)
    run_job(tmp_path, slice(12))
    assert list(read_record(store).methods["codes"].analyses) == ["map"]
    assert not Path(store, "codes/analyses/large").exists()
    assert plain(store, "codes/analyses/map").probes < whole.probes
    run_job(tmp_path)
    xr.testing.assert_equal(plain(store, "codes/analyses/map"), whole)
    assert pid.check(store)["damaged"] == []


def test_a_paired_test_follows_the_other_method(run_job, two_methods, tmp_path):
    store = run_job(tmp_path, analysis=[{"kind": "paired", "against": "second"}], **two_methods)[0].store
    assert plain(store, "codes/analyses/against_second").difference[0] != 0
    run_job(tmp_path, method=two_methods["method"][1])
    same = plain(store, "codes/analyses/against_second").sel(rate="eer")
    assert (same.difference, same.p_value) == (0, 1)
    assert same.low < 0 < same.high
    run_job(tmp_path, drop="second")
    assert read_record(store).methods["codes"].analyses == {}


def test_the_work_of_an_unfinished_job_is_left_alone(run_job, tmp_path):
    store = run_job(tmp_path)[0].store

    def interrupted_job():
        with locked(store, 0o700):
            Path(store, ".work/staged/chunk").write_bytes(b"work")
            with pytest.warns(UserWarning, match="not saved|unfinished"):
                assert pid.analyse(store, "map").probes > 0
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted_job()
    before = contents(store)
    with pytest.warns(UserWarning, match="not saved|unfinished"):
        pid.analyse(store, "map")
    assert contents(store) == before


def test_a_read_only_store_still_answers(run_job, tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    store = run_job(tmp_path)[0].store
    monkeypatch.setattr("physid_dask.files.make_folder", refuse)
    with pytest.warns(UserWarning, match="not saved"):
        assert pid.analyse(store, "map").probes > 0


@pytest.mark.parametrize(
    ("keep", "kind", "needed"), [("none", "map", "best"), ("best", "rotation_range", "rotations")]
)
def test_missing_scores_name_the_keep_that_is_needed(run_job, tmp_path, keep, kind, needed):
    result, _ = run_job(tmp_path, keep=keep)
    assert ("intervals" in result.methods["codes"]) == (keep != "none")
    before = contents(result.store)
    with pytest.raises(pid.InputError, match=f"--keep {needed}"):
        pid.analyse(result.store, kind)
    assert contents(result.store) == before


@pytest.mark.parametrize(
    ("asked", "settings", "message"),
    [
        ({"kind": "map"}, {"keep": "none"}, "--keep best"),
        ({"kind": "rotation_range"}, {"keep": "best"}, "--keep rotations"),
        ({"kind": "rotation_range", "ranges": 90}, {}, "searches up to 30, not 90"),
        ({"kind": "rotations"}, {"fusion": {}}, "a fusion has no rotations"),
        ({"kind": "turned"}, {}, "all round the circle"),
        ({"kind": "bands"}, {}, "has no bands"),
        ({"kind": "locating"}, {}, "annotated=compare"),
        ({"kind": "threshold", "development": "session=9"}, {}, "session=9"),
        ({"kind": "subsets", "by": "day", "bins": [0, 1]}, {}, "day holds text"),
        ({"kind": "cdf", "difference": "id"}, {}, "nor all ISO dates"),
        ({"kind": "replay", "order": [1, 4]}, {}, "order must name values"),
    ],
)
def test_a_job_refuses_before_the_work_what_could_not_run(run_job, tmp_path, asked, settings, message):
    with pytest.raises(pid.InputError, match=message):
        run_job(tmp_path, analysis=[asked], **settings)
    assert not (tmp_path / "run.zarr").exists()


def test_an_analysis_that_fails_on_the_scores_leaves_a_finished_job_and_its_report(run_job, tmp_path):
    asked = [{"kind": "calibration", "folds": 20}, {"kind": "map"}]
    with pytest.raises(pid.InputError, match=r"calibration of codes: 20 folds take 40 .*run\.report\.html"):
        run_job(tmp_path, analysis=asked, report=True)
    assert pid.status(tmp_path / "run.zarr")["state"] == "finished"
    page = (tmp_path / "run.report.html").read_text()
    assert "calibration could not run: 20 folds" in page
    assert "Mean average precision" in page
    assert list(read_record(run_job(tmp_path)[0].store).methods["codes"].analyses) == ["map"]


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ([{}], "needs a kind"),
        ([{"kind": "roc"}], "no analysis 'roc'"),
        ([{"kind": "map", "rank": 1}], "unknown option 'rank'"),
        ([{"kind": "map", "method": "log"}], "no method 'log'"),
        ([{"kind": "map", "method": ["codes"]}], "no method"),
        ([{"kind": "map", "name": "../x"}], "name '../x'"),
        ([{"kind": "map", "probes": "flash=1"}], "no column 'flash'"),
        ([{"kind": "map"}, {"kind": "map", "method": "codes"}], "two analyses"),
        ([{"kind": "paired", "against": "codes"}], "two different methods"),
        ([{"kind": "subsets"}], "by=COL or difference=COL"),
        ([{"kind": "subsets", "by": "session", "bins": [2, 1]}], "ascending"),
        ([{"kind": "threshold", "evaluation": "session=1"}], "needs development"),
    ],
)
def test_bad_requests_are_refused(asked, message):
    with pytest.raises(pid.InputError, match=re.escape(message)):
        check_analyses(asked, ["codes"], ["session"])


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("shape", ["no mates", "one subject", "one sample", "no scores", "all equal"])
def test_degenerate_galleries_give_no_rate_or_say_why(tmp_path, shape):
    gallery, every = CodeGallery.make(18)[: 1 if shape == "one sample" else 18], slice(None)
    changes = {
        "no mates": ("subjects", every, gallery.ids),
        "no scores": ("masks", every, 0),
        "all equal": ("codes", every, 0),
    }
    result = gallery.changed(*changes.get(shape, ("subjects", every, "a"))).run(tmp_path, intervals=True)
    summary = result.methods["codes"]
    for rate in ("eer", "rank1"):
        interval = summary["intervals"][rate]
        assert (interval is None) == (summary[rate] is None)
        assert interval is None or (interval[0] <= summary[rate] <= interval[1] and interval[0] < interval[1])
    for kind, options in [
        *((kind, {}) for kind in KINDS),
        *((kind, {key: "session"}) for kind in ("subsets", "cdf") for key in ("by", "difference")),
    ]:
        try:
            pid.analyse(result.store, kind, **options)
        except pid.InputError:
            assert kind in ("paired", "threshold", "calibration", "subsets", "replay", *SPECIAL)
            assert not options
    assert pid.check(result.store)["damaged"] == []


def test_fusions_and_the_variants_of_a_sweep_are_methods_like_any_other(run_job, two_methods, tmp_path):
    asked = [{"kind": "paired", "method": "fused", "against": "codes"}]
    result, _ = run_job(tmp_path / "fused", fusion={}, analysis=asked, report=True, **two_methods)
    fused = result.methods["fused"]
    assert plain(result.store, "fused/analyses/against_codes").value[0] == fused["eer"]
    assert fused["intervals"]["eer"][0] < fused["eer"] < fused["intervals"]["eer"][1]
    assert "Paired test against codes" in Path(result.report).read_text()
    swept, _ = run_job(tmp_path / "swept", options={"shifts": [0, 1]})
    assert list(pid.analyse(swept.store, "map", "codes")) == list(swept.methods)


def test_every_kind_and_option_is_documented():
    names = ("analyses", "fish-irises", "log-geometry", "log-shape-and-spectra")
    page = "".join((Path(__file__).parents[3] / f"docs/{name}.md").read_text() for name in names)
    for kind, cls in KINDS.items():
        assert kind in HELP
        assert all(f"`{name}`" in page for name in (kind, *cls.model_fields))


@pytest.mark.slow
def test_command(run_job, tmp_path):
    store = run_job(tmp_path)[0].store
    arguments = ("analyse", store, "subsets", "--set", "difference=day", "--set", "bins=0,4,10,20")
    printed = json.loads(physid(*arguments, "--json").stdout, parse_constant=pytest.fail)
    stored = plain(store, "codes/analyses/subsets_day_apart").eer.values
    assert printed["methods"]["codes"]["variables"]["eer"]["data"] == [*stored[:2], None]
    assert f"{stored[0]:.6g}" in physid(*arguments).stdout
    refused = physid("analyse", store, "subsets", "--set", "by=flash")
    assert (refused.returncode, refused.stdout, refused.stderr.count("\n")) == (2, "", 1)


@pytest.mark.slow
def test_the_command_needs_no_heavy_library(run_job, tmp_path):
    arguments = ("analyse", run_job(tmp_path)[0].store, "subsets", "--set", "by=session")
    lines = physid(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "numpy" in imported
    assert not imported & {"xarray", "pandas", "zarr", "distributed", "scipy", "numba"}


@pytest.mark.slow
def test_tasks_travel_to_a_cluster(run_job, two_methods, tmp_path):
    store = run_job(tmp_path, **two_methods)[0].store
    with connect(Profile(workers=1), "cpu") as client:
        for kind in sorted(KINDS.keys() - SPECIAL):
            options = {"paired": {"against": "second"}, "subsets": {"by": "day"}}.get(kind, {})
            xr.testing.assert_allclose(
                *(pid.analyse(store, kind, "codes", client=one, **options) for one in (client, None))
            )
