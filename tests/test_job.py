"""Job files and profiles as Windows editors save them."""

import pytest

from physid_dask.engine.profile import load_profile
from physid_dask.errors import InputError
from physid_dask.job import load_job

CLEAN = """\
data = "photos/manifest.csv"
out = "runs/new.zarr"
method = "codes"
probes = "subject=NA"
allow_unencrypted = false

[options.codes]
file = ["bits/a.npy", "bits/b.npy"]
shifts = 8
"""
SAVED_FORMS = {
    "clean": CLEAN,
    "notepad": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "capitals": CLEAN.replace("data", "Data").replace("allow_un", "Allow-Un").replace("options", "OPTIONS"),
    "title and empty lines": "# Oak, 2 May\n\n" + CLEAN.replace("\n", "\n \n"),
    "literal backslashes": CLEAN.replace('"', "'").replace("/", "\\"),
    "doubled backslashes": CLEAN.replace("/", "\\\\"),
}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "job.toml").write_bytes(content.encode() if isinstance(content, str) else content)
        return str(tmp_path / "job.toml")

    return save


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_job_files_as_people_save_them(saved, tmp_path, form):
    job = load_job(saved(SAVED_FORMS[form]), {})
    assert (job.data, job.out) == (f"{tmp_path}/photos/manifest.csv", f"{tmp_path}/runs/new.zarr")
    assert (job.method, job.probes) == (["codes"], "subject=NA")
    assert job.options == {"codes.file": [f"{tmp_path}/bits/{name}.npy" for name in "ab"], "codes.shifts": 8}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("runs/", "runs\\"), "a backslash was read as an escape. Write paths with /"),
        (CLEAN.replace("photos/", "photos\\"), "line 1.*Write paths with /"),
        (CLEAN.replace("photos/", "C:\\Users\\"), "line 1.*Write paths with /"),
        (CLEAN.replace("runs/", "C:/runs/"), "on a Windows drive"),
        (CLEAN.replace("8", "0,5"), "line 9.*shifts = 0,5. Write decimals with a point"),
        (CLEAN.replace('"codes"', "\u201ccodes\u201d"), "line 3.*straight quotation marks"),
        ("Oak trial\n" + CLEAN, "line 1.*: Oak trial"),
        ('Out = "other.zarr"\n' + CLEAN, "two spellings"),
        (CLEAN + 'by = "session"\n', "move it above"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: "",
)
def test_bad_job_files_name_the_cause(saved, content, message):
    with pytest.raises(InputError, match=rf"job\.toml.*{message}"):
        load_job(saved(content), {})


def test_a_profile_is_read_as_a_job_file_is(saved, tmp_path):
    profile = load_profile(saved("\ufeffScheduler-File = 'run\\now.json'\r\n\r\nWAIT = 1.5\r\n"))
    assert (profile.scheduler_file, profile.wait) == (f"{tmp_path}/run/now.json", 1.5)
    with pytest.raises(InputError, match="read as an escape"):
        load_profile(saved('scheduler_file = "run\\now.json"'))


def test_a_job_file_with_notepads_suffix_is_named_as_the_cause(tmp_path):
    (tmp_path / "job.toml.txt").write_text(CLEAN)
    with pytest.raises(InputError, match=r"must end in \.toml"):
        load_job(tmp_path / "job.toml.txt", {})
