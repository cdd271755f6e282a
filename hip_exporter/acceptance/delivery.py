"""Judges a delivery against itself: the records of `check --json` from many like nodes, with no baseline."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from msgspec import Struct, field

from hip_exporter.acceptance.norm import Norm
from hip_exporter.acceptance.rates import PEER_RATE, Rates, kind_name, least_share, rate_text, rates_of
from hip_exporter.acceptance.record import Record, Target, read_record
from hip_exporter.config.durations import format_duration
from hip_exporter.errors import UserError
from hip_exporter.examining.card import Card

# Among enough cards, a rate is also slow if it is this far below the median by both measures.
_ENOUGH_CARDS = 32
_DEVIATIONS = 5.5
_LEAST_SHORTFALL = 0.08
_MAD_TO_DEVIATION = 1.4826
_EVEN_SHARE = 0.85  # rates with a lower limit differ from slot to slot by design
_MOST_SLOW_RATES = 3

Value = TypeVar("Value", bound=Hashable)


class Gpu(Struct):
    """One card of a delivery. It is accepted only if both lists are empty."""

    address: str
    model: str
    card: Card
    rates: Rates  # of its slowest partition
    faults: list[str] = field(default_factory=list)  # what is wrong with it
    doubts: list[str] = field(default_factory=list)  # why it cannot be judged

    @property
    def reasons(self) -> list[str]:
        return list(dict.fromkeys([*self.faults, *self.doubts]))

    @property
    def name(self) -> str:
        return self.address if self.card.index is None else f"GPU {self.card.index}"


class Node(Struct):
    host: str
    file: str
    sha256: str
    finished_unix: float
    has_read_kernel_log: bool
    gpus: list[Gpu]


class Spread(Struct, frozen=True):
    """One rate, over the cards that could be compared."""

    median: float
    least: float  # a card below this is slow
    values: list[float]


class Delivery(Struct, frozen=True):
    nodes: list[Node]
    uncounted: list[tuple[str, str]]  # files, and why
    model: str | None
    test: str | None
    setups: Mapping[str, Mapping[str, int]]  # by field of Card, how many cards have each value
    spreads: Mapping[str, Spread]

    @property
    def gpus(self) -> list[Gpu]:
        return [gpu for node in self.nodes for gpu in node.gpus]


def judge_delivery(paths: Sequence[str]) -> Delivery:
    """The usual test, model and node are those of most records. The rest set no standard, and meet none."""
    records, uncounted, repeated = _one_for_each_host(paths)
    nodes = [_node(path, record) for path, record in records.items()]
    flaws = dict.fromkeys(repeated, "another record of this host differs")
    flaws |= {path: flaw for path, record in records.items() if (flaw := _flaw(record))}
    sound = [node for node in nodes if node.file not in flaws]
    test = _usual(_test(records[node.file]) for node in sound)
    model = _usual(gpu.model for node in sound for gpu in node.gpus if gpu.card.uuid or gpu.rates)
    size = max(statistics.multimode(len(node.gpus) for node in sound), default=0)
    for node in nodes:
        own_test = _test(records[node.file])
        flaw = flaws.get(node.file) or (None if own_test == test else f"another test: {own_test}")
        for gpu in node.gpus:
            if flaw:
                gpu.doubts.append(f"{flaw} ({node.file})")
            elif gpu.model != model and not gpu.reasons:
                gpu.doubts.append(f"is {gpu.model}, unlike the others")
    _doubt_cards_seen_twice(nodes)

    like = [gpu for node in nodes for gpu in node.gpus if gpu.model == model and not gpu.doubts]
    norm, spreads = Norm([gpu.card for gpu in like]), _spreads([gpu.rates for gpu in like])
    for gpu in like:
        gpu.faults += [*norm.differences(gpu.card), *_slow_rates(gpu.rates, spreads)]
        usual = (name for name, spread in spreads.items() if 2 * len(spread.values) > len(like))
        if not gpu.faults and (lacking := [name for name in usual if name not in gpu.rates]):
            gpu.doubts.append(f"no rate for {', '.join(lacking)}")
    for node in sound:
        for gpu in node.gpus if len(node.gpus) < size else ():
            gpu.doubts.append(f"its record has {len(node.gpus)} GPUs, where others have {size}")
    return Delivery(nodes, uncounted, model, test, norm.setups, spreads)


def _one_for_each_host(paths: Sequence[str]) -> tuple[dict[str, Record], list[tuple[str, str]], set[str]]:
    """Give each host's latest record, the files left over, and the files whose host has one that differs.

    A node that is tested until it passes has not passed, so a person must choose between its records.
    """
    uncounted: list[tuple[str, str]] = []
    by_host: defaultdict[str, list[tuple[str, Record]]] = defaultdict(list)
    for path in paths:
        try:
            record = read_record(path)
            if not record.host:
                raise UserError("names no host: make it again with this release")
            if not record.gpus:
                raise UserError(f"has no GPU of {record.host}")
            by_host[record.host].append((path, record))
        except UserError as error:
            uncounted.append((path, str(error)))
    records, repeated = {}, set()
    for host in sorted(by_host, key=lambda host: (len(host), host)):
        (path, latest), *others = sorted(by_host[host], key=lambda found: -found[1].finished_unix)
        records[path] = latest
        for other_path, other in others:
            if other.sha256 == latest.sha256:
                uncounted.append((other_path, f"is a copy of {path}"))
            else:
                uncounted.append((other_path, f"is a second record of {host}, beside {path}"))
                repeated.add(path)
    return records, uncounted, repeated


def _flaw(record: Record) -> str | None:
    flaws = {
        "the test was stopped early": record.interrupted,
        "a fault was injected": record.injected,
        "--probe-only left its readings out": record.probe_only,
    }
    return next((flaw for flaw, holds in flaws.items() if holds), None)


def _test(record: Record) -> str:
    burn_in = f" for {format_duration(record.duration_seconds)}" if record.duration_seconds else ""
    return (
        f"the {record.level} level{burn_in}{' with peers' if record.peers else ''}, kernels {record.kernels}"
    )


def _usual(values: Iterable[Value]) -> Value | None:
    """None if no value is commoner than each other."""
    modes = statistics.multimode(values)
    return modes[0] if len(modes) == 1 else None


def _node(path: str, record: Record) -> Node:
    partitions: defaultdict[str, list[Target]] = defaultdict(list)
    for target in record.gpus:
        partitions[target.gpu].append(target)
    gpus = [_gpu(targets, record) for targets in partitions.values()]
    for gpu in gpus:
        gpu.faults += [f"{finding.rule}: {finding.message}" for finding in record.findings]
    if record.verdict != "ok" and not any(gpu.reasons for gpu in gpus):
        for gpu in gpus:
            gpu.doubts.append(f"{record.verdict}: {record.message}")
    return Node(
        record.host or "", path, record.sha256, record.finished_unix, not record.kernel_log_error, gpus
    )


def _gpu(partitions: Sequence[Target], record: Record) -> Gpu:
    first, rates = partitions[0], dict(_peer_rate(partitions[0].gpu, record))
    for target in partitions:
        rates |= {name: min(rate, rates.get(name, rate)) for name, rate in rates_of(target.probes).items()}
    gpu = Gpu(first.gpu, kind_name(first.model, first.profile), first.card or Card(), rates)
    for target in partitions:
        reasons = [f"{finding.rule}: {finding.message}" for finding in target.findings] or [target.message]
        if target.verdict in ("failed", "degraded"):
            gpu.faults += reasons
        elif target.verdict != "ok" or not any(probe.outcome == "pass" for probe in target.probes):
            gpu.doubts += [f"not tested: {reason}" for reason in reasons]
    if not gpu.reasons and not (gpu.card.uuid or gpu.card.serial):
        gpu.doubts.append("has neither a serial number nor a UUID")
    for blamed, finding in record.peers.named_findings if record.peers else ():
        if blamed == "node" or gpu.address in blamed.split("+"):
            gpu.faults.append(f"{finding.rule} on {blamed}: {finding.message}")
    for pair in record.peers.pairs if record.peers else ():
        if gpu.address in pair.gpus and pair.outcome == "could_not_test" and not gpu.reasons:
            gpu.doubts.append(f"the pair {pair.name} was not tested")
    return gpu


def _peer_rate(address: str, record: Record) -> Iterator[tuple[str, float]]:
    """`check` compares a node's pairs with each other, and cannot see that all of them are slow."""
    pairs = record.peers.pairs if record.peers else ()
    if best := [max(rates.values()) for pair in pairs if (rates := pair.bytes_per_second.get(address))]:
        yield PEER_RATE, statistics.median(best)


