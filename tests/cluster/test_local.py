import os
import signal
import stat
import sys

import pytest

from physid_dask.engine import launch
from physid_dask.engine.profile import load_profile

pytestmark = pytest.mark.slow


def assert_quiet(stderr):
    assert not [word for word in ("distributed", "Traceback", "Warning", "tornado") if word in stderr], stderr


def test_listens_on_loopback_and_quietly_survives_a_worker(site):
    with site.held_job("--cluster", site.scripts / "local.toml") as (job, worker):
        hosts, family = site.listeners(job), site.family(job)
        os.kill(worker, signal.SIGKILL)
    stderr = job.communicate()[1]
    assert job.returncode == 0, stderr
    # Two for the scheduler, and two for each worker.
    assert hosts == ["127.0.0.1"] * 6
    assert_quiet(stderr)
    site.assert_grey_scores(site.folder / "run.zarr")
    site.wait_until_gone(family)


def test_ctrl_c_ends_the_workers_quietly(site):
    with site.held_job() as (job, _):
        family = site.family(job)
        os.killpg(job.pid, signal.SIGINT)
        stderr = job.communicate()[1]
        site.wait_until_gone(family)
    assert "interrupted" in stderr
    assert_quiet(stderr)


def test_workers_die_with_a_killed_job(site):
    with site.held_job() as (job, _):
        family = site.family(job)
        job.kill()
        site.wait_until_gone(family)


def test_a_script_with_its_own_class_needs_no_main_guard(site):
    ending = """
print("started")
import distributed
run = pid.run
before = dict(os.environ)
run("data.csv", method=Grey, out="run.zarr", report=False, progress=False)
assert os.environ == before, os.environ.items() ^ before.items()
"""
    (site.folder / "script.py").write_text((site.folder / "grey.py").read_text() + ending)
    assert site.start(sys.executable, "script.py").communicate() == ("started\n", "")
    site.assert_grey_scores(site.folder / "run.zarr")


@pytest.mark.parametrize(("share", "folder_mode", "file_mode"), [("", 0o700, 0o600), ("group", 0o770, 0o660)])
def test_permissions_of_a_new_store(site, share, folder_mode, file_mode):
    (site.folder / "profile.toml").write_text(share and f'share = "{share}"')
    site.run_codes("run.zarr", cluster=site.folder / "profile.toml")
    store = site.folder / "run.zarr"
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in (store, *store.rglob("*"))}
    assert modes == {(True, folder_mode), (False, file_mode)}


@pytest.mark.parametrize(("visible", "expected"), [("", ["0", "1", "2"]), ("2,0", ["2", "0"])])
def test_one_worker_for_each_gpu(site, monkeypatch, visible, expected):
    monkeypatch.setattr(launch, "count_gpus", lambda: 3)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    environments = launch.worker_environments(load_profile(str(site.scripts / "gpu.toml")), "gpu")
    assert environments == [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in expected]
