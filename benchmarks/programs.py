"""Looks for false alarms in generated programs and library products, and plants defects that they must name.

It needs a GPU. A planted defect measures a model of a fault, and not how real cards fail.
"""

import argparse
import asyncio
import os
import random
import statistics
import tempfile
import time
from collections import Counter
from functools import partial
from itertools import product
from typing import get_args

from msgspec.structs import replace
from probe_rows.common import first_gpu, in_children
from tabulate import tabulate

from hip_exporter.checks import library
from hip_exporter.checks.harness.program import build_generated
from hip_exporter.checks.harness.units import layout_of
from hip_exporter.checks.harness.workspace import Workspace
from hip_exporter.checks.suite import run_check
from hip_exporter.kernels.mixed.operations import Pipe
from hip_exporter.kernels.source import device_source
from hip_exporter.model.checks import CHECKS
from hip_exporter.model.probe import Injection
from hip_exporter.probing.programs import build_new_program, new_seed
from hip_exporter.supervisor import Supervisor
from hip_exporter.vendors.compiling import compile_for
from hip_exporter.vendors.opening import open_runtime

PIPES = get_args(Pipe)
FEED = "template <Pipe FROM, Pipe TO, class To, class From> INLINE To feed(From result) {"
# On one unit and one lane in 32, one value in 256 loses a bit on its way from one pipe to another.
# The giver's own digest gets the right value, so only the taker's result can show it.
BAD_FEED = f"""
__device__ u64 planted[5];
KERNEL plant(u64 pair, u64 unit_mask, u64 unit, u64 lane, u64 bit) {{
  planted[0] = pair, planted[1] = unit_mask, planted[2] = unit, planted[3] = lane, planted[4] = bit;
}}
template <class To, class From> INLINE To sound_feed(From result);
{FEED}
  const To value = sound_feed<To>(result);
  if (planted[0] != (int)FROM * {len(PIPES)} + (int)TO) return value;
  if ((unit_id() & planted[1]) != planted[2]) return value;
  const bool strikes = threadIdx.x % 32 == planted[3] && fold(planted[4], sound_feed<u64>(value)) >> 56 == 0;
  if constexpr (sizeof(To) == 8) return reinterpret<To>(reinterpret<u64>(value) ^ (u64)strikes << planted[4]);
  else return reinterpret<To>(reinterpret<u32>(value) ^ (u32)strikes << planted[4] % 32);
}}
template <class To, class From> INLINE To sound_feed(From result) {{
"""


def source_of(*names):
    return device_source(check for check in CHECKS if check.name in names)


def properties_of(request):
    return open_runtime(request).properties


async def build_programs(properties, cache, count):
    """Build them as the daemon does, on every core. Give each one's number and code, or 0 and nothing."""
    cores = asyncio.Semaphore(len(os.sched_getaffinity(0)))

    async def build(folder):
        async with cores:
            program = await build_new_program(supervisor, properties, folder, 600)
        return program, program and build_generated(partial(compile_for, properties, folder), program)

    async with Supervisor() as supervisor:
        return await asyncio.gather(*(build(f"{cache}/{index}") for index in range(count)))


def run(workspace, request, name, **changes):
    return run_check(workspace, replace(request, **changes), name, lambda _: None)


def soak(workspace, request, programs, rounds):
    """Run each program at the quick level, and every tenth at the standard one too."""
    usable, results, standard = [each for each in programs if each[0]], [], []
    for index, (program, code) in enumerate(usable):
        workspace.runtime.load(code)
        results += (
            run(workspace, request, "mixed", level="quick", seed=new_seed(program)) for _ in range(rounds)
        )
        if index % 10 == 0:
            standard.append(run(workspace, request, "mixed", level="standard", seed=new_seed(program)))
    alarms = [result for result in results + standard if result.status not in ("pass", "could_not_test")]
    print(*alarms[:3], sep="\n")
    yield "Programs dropped", f"{len(programs) - len(usable)} of {len(programs)}"
    yield "Runs left out for a race", sum(result.status == "could_not_test" for result in results + standard)
    yield (
        "False alarms of `mixed`",
        f"{len(alarms)} in {len(results)} quick and {len(standard)} standard runs",
    )
    for level, each in (("quick", results), ("standard", standard)):
        milliseconds = [1000 * result.duration_seconds for result in each if result.status == "pass"]
        yield (
            f"GPU time, {level}",
            f"median {statistics.median(milliseconds):.2f} ms, most {max(milliseconds):.2f}",
        )


