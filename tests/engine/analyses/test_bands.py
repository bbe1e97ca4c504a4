import numpy as np
import pytest

import physid_dask as pid
from physid_dask.methods.log.filters import QUANTUM
from physid_dask.methods.log.spectral import LogSpectral
from physid_dask.synthetic.cubes import write_cube
from physid_dask.synthetic.logs import write_cubes

pytestmark = pytest.mark.extended
QUICK = {"method": "log-spectral", "cluster": "threads", "intervals": False, "report": False}


def test_bands_equal_plain_means_over_the_stored_templates(tmp_path, monkeypatch):
    monkeypatch.setattr(LogSpectral, "block_size", 4)
    manifest = write_cubes(tmp_path, logs=3, scans=3, bands=3)
    (tmp_path / "log001_1.raw").write_bytes(b"cut short")
    pid.run(manifest, out=tmp_path / "run.zarr", options={"max_rotation": 0}, **QUICK)
    templates = pid.open(tmp_path / "run.zarr")["log-spectral/templates"]
    assert "log001_1.raw is truncated" in templates.failure.values[0]
    assert templates.wavelength.values.tolist() == [450, 1050, 1650]

    features, valid = templates.features.values[1:] * float(QUANTUM), templates.valid.values[1:]
    subject, (first, second) = np.arange(1, 9) // 3, np.triu_indices(8, 1)
    scores = np.array(
        [
            np.abs(features[i] - features[j])[:, valid[i] & valid[j]].mean(axis=(1, 2))
            for i, j in zip(first, second, strict=True)
        ]
    )
    matrices = [
        np.abs(one[:, None] - one)[:, :, cells].mean(axis=(2, 3))
        for one, cells in zip(features, valid, strict=True)
    ]
    genuine, impostor = scores[subject[first] == subject[second]], scores[subject[first] != subject[second]]
    found = pid.analyse(tmp_path / "run.zarr", "bands")
    assert (found.cubes, found.genuine, found.impostor) == (8, 7, 21)
    assert found.distance.values == pytest.approx(np.mean(matrices, axis=0))
    assert found.interclass.values == pytest.approx(impostor.mean(axis=0))
    assert found.intraclass.values == pytest.approx(genuine.mean(axis=0))
    spread = np.sqrt((genuine.var(axis=0) + impostor.var(axis=0)) / 2)
    assert found.separation.values == pytest.approx(
        (found.interclass - found.intraclass).values / spread, rel=1e-4
    )

    one = pid.analyse(tmp_path / "run.zarr", "bands", probes="id=log002_1.hdr")
    assert (one.cubes, one.genuine, one.impostor) == (1, 2, 5)
    assert one.distance.values == pytest.approx(matrices[2])

    write_cube(tmp_path / "log001_1.hdr", 0, 0, bands=3)  # mends the data, under the same header
    again = pid.run(manifest, out=tmp_path / "run.zarr", options={"max_rotation": 0}, **QUICK)
    assert again.computed["templates"] == 1


def test_a_job_refuses_cubes_with_different_wavelengths(tmp_path):
    manifest = write_cubes(tmp_path, logs=2, scans=1, bands=2)
    header = tmp_path / "log002_1.hdr"
    header.write_text(header.read_text().replace("450.0", "990.0"))
    with pytest.raises(pid.InputError, match=r"log002_1.hdr has 2 from 990 to 1650, but log001_1.hdr has 2"):
        pid.run(manifest, out=tmp_path / "run.zarr", **QUICK)
    write_cube(header, 1, 0, bands=3)
    with pytest.raises(pid.InputError, match=r"wavelengths: .*log002_1.hdr has 3 .* the first has 2"):
        pid.run(manifest, out=tmp_path / "run.zarr", **QUICK)
