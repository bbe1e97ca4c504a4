"""The manual's Python, its tutorial and the job files run as they stand. Its other commands are parsed."""

import importlib
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import typer.main
from typer.testing import CliRunner

import physid_dask as pid
from physid_dask.api.demo import KINDS, prepare_demo
from physid_dask.cli import app
from physid_dask.job import load_job

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("[a-z]*/*.md"))]
JOBS = sorted(ROOT.glob("jobs/*.toml"))


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A folder laid out as a checkout is after `physid demo`, apart from the demos' stores."""
    folder = tmp_path_factory.mktemp("checkout")
    shutil.copytree(ROOT / "storage", folder / "storage")
    shutil.copytree(ROOT / "jobs", folder / "jobs", ignore=shutil.ignore_patterns("*.zarr", "*.html"))
    for kind in KINDS:
        smallest = importlib.import_module(f"physid_dask.synthetic.{kind}").SMALLEST_DEMO
        prepare_demo(kind, folder / "physid-demo", smallest)
    return folder


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    """The arguments of each line that calls `physid`. Three spaces set a remark apart."""
    lines = re.findall(r"^(?: {4})?physid (.*)", page.read_text().replace("\\\n ", ""), re.MULTILINE)
    return [shlex.split(re.split(r" {3,}(?!-)", line)[0], comments=True) for line in lines]


def headlines(result):
    """The error rate of each method or feature."""
    return [
        1 - rates["accuracy"] if "accuracy" in rates else rates["eer"] for rates in result.methods.values()
    ]


@pytest.mark.extended
@pytest.mark.parametrize("kind", KINDS)
def test_a_demo_tells_its_subjects_apart(checkout, kind):
    result = pid.run(checkout / "physid-demo" / f"{kind}.toml", cluster="threads")
    assert headlines(result)[0] < {"fish": 0.25}.get(kind, 0.15)
    assert next(iter(result.methods)) in Path(result.report).read_text()


@pytest.mark.extended
def test_the_python_in_every_page(checkout, monkeypatch):
    monkeypatch.chdir(checkout)
    pid.run("physid-demo/logs.toml", cluster="threads")
    pid.run("jobs/logs-spectral.toml", cluster="threads")
    names = {"__name__": "manual"}
    for page in PAGES:
        for code in blocks(page, "python"):
            exec(compile(code, page.name, "exec"), names)
    assert names["found"]["results"][0]["candidates"][0]["score"] == 0
    own = pid.run(
        "physid-demo/photos/manifest.csv", method=names["Thumbnail"], out="own.zarr", cluster="threads"
    )
    assert own.computed == {"templates": 8, "pairs": 28}


@pytest.mark.extended
@pytest.mark.parametrize("job", [job.name for job in JOBS])
def test_a_job_file_beats_chance(checkout, job):
    result = pid.run(checkout / "jobs" / job, cluster="threads")
    assert min(headlines(result)) < 0.45
    assert not any(rates.get("failed_samples") for rates in result.methods.values())


@pytest.mark.extended
def test_the_tutorial(checkout, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = ROOT / "docs/tutorial.md"
    Path("manifest.csv").write_text(blocks(page, "csv")[0])
    photos = {"forest/a": "1_1", "sawmill/k": "1_2", "forest/b": "2_1", "new/photo": "2_2"}
    for name, number in photos.items():
        Path(name).parent.mkdir(exist_ok=True)
        shutil.copy(checkout / f"physid-demo/photos/log00{number}.jpg", f"{name}.jpg")
    for arguments in commands(page):
        threads = ["--cluster=threads"] * (arguments[0] == "run")
        result = CliRunner().invoke(app, arguments + threads, catch_exceptions=False)
        assert result.exit_code == 0, result.output
    assert pid.open("logs.zarr")["log/metrics"].eer == 0
    assert Path("logs.report.html").exists()


def test_the_commands_and_job_files_in_every_page_are_well_formed(tmp_path):
    known = typer.main.get_command(app).commands
    for page in PAGES:
        for name, *arguments in commands(page):
            known[name].make_context(f"{page.name}: {name}", arguments)
        for text in blocks(page, "toml"):
            (tmp_path / "job.toml").write_text(text)
            load_job(tmp_path / "job.toml", {"data": "data", "out": "out"})


@pytest.mark.extended
def test_demos_share_a_folder_but_not_a_strangers(checkout):
    assert {path.stem for path in checkout.glob("physid-demo/*.toml")} == set(KINDS)
    with pytest.raises(pid.InputError, match="holds something else"):
        prepare_demo("fish", checkout / "jobs")


def test_the_example_queries(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["queries.py"])
    runpy.run_path(str(ROOT / "storage/queries.py"))
    assert re.search(r"probe_subject\n.*\nb +0\.0625", capsys.readouterr().out, re.DOTALL)


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), f"{page} links to {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
                assert anchor in anchors, f"{page} links to {target}#{anchor}"
