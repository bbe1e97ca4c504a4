"""Whatever stops a job, running it again ends with a clean run's scores, bit for bit."""

import errno
import json
import os
import shutil
import signal
import time
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import cv2
import numpy as np
import psutil
import pytest
from galleries import CodeGallery, assert_same_results, physid, plain, start_physid, stopped_during
from own_methods import Numbers, write_samples
from PIL import Image

import physid_dask as pid
from physid_dask import files
from physid_dask.store.lock import JobState, lock_path

GALLERY = CodeGallery.make(30)
EARLIER = CodeGallery.make(31)[[30]].changed("ids", 0, "gone"), GALLERY[:18]
EARLIER = CodeGallery(*map(np.concatenate, zip(*(vars(part).values() for part in EARLIER), strict=True)))


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return GALLERY.run(tmp_path_factory.mktemp("clean")).store


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    return EARLIER.run(tmp_path_factory.mktemp("earlier")).store


@pytest.mark.parametrize(
    ("stage", "keep"), [("templates", "auto"), ("scores", "auto"), ("genuine", "none"), ("metrics", "none")]
)
def test_a_stopped_job_is_not_readable_and_resumes(tmp_path, stage, keep):
    with stopped_during(stage):
        GALLERY.run(tmp_path, keep=keep)
    assert pid.status(tmp_path / "run.zarr")["state"] == "cancelled"
    with pytest.raises(pid.InputError, match="unfinished"):
        pid.open(tmp_path / "run.zarr")
    resumed = GALLERY.run(tmp_path, keep=keep)
    assert resumed.computed["templates"] < 30
    assert resumed.computed["pairs"] < 435 or stage in ("templates", "genuine")
    assert_same_results(resumed.store, GALLERY.run(tmp_path / "clean", keep=keep).store)


def test_interrupted_growth_leaves_the_earlier_results(tmp_path, earlier):
    store = shutil.copytree(earlier, tmp_path / "run.zarr")
    with stopped_during("scores"):
        GALLERY.run(tmp_path)
    assert_same_results(store, earlier)
    with pytest.warns(UserWarning, match="unfinished job"):
        assert pid.open(store)["codes/scores"].sizes["probe"] == 19
    assert EARLIER.run(tmp_path).computed == {"templates": 0, "pairs": 0}


@pytest.mark.parametrize("share", np.linspace(0.02, 0.98, 12).round(2))
def test_a_disk_that_fills_at_any_write_or_move(tmp_path, monkeypatch, earlier, clean, share):
    """Growth with a removal rewrites every chunk, so this also cuts the commit short at many points."""
    store, steps = shutil.copytree(earlier, tmp_path / "run.zarr"), iter(range(int(share * 175)))

    def limited(operation):
        def perform(*arguments, **options):
            if next(steps, None) is None:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            operation(*arguments, **options)

        return perform

    with monkeypatch.context() as patch:
        for name in ("write", "move"):
            patch.setattr(files, name, limited(getattr(files, name)))
        with pytest.raises(pid.JobError, match="the disk is full"):
            GALLERY.run(tmp_path)
    if (store / "codes/scores/zarr.json").exists() and (store / "codes/scores/best/zarr.json").exists():
        seen = plain(store, "codes/scores").best
        np.testing.assert_array_equal(seen, (EARLIER if len(seen) == 19 else GALLERY).best())
    assert_same_results(GALLERY.run(tmp_path).store, clean)


def test_a_job_that_cannot_fit_the_disk_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "free_bytes", lambda path: 20_000)
    with pytest.raises(pid.InputError, match=r"needs up to 25\.8 kB of disk.*--keep best"):
        GALLERY.run(tmp_path)
    assert not (tmp_path / "run.zarr").exists()


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("harm", [flip_a_bit, Path.unlink])
@pytest.mark.parametrize(
    ("name", "templates", "pairs"),
    [
        ("codes/scores/score/c/0/1/2", 0, 64),
        ("codes/scores/score/c/0/2/1", 0, 0),
        ("codes/scores/best/c/1/1", 0, 28),
        ("codes/templates/mask/c/0/0/0", 30, 0),
        ("codes/templates/key/c/0", 0, 0),
        ("codes/scores/best/zarr.json", 0, 0),
        ("codes/metrics/cmc/c/0", 0, 0),
        ("samples/id/c/0", 0, 0),
    ],
)
def test_check_finds_damage_and_the_next_run_repairs_it(
    tmp_path, monkeypatch, clean, harm, name, templates, pairs
):
    monkeypatch.setattr("physid_dask.store.damage.ALWAYS_VERIFIED_BYTES", 0)
    store = shutil.copytree(clean, tmp_path / "run.zarr")
    harm(store / name)
    assert pid.check(store)["damaged"] == [name]
    assert GALLERY.run(tmp_path).computed == {"templates": templates, "pairs": pairs}
    assert_same_results(store, clean)


