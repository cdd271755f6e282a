"""The vendors' own compilers build every kernel, and the machine code holds what the checks mean to test."""

import re
import struct
import subprocess

import pytest

from hip_exporter.vendors.nvidia.cuda import RESERVES_BYTES
from hip_exporter.vendors.nvidia.cuda_api import Limit
from rigs import rocm, tools
from rigs.arithmetic_code import assert_arithmetic
from rigs.matrix_code import assert_matrix, filled_after_fence
from rigs.movement_code import assert_amd_movement, assert_nvidia_movement
from rigs.probe_worker import probe_request, run_script
from rigs.ptx_reads import unwritten_reads

VOTED = ("integer", "fp32", "fp64", "half", "convert", "special", "atomics")
COMMON_KERNELS = {
    *(f"unit_{name}{form}" for name in VOTED for form in ("", "_vote")),
    *("launch_empty", "launch_add", "atomics_contend"),
    *("memory_fill", "memory_plant", "memory_verify", "memory_fill_bytes", "memory_verify_bytes"),
    *("unit_integer", "unit_fp32", "unit_fp32_load", "unit_fp64", "unit_shared_memory", "unit_atomics"),
}

# The registers that name a target's units: 4 is HW_ID, 20 XCC_ID and 23 HW_ID1.
AMD_TARGETS = {
    "gfx908": {4},
    "gfx90a": {4},
    "gfx942": {4, 20},
    "gfx950": {4, 20},
    "gfx1030": {23},
    "gfx1100": {23},
    "gfx1151": {23},
    "gfx1201": {23},
}
UNKNOWN_TO = {rocm.HIP_5_7: {"gfx950", "gfx1201"}, rocm.HIP_6_3: {"gfx950"}, rocm.HIP_7_2: set()}

NVIDIA_TARGETS = [
    ("cuda-12", "sm_52"),
    ("cuda-12", "sm_61"),
    ("cuda-12", "sm_70"),
    ("cuda-12", "sm_75"),
    ("cuda-12", "sm_80"),
    ("cuda-12", "sm_89"),
    ("cuda-12", "sm_90"),
    ("cuda-13", "sm_86"),
    ("cuda-13", "sm_90"),
    ("cuda-13", "sm_100"),
    ("cuda-13", "sm_120"),
]


def build(compiler, target, folder, **where):
    script = f"""
        from hip_exporter.kernels.source import device_source
        from hip_exporter.vendors.amd.hiprtc import Hiprtc
        from hip_exporter.vendors.nvidia.nvrtc import Nvrtc
        answer(open({str(folder / "code")!r}, "wb", 0).write({compiler}.compile(device_source(), {target!r})))
    """
    assert run_script(script, probe_request(folder), **where) > 0
    return folder / "code"


