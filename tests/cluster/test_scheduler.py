"""`dask scheduler` and `dask worker` over TLS, started by the scripts in cluster/."""

import json
import os
import shutil
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
import xarray as xr
from distributed import Client, Security

import physid_dask as pid
from physid_dask.engine import launch
from physid_dask.engine.profile import load_profile

pytestmark = pytest.mark.slow


class Cluster:
    def __init__(self, site):
        self.site = site
        site.make_certificates()
        self.file, self.certificates = site.folder / "scheduler.json", site.folder / "certificates"
        self.scheduler = self._script("scheduler.sh", "--port=0", "--scheduler-file", self.file)
        site.wait_for(lambda: self.file.exists() and self.file.read_text().endswith("}"))
        self.address = json.loads(self.file.read_text())["address"]
        self.profile = site.copy_profile("tls.toml", ("tls://127.0.0.1:8786", self.address))

    def _script(self, name, *arguments, prefix=(), **variables):
        command = (*prefix, self.site.scripts / name, *arguments)
        return self.site.start(*command, log=f"{name}.log", CERTIFICATES=self.certificates, **variables)

    def start_worker(self, *arguments, **options):
        return self._script("worker.sh", "--nworkers=1", *arguments, SCHEDULER=self.address, **options)

    def client(self):
        security = Security(**load_profile(str(self.profile)).certificates())
        return Client(self.address, security=security, set_as_default=False)

    @contextmanager
    def worker(self, *arguments, **options):
        """A further worker, from when it has joined until the scheduler has seen it go."""
        with self.client() as client:
            count = len(client.nthreads())
            process = self.start_worker(*arguments, **options)
            try:
                self.site.wait_for(lambda: len(client.nthreads()) > count)
                yield process
            finally:
                self.site.stop(process)
                self.site.wait_for(lambda: len(client.nthreads()) == count)


@pytest.fixture(scope="module")
def cluster(shared_site):
    return Cluster(shared_site)


@pytest.fixture(scope="class")
def workers(cluster):
    with cluster.worker() as first, cluster.worker() as second:
        yield first, second


def assert_same_scores(*results):
    xr.testing.assert_identical(*(result.open()["codes/scores"].to_dataset().load() for result in results))
    assert results[0].methods == results[1].methods


@pytest.mark.usefixtures("workers")
class TestWithWorkers:
    def test_listeners_are_on_loopback_and_keys_private(self, cluster, workers):
        for process in (cluster.scheduler, *workers):
            assert set(cluster.site.listeners(process)) == {"127.0.0.1"}
        modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in cluster.certificates.iterdir()}
        assert modes == {"ca.pem": 0o600, "cert.pem": 0o600, "key.pem": 0o600}

    def test_scores_equal_those_of_threads(self, cluster, site):
        result = site.run_codes("tls.zarr", cluster=cluster.profile)
        assert_same_scores(result, site.run_codes("threads.zarr", cluster="threads"))

    def test_a_scheduler_file_in_a_profile(self, cluster, site):
        changes = ("address =", "# address ="), ("# scheduler_file", "scheduler_file")
        profile = site.copy_profile("tls.toml", *changes)
        shutil.copytree(cluster.certificates, site.folder / "certificates")
        shutil.copy(cluster.file, site.folder)
        assert site.run_codes("run.zarr", cluster=profile).computed["templates"] == 12

    def test_a_given_client_does_the_work_and_stays_usable(self, cluster, site):
        def tasks_done():
            return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

        with cluster.client() as client:
            before = tasks_done()
            site.run_codes("run.zarr", client=client)
            assert tasks_done() > before
            assert client.submit(abs, -3).result() == 3

    def test_workers_without_the_users_module_are_refused(self, cluster, site):
        (site.folder / "grey.py").rename(site.folder / "absent.py")
        job = site.physid("run", "data.csv", "--method=absent:Grey", "--out=x", "--cluster", cluster.profile)
        assert "cannot import absent:Grey" in job.communicate()[1]
        assert job.returncode == 2


