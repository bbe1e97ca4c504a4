"""The kernels on narrower processors than this one, and where nothing can be cached."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

import physid_dask

pytestmark = pytest.mark.extended


def python(*arguments, **environment):
    ran = subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these targets are x86")
@pytest.mark.parametrize(
    ("target", "cpu", "features"),
    [
        ("generic", "generic", ""),
        ("ssse3", "core2", "+ssse3"),
        ("avx2", "haswell", "+avx2,+fma"),
        ("avx512bw", "skylake-avx512", "+avx512bw"),
    ],
)
def test_narrower_instruction_sets(target, cpu, features):
    from physid_dask.kernels.target import BIT_MATRICES, INSTRUCTIONS

    if target in (INSTRUCTIONS, "avx512bw") and not BIT_MATRICES:
        pytest.skip(f"{target} is no narrower than this processor's {INSTRUCTIONS}")
    chosen = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    assert (
        python("-c", "from physid_dask.kernels.target import *; print(INSTRUCTIONS)", **chosen)
        == f"{target}\n"
    )
    tests = [Path(__file__).with_name(f"test_{name}.py") for name in ("kernels", "harmonics")]
    tests.append(Path(__file__).parents[1] / "learning" / "test_fisher.py")
    wanted = "test_harmonics or test_fisher or cpu and (hamming or vector or masked)"
    assert " passed" in python("-m", "pytest", "-q", *tests, "-k", wanted, **chosen)


def test_an_install_with_nowhere_to_cache():
    code = (
        "import numba.core.caching as caching, numpy as np;"
        "caching.CacheImpl._locator_classes = [];"  # as when no folder is writable, which root cannot arrange
        "from physid_dask.kernels.differences import l1;"
        "print(l1(np.zeros((1, 3)), np.ones((1, 3))).item())"
    )
    assert python("-c", code, PYTHONPATH=str(Path(physid_dask.__file__).parents[1])) == "3.0\n"


def test_a_cached_kernel_follows_a_helper_in_another_file(tmp_path):
    (tmp_path / "outer.py").write_text(
        "import physid_dask.kernels as kernels\n"
        f"kernels.__path__.append({str(tmp_path)!r})\n"
        "from physid_dask.kernels.inner import answer\n"
        "from physid_dask.kernels.target import kernel\n"
        "@kernel\ndef ask(): return answer()\n"
        "print(ask(), len(ask.stats.cache_hits))"
    )
    seen = []
    for answer in (1, 1, 22):
        helper = f"from physid_dask.kernels.target import helper\n@helper\ndef answer(): return {answer}"
        (tmp_path / "inner.py").write_text(helper)
        seen.append(python("-c", "import outer", PYTHONPATH=os.pathsep.join([str(tmp_path), *sys.path])))
    assert seen == ["1 0\n", "1 1\n", "22 0\n"]
