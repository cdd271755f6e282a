"""No runtime at hand knows gfx1250, so its kernels run on the host. Being untried, they blame nobody."""

import ctypes

import pytest
from msgspec.structs import replace

from hip_exporter.checks.harness.workspace import Workspace
from hip_exporter.checks.suite import run_check
from hip_exporter.kernels.source import device_source
from hip_exporter.model.checks import CHECKS
from rigs import tools
from rigs.checks import loaded
from rigs.engine import Bench
from rigs.probe_worker import probe_request

POSE = """
#define __HIP_DEVICE_COMPILE__ 1
#define __gfx1250__ 1
#define __bf16 uint16_t
#define __builtin_amdgcn_s_getreg(operand) (blockIdx.x % 2 << 10)
#define __builtin_amdgcn_s_sendmsg_rtn(message) (blockIdx.x / 2 % 2 << 16)
#define emulator_fail(...) __builtin_trap()
extern "C" { int is_defective; }
#define STRUCK (is_defective && blockIdx.x % 4 == 3 && threadIdx.x == 5)
"""
DEFECTS = [
    ("absorb_sums(digest, d)", "absorb_sums(digest, d) ^ (STRUCK && Instruction::A_WORDS == 12)"),
    (
        "return digest.value();\n}\nVOTE_KERNEL(unit_atomics",
        "return digest.value() ^ STRUCK;\n}\nVOTE_KERNEL(unit_atomics",
    ),
    ("argument, (u32)rounds}", "argument, rounds < 2 ? (u32)rounds : 2}"),
]


@pytest.fixture(scope="module")
def run():
    folder = tools.REPOSITORY / "tests/rigs/kfd/device"
    instructions = (folder / "numbers.h").read_text() + (folder / "matrix.h").read_text()
    source = device_source(check for check in CHECKS if check.name in ("matrix", "atomics"))
    for old, new in DEFECTS:
        assert source.count(old) == 1, old
        source = source.replace(old, new)
    runtime = loaded(POSE + instructions.replace('#include "numbers.h"', "") + source)
    runtime.properties = replace(
        runtime.properties, platform="hip", architecture="gfx1250", multiprocessors=4
    )

    def run(check, is_defective):
        ctypes.c_int.in_dll(runtime._kernels, "is_defective").value = is_defective
        return run_check(Workspace(runtime), probe_request("unused"), check, lambda message: None)

    return run


@pytest.mark.endurance
def test_each_types_exact_products_are_the_hosts(run):
    result = run("matrix", is_defective=False)
    assert result.status == "pass"
    assert " ".join(result.variants) == "fp16 bf16 fp32 int8 fp8 e5m2 mxfp8 mxfp6 mxe3m2 mxfp4"


@pytest.mark.endurance
@pytest.mark.parametrize(
    ("check", "variants"), [("matrix", ["mxfp6", "mxe3m2"]), ("atomics", ["atomics vote"])]
)
def test_a_dissenter_is_named_and_not_blamed(run, check, variants):
    result = run(check, is_defective=True)
    assert (result.status, result.bad_units, result.voted) == ("inconclusive", ("xcc1/se0/sa0/wgp1",), True)
    assert [each.detail.partition(", untried")[0] for each in result.mismatches] == variants


@pytest.mark.endurance
@pytest.mark.parametrize("voted", [True, False])
def test_a_dissenter_counts_once_the_check_has_passed_on_the_card(run, voted):
    sound, dissent = run("matrix", is_defective=False), replace(run("matrix", is_defective=True), voted=voted)
    new, tried = Bench(), Bench().probe("pass", checks=(sound,))
    for bench in (new, tried):
        bench.probe("inconclusive", "inconclusive", checks=(dissent,))
    assert (new.rules(), tried.rules()) == (["inconclusive"], ["wrong_answer"])
    assert tried.finding().units == dissent.bad_units
