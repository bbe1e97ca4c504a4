"""The SSH profile against a private SSH server, and the SLURM profile against stand-in commands."""

import os
import re
import shutil
import subprocess
from types import SimpleNamespace

import pytest

pytestmark = pytest.mark.extended

SBATCH = """#!/bin/sh
cp "$1" job.sh
setsid sh job.sh >job.log 2>&1 &
echo $! >job.id
echo "Submitted batch job $!"
"""


def install(site, name, text):
    (site.folder / "bin").mkdir(exist_ok=True)
    (site.folder / "bin" / name).write_text(text)
    (site.folder / "bin" / name).chmod(0o700)


@pytest.fixture
def slurm_profile(site):
    pytest.importorskip("dask_jobqueue")
    if not shutil.which("setsid"):
        pytest.skip("the stand-in for sbatch needs setsid")
    site.make_certificates()
    install(site, "sbatch", SBATCH)
    install(site, "scancel", '#!/bin/sh\nkill -KILL "-$1"\n')
    changes = ("workers = 64", "workers = 2"), ("cores = 16", "cores = 2"), ("interface =", "# interface =")
    return site.copy_profile("slurm.toml", *changes)


def test_slurm_on_loopback_is_encrypted_without_being_asked(site, slurm_profile):
    text = slurm_profile.read_text()
    slurm_profile.write_text(re.sub(r"(?m)^(\[tls\]|(ca_file|cert|key) =.*)$", "", text))
    assert "ca_file" not in slurm_profile.read_text()
    with site.held_job("--cluster", slurm_profile) as (job, _):
        batch = SimpleNamespace(pid=int((site.folder / "job.id").read_text()))
        hosts, family = site.listeners(job) + site.listeners(batch), site.family(batch)
    assert job.wait() == 0, job.communicate()
    assert set(hosts) == {"127.0.0.1"}
    assert "tls://127.0.0.1" in (site.folder / "job.sh").read_text()
    site.assert_grey_scores(site.folder / "run.zarr")
    site.wait_until_gone(family)


def test_a_refusal_by_sbatch_is_shown(site, slurm_profile):
    install(site, "sbatch", "#!/bin/sh\necho invalid partition >&2\nexit 1\n")
    job = site.start_grey("--cluster", slurm_profile)
    stderr = job.communicate()[1]
    assert job.returncode == 2
    assert "invalid partition" in stderr
    assert "Traceback" not in stderr, stderr


@pytest.fixture
def ssh_server(site):
    """OpenSSH on loopback, which admits one throwaway key; and the options that reach it."""
    pytest.importorskip("asyncssh")
    sshd = shutil.which("sshd", path="/usr/sbin")
    if not sshd:
        pytest.skip("OpenSSH's server is not installed")
    folder, port = site.folder, site.free_port()
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
        "AuthenticationMethods publickey\nStrictModes no\nPidFile none\n"
        f"SetEnv PYTHONPATH={site.scripts.parent}{os.pathsep}{folder}\n"
    )
    command = (sshd, "-D", "-e", "-f", folder / "sshd_config")
    if (check := subprocess.run([*command, "-t"], capture_output=True, text=True)).returncode:
        pytest.skip(f"sshd cannot run here: {check.stderr}")
    server = site.start(*command, log="sshd.log")
    site.wait_for(lambda: site.listeners(server))
    keys = f'client_keys = ["{folder}/user"], known_hosts = "{folder}/known"'
    return server, f'connect_options = {{ port = {port}, {keys}, config = [], agent_path = "" }}'


def ssh_profile(site, options):
    site.make_certificates()
    return site.copy_profile(
        "ssh.toml",
        ("workers = 8", "workers = 1"),
        ('"head.example.org", "node1.example.org", "node2.example.org"', '"127.0.0.1", "127.0.0.1"'),
        ('scheduler_options = { host = "head.example.org" }', options),
    )


def test_a_host_without_that_python(site, ssh_server):
    job = site.start_grey("--cluster", ssh_profile(site, f'{ssh_server[1]}\nremote_python = "absent"'))
    stderr = job.communicate()[1]
    assert job.returncode == 2
    assert stderr.splitlines()[-1].startswith("physid: the ssh cluster did not start"), stderr


@pytest.mark.parametrize("killed", [False, True])
def test_ssh(site, ssh_server, killed):
    server, connect_options = ssh_server
    profile = ssh_profile(site, connect_options)
    with site.held_job("--cluster", profile) as (job, _):
        hosts, logins = site.listeners(server), site.family(server)[1:]
        if killed:
            job.kill()
    stderr = job.communicate()[1]
    assert hosts == ["127.0.0.1"] * 6  # sshd's, the scheduler's two, the nanny's and the worker's two
    site.wait_until_gone(logins)
    if not killed:
        assert job.returncode == 0, stderr
        site.assert_grey_scores(site.folder / "run.zarr")
