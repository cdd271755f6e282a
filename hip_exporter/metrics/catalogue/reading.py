"""The metrics of one fresh sample."""

from collections.abc import Callable, Mapping
from typing import Any

from hip_exporter.metrics.catalogue.family import Family, Values
from hip_exporter.model.sample import Link, Reading


def _by_partition(field: str) -> Callable[[Reading], Values]:
    return lambda now: {part.index: getattr(part, field) for part in now.partitions if part.index is not None}


def _by_link(values: Callable[[Link], Mapping[Any, float | None]]) -> Callable[[Reading], Values]:
    """Give a family's values for each link, if metrics.per_link is on. `values` keys them by tuples."""
    return lambda now: {
        (link.index, *labels): value
        for link in (now.links.each if now.links.itemized else ())
        for labels, value in values(link).items()
    }


def _nics(now: Reading) -> Values:
    return {(one.nic, one.number, one.link_layer): 1 for one in now.network.ports} if now.network else None


def _worst_bit_error_ratio(now: Reading) -> float | None:
    return max(
        (one.bit_error_ratio for one in now.links.each if one.bit_error_ratio is not None), default=None
    )


READING: tuple[Family[Reading], ...] = (
    Family("hip_gpu_suspended", "Whether the GPU is asleep. It is left so.", lambda now: now.suspended),
    Family("hip_gpu_memory_size_bytes", "VRAM in all.", lambda now: now.memory_size_bytes),
    Family("hip_gpu_memory_used_bytes", "VRAM in use.", lambda now: now.memory_used_bytes),
    Family("hip_gpu_memory_free_bytes", "VRAM that is free.", lambda now: now.memory_free_bytes),
    Family(
        "hip_gpu_memory_reserved_bytes",
        "VRAM that NVIDIA's driver keeps for itself. It is neither used nor free.",
        lambda now: now.memory_reserved_bytes,
    ),
    Family(
        "hip_gpu_memory_unowned_bytes",
        "VRAM in use that no process owns.",
        lambda now: now.memory_unowned_bytes,
    ),
    Family("hip_gpu_gtt_size_bytes", "Host memory that the GPU may map.", lambda now: now.gtt_size_bytes),
    Family("hip_gpu_gtt_used_bytes", "Host memory that the GPU has mapped.", lambda now: now.gtt_used_bytes),
    Family(
        "hip_gpu_compute_processes",
        "Compute processes on the GPU, less those in probe.ignore_processes.",
        lambda now: None if now.processes is None else len({one.pid for one in now.processes if one.compute}),
    ),
    Family("hip_gpu_busy_ratio", "Share of time that the GPU was busy.", lambda now: now.busy_ratio),
    Family(
        "hip_gpu_memory_busy_ratio",
        "Share of time that the memory controller was busy.",
        lambda now: now.memory_busy_ratio,
    ),
    Family(
        "hip_gpu_video_busy_ratio",
        "Share of time that the busiest video engine was busy.",
        lambda now: now.video_busy_ratio,
    ),
    Family(
        "hip_gpu_video_engine_busy_ratio",
        "Share of time that NVIDIA's `encoder` or `decoder` was busy.",
        lambda now: now.video_engine_busy_ratios,
        ("engine",),
    ),
    Family(
        "hip_gpu_activity_ratio",
        "Mean use since the previous sample: `graphics` (any work), `sm`, `occupancy`, `tensor`, `dram`, "
        "`fp16`, `fp32` or `fp64`.",
        lambda now: now.activity_ratios,
        ("resource",),
    ),
    Family(
        "hip_gpu_waiting",
        "Whether the GPU is fully busy and does no work, as while it waits for another rank. It is no fault.",
        lambda now: now.waiting,
    ),
    Family(
        "hip_gpu_host_working",
        "Whether the processes of an idle GPU work on the host, as in a checkpoint or a compile.",
        lambda now: now.host_working,
    ),
    Family("hip_gpu_power_watts", "Power drawn. An APU's includes its CPU.", lambda now: now.power_watts),
    Family("hip_gpu_power_cap_watts", "The power limit in force.", lambda now: now.power_cap_watts),
    Family("hip_gpu_energy_joules_total", "Energy used.", lambda now: now.energy_joules),
    Family("hip_gpu_fan_rpm", "Fan speed.", lambda now: now.fan_rpm),
    Family("hip_gpu_fan_ratio", "Fan speed, as a share of its top speed.", lambda now: now.fan_ratio),
    Family(
        "hip_gpu_temperature_celsius",
        "Temperature at the `core` (AMD's edge), `hotspot`, `memory` or an HBM stack (`hbm0` and on).",
        lambda now: now.temperatures_celsius,
        ("sensor",),
    ),
    Family(
        "hip_gpu_temperature_critical_celsius",
        "The temperature at which the GPU slows down to save itself.",
        lambda now: now.critical_temperatures_celsius,
        ("sensor",),
    ),
    Family("hip_gpu_clock_hertz", "The `core` or `memory` clock.", lambda now: now.clocks_hertz, ("domain",)),
    Family("hip_gpu_clock_max_hertz", "A clock's top speed.", lambda now: now.max_clocks_hertz, ("domain",)),
    Family("hip_gpu_voltage_volts", "A rail's voltage.", lambda now: now.voltages_volts, ("rail",)),
    Family(
        "hip_gpu_throttled",
        "Whether `power`, `thermal`, `current`, `external` (a power brake) or `hardware` limits hold "
        "the clocks down.",
        lambda now: now.throttled,
        ("cause",),
    ),
    Family(
        "hip_gpu_throttled_seconds_total",
        "Time for which a limit held the clocks down. MI300 adds `thermal_memory` and `thermal_regulator`.",
        lambda now: now.throttled_seconds,
        ("cause",),
    ),
    Family("hip_gpu_ecc_enabled", "Whether VRAM has ECC on.", lambda now: now.reliability.ecc_enabled),
    Family(
        "hip_gpu_ecc_corrected_errors_total",
        "Errors that ECC corrected.",
        lambda now: now.reliability.corrected,
        ("block",),
    ),
    Family(
        "hip_gpu_ecc_uncorrected_errors_total",
        "Errors that ECC could not correct.",
        lambda now: now.reliability.uncorrected,
        ("block",),
    ),
    Family(
        "hip_gpu_ecc_deferred_errors_total",
        "Uncorrectable errors in data that nothing had used yet.",
        lambda now: now.reliability.deferred,
        ("block",),
    ),
    Family(
        "hip_gpu_bad_pages",
        "Bad VRAM pages that are `retired`, `pending` retirement, or `failed` to retire.",
        lambda now: now.reliability.bad_pages,
        ("state",),
    ),
    Family(
        "hip_gpu_remapped_rows",
        "VRAM rows replaced after `corrected` or `uncorrected` errors.",
        lambda now: now.reliability.remapped_rows,
        ("cause",),
    ),
    Family(
        "hip_gpu_repair_pending",
        "Whether a memory repair waits for a reset.",
        lambda now: now.reliability.repair_pending,
    ),
    Family(
        "hip_gpu_repair_failed",
        "Whether a memory repair has failed.",
        lambda now: now.reliability.repair_failed,
    ),
    Family(
        "hip_gpu_recovery_action_info",
        "What NVIDIA's driver asks for: `none`, `reset`, `reboot`, `drain_and_reset`, `drain_p2p` or "
        "`recover_imex_domain`.",
        lambda now: {action: 1} if (action := now.reliability.recovery_action) else None,
        ("action",),
    ),
    Family(
        "hip_gpu_ras_events_total",
        "AMD's `fatal`, `poison_creation` and `poison_consumption` events. An XGMI hive shares them.",
        lambda now: now.reliability.events,
        ("kind",),
    ),
    Family("hip_gpu_pcie_lanes", "The PCIe link's width.", lambda now: now.pcie.lanes),
    Family(
        "hip_gpu_pcie_max_lanes",
        "The widest link that both card and slot can make.",
        lambda now: now.pcie.max_lanes,
    ),
    Family(
        "hip_gpu_pcie_transfers_per_second",
        "The speed of one PCIe lane. It falls at idle.",
        lambda now: now.pcie.transfers_per_second,
    ),
    Family(
        "hip_gpu_pcie_max_transfers_per_second",
        "The top speed of one PCIe lane.",
        lambda now: now.pcie.max_transfers_per_second,
    ),
    Family("hip_gpu_pcie_replays_total", "PCIe packets sent again.", lambda now: now.pcie.replays),
    Family(
        "hip_gpu_pcie_errors_total",
        "PCIe AER errors: `correctable`, `nonfatal` or `fatal`.",
        lambda now: now.pcie.errors,
        ("severity",),
    ),
    Family(
        "hip_gpu_pcie_traffic_bytes_total",
        "Data over PCIe, as the GPU sees it: `receive` or `transmit`.",
        lambda now: now.pcie.traffic_bytes,
        ("direction",),
    ),
    Family(
        "hip_gpu_links",
        "XGMI links or NVLinks that are `up` or `down`.",
        lambda now: now.links.states,
        ("state",),
    ),
    Family(
        "hip_gpu_link_traffic_bytes_total",
        "Data over all XGMI links or NVLinks: `receive` or `transmit`.",
        lambda now: now.links.traffic_bytes,
        ("direction",),
    ),
    Family(
        "hip_gpu_link_errors_total",
        "Errors over all NVLinks: `crc`, `replay` or `recovery`, and on NVLink 5 `symbol` or `integrity`.",
        lambda now: now.links.errors,
        ("kind",),
    ),
    Family(
        "hip_gpu_link_bit_error_ratio",
        "Share of bits that are wrong after correction, on the worst NVLink 5 link.",
        _worst_bit_error_ratio,
    ),
    Family(
        "hip_gpu_per_link_up",
        "Whether a link is up. This and the next four need metrics.per_link.",
        _by_link(lambda link: {(): None if link.state is None else link.state == "up"}),
        ("link",),
    ),
    Family(
        "hip_gpu_per_link_info",
        "What a link leads to: a PCI address, `switch` or `cpu`.",
        _by_link(lambda link: {(link.far_end,): 1} if link.far_end else {}),
        ("link", "far_end"),
    ),
    Family(
        "hip_gpu_per_link_traffic_bytes_total",
        "Data over one link: `receive` or `transmit`.",
        _by_link(lambda link: {(direction,): size for direction, size in link.traffic_bytes.items()}),
        ("link", "direction"),
    ),
    Family(
        "hip_gpu_per_link_errors_total",
        "Errors on one NVLink, of the same kinds as their sum.",
        _by_link(lambda link: {(kind,): count for kind, count in link.errors.items()}),
        ("link", "kind"),
    ),
    Family(
        "hip_gpu_per_link_bit_error_ratio",
        "Share of bits that are wrong after correction, on one NVLink 5 link.",
        _by_link(lambda link: {(): link.bit_error_ratio}),
        ("link",),
    ),
    Family(
        "hip_gpu_fabric_ready",
        "Whether the GPU has joined its NVSwitch fabric. CUDA cannot start until it has.",
        lambda now: now.fabric.state == "ready" if now.fabric else None,
    ),
    Family(
        "hip_gpu_fabric_healthy",
        "Whether the NVSwitch fabric calls the GPU healthy, and not limited or unhealthy.",
        lambda now: now.fabric.health == "healthy" if now.fabric and now.fabric.health else None,
    ),
    Family(
        "hip_gpu_nic_info",
        "The GPU's nearest InfiniBand or RoCE ports. `nic` is node_exporter's `device`.",
        _nics,
        ("nic", "port", "link_layer"),
    ),
    Family(
        "hip_gpu_partition_memory_size_bytes",
        "VRAM that a partition can use. Partitions may share it.",
        _by_partition("memory_size_bytes"),
        ("gpu_partition",),
    ),
    Family(
        "hip_gpu_partition_memory_used_bytes",
        "VRAM that a partition uses.",
        _by_partition("memory_used_bytes"),
        ("gpu_partition",),
    ),
    Family(
        "hip_gpu_partition_busy_ratio",
        "Share of time that a partition was busy.",
        _by_partition("busy_ratio"),
        ("gpu_partition",),
    ),
    Family(
        "hip_gpu_partition_activity_ratio",
        "A partition's mean use since the previous sample, by the same resources as a whole GPU's.",
        lambda now: {
            (part.index, resource): ratio
            for part in now.partitions
            for resource, ratio in part.activity_ratios.items()
        },
        ("gpu_partition", "resource"),
    ),
)
