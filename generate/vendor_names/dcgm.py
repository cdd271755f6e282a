"""dcgm-exporter's names: those of its etc/default-counters.csv, and the optional ones that we have."""

from generate.vendor_names.names import Exporter, Name, rate

_LINK_TRAFFIC = "hip_gpu_link_traffic_bytes_total"
_DEVICE = {
    "GPU_TEMP": 'hip_gpu_temperature_celsius{sensor="core"}',
    "MEMORY_TEMP": 'hip_gpu_temperature_celsius{sensor="memory"}',
    "POWER_USAGE": "hip_gpu_power_watts",
    "ENFORCED_POWER_LIMIT": "hip_gpu_power_cap_watts",
    "TOTAL_ENERGY_CONSUMPTION": "hip_gpu_energy_joules_total * 1000",
    "SM_CLOCK": 'hip_gpu_clock_hertz{domain="core"} / 1e6',
    "MEM_CLOCK": 'hip_gpu_clock_hertz{domain="memory"} / 1e6',
    "GPU_UTIL": "hip_gpu_busy_ratio * 100",
    "MEM_COPY_UTIL": "hip_gpu_memory_busy_ratio * 100",
    "ENC_UTIL": 'hip_gpu_video_engine_busy_ratio{engine="encoder"} * 100',
    "DEC_UTIL": 'hip_gpu_video_engine_busy_ratio{engine="decoder"} * 100',
    "FB_TOTAL": "hip_gpu_memory_size_bytes / 2^20",
    "FB_USED": "hip_gpu_memory_used_bytes / 2^20",
    "FB_FREE": "hip_gpu_memory_free_bytes / 2^20",
    "FB_RESERVED": "hip_gpu_memory_reserved_bytes / 2^20",
    "XID_ERRORS": "hip_gpu_last_xid",
    "POWER_VIOLATION": 'hip_gpu_throttled_seconds_total{cause="power"} * 1e9',
    "THERMAL_VIOLATION": 'hip_gpu_throttled_seconds_total{cause="thermal"} * 1e9',
    "ECC_SBE_VOL_TOTAL": "sum without (block) (hip_gpu_ecc_corrected_errors_total)",
    "ECC_DBE_VOL_TOTAL": "sum without (block) (hip_gpu_ecc_uncorrected_errors_total)",
    "RETIRED_PENDING": 'hip_gpu_bad_pages{state="pending"}',
    "CORRECTABLE_REMAPPED_ROWS": 'hip_gpu_remapped_rows{cause="corrected"}',
    "UNCORRECTABLE_REMAPPED_ROWS": 'hip_gpu_remapped_rows{cause="uncorrected"}',
    "ROW_REMAP_FAILURE": "hip_gpu_repair_failed",
    "ROW_REMAP_PENDING": "hip_gpu_repair_pending and ignoring (cause) hip_gpu_remapped_rows",
    "PCIE_REPLAY_COUNTER": "hip_gpu_pcie_replays_total",
    "PCIE_LINK_WIDTH": "hip_gpu_pcie_lanes",
    # For all its name, DCGM gives a rate: KiB a second in both directions, over 1000.
    "NVLINK_BANDWIDTH_TOTAL": f"sum without (direction) ({rate(_LINK_TRAFFIC)}) / 1024e3",
    "NVLINK_REPLAY_ERROR_COUNT_TOTAL": 'hip_gpu_link_errors_total{kind="replay"}',
    "NVLINK_RECOVERY_ERROR_COUNT_TOTAL": 'hip_gpu_link_errors_total{kind="recovery"}',
}
_ACTIVITY = {
    "GR_ENGINE_ACTIVE": "graphics",
    "SM_ACTIVE": "sm",
    "SM_OCCUPANCY": "occupancy",
    "PIPE_TENSOR_ACTIVE": "tensor",
    "DRAM_ACTIVE": "dram",
    "PIPE_FP64_ACTIVE": "fp64",
    "PIPE_FP32_ACTIVE": "fp32",
    "PIPE_FP16_ACTIVE": "fp16",
}
_PROFILING = {name: f'hip_gpu_activity_ratio{{resource="{part}"}}' for name, part in _ACTIVITY.items()} | {
    f"{bus}_{way}_BYTES": rate(f'{counter}{{direction="{direction}"}}')
    for bus, counter in {"PCIE": "hip_gpu_pcie_traffic_bytes_total", "NVLINK": _LINK_TRAFFIC}.items()
    for way, direction in {"TX": "transmit", "RX": "receive"}.items()
}

DCGM = Exporter(
    title="dcgm-exporter",
    vendor="nvidia",
    identity={"UUID": "uuid", "modelName": "model", "DCGM_FI_DRIVER_VERSION": "driver_version"},
    job_label="hpc_job",
    names=(
        *(Name(f"DCGM_FI_DEV_{name}", query) for name, query in _DEVICE.items()),
        *(Name(f"DCGM_FI_PROF_{name}", query) for name, query in _PROFILING.items()),
    ),
    not_recorded={
        ("DCGM_FI_DEV_VGPU_LICENSE_STATUS",): "We do not read vGPU licences.",
        ("DCGM_FI_DEV_PCIE_TX_THROUGHPUT", "DCGM_FI_DEV_PCIE_RX_THROUGHPUT"): (
            "Newer releases replace them by `DCGM_FI_PROF_PCIE_TX_BYTES` and `DCGM_FI_PROF_PCIE_RX_BYTES`."
        ),
        ("DCGM_FI_DEV_ECC_SBE_AGG_TOTAL", "DCGM_FI_DEV_ECC_DBE_AGG_TOTAL"): (
            "We count errors since the driver loaded, and not over the card's life. Use the `VOL` names."
        ),
        (
            "DCGM_FI_DEV_RETIRED_SBE",
            "DCGM_FI_DEV_RETIRED_DBE",
        ): 'We give their sum: `hip_gpu_bad_pages{state="retired"}`.',
        ("DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL", "DCGM_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL"): (
            'We do not tell the two apart: `hip_gpu_link_errors_total{kind="crc"}`.'
        ),
        (
            "DCGM_FI_DEV_SYNC_BOOST_VIOLATION",
            "DCGM_FI_DEV_BOARD_LIMIT_VIOLATION",
            "DCGM_FI_DEV_LOW_UTIL_VIOLATION",
            "DCGM_FI_DEV_RELIABILITY_VIOLATION",
        ): "We do not read them. `hip_gpu_throttled_seconds_total` has the limits that slow a job.",
        ("DCGM_EXP_*",): (
            "dcgm-exporter works these out itself. See `hip_gpu_xid_errors_total`, `hip_gpu_throttled` and "
            "`hip_gpu_health_status`."
        ),
    },
)