def _doubt_cards_seen_twice(nodes: Sequence[Node]) -> None:
    places: defaultdict[str | None, list[tuple[Node, Gpu]]] = defaultdict(list)
    for node in nodes:
        for gpu in node.gpus:
            places[gpu.card.uuid or gpu.card.serial].append((node, gpu))
    places.pop(None, None)
    for found in places.values():
        hosts = list(Counter(node.host for node, _ in found))  # the two dies of a board share a serial number
        for node, gpu in found if len(hosts) > 1 else ():
            gpu.doubts.append(f"the same card is in the record of {hosts[hosts[0] == node.host]}")


def _spreads(each: Sequence[Rates]) -> dict[str, Spread]:
    by_name: defaultdict[str, list[float]] = defaultdict(list)
    for rates in each:
        for name, rate in rates.items():
            by_name[name].append(rate)
    spreads = {}
    for name, values in by_name.items():
        median, share = statistics.median(values), least_share(name)
        if median <= 0:
            continue
        if len(values) >= _ENOUGH_CARDS and share >= _EVEN_SHARE:
            deviation = _MAD_TO_DEVIATION * statistics.median(abs(value / median - 1) for value in values)
            share = max(share, 1 - max(_DEVIATIONS * deviation, _LEAST_SHORTFALL))
        spreads[name] = Spread(median, share * median, sorted(values))
    return spreads


def _slow_rates(rates: Rates, spreads: Mapping[str, Spread]) -> list[str]:
    slow = sorted(
        (rates[name] / spread.median, name)
        for name, spread in spreads.items()
        if name in rates and rates[name] < spread.least
    )
    told = [f"{name} {rate_text(name, rates[name])} ({share:.0%} of the median)" for share, name in slow]
    rest = len(told) - _MOST_SLOW_RATES
    return told if rest <= 1 else [*told[:_MOST_SLOW_RATES], f"{rest} more slow rates"]