def by_kernel(command, heading):
    parts = re.split(heading, subprocess.check_output(command, text=True), flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def assert_holds(code, *patterns):
    assert [pattern for pattern in patterns if not re.search(pattern, code)] == []


def registers_read(code):
    """From the encoding, since a disassembler's name for a number depends on the target."""
    operands = {int(word, 16) & 0xFFFF for word in re.findall(r"s_getreg_b32 .*// \w+: (\w{8})", code)}
    assert all(operand >> 6 == 31 << 5 for operand in operands), "each is read whole"
    return {operand & 63 for operand in operands}


def float_modes(path):
    """Give each kernel's FLOAT_MODE, which is bits 12 to 19 of COMPUTE_PGM_RSRC1 in its descriptor."""
    table = subprocess.check_output([rocm.llvm_tool("llvm-readelf"), "-SW", "--dyn-syms", path], text=True)
    address, offset = (
        int(each, 16) for each in re.search(r"\.rodata +PROGBITS +(\w+) (\w+)", table).groups()
    )
    code = path.read_bytes()
    return {
        name: (struct.unpack_from("<I", code, int(value, 16) - address + offset + 48)[0] >> 12) & 255
        for value, name in re.findall(r"\d+: (\w+) +64 OBJECT .* (\w+)\.kd$", table, re.MULTILINE)
    }


@pytest.mark.rocm
@pytest.mark.parametrize(
    ("release", "target"),
    [
        (release, target)
        for release in UNKNOWN_TO
        for target in AMD_TARGETS
        if target not in UNKNOWN_TO[release]
    ],
    ids=lambda each: getattr(each, "name", each),
)
def test_hiprtc(release, target, tmp_path):
    path = build("Hiprtc()", target, tmp_path, env=release.env, python=release.python)
    kernels = by_kernel([rocm.llvm_tool("llvm-objdump"), "-d", path], r"^\w+ <(\w+)>:$")
    registers = AMD_TARGETS[target]
    assert set(kernels) >= COMMON_KERNELS
    assert_arithmetic(kernels, target)
    assert_matrix(kernels, target)
    for name in (name for name in kernels if name.startswith("unit_")):
        assert registers_read(kernels[name]) == registers
        assert kernels[name].count("s_getreg_b32") >= 2 * len(registers), "before and after"
        assert bool(re.search(r"s_sendmsg_rtn_b32 .*: BE\w{4}87\b|MSG_RTN_GET_SE", kernels[name])) == (
            target == "gfx1201"
        )

    assert_holds(kernels["unit_fp32"], "v_mul_f32|_mul_f32", "_add_f32", "_fmac?_f32")
    assert_holds(kernels["unit_fp64"], "v_mul_f64", "v_add_f64", "v_fmac?_f64")
    assert_holds(
        kernels["unit_shared_memory"], r"ds_(write|store)\w*_b32", "ds_(write|store)_b8", "ds_(read|load)_u8"
    )
    assert_holds(kernels["unit_atomics"], "ds_add", "ds_cmpst", "global_atomic_add", "global_atomic_cmpswap")
    assert_holds(kernels["memory_fill"], "global_store_(dwordx4|b128)")
    assert_holds(kernels["memory_verify"], "global_load_(dwordx4|b128)")
    assert_holds(kernels["memory_fill_bytes"], "_store_(byte|b8)")
    assert_holds(kernels["memory_verify_bytes"], "_load_(ubyte|u8|d16_u8)")

    notes = subprocess.check_output([rocm.llvm_tool("llvm-readelf"), "--notes", path], text=True)
    assert re.findall(r"private_segment_fixed_size: +(\d+)", notes) == ["0"] * len(kernels)
    assert_amd_movement(kernels, target, notes)
    assert float_modes(path) == dict.fromkeys(kernels, 0xF0), "round to nearest, and keep subnormals"
    vector_registers = dict(re.findall(r"\.symbol: +(\w+)\.kd\n(?:.*\n)*? +\.vgpr_count: +(\d+)", notes))
    # So few that a vote's block finds room beside a tenant's waves.
    assert max(int(vector_registers[f"unit_{name}_vote"]) for name in VOTED) <= 128
    assert not re.search("scratch_(load|store)", "".join(kernels.values()))
    assert not re.search("uses_dynamic_stack: +true|hidden_(hostcall|printf|heap)", notes)
    assert set(re.findall(r"wavefront_size: +(\d+)", notes)) == {"64" if "gfx9" in target else "32"}


@pytest.mark.rocm
def test_gfx1250(tmp_path):
    """Only the newest hiprtc and disassembler know it."""
    disassembler = tools.require_path("llvm-22/bin/llvm-objdump")
    path = build("Hiprtc()", "gfx1250", tmp_path, env=rocm.HIP_7_2.env, python=rocm.HIP_7_2.python)
    kernels = by_kernel([disassembler, "-d", path], r"^\w+ <(\w+)>:$")
    assert set(kernels) >= COMMON_KERNELS
    assert_matrix(kernels, "gfx1250")
    assert_holds(kernels["unit_fp32_vote"], r"HW_ID1\)", "MSG_RTN_GET_SE", "MSG_RTN_GET_REALTIME")
    assert not re.search("scratch_(load|store)", "".join(kernels.values()))


@pytest.mark.tools
@pytest.mark.parametrize(("toolkit", "target"), NVIDIA_TARGETS)
def test_nvrtc(toolkit, target, tmp_path):
    compiler = f"Nvrtc({toolkit[-2:]}000)"
    env = {"PYTHONPATH": str(tools.require_path(toolkit)), "CUDA_HOME": "", "CUDA_PATH": ""}
    path = build(compiler, target, tmp_path, env=env)
    disassembler = tools.require_path(f"nvdisasm-{toolkit[-2:]}/bin/nvdisasm")
    kernels = by_kernel([disassembler, "-c", path], r"^\.text\.(\w+):$")
    assert set(kernels) >= COMMON_KERNELS
    assert_arithmetic(kernels, target)
    assert_matrix(kernels, target)
    assert [name for name, code in kernels.items() if filled_after_fence(code)] == []
    for name in (name for name in kernels if name.startswith("unit_")):
        assert len(re.findall("SR_VIRT(UALSM)?ID", kernels[name])) >= 2

    assert_nvidia_movement(kernels, target)
    assert_holds(kernels["unit_fp32"], "FMUL", "FADD", "FFMA")
    assert_holds(kernels["unit_fp64"], "DMUL", "DADD", "DFMA")
    assert kernels["unit_fp32_load"].count("FFMA") >= 512
    assert_holds(kernels["unit_shared_memory"], "STS ", "LDS(.U.32|.U)? ", r"STS\.U8", r"LDS(\.U)?\.U8")
    assert_holds(kernels["unit_atomics"], r"ATOMS\.CAS", r"ATOMG?\.E\.CAS\.64")
    assert_holds(kernels["memory_fill"], r"STG\.E\.128")
    assert_holds(kernels["memory_verify"], r"LDG\.E\S*\.128")
    # A spill would need more stack than the context reserves, and the driver would grow it at a launch.
    assert [name for name, code in kernels.items() if re.search(r"\b(STL|LDL)\b", code)] == ["unit_cache"]
    listing = subprocess.check_output([disassembler, path], text=True)
    frames = re.findall(r"EIATTR_FRAME_SIZE.*?index@\S+\s+\S+\s+\.word\s+(0x\w+)", listing, re.DOTALL)
    assert {int(frame, 16) for frame in frames} == {0, RESERVES_BYTES[Limit.STACK_SIZE]}


@pytest.mark.tools
@pytest.mark.parametrize(
    ("toolkit", "target"),
    [
        ("cuda-12", "sm_70"),
        ("cuda-12", "sm_89"),
        ("cuda-13", "sm_120"),
        ("cuda-12", "sm_90"),
        ("cuda-13", "sm_90"),
    ],
)
def test_no_register_is_read_before_it_is_written(toolkit, target, tmp_path):
    script = f"""
        from hip_exporter.kernels.source import device_source
        from hip_exporter.vendors.compute import rtc
        from hip_exporter.vendors.nvidia import nvrtc
        finder = nvrtc.Nvrtc({toolkit[-2:]}000)
        finder._load(finder.paths[0], {target!r})
        compiler = rtc.Compiler(finder.paths[0], "nvrtc", "PTX", rtc.signatures("nvrtc", "PTX"), "")
        options = [option.replace("=sm_", "=compute_") for option in nvrtc._options({target!r})]
        answer(compiler.build(device_source(), {target!r}, options).decode())
    """
    env = {"PYTHONPATH": str(tools.require_path(toolkit)), "CUDA_HOME": "", "CUDA_PATH": ""}
    assert unwritten_reads(run_script(script, probe_request(tmp_path), env=env)) == {}


def test_a_read_that_one_branch_leaves_unwritten_is_found():
    ptx = """.visible .entry kernel() {
        mov.u32 %r1, %tid.x; setp.eq.u32 %p1, %r1, 0; @%p1 bra $END;
        add.u32 %r2, %r1, 1;
        $END: add.u32 %r3, %r2, %r1; ret; }"""
    assert unwritten_reads(ptx) == {"kernel": ["%r2"]}


def test_a_register_that_is_filled_after_its_fence_is_seen():
    fence, fill = "/*10*/ WARPGROUP.ARRIVE ;", "/*20*/ IMAD.MOV.U32 R91, RZ, RZ, R7 ;"
    product = "/*30*/ QGMMA.64x128x32.F32.E4M3.E4M3 R24, R88, gdesc[UR8], R24, gsb0 ;"
    assert filled_after_fence(fence + fill + product)
    assert not filled_after_fence(fill + fence + product)
