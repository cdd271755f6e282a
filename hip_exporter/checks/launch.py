"""The runtime launches kernels, keeps a stream in order, calls the host back, and tells the time."""

import struct
import time
from statistics import median_high

from hip_exporter.checks.harness.trial import MASK64, Trial, wrong_word
from hip_exporter.model.probe import Mismatch

_CELLS = struct.Struct("<3Q")
_TIMED_LAUNCHES = 3


def run(trial: Trial) -> None:
    _check_order(trial)
    trial.runtime.has_kernel("launch_empty")  # to look it up is no part of a launch's latency
    trial.launch_latency_seconds = median_high([_latency_seconds(trial) for _ in range(_TIMED_LAUNCHES)])


def _check_order(trial: Trial) -> None:
    runtime, cells, host = trial.runtime, trial.workspace.control, trial.workspace.staging(_CELLS.size)
    first = trial.random_words("first", 1)[0]
    expected = (first, (first + 1) & MASK64, (first + 3) & MASK64)
    _CELLS.pack_into(host.view, 0, first, ~expected[1] & MASK64, ~expected[2] & MASK64)
    flip = trial.take_flip(8)
    # On every unit, so that none stands out in the next vote by what was left in its registers.
    blocks = trial.workspace.units
    began = time.perf_counter()
    with trial.on_device("launch_add"):
        runtime.copy("host_to_device", cells, host.address, _CELLS.size)
        start = runtime.mark()
        runtime.launch("launch_add", blocks, 1, cells, 1)
        runtime.launch("launch_add", blocks, 1, cells, 2)
        end = runtime.mark()
        if flip is not None:
            trial.flip(cells + 16, flip)
    _check_timer(trial, runtime.elapsed_seconds(start, end), time.perf_counter() - began)
    # Not timed: the device is idle while the runtime starts a thread for the callback.
    called_with: list[tuple[int, ...]] = []
    runtime.copy("device_to_host", host.address, cells, _CELLS.size)
    runtime.call_back(lambda: called_with.append(_CELLS.unpack(host.view)))
    runtime.wait()

    actual = _CELLS.unpack(host.view)
    for index, (wanted, got) in enumerate(zip(expected, actual, strict=True)):
        if got != wanted:
            trial.fail([wrong_word(wanted, got, "add one, then add two", offset_bytes=8 * index)])
    if len(called_with) != 1:
        trial.fail([wrong_word(1, len(called_with), "times that the host was called back")])
    elif called_with[0] != actual:
        trial.fail([wrong_word(actual[2], called_with[0][2], "the host was called back out of order")])


def _check_timer(trial: Trial, seconds: float, host_seconds: float) -> None:
    """Check the event timer. A bad one spoils our rates and no tenant's answers, so it is never a fault."""
    most_seconds = 2 * host_seconds + 0.01
    if not 0 <= seconds <= most_seconds:
        trial.doubt(
            Mismatch(f"0 to {most_seconds:.6f} s", f"{seconds:.6f} s", detail="time between two events")
        )


def _latency_seconds(trial: Trial) -> float:
    began = time.perf_counter()
    trial.runtime.launch("launch_empty", 1, 1)
    trial.runtime.wait()
    return time.perf_counter() - began
