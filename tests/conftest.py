import pytest
from hypothesis import HealthCheck, settings

from physid_dask.errors import InputError
from physid_dask.kernels.devices import count_gpus

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", params=["cpu", "gpu"])
def device(request):
    if request.param == "gpu":
        try:
            count_gpus()
        except InputError as error:
            pytest.skip(f"no usable GPU: {error}")
    return request.param
