import csv
import itertools

import pytest
from PIL import Image
from real_data import real_data


@pytest.fixture
def save(tmp_path):
    """Write pixels as a PNG and return its path."""
    numbers = itertools.count()

    def write(pixels):
        path = str(tmp_path / f"{next(numbers)}.png")
        Image.fromarray(pixels).save(path, compress_level=0)
        return path

    return write


@pytest.fixture
def real_rows():
    """The manifest rows of a real data set, with absolute paths."""

    def read(name):
        rows = csv.DictReader((real_data(name) / "manifest.csv").read_text().splitlines())
        return [{**row, "path": str(real_data(name) / row["path"])} for row in rows]

    return read
