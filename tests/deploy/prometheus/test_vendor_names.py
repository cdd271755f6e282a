"""The optional rules that record the vendors' names: each value in its unit, under the vendor's labels."""

import re
from fnmatch import fnmatchcase

import pytest

from rigs import rule_tests, tools
from rigs.rule_tests import of_gpu
from rigs.vendor_exporters import AMD_DEFAULTS, DCGM_DEFAULTS

GIB = 1 << 30
AMD, NVIDIA = ({"instance": "node7:10942", "gpu": gpu} for gpu in ("0000:05:00.0", "0000:15:00.0"))
# The sysfs name of each block that AMD's exporter names, where the two differ.
BLOCKS = {
    name.removeprefix("gpu_ecc_correct_"): name.removeprefix("gpu_ecc_correct_")
    for name in AMD_DEFAULTS
    if name.startswith("gpu_ecc_correct_") and not name.endswith("total")
} | {"bif": "pcie_bif"}

# By metric: its value, or its label and the value for each of that label's. A counter rises so much a minute.
READINGS = {
    "up": 1,
    "last_xid": 79,
    "temperature_celsius": ("sensor", {"core": 41, "hotspot": 52, "memory": 63, "hbm0": 70, "hbm3": 73}),
    "power_watts": 255,
    "power_cap_watts": 700,
    "voltage_volts": ("rail", {"core": 0.75, "soc": 0.875, "memory": 1.25}),
    "energy_joules_total": 12,
    "clock_hertz": ("domain", {"core": 1980e6, "memory": 2619e6}),
    "clock_max_hertz": ("domain", {"core": 2100e6, "memory": 2700e6}),
    "busy_ratio": 0.75,
    "memory_busy_ratio": 0.25,
    "video_engine_busy_ratio": ("engine", {"encoder": 0.5, "decoder": 0.125}),
    "activity_ratio": (
        "resource",
        {"graphics": 0.8, "sm": 0.7, "occupancy": 0.6, "tensor": 0.5}
        | {"dram": 0.4, "fp64": 0.3, "fp32": 0.2, "fp16": 0.1},
    ),
    "memory_size_bytes": 4 * GIB,
    "memory_used_bytes": GIB,
    "memory_free_bytes": 2 * GIB,
    "memory_reserved_bytes": GIB // 2,
    "gtt_size_bytes": 8 * GIB,
    "gtt_used_bytes": 3 * GIB,
    "throttled_seconds_total": (
        "cause",
        {"power": 30, "thermal": 15, "external": 60, "thermal_memory": 7.5, "thermal_regulator": 45},
    ),
    **{
        f"ecc_{kind}_errors_total": ("block", {block: first + n for n, block in enumerate(BLOCKS.values())})
        for kind, first in {"corrected": 100, "uncorrected": 200, "deferred": 300}.items()
    },
    "bad_pages": ("state", {"retired": 6, "pending": 3}),
    "remapped_rows": ("cause", {"corrected": 8, "uncorrected": 9}),
    "repair_pending": 0,
    "repair_failed": 1,
    "pcie_lanes": 16,
    "pcie_transfers_per_second": 16e9,
    "pcie_max_transfers_per_second": 32e9,
    "pcie_replays_total": 7,
    "pcie_traffic_bytes_total": ("direction", {"transmit": 600, "receive": 1200}),
    "link_traffic_bytes_total": ("direction", {"transmit": 60 * 1_024_000, "receive": 120 * 1_024_000}),
    "link_errors_total": ("kind", {"crc": 11, "replay": 12, "recovery": 13}),
}
BLOCK_SUM = sum(range(len(BLOCKS)))
TOTALS = {first: 2 * (len(BLOCKS) * first + BLOCK_SUM) for first in (100, 200, 300)}


def board(where, vendor, index, architecture="gfx942", verdict="ok"):
    """Every reading of one GPU. At minute 2, its counters have twice the values above."""
    identity = {"vendor": vendor, "index": index, "uuid": f"u{index}", "architecture": architecture}
    series = of_gpu("hip_gpu_info", 1, model="M", **identity, **where)
    series |= of_gpu("hip_gpu_version_info", 1, part_number="102-G", driver_version="580", **where)
    for state in ("ok", "degraded", "failed", "unknown"):
        series |= of_gpu("hip_gpu_health_status", int(state == verdict), state=state, **where)
    for name, reading in READINGS.items():
        label, values = reading if isinstance(reading, tuple) else (None, {None: reading})
        for key, value in values.items():
            notation = f"0+{value}x2" if name.endswith("_total") else value
            series |= of_gpu(f"hip_gpu_{name}", notation, **({label: key} if label else {}), **where)
    for direction, kibibytes in {"receive": 5, "transmit": 6}.items():
        link = {"link": "7", "direction": direction}
        series |= of_gpu("hip_gpu_per_link_traffic_bytes_total", kibibytes * 1024, **link, **where)
    return series


