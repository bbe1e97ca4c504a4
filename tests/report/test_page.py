import base64
import io
import subprocess
import sys
from itertools import combinations

import numpy as np
import pytest
from PIL import Image

import physid_dask as pid
from physid_dask.api.demo import prepare_demo
from physid_dask.report.page import render_report
from physid_dask.report.results import StoredResults, leading
from physid_dask.store.record import read_record
from physid_dask.synthetic.writing import write_manifest

RESULTS = ".//section[@id='results']"
HOSTILE = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "$x^$ {{ 7*7 }} &amp; '",
    "</title></svg>",
]


def pixels_of(url):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))).astype(int)


def test_tables_hold_the_summary(noisy, read_page):
    result, _, _ = noisy
    page, summary = read_page(result.report), result.methods["vectors"]
    headline = dict(zip(*page.rows(RESULTS)[:2], strict=True))
    assert [headline[name] for name in ("EER", "Rank 1", "Genuine", "Impostor")] == [
        f"{summary['eer']:.2%}",
        f"{summary['rank1']:.2%}",
        "36",
        "594",
    ]
    further = dict(zip(*page.rows(".//section[@id='further']"), strict=True))
    assert further["AUC"] == f"{summary['auc']:.4f}"
    assert further["ZeroFNMR"] == f"{summary['zero_fnmr']:.2%}"
    eers = page.rows(".//div[@class='beside']/div[1]")
    for part in summary["by"]:
        expected = "n/a" if part["eer"] is None else f"{part['eer']:.2%}"
        assert eers[part["probe"]][part["reference"]] == expected
    provenance = page.text(".//section[@id='provenance']")
    fingerprint = read_record(result.store).methods["vectors"].axes["sample"].digest
    assert all(fact in provenance for fact in ("metric=l1", fingerprint, f"numpy {np.__version__}"))


def test_pairs_are_the_worst_genuine_and_each_probes_best_impostor(noisy, read_page):
    result, subjects, distances = noisy
    same = subjects[:, None] == subjects
    closest = np.where(same, np.inf, distances).argmin(axis=1)
    expected = {
        "worst_genuine": sorted(
            filter(same.__getitem__, combinations(range(36), 2)), key=distances.__getitem__
        )[::-1],
        "best_impostors": sorted(
            {tuple(sorted(pair)) for pair in enumerate(closest)}, key=distances.__getitem__
        ),
    }
    for kind, pairs in expected.items():
        shown = read_page(result.report).pairs(kind)
        assert [{*ids} for _, ids, _ in shown] == [{f"s{a}", f"s{b}"} for a, b in pairs[:6]]
        scores = [float(caption.split()[1]) for caption, _, _ in shown]
        assert scores == pytest.approx([distances[pair] for pair in pairs[:6]], rel=1e-4)


def test_matrix_is_in_order_of_subject_and_darker_where_closer(noisy, read_page):
    result, subjects, distances = noisy
    svg = read_page(result.report).root.find(".//svg[@class='matrix']")
    order, others = np.argsort(subjects, kind="stable"), ~np.eye(36, dtype=bool)
    brightness = pixels_of(svg.find("image").get("href")).sum(axis=2)[others]
    assert (np.diff(brightness[np.argsort(distances[np.ix_(order, order)][others])]) >= 0).all()
    assert np.ptp(brightness) > 500
    assert [(block.get("x"), block.get("height")) for block in svg.iter("rect")] == [
        (str(x), "3") for x in range(0, 36, 3)
    ]


def test_thumbnails_are_of_photos_only(tmp_path, run_vectors, read_page):
    ramp = np.linspace(0, 255, 600).astype(np.uint8)
    Image.fromarray(np.tile(ramp, (300, 1))).save(tmp_path / "photo.png")
    (tmp_path / "secret.jpg").write_text("no photo")
    columns = {"subject": "aab", "path": ["photo.png", "secret.jpg", "gone.jpg"]}
    page = read_page(run_vectors(tmp_path, [[0], [1], [5]], columns).report)
    [(_, ids, [thumbnail])] = page.pairs("worst_genuine")
    assert sorted(ids) == ["s0", "s1"]
    assert pixels_of(thumbnail).shape == (112, 224, 3)
    assert np.abs(pixels_of(thumbnail)[50, :, 0] - np.linspace(0, 255, 224)).max() < 4
    assert [len(images) for _, _, images in page.pairs("best_impostors")] == [0, 1]


def test_users_text_stays_text(tmp_path, run_vectors, read_page):
    names = [*HOSTILE, "W" * 3000, "right\N{RIGHT-TO-LEFT OVERRIDE}left"]
    columns = {
        "id": [f"{name}{copy}" for copy in "12" for name in names],
        "subject": names * 2,
        "<b>site": names[1:] + names[:1] + names,
    }
    vectors = np.arange(12)[:, None] % 6 + np.arange(12)[:, None] // 7 * 0.7
    page = read_page(run_vectors(tmp_path, vectors, columns, out="<script>$x$'\".zarr", by="<b>site").report)
    assert all(name in page.text() for name in [*HOSTILE, "Subsets by <b>site", "right\\u202eleft"])
    assert page.text(".//h1") == "<script>$x$'\".zarr"
    assert "W" * 200 not in page.text()
    for element in page.root.iter():
        assert element.tag not in ("script", "link", "iframe")
        assert not any(name.startswith("on") for name in element.attrib)
        assert element.get("src", element.get("href", "#")).startswith(("data:image/", "#"))


