"""Measures the verified loads, their power, and cuBLAS beside them: `python benchmarks/heat.py [GROUP...]`.

It needs an idle NVIDIA GPU, and PyTorch for the `cublas` group. The card runs at its power limit.
"""

import argparse
import statistics
import tempfile
import threading
import time
from contextlib import contextmanager

from msgspec.structs import replace
from probe_rows.common import first_gpu, in_children, loaded_runtime
from tabulate import tabulate

from hip_exporter.checks import sustained
from hip_exporter.checks.harness.rates import operations_in, run_load, sized_job
from hip_exporter.checks.harness.trial import Trial
from hip_exporter.checks.harness.workspace import Workspace
from hip_exporter.checks.matrix import matrix_loads
from hip_exporter.checks.suite import run_check

SAMPLE_SECONDS = 0.05
LAUNCH_SECONDS = 0.05
SETTLING_SECONDS = 0.5  # the clocks take this long to fall to what the power limit allows
CUBLAS_SIZE = 8192
THERMAL_SLOWDOWN = 0x20 | 0x40  # by the driver, and by the hardware


class Meter:
    """The card's power and temperature, sampled while some work runs."""

    def __init__(self, address):
        import pynvml

        pynvml.nvmlInit()
        self._nvml = pynvml
        self._gpu = pynvml.nvmlDeviceGetHandleByPciBusId(address)
        self._limit_watts = pynvml.nvmlDeviceGetEnforcedPowerLimit(self._gpu) / 1e3
        self._watts, self._celsius, self._too_hot = [], [], []

    @contextmanager
    def running(self):
        self._watts, self._celsius, self._too_hot = [], [], []
        done = threading.Event()
        sampler = threading.Thread(target=self._sample, args=(done,))
        sampler.start()
        try:
            yield
        finally:
            done.set()
            sampler.join()

    def _sample(self, done):
        while not done.wait(SAMPLE_SECONDS):
            (power,) = self._nvml.nvmlDeviceGetFieldValues(self._gpu, [self._nvml.NVML_FI_DEV_POWER_INSTANT])
            self._watts.append(power.value.uiVal / 1e3)
            self._celsius.append(self._nvml.nvmlDeviceGetTemperature(self._gpu, 0))
            reasons = self._nvml.nvmlDeviceGetCurrentClocksEventReasons(self._gpu)
            self._too_hot.append(bool(reasons & THERMAL_SLOWDOWN))

    def __str__(self):
        watts = statistics.median(self._watts)
        said = f"{watts:.0f} W, {watts / self._limit_watts:.1%} of the limit; up to {max(self._celsius)} °C"
        slowed = statistics.mean(self._too_hot)
        return f"{said}; slowed by heat for {slowed:.0%} of the time" if slowed else said


def steady_rate(step, seconds, meter):
    """Repeat `step`, which gives its operations, and give their rate by the host's clock."""
    end = time.monotonic() + SETTLING_SECONDS
    while time.monotonic() < end:
        step()
    with meter.running():
        began, operations = time.monotonic(), 0
        while time.monotonic() - began < seconds:
            operations += step()
        return operations / (time.monotonic() - began)


def verified_rate(trial, load, seconds, meter):
    job = sized_job(trial, load, LAUNCH_SECONDS)
    rate = steady_rate(lambda: operations_in(load, run_load(trial, load, job)), seconds, meter)
    if not trial.clean:
        raise SystemExit(f"{load.name} did not pass: {trial.result()}")
    return rate


def cublas_step(data_type):
    """Give a function that multiplies normally distributed matrices, and counts its operations."""
    import torch

    a, b = (torch.randn(CUBLAS_SIZE, CUBLAS_SIZE, device="cuda") for _ in range(2))
    a, b = (each.to(torch.bfloat16 if data_type == "bf16" else torch.float8_e4m3fn) for each in (a, b))
    one = torch.tensor(1.0, device="cuda")

    def step(products=40):
        for _ in range(products):
            if data_type == "bf16":
                torch.matmul(a, b)
            else:
                torch._scaled_mm(a, b.t(), one, one, out_dtype=torch.bfloat16)
        torch.cuda.synchronize()
        return products * 2 * CUBLAS_SIZE**3

    step(1)
    return step


def cublas_rate(request, data_type, seconds):
    meter = Meter(request.address)
    return steady_rate(cublas_step(data_type), seconds, meter), str(meter)


def against_cublas(trial, meter, options):
    loads = {load.name: load for load in matrix_loads(trial)}
    for data_type in ("bf16", "fp8"):
        # In a process of its own, since the probe's context has too little stack for cuBLAS.
        ((theirs, power),) = in_children(cublas_rate, [(trial.request, data_type, options.seconds)])
        yield f"cuBLAS {data_type}", f"{theirs / 1e12:,.0f} TFLOP/s", power
        ours = verified_rate(trial, loads[f"matrix_{data_type}"], options.seconds, meter)
        yield (
            f"matrix_{data_type}",
            f"{ours / 1e12:,.0f} TFLOP/s, {ours / theirs:.2f} times cuBLAS",
            str(meter),
        )


def each_load(trial, meter, options):
    for load in sustained.all_loads(trial):
        yield (
            load.name,
            f"{verified_rate(trial, load, options.seconds / 4, meter) / 1e12:,.1f} TFLOP/s",
            str(meter),
        )


def outcome(result, seconds):
    said = [f"{result.status} in {seconds:.2f} s", f"{result.verified_operations:.2g} operations"]
    said += [f"{unit} took {ratio} times as long" for unit, ratio in result.slow_units.items()]
    said += [f"{each.unit or 'no unit'}: {each.detail}" for each in result.mismatches]
    return "; ".join(said)


def checks(trial, meter, options):
    for name, level in (("matrix", "standard"), ("matrix", "deep"), ("sustained", "deep")):
        with meter.running():
            began = time.monotonic()
            result = run_check(
                trial.workspace, replace(trial.request, level=level), name, lambda message: None
            )
        yield f"{name}, {level}", outcome(result, time.monotonic() - began), str(meter)
        for key, rate in result.operations_per_second.items() if level == "standard" else ():
            yield f"its rate {key}", f"{rate / 1e12:,.1f} TFLOP/s", ""


def soak(trial, meter, options):
    """Any finding here is a false alarm, if the card is healthy."""
    with meter.running():
        began = time.monotonic()
        sustained.sustain(trial, options.soak_seconds, list(filter(sustained.is_hot, matrix_loads(trial))))
    yield "hot loads and unit checks", outcome(trial.result(), time.monotonic() - began), str(meter)


GROUPS = {"checks": checks, "cublas": against_cublas, "loads": each_load, "soak": soak}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}; all by default")
    parser.add_argument("--seconds", type=float, default=4, help="of each run beside cuBLAS")
    parser.add_argument("--soak-seconds", type=float, default=180)
    options = parser.parse_args()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"no such group: {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as cache:
        (found,) = in_children(first_gpu, [(cache,)])
        if not found or found[0].vendor != "nvidia":
            print("There is no NVIDIA GPU, so the heat is not measured.")
            return
        request, description = found
        request = replace(
            request, level="deep", timeout_seconds=request.timeout_seconds + options.soak_seconds
        )
        print(description, flush=True)
        workspace, meter = Workspace(loaded_runtime(request)), Meter(request.address)
        for group in options.groups or GROUPS:
            trial = Trial("sustained", workspace, request, lambda message: None)
            rows = list(GROUPS[group](trial, meter, options))
            print(f"\n{tabulate(rows, (group, 'Measured', 'Median power'), tablefmt='github')}", flush=True)


if __name__ == "__main__":
    main()
