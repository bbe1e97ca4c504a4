"""What is refused, and what would be started. Nothing here opens a connection."""

import json
from unittest import mock

import pytest
import yaml

import physid_dask as pid
from physid_dask.engine import launch, remote
from physid_dask.engine.profile import Profile, load_profile

ELSEWHERE = "node.invalid"


@pytest.fixture(autouse=True)
def dask_classes(monkeypatch):
    classes = mock.Mock(SLURMJob=object)
    monkeypatch.setattr("distributed.Client", classes.Client)
    monkeypatch.setattr(remote, "SSHCluster", classes.SSHCluster)
    monkeypatch.setattr(remote, "import_extra", lambda module, extra: classes)
    monkeypatch.setattr(remote.shutil, "which", lambda name: name)
    return classes


@pytest.mark.parametrize("cluster", [f"tcp://{ELSEWHERE}:8786", f"{ELSEWHERE}:8786", "scheduler.json"])
def test_a_plain_connection_to_another_host_needs_the_flag(site, dask_classes, monkeypatch, cluster):
    monkeypatch.chdir(site.folder)
    (site.folder / "scheduler.json").write_text(json.dumps({"address": f"tcp://{ELSEWHERE}:8786"}))
    with pytest.raises(pid.InputError, match="would not be encrypted"):
        site.run_codes("run.zarr", cluster=cluster)
    assert not dask_classes.mock_calls
    dask_classes.Client.side_effect = OSError("mock")
    with pytest.raises(pid.InputError, match="no connection"):
        site.run_codes("run.zarr", cluster=cluster, allow_unencrypted=True)
    assert dask_classes.Client.call_args.args == (f"tcp://{ELSEWHERE}:8786",)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("ssh", {"hosts": [ELSEWHERE] * 2}, "loopback only"),
        ("ssh", {"hosts": [ELSEWHERE] * 2, "scheduler_options": {"host": ELSEWHERE}}, "not be encrypted"),
        ("ssh", {"hosts": ["localhost"] * 2, "worker_options": {"interface": "eth0"}}, "not be encrypted"),
        ("slurm", {"interface": "ib0"}, "not be encrypted"),
        ("slurm", {"scheduler_options": {"host": ELSEWHERE}}, "not be encrypted"),
    ],
)
def test_unsafe_clusters_are_not_started(dask_classes, kind, options, message):
    with pytest.raises(pid.InputError, match=message):
        launch.connect(Profile(kind=kind, workers=1, options=options), "cpu").__enter__()
    assert not dask_classes.mock_calls


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("wokers = 2", "unknown setting 'wokers'"),
        ('kind = "slurm"', "number of workers"),
        ('kind = "ssh"\nworkers = 1', "options.hosts"),
        ("options = { cores = 2 }", "take options"),
        ('kind = "local"\naddress = "127.0.0.1:1"', "no other kind"),
        ('[tls]\nca_file = "a"\ncert = "b"\nkey = "c"', "tls.ca_file .* does not exist"),
    ],
)
def test_bad_profiles(tmp_path, text, message):
    (tmp_path / "profile.toml").write_text(text)
    with pytest.raises(pid.InputError, match=message):
        load_profile(str(tmp_path / "profile.toml"))


def start_shipped(site, name, device):
    site.make_certificates()
    with launch.connect(load_profile(str(site.copy_profile(name))), device):
        pass


def test_the_ssh_profile_with_gpus(site, dask_classes):
    start_shipped(site, "ssh.toml", "gpu")
    given = dask_classes.SSHCluster.call_args.kwargs
    logins = [
        (host, python.split()[0]) for host, python in zip(given["hosts"], given["remote_python"], strict=True)
    ]
    assert logins[1:] == [
        (f"node{node}.example.org", f"CUDA_VISIBLE_DEVICES={gpu}") for node in (1, 2) for gpu in range(8)
    ]
    assert (given["scheduler_options"]["host"], given["worker_options"]["nthreads"]) == (
        "head.example.org",
        4,
    )
    for side in (given["scheduler_options"], given["worker_options"]):
        assert (side["protocol"], side["dashboard_address"]) == ("tls", "127.0.0.1:0")


@pytest.mark.parametrize(
    ("name", "device", "parts"),
    [
        ("slurm.toml", "cpu", ["--cpus-per-task=16", "--nthreads 1 ", "--nworkers 16"]),
        ("slurm-gpu.toml", "gpu", ["#SBATCH --gpus=1", "#SBATCH -p gpu", "--nthreads 4 "]),
    ],
)
def test_the_job_scripts_of_the_slurm_profiles(site, dask_classes, name, device, parts):
    slurm = pytest.importorskip("dask_jobqueue.slurm")
    start_shipped(site, name, device)
    given = dask_classes.SLURMCluster.call_args.kwargs
    scheduler, _ = given.pop("scheduler_options"), given.pop("job_cls")
    assert (scheduler["interface"], scheduler["dashboard_address"]) == ("ib0", "127.0.0.1:0")
    script = slurm.SLURMJob("tls://scheduler", **given).job_script()
    for part in [*parts, "--interface ib0", "--protocol tls", "--tls-key", "--dashboard-address 127.0.0.1:0"]:
        assert part in script
    assert ("--nworkers" in script) == (device == "cpu")


def test_the_kubernetes_files_fit_together(site):
    folder = site.scripts / "kubernetes"
    service, *deployments = yaml.safe_load_all((folder / "cluster.yaml").read_text())
    image, variables = (folder / "Containerfile").read_text(), {}
    for line in image.splitlines():
        if line.startswith("COPY"):
            assert all((site.scripts.parent / source).exists() for source in line.split()[1:-1])
    for deployment in deployments:
        pod = deployment["spec"]["template"]
        assert deployment["spec"]["selector"]["matchLabels"] == pod["metadata"]["labels"]
        (container,), (volume,) = pod["spec"]["containers"], pod["spec"]["volumes"]
        (mount,), script = container["volumeMounts"], container["command"][0]
        assert f"cluster/{script}" in image
        assert f"CERTIFICATES={mount['mountPath']}\n" in image
        assert mount["name"] == volume["name"]
        assert f"secret generic {volume['secret']['secretName']} " in (site.scripts / "README.md").read_text()
        for variable in container["env"]:
            assert f"${{{variable['name']}:-" in (site.scripts / script).read_text()
            variables[variable["name"]] = variable.get("value")
    assert service["spec"]["selector"] == deployments[0]["spec"]["selector"]["matchLabels"]
    (port,) = service["spec"]["ports"]
    assert variables["SCHEDULER"] == f"tls://{service['metadata']['name']}:{port['port']}"
    assert f"--port {port['targetPort']}" in (site.scripts / "scheduler.sh").read_text()
