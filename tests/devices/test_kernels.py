"""The choice between plain and compiled kernels, and the wrappers that follow it."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.fft

from sbl_cli import devices
from sbl_cli.devices.linalg import lower_inverse, whitener


def python(*args, **options):
    return subprocess.run([sys.executable, *args], capture_output=True, text=True, check=True, **options).stdout


def test_tuning_lasts_for_its_block_and_thread():
    with devices.tuned(workload=10**9, threads=3), ThreadPoolExecutor(1) as pool:
        assert (devices.compiled(), devices.cores()) == (True, 3)
        assert not pool.submit(devices.compiled).result()
    assert (devices.compiled(), devices.cores()) == (False, 1)


def test_a_leaf_takes_its_compiled_form_in_large_runs_only():
    kernel = devices.leaf(lambda values: "portable")
    kernel.on_cpu(lambda values: "cpu")
    for workload, form in (64, "portable"), (10**9, "cpu"):
        with devices.tuned(workload=workload, threads=1):
            assert kernel(np.zeros(1)) == form


def test_a_small_job_loads_no_heavy_library():
    script = """if True:
        import sys, numpy as np
        from sbl_cli import devices
        from tests.spectrum.signals import batch_of, solve, tones
        with devices.tuned(workload=64, threads=2):
            solve(batch_of(tones(np.arange(64))))
        print(sorted({"numba", "scipy", "finufft", "cupy"} & set(sys.modules)))
    """
    assert python("-c", script, cwd=os.path.join(os.path.dirname(__file__), "..", "..")) == "[]\n"


def test_kernels_compile_and_call_each_other_with_nowhere_to_cache(tmp_path):
    (tmp_path / "kernels.py").write_text(
        "from sbl_cli.devices import jit\n"
        "@jit\ndef twice(x): return 2 * x\n"
        "@jit\ndef four_times(x): return twice(twice(x))\n"
        "print(four_times(3))\n"
    )
    blocked = tmp_path / "__pycache__"  # a file, so that not even root can make a folder of it
    blocked.touch()
    environment = os.environ | {"HOME": str(blocked), "XDG_CACHE_HOME": str(blocked), "NUMBA_CACHE_DIR": ""}
    assert python("kernels.py", cwd=tmp_path, env=environment) == "12\n"


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft"])
def test_transforms_are_numpys_at_every_length(name):
    rng = np.random.default_rng(0)
    for n in [*range(2, 200), 343, 486, 512, 625, 729, 1009, 4096, 44_100]:
        values = rng.normal(size=(3, 2 * n)).view(float if name == "rfft" else complex)[:, :n].copy()
        found, expected = getattr(devices, name)(values), getattr(np.fft, name)(values)
        np.testing.assert_allclose(found, expected, rtol=0, atol=4e-15 * abs(expected).max(), err_msg=f"{n=}")


@pytest.mark.parametrize(("name", "norm"), [("fft", {}), ("ifft", {}), ("ifft", {"norm": "forward"})])
@pytest.mark.parametrize("n", [None, 45, 512, 101])
@pytest.mark.parametrize("view", [np.s_[:], np.s_[:0], np.s_[1, 1], np.s_[:, ::2, ::2], np.s_[..., :63]])
def test_transforms_pad_cut_and_scale_any_view_and_overwrite_only_if_told(name, norm, n, view):
    values = np.random.default_rng(0).normal(size=(2, 3, 256)).view(complex)[view]
    expected = getattr(np.fft, name)(values, n, **norm)
    for overwrite in False, True:
        np.testing.assert_allclose(getattr(devices, name)(values, n, **norm, overwrite=overwrite), expected)


def test_fast_length_is_the_next_with_factors_up_to_five():
    lengths = [*range(1, 300), 65537, 1_000_003]
    assert [devices.fast_length(n) for n in lengths] == [scipy.fft.next_fast_len(n, real=True) for n in lengths]


@pytest.mark.parametrize("n", [5, 210])
@pytest.mark.parametrize("dtype", [float, complex])
def test_inverses_read_the_lower_triangle_only(n, dtype):
    factors = np.random.default_rng(0).normal(size=(2, n, 4 * n)).view(dtype)
    matrices = factors @ factors.conj().mT
    np.testing.assert_allclose(lower_inverse(np.tril(matrices)), np.tril(np.linalg.inv(matrices)), atol=1e-12)
    root = whitener(np.tril(matrices))
    np.testing.assert_allclose(root @ matrices @ root.conj().mT, [np.eye(n)] * 2, atol=1e-12)


def test_a_cached_kernel_follows_edits_to_a_formula_or_a_constant_in_another_file(tmp_path):
    (tmp_path / "kernel.py").write_text(
        "from sbl_cli.devices import jit\nfrom rules import OFFSET, limited\n"
        "@jit\ndef kernel(x): return limited(x) + OFFSET\n"
        "print(kernel(5.0), limited(5.0) + OFFSET)\n"
    )
    for limit, offset in (2.0, 10), (3.0, 10), (3.0, 20):
        (tmp_path / "rules.py").write_text(
            f"from sbl_cli.devices import formula, namespace\nOFFSET = {offset}\n"
            f"@formula\ndef limited(x): return namespace(x).where(x > {limit}, {limit}, x)\n"
        )
        assert python("-B", "kernel.py", cwd=tmp_path).split() == [str(limit + offset)] * 2
