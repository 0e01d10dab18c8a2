"""What travels to and from the GPU, and what happens when its memory is short."""

import numpy as np
import pytest

import sbl_cli
from benchmarks.scenes import spread
from sbl_cli.analysis.offload import bytes_per_signal
from sbl_cli.analysis.selfcheck import differences
from sbl_cli.analysis.signals import Signals
from sbl_cli.devices.gpu import out_of_memory, selected
from sbl_cli.devices.handover import handing_over
from sbl_cli.devices.select import resolve


def copies(count):
    """Signals that all take the same steps, so that only their number differs between runs."""
    return spread(1, 64, 2).signals * np.arange(1, count + 1)[:, None]


def counted(standin, signals, device="cuda", **options):
    resolve(device, fallback=False)
    standin.machine.counts.clear()
    return sbl_cli.estimate(signals, device=device, **options), standin.machine.counts.copy()


def test_waits_and_launches_do_not_grow_with_the_number_of_signals(standin):
    few, many = (counted(standin, copies(count))[1] for count in (2, 200))
    assert (few["waits"], few["launches"]) == (many["waits"], many["launches"])


def test_samples_go_up_once_and_only_lines_come_down(standin):
    signals = copies(200)
    counts = counted(standin, signals, spectrum=False)[1]
    assert signals.nbytes <= counts["bytes up"] < 1.1 * signals.nbytes
    assert counts["bytes down"] < 0.3 * signals.nbytes


def test_only_the_signals_that_may_have_other_shapes_go_to_the_host(standin):
    signals = copies(200)
    with handing_over(1000):
        steady = counted(standin, signals)[1]
        signals[7] *= np.exp(-np.arange(64) / 150)  # so faint a decay that it is tried in the first round
        counts = counted(standin, signals)[1]
    assert 0 < counts["bytes down"] - steady["bytes down"] < signals.nbytes


def test_every_array_is_on_the_gpu_that_was_named(standin):
    counts = counted(standin, copies(2), "cuda:1")[1]
    assert counts["arrays on 1"] > 0
    assert counts["arrays on 0"] == 0


@pytest.mark.parametrize("limit", ["memory", "pool_limit"])
def test_parts_are_sized_to_the_free_memory(standin, limit):
    signals = copies(20)
    setattr(standin.machine, limit, 10 * bytes_per_signal(Signals(samples=signals[:, None]), 16 * 64))
    found, counts = counted(standin, signals)
    assert counts["refusals"] == 0
    assert standin.machine.peak > getattr(standin.machine, limit) / 4
    assert differences(found, sbl_cli.estimate(signals)).within_tolerance


def test_a_part_that_runs_out_of_memory_is_halved(standin):
    signals = copies(21)
    signals[17, 3] = np.inf
    standin.machine.hidden = standin.machine.memory - 1_000_000
    found, counts = counted(standin, signals)
    assert counts["refusals"] == counts["releases"] > 0
    assert list(found.failures) == [17]
    assert differences(found, sbl_cli.estimate(signals)).within_tolerance


def test_a_signal_that_cannot_fit_is_refused_with_a_fix(standin):
    standin.machine.memory = 20_000
    with pytest.raises(sbl_cli.DeviceError, match=r"one signal needs more than .* free on cuda:0; .*--band"):
        sbl_cli.estimate(copies(3), device="cuda")


def test_the_libraries_own_errors_count_as_running_out_of_memory(standin):
    error = standin.cuda.runtime.CUDARuntimeError
    assert out_of_memory(error(2))
    assert out_of_memory(RuntimeError("CUFFT_ALLOC_FAILED"))
    assert not out_of_memory(error(700))


def test_a_fault_of_the_device_is_one_clear_error(standin):
    with pytest.raises(sbl_cli.DeviceError, match=r"cuda:0 failed \(cudaErrorECCUncorrectable"), selected("cuda:0"):
        raise standin.cuda.runtime.CUDARuntimeError(214)


def test_a_singular_matrix_raises_as_it_does_on_the_cpu(gpu):
    with pytest.raises(np.linalg.LinAlgError), selected("cuda:0"):
        gpu.linalg.inv(gpu.zeros((2, 3, 3)))


@pytest.mark.parametrize(
    ("options", "stage"),
    [
        ({"dictionary": np.eye(64)}, "atoms are chosen"),
        ({"band": (0, 0.4)}, "band is cut out"),
    ],
)
def test_a_run_says_once_what_the_cpu_does(standin, options, stage):
    with pytest.warns(RuntimeWarning, match=f"{stage}.* on the CPU") as notes:
        sbl_cli.estimate(copies(2), device="cuda", **options)
    assert len(notes) == 1


def test_an_fft_error_from_nvmath_is_one_clear_error_too(standin):
    error = type("cuFFTError", (Exception,), {"__module__": "nvmath.bindings.cufft"})
    assert out_of_memory(error("ALLOC_FAILED (2)"))
    with pytest.raises(sbl_cli.DeviceError, match=r"cuda:0 failed \(EXEC_FAILED"), selected("cuda:0"):
        raise error("EXEC_FAILED (6)")


def test_small_work_goes_to_the_host_and_gives_the_same_lines(standin):
    rng = np.random.default_rng(0)
    signals = spread(40, 64, 3).signals
    signals[3, 17] = 100
    signals[5] += 3 * np.exp(0.4j * rng.normal(size=64).cumsum() + 2j * np.arange(64))
    signals[7] = signals[7].cumsum()
    expected, launches = sbl_cli.estimate(signals), []
    for fewest in (0, 20 * 64, 41 * 64):
        with handing_over(fewest):
            found, counts = counted(standin, signals)
        assert differences(found, expected).within_tolerance
        launches.append(counts["launches"])
    assert launches[0] > 5 * launches[1] > 10 * launches[2]


def test_a_record_at_uneven_times_stays_on_the_gpu_where_an_even_one_is_too_small(standin):
    times = np.arange(500) + np.random.default_rng(0).uniform(-0.3, 0.3, 500)
    with handing_over(2000):
        even = counted(standin, spread(1, 500, 3).signals, spectrum=False)[1]
        uneven = counted(standin, spread(1, 500, 3, times=times).signals, times=times, spectrum=False)[1]
    assert even["kernel project"] == 0 < uneven["kernel project"]
