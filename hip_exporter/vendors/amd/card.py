"""One sample of one card."""

from collections.abc import Callable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from hip_exporter.model.device import Identity
from hip_exporter.model.sample import Reading, Reliability
from hip_exporter.vendors.amd import parsers
from hip_exporter.vendors.amd.autosuspend import SensorPace, is_suspended
from hip_exporter.vendors.amd.board import Board, list_partitions, read_board, uuid
from hip_exporter.vendors.amd.gpu_metrics import NO_TABLE, Table, read_table
from hip_exporter.vendors.amd.hwmon import read_sensors
from hip_exporter.vendors.amd.means import Means
from hip_exporter.vendors.amd.occupancy import IdleMemory, TenantReader
from hip_exporter.vendors.amd.pcie import Slot, find_slot, read_pcie
from hip_exporter.vendors.amd.processes import Tenants
from hip_exporter.vendors.amd.ras import read_reliability
from hip_exporter.vendors.amd.sysfs import Cached, DeviceFolder
from hip_exporter.vendors.amd.topology import Topology
from hip_exporter.vendors.amd.xgmi import FarEnds, read_links

_CLOCK_TABLES = {"core": "pp_dpm_sclk", "memory": "pp_dpm_mclk"}
_UNPINNED_LEVELS = (None, "auto", "high")  # of power_dpm_force_performance_level


class Host(Struct, frozen=True):
    """What all the cards share."""

    indexes: Mapping[str, int]
    driver_version: str | None
    topology: Topology
    tenants: Tenants | None
    far_ends: FarEnds


class _Limits(Struct, frozen=True):
    """Constants that only a card that is awake can give."""

    slot: Slot
    max_clocks_hertz: Mapping[str, float]


def _read_limits(device: DeviceFolder) -> _Limits:
    clocks = {domain: device.get(name, parsers.top_clock_hertz) for domain, name in _CLOCK_TABLES.items()}
    return _Limits(find_slot(device), {domain: hertz for domain, hertz in clocks.items() if hertz})


class CardReader:
    """Lasts while one card stays bound to the driver. A part of its identity that fails to read stays as it
    was, or a reset would look like a new card."""

    def __init__(self, address: str, binding: object, unique_id: int | None, per_link: bool) -> None:
        self.binding = binding
        self.unique_id = unique_id
        self.identity = Identity(address, "amd")
        self._board = Cached(read_board)
        self._limits = Cached(_read_limits)
        self._pace = SensorPace()
        self._idle_memory = IdleMemory()
        self._compute_partition: str | None = None
        self._memory_partition: str | None = None
        self._per_link = per_link
        self._memory_bandwidth: int | None = None
        self._table = NO_TABLE  # at the start of the present window
        self._means = Means(NO_TABLE, NO_TABLE)  # over the last

    def read(self, device: DeviceFolder, host: Host, on_demand: bool) -> Reading:
        """Also brings `identity` up to date. A sample on demand is not paced: a probe follows it."""
        suspended = is_suspended(device)
        board = self._board.get(device)
        if not suspended and "current_compute_partition" in board.files:
            self._read_partition_modes(device)
        self.identity = self._identify(board, host)
        occupancy = TenantReader(self.identity.address, self.identity.partitions, host.topology, host.tenants)
        may_ask = not suspended and (on_demand or self._pace.take_turn(device, bool(occupancy.processes)))
        reading, table = _read_memory(device), read_table(device) if may_ask else NO_TABLE
        # A sample on demand repeats the last means. Its own would be of a moment, and of our own probe.
        if not on_demand or not may_ask:
            self._means, self._table = Means(self._table, table), table
        if may_ask:
            reading = self._add_hardware(reading, device, board, table, host)
        return replace(
            reading,
            suspended=suspended,
            is_being_reset=device.is_being_reset,
            sensors_skipped=not suspended and not may_ask,
            memory_unowned_bytes=self._unowned_bytes(reading) if occupancy.has_no_owner else None,
            processes=occupancy.processes,
            partitions=occupancy.readings(table, self._means),
        )

    def _add_hardware(
        self, reading: Reading, device: DeviceFolder, board: Board, table: Table, host: Host
    ) -> Reading:
        if (bandwidth := table.memory_bandwidth_bytes_per_second()) not in (None, self._memory_bandwidth):
            self._memory_bandwidth = bandwidth
            self.identity = replace(self.identity, memory_bandwidth_bytes_per_second=bandwidth)
        reading = _add_sensors(reading, device, board, self._limits.get(device), table)
        # A low clock needs explaining only under load.
        level = device.get("power_dpm_force_performance_level", parsers.text) if reading.busy_ratio else None
        return replace(
            reading,
            activity_ratios=self._means.activity_ratios(),
            clocks_pinned=level not in _UNPINNED_LEVELS,
            throttled=table.throttled() or self._means.throttled(),
            links=read_links(table, board, host.far_ends.get(self.identity.address, {}), self._per_link),
            reliability=read_reliability(device, board.ras, self.identity) if board.ras else Reliability(),
        )

    def _read_partition_modes(self, device: DeviceFolder) -> None:
        compute = device.get("current_compute_partition", parsers.partition_mode)
        memory = device.get("current_memory_partition", parsers.partition_mode)
        self._compute_partition = compute or self._compute_partition
        self._memory_partition = memory or self._memory_partition

    def _identify(self, board: Board, host: Host) -> Identity:
        address = self.identity.address
        nodes = host.topology.nodes.get(address, ())
        return Identity(
            address=address,
            vendor="amd",
            index=host.indexes.get(address),
            uuid=uuid(self.unique_id),
            serial=board.serial,
            model=board.model,
            architecture=nodes[0].architecture if nodes else self.identity.architecture,
            driver_version=host.driver_version,
            vbios_version=board.vbios_version,
            part_number=board.part_number,
            memory_partition=self._memory_partition,
            integrated=board.integrated,
            virtual_function=board.virtual_function,
            partitions=list_partitions(board, nodes, self._compute_partition),
            hive=board.hive,
            memory_bandwidth_bytes_per_second=self._memory_bandwidth,
        )

    def _unowned_bytes(self, reading: Reading) -> int | None:
        # A video decoder holds memory without telling KFD, and so may a guest's hypervisor.
        is_shared = self.identity.integrated or self.identity.virtual_function
        if reading.memory_used_bytes is None or reading.video_busy_ratio or is_shared:
            return None
        return self._idle_memory.unowned_bytes(reading.memory_used_bytes)


