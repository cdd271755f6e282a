"""The daemon's cycle: sample, attribute, probe, judge, save and publish."""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable

from msgspec.structs import replace

from hip_exporter.clock import Clock
from hip_exporter.config.settings import Settings
from hip_exporter.daemon.background import Background
from hip_exporter.daemon.debouncer import Debouncer
from hip_exporter.daemon.driver_events import DriverEvents
from hip_exporter.daemon.holders import Holders
from hip_exporter.daemon.prober import Prober, ProberContext
from hip_exporter.health.node import EVERY_GPU, Node
from hip_exporter.health.record import NodeRecord
from hip_exporter.health.samples import FRESH_FOR_INTERVALS
from hip_exporter.health.verdict import worst
from hip_exporter.host.card_ids import read_card_ids
from hip_exporter.host.kernel_log import boot_id
from hip_exporter.logs import ErrorLog, log
from hip_exporter.model.sample import Sample, Sampled
from hip_exporter.model.snapshot import Snapshot
from hip_exporter.probing.programs import DailyPrograms
from hip_exporter.sampling.inventory import Inventory, take_inventory
from hip_exporter.sampling.machine import Machine
from hip_exporter.state.keeper import Keeper
from hip_exporter.supervisor import Supervisor

_LEAST_STALL_SECONDS = 5.0
_DISK_CHECK_CYCLES = 10  # between looks for a deleted state file, while it holds no fault
_CARD_IDS_SECONDS = 1.0
_SAMPLE_PATIENCE = 1 / 60  # of an interval, so a quarter of a second by default
_LEAST_PATIENCE_SECONDS = 0.025