def test_damage_that_a_task_meets_is_repaired_in_the_same_run(tmp_path, monkeypatch, earlier, clean):
    monkeypatch.setattr("physid_dask.store.damage.ALWAYS_VERIFIED_BYTES", 0)
    store = shutil.copytree(earlier, tmp_path / "run.zarr")
    for name in ("codes/scores/best/c/1/0", "codes/templates/code/c/0/0/0"):
        flip_a_bit(store / name)
    assert_same_results(GALLERY.run(tmp_path).store, clean)


def test_damage_to_staged_work_is_never_published(tmp_path, clean):
    with stopped_during("scores", after=2):
        GALLERY.run(tmp_path)
    for path in sorted((tmp_path / "run.zarr/.work/staged").iterdir())[::3]:
        flip_a_bit(path)
    assert_same_results(GALLERY.run(tmp_path).store, clean)


def test_a_lost_chunk_is_an_error_rather_than_a_hole(tmp_path, clean):
    store = shutil.copytree(clean, tmp_path / "run.zarr")
    (store / "codes/scores/best/c/0/1").unlink()
    with pytest.raises(pid.JobError, match="best/c/0/1 is missing"):
        pid.open(store)["codes/scores"].best.min().compute()


@pytest.mark.parametrize(
    ("holder", "blocks"),
    [
        ({}, True),
        ({"process_start": -50}, False),
        ({"host": "other"}, True),
        ({"host": "other", "beat": 0}, False),
    ],
)
def test_only_a_living_jobs_lock_blocks(tmp_path, clean, holder, blocks):
    store = shutil.copytree(clean, tmp_path / "run.zarr")
    (store / ".work").mkdir()
    Path(lock_path(str(store), 1)).write_text(JobState(**holder).model_dump_json())
    if blocks:
        with pytest.raises(pid.InputError, match="another job is running"):
            GALLERY.run(tmp_path)
    else:
        assert GALLERY.run(tmp_path).computed["pairs"] == 0
        assert not (store / ".work").exists()


PAUSE = 0.06


def slow_job(folder, *extra):
    return [
        folder / "manifest.csv",
        "--method",
        "own_methods:Numbers",
        "--set",
        f"pause={PAUSE}",
        "--out",
        folder / "run.zarr",
        "--no-report",
        *extra,
    ]


def finish(folder, **options):
    settings = {"out": folder / "run.zarr", "cluster": "threads", "report": False, "progress": False}
    return pid.run(folder / "manifest.csv", method=Numbers, options={"pause": PAUSE} | options, **settings)


@pytest.fixture(scope="module")
def clean_numbers(tmp_path_factory):
    return finish(write_samples(tmp_path_factory.mktemp("numbers"), 40)[0].parent, pause=0).store


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def staged(folder):
    return len(files.names_in(f"{folder}/run.zarr/.work/staged"))


@pytest.mark.slow
def test_sigkill_at_random_moments_of_a_first_run_and_of_growth(tmp_path, clean_numbers):
    random = np.random.default_rng(0)
    for samples in (24, 40):
        write_samples(tmp_path, samples)
        # Into the templates, into the scores, and from there into the metrics and the commit.
        for files_staged in (2, 16, 33 if samples == 24 else 52):
            job = start_physid("run", *slow_job(tmp_path, "--cluster", "threads"))
            wait_for(lambda: staged(tmp_path) >= files_staged or job.poll() is not None)  # noqa: B023
            time.sleep(random.uniform(0, 0.25))
            job.kill()
            job.communicate()
            assert pid.status(tmp_path / "run.zarr")["state"] in ("interrupted", "finished")
        finish(tmp_path)
    assert_same_results(tmp_path / "run.zarr", clean_numbers, "Numbers")