def plant_between_pipes(workspace, request, code):
    runtime, layout, chance = workspace.runtime, layout_of(workspace.properties), random.Random(1)
    runtime.load(code)
    missed = {"quick": [], "standard": []}
    for pair, pipes in enumerate(product(PIPES, repeat=2)):
        runtime.launch("plant", 1, 1, pair, layout.mask, 0, chance.randrange(32), chance.randrange(64))
        for level, misses in missed.items():
            result = run(workspace, request, "mixed", level=level, seed=pair)
            if (result.status, result.bad_units) != ("wrong_answer", (layout.name(0),)):
                misses.append(" to ".join(pipes))
    for level, misses in missed.items():
        yield (
            f"Defects between two pipes, named by {level}",
            f"{len(PIPES) ** 2 - len(misses)} of {len(PIPES) ** 2}",
        )
    yield "Missed by standard", ", ".join(missed["standard"]) or "none"


def try_library(workspace, request, runs):
    began, free_bytes = time.monotonic(), workspace.runtime.free_bytes()
    first = run(workspace, request, "library", level="standard")
    kept_mib = (free_bytes - workspace.runtime.free_bytes()) >> 20
    yield (
        "`library`, first run",
        f"{first.status} in {time.monotonic() - began:.2f} s; it keeps {kept_mib} MiB",
    )
    yield "Its types", first.skip.message if first.skip else " ".join(first.variants)
    results = [
        first,
        *(run(workspace, request, "library", level="standard", seed=seed) for seed in range(runs)),
    ]
    alarms = [result for result in results if result.status != "pass"]
    print(*alarms[:3], sep="\n")
    offered = [each for each in library.DATA_TYPES if each.name in first.variants]
    depths = sum(8 * library.ROW_BYTES // library.FORMATS[each.a].bits for each in offered) or 1
    products = (
        len(offered) * sum(each.verified_operations for each in results) // (2 * library.SIDE**2 * depths)
    )
    yield "False alarms of `library`", f"{len(alarms)} in {products} products"
    found = Counter()
    for each, seed in product(offered, range(5)):
        library.DATA_TYPES = (each,)
        wrong_bit = Injection("wrong-answer", "library")
        result = run(workspace, request, "library", level="standard", seed=seed, injection=wrong_bit)
        found[each.name] += (result.status, result.mismatch_count) == ("wrong_answer", 1)
    yield (
        "One wrong bit in a product, found of 5",
        ", ".join(f"{name} {count}" for name, count in found.items()),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=312, help="a few are dropped, and 300 should be left")
    parser.add_argument("--rounds", type=int, default=34, help="quick runs of each program")
    parser.add_argument("--library-runs", type=int, default=13)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        (found,) = in_children(first_gpu, [(cache,)])
        if not found:
            print("Generated programs are not tried: that needs a GPU.")
            return
        request = replace(found[0], level="standard")
        (properties,) = in_children(properties_of, [(request,)])
        sound = source_of("mixed", "library")
        assert sound.count(FEED) == 1
        sources = (sound, sound.replace(FEED, BAD_FEED))
        sound_code, planted_code = in_children(compile_for, [(properties, cache, each) for each in sources])
        programs = asyncio.run(build_programs(properties, cache, options.programs))
        runtime = open_runtime(request)
        runtime.load(sound_code)
        workspace = Workspace(runtime)
        print(found[1], flush=True)
        parts = [soak(workspace, request, programs, options.rounds)]
        parts.append(plant_between_pipes(workspace, request, planted_code))
        if library.applies_to(runtime.properties):
            parts.append(try_library(workspace, request, options.library_runs))
        for rows in parts:
            print(tabulate(rows, ("What", "Measured"), "github"), flush=True)


if __name__ == "__main__":
    main()
