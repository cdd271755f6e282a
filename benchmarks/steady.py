"""What probes cost a busy GPU's job, and what they find: `python benchmarks/steady.py [GROUP...]`.

It needs an idle NVIDIA GPU, PyTorch, transformers and ptxas. To save time the daemon takes a turn every few
seconds, each with the default's budget for 5 minutes, and the losses are given as shares of 5 minutes.
"""

import argparse
import contextlib
import itertools
import json
import math
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean, median

import lockstep
import pynvml
from planting import builds, defects, ptx
from probe_rows.common import Row, first_gpu, in_children
from probe_rows.processes import HERE, environment, run_probe
from sensitivity import Bench
from tabulate import tabulate

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from hip_exporter.checks.harness.trial import Depth, Trial
from hip_exporter.config.settings import ProbeSettings
from hip_exporter.probing.schedule import turn_of
from rigs.daemon import Daemon, eventually

DEFAULT = turn_of(ProbeSettings())
BUDGET_RATIO = DEFAULT.budget_seconds / DEFAULT.period_seconds
PROBES_A_DAY = round(86400 / DEFAULT.period_seconds)
PERIOD_SECONDS = 2.5
WORK_SECONDS = 0.9  # after the instant, by when a probe has gone
RARE = "1 in 2^20"

# The other checks hold little memory, so every job is made to meet this one.
ONLY_MEMORY = """
import sys
if "hip_exporter.workers.probe" in sys.orig_argv:
    from hip_exporter.model import checks
    checks.CHECKS = tuple(one if one.name == "memory" else one._replace(levels=()) for one in checks.CHECKS)
"""
# It starts as soon as a process can, and takes 95% of the card.
JOB = """
import ctypes, os
cuda, handle, size = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_size_t()
status = cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(handle), 0)
status = status or cuda.cuCtxSetCurrent(handle) or cuda.cuDeviceTotalMem_v2(ctypes.byref(size), 0)
os._exit(status or cuda.cuMemAlloc_v2(ctypes.byref(handle), ctypes.c_size_t(size.value * 95 // 100)))
"""


@contextlib.contextmanager
def daemon_on(request, *flags, env=None):
    real = "--path.sysfs=/sys", f"--path.cache={request.cache_directory}"
    with tempfile.TemporaryDirectory() as folder, Daemon(folder, *real, *flags, env=env) as daemon:
        yield daemon


