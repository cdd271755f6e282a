"""The rows that run the real probe worker, a new process each time."""

import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from functools import partial
from pathlib import Path
from statistics import median

import msgspec
import pynvml
from probe_rows.common import MIB, Row, in_children, loaded_runtime, not_passed, results_in

from hip_exporter.kernels.source import device_source
from hip_exporter.model.probe import Finished, ProbeMessage
from hip_exporter.vendors.opening import open_runtime

HERE = Path(__file__).parent
CHECKOUT = HERE.parent.parent
RUNS = 7


def run_probe(request, checkout=CHECKOUT, hear=lambda message: None, **changes):
    """Give the results of a probe that must pass, by the code in this checkout."""
    reading, writing = os.pipe()
    command = [sys.executable, "-m", "hip_exporter.workers.probe", str(writing)]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[writing], cwd=checkout) as child,
        open(reading) as reports,
    ):
        os.close(writing)
        child.stdin.write(msgspec.json.encode(msgspec.structs.replace(request, **changes)) + b"\n")
        child.stdin.flush()
        messages = []
        for line in reports:
            messages.append(msgspec.json.decode(line, type=ProbeMessage))
            hear(messages[-1])
    assert messages[-1] == Finished("complete"), messages[-2:]
    assert not not_passed(messages), not_passed(messages)
    return results_in(messages)


def _timed(function):
    began = time.monotonic()
    value = function()
    return time.monotonic() - began, value


def device_milliseconds(results):
    return 1e3 * sum(result.duration_seconds for result in results.values())


def _compile_seconds(request):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    runtime = open_runtime(request)
    return _timed(partial(runtime.compile, device_source()))[0]


def cold_compile(request):
    with tempfile.TemporaryDirectory() as empty:
        (seconds,) = in_children(
            _compile_seconds, [(msgspec.structs.replace(request, cache_directory=empty),)]
        )
        shutil.copytree(empty, request.cache_directory, dirs_exist_ok=True)
    return [Row("A cold compile, on two cores", f"{seconds:.1f} s", "", "15 s", seconds <= 15)]


def gpu_time(request, options):
    """Each probe is a new process, and the two checkouts take turns."""
    checkouts = [CHECKOUT, *filter(None, [options.against])]
    runs = [[run_probe(request, checkout) for checkout in checkouts] for _ in range(RUNS)]
    own, *others = ([device_milliseconds(run[at]) for run in runs] for at in range(len(checkouts)))
    row = Row("Quick level, GPU time in a new process", f"{median(own):.2f} ms (at most {max(own):.2f})")
    for other in others:
        ratio = median(own) / median(other)
        floor = f"{median(other):.2f} ms (at most {max(other):.2f}) by the other checkout"
        row = Row(row.what, f"{row.measured}: {ratio:.2f} times", floor, "1.5 times", ratio <= 1.5)
    return [row, _by_check("Quick", [run[0] for run in runs])]


def _by_check(level, runs):
    cells = (f"{name} {1e3 * median(run[name].duration_seconds for run in runs):.2f}" for name in runs[0])
    return Row(f"{level} level, ms by check", ", ".join(cells))


def _verified(level, results):
    operations = sum(result.verified_operations for result in results.values())
    return Row(f"{level} level, operations verified", f"{operations:.2e}")


def environment(request):
    return {**os.environ, "CUDA_VISIBLE_DEVICES": request.partition.visible_as}


def _empty_cubin(request):
    return open_runtime(request).compile('extern "C" __global__ void empty() {}')


def contenders_for(request):
    """The probe, a bare process, and a bare process with the probe's settings."""
    cubin = Path(request.cache_directory, "empty.cubin")
    cubin.write_bytes(in_children(_empty_cubin, [(request,)])[0])
    command = [sys.executable, HERE / "bare.py", cubin]
    bare = partial(subprocess.run, check=True, env=environment(request))
    return partial(run_probe, request), partial(bare, command), partial(bare, [*command, "lean"])


def _vram(request, function):
    """In MiB, what is held at work, and the peak; and the milliseconds spent above 300 MiB.

    What is held is the highest reading after the context has given back its default stack, if it does.
    """
    gpu = pynvml.nvmlDeviceGetHandleByPciBusId(request.address)
    idle = pynvml.nvmlDeviceGetMemoryInfo(gpu).used
    times, used = [], []
    runner = threading.Thread(target=function)
    runner.start()
    while runner.is_alive():
        used.append((pynvml.nvmlDeviceGetMemoryInfo(gpu).used - idle) / MIB)
        times.append(time.monotonic())
        time.sleep(0.0005)
    peak = max(used)
    after_peak = itertools.dropwhile(lambda each: each > peak - 100, used[used.index(peak) :])
    above = sum(
        end - start for (start, end), each in zip(itertools.pairwise(times), used, strict=False) if each > 300
    )
    return max(after_peak, default=0), peak, 1e3 * above


