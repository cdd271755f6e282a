"""The health engine's front: the set of GPUs, how many there should be, and which are paused."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from msgspec.structs import replace

from hip_exporter.clock import Clock
from hip_exporter.config.settings import Settings
from hip_exporter.health.baselines import short_of_their_peers
from hip_exporter.health.counters import SeededCounter
from hip_exporter.health.gpu import Gpu, Surroundings, began
from hip_exporter.health.grace import DriverGrace
from hip_exporter.health.journal import Journal
from hip_exporter.health.record import Moment, NodeRecord, Slot, has_own_id, is_same_card
from hip_exporter.health.rules import RULES
from hip_exporter.health.rules.rule import Presence, Sibling
from hip_exporter.health.seating import Seating
from hip_exporter.health.timeline import Timeline, moments_in, moved_record, times_in
from hip_exporter.health.verdict import as_configured
from hip_exporter.model.device import CPU_ADDRESS, Identity, Vendor
from hip_exporter.model.health import Document, Finding
from hip_exporter.model.holders import Attribution
from hip_exporter.model.probe import ProbeResult
from hip_exporter.model.sample import BLOCKED_READ, MISMATCHED_LIBRARIES, NO_ANSWER, KernelEvent, Sampled
from hip_exporter.sampling.inventory import Inventory

EVERY_GPU = None
_AFTER_THE_RECORD_SECONDS = 0.001


class Node:
    """Takes in samples and the machine's inventory, and judges every GPU.

    The daemon and `check` each have one. `check` turns `waits` off, since it cannot wait for a cause to last.
    """

    def __init__(
        self, record: NodeRecord, boot_id: str | None, clock: Clock, journal: Journal, *, waits: bool = True
    ) -> None:
        is_new_boot = _is_other_boot(record, boot_id)
        self._time, self._journal = Timeline(clock, boot_id or record.boot_id), journal
        self._foreign_times: set[float] = set()  # by another boot's clock, which a step of ours leaves be
        self._started = self._log_at = self._time.monotonic()
        self._stored_until = 0.0  # by the kernel's clock
        self._stored = record = self._on_our_clock(record, boot_id)
        self.most_seen = record.most_seen
        self.paused_until_unix = dict(record.paused_until_unix)
        self.findings: tuple[Finding, ...] = ()  # those that no one GPU can carry
        self.is_ready = False  # every sampler has had its first turn
        self.sxids: SeededCounter[tuple[str, int]] = SeededCounter()  # by switch and code
        self.unread_state: Mapping[str, str] | None = {}  # as in Observation; the daemon sets it
        self._declined: dict[str, str] = {}
        self._seating = Seating(record.removed, self._time, journal, waits=waits)
        self._grace = DriverGrace(NodeRecord() if is_new_boot else record)
        self._short_since_unix = record.short_since_unix
        self._inventory = Inventory(has_answered=False)
        self._present: dict[str, Vendor] = {}
        self._ever_on_bus: set[str] = set()
        self._only_remembered = {slot.card.identity.address for slot in record.slots}
        for slot in record.slots:
            gpu = self._seating.seat(slot)
            if is_new_boot:
                gpu.doubt_card()

    @property
    def gpus(self) -> Mapping[str, Gpu]:
        return self._seating.gpus

    @property
    def now(self) -> Moment:
        return self._time.now()

    @property
    def expected(self) -> int:
        return self.most_seen if self._inventory.expected is None else self._inventory.expected

    @property
    def detected(self) -> int:
        """The GPUs that a driver offers. A paused one is not asked, and counts."""
        offered = self._inventory.offered.keys() & self._present.keys()
        paused = {address for address, gpu in self.gpus.items() if gpu.paused_until_unix}
        return len((offered | paused) - {CPU_ADDRESS})

    @property
    def stored_cursor(self) -> str | None:
        """The place in the kernel log up to which an earlier run has judged it."""
        return self._stored.kernel_log_cursor

    @property
    def has_stored_cards(self) -> bool:
        return bool(self._stored.slots)

    def record(self, kernel_log_cursor: str | None) -> NodeRecord:
        return replace(
            self._stored,
            boot_id=self._time.boot,
            clock_offset=self._time.offset,
            most_seen=self.most_seen,
            short_since_unix=self._short_since_unix,
            slots=tuple(Slot(gpu.card, gpu.former) for gpu in self.gpus.values()),
            removed=tuple(self._seating.removed),
            paused_until_unix=dict(self.paused_until_unix),
            driver_gone_since_unix=dict(self._grace.gone_since_unix),
            driver_loads=dict(self._grace.loads),
            kernel_log_cursor=kernel_log_cursor,
        )

    def absorb(self, record: NodeRecord) -> None:
        """Take in a stored record that could not be read at start, or that another daemon wrote since."""
        self._follow_clock()
        is_new_boot = _is_other_boot(record, self._time.boot)
        record = self._on_our_clock(record, self._time.boot)
        self._stored = replace(record, kernel_log_cursor=self.stored_cursor or record.kernel_log_cursor)
        excluded = [slot for slot in record.slots if slot.card.identity.address in self._inventory.ignored]
        slots = [slot for slot in record.slots if slot not in excluded]
        self.most_seen = max(self.most_seen, record.most_seen - len(excluded))
        self.paused_until_unix = {**record.paused_until_unix, **self.paused_until_unix}
        if not is_new_boot:
            self._grace.absorb(record)
        self._only_remembered |= {slot.card.identity.address for slot in slots} - self.gpus.keys()
        for slot in slots:
            self._seating.absorb_slot(slot, is_new_boot=is_new_boot)
        for card in replace(record, slots=tuple(excluded)).cards():
            self._seating.absorb(card)

    # What the machine shows

    def follow_time(self) -> None:
        """End the pauses that are over."""
        self._follow_clock()
        self._apply_pauses()

    def take_inventory(self, inventory: Inventory) -> None:
        """Seat the GPUs that have come. Those that have gone stay, unless they are no longer expected."""
        self._follow_clock()
        self._inventory = inventory = self._without_declined(inventory)
        self._ever_on_bus.update(inventory.on_bus)
        self._grace.follow(inventory, self._time.unix())
        offered = {address: one for address, one in inventory.offered.items() if not self._has_left(address)}
        on_bus = {address: gpu.vendor for address, gpu in inventory.on_bus.items()}
        self._present = on_bus | offered
        for address, vendor in self._present.items():
            self._seating.at(address, vendor)
        unwanted = inventory.ignored if inventory.uses_cpu else {*inventory.ignored, CPU_ADDRESS}
        for address in self.gpus.keys() & unwanted:
            self.stop_expecting(self.gpus[address])
        # A card that has just moved is at one address in one list and at another in the other.
        counts = Counter(on_bus.values()) | Counter(one for one in offered.values() if one != "cpu")
        present_count = sum(counts.values())
        self.most_seen = max(self.most_seen, present_count)
        self._only_remembered -= self._present.keys()
        for gpu in list(self.gpus.values()):
            self._follow_slot(gpu, present_count, is_offered=gpu.address in offered)
        self._apply_pauses()  # to the newcomers
        self.is_ready = self.is_ready or self._is_settled()

    def take_sample(self, sampled: Sampled, interval_seconds: float) -> None:
        identity, reading = sampled.sample.identity, sampled.sample.reading
        if identity.address in self._inventory.ignored or self._has_left(identity.address):
            return
        if reading:
            gpu = self._seating.recognise(identity, is_asleep=reading.suspended)
        else:
            gpu = self._seating.at(identity.address, identity.vendor)
        gpu.take_sample(sampled, interval_seconds)

    def take_kernel_event(self, event: KernelEvent) -> None:
        """Take in an event that was logged since the last `judge`."""
        self._log_at = self._take_event(event, self._log_at, self._time.monotonic(), is_counted=True)

    def replay(self, events: Iterable[KernelEvent], *, is_counted: bool) -> None:
        """Take in what was logged before this run began, and after all that is on record."""
        at = min(self._stored_until + _AFTER_THE_RECORD_SECONDS, self._started)
        for event in events:
            at = self._take_event(event, at, self._started, is_counted=is_counted)

    def note_earlier_events(self, events: Iterable[KernelEvent]) -> None:
        """A driver says only once in a boot that it turns a card down, and that is not stored."""
        if declined := {event.address: event.text for event in events if event.kind == "declined"}:
            self._declined |= declined
            self.take_inventory(self._inventory)

    def note_lost_records(self) -> None:
        """The kernel overwrote part of its log unread, and a fault may have been there."""
        for gpu in self.gpus.values():
            gpu.ask_for_probe()

    def take_holders(self, attribution: Attribution) -> None:
        """While a source does not work, nobody is known to have left."""
        if not any(attribution.sources.values()):
            for address, gpu in self.gpus.items():
                gpu.take_holders(attribution.pods.get(address, ()), attribution.jobs.get(address, ()))

    def take_card_ids(self, address: str, ids: Collection[str]) -> None:
        """Settle whether a slot holds the card on record, by ids that were read without opening it."""
        gpu = self.gpus.get(address)
        card = gpu and gpu.unproven_card
        if gpu is None or card is None:
            return
        known = {card.identity.uuid, card.identity.serial} - {None}
        # Within one boot, the slot must do for a card that has no id.
        if known.intersection(ids) or (not known and card is gpu.card):
            gpu.trust_card()
        elif known and ids:
            gpu.doubt_card()

    def has_taken(self, result: ProbeResult) -> bool:
        return any(result.id in card.result_ids for card in self.record(None).cards())

    def take_result(
        self, identity: Identity, result: ProbeResult, temperatures_celsius: Mapping[str, float]
    ) -> Document | None:
        """File another process's probe with its card, wherever that is now. Give a repeat's evidence.

        It shows which card is in the slot only if we have not looked since it began.
        """
        now = self._time.now()
        at, gpu = began(result, now), self.gpus.get(identity.address)
        if gpu and gpu.address in self._present and not at.is_of_another_boot(now):
            is_news = gpu.reading is None or not is_same_card(gpu.identity, identity)
            is_on_record = has_own_id((gpu.former or gpu.card).identity)
            if is_news and at.seconds > max(gpu.read_at, self._started if is_on_record else 0):
                gpu = self._seating.recognise(identity)
                gpu.identify(identity)
                gpu.note_reached(at)
        return self._seating.amend(identity, lambda gpu: gpu.record_handed(result, temperatures_celsius))

    def judge(self, settings: Settings) -> None:
        self.follow_time()
        self._seating.settings = settings
        is_settled = self._is_settled()
        self._compare_links()
        for gpu in self.gpus.values():
            # Until a newcomer has said who it is, it may be the card that seems to be missing.
            is_judged = (is_settled or gpu.address in self._present) and not gpu.paused_until_unix
            gpu.judge(self._surroundings(gpu, settings, self._presence(gpu, settings) if is_judged else None))
        self._judge_count(settings, is_settled=is_settled)
        self._log_at = max(self._log_at, self._time.monotonic())

    def judge_readings(self, gpu: Gpu, settings: Settings) -> None:
        """Judge one GPU by what it says and does. Why it has no driver takes a longer memory to know."""
        self._compare_links()
        whole = self._presence(gpu, settings)
        presence = Presence(
            is_gone=self._has_left(gpu.address),
            is_starting=whole.is_starting,
            is_mismatched=whole.is_mismatched,
        )
        gpu.judge(self._surroundings(gpu, settings, presence))

    # What an operator asks

    def pause(self, addresses: Collection[str], seconds: float) -> None:
        """With no address, pause every GPU."""
        names: list[str | None] = [*addresses] or [EVERY_GPU]
        self.paused_until_unix |= dict.fromkeys(names, self._time.unix() + seconds)
        self._apply_pauses()

    def resume(self, addresses: Collection[str]) -> None:
        """With no address, resume every GPU."""
        paused = self.paused_until_unix
        if addresses and (until := paused.pop(EVERY_GPU, None)):
            paused |= {address: max(until, paused.get(address, 0)) for address in self.gpus}
        self.paused_until_unix = {
            name: end for name, end in paused.items() if addresses and name not in addresses
        }
        self._apply_pauses()

    def has_paused_neighbour(self, gpu: Gpu) -> bool:
        """ROCm opens the device file of every AMD GPU, whichever one it is asked to use."""
        if gpu.identity.vendor != "amd" or not self.paused_until_unix:
            return False
        return any(one.paused_until_unix and one.identity.vendor == "amd" for one in self.gpus.values())

    def is_absent(self, gpu: Gpu) -> bool:
        return gpu.address not in self._present and (not gpu.paused_until_unix or self._inventory.sees_bus)

    def stop_expecting(self, gpu: Gpu) -> None:
        self._seating.unseat(gpu)
        self.most_seen = max(self.most_seen - (gpu.address != CPU_ADDRESS), 0)

    def expect_only_those_present(self) -> None:
        for gpu in [gpu for gpu in self.gpus.values() if self.is_absent(gpu)]:
            self._seating.unseat(gpu)
        self.most_seen = self._slot_count

    @property
    def _slot_count(self) -> int:
        return len(self.gpus) - (CPU_ADDRESS in self.gpus)

    def _surroundings(self, gpu: Gpu, settings: Settings, presence: Presence | None) -> Surroundings:
        gpus = self.gpus.values()
        like = (one for one in gpus if one is not gpu and one.identity.vendor == gpu.identity.vendor)
        return Surroundings(
            settings,
            presence,
            siblings=[Sibling(one.former or one.card, one.reading, one.refusals.last) for one in like],
            cards=[*(one.former or one.card for one in gpus), *self._seating.removed],
            unread_state=self.unread_state,
        )

    def _take_event(self, event: KernelEvent, after: float, latest: float, *, is_counted: bool) -> float:
        """Give when it happened. The log's clock drifts, so its stamp counts only within what is known."""
        seconds = max(min(event.since_boot_seconds, latest), math.nextafter(after, math.inf))
        self.note_earlier_events([event])
        if event.kind == "sxid" and is_counted:
            self.sxids.add((event.address, event.code or 0), 1, self._time.monotonic())
        # An SXid is an NVSwitch's, and every GPU of the node depends on each switch.
        whose = "nvidia" if event.kind == "sxid" else event.address
        for gpu in self.gpus.values():
            if whose in (gpu.address, gpu.identity.vendor):
                gpu.take_kernel_event(event, Moment(self._time.boot, seconds), is_counted=is_counted)
        return seconds

    def _without_declined(self, inventory: Inventory) -> Inventory:
        """A card that never worked, and that the others' driver turns down by design, is not for compute."""
        driven = {gpu.vendor for gpu in inventory.on_bus.values() if gpu.bound}
        known = {address for address, gpu in self.gpus.items() if (gpu.former or gpu.card).identity.model}
        declined = {
            address
            for address, gpu in inventory.on_bus.items()
            if address in self._declined.keys() - known - inventory.offered.keys() and gpu.vendor in driven
        }
        on_bus = {address: gpu for address, gpu in inventory.on_bus.items() if address not in declined}
        return replace(inventory, on_bus=on_bus, ignored=inventory.ignored | declined)

    def _is_settled(self) -> bool:
        """Whether each GPU that a driver offers has had its turn to be sampled."""
        offered = (gpu for address, gpu in self.gpus.items() if address in self._inventory.offered)
        return self._inventory.has_answered and all(
            gpu.sample or gpu.paused_until_unix or self._has_left(gpu.address) for gpu in offered
        )

    def _has_left(self, address: str) -> bool:
        """The bus says what is present, and a sampler's older list never overrides it."""
        return address in self._ever_on_bus and address not in self._inventory.on_bus

    def _is_gone(self, gpu: Gpu) -> bool | None:
        """With the bus out of sight and the driver silent, nobody can say that a GPU has gone."""
        inventory = self._inventory
        if gpu.address in self._present or self._has_left(gpu.address):
            return gpu.address not in self._present
        is_silent = self._backend_error(gpu) or gpu.paused_until_unix
        return True if inventory.has_answered and (inventory.sees_bus or not is_silent) else None

    def _backend_error(self, gpu: Gpu) -> str | None:
        return self._inventory.backend_errors.get(gpu.identity.vendor) or self._inventory.bus_error

    def _follow_slot(self, gpu: Gpu, present_count: int, *, is_offered: bool) -> None:
        is_gone, on_bus = self._is_gone(gpu), self._inventory.on_bus.get(gpu.address)
        if is_gone is not None:
            gpu.note_presence(is_gone=is_gone)
        load_id = self._inventory.driver_load_ids.get(gpu.identity.vendor)
        gpu.note_driver(load_id, is_bound=on_bus.bound if on_bus else None)
        if not is_offered and (self._inventory.has_answered or is_gone):
            gpu.note_no_sample_is_due()
        enough = self.expected if gpu.address in self._only_remembered else self.most_seen
        if (
            is_gone
            and gpu.address != CPU_ADDRESS
            and (present_count >= enough or self._seating.has_moved(gpu))
        ):
            self._seating.unseat(gpu)  # the bus was renumbered, or another card has made up the number

    def _compare_links(self) -> None:
        readings = {address: gpu.reading for address, gpu in self.gpus.items() if gpu.reading}
        links = {address: (self.gpus[address].identity, now.links) for address, now in readings.items()}
        for address, indices in short_of_their_peers(links).items():
            self.gpus[address].expect_links(indices)
        # MIG turns a GPU's links off, and with them the ends that its peers hold.
        if under_mig := {address for address, now in readings.items() if now.exclusive == "mig"}:
            for gpu in self.gpus.values():
                gpu.expect_no_link_to(under_mig)

    def _presence(self, gpu: Gpu, settings: Settings) -> Presence:
        inventory, grace_seconds = self._inventory, settings.health.driver_grace_seconds
        gone_for = self._grace.seconds_gone(gpu.identity.vendor, inventory, self._time.unix())
        running_for = self._grace.seconds_running(gpu.identity.vendor, inventory, self._time.unix())
        silence = self._silence(gpu) if inventory.has_answered and gpu.reading is None else None
        is_undated = self.unread_state is None  # only the stored record says when the driver came or went
        return Presence(
            on_bus=inventory.on_bus.get(gpu.address),
            is_gone=self._is_gone(gpu),
            silence=silence,
            is_mismatched=MISMATCHED_LIBRARIES in (silence or ""),
            is_blocked=silence in (NO_ANSWER, BLOCKED_READ),
            is_in_grace=is_undated or (gone_for is not None and gone_for < grace_seconds),
            is_starting=is_undated or (running_for is not None and running_for < grace_seconds),
            declined=self._declined.get(gpu.address),
        )

    def _silence(self, gpu: Gpu) -> str | None:
        if gpu.sample and gpu.sample.reading is None and gpu.sample.problems:
            return gpu.sample.problems[0].message
        error = self._inventory.unopened.get(gpu.address) or self._backend_error(gpu)
        if error or self._inventory.is_sampling:
            return error
        if gpu.address not in self._inventory.offered:
            return "its driver does not offer it to this process"
        return "its last sample has expired" if gpu.sample else None

    def _judge_count(self, settings: Settings, *, is_settled: bool) -> None:
        """A GPU that is missing from a known address has a finding of its own."""
        count, expected = self._slot_count, self.expected
        message = f"The node should have {expected} GPUs, and has {count}."
        if count >= expected and self._inventory.has_answered:
            self._short_since_unix = None
        elif is_settled and self._short_since_unix is None and EVERY_GPU not in self.paused_until_unix:
            self._short_since_unix = self._time.unix()
            if "missing" not in settings.health.disabled_rules:
                self._journal.warning("finding", rule="missing", message=message)
        self.findings = ()
        if self._short_since_unix is not None and count < expected:
            ends = "on `clear node`" if settings.gpus.expected is None else "when gpus.expected is lowered"
            finding = RULES["missing"].finding("missing", message, self._short_since_unix)
            finding = replace(finding, ends=f"when the GPUs appear, or {ends}")
            self.findings = tuple(as_configured([finding], settings.health))

    def _apply_pauses(self) -> None:
        for name, until in list(self.paused_until_unix.items()):
            if until <= self._time.unix():
                del self.paused_until_unix[name]
                self._journal.info("pause ended", gpu=name or "all")
        for address, gpu in self.gpus.items():
            ends = [self.paused_until_unix.get(name) for name in (address, EVERY_GPU)]
            gpu.set_pause(max(filter(None, ends), default=None))

    def _follow_clock(self) -> None:
        """A pause or a hold is a length of time, whatever the wall clock does."""
        if not (seconds := self._time.take_step()):
            return
        self._journal.warning("the wall clock jumped", seconds=round(seconds))
        record = moved_record(
            self.record(None), lambda unix: unix if unix in self._foreign_times else unix + seconds
        )
        self.paused_until_unix, self._seating.removed = dict(record.paused_until_unix), list(record.removed)
        self._grace.take_times(record)
        for gpu, slot in zip(self.gpus.values(), record.slots, strict=True):
            gpu.card, gpu.former = slot.card, slot.former

    def _on_our_clock(self, record: NodeRecord, boot_id: str | None) -> NodeRecord:
        """Within one boot, a step of the wall clock since the record was stored can be measured."""
        now = self._time.now()
        times = (at.seconds for at in moments_in(record) if not at.is_of_another_boot(now))
        self._stored_until = max([self._stored_until, *times])
        if boot_id is None or boot_id != record.boot_id or record.clock_offset is None:
            self._foreign_times |= times_in(record)
        elif seconds := self._time.step_since(record.clock_offset):
            return moved_record(record, lambda unix: unix + seconds)
        return record


def _is_other_boot(record: NodeRecord, boot_id: str | None) -> bool:
    return bool(boot_id and record.boot_id and boot_id != record.boot_id)