@pytest.mark.slow
def test_ctrl_c(tmp_path, clean_numbers):
    write_samples(tmp_path, 40)
    job = start_physid("run", *slow_job(tmp_path), start_new_session=True)
    wait_for(lambda: staged(tmp_path) >= 4)
    workers = psutil.Process(job.pid).children()
    os.killpg(job.pid, signal.SIGINT)
    stderr = job.communicate()[1]
    assert (job.returncode, stderr.splitlines()[1:]) == (
        1,
        ["physid: interrupted; running the job again resumes it"],
    )
    wait_for(lambda: not any(worker.is_running() and worker.status() != "zombie" for worker in workers))
    assert finish(tmp_path).computed["templates"] < 40
    assert_same_results(tmp_path / "run.zarr", clean_numbers, "Numbers")


@pytest.mark.slow
def test_a_worker_killed(tmp_path, clean_numbers):
    write_samples(tmp_path, 40)
    job = start_physid("run", *slow_job(tmp_path))
    wait_for(lambda: staged(tmp_path) >= 14)
    max(psutil.Process(job.pid).children(), key=lambda child: child.memory_info().rss).kill()
    assert (job.communicate()[1].count("\n"), job.returncode) == (1, 0)
    assert_same_results(tmp_path / "run.zarr", clean_numbers, "Numbers")


@pytest.mark.slow
def test_a_sample_that_crashes_its_worker_is_a_failed_sample(tmp_path, clean_numbers):
    manifest, _ = write_samples(tmp_path, 20, extra={11: "crash"})
    result = pid.run(manifest, method=Numbers, out=tmp_path / "run.zarr", report=False, progress=False)
    failures = plain(result.store, "Numbers/templates").failure.values
    assert {index: reason for index, reason in enumerate(failures) if reason} == {
        11: "it crashed the worker's process"
    }
    expected = plain(clean_numbers, "Numbers/scores").best.values[:20, :20]
    expected[11] = expected[:, 11] = np.nan
    np.testing.assert_array_equal(plain(result.store, "Numbers/scores").best, expected)


def test_a_small_job_starts_no_workers_unless_the_last_one_crashed(tmp_path, monkeypatch):
    for subject, pixels in enumerate(
        np.random.default_rng(0).integers(256, size=(2, 48, 48), dtype=np.uint8)
    ):
        (tmp_path / f"photos/{subject}").mkdir(parents=True)
        Image.fromarray(pixels).resize((192, 192)).save(tmp_path / f"photos/{subject}/0.png")
    monkeypatch.setattr("physid_dask.engine.launch.connect", Mock(side_effect=pid.JobError("workers")))
    job = partial(pid.run, tmp_path / "photos", method="keypoints", out=tmp_path / "run.zarr", report=False)
    threads = cv2.getNumThreads()
    assert job().computed == {"templates": 2, "pairs": 1}
    assert cv2.getNumThreads() == threads

    lock = Path(lock_path(str(tmp_path / "run.zarr"), 1))
    lock.parent.mkdir(exist_ok=True)
    lock.write_text(JobState(process_start=-10).model_dump_json())
    Image.fromarray(pixels.T).resize((192, 192)).save(tmp_path / "photos/0/1.png")
    with pytest.raises(pid.JobError, match="workers"):
        job()


@pytest.mark.slow
def test_submit_status_a_second_job_and_cancel(tmp_path, clean_numbers):
    write_samples(tmp_path, 40)
    store, job = tmp_path / "run.zarr", slow_job(tmp_path, "--cluster", "threads", "--json")
    submitted = json.loads(physid("submit", *job, "--set", "pause=0.6").stdout)
    try:
        assert os.getsid(submitted["pid"]) == submitted["pid"]
        with pytest.raises(pid.InputError, match=f"another job is running.*{submitted['pid']}"):
            finish(tmp_path)
        wait_for(lambda: (pid.status(store)["progress"] or {}).get("rate"))
        assert " left" in physid("status", store).stdout
    finally:
        assert pid.cancel(store)
    assert (pid.status(store)["state"], pid.cancel(store)) == ("cancelled", False)

    assert physid("submit", *job).returncode == 0
    wait_for(lambda: pid.status(store)["state"] == "finished")
    assert_same_results(store, clean_numbers, "Numbers")
