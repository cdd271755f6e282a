"""Compares the forms of instruction that jobs execute with a probe's. A form is an opcode with its modifiers.

It needs an NVIDIA GPU, Nsight Compute with the right to profile, PyTorch, torchvision and transformers.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

from probe_rows.common import first_gpu, in_children
from tabulate import tabulate

from hip_exporter.checks.harness.program import build_generated
from hip_exporter.kernels.source import device_source
from hip_exporter.vendors.opening import open_runtime

HERE = Path(__file__).parent
METRIC = "sass__inst_executed_per_opcode_with_modifier_all"
JOBS = {
    "training": ("probe_rows/training.py", "profile"),
    **{name: ("probe_rows/profiled_jobs.py", name) for name in ("resnet", "decode", "compiled", "science")},
}
PROGRAMS = range(10)
# These only branch, wait, order or share out registers. Every other kind computes or moves data.
CONTROL = re.compile(
    r"ACQBULK|BAR|BMOV|BRA|BREAK|BRX|BSSY|BSYNC|CALL|CCTL|(CGA)?ERRBAR|(LDG)?DEPBAR|ELECT|ENDCOLLECTIVE|EXIT"
    r"|FENCE|MEMBAR|NANOSLEEP|NOP|PREEXIT|RET|SYNCS|UCGABAR_\w+|USETMAXREG|UTMACCTL|UTMACMDFLUSH|WARPGROUP"
    r"|WARPSYNC|YIELD"
)
# Every kernel of a standard probe but `library`'s, which would flatter us, since the jobs run them too.
PROBE = """
import sys
from msgspec.structs import replace
from probe_rows.common import first_gpu, loaded_runtime, not_passed
from hip_exporter.checks.harness.workspace import Workspace
from hip_exporter.checks.suite import run_check, run_level
request, messages = first_gpu(sys.argv[1])[0], []
workspace = Workspace(loaded_runtime(request))
run_level(workspace, request, messages.append)
for check in ("fp32", "matrix"):
    messages.append(run_check(workspace, replace(request, level="standard"), check, print))
assert not not_passed(messages), not_passed(messages)
"""
FURTHER_PROGRAMS = f"""
import sys
from instructions import *
from hip_exporter.checks.harness.workspace import Workspace
from hip_exporter.checks.suite import run_check
request = first_gpu(sys.argv[1])[0]
runtime = open_runtime(request)
for program in {PROGRAMS[1:]}:
    runtime.load(build_generated(runtime.compile, program))
    assert run_check(Workspace(runtime), request, "mixed", print).status == "pass"
"""


def profile(*arguments):
    """Give Nsight Compute's report."""
    untouched = ("--clock-control", "none", "--cache-control", "none")
    counts = ("--metrics", METRIC, "--print-metric-instances", "details")
    command = ["ncu", "--kernel-name-base", "mangled", *untouched, *counts, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, cwd=HERE)
    if done.returncode:
        sys.exit(f"ncu failed:\n{done.stderr[-2000:]}{done.stdout[-2000:]}")
    return done.stdout


def profile_first_launches(*arguments):
    return profile("--kernel-id", ":::1", *arguments)


def forms_in(report):
    forms = Counter()
    for listing in re.findall(rf"{METRIC}[^(]*\(([^)]*)", report):
        for form, count in re.findall(r"([\w.]+):([\d,]+)", re.sub(r"\s", "", listing)):
            if not CONTROL.fullmatch(form.partition(".")[0]):
                forms[form] += int(count.replace(",", ""))
    return forms


def row(name, job, probe, over_programs):
    share = sum(count for form, count in job.items() if form in probe) / job.total()
    return name, len(job), len(job.keys() & probe), f"{share:.1%}", len(job.keys() & over_programs)


def build(request, program):
    runtime = open_runtime(request)
    return build_generated(runtime.compile, program) if program else runtime.compile(device_source())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=f"some of {', '.join(JOBS)}")
    parser.add_argument("--reports", type=Path, help="keep the jobs' reports in this folder, or reuse them")
    parser.add_argument(
        "--cache", type=Path, help="a folder of compiled kernels to share with other benchmarks"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        cache, reports = (options.cache or Path(folder)).absolute(), options.reports or Path(folder)
        (found,) = in_children(first_gpu, [(str(cache),)])
        has_tools = shutil.which("ncu") and all(map(find_spec, ("torch", "torchvision", "transformers")))
        if not found or found[0].vendor != "nvidia" or not has_tools:
            print(
                "The instructions are not compared: that needs an NVIDIA GPU, ncu, PyTorch and transformers."
            )
            return
        print(found[1], flush=True)
        reports.mkdir(exist_ok=True)
        for name in options.jobs:
            if not (reports / name).exists():
                step = ("--profile-from-start", "off", sys.executable, *JOBS[name])
                (reports / name).write_text(profile_first_launches(*step))
        jobs = {name: forms_in((reports / name).read_text()) for name in options.jobs}
        jobs["all"] = sum(jobs.values(), Counter())
        in_children(build, [(found[0], program) for program in PROGRAMS])
        probe = forms_in(profile_first_launches(sys.executable, "-c", PROBE, cache))
        over_programs = probe + forms_in(profile(sys.executable, "-c", FURTHER_PROGRAMS, cache))
    headings = ("Job", "Its forms", "In a standard probe", "Share of its instructions", "Over ten programs")
    print(tabulate([row(name, job, probe, over_programs) for name, job in jobs.items()], headings, "github"))
    print("Never executed:", *(form for form, _ in jobs["all"].most_common() if form not in over_programs))


if __name__ == "__main__":
    main()