def against_bare(request, options):
    if request.vendor != "nvidia":
        return [Row("Whole process and VRAM", "not measured: the floor is for NVIDIA")]
    # Held open, as the daemon's sampler holds it. Otherwise each process may pay for the driver's start.
    pynvml.nvmlInit()
    contenders = contenders_for(request)
    runs = [[_timed(contender)[0] for contender in contenders[:2]] for _ in range(RUNS)]
    probe, bare = map(median, zip(*runs, strict=True))
    held, peak, peak_milliseconds = sorted(_vram(request, contenders[0]) for _ in range(2))[-1]
    bare_peak, lean_peak = (_vram(request, each)[1] for each in contenders[1:])
    return [
        Row(
            "Whole process, cache warm",
            f"{probe:.3f} s: {probe / bare:.2f} times bare",
            f"{bare:.3f} s bare",
            "1.2 times bare",
            probe <= 1.2 * bare,
        ),
        Row(
            "Its VRAM, while the checks run",
            f"{held:.0f} MiB",
            f"{bare_peak:.0f} MiB bare",
            "300 MiB",
            0 < held <= 300,
        ),
        Row(
            "Its VRAM, while the context opens",
            f"{peak:.0f} MiB, for {peak_milliseconds:.0f} ms",
            f"{lean_peak:.0f} MiB lean",
        ),
    ]


def _time_standard(request):
    """Give the seconds without the `library` check, the seconds in it, and the results."""
    times = []

    def hear(message):
        if getattr(message, "name", None) == "library":
            times.append(time.monotonic())

    seconds, results = _timed(partial(run_probe, request, hear=hear, level="standard"))
    in_library = times[-1] - times[0] if times else 0.0
    return seconds - in_library, in_library, results


def standard(request, options):
    runs = [_time_standard(request) for _ in range(3)]
    seconds, in_library, results = sorted(runs, key=lambda run: run[0])[1]
    rows = [Row("Standard level, without `library`", f"{seconds:.2f} s", "", "2.5 s", seconds <= 2.5)]
    rows += [Row("`library`, where it is installed", f"{in_library:.2f} s")]
    rows += [_by_check("Standard", [results]), _verified("Standard", results)]
    for result in results.values():
        rows += [
            Row(f"Rate: {name}", f"{rate / 1e9:,.1f} GB/s") for name, rate in result.bytes_per_second.items()
        ]
        rows += [
            Row(f"Rate: {name}", f"{rate / 1e12:.1f} TFLOP/s")
            for name, rate in result.operations_per_second.items()
        ]
    return rows


def _free_bytes_and_copy_rate(request):
    runtime = loaded_runtime(request)
    free_bytes = runtime.free_bytes()
    size_bytes = min(4096 * MIB, free_bytes // 4 // MIB * MIB)
    source, destination = runtime.allocate(size_bytes), runtime.allocate(size_bytes)
    # Zeros can move faster than data.
    runtime.launch("memory_fill", 4096, 256, source, size_bytes, 0, 0, 1, 0)

    def seconds():
        start = runtime.mark()
        runtime.copy("device_to_device", destination, source, size_bytes)
        end = runtime.mark()
        runtime.wait()
        return runtime.elapsed_seconds(start, end)

    return free_bytes, 2 * size_bytes / median(seconds() for _ in range(31))


def deep(request, options):
    ((free_bytes, copy_rate),) = in_children(_free_bytes_and_copy_rate, [(request,)])
    seconds, results = _timed(partial(run_probe, request, level="deep"))
    memory = results["memory"]
    share, patterns = memory.tested_bytes / free_bytes, len(memory.variants)
    # Over the whole check, with its planted words and its reports.
    rate = 2 * patterns * memory.tested_bytes / memory.duration_seconds
    return [
        Row(
            "Deep level, memory",
            f"{memory.tested_bytes / MIB / 1024:.1f} GiB, {share:.1%} of free, {patterns} patterns",
            "",
            "97%, 8 patterns",
            share >= 0.97 and patterns >= 8,
        ),
        Row(
            "Deep level, rate",
            f"{rate / 1e9:,.0f} GB/s: {rate / copy_rate:.1%}",
            f"{copy_rate / 1e9:,.0f} GB/s a device-to-device copy",
            "95%",
            rate >= 0.95 * copy_rate,
        ),
        Row(
            "Deep level, in all",
            f"{seconds:.1f} s: memory {memory.duration_seconds:.2f} s, "
            f"sustained {results['sustained'].duration_seconds:.1f} s",
            "",
            "18 s",
            seconds <= 18,
        ),
        _by_check("Deep", [results]),
        _verified("Deep", results),
    ]
