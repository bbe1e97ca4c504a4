"""Every method, analysis and command, through `physid` and through Python, as Markdown tables.

    python benchmarks/everything.py [PART ...] [--only TEXT] [--sizes N] [--folder DIR]

A cell holds the three sizes of `inputs.py`. A command and its plain script each have a process of their own;
Python's time is that of a call in this one, which has loaded the libraries.
"""

import argparse
import compileall
import functools
import os
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import cv2
import faiss
import numpy as np
import plain_analyses
from baselines import BASELINES
from inputs import LARGE, SEED, SIZES, SMALL, manifest_of, samples_in
from PIL import Image
from threadpoolctl import threadpool_limits
from timing import race, seconds, watched

import physid_dask as pid
from physid_dask.api.identifying import stored_method
from physid_dask.synthetic import logs, packaging
from physid_dask.synthetic.writing import write_picture

KINDS = {"log-spectral": "cubes", "fish-iris": "fish", "codes": "features", "vectors": "features"}
FACE_ROLES = {"train": "split=train", "references": "split=train", "probes": "split=test"}
CODES = "codes@shifts=12"
ANALYSES = {
    **dict.fromkeys(
        ("threshold", "calibration", "cdf", "draws", "map", "open_set", "gallery_size"), (CODES, {})
    ),
    **dict.fromkeys(("rotation_range", "rotations", "replay", "turned"), (CODES, {})),
    "subsets": (CODES, {"by": "session"}),
    "paired": (CODES, {"against": "codes@shifts=4"}),
    "locating": ("log-shape", {}),
    "bands": ("log-spectral", {}),
}
LBP = {"features": "lbp", "options": {"patch_size": 128}}
TIMES = "Command, s", "Python, s", "Largest process, MB", "Times as fast as a plain script"
REPEATED_SECONDS = 1.5
"""What takes less is run three times, and the median counts."""


def command(*arguments, **environment):
    return watched([sys.executable, "-m", "physid_dask", *map(str, arguments)], os.environ | environment)


@functools.cache
def script(name, *arguments):
    """Seconds. The product of `vectors` may use every core, and the scripts' own processes take one each."""
    serial = {"OPENCV_FOR_THREADS_NUM": "1"} | (
        {} if "vectors" in arguments else {"OPENBLAS_NUM_THREADS": "1"}
    )
    call = [sys.executable, Path(__file__).with_name(f"plain_{name}.py"), *arguments]
    return steady(lambda: watched(list(map(str, call)), os.environ | serial)).seconds


def steady(measure, key=lambda ran: ran.seconds):
    first = measure()
    return sorted([first, measure(), measure()], key=key)[1] if key(first) < REPEATED_SECONDS else first


def flags(settings):
    options = [f"--set={name}={value}" for name, value in settings.get("options", {}).items()]
    return options + [f"--{name}={value}" for name, value in settings.items() if name != "options"]


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*names):
    print()
    row(*names)
    print("|" + "---|" * len(names))


def listed(values):
    """Two digits, or all that stand before the point."""
    return ", ".join(
        "-" if value is None else f"{value:.{max(0, 1 - int(np.log10(value) // 1))}f}" for value in values
    )