def beside(tenant, request, count):
    """Run the daemon beside a tenant. Give its probes' results, and the steps around each instant."""
    tenant.stdin.write("begin\n")
    assert tenant.stdout.readline() == "ready\n", "the tenant did not start"
    flags = "--probe.when=steady", "--probe.steady-for=0", f"--probe.interval={PERIOD_SECONDS * 1e3:.0f}ms"
    results = {}
    with daemon_on(request, *flags, f"--probe.budget={DEFAULT.budget_seconds / PERIOD_SECONDS:%}") as daemon:
        began = time.time()
        while len(results) < count and time.time() - began < (count + 3) * PERIOD_SECONDS:
            time.sleep(PERIOD_SECONDS - (time.time() - WORK_SECONDS) % PERIOD_SECONDS)
            last = daemon.status()["gpus"][0]["probes"][0]["last"]
            if last and last["outcome"] == "pass":
                results[last["finished_unix"] // PERIOD_SECONDS * PERIOD_SECONDS] = last
            elif last:
                print("A probe did not pass:", last, file=sys.stderr)
    assert results, "no probe ran"
    offset = time.time() - time.monotonic()
    ends = [end + offset for end in json.loads(tenant.communicate("end\n")[0])]
    steps = [(start, end - start) for start, end in itertools.pairwise(ends)]
    early = PERIOD_SECONDS - WORK_SECONDS
    windows = [
        [(at - t, seconds) for at, seconds in steps if -early <= at - t < WORK_SECONDS] for t in results
    ]
    return list(results.values()), windows


def neighbour(request, options, tenants):
    _, windows = beside(tenants["neighbour"], request, options.probes)
    usual = median(seconds for window in windows for _, seconds in window)
    # A switch of context takes longer than one of its steps. The host's own hiccups mostly do not.
    traces = [[(at, seconds - usual) for at, seconds in window if seconds > 2 * usual] for window in windows]
    if options.stalls:
        options.stalls.write_text(json.dumps(traces))
    print(lockstep.table(traces))
    starts = [min(at for at, _ in trace if at > -2 * usual) for trace in traces]
    prompt = sum(start <= 0.02 for start in starts)
    longest = max(seconds for window in windows for _, seconds in window)
    lost = [1e3 * sum(seconds for _, seconds in trace) for trace in traces]
    share, most = lockstep.lost_share(traces, 16384, 0.05), BUDGET_RATIO + 0.0005
    return [
        Row(
            f"Loss to a neighbour's {usual * 1e3:.2f} ms steps",
            f"{mean(lost):.0f} ms a probe (at most {max(lost):.0f})",
        ),
        Row("Its longest step", f"{longest * 1e3:.1f} ms", "", "3 ms", longest <= 0.003),
        Row(
            "Kernels that start within 20 ms of the instant",
            f"{prompt} of {options.probes} (at most {max(starts) * 1e3:.1f} ms)",
            "",
            "95%",
            prompt >= 0.95 * options.probes,
        ),
        Row(
            "Modelled loss to 16,384 GPUs that meet every 50 ms",
            f"{share:.3%}",
            "",
            f"{most:.2%}",
            share <= most,
        ),
    ]


def training(request, options, tenants):
    results, windows = beside(tenants["training"], request, options.probes // 3)
    # The pace of a card at its power limit drifts, so each probe is held against the steps just before it.
    usual = [median(seconds for at, seconds in window if at + seconds < 0) for window in windows]
    lost = [sum(seconds - step for _, seconds in window) for window, step in zip(windows, usual, strict=True)]
    share = mean(lost) / DEFAULT.period_seconds
    for name in options.plain:
        checks = (check for result in results for check in result["checks"] if check["name"] == name)
        options.verified[name] = mean(check["verified_operations"] for check in checks)
    times = sum(options.verified.values()) / sum(options.plain.values())
    print(
        *(f"{name} {options.verified[name] / plain:.0f}x" for name, plain in options.plain.items() if plain)
    )
    return [
        Row(
            f"Loss to a training job's {median(usual) * 1e3:.0f} ms steps",
            f"{share:.3%}: {mean(lost) * 1e3:.0f} ms a probe (at most {max(lost) * 1e3:.0f}, of {len(lost)})",
            "",
            f"{BUDGET_RATIO:.2%}",
            share <= BUDGET_RATIO,
        ),
        Row(
            "Results verified beside it",
            f"{sum(options.verified.values()):.2e} a probe: {times:.0f} times",
            f"{sum(options.plain.values()):.2e} by the quick level alone",
            "20 times",
            times >= 20,
        ),
    ]


def hours_until_named(bench, kind, cubin, multiple):
    """Run a defect's check an hour's results at a time. `multiple` is a turn's, against the quick level's."""
    chance = random.Random(kind.name)
    sm, trigger = chance.randrange(bench.workspace.units), defects.triggers_of(kind, chance)[RARE]
    bench.runtime.load(ptx.aim(cubin, trigger, sm, chance.getrandbits(8)))
    # A check's other votes have no defect, and are left out.
    for name, kernel in bench.sound_kernels.items():
        if not name.startswith("unit_") and not bench.runtime.has_kernel(name):
            bench.runtime._kernels[name] = kernel
    trial = Trial(kind.check, bench.workspace, bench.request, lambda _: None)
    for hour in range(1, 25):
        trial.nested(kind.check, depth=Depth(int(multiple * PROBES_A_DAY / 24), math.inf))
        if not trial.clean:
            result = trial.result()
            return hour if (result.status, result.bad_units) == ("wrong_answer", (f"sm{sm}",)) else None
    return None


def _plant(request, multiples):
    kinds = [kind for kind in defects.KINDS if RARE in defects.triggers_of(kind, random)]
    checks = list(dict.fromkeys(kind.check for kind in kinds))
    with builds.builders() as pool:
        bench = Bench(request, ["quick"])
        properties = bench.runtime.properties
        target = (properties.architecture, int(properties.runtime_version.split(".")[0]))
        texts = {check: pool.submit(builds.check_ptx, check, *target) for check in checks}
        bench.learn_sound_kernels(checks)
        cubins = [pool.submit(builds.defective_cubin, kind, texts[kind.check].result()) for kind in kinds]
        found = {}
        for kind, cubin in zip(kinds, cubins, strict=True):
            found[kind.name] = hours_until_named(bench, kind, cubin.result(), multiples[kind.check])
            print(f"{kind.name}: {found[kind.name]}", end="; ", file=sys.stderr, flush=True)
        return found


def planted(request, options, tenants):
    """Each defect's check runs alone, until it has verified as much as in a day beside the training job."""
    multiples = {name: options.verified[name] / plain for name, plain in options.plain.items() if plain}
    (found,) = in_children(_plant, [(request, multiples)])
    hours = sorted(hour or math.inf for hour in found.values())
    named = sum(map(math.isfinite, hours))
    measured = f"{named} of {len(hours)}, half within {hours[len(hours) // 2]} h"
    return [Row(f"Defects of {RARE} that a day names", measured, "", "95%", named >= 0.95 * len(hours))]


def deep(request, options, tenants):
    """A Slurm prolog's file gives the GPU to a job, at a random moment after a probe has taken the memory."""
    pynvml.nvmlInit()
    card, chance = pynvml.nvmlDeviceGetHandleByPciBusId(request.address), random.Random(1)

    def is_full():
        memory = pynvml.nvmlDeviceGetMemoryInfo(card)
        return memory.used > memory.total / 2

    def start_job(claim, number):
        """Give whether it was refused, and how long the probe kept its memory."""
        claim.write_text(str(number))
        began, command = time.monotonic(), [sys.executable, "-Sc", JOB]
        with subprocess.Popen(command, env=environment(request)) as job:
            while is_full():
                time.sleep(0.002)
            kept_seconds = time.monotonic() - began
        claim.unlink()
        return job.returncode != 0, kept_seconds

    starts = []
    with tempfile.TemporaryDirectory() as jobs, tempfile.TemporaryDirectory() as site:
        Path(site, "sitecustomize.py").write_text(ONLY_MEMORY)
        env = {"PYTHONPATH": os.pathsep.join([site, *sys.path])}
        flags = f"--attribution.slurm-job-directory={jobs}", "--probe.deep-interval=1ms", "--probe.idle-for=0"
        with daemon_on(request, *flags, "--sample.interval=200ms", env=env) as daemon:
            for number in range(1, options.jobs + 1):
                eventually(lambda: time.sleep(chance.uniform(0, 0.1)) or is_full())
                starts.append(start_job(Path(jobs, request.address), number))
                print(f"{starts[-1][0]} {starts[-1][1]:.2f}", end="; ", file=sys.stderr, flush=True)
                eventually(lambda: not is_full())
            made_way = daemon.scrape().value("hip_probe_skips_total", reason="interrupted")
    refusals, kept = zip(*starts, strict=True)
    measured = f"{sum(refusals)} of {options.jobs}; {made_way:.0f} probes made way"
    return [
        Row("Jobs refused memory during deep probes", measured, "", "0", not any(refusals)),
        Row("The memory is back after", f"{median(kept):.2f} s (at most {max(kept):.2f})"),
    ]


GROUPS = {"neighbour": neighbour, "training": training, "planted": planted, "deep": deep}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}; all by default")
    parser.add_argument(
        "--probes", type=int, default=20, help="beside the neighbour; a third as many beside training"
    )
    parser.add_argument("--jobs", type=int, default=50, help="to start during deep probes")
    parser.add_argument("--stalls", type=Path, help="where to write the neighbour's stalls, for lockstep.py")
    parser.add_argument("--cache", help="a folder of compiled kernels to share with other benchmarks")
    options = parser.parse_args()
    groups = set(options.groups or GROUPS)
    if groups - GROUPS.keys() or ("planted" in groups and "training" not in groups):
        parser.error(f"the groups are {', '.join(GROUPS)}, and planted needs training")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    with tempfile.TemporaryDirectory() as cache, contextlib.ExitStack() as stack:
        (found,) = in_children(first_gpu, [(os.path.abspath(options.cache or cache),)])
        if not found or found[0].vendor != "nvidia":
            print("There is no NVIDIA GPU, so nothing is measured.")
            return
        request, description = found
        print(description, flush=True)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        tenants = {
            name: stack.enter_context(
                subprocess.Popen([sys.executable, HERE / f"{name}.py"], env=environment(request), **pipes)
            )
            for name in groups & {"neighbour", "training"}
        }
        options.plain = {name: one.verified_operations for name, one in run_probe(request).items()}
        options.verified, rows = {}, []
        for group in filter(groups.__contains__, GROUPS):
            began = time.monotonic()
            new = GROUPS[group](request, options, tenants)
            print(f"{group} took {time.monotonic() - began:.0f} s", *new, sep="\n", file=sys.stderr)
            rows += new
    cells = [(*row[:-1], {True: "yes", False: "NO", None: ""}[row.met]) for row in rows]
    print(tabulate(cells, ("What", "Measured", "Floor", "Target", "Met"), tablefmt="github"))


if __name__ == "__main__":
    main()
