"""Generated programs build for every AMD target with no scratch, and pass on the emulated KFD.

GENERATED_PROGRAMS sets how many are tried.
"""

import os
import re
import subprocess

import pytest

from hip_exporter.kernels.source import device_source
from hip_exporter.model.checks import CHECKS
from rigs import rocm
from rigs.kfd import cards
from rigs.probe_worker import probe_request, run_script

pytestmark = pytest.mark.rocm

PROGRAMS = range(1, 1 + int(os.environ.get("GENERATED_PROGRAMS", 3)))
TARGETS = ("gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1151", "gfx1201", "gfx950")
KNOWN = {rocm.HIP_5_7: TARGETS[:-2], rocm.HIP_6_3: TARGETS[:-1], rocm.HIP_7_2: TARGETS}
BUILDING = """
from hip_exporter.checks.harness.program import build_generated
from hip_exporter.vendors.amd.hiprtc import Hiprtc
"""


@rocm.each_release
@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_builds_for_each_target_with_no_scratch(release, program, tmp_path):
    script = f"""{BUILDING}
for target in {KNOWN[release]}:
    code = build_generated(lambda source: Hiprtc().compile(source, target), {program})
    open(f"{tmp_path}/{{target}}", "wb", 0).write(code)
answer(None)
"""
    run_script(script, probe_request(tmp_path), release.env, release.python)
    for target in KNOWN[release]:
        command = [rocm.llvm_tool("llvm-readelf"), "--notes", tmp_path / target]
        notes = subprocess.run(command, capture_output=True, text=True).stdout
        assert set(re.findall(r"private_segment_fixed_size: +(\d+)", notes)) == {"0"}, target


def test_a_program_that_needs_scratch_is_dropped(tmp_path):
    stack = "KERNEL deep(u64* at) { volatile u64 words[99]; words[*at] = 1; *at = words[at[1]]; }"
    script = (
        f"{BUILDING}answer(build_generated(lambda text: Hiprtc().compile(text + {stack!r}, 'gfx942'), 1))"
    )
    assert run_script(script, probe_request(tmp_path), rocm.HIP_6_3.env) == ""


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_that_the_builder_made_passes(emulate, program, tmp_path):
    """The targets take turns."""
    machine = emulate(getattr(cards, TARGETS[program % len(TARGETS)].upper()), release=rocm.HIP_7_2)
    machine.execute_instead(device_source((one for one in CHECKS if one.name == "mixed"), program))
    script = f"""
        import os
        from hip_exporter.checks.harness.program import build_generated
        from hip_exporter.checks.harness.workspace import Workspace
        from hip_exporter.checks.suite import run_check
        from hip_exporter.vendors.compiling import compile_for
        runtime, cache = open_runtime(request), request.cache_directory
        build_generated(lambda source: compile_for(runtime.properties, cache, source), {program})
        runtime.load(build_generated(runtime.compile, {program}))
        result = run_check(Workspace(runtime), request, "mixed", print)
        answer([result.status, result.variants, len(os.listdir(cache))])
    """
    where = {"seed": program << 32, "sysfs": str(machine.tree.root)}
    request = probe_request(tmp_path / "cache", "amd", machine.addresses[0], **where)
    assert run_script(script, request, machine.env, machine.command[0]) == ["pass", [f"program {program}"], 1]