class Benchmark:
    def __init__(self, folder, only, sizes):
        self.folder, self.only, self.sizes, self.out = folder, only, sizes, folder / "out"

    def timed(self, case):
        """The cells of TIMES, from `case(size)`: the command's arguments, the call, and the script's."""

        def afresh(work):
            shutil.rmtree(self.out, ignore_errors=True)
            self.out.mkdir()
            return work()

        afresh(case(SMALL)[1])  # compiles
        rows = []
        for arguments, call, plain in map(case, self.sizes):
            theirs = plain and afresh(partial(script, *plain))
            called = steady(partial(afresh, partial(seconds, call)), float)
            ran = steady(partial(afresh, partial(command, *arguments)))
            rows.append((ran.seconds, called, ran.megabytes, theirs and theirs / ran.seconds))
        return list(map(listed, zip(*rows, strict=True)))

    def counts(self, kind):
        return ", ".join(str(samples_in(manifest_of(self.folder, kind, size))) for size in self.sizes)

    def store(self, method, size):
        """For an analysis or a command to read. It is made once."""
        kind = {CODES: "short", **KINDS}.get(method, "logs")
        manifest = manifest_of(self.folder, kind, size)
        out, options = manifest.with_name(f"{method}.zarr"), {}
        if method == CODES:
            method, options = "codes", {"file": manifest.with_name("codes.npy"), "shifts": [4, 12]}
        if method == "log-shape":
            manifest, options = manifest.parent / "annotated" / manifest.name, {"annotated": "compare"}
        if not out.exists():
            pid.run(manifest, method=method, options=options, out=out, progress=False)
        return str(out)

    def methods(self):
        def job(name, kind, size):
            manifest, out = manifest_of(self.folder, kind, size), self.out / "run.zarr"
            settings = {"method": name, "out": out} | (FACE_ROLES if kind == "faces" else {})
            if kind == "features":
                settings["options"] = {"file": manifest.with_name(f"{name}.npy")}
            # At the large size some scripts would take hours.
            plain = ("commands", "run", name.replace("keypoints", "log"), manifest, self.out / "scores.npy")
            call = partial(pid.run, manifest, progress=False, **settings)
            return ["run", manifest, *flags(settings)], call, None if size == LARGE else plain

        heading("Method", "Samples", *TIMES, "A pair, µs", "Ratio")
        for name in filter(lambda name: self.only in name, BASELINES):
            kind = KINDS.get(name, "faces" if name.startswith("face") else "logs")
            cells = self.timed(partial(job, name, kind))
            row(f"`{name}`", self.counts(kind), *cells, *pair_race(str(self.out / "run.zarr"), name))

    def analyses(self):
        def analysis(kind, method, options, size):
            store = self.store(method, size)
            arguments = ["analyse", store, kind, *flags({"method": method, "options": options})]
            call = partial(pid.analyse, store, kind, method=method, **options)
            return arguments, call, ("analyses", kind, store, method)

        def in_python(case):
            _, call, (_, *plain) = case
            ours, theirs = (
                steady(partial(seconds, work), float) for work in (call, partial(plain_analyses.main, *plain))
            )
            return theirs / ours

        heading(f"Analysis of {self.counts('short')} samples", *TIMES, "The same in Python")
        for kind, settings in filter(lambda entry: self.only in entry[0], ANALYSES.items()):
            case = partial(analysis, kind, *settings)
            row(f"`{kind}`", *self.timed(case), listed(in_python(case(size)) for size in self.sizes))

    def commands(self):
        heading("Command", "Samples", *TIMES)
        for title, kind, case in self._commands():
            if self.only in title:
                row(title, self.counts(kind), *self.timed(case))

    def _commands(self):
        photo, picture = (
            manifest_of(self.folder, "logs", SMALL).with_name("log001_1.jpg"),
            self.out / "out.png",
        )

        def report(size):
            store = self.store("log", size)
            return ["report", store], partial(pid.write_report, store), ("commands", "report", store, picture)

        def identify(size):
            store, count = self.store("log", size), samples_in(manifest_of(self.folder, "logs", size))
            plain = "commands", "identify", photo, count
            return ["identify", store, photo], partial(pid.identify, store, photo), plain

        def check(size):
            store = self.store("log", size)
            return ["check", store], partial(pid.check, store), ("commands", "check", store)

        def export(size):
            store, out = self.store(CODES, size), self.out / "pairs"
            settings = {"method": CODES, "format": "parquet"}
            call = partial(pid.export, store, out, **settings)
            return (
                ["export", store, "--out", out, *flags(settings)],
                call,
                ("commands", "export", store, CODES, out),
            )

        def metrics(size):
            if not (file := manifest_of(self.folder, "short", size).with_name("scores.csv")).exists():
                pid.export(self.store(CODES, size), file, method=CODES, format="bob")
            return ["metrics", file], partial(pid.evaluate_file, file), ("commands", "metrics", file)

        def learn(name, settings, size):
            manifest, out = manifest_of(self.folder, "packages", size), self.out / "learnt"
            call = partial(getattr(pid, name), manifest, out=out, progress=False, **settings)
            plain = ("commands", name, manifest, self.out / "plain") if settings else None
            return [name, manifest, "--out", out, *flags(settings)], call, plain

        def authenticate(size):
            manifest = manifest_of(self.folder, "packages", size)
            models, plain = manifest.with_name("models"), manifest.with_name("models.pickle")
            if not plain.exists():
                pid.train(manifest, out=models, progress=False, **LBP)
                script("commands", "train", manifest, plain)
            shots = {
                part: f"{manifest.parent}/drug01/drug01-1_{part}_dslr_1.jpg" for part in packaging.MODALITIES
            }
            arguments = ["authenticate", models, *map("=".join, shots.items()), "--code=drug01"]
            call = partial(pid.authenticate, models, shots, code="drug01")
            return arguments, call, ("commands", "authenticate", plain, *shots.values())

        yield from ((f"`{case.__name__}`", "logs", case) for case in (report, identify, check))
        yield from ((f"`{case.__name__}`", "short", case) for case in (export, metrics))
        for name in ("crossval", "train"):
            yield f"`{name}`, LBP", "packages", partial(learn, name, LBP)
            yield f"`{name}`, the default", "packages", partial(learn, name, {})
        yield "`authenticate`, LBP", "packages", authenticate

    def starting(self):
        manifest, out = manifest_of(self.folder, "logs", SMALL), self.folder / "inspected.png"
        photo = manifest.with_name("log001_1.jpg")
        heading("Work", "Seconds", "Largest process, MB")
        with tempfile.TemporaryDirectory() as scratch:
            first = "run", manifest, "--method=log", "--out", f"{scratch}/run.zarr"
            for title, ran in {
                "`--help`": steady(partial(command, "--help")),
                f"The first `log` job, of {samples_in(manifest)} photos, which compiles": command(
                    *first, NUMBA_CACHE_DIR=scratch
                ),
                "`inspect` of a log": steady(
                    partial(command, "inspect", photo, "--method=log", "--out", out)
                ),
            }.items():
                row(title, listed([ran.seconds]), listed([ran.megabytes]))

    def decoding(self):
        large = self.folder / "large.jpg"
        view = logs.render_view(0, 0, SEED, 1500).rgb
        write_picture(large, cv2.resize(view, (4000, 3000), interpolation=cv2.INTER_CUBIC))

        def with_pillow():
            (image := Image.open(large)).draft("RGB", (1600, 1200))
            return np.asarray(image.resize((1600, 1200), Image.Resampling.BOX), np.float32) / 255

        def with_opencv():
            half = cv2.imread(str(large), cv2.IMREAD_REDUCED_COLOR_2)
            return cv2.resize(half, (1600, 1200), interpolation=cv2.INTER_AREA) / np.float32(255)

        times = race(lambda: pid.Sample(str(large)).photo(1600), with_pillow, with_opencv)
        print(f"\nA 12-megapixel JPEG, by us, Pillow and OpenCV: {listed(1e3 * np.array(times))} ms")


