"""What the machine code of the checks that move data must hold, for each target."""

import re

from hip_exporter.checks import async_copy, registers
from hip_exporter.model.device import Properties

# Each pattern has the first NVIDIA generation that must show it.
_NVIDIA = {
    "unit_exchange": {
        **dict.fromkeys([r"SHFL\.IDX", r"SHFL\.BFLY", r"SHFL\.UP", r"SHFL\.DOWN"], 52),
        **dict.fromkeys([r"VOTEU?\.ANY", "STS", "LDS", "STG", "LDG"], 52),
        r"MATCH\.ANY": 70,
        "REDUX": 80,
        r"VOTEU?\.ALL": 80,  # before that, the assembler turns it into ANY
    },
    "unit_shared_memory": {r"STS\.128": 52, r"LDS(\.U)?\.128": 52},
    "unit_cache": dict.fromkeys([r"LDG\.E\S*\.128", "STL", "LDL"], 52),
    "unit_async_copy": {
        **dict.fromkeys([r"LDSM\S*\.M88", r"LDSM\S*\.MT88", "MOVM"], 75),
        **dict.fromkeys([r"LDGSTS\.E\.BYPASS", r"LDGSTS\.E\.128"], 80),
        **dict.fromkeys(["STSM", "UTMALDG", "UTMASTG", "UTMAREDG", r"UBLKCP\.S\.G", r"UBLKCP\.G\.S"], 90),
    },
}
_AMD = {
    "unit_exchange": ("ds_bpermute_b32", "ds_permute_b32", "ds_swizzle_b32", "row_mirror", "v_readlane_b32"),
    "unit_shared_memory": ("ds_(write|store)_b128", "ds_(read|load)_b128"),
    "unit_cache": ("_load_(dwordx4|b128)",),
}
# The registers that one lane of a SIMD has, and how many of them a wave is given at a time.
_AMD_FILES = {"gfx9": (512, 8), "gfx1030": (1024, 16), "gfx11": (1536, 24), "gfx12": (1536, 24)}


def _missing(code, patterns):
    return [pattern for pattern in patterns if not re.search(pattern, code)]


def assert_nvidia_movement(kernels, target):
    generation, properties = int(target.removeprefix("sm_")), Properties("cuda", "", target)
    assert ("unit_async_copy" in kernels) == async_copy.applies_to(properties)
    for name, patterns in _NVIDIA.items():
        wanted = [pattern for pattern, first in patterns.items() if generation >= first]
        assert _missing(kernels.get(name, ""), wanted) == [], name
    assert ("cluster_copy" in kernels) == (generation == 90)
    if generation == 90:
        assert _missing(kernels["cluster_copy"], ["STAS", r"\bLD\.", r"\bST\."]) == []
    live = registers.live_registers(properties)
    assert len(set(re.findall(r"\bR\d+", kernels["unit_registers"]))) > live >= 0.9 * 65536 / 256


def assert_amd_movement(kernels, target, notes):
    properties = Properties("hip", "", target)
    for name, patterns in _AMD.items():
        assert _missing(kernels[name], patterns) == [], name
    assert ("v_permlanex16_b32" in kernels["unit_exchange"]) == target.startswith("gfx1")
    loads_to_lds = re.search(r"buffer_load_dword\w* .* lds", kernels.get("unit_async_copy", ""))
    assert bool(loads_to_lds) == async_copy.applies_to(properties)

    live = registers.live_registers(properties)
    named = set(re.findall(r"\b[av]\d+", re.sub("//.*", "", kernels["unit_registers"])))
    assert len(named) > live
    file, granule = next(sizes for prefix, sizes in _AMD_FILES.items() if target.startswith(prefix))
    if target.startswith("gfx9"):
        waves = 1
    else:
        # A block has two waves on each SIMD of a workgroup processor, so they come in pairs.
        count = int(re.search(r"unit_registers\.kd\n(?:.*\n)*? +\.vgpr_count: +(\d+)", notes)[1])
        waves = file // (-(-count // granule) * granule) // 2 * 2
    assert waves * live >= 0.9 * file