def test_a_client_without_the_certificate_is_refused(cluster, site, monkeypatch):
    monkeypatch.setattr(launch, "CONNECT_SECONDS", 0.5)
    with pytest.raises(pid.InputError, match="needs a certificate"):
        site.run_codes("run.zarr", cluster=cluster.address)
    with pytest.raises(pid.InputError, match="no connection"):
        site.run_codes("run.zarr", cluster=cluster.address.replace("tls", "tcp"))
    site.make_certificates()
    shutil.copy(cluster.certificates / "ca.pem", site.folder / "certificates")
    with pytest.raises(pid.InputError, match="no connection"):
        site.run_codes("run.zarr", cluster=shutil.copy(cluster.profile, site.folder))
    assert not (site.folder / "run.zarr").exists()


def test_no_workers_ends_the_job_after_the_wait(cluster, site):
    profile = cluster.profile.with_name("impatient.toml")
    profile.write_text("wait = 0.3\n" + cluster.profile.read_text())
    with pytest.raises(pid.JobError, match=r"no worker for 0\.3 s"):
        site.run_codes("run.zarr", cluster=profile)


def test_a_worker_that_cannot_see_the_store(cluster, site):
    (disk := site.folder / "disk").mkdir()
    hiding = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', disk]
    if not shutil.which("unshare") or subprocess.run([*hiding, "true"]).returncode:
        pytest.skip("this user cannot make a mount namespace")
    with (
        cluster.worker("--no-nanny", prefix=hiding),
        pytest.raises(pid.InputError, match="cannot see the store"),
    ):
        site.run_codes("disk/run.zarr", cluster=cluster.profile)


@pytest.mark.parametrize(
    ("file", "addition", "message"),
    [
        ("version.py", "__version__ = '0.0.1'", r"has physid-dask version 0\.0\.1, but"),
        ("digest.py", "# edited", "has other code"),
        ("__init__.py", "raise ModuleNotFoundError('physid_dask')", "needs physid-dask version .* installed"),
    ],
)
def test_a_worker_with_other_code_is_refused_late_or_early(cluster, site, file, addition, message):
    other = site.folder / "other"
    package = shutil.copytree(Path(pid.__file__).parent, other / "physid_dask")
    with open(package / file, "a") as source:
        source.write(addition)
    with ThreadPoolExecutor(1) as thread:
        late = thread.submit(site.run_codes, "late.zarr", cluster=cluster.profile)
        site.wait_for(lambda: list(site.folder.glob("late.zarr/*/job.*")))
        with cluster.worker("--no-nanny", PYTHONPATH=other):
            with pytest.raises(pid.InputError, match=f"a worker {message}"):
                late.result()
            with pytest.raises(pid.InputError, match=f"worker tls://.* {message}"):
                site.run_codes("early.zarr", cluster=cluster.profile)


def test_a_lost_scheduler_is_an_error_and_the_job_resumes(site):
    cluster = Cluster(site)
    worker = cluster.start_worker("--no-nanny")
    with site.held_job("--cluster", cluster.profile) as (job, _):
        cluster.scheduler.kill()
        stderr = job.communicate(timeout=30)[1]
        site.stop(worker)
    assert job.returncode == 1
    assert stderr.splitlines()[-1].startswith("physid: the connection to the Dask scheduler was lost")
    assert "distributed" not in stderr
    assert site.start_grey("--cluster=threads").wait() == 0
    site.assert_grey_scores(site.folder / "run.zarr")


def test_a_plain_address_and_a_scheduler_file_on_loopback(site):
    file = site.folder / "scheduler.json"
    loopback = (
        "--host=127.0.0.1",
        "--no-dashboard",
        "--dashboard-address=127.0.0.1:0",
        "--scheduler-file",
        file,
    )
    site.start("dask", "scheduler", "--port=0", *loopback, log="scheduler.log")
    site.start("dask", "worker", "--no-nanny", *loopback, log="worker.log")
    site.wait_for(lambda: file.exists() and file.read_text().endswith("}"))
    address = json.loads(file.read_text())["address"]
    by_file = site.run_codes("file.zarr", cluster=os.fspath(file))
    assert_same_scores(by_file, site.run_codes("address.zarr", cluster=address.removeprefix("tcp://")))
