"""A manifest that lists one session after the other: NumPy's default sort of such text crashes."""

import json

import numpy as np
from galleries import physid

SUBJECTS = 300


def test_commands_on_two_sorted_runs_of_subjects(tmp_path):
    rows = (f"{index:04}_{session},{index:04},t{index:04}" for session in "ab" for index in range(SUBJECTS))
    (tmp_path / "m.csv").write_text("\n".join(["id,subject,tag", *rows]))
    vectors = np.random.default_rng(0).normal(size=(2 * SUBJECTS, 8))
    np.save(tmp_path / "all.npy", vectors)
    np.save(tmp_path / "one.npy", vectors[7])

    def output(*arguments):
        ran = physid(*arguments, cwd=tmp_path)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    job = "run", "m.csv", "--method=vectors", "--set=file=all.npy", "--out=run.zarr", "--json"
    assert json.loads(output(*job, "--exclude=tag"))["methods"]["vectors"]["genuine"] == 0
    assert json.loads(output(*job))["methods"]["vectors"]["genuine"] == SUBJECTS
    assert json.loads(output("identify", "run.zarr", "one.npy", "--json"))["results"][0]["subject"] == "0007"
    output("export", "run.zarr", "--format=bob", "--out=scores.csv")
    assert json.loads(output("metrics", "scores.csv", "--json"))["genuine"] == SUBJECTS
