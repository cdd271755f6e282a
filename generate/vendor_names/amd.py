"""The names of AMD's device-metrics-exporter, as its docs/configuration/metricslist.md gives them."""

from generate.vendor_names.names import Exporter, Name, rate

_MI300_ON = 'architecture=~"gfx9[45]."'
_PLAIN = {
    # 0 when failed, 1 when ok or degraded, and absent when unknown.
    "gpu_health": '1 - hip_gpu_health_status{state="failed"} '
    'unless ignoring (state) hip_gpu_health_status{state="unknown"} == 1',
    "gpu_power_usage": "hip_gpu_power_watts",
    "gpu_energy_consumed": "hip_gpu_energy_joules_total * 1e6",
    "gpu_gfx_activity": "hip_gpu_busy_ratio * 100",
    "gpu_umc_activity": "hip_gpu_memory_busy_ratio * 100",
    "gpu_total_vram": "hip_gpu_memory_size_bytes / 2^20",
    "gpu_used_vram": "hip_gpu_memory_used_bytes / 2^20",
    "gpu_free_vram": "hip_gpu_memory_free_bytes / 2^20",
    "gpu_total_gtt": "hip_gpu_gtt_size_bytes / 2^20",
    "gpu_used_gtt": "hip_gpu_gtt_used_bytes / 2^20",
    "gpu_free_gtt": "(hip_gpu_gtt_size_bytes - hip_gpu_gtt_used_bytes) / 2^20",
    "gpu_edge_temperature": 'hip_gpu_temperature_celsius{sensor="core"}',
    "gpu_junction_temperature": 'hip_gpu_temperature_celsius{sensor="hotspot"}',
    "gpu_memory_temperature": 'hip_gpu_temperature_celsius{sensor="memory"}',
    "gpu_voltage": 'hip_gpu_voltage_volts{rail="soc"} * 1000',
    "gpu_gfx_voltage": 'hip_gpu_voltage_volts{rail="core"} * 1000',
    "gpu_memory_voltage": 'hip_gpu_voltage_volts{rail="memory"} * 1000',
    "pcie_speed": "hip_gpu_pcie_transfers_per_second / 1e9",
    "pcie_max_speed": "hip_gpu_pcie_max_transfers_per_second / 1e9",
    "pcie_replay_count": "hip_gpu_pcie_replays_total",
}
_CLOCKS = {"gpu_clock": "hip_gpu_clock_hertz", "gpu_max_clock": "hip_gpu_clock_max_hertz"}
_LIMITS = {
    "ppt": "power",
    "processor_hot": "external",
    "socket_thermal": "thermal",
    "vr_thermal": "thermal_regulator",
    "hbm_thermal": "thermal_memory",
}
_ECC_KINDS = {"correct": "corrected", "uncorrect": "uncorrected", "deferred": "deferred"}
_SAME_BLOCKS = "umc sdma gfx mmhub athub hdp xgmi_wafl df smn sem mp0 mp1 fuse mca vcn jpeg ih mpio"
_ECC_BLOCKS = {block: block for block in _SAME_BLOCKS.split()} | {"bif": "pcie_bif"}


def _names() -> list[Name]:
    names = [
        *(Name(*entry) for entry in _PLAIN.items()),
        # A GPU has one of these two: MI300 and later report the present power, and the others an average.
        Name("gpu_package_power", "hip_gpu_power_watts", only=_MI300_ON),
        Name("gpu_average_package_power", "hip_gpu_power_watts", only=_MI300_ON.replace("=~", "!~")),
        Name("gpu_gfx_busy_instantaneous", "hip_gpu_busy_ratio * 100", only=_MI300_ON),
    ]
    for stack in map(str, range(4)):
        query = f'hip_gpu_temperature_celsius{{sensor="hbm{stack}"}}'
        names.append(Name("gpu_hbm_temperature", query, {"hbm_index": stack}))
    for name, metric in _CLOCKS.items():
        for kind, domain in {"system": "core", "memory": "memory"}.items():
            names.append(Name(name, f'{metric}{{domain="{domain}"}} / 1e6', {"clock_type": kind}))
    for way, direction in {"rx": "receive", "tx": "transmit"}.items():
        for link in map(str, range(8)):
            query = f'hip_gpu_per_link_traffic_bytes_total{{link="{link}", direction="{direction}"}} / 1024'
            names.append(Name(f"gpu_xgmi_link_{way}", query, {"link_index": link}))
    for limit, cause in _LIMITS.items():
        seconds = f'hip_gpu_throttled_seconds_total{{cause="{cause}"}}'
        names.append(Name(f"gpu_violation_{limit}_residency_accumulated", f"{seconds} * 1000"))
        names.append(Name(f"gpu_violation_{limit}_residency_percentage", f"{rate(seconds)} * 100"))
    for theirs, ours in _ECC_KINDS.items():
        errors = f"hip_gpu_ecc_{ours}_errors_total"
        names.append(Name(f"gpu_ecc_{theirs}_total", f"sum without (block) ({errors})"))
        names += (
            Name(f"gpu_ecc_{theirs}_{end}", f'{errors}{{block="{block}"}}')
            for end, block in _ECC_BLOCKS.items()
        )
    return names


AMD = Exporter(
    title="AMD's device-metrics-exporter",
    vendor="amd",
    identity={
        "gpu_id": "index",
        "gpu_uuid": "uuid",
        "serial_number": "serial",
        "card_series": "model",
        "card_model": "part_number",
    },
    job_label="job_id",
    names=tuple(_names()),
    not_recorded={
        (
            "gpu_prof_*",
        ): "They need AMD's profiler, which would clash with a tenant's. AMD turns them off by default.",
        ("pcie_bandwidth", "pcie_bidirectional_bandwidth"): (
            "AMD's header and its exporter's docs disagree on the unit, and no card has confirmed either."
        ),
        ("pcie_rx", "pcie_tx"): "AMD lists them as not yet supported on any card.",
        (
            "pcie_recovery_count",
            "pcie_replay_rollover_count",
            "pcie_nack_sent_count",
            "pcie_nack_received_count",
        ): ("We do not read them. See `hip_gpu_pcie_replays_total` and `hip_gpu_pcie_errors_total`."),
        (
            "gpu_mma_activity",
            "gpu_vcn_activity",
            "gpu_jpeg_activity",
            "gpu_vcn_busy_instantaneous",
            "gpu_jpeg_busy_instantaneous",
        ): "We give only the busiest video engine: `hip_gpu_video_busy_ratio`.",
        ("gpu_total_visible_vram", "gpu_used_visible_vram", "gpu_free_visible_vram"): (
            "We do not read how much VRAM the CPU can map."
        ),
        (
            "gpu_xgmi_nbr_*",
        ): "They need the XGMI performance counters. See `hip_gpu_link_traffic_bytes_total`.",
        ("gpu_violation_current_accumulated_counter",): (
            "We turn the firmware's ticks into seconds. Use the `_percentage` names, which need no divisor."
        ),
        ("gpu_violation_gfx_clock_below_host_limit_*", "gpu_violation_low_utilization_*"): (
            "They are by XCC, and we give throttling by board."
        ),
        ("gpu_min_clock", "gpu_ubb_power"): "We do not read them.",
        (
            "gpu_vram_max_bandwidth",
        ): "Only a probe gives it: `hip_gpu_memory_nominal_bandwidth_bytes_per_second`.",
        ("gpu_process_cu_occupancy",): "No series here names a process. See `hip_gpu_pod_busy_ratio`.",
        ("gpu_afid_errors",): "They need the driver's CPER records. See `hip_gpu_health_finding`.",
    },
)
