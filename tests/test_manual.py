"""The Python in the manual and the job files run as they stand, on a small version of the demo."""

import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest

import physid_dask as pid
from physid_dask.api import demo

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]
PAGES = ["README.md", "docs/api.md", "docs/methods.md", "docs/metrics.md", "storage/README.md"]


def test_the_demo_the_pages_and_the_job_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(demo, "LOGS", 4)
    monkeypatch.setattr(demo, "PHOTOS", 2)
    for folder in ("jobs", "storage"):
        shutil.copytree(ROOT / folder, folder, ignore=shutil.ignore_patterns("logs-*.zarr"))
    result = pid.run(demo.prepare_demo("logs", "physid-demo"))
    assert result.methods["log"]["eer"] == 0

    names = {"__name__": "manual"}
    for page in PAGES:
        for code in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
            exec(code, names)
    assert names["found"]["results"][0]["candidates"][0]["score"] == 0
    own = pid.run(
        "physid-demo/photos/manifest.csv", method=names["Thumbnail"], out="own.zarr", cluster="threads"
    )
    assert own.computed == {"templates": 8, "pairs": 28}

    for job in sorted(Path("jobs").glob("*.toml")):
        shutil.copytree(result.store, job.with_suffix(".zarr"))  # so that few templates are extracted twice
        rates = pid.run(job, cluster="threads").methods.values()
        assert {(method["genuine"], method["impostor"]) for method in rates} == {(4, 24)}


def test_the_example_queries(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["queries.py"])
    runpy.run_path(str(ROOT / "storage/queries.py"))
    assert re.search(r"probe_subject\n.*\nb +0\.0625", capsys.readouterr().out, re.DOTALL)


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("[a-z]*/*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page} links to {target}"