class Monitor:
    """Feeds the health engine from the samplers, probes and kernel log, and publishes what it says."""

    def __init__(
        self, supervisor: Supervisor, settings: Settings, publish: Callable[[Snapshot], None]
    ) -> None:
        self.settings = settings
        self.reload_successful = True
        self.withdraw: Callable[[Snapshot], Snapshot] = lambda snapshot: snapshot  # adds what it has done
        self._publish = publish
        self._loop = asyncio.get_running_loop()
        self._keeper = Keeper(settings.path.state_directory, self.changed_on_another_thread)
        record = self._keeper.load()
        self.node = Node(record, boot_id(settings.path.procfs), Clock(), log)
        self.machine = Machine(supervisor, settings, self._take_sample, self.changed)
        self.probers: dict[str, Prober] = {}
        self.holders = Holders()
        self._driver_events = DriverEvents(settings.path, record.kernel_log_cursor)
        self._prober_context = ProberContext(
            supervisor,
            settings=lambda: self.settings,
            sample=lambda gpu: self.machine.look(gpu.identity.vendor, gpu.address),
            attribute=lambda: self.holders.refresh(self.settings, self.samples()),
            is_allocated=self.holders.is_allocated,
            has_paused_neighbour=self.node.has_paused_neighbour,
            is_reading_state=lambda: self.node.unread_state is None,
            on_change=self.changed,
            programs=DailyPrograms(supervisor),
        )
        self._errors = ErrorLog()
        if not os.path.isdir(settings.path.sysfs):
            self._errors.report("settings", f"path.sysfs is {settings.path.sysfs}, which is no folder")
        self._started_unix = time.time()
        self._is_running, self._cycles = False, 0
        self._next_cycle: asyncio.TimerHandle | None = None
        self._debouncer = Debouncer(self._after_changes)
        self._disk_check_is_due = self._attribution_is_due = self._has_attributed = False
        self._unconsidered: set[str] = set()  # GPUs sampled since a probe of them was last considered
        self._attributing: asyncio.Task[None] | None = None
        self._card_ids: Background | None = None

    async def start(self) -> None:
        await self._identify_unproven_cards()
        self._is_running = True
        self.cycle()
        self.settle()

    def cycle(self) -> None:
        """Begin a cycle now, and another after each interval."""
        if not self._is_running:
            return
        if self._next_cycle:
            self._next_cycle.cancel()
        self._next_cycle = self._loop.call_later(self.settings.sample.interval_seconds, self.cycle)
        self.machine.settings, self.machine.shared = self.settings, self.holders.shared()
        on_bus = self.machine.on_bus
        self.machine.scan(has_had_gpus=self.node.most_seen > 0)
        self.node.follow_time()
        paused = self.node.paused_until_unix
        self.machine.sample([address for address in paused if address], all_paused=EVERY_GPU in paused)
        if self.machine.on_bus != on_bus:
            self._take_inventory()  # before any sample comes from the sampler's older list
        self._unconsidered.update(address for address, gpu in self.node.gpus.items() if gpu.paused_until_unix)
        self._cycles, self._attribution_is_due = self._cycles + 1, True
        is_at_stake = not self._keeper.saved or any(gpu.findings for gpu in self.node.gpus.values())
        self._disk_check_is_due |= is_at_stake or self._cycles % _DISK_CHECK_CYCLES == 0
        self.changed()

    def stop(self) -> None:
        self._is_running = False
        if self._next_cycle:
            self._next_cycle.cancel()
        for prober in self.probers.values():
            prober.close()
        self.machine.sample(all_paused=True)
        self._keeper.save_last(self._last_record)
        self._debouncer.cancel()

    def samples(self) -> list[Sample]:
        """One for each GPU, with its last known identity if it gave nothing."""
        return [Sample(gpu.identity, gpu.reading) for gpu in self.node.gpus.values()]

    def changed(self) -> None:
        if self._is_running:
            self._debouncer.note_change(self._patience_seconds if self.machine.is_waiting else 0.0)

    def settle(self) -> Snapshot:
        """Judge and publish now. The state is saved first, so that a fault that was shown is never lost."""
        self._take_stored()
        inventory = self._take_inventory()
        self._driver_events.feed(self.node)
        if self._has_attributed:
            self.node.take_holders(self.holders.attribution)
        self.node.judge(self.settings)
        self._keeper.save(self.node.record(self._driver_events.cursor), recheck=self._disk_check_is_due)
        self._disk_check_is_due = False
        snapshot = self.withdraw(self._snapshot(inventory))
        self._publish(snapshot)
        return snapshot

    def changed_on_another_thread(self) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self.changed)

    @property
    def _patience_seconds(self) -> float:
        """How long the next sample is waited for. With too little, each slow GPU costs another rendering."""
        return max(_SAMPLE_PATIENCE * self.settings.sample.interval_seconds, _LEAST_PATIENCE_SECONDS)

    def _take_stored(self) -> None:
        while record := self._keeper.take_news():
            self.node.absorb(record)
        self.node.unread_state = self._keeper.unread

    def _last_record(self) -> NodeRecord:
        """The driver may have just said why the host is going down."""
        self._take_stored()
        self._driver_events.feed(self.node, is_last=True)
        return self.node.record(self._driver_events.cursor)

    def _take_inventory(self) -> Inventory:
        inventory = take_inventory(self.machine)
        self.node.take_inventory(inventory)
        for address, prober in list(self.probers.items()):
            if self.node.gpus.get(address) is not prober.gpu:
                self.probers.pop(address).close()
        for address in self.node.gpus.keys() - self.probers.keys():
            self.probers[address] = Prober(self.node.gpus[address], self._prober_context)
        return inventory

    def _take_sample(self, sampled: Sampled) -> None:
        address = sampled.sample.identity.address
        if address in self.machine.ignored:
            return
        if prober := self.probers.get(address):
            sampled = prober.tenancy.without_our_probe(sampled)
        self._errors.report("sample", [problem.message for problem in sampled.sample.problems], gpu=address)
        self.node.take_sample(sampled, self.settings.sample.interval_seconds)
        if prober:
            prober.runner.make_way()  # at once, since attribution may be slow
        self._unconsidered.add(address)
        self.changed()

    def _after_changes(self) -> None:
        is_wanted = self._unconsidered or (self._attribution_is_due and not self.machine.is_waiting)
        if is_wanted and (self._attributing is None or self._attributing.done()):
            self._attributing = self._loop.create_task(self._attribute())
            if self.holders.attribution.pods or self.holders.attribution.jobs:
                self._debouncer.note_change(_LEAST_PATIENCE_SECONDS)  # their figures are about to change too
                return
        self.settle()

    async def _attribute(self) -> None:
        """Ask who holds the GPUs, and then see whether a probe may start."""
        addresses, self._unconsidered, self._attribution_is_due = self._unconsidered, set(), False
        before = self.holders.attribution
        await self.holders.refresh(self.settings, self.samples())
        self._has_attributed = self.node.is_ready
        for address in sorted(addresses & self.probers.keys()):
            self.probers[address].consider()
        is_any_proven = bool(self.node.paused_until_unix) and await self._identify_unproven_cards()
        if self.holders.attribution != before or self._unconsidered or is_any_proven:
            self.changed()

    async def _identify_unproven_cards(self) -> bool:
        """Where no sample is to be had yet, a card's faults must still be shown. Give whether any now are."""
        paths, gpus = self.settings.path, self.node.gpus.values()
        unproven = [gpu for gpu in gpus if gpu.unproven_card and gpu.reading is None]
        if not unproven:
            return False
        slots = {gpu.address: gpu.identity.vendor for gpu in unproven}
        self._card_ids = self._card_ids or Background("card ids")
        found = await self._card_ids.call(
            lambda: {one: read_card_ids(paths.sysfs, paths.procfs, slots[one], one) for one in slots},
            _CARD_IDS_SECONDS,
        )
        for address, ids in (found or {}).items():
            self.node.take_card_ids(address, ids)
        return not all(gpu.unproven_card for gpu in unproven)

    def _snapshot(self, inventory: Inventory) -> Snapshot:
        node, attribution, errors = self.node, self.holders.attribution, inventory.backend_errors
        self._errors.report("backend", filter(None, [*errors.values(), inventory.bus_error]))
        gpus = tuple(
            gpu.status(attribution, counts_driver_events=bool(self._driver_events.readable))
            for _, gpu in sorted(node.gpus.items())
        )
        said_of_clock = self.machine.clock_troubles if self.settings.probe.when == "steady" else []
        clock_trouble = next(filter(None, said_of_clock), None)
        if said_of_clock:
            self._errors.report("clock", clock_trouble)
        if clock_trouble:
            gpus = tuple(replace(gpu, notes=(*gpu.notes, clock_trouble)) for gpu in gpus)
        stall_seconds = max(FRESH_FOR_INTERVALS * self.settings.sample.interval_seconds, _LEAST_STALL_SECONDS)
        snapshot = Snapshot(
            gpus=gpus,
            verdict=worst([*(gpu.verdict for gpu in gpus), *(finding.verdict for finding in node.findings)]),
            findings=node.findings,
            probe_when=self.settings.probe.when,
            ready=node.is_ready,
            alive_until_monotonic=time.monotonic() + stall_seconds,
            backends_up={vendor: error is None for vendor, error in errors.items()},
            attribution_up={source: error is None for source, error in attribution.sources.items()},
            kernel_log_up=self._driver_events.readable,
            kernel_log_records_lost=self._driver_events.records_lost,
            clock_synchronised=not clock_trouble if said_of_clock else None,
            sxids=node.sxids.shown(self.settings.sample.interval_seconds, time.monotonic()),
            state_read=self._keeper.has_read,
            state_saved=self._keeper.saved,
            state_set_aside=self._keeper.set_aside,
            reload_successful=self.reload_successful,
            started_unix=self._started_unix,
        )
        if not inventory.has_answered or not node.is_ready:
            return snapshot  # a count taken before the drivers have answered would be too low
        on_bus = None if inventory.bus_error else len(inventory.on_bus)
        return replace(snapshot, expected=node.expected, on_bus=on_bus, detected=node.detected)