MIXED_NODE = board(AMD, "amd", "0") | board(NVIDIA, "nvidia", "3", "sm_90")


def vendor_names(rule_file):
    return {rule["record"] for rule in rule_tests.rules(rule_file) if ":" not in rule["record"]}


def expect(tmp_path, rule_file, series, expected):
    rule_tests.run(tmp_path, rule_file, rule_tests.case(series, 2, expected))


def under_labels(labels, values):
    """Each selector gives one series with these labels. Rounding hides the last bit of a rate."""
    return {
        f"round(1000 * sum by ({', '.join(labels)}) ({selector}))": [(labels, round(1000 * value))]
        for selector, value in values.items()
    }


def prefixed(prefix, **values):
    return {prefix + name: value for name, value in values.items()}


def unexplained(names, rule_file):
    """The names that are neither recorded nor listed with a reason."""
    page = (tools.REPOSITORY / "docs/vendor-names.md").read_text()
    tables = re.findall(r"\| Not recorded \| Why \|\n\|---\|---\|\n((?:\|.*\n)+)", page)
    rows = re.findall(r"^\| (`.+?`) \| \w.+\. \|$", "".join(tables), re.MULTILINE)
    listed, recorded = re.findall(r"`(.+?)`", " ".join(rows)), vendor_names(rule_file)
    assert not [name for name in recorded for pattern in listed if fnmatchcase(name, pattern)]
    return {name for name in names if not any(fnmatchcase(name, one) for one in (*recorded, *listed))}


@pytest.mark.parametrize(
    ("rule_file", "defaults"), [("compat-dcgm.yml", DCGM_DEFAULTS), ("compat-amd.yml", AMD_DEFAULTS)]
)
def test_every_default_name_is_recorded_or_listed_with_its_reason(rule_file, defaults):
    assert unexplained([*defaults, "an_unheard_of_name"], rule_file) == {"an_unheard_of_name"}


@pytest.mark.tools
def test_dcgm_exporters_names(tmp_path):
    device, profiling = "DCGM_FI_DEV_", "DCGM_FI_PROF_"
    values = prefixed(device, GPU_TEMP=41, MEMORY_TEMP=63, SM_CLOCK=1980, MEM_CLOCK=2619, XID_ERRORS=79)
    values |= prefixed(device, POWER_USAGE=255, ENFORCED_POWER_LIMIT=700, TOTAL_ENERGY_CONSUMPTION=24_000)
    values |= prefixed(device, GPU_UTIL=75, MEM_COPY_UTIL=25, ENC_UTIL=50, DEC_UTIL=12.5)
    values |= prefixed(device, FB_TOTAL=4096, FB_USED=1024, FB_FREE=2048, FB_RESERVED=512)
    values |= prefixed(device, POWER_VIOLATION=60e9, THERMAL_VIOLATION=30e9, RETIRED_PENDING=3)
    values |= prefixed(device, ECC_SBE_VOL_TOTAL=TOTALS[100], ECC_DBE_VOL_TOTAL=TOTALS[200])
    values |= prefixed(device, CORRECTABLE_REMAPPED_ROWS=8, UNCORRECTABLE_REMAPPED_ROWS=9)
    values |= prefixed(
        device, ROW_REMAP_FAILURE=1, ROW_REMAP_PENDING=0, PCIE_REPLAY_COUNTER=14, PCIE_LINK_WIDTH=16
    )
    values |= prefixed(device, NVLINK_REPLAY_ERROR_COUNT_TOTAL=24, NVLINK_RECOVERY_ERROR_COUNT_TOTAL=26)
    values |= prefixed(profiling, GR_ENGINE_ACTIVE=0.8, SM_ACTIVE=0.7, SM_OCCUPANCY=0.6, DRAM_ACTIVE=0.4)
    values |= prefixed(
        f"{profiling}PIPE_", TENSOR_ACTIVE=0.5, FP64_ACTIVE=0.3, FP32_ACTIVE=0.2, FP16_ACTIVE=0.1
    )
    values |= prefixed(profiling, PCIE_TX_BYTES=10, PCIE_RX_BYTES=20)
    values |= prefixed(profiling, NVLINK_TX_BYTES=1_024_000, NVLINK_RX_BYTES=2_048_000)
    values |= prefixed(device, NVLINK_BANDWIDTH_TOTAL=3)
    assert set(values) == vendor_names("compat-dcgm.yml")
    labels = {"gpu": "3", "UUID": "u3", "modelName": "M", "Hostname": "node7", "hostname": "node7"}
    expect(
        tmp_path,
        "compat-dcgm.yml",
        MIXED_NODE,
        under_labels(labels | {"DCGM_FI_DRIVER_VERSION": "580"}, values),
    )


