"""The health engine on a machine and a clock that a test moves, with no process and no waiting."""

import itertools

from msgspec.structs import replace

from hip_exporter.clock import Clock
from hip_exporter.config.settings import HealthSettings, Settings
from hip_exporter.health.journal import SilentJournal
from hip_exporter.health.node import Node
from hip_exporter.health.record import NodeRecord
from hip_exporter.host.pci import DRIVERS, BusGpu
from hip_exporter.model.device import Identity
from hip_exporter.model.holders import Attribution
from hip_exporter.model.probe import CheckResult, ProbeResult
from hip_exporter.model.sample import (
    KernelEvent,
    Link,
    Links,
    Pcie,
    Problem,
    Reading,
    Reliability,
    Sample,
    Sampled,
)
from hip_exporter.probing.outcome import _BESIDE_TENANT as BESIDE_TENANT
from hip_exporter.sampling.inventory import Inventory
from hip_exporter.state.codec import decode_state, encode_state

GIB = 1 << 30
HOUR, DAY = 3600, 86400
A, B, C, D = SLOTS = tuple(f"0000:{bus}5:00.0" for bus in "0123")


def links(*states, **fields):
    each = tuple(Link(index, state, **fields) for index, state in enumerate(states))
    return Links({state: states.count(state) for state in ("up", "down")}, each=each)


WELL = Reading(
    memory_unowned_bytes=0,
    busy_ratio=1.0,
    power_watts=400,
    power_cap_watts=700,
    temperatures_celsius={"core": 50, "memory": 50},
    critical_temperatures_celsius={"core": 100, "memory": 95},
    clocks_hertz={"core": 1.9e9},
    max_clocks_hertz={"core": 2e9},
    throttled={"power": False, "thermal": False, "external": False, "hardware": False},
    reliability=Reliability(
        ecc_enabled=True,
        ecc_expected=True,
        corrected={"umc": 0},
        uncorrected={"umc": 0},
        bad_pages={"retired": 0},
        repair_pending=False,
        repair_failed=False,
        recovery_action="none",
    ),
    pcie=Pcie(16, 16, 32e9, 32e9, replays=0, errors={"fatal": 0}),
    links=links("up", "up"),
    processes=(),
)


def reads(**fields):
    return replace(WELL, **fields)


def reliability(**fields):
    return reads(reliability=replace(WELL.reliability, **fields))


class MovedClock(Clock):
    def __init__(self):
        self.now, self.offset = 1000.0, 1.8e9

    def monotonic(self):
        return self.now

    def unix(self):
        return self.now + self.offset


class Bench:
    """`cards` says which card is in each slot, and `readings` what each card reads: None is a failure."""

    def __init__(self, count=1, vendor="nvidia", settings=None, **health):
        self.cards = {slot: f"card-{number}" for number, slot in enumerate(SLOTS[:count])}
        self.readings, self.problems, self.identities, self.unbound = {}, {}, {}, set()
        self.inventory = {}  # fields of each Inventory
        self.vendor, self.clock = vendor, MovedClock()
        self.settings = settings or Settings(health=HealthSettings(**health))
        self.booted, self.boots = self.clock.now - 30 * DAY, 0
        self._seeds = itertools.count(1)
        self.start(NodeRecord())
        self.cycle()

    def start(self, record, card_ids=None, **fields):
        self._offered = {}
        self.node = Node(record, f"boot-{self.boots}", self.clock, SilentJournal())
        vars(self.node).update(fields)
        for slot, ids in (card_ids or {}).items():
            self.node.take_card_ids(slot, ids)
        self.scan(has_answered=False)
        self.node.judge(self.settings)

    def restart(self, *, reboot=False, card_ids=None):
        """Go through the real format. No sample has been taken afterwards."""
        record, _ = decode_state(encode_state(self.node.record(None)))
        if reboot:
            self.booted, self.boots = self.clock.now, self.boots + 1
        self.start(record, card_ids)

    def scan(self, **fields):
        on_bus = {
            slot: BusGpu(slot, self.vendor, None if slot in self.unbound else DRIVERS[self.vendor])
            for slot in self.cards
        }
        known = {"expected": self.settings.gpus.expected, "uptime_seconds": self.clock.now - self.booted}
        self.node.take_inventory(Inventory(on_bus, self._offered, **known | self.inventory | fields))

    def cycle(self, count=1, seconds=15, order=sorted):
        """As in the daemon, the bus is scanned while the sampler's list is still the old one."""
        for _ in range(count):
            self.clock.now += seconds
            self.scan(has_answered=self.node.is_ready, is_sampling=True)
            self.node.judge(self.settings)
            if None not in self.node.paused_until_unix:
                self._offered = dict.fromkeys(self.cards.keys() - self.unbound, self.vendor)
            self.scan(is_sampling=True)
            for slot in order(self._offered.keys() & self.cards.keys()):
                if not self.node.gpus[slot].paused_until_unix:
                    self.sample(slot)
            self.scan()
            self.node.judge(self.settings)
        return self

    def identity(self, slot):
        card = self.cards[slot]
        return Identity(slot, self.vendor, **{"uuid": card, "model": "H100", **self.identities.get(card, {})})

    def sample(self, slot):
        card = self.cards[slot]
        reading = self.readings.get(card, WELL)
        problems = self.problems.get(card, () if reading else (Problem("driver", "no answer"),))
        identity = self.identity(slot) if reading else Identity(slot, self.vendor)
        self.node.take_sample(Sampled(Sample(identity, reading, problems), self.clock.now), 15)
        self.scan(is_sampling=True)
        self.node.judge(self.settings)

    def read(self, reading, cycles=1, slot=A):
        self.readings[self.cards[slot]] = reading
        return self.cycle(cycles)

    def probe(self, *acts, slot=A, level="quick", partition=None, **fields):
        """An act is an outcome, `held_up` by a tenant, or a wrong answer: `exact:UNIT` or `vote:UNIT`."""
        for act in acts:
            self.clock.now += 0.01
            gpu = self.node.gpus[slot]
            waiting = gpu.targets[partition].waiting
            seed = waiting.first.seed if waiting else next(self._seeds)
            how, is_wrong, unit = act.partition(":")
            blame = {"bad_units": tuple(unit.split()), "voted": how == "vote"}
            checks = (CheckResult("fp32", "wrong_answer", **blame),) if is_wrong else ()
            outcome = "wrong_answer" if is_wrong else act
            result = ProbeResult(slot, partition, level, seed, outcome, "What happened.", self.clock.unix())
            if act == "held_up":
                result = replace(result, outcome="inconclusive", skip=BESIDE_TENANT)
            gpu.record_probe(replace(result, **{"checks": checks} | fields), {})
            self.node.judge(self.settings)
        return self

    def prove(self, slot=A):
        """Pass the probe that a cured GPU waits for."""
        assert "awaiting_proof" in self.rules(slot)
        return self.probe("pass", slot=slot)

    def kernel_says(self, kind, code=None, text="", slot=A, **fields):
        self.clock.now += 0.01
        self.node.take_kernel_event(KernelEvent(slot, kind, code, self.clock.now, text, **fields))
        self.node.judge(self.settings)
        return self

    def status(self, slot=A):
        return self.node.gpus[slot].status(Attribution(), counts_driver_events=True)

    def rules(self, slot=A):
        return sorted(finding.rule for finding in self.status(slot).findings)

    def finding(self, slot=A):
        (finding,) = self.status(slot).findings
        return finding

    def verdict(self, slot=A):
        return self.status(slot).verdict

    def history(self, slot=A):
        return [finding.rule for finding in self.status(slot).ended_findings]