def pair_race(store, name):
    """Microseconds a pair in a full block, and the ratio to the baseline on as much of it as that affords."""
    stored, (peer, baseline) = stored_method(store, None), BASELINES[name]
    method, count = stored.scorer.method, len(stored.values("scores/reference"))
    side = min(method.block_size, 512)
    probes, references = (
        stored.load("reference", (np.arange(side) + start) % count).arrays for start in (0, side + 1)
    )

    def theirs(rows, columns):
        blocks = (
            {key: array[:size] for key, array in block.items()}
            for block, size in ((probes, rows), (references, columns))
        )
        return partial(baseline, method, *blocks)

    rows = columns = 2
    with threadpool_limits(1), np.errstate(all="ignore"):
        while rows < side and seconds(theirs(rows, columns)) < 0.2:
            rows, columns = (rows, 2 * columns) if columns < side else (2 * rows, columns)
        times = race(partial(method.best, probes, references, stored.scorer.rotations), theirs(rows, columns))
    ours, other = times[0] / side**2, times[1] / (rows * columns)
    return listed([ours * 1e6]), f"{listed([other / ours])} x {peer}"


def main():
    parts = "methods", "analyses", "commands", "starting", "decoding"
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=parts, help=f"of {', '.join(parts)}")
    parser.add_argument("--only", default="", help="the rows whose names hold this text")
    parser.add_argument("--sizes", type=int, choices=(1, 2, 3), default=3, help="how many of the sizes")
    parser.add_argument("--folder", type=Path, help="keeps the generated data for the next time")
    options = parser.parse_args()
    compileall.compile_dir(Path(pid.__file__).parent, quiet=1)  # as installing does
    cv2.setNumThreads(1)
    faiss.omp_set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(
            (options.folder or Path(scratch)).resolve(), options.only, SIZES[: options.sizes]
        )
        for part in options.parts:
            getattr(benchmark, part)()


if __name__ == "__main__":
    main()
