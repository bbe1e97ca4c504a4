"""What is refused of an S3 service. A stand-in replaces the file system, so nothing is dialled."""

from types import SimpleNamespace
from unittest import mock

import pytest

import physid_dask as pid
from physid_dask import files
from physid_dask.engine.guard import admit, package_digest
from physid_dask.engine.profile import checked_profile
from physid_dask.store.zarr_stores import open_zarr_store

s3fs = pytest.importorskip("s3fs")

PHOTO, STORE = "s3://bucket/a.png", "s3://bucket/run.zarr"


@pytest.fixture
def system(monkeypatch, tmp_path):
    stand_in = mock.Mock(s3=SimpleNamespace(meta=SimpleNamespace(endpoint_url="http://storage.invalid")))
    monkeypatch.setattr(s3fs, "S3FileSystem", lambda **options: stand_in)
    monkeypatch.setattr("physid_dask.s3._job_allows_plain", False)
    monkeypatch.delenv("PHYSID_ALLOW_UNENCRYPTED_S3", raising=False)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.csv").write_text(f"path,subject\n{PHOTO},a\n")
    return stand_in


CALLS = {
    "run to S3": lambda: pid.run("data.csv", method="keypoints", out=STORE),
    "run a local manifest": lambda: pid.run("data.csv", method="keypoints", out="out"),
    "run a job file on S3": lambda: pid.run("s3://bucket/job.toml"),
    "crossval": lambda: pid.crossval("data.csv", out="out"),
    "train": lambda: pid.train("data.csv", out="out"),
    "authenticate": lambda: pid.authenticate("s3://bucket/models", [PHOTO]),
    "zarr": lambda: open_zarr_store(STORE),
    "inspect": lambda: pid.inspect(PHOTO, method="keypoints"),
    "identify": lambda: pid.identify(STORE, [PHOTO]),
    "metrics": lambda: pid.evaluate_file("s3://bucket/scores.csv"),
    "export": lambda: pid.export(STORE, "out.csv", format="bob"),
    "open": lambda: pid.open(STORE),
    "status": lambda: pid.status(STORE),
}


@pytest.mark.parametrize("call", CALLS)
def test_nothing_is_asked_of_a_plain_endpoint(system, call):
    with pytest.raises(pid.InputError, match=r"http://storage\.invalid would not be encrypted"):
        CALLS[call]()
    assert not system.mock_calls


@pytest.mark.parametrize("endpoint", ["https://storage.invalid", "http://127.0.0.1:1", "http://localhost"])
def test_tls_and_loopback_need_no_leave(system, endpoint):
    system.s3.meta.endpoint_url = endpoint
    assert files.exists(PHOTO)


def test_a_jobs_leave_lasts_until_the_next_job(system, tmp_path):
    (tmp_path / "plain.toml").write_text("allow_unencrypted = true")
    for cluster, flag in (("local", True), ("plain.toml", False)):
        checked_profile(cluster, None, flag)
        assert files.exists(PHOTO)
        checked_profile("local", None)
        with pytest.raises(pid.InputError, match="would not be encrypted"):
            files.exists(PHOTO)


def test_a_worker_follows_the_job(system):
    expected = {"package": package_digest(), "classes": [], "store": STORE, "marker": PHOTO, "device": "cpu"}
    outcome, reason = admit(expected | {"allow_unencrypted": False}, None)
    assert (outcome, system.mock_calls) == ("refused", [])
    assert "would not be encrypted" in reason
    assert admit(expected | {"allow_unencrypted": True}, None)[0] == "done"


def test_the_environment_gives_leave(system, monkeypatch):
    monkeypatch.setenv("PHYSID_ALLOW_UNENCRYPTED_S3", "1")
    assert files.exists(PHOTO)


def test_a_service_that_ignores_conditional_writes_gives_no_lock(system):
    system.s3.meta.endpoint_url = "https://storage.invalid"
    with pytest.raises(pid.InputError, match="ignores conditional writes"):
        files.write(f"{STORE}/lock", b"", exclusive=True)
    system.pipe_file.side_effect = [None, FileExistsError]
    files.write(f"{STORE}/lock", b"", exclusive=True)
