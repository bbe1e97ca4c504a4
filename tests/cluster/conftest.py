"""A small gallery, and clusters of real processes on loopback that the tests share."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image

import physid_dask as pid

REPOSITORY = Path(pid.__file__).parent.parent
METHOD = '''
import os, time
from pathlib import Path
import numpy as np
import physid_dask as pid
from physid_dask import files

class Grey(pid.Method):
    """Waits, with its process id on show, for as long as the file `hold` lies beside the gallery."""

    symmetric = True

    def extract(self, sample):
        hold = Path(sample.path).parent.with_name("hold")
        while hold.exists():
            hold.with_name(f"held.{os.getpid()}").touch()
            time.sleep(0.05)
        return {"pixels": np.frombuffer(files.read(sample.path)[-64:], np.uint8)}

    def compare(self, probes, references):
        return np.abs(probes["pixels"][:, None].astype(int) - references["pixels"]).sum(axis=-1)
'''


class Site:
    """A folder with a gallery and a user's method, and the processes started in it."""

    scripts = REPOSITORY / "cluster"

    def __init__(self, folder):
        self.folder, self.processes = folder, []
        random = np.random.default_rng(0)
        self.pixels = random.integers(256, size=(12, 8, 8), dtype=np.uint8)
        self.codes = random.integers(256, size=(12, 4, 16), dtype=np.uint8)
        (folder / "photos").mkdir()
        for index, pixels in enumerate(self.pixels):
            Image.fromarray(pixels).save(folder / f"photos/{index}.pgm")
        np.save(folder / "codes.npy", self.codes)
        (folder / "data.csv").write_text(self.manifest(range(12)))
        (folder / "grey.py").write_text(METHOD)

    @staticmethod
    def manifest(rows):
        return "path,subject\n" + "".join(f"photos/{row}.pgm,{row // 2}\n" for row in rows)

    def assert_grey_scores(self, store, rows=range(12)):
        scores = pid.open(store)["Grey/scores"]["best"]
        ids = [f"photos/{row}.pgm" for row in rows]
        assert sorted(scores.probe.values) == sorted(ids)
        pixels = self.pixels[list(rows)].reshape(len(ids), -1).astype(int)
        expected = np.abs(pixels[:, None] - pixels).sum(axis=-1)
        np.testing.assert_array_equal(scores.sel(probe=ids, reference=ids), expected)
        return scores

    def run_codes(self, out, **settings):
        options = {"file": self.folder / "codes.npy"}
        settings |= {"method": "codes", "options": options, "report": False, "progress": False}
        return pid.run(self.folder / "data.csv", out=self.folder / out, **settings)

    def start(self, *command, log=None, **variables):
        """In a process group of its own. Long-lived processes write to the file `log`."""
        environment = os.environ | {
            "PATH": os.pathsep.join(
                [f"{self.folder}/bin", os.path.dirname(sys.executable), os.environ["PATH"]]
            ),
            "PYTHONPATH": os.pathsep.join([str(REPOSITORY), str(self.folder)]),
            **{name: str(value) for name, value in variables.items()},
        }
        with open(self.folder / log, "w") if log else contextlib.nullcontext(subprocess.PIPE) as output:
            process = subprocess.Popen(
                list(map(str, command)),
                cwd=self.folder,
                env=environment,
                stdout=output,
                stderr=output,
                text=True,
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        self.processes.append(process)
        return process

    def physid(self, *arguments, **variables):
        return self.start(sys.executable, "-m", "physid_dask", *arguments, **variables)

    def start_grey(self, *arguments):
        return self.physid(
            "run", "data.csv", "--method=grey:Grey", "--out=run.zarr", "--no-report", *arguments
        )

    @contextlib.contextmanager
    def held_job(self, *arguments):
        """A job, and the id of a worker process that is in the middle of its task."""
        (self.folder / "hold").touch()
        job = self.start_grey(*arguments)
        try:
            self.wait_for(lambda: list(self.folder.glob("held.*")) or job.poll() is not None)
            assert job.poll() is None, job.communicate()
            yield job, int(next(self.folder.glob("held.*")).suffix[1:])
        finally:
            (self.folder / "hold").unlink()

    def make_certificates(self):
        script = self.start(self.scripts / "make-certificates.sh", "certificates")
        assert script.wait() == 0, script.communicate()

    def copy_profile(self, name, *replacements):
        text = (self.scripts / name).read_text()
        for old, new in replacements:
            assert old in text
            text = text.replace(old, new)
        (self.folder / name).write_text(text)
        return self.folder / name

    @staticmethod
    def wait_for(condition, seconds=90):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(0.05)
        return result

    @staticmethod
    def free_port():
        with socket.create_server(("127.0.0.1", 0)) as server:
            return server.getsockname()[1]

    @staticmethod
    def family(process):
        parent = psutil.Process(process.pid)
        return [parent, *parent.children(recursive=True)]

    def listeners(self, process):
        """The host of every listening socket of a process and its descendants."""
        hosts = []
        for member in self.family(process):
            with contextlib.suppress(psutil.NoSuchProcess):
                hosts += [link.laddr.ip for link in member.net_connections() if link.status == "LISTEN"]
        return hosts

    def wait_until_gone(self, processes):
        def is_gone(process):
            with contextlib.suppress(psutil.NoSuchProcess):
                return process.status() == psutil.STATUS_ZOMBIE
            return True

        self.wait_for(lambda: all(map(is_gone, processes)), 30)

    def stop(self, process):
        self.processes.remove(process)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()

    def close(self):
        for process in self.processes[::-1]:
            self.stop(process)


@pytest.fixture
def site(tmp_path):
    with contextlib.closing(Site(tmp_path)) as made:
        yield made


@pytest.fixture(scope="module")
def shared_site(tmp_path_factory):
    with contextlib.closing(Site(tmp_path_factory.mktemp("site"))) as made:
        yield made