@pytest.mark.tools
@pytest.mark.parametrize(
    ("rule_file", "prefix"), [("compat-amd.yml", ""), ("compat-amd-prefixed.yml", "amd_")]
)
def test_amds_names(tmp_path, rule_file, prefix):
    values = prefixed("gpu_", health=1, package_power=255, power_usage=255, energy_consumed=24_000_000)
    values |= prefixed("gpu_", gfx_activity=75, gfx_busy_instantaneous=75, umc_activity=25)
    values |= prefixed("gpu_", total_vram=4096, used_vram=1024, free_vram=2048)
    values |= prefixed("gpu_", total_gtt=8192, used_gtt=3072, free_gtt=5120)
    values |= prefixed("gpu_", edge_temperature=41, junction_temperature=52, memory_temperature=63)
    values |= prefixed("gpu_", voltage=875, gfx_voltage=750, memory_voltage=1250)
    values |= prefixed("pcie_", speed=16, max_speed=32, replay_count=14)
    values |= {'gpu_hbm_temperature{hbm_index="3"}': 73}
    values |= {'gpu_clock{clock_type="system"}': 1980, 'gpu_max_clock{clock_type="memory"}': 2700}
    values |= {'gpu_xgmi_link_rx{link_index="7"}': 5, 'gpu_xgmi_link_tx{link_index="7"}': 6}
    limits = {"ppt": 30, "socket_thermal": 15, "processor_hot": 60, "hbm_thermal": 7.5, "vr_thermal": 45}
    for limit, seconds in limits.items():
        values |= prefixed(
            f"gpu_violation_{limit}_residency_", accumulated=seconds * 2000, percentage=seconds / 0.6
        )
    for kind, first in {"correct": 100, "uncorrect": 200, "deferred": 300}.items():
        counts = {block: 2 * (first + position) for position, block in enumerate(BLOCKS)}
        values |= prefixed(f"gpu_ecc_{kind}_", total=TOTALS[first], **counts)
    names = {
        *(selector.partition("{")[0] for selector in values),
        "gpu_nodes_total",
        "gpu_average_package_power",
    }
    assert {prefix + name for name in names} == vendor_names(rule_file)
    labels = {
        "hostname": "node7",
        "gpu_id": "0",
        "gpu_uuid": "u0",
        "gpu_partition_id": "0",
        "card_model": "102-G",
    }
    expected = under_labels(labels, prefixed(prefix, **values))
    expected |= under_labels({"hostname": "node7"}, {f"{prefix}gpu_nodes_total": 1})
    expect(tmp_path, rule_file, MIXED_NODE, expected)


@pytest.mark.tools
@pytest.mark.parametrize(
    ("rule_file", "power", "job_label", "where"),
    [
        ("compat-dcgm.yml", "DCGM_FI_DEV_POWER_USAGE", "hpc_job", NVIDIA),
        ("compat-amd.yml", "gpu_power_usage", "job_id", AMD),
    ],
)
def test_a_series_has_the_labels_of_each_holder_of_its_whole_gpu(
    tmp_path, rule_file, power, job_label, where
):
    def case(holders, *labels):
        query = f"sum by (namespace, pod, container, hpc_job, job_id) ({power})"
        return rule_tests.case(MIXED_NODE | holders, 1, {query: [(one, 255) for one in labels]})

    def job(number, **labels):
        return of_gpu("hip_gpu_slurm_job_info", 1, job_id=number, **labels, **where)

    pod = {"namespace": "team", "pod": "trainer", "container": "main"}
    rule_tests.run(
        tmp_path,
        rule_file,
        case({}, {}),
        case(of_gpu("hip_gpu_pod_info", 1, **pod, **where), pod),
        case(job("7") | job("8"), {job_label: "7"}, {job_label: "8"}),
        case(job("7", gpu_partition="0") | job("8", gpu_partition="1"), {}),
    )


@pytest.mark.tools
def test_amds_health_is_absent_when_unknown_and_a_gpu_has_one_power(tmp_path):
    series = board(AMD, "amd", "0", "gfx942", "failed")
    series |= board(AMD | {"gpu": "0000:15:00.0"}, "amd", "1", "gfx90a", "degraded")
    series |= board(AMD | {"gpu": "0000:25:00.0"}, "amd", "2", "gfx950", "unknown")
    series |= of_gpu("hip_gpu_slurm_job_info", 1, job_id="7", **AMD)
    series |= of_gpu("hip_gpu_slurm_job_info", 1, job_id="8", **AMD)
    expected = {
        "max by (gpu_id) (gpu_health)": [({"gpu_id": "0"}, 0), ({"gpu_id": "1"}, 1)],
        "max by (gpu_id) (gpu_package_power)": [({"gpu_id": "0"}, 255), ({"gpu_id": "2"}, 255)],
        "sum by (gpu_id) (gpu_average_package_power)": [({"gpu_id": "1"}, 255)],
        "sum(gpu_nodes_total)": [({}, 3)],
    }
    expect(tmp_path, "compat-amd.yml", series, expected)
