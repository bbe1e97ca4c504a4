"""Jobs on a GPU. Those that are the same on either device are in test_results.py."""

import json

import numpy as np
import pytest
from galleries import CodeGallery, assert_same_results, physid, plain, stopped_during
from own_methods import Numbers, write_samples

import physid_dask as pid
from physid_dask.synthetic.logs import write_logs

GALLERY = CodeGallery.make(90)
on_gpu = pytest.mark.parametrize("device", ["gpu"], indirect=True)


@on_gpu
@pytest.mark.parametrize(("keep", "stage"), [("rotations", "scores"), ("none", "metrics")])
@pytest.mark.parametrize("order", [("cpu", "gpu"), ("gpu", "cpu")])
def test_a_job_begun_on_one_device_is_finished_on_the_other(tmp_path, device, keep, stage, order):
    with stopped_during(stage, after=3):
        GALLERY.run(tmp_path, keep=keep, device=order[0])
    finished = GALLERY.run(tmp_path, keep=keep, device=order[1])
    assert 0 < finished.computed["pairs"] < 90 * 89 // 2
    assert_same_results(finished.store, GALLERY.run(tmp_path / "clean", keep=keep).store)


@on_gpu
def test_a_gallery_larger_than_the_devices_memory(tmp_path, device, monkeypatch):
    for module in ("rows", "scorer"):
        monkeypatch.setattr(f"physid_dask.engine.{module}.gpu_bytes", lambda: GALLERY.codes.nbytes * 16)
    gallery = CodeGallery.make(90, shape=(8, 8))
    on_device = gallery.run(tmp_path, keep="none", device=device)
    assert_same_results(on_device.store, gallery.run(tmp_path / "cpu", keep="none").store)


@on_gpu
@pytest.mark.slow
def test_log_methods_on_gpu_workers_equal_the_cpu(tmp_path, device):
    manifest, methods = write_logs(tmp_path, logs=3, photos=2), ["log-fingercode", "log-gabor"]
    stores = [
        pid.run(manifest, method=methods, out=tmp_path / f"{name}.zarr", device=name).store
        for name in ("cpu", device)
    ]
    for method in methods:
        assert np.isfinite(plain(stores[1], f"{method}/scores").best).all()
        assert_same_results(*stores, method)


@on_gpu
def test_a_dry_run_times_the_gpu(tmp_path, device):
    estimate = json.loads(
        physid("run", *GALLERY.command(tmp_path, "--device", device, "--dry-run", "--json")).stdout
    )
    assert (estimate["pairs"], estimate["workers"]) == (90 * 89 // 2, 1)


def test_without_a_gpu_nothing_falls_back_to_the_cpu(tmp_path):
    ran = physid("run", *GALLERY.command(tmp_path, "--device", "gpu"), env={"CUDA_VISIBLE_DEVICES": ""})
    assert ran.returncode == 2
    assert "pip install '.[gpu]'" in ran.stderr or "finds no GPU" in ran.stderr
    assert not (tmp_path / "run.zarr").exists()


def test_a_method_without_a_gpu_kernel_is_refused(tmp_path):
    with pytest.raises(pid.InputError, match="Numbers has no GPU kernel"):
        pid.run(write_samples(tmp_path)[0], method=Numbers, out=tmp_path / "run.zarr", device="gpu")
