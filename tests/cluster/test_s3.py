"""Samples and stores on a moto server process on loopback, with dummy credentials."""

import json
import os
import sys
import urllib.request

import numpy as np
import pytest
import xarray as xr

import physid_dask as pid
from physid_dask import files
from physid_dask.store.workspace import locked

s3fs = pytest.importorskip("s3fs")
pytest.importorskip("moto.server")
pytestmark = pytest.mark.extended

DATA, STORE = "s3://bucket/data", "s3://bucket/run[1].zarr"


@pytest.fixture(scope="module", autouse=True)
def server(shared_site):
    port = shared_site.free_port()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_") or name.lower() == "http_proxy"]:
            patch.delenv(name)
        for name, value in {
            "ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "ACCESS_KEY_ID": "dummy",
            "SECRET_ACCESS_KEY": "dummy",
            "DEFAULT_REGION": "us-east-1",
            "EC2_METADATA_DISABLED": "true",
            "CONFIG_FILE": os.devnull,
            "SHARED_CREDENTIALS_FILE": os.devnull,
        }.items():
            patch.setenv(f"AWS_{name}", value)
        patch.setenv("BOTO_CONFIG", os.devnull)
        patch.syspath_prepend(shared_site.folder)
        moto = shared_site.start(
            sys.executable, "-m", "moto.server", "-H127.0.0.1", f"-p{port}", log="moto.log"
        )
        shared_site.wait_for(lambda: shared_site.listeners(moto))
        s3fs.S3FileSystem.clear_instance_cache()
        s3fs.S3FileSystem().mkdir("bucket")
        for name in files.sizes_under(str(shared_site.folder)):
            files.write(f"{DATA}/{name}", (shared_site.folder / name).read_bytes())
        yield os.environ["AWS_ENDPOINT_URL"]


def test_the_life_of_a_store(shared_site):
    def run(rows, **settings):
        files.write(f"{DATA}/some.csv", shared_site.manifest(rows).encode())
        settings = {"report": False, "progress": False, **settings}
        return pid.run(f"{DATA}/some.csv", method="grey:Grey", out=STORE, **settings)

    assert run(range(8)).computed["templates"] == 8
    assert run(range(8)).computed == {"templates": 0, "pairs": 0}
    rows = range(11, 1, -1)
    assert run(rows).computed["templates"] == 4

    chunk = next(name for name in files.sizes_under(STORE) if name.startswith("Grey/scores/best/c/"))
    files.write(f"{STORE}/{chunk}", files.read(f"{STORE}/{chunk}")[::-1])
    assert pid.check(STORE)["damaged"] == [chunk]
    repaired = run(rows, cluster="threads", report=True)
    assert repaired.computed["templates"] == 0
    assert (pid.check(STORE)["damaged"], pid.status(STORE)["state"]) == ([], "finished")
    assert b"Grey" in files.read(repaired.report)
    plain = xr.open_zarr(STORE, group="Grey/scores", consolidated=False)
    np.testing.assert_array_equal(plain["best"], shared_site.assert_grey_scores(STORE, rows))

    with locked(STORE, 0o700):
        assert pid.status(STORE)["state"] == "running"
        with pytest.raises(pid.InputError, match="another job is running"):
            run(rows)
    assert sorted(files.names_in(STORE)) == ["Grey", "samples", "zarr.json"]


def test_codes_equal_those_from_a_disk(shared_site):
    settings = {"method": "codes", "options": {"file": f"{DATA}/codes.npy"}, "report": False}
    files.write("s3://bucket/codes.zarr/", b"")  # what a web console makes for a new folder
    results = (
        pid.run(f"{DATA}/data.csv", out="s3://bucket/codes.zarr", **settings),
        shared_site.run_codes("x"),
    )
    xr.testing.assert_identical(*(result.open()["codes/scores"].to_dataset().load() for result in results))


def test_a_folder_of_subjects_by_the_command(shared_site):
    for row in range(4):
        files.write(f"s3://bucket/subjects/{row // 2}/{row}.pgm", files.read(f"{DATA}/photos/{row}.pgm"))
    settings = ("--method=grey:Grey", "--out=s3://bucket/subjects.zarr", "--cluster=threads", "--json")
    stdout, stderr = shared_site.physid("run", "s3://bucket/subjects", *settings).communicate()
    assert json.loads(stdout)["methods"]["Grey"]["genuine"] == 2
    assert "Unclosed" not in stderr


def test_names_are_not_patterns_or_prefixes():
    for name in ("a[1]/x", "a[1]/y/z", "a1/x", "a[1]b"):
        files.write(f"s3://bucket/names/{name}", b"12")
    assert files.sizes_under("s3://bucket/names/a[1]") == {"x": 2, "y/z": 2}
    with pytest.raises(FileExistsError):
        files.write("s3://bucket/names/a1/x", b"", exclusive=True)
    files.remove("s3://bucket/names/a[1]")
    assert files.sizes_under("s3://bucket/names") == {"a1/x": 2, "a[1]b": 2}


def test_a_missing_bucket():
    with pytest.raises(pid.InputError, match=r"s3://absent/run\.zarr: .*bucket does not exist"):
        pid.run(f"{DATA}/data.csv", method="grey:Grey", out="s3://absent/run.zarr")
    with pytest.raises(pid.InputError, match=r"s3://absent/data\.csv: .*bucket does not exist"):
        pid.run("s3://absent/data.csv", method="grey:Grey", out=STORE)


def test_wrong_credentials(server, shared_site):
    def require_known_keys(after):
        headers = {"Content-Type": "text/plain"}
        urllib.request.urlopen(
            urllib.request.Request(f"{server}/moto-api/reset-auth", after, headers)
        ).close()

    require_known_keys(b"0")
    try:
        with pytest.raises(pid.InputError, match=r"s3://bucket/.*Check the AWS credentials"):
            pid.status(STORE)
        with pytest.raises(pid.InputError, match=r"data\.csv.*Check the AWS credentials"):
            pid.run(f"{DATA}/data.csv", method="grey:Grey", out=shared_site.folder / "refused.zarr")
    finally:
        require_known_keys(b"inf")


def test_no_credentials(shared_site):
    command = shared_site.physid("status", STORE, AWS_ACCESS_KEY_ID="", AWS_SECRET_ACCESS_KEY="")
    assert command.communicate()[1] == f"physid: S3 failed on {STORE}/.work: Unable to locate credentials\n"
    assert command.returncode == 2


@pytest.mark.parametrize("named_in", ["the environment", "AWS's file"])
def test_a_plain_endpoint_gets_no_request(server, shared_site, monkeypatch, tmp_path, named_in):
    monkeypatch.setattr(
        "physid_dask.addresses.is_loopback", lambda host: False
    )  # so that moto passes for another host
    if named_in == "AWS's file":
        (tmp_path / "config").write_text(f"[default]\nendpoint_url = {server}\n")
        monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
        monkeypatch.delenv("AWS_ENDPOINT_URL")
    s3fs.S3FileSystem.clear_instance_cache()
    with pytest.raises(pid.InputError, match=f"{server} would not be encrypted"):
        pid.status("s3://bucket/secret.zarr")
    monkeypatch.setenv("PHYSID_ALLOW_UNENCRYPTED_S3", "1")
    assert not files.exists(f"s3://bucket/accepted-{len(named_in)}")
    log = shared_site.folder / "moto.log"
    shared_site.wait_for(lambda: f"accepted-{len(named_in)}" in log.read_text())
    assert "secret" not in log.read_text()
