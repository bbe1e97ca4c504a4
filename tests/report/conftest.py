import csv
from html.parser import HTMLParser
from pathlib import Path
from xml.etree.ElementTree import TreeBuilder

import numpy as np
import pytest

import physid_dask as pid


class _Parser(HTMLParser):
    """Builds an ElementTree, and fails on a tag that is closed out of turn."""

    VOID = ("meta", "img", "br")

    def __init__(self):
        super().__init__()
        self.tree, self.open_tags = TreeBuilder(), []

    def handle_starttag(self, tag, attributes):
        self.tree.start(tag, dict(attributes))
        self.open_tags.append(tag)
        if tag in self.VOID:
            self.handle_endtag(tag)

    def handle_endtag(self, tag):
        assert self.open_tags.pop() == tag
        self.tree.end(tag)

    def handle_data(self, data):
        self.tree.data(data)


class Page:
    def __init__(self, path):
        parser = _Parser()
        parser.feed(Path(path).read_text("utf-8"))
        self.root = parser.tree.close()

    def text(self, where="body"):
        return " ".join("".join(self.root.find(where).itertext()).split())

    def rows(self, where):
        return [["".join(cell.itertext()) for cell in row] for row in self.root.findall(f"{where}//tr")]

    def pairs(self, kind):
        """The caption, ids and thumbnails of each of the first method's pairs."""
        return [
            (
                " ".join(card.find("figcaption").itertext()),
                [side.text for side in card.findall(".//div[@class='id']")],
                [image.get("src") for image in card.iter("img")],
            )
            for card in self.root.findall(f".//section[@id='method-1']/div[@class='{kind}']//figure")
        ]


@pytest.fixture(scope="session")
def read_page():
    return Page


@pytest.fixture(scope="session")
def run_vectors():
    """Scores by L1, with a manifest of these columns. Ids default to s0, s1, ..."""

    def run(folder, vectors, columns, out="run.zarr", **settings):
        np.save(folder / "vectors.npy", np.asarray(vectors, np.float32))
        columns = {"id": [f"s{row}" for row in range(len(vectors))]} | columns
        with open(folder / "manifest.csv", "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
        options = {"file": str(folder / "vectors.npy"), "metric": "l1"}
        settings = {"method": "vectors", "options": options, "cluster": "threads"} | settings
        return pid.run(folder / "manifest.csv", out=folder / out, progress=False, **settings)

    return run


@pytest.fixture(scope="session")
def noisy(tmp_path_factory, run_vectors):
    """A result with errors, its subjects and its distances. Rows are not in order of subject."""
    rng = np.random.default_rng(0)
    subjects = np.tile(np.arange(12), 3)
    vectors = (rng.normal(size=(12, 6))[subjects] + 0.7 * rng.normal(size=(36, 6))).astype(np.float32)
    columns = {"subject": [f"{subject:02}" for subject in subjects], "session": np.arange(36) // 12 + 1}
    result = run_vectors(tmp_path_factory.mktemp("noisy"), vectors, columns, by="session")
    return result, subjects, np.abs(vectors[:, None] - vectors).sum(axis=2)
