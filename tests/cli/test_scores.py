import json

import pytest
from typer.testing import CliRunner

from physid_dask.cli import app
from physid_dask.errors import InputError


@pytest.fixture
def metrics(tmp_path):
    (path := tmp_path / "matrix.csv").write_text(",a,b\na,0.9,0.2\nb,,0.7\n")
    return lambda *options: CliRunner().invoke(app, ["metrics", str(path), *options], catch_exceptions=False)


def test_one_direction_is_needed_where_the_format_has_none(metrics):
    with pytest.raises(InputError, match=r"Add --similarity .* or --distance"):
        metrics()
    with pytest.raises(InputError, match="not both"):
        metrics("--similarity", "--distance")


def test_the_wrong_direction_gets_a_hint_beside_the_json(metrics):
    result = metrics("--distance", "--json")
    fixed = {"eer", "threshold", "fnmr_at_fmr", "rank1", "genuine", "impostor", "failed_samples"}
    assert fixed <= set(json.loads(result.stdout))
    assert "Try --similarity" in result.stderr


def test_errors_at_a_threshold_come_with_their_counts(metrics):
    result = metrics("--similarity", "--threshold", "-1")
    assert "At threshold -1.0: FMR 50.00% (1/2), FNMR 0.00% (0/2)." in result.stdout
    assert "over scored pairs: FMR 100.00% (1/1)" in result.stdout
    assert not result.stderr