@pytest.mark.parametrize(
    ("vectors", "subjects", "settings", "eer", "said"),
    [
        ([0, 1, 10, 11, 20, 21], "aabbcc", {}, "0.00%", "0 of 12 impostor pairs are accepted"),
        ([3, 3, 3, 3, 3, 3], "aabbcc", {}, "50.00%", "s0 = s1 = s2"),
        ([0, 1, 5], "abc", {}, "n/a", "no genuine pair"),
        ([0, 1, 5], "aaa", {}, "n/a", "no impostor pair"),
        ([0, 1, 10, np.nan, 20, 21], "aabbcc", {}, "33.33%", "Failed samples (1)"),
        ([0, 1, 10, 11], "aabb", {"keep": "none"}, "0.00%", "The scores were not kept"),
        ([0, 1, 10, 11], "aabb", {"probes": "id=s0", "references": "id=s2"}, "n/a", "1 probes, 1 references"),
    ],
    ids=["perfect", "tied", "no genuine", "no impostor", "failed", "not kept", "one pair"],
)
def test_degenerate_results(tmp_path, run_vectors, read_page, vectors, subjects, settings, eer, said):
    page = read_page(run_vectors(tmp_path, np.c_[vectors], {"subject": subjects}, **settings).report)
    assert page.rows(RESULTS)[1][2] == eer
    assert said in page.text()
    assert (page.root.find(".//section[@id='curves']") is None) == (eer == "n/a")
    assert not any("nan" in path.get("d") or "inf" in path.get("d") for path in page.root.iter("path"))


def test_a_long_sweep_lists_all_and_details_the_best(noisy):
    record = read_record(noisy[0].store).methods["vectors"]
    eers = [None, *(np.arange(20) * 7 % 20 / 100)]
    results = [
        StoredResults("", str(eer), record.model_copy(update={"summary": {"eer": eer}})) for eer in eers
    ]
    assert [result.name for result in leading(results)] == [str(eer) for eer in eers[1:] if eer < 0.08]


def test_intervals_and_in_sample_fits_are_shown(noisy, tmp_path, read_page):
    record = read_record(noisy[0].store)
    intervals = {
        "level": 0.95,
        "eer": [0.0123, 0.25],
        "fnmr_at_fmr": {"0.01": [0, 1], "0.001": None},
        "rank1": [0.5, 0.75],
        "note": "few subjects.",
    }
    record.methods["vectors"].summary |= {"intervals": intervals, "in_sample": True}
    render_report(noisy[0].store, record, str(tmp_path / "page.html"))
    page = read_page(tmp_path / "page.html")
    _, lead, spans = page.rows(RESULTS)
    assert lead[0] == page.rows(".//section[@id='further']")[1][0] == "vectors (in-sample)"
    assert spans[1:6] == ["95% interval", "1.2-25.0%", "0-100%", "", "50.0-75.0%"]
    assert "vectors: few subjects." in page.text(RESULTS)


def test_the_report_replaces_neither_a_folder_nor_another_file(noisy, tmp_path):
    with pytest.raises(pid.InputError, match="is a folder"):
        pid.write_report(noisy[0].store, tmp_path)
    (notes := tmp_path / "index.html").write_text("my notes")
    with pytest.raises(pid.InputError, match="is not a physid report"):
        pid.write_report(noisy[0].store, notes)
    assert notes.read_text() == "my notes"


def test_the_report_of_a_demos_samples_says_that_they_are_synthetic(noisy, tmp_path, read_page, monkeypatch):
    def write_demo(folder):
        write_manifest(folder / "photos/manifest.csv", [{"id": n, "subject": n // 2} for n in range(4)])

    monkeypatch.setattr("physid_dask.synthetic.logs.write_demo", write_demo)
    job = prepare_demo("logs", tmp_path)
    np.save(vectors := tmp_path / "vectors.npy", np.eye(4, dtype=np.float32))
    result = pid.run(job, method="vectors", options={"file": vectors}, cluster="threads", progress=False)
    assert "from synthetic data" in read_page(result.report).text()
    assert "synthetic" not in read_page(noisy[0].report).text()


@pytest.mark.slow
def test_the_page_needs_no_heavy_library(noisy, tmp_path):
    script = "import sys, physid_dask as pid; pid.write_report(*sys.argv[1:]); print(*sys.modules)"
    modules = subprocess.check_output(
        [sys.executable, "-c", script, noisy[0].store, tmp_path / "page.html"], text=True
    )
    assert not {"matplotlib", "xarray", "pandas", "dask", "scipy", "numba"} & {*modules.split()}


def test_sweeps_fusions_and_analyses(tmp_path, run_vectors, read_page):
    vectors = np.random.default_rng(0).normal(size=(16, 4)) + np.arange(16)[:, None] // 2
    result = run_vectors(
        tmp_path,
        vectors,
        {"subject": np.arange(16) // 2},
        options={"file": str(tmp_path / "vectors.npy"), "metric": ["l1", "l2"]},
        fusion={"in_sample": True},
    )
    found = pid.analyse(result.store, "gallery_size", "fused")
    page = read_page(pid.write_report(result.store))
    names = ["vectors@metric=l1", "vectors@metric=l2", "fused (in-sample)"]
    assert [row[0] for row in page.rows(RESULTS)[1:] if row[0]] == names
    assert [page.text(f".//section[@id='method-{place}']/h2") for place in (1, 2, 3)] == names
    analysis = ".//section[@id='method-3']/div[@class='analysis']"
    assert page.text(f"{analysis}/h3") == found.attrs["title"]
    expected = np.c_[found["gallery_size"], found["rank1"]]
    assert np.array(page.rows(analysis)[1:], float) == pytest.approx(expected, rel=1e-3)