def _read_memory(device: DeviceFolder) -> Reading:
    """The driver's own counts, which are safe to read at any time."""
    size = device.get("mem_info_vram_total", parsers.count)
    used = device.get("mem_info_vram_used", parsers.count)
    if size is not None and used is not None and used > size:  # the driver's count has gone wrong
        used = None
    return Reading(
        memory_size_bytes=size,
        memory_used_bytes=used,
        memory_free_bytes=None if size is None or used is None else size - used,
        gtt_size_bytes=device.get("mem_info_gtt_total", parsers.count),
        gtt_used_bytes=device.get("mem_info_gtt_used", parsers.count),
    )


def _add_sensors(
    reading: Reading, device: DeviceFolder, board: Board, limits: _Limits, table: Table
) -> Reading:
    """The firmware's table stands in only for files that the card does not have at all."""

    def ratio(name: str, from_table: Callable[[], float | None]) -> float | None:
        if name not in board.files:
            return from_table()
        percent = device.get(name, parsers.percent)
        return None if percent is None else percent / 100

    pcie = read_pcie(device, limits.slot)
    if board.virtual_function or board.integrated:  # its link is its host's, or is inside the chip
        pcie = pcie.without_unmet_limits()
    if "pcie_replay_count" not in board.files:
        pcie = replace(pcie, replays=table.value("pcie_replay_count_acc"))
    sensors = read_sensors(device, board.channels) if board.channels.folder else table.sensors()
    return replace(
        reading,
        busy_ratio=ratio("gpu_busy_percent", lambda: table.ratio("average_gfx_activity")),
        memory_busy_ratio=ratio("mem_busy_percent", lambda: table.ratio("average_umc_activity")),
        video_busy_ratio=ratio("vcn_busy_percent", table.video_busy_ratio),
        power_watts=sensors.power_watts,
        power_cap_watts=sensors.power_cap_watts,
        energy_joules=table.energy_joules(board.is_mi200),
        fan_rpm=sensors.fan_rpm,
        fan_ratio=sensors.fan_ratio,
        temperatures_celsius={**sensors.temperatures_celsius, **table.hbm_celsius()},
        critical_temperatures_celsius=board.channels.critical_celsius,
        clocks_hertz=sensors.clocks_hertz,
        max_clocks_hertz=limits.max_clocks_hertz,
        voltages_volts={**sensors.voltages_volts, **table.voltages_volts()},
        throttled_seconds=table.throttled_seconds(),
        pcie=pcie,
    )
