"""Each CUDA source compiles, and computes what the portable form of its leaf does."""

import numpy as np
import pytest

from sbl_cli.devices.gridding import Gridding
from sbl_cli.devices.launch import FOLDER, launch_each, source
from sbl_cli.devices.segments import row_products, scatter_sums, segment_sums
from sbl_cli.lines.fitting.leaves import dirichlet, phasors, project, synthesise
from sbl_cli.spectrum.levinson import levinson
from sbl_cli.spectrum.update import update_gamma

KERNELS = sorted(path.stem for path in FOLDER.glob("*.cu"))


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=(*shape, 2)).view(complex)[..., 0]


def assert_as_portable(gpu, leaf, *arguments, tolerance=1e-12):
    assert leaf.gpu is not leaf.portable
    there = [gpu.asarray(value) if isinstance(value, np.ndarray) else value for value in arguments]
    found, expected = leaf(*there), np.asarray(leaf.portable(*arguments))
    found = (gpu.stack(found) if isinstance(found, tuple | list) else found).get()
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * abs(expected).max(initial=0), strict=True)
    return there


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_compiles_without_a_warning(name, architecture):
    nvrtc = pytest.importorskip("cupy").cuda.nvrtc
    program = nvrtc.createProgram(source(name), f"{name}.cu", [], [])
    try:
        nvrtc.compileProgram(program, [f"-arch={architecture}"])
        assert name.encode() in nvrtc.getCUBIN(program)
    finally:
        log = nvrtc.getProgramLog(program)
        nvrtc.destroyProgram(program)
        assert not log.strip("\0 \n")


def toeplitz(count, n, noise):
    """First columns of covariances with three lines, and the whole matrices."""
    lags = np.arange(n)
    column = np.exp(2j * np.pi * np.random.default_rng(n).random((count, 3, 1)) * lags).sum(axis=1)
    column[:, 0] += noise
    below = lags[:, None] - lags
    return column, np.where(below >= 0, column[:, abs(below)], column[:, abs(below)].conj())


@pytest.mark.parametrize("n", [1, 2, 3, 31, 64, 65, 256, 257, 600])
def test_levinson_gives_the_first_column_of_the_inverse(gpu, n):
    column, matrices = toeplitz(3, n, noise=0.1)
    assert_as_portable(gpu, levinson, column, tolerance=1e-10)
    np.testing.assert_allclose(levinson(gpu.asarray(column)).get(), np.linalg.inv(matrices)[:, :, 0], atol=1e-9)


def test_levinson_leaves_a_small_residual_where_the_matrix_is_nearly_singular(gpu):
    column, matrices = toeplitz(8, 64, noise=1e-11)
    first = levinson(gpu.asarray(column)).get()
    residual = (matrices @ first[..., None])[..., 0] - np.eye(64)[0]
    assert (abs(residual).max(axis=1) < 1e-13 * abs(first).sum(axis=1)).all()


@pytest.mark.parametrize(("size", "least"), [(1, 0.0), (100, 0.05), (1024, 0.0), (20_001, 0.05)])
def test_the_update_gives_the_next_gamma_and_its_sums(gpu, size, least):
    gamma, other = abs(normal(3, size, seed=1)), abs(normal(3, size, seed=2))
    there = assert_as_portable(gpu, update_gamma, gamma, normal(3, size), np.array([1.0, 4, 30]), least, other)
    np.testing.assert_allclose(there[-1].get(), other, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("shape", [(0, 5), (3, 1), (5,), (2, 3, 130), (2, 20_001)])
def test_row_products_are_taken_along_the_last_axis(gpu, shape):
    values = normal(*shape)
    assert_as_portable(gpu, row_products, values.real, values.imag)


@pytest.mark.parametrize("decay", [0, 0.5j])
def test_phasors_follow_their_poles(gpu, decay):
    assert_as_portable(gpu, phasors, 30 * normal(4, 3).real + decay, -0.49, 1 / 64, 13)


def test_phasors_keep_their_digits_over_many_turns(gpu):
    found = phasors(gpu.asarray([[2.0**20 + 1 / 3]]), 0.0, 1.0, 1000).get()[0, :, 0]
    fraction = (2.0**20 + 1 / 3) % 1
    np.testing.assert_allclose(found, np.exp(2j * np.pi * (fraction * np.arange(1000) % 1)), rtol=0, atol=1e-14)


@pytest.mark.parametrize(
    ("height", "width", "n", "lines"), [(8, 8, 64, 3), (1, 9, 9, 1), (71, 128, 9001, 2), (3, 4, 10, 40)]
)
def test_sinusoids_are_summed_and_projected(gpu, height, width, n, lines):
    tables = normal(2, height, lines, seed=1), normal(2, width, lines, seed=2)
    for real in (False, True):
        assert_as_portable(gpu, synthesise, normal(2, 3, lines), *tables, n, real)
    for values in (normal(2, 3, n), normal(2, 1, n).real):
        assert_as_portable(gpu, project, values, *tables, np.arange(height) / height, np.arange(width) / n)


@pytest.mark.parametrize("n", [64, 65])
@pytest.mark.parametrize("mirror", [1, -1])
def test_the_moments_of_pairs_of_lines_include_those_that_coincide(gpu, n, mirror):
    poles = np.array([[[0, 3.2, 3.25, n / 2]], [[-20.5, 1, 2, 17.3]]])
    for left in (poles, poles[..., 1:]):
        assert_as_portable(gpu, dirichlet, mirror * left, poles, n, 2, tolerance=1e-11)


@pytest.mark.parametrize(("sources", "targets"), [((1, 300), (2, 7)), ((2, 1), (1, 50)), ((2, 40), (2, 1))])
@pytest.mark.parametrize(("lowest", "band"), [(-3, 6), (0, 34.6), (-60, 300), (500, 0)])
def test_gridding_gives_the_fourier_sums_between_any_points(gpu, sources, targets, lowest, band):
    rng = np.random.default_rng(0)
    x, s, strengths = rng.random(sources) ** 3, lowest + band * rng.random(targets), normal(2, 3, sources[1])
    found = Gridding(gpu.asarray(x), gpu.asarray(s))(gpu.asarray(strengths)).get()
    expected = strengths @ np.exp(2j * np.pi * x[:, :, None] * s[:, None])
    rounding = 3e-14 + 3e-15 * abs(s).max()
    np.testing.assert_allclose(found, expected, rtol=0, atol=rounding * abs(strengths).sum(axis=2).max(), strict=True)


def test_a_small_segment_keeps_its_digits_after_a_large_one(gpu):
    values = np.concatenate([[1e20], np.full(999, 1e-3)])
    found = segment_sums(gpu.asarray(values), gpu.asarray([0, 1, 2, 500])).get()
    np.testing.assert_allclose(found, [1e20, 1e-3, 0.498, 0.5], rtol=1e-12)


@pytest.mark.parametrize("count", [0, 500])
def test_values_that_share_an_index_are_summed(gpu, count):
    assert_as_portable(gpu, scatter_sums, normal(count).real, np.arange(count) % 7, 9)


def test_a_kernel_gets_its_inputs_in_the_declared_type_and_layout(gpu):
    out = gpu.empty(2)
    launch_each("segment_sums", 2, gpu.arange(8)[::2], gpu.asarray([0, 1], np.int32), 4, out)
    assert out.get().tolist() == [0, 12]


def test_a_kernel_is_not_launched_on_an_output_that_it_would_misread(gpu):
    with pytest.raises(TypeError, match="contiguous float64"):
        launch_each("segment_sums", 2, gpu.ones(4), gpu.arange(2), 4, gpu.empty(4)[::2])
