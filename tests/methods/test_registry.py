import pytest

from physid_dask.errors import InputError
from physid_dask.methods.registry import BUILT_IN, class_of


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_method_is_listed_under_its_own_name(name):
    """Or `identify` and `open` would not know it in a store."""
    assert class_of(name).name == name


def test_a_fault_in_a_users_module_is_named_with_its_line(tmp_path, monkeypatch):
    (tmp_path / "faulty_method.py").write_text("import os\nside = sdie\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match=r"faulty_method\.py, line 2: name 'sdie' is not defined"):
        class_of("faulty_method:Faulty")
