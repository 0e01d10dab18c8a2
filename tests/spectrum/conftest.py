import pytest

from sbl_cli import devices


@pytest.fixture(params=[0, 10**9], ids=["numpy", "compiled"])
def kernels(request):
    """Runs a test with each form of the leaf kernels."""
    with devices.tuned(workload=request.param, threads=1):
        yield
