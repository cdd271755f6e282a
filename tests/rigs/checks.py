"""Runs the checks in this process, on a cpu runtime that may pose as a GPU or be made to misbehave."""

import os
from dataclasses import dataclass

from msgspec.structs import replace

from hip_exporter.checks.suite import run_checks
from hip_exporter.kernels.source import device_source
from hip_exporter.model.checks import CHECK_NAMES, CHECKS
from hip_exporter.model.probe import QUICK_CHECKS, CheckResult, Coverage, Injection
from hip_exporter.vendors.cpu.runtime import CpuRuntime
from rigs import tools
from rigs.probe_worker import probe_request

NOT_ON_A_CPU = ("registers", "async_copy")
POSED_CHECKS = tuple(name for name in QUICK_CHECKS if name != "async_copy")
POSED_UNITS = ("se0/sa0/wgp0", "se0/sa0/wgp1", "se1/sa0/wgp0", "se1/sa0/wgp1")

# A gfx1201 whose blocks take four units in turn. Its WMMA has a lane layout that no card has: a lane
# multiplies only its own operands. The checks must not care.
_POSE = """
#define __HIP_DEVICE_COMPILE__ 1
#define __gfx1201__ 1
#define UNIT (blockIdx.x % 4)
#define FP8_BIAS 7
#define __builtin_amdgcn_s_getreg(operand) (UNIT % 2 << 10 | threadIdx.x / 32)
#define __builtin_amdgcn_s_sendmsg_rtn(message) (UNIT / 2)
template <class Element, class A, class C, class Decode> C own_products(A a, A b, C c, Decode decode) {
  for (int i = 0; i < 8; i++) c += 2 * decode(((Element*)&a)[i]) * decode(((Element*)&b)[i]);
  return c;
}
inline float from_fp8(unsigned char x) { return __builtin_ldexpf(8 + x % 8, (x >> 3) - 3 - FP8_BIAS); }
#define WMMA_OF(Element, a, b, c, value) own_products<Element>(a, b, c, [](Element x) { return value; })
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, b, c) \\
  WMMA_OF(unsigned short, a, b, c, reinterpret<float>((x << 13) + (112 << 23)))
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(a, b, c) \\
  WMMA_OF(unsigned short, a, b, c, reinterpret<float>(x << 16))
#define __builtin_amdgcn_wmma_f32_16x16x16_fp8_fp8_w32_gfx12(a, b, c) \\
  WMMA_OF(unsigned char, a, b, c, from_fp8(x))
#define __builtin_amdgcn_wmma_f32_16x16x16_bf8_bf8_w32_gfx12(a, b, c) \\
  WMMA_OF(unsigned char, a, b, c, __builtin_ldexpf(4 + x % 4, (x >> 2) - 17))
#define __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(s, a, t, b, c, clamp) \\
  WMMA_OF(signed char, a, b, c, (int)x)
"""
_ARITHMETIC = (tools.REPOSITORY / "tests/rigs/kfd/device/scalar.h").read_text()
_LANES = (tools.REPOSITORY / "tests/rigs/kfd/device/lanes.h").read_text()
# A CPU cannot afford a GPU's rounds, and no expected answer depends on their number.
_FEW_ROUNDS = ("argument, (u32)rounds}", "argument, rounds < 4 ? (u32)rounds : 4}")


@dataclass
class Outcome:
    messages: list

    @property
    def results(self):
        return {each.name: each for each in self.messages if isinstance(each, CheckResult)}

    @property
    def troubles(self):
        return {name: result.status for name, result in self.results.items() if result.status != "pass"}

    @property
    def coverage(self):
        return next(each for each in self.messages if isinstance(each, Coverage))


def loaded(source):
    tools.require_program("c++")
    cache = os.path.join(os.environ["XDG_CACHE_HOME"], "hip-exporter")  # the one that the daemons use
    runtime = CpuRuntime(probe_request(cache))
    runtime.load(runtime.compile(source))
    return runtime


def cpu():
    return loaded(device_source())


def posing_as_gpu(*edits, checks=CHECK_NAMES, **properties):
    """Each edit is a piece of the kernel source and what to put in its place."""
    kernels = device_source(check for check in CHECKS if check.name in checks)
    source = _POSE + _LANES + _ARITHMETIC + kernels.replace(*_FEW_ROUNDS)
    written, mark, generated = source.partition('#line 1 "program 0"')
    for old, new in edits:
        assert written.count(old) == 1, old
        written = written.replace(old, new)
    source = written + mark + generated
    runtime = loaded(source)
    posed = {
        "platform": "hip",
        "architecture": "gfx1201",
        "integrated": False,
        "multiprocessors": len(POSED_UNITS),
        **properties,
    }
    runtime.properties = replace(runtime.properties, **posed)
    return runtime


def probe(runtime, **changes):
    messages = []
    run_checks(runtime, probe_request("unused", **changes), messages.append)
    return Outcome(messages)


def wrong_answer(check, unit=None):
    return Injection("wrong-answer", check, unit)


def flipped_bits(mismatch):
    return (int(mismatch.expected, 16) ^ int(mismatch.actual, 16)).bit_count()
