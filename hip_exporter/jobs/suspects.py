"""Ranks what may have harmed a job. Each kind of evidence is one function, which gives weighted reasons."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime
from statistics import median
from typing import Literal, NamedTuple

from msgspec import Struct

from hip_exporter.config.durations import format_duration
from hip_exporter.config.settings import Settings
from hip_exporter.health.rules import RULES
from hip_exporter.host.driver_faults import SEEDED_XIDS, meaning
from hip_exporter.jobs.history import AFTERMATH_SECONDS, Gpu, Pace
from hip_exporter.jobs.prometheus import Points
from hip_exporter.jobs.timeline import Timeline

Kind = Literal["node_silent", "finding", "idle_first", "not_waiting", "driver_event", "slow"]

# A suspect's reasons add up, so two signs outweigh one proof.
_PROOF, _STRONG, _SIGN, _HINT = 100, 80, 50, 20

_DEFAULTS = Settings()
_RARE_XID_SECONDS = 4 * _DEFAULTS.sample.interval_seconds  # its counter shows 0 for that long first
_SILENT_SCRAPES = 3
_BUSY_FROM, _SLOW_UP_TO, _AT_CAP_FROM, _SAME_WORK_UP_TO = 0.9, 0.85, 0.9, 1.05  # as in HipGpuJobStraggler
_FEWEST_PEERS = 3
_MOST_NAMED = 4  # in a note
CLEAN_UP_XID = "45"  # every killed job leaves it
_NIC_RULES = ("nic_down", "nic_errors")


class Reason(Struct, frozen=True):
    kind: Kind
    text: str
    unix: float  # when it began, to within a step of the grid
    rule: str | None = None
    seconds_after_job: float | None = None
    before_job: bool = False


class Card(Struct, frozen=True):
    gpu: str
    index: str | None
    serial: str | None


class Suspect(Struct, frozen=True):
    """A node, or those of its GPUs that have the same reasons, as the GPUs behind one port do."""

    node: str
    gpus: tuple[Card, ...]  # none for the node itself
    reasons: tuple[Reason, ...]


class Report(Struct, frozen=True):
    nodes: int
    gpus: int
    started_unix: float
    ended_unix: float | None  # None while it runs
    stalled_unix: float | None
    suspects: tuple[Suspect, ...]
    not_proved: int  # GPUs that have passed no probe since the job began
    notes: tuple[str, ...]  # what was seen, and blames no GPU
    unseen: tuple[str, ...]  # what the evidence cannot show
    is_complete: bool  # False if evidence that should be there is missing


class _Clue(NamedTuple):
    gpu: Gpu  # with no address for a whole node
    weight: int
    reason: Reason


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _rounded(seconds: float) -> str:
    return format_duration(round(seconds / 60) * 60 if seconds >= 120 else round(seconds))


class _Inquiry:
    def __init__(self, timeline: Timeline, pace: Pace) -> None:
        self.timeline, self.history, self.pace = timeline, timeline.history, pace
        self.nodes = {gpu.node for gpu in self.history.held}
        self.lag_seconds = _DEFAULTS.sample.interval_seconds + 2 * self.history.scrape_seconds
        self.notes: list[str] = []
        self.gaps: list[str] = []  # evidence that should be there and is not
        self.compared = 0  # GPUs whose pace could be held against their peers'

    def _is_most(self, count: int) -> bool:
        return count > max(1, len(self.history.held) / 2)

    def _first_during(self, gpu: Gpu, points: Points, aftermath: float) -> tuple[float, float | None] | None:
        """Give the first point while the job held a GPU or soon after, and how long after the job that is."""
        held = self.history.held.get(gpu, {})
        ours = sorted(held)
        for when in sorted(points):
            before = bisect_right(ours, when)
            if before and when - ours[before - 1] <= aftermath:
                return when, when - self.timeline.end if when > self.timeline.end else None
        return None

    def silent_nodes(self) -> Iterator[_Clue]:
        """A node that stops answering takes the job's series with it, so its hold ends just then."""
        times, last_held = self.history.times, defaultdict[str, float](float)
        for gpu, points in self.history.held.items():
            last_held[gpu.node] = max(last_held[gpu.node], max(points))
        silent, broken, has_failed_scrape = {}, 0, False
        for node, last in last_held.items():
            answering = self.history.answering.get(node, {})
            broken += any(not answering.get(when) for when in self.timeline.times[1:] if when < last)
            later = times[bisect_right(times, last) :]
            back = next((place for place, when in enumerate(later) if answering.get(when)), len(later))
            quiet = later[:back]
            # On the coarse grid, a reboot fits between two points.
            is_lost = answering.get(last) == 0 and later and later[0] - last > 2 * self.lag_seconds
            is_quiet = quiet and (
                quiet == later or quiet[-1] - last >= _SILENT_SCRAPES * self.history.scrape_seconds
            )
            if answering and (is_lost or is_quiet):
                silent[node] = quiet[0] if quiet else last
                has_failed_scrape |= silent[node] in answering
        if broken:
            self.notes.append(f"{counted(broken, 'node')} missed some scrapes while it ran, and came back.")
        if unscraped := self.nodes - self.history.answering.keys():
            self.gaps.append(f"Whether {counted(len(unscraped), 'node')} kept answering: `up` is not stored.")
        if silent.keys() == self.nodes and (len(silent) > 1 or not has_failed_scrape):
            self.gaps.append("What came next: all its nodes fell silent, as when the network is down.")
            return
        for node, when in silent.items():
            yield _Clue(Gpu(node, ""), _PROOF, Reason("node_silent", "stopped answering", when))

    def findings(self) -> Iterator[_Clue]:
        standing = defaultdict(list)
        for (gpu, name), points in self.history.findings.items():
            rule, has_failed = RULES.get(name), (gpu, name) in self.history.failed
            # What shows only later counts if a probe found it, or if its cause began while the job ran.
            lingers = has_failed or (rule is not None and rule.of_probe)
            late = self.lag_seconds + (rule.wait_seconds(_DEFAULTS) if rule and rule.wait_seconds else 0)
            if found := self._first_during(gpu, points, AFTERMATH_SECONDS if lingers else late):
                is_old = min(points) < min(self.history.held[gpu])
                ports = sorted(self.history.ports.get(gpu, ())) if name in _NIC_RULES else ()
                text = f"{name} ({' or '.join(ports)})" if ports else name
                reason = Reason("finding", text, found[0], name, found[1], is_old)
                if is_old and not has_failed:
                    standing[name].append(_Clue(gpu, _HINT, reason))
                else:
                    yield _Clue(gpu, _PROOF if has_failed else _SIGN, reason)
        for name, clues in standing.items():
            if self._is_most(len(clues)) and len({clue.gpu.node for clue in clues}) > 1:
                self.notes.append(f"{counted(len(clues), 'GPU')} had {name} from before the job.")
            else:
                yield from clues

    def driver_events(self) -> Iterator[_Clue]:
        by_name = defaultdict(list)
        for (gpu, name), points in self.history.events.items():
            is_rare = name.isdecimal() and int(name) not in SEEDED_XIDS
            late = self.lag_seconds + _RARE_XID_SECONDS * is_rare
            if name != CLEAN_UP_XID and (found := self._first_during(gpu, points, late)):
                is_harmless = name.isdecimal() and meaning("xid", int(name)).fault_class == "informational"
                text = f"Xid {name}" if name.isdecimal() else f"amdgpu {name}"
                reason = Reason("driver_event", text, found[0], seconds_after_job=found[1])
                by_name[text].append(_Clue(gpu, _HINT if is_harmless else _SIGN, reason))
        for text, clues in by_name.items():
            if self._is_most(len(clues)):
                self.notes.append(f"{counted(len(clues), 'GPU')} had {text}, so suspect the job's own code.")
            else:
                yield from clues

    def slow_gpus(self) -> Iterator[_Clue]:
        """Heavier work lowers a clock too, so a slow GPU must also show that its work is not the cause."""
        start, end = self.timeline.last_work_span
        span = {when for when in self.timeline.times if start <= when <= end}
        clock = self.pace("clock")
        by_model = defaultdict(list)
        for gpu, points in self.history.held.items():
            if clock.get(gpu) and self.pace("busy").get(gpu, 0) >= _BUSY_FROM and span <= points.keys():
                by_model[self.history.cards.get(gpu, {}).get("model")].append(gpu)
        groups = [peers for peers in by_model.values() if len(peers) >= _FEWEST_PEERS]
        self.compared = sum(map(len, groups))
        for peers in groups:
            usual_clock = median(clock[gpu] for gpu in peers)
            if not (slow := [gpu for gpu in peers if clock[gpu] <= _SLOW_UP_TO * usual_clock]):
                continue
            peak, tensor = self.pace("peak_watts"), self.pace("tensor")
            work = {gpu: clock[gpu] * tensor[gpu] for gpu in peers if gpu in tensor}
            usual_cap, usual_peak, usual_work = (
                median([values[gpu] for gpu in peers if gpu in values] or [0])
                for values in (self.pace("cap_watts"), peak, work)
            )
            for gpu in slow:
                signs = {
                    "throttled by heat or a power brake": gpu in self.pace("throttled"),
                    "below the usual power cap": gpu in peak and peak[gpu] < _AT_CAP_FROM * usual_cap,
                    "with no more work to do": gpu in work
                    and work[gpu] < _SAME_WORK_UP_TO * usual_work
                    and usual_peak >= _AT_CAP_FROM * usual_cap,
                }
                if sign := next((sign for sign, shows in signs.items() if shows), None):
                    text = f"ran at {clock[gpu] / usual_clock:.0%} of its peers' clock, {sign}"
                    yield _Clue(gpu, _SIGN, Reason("slow", text, start))

    def odd_ones_out(self, accused: set[Gpu]) -> Iterator[_Clue]:
        """Those that wait are the victims. The culprit went idle, or kept working, while they did."""
        timeline, history = self.timeline, self.history
        idle_since = {gpu: since for gpu in history.idle if (since := timeline.idle_since(gpu)) is not None}
        last_busy = timeline.busy[-1] if timeline.busy else timeline.start
        early = {gpu: since for gpu, since in idle_since.items() if since < last_busy}
        unused = {gpu for gpu, since in early.items() if since == min(history.held[gpu])}
        first = min((since for gpu, since in early.items() if gpu not in unused), default=0)
        differing = self._differing()
        if timeline.wait and not timeline.is_stalled:
            savers = timeline.host_workers
            excuse = (
                f"while {self._some_of(savers)} worked on the host, as in a checkpoint or a compile"
                if savers
                else "which is too short to tell from a checkpoint"
            )
            self.notes.append(
                f"Most GPUs waited for its last {_rounded(timeline.wait_seconds)}, {excuse}. "
                f"Those that did not: {self._some_of(differing)}."
            )
            differing = set()
        elif timeline.is_stalled and not differing and not accused:
            self.notes.append("No GPU differed from those that waited. Suspect the network, or a deadlock.")
        for gpu in differing - early.keys():
            yield _Clue(gpu, _SIGN, Reason("not_waiting", "did not wait as the others did", timeline.wait[0]))
        for gpu in differing & unused:
            yield _Clue(gpu, _HINT, Reason("not_waiting", "was idle from the start", early[gpu]))
        cannot_tell_waiting = not history.waiting
        for gpu in early.keys() - unused:
            is_first = early[gpu] - first <= history.scrape_seconds
            reason = Reason("idle_first", "went idle first" if is_first else "went idle", early[gpu])
            is_left_behind = cannot_tell_waiting and timeline.is_long(last_busy - early[gpu])
            if gpu in differing:
                yield _Clue(gpu, _STRONG if is_first else _SIGN, reason)
            elif is_first and (
                gpu in accused or is_left_behind
            ):  # alone, it may just have finished its share
                yield _Clue(gpu, _HINT, reason)

    def _some_of(self, gpus: Collection[Gpu]) -> str:
        names = [
            f"{gpu.node} GPU {self.history.cards.get(gpu, {}).get('index', gpu.address)}"
            for gpu in sorted(gpus)[:_MOST_NAMED]
        ]
        more = len(gpus) - len(names)
        return ", ".join(names + [f"and {more:,} more"] * (more > 0)) or "none"

    def _differing(self) -> set[Gpu]:
        """Give the GPUs that the job held through most of its last wait, and that mostly did not wait."""
        wait, history = set(self.timeline.wait), self.history
        return {
            gpu
            for gpu, held in history.held.items()
            if (gpu in history.waiting or gpu in history.idle)
            and 2 * len(wait & held.keys())
            > len(wait)
            > 2 * len(wait.intersection(history.waiting.get(gpu, ())))
        }

    def unseen(self) -> Iterator[str]:
        history, timeline, gpus = self.history, self.timeline, self.history.held.keys()
        yield from self.gaps
        if not timeline.is_running and history.times[-1] - timeline.end < AFTERMATH_SECONDS / 2:
            yield "What the probes after the job find: they may not have run yet."
        for what, count in {
            "Waiting, on {} whose readings do not tell it.": len(gpus - history.waiting.keys()),
            "The pace of {}, which had too few busy peers or little work.": len(gpus) - self.compared,
            "The network of {} with no InfiniBand or RoCE port in sight.": len(gpus - history.ports.keys()),
        }.items():
            if count:
                yield what.format(counted(count, "GPU"))
        yield "Switches, storage, the hosts' CPUs and memory, and the job's own code."


def _ranked(clues: Iterable[_Clue], cards: Mapping[Gpu, Mapping[str, str]]) -> Iterator[Suspect]:
    by_gpu = defaultdict(list)
    for clue in sorted(clues, key=lambda clue: (-clue.weight, clue.reason.unix, clue.reason.text)):
        by_gpu[clue.gpu].append(clue)
    alike: dict[tuple[str, tuple[Reason, ...]], list[Card]] = defaultdict(list)
    for gpu in sorted(
        by_gpu,
        key=lambda gpu: (
            -sum(clue.weight for clue in by_gpu[gpu]),
            min(clue.reason.unix for clue in by_gpu[gpu]),
            gpu,
        ),
    ):
        card = cards.get(gpu, {})
        named = [Card(gpu.address, card.get("index"), card.get("serial"))] if gpu.address else []
        alike[gpu.node, tuple(clue.reason for clue in by_gpu[gpu])] += named
    for (node, reasons), gpus in alike.items():
        yield Suspect(node, tuple(gpus), reasons)


def report_on(timeline: Timeline, pace: Pace, warnings: Collection[str]) -> Report:
    """Weigh all the evidence. `warnings` are the server's word that some of it is missing."""
    history, inquiry = timeline.history, _Inquiry(timeline, pace)
    if unread := history.held.keys() - pace("busy").keys() - history.cards.keys():
        inquiry.gaps.append(f"Anything of {counted(len(unread), 'GPU')}, of which no readings are stored.")
    clues = [*inquiry.silent_nodes(), *inquiry.findings(), *inquiry.driver_events(), *inquiry.slow_gpus()]
    clues += inquiry.odd_ones_out({clue.gpu for clue in clues})
    # Asking for the pace may have added some.
    inquiry.gaps += [f"Part of the history, since a reply was partial: {one}" for one in sorted(warnings)]
    if stall := timeline.earlier_stall:
        inquiry.notes.append(
            f"Most GPUs waited for {_rounded(stall[1] - stall[0])}, and then it went on. To see why, add "
            f"--until '{datetime.fromtimestamp(stall[1]):%Y-%m-%d %H:%M:%S}'."
        )
    if history.is_cut_short:
        inquiry.gaps.append("Its start, which lies further back than --since.")
    if history.ran_before_unix:
        inquiry.notes.append("This is the last run of that name. --until chooses an earlier one.")
    return Report(
        nodes=len(inquiry.nodes),
        gpus=len(history.held),
        started_unix=timeline.start,
        ended_unix=None if timeline.is_running else timeline.end,
        stalled_unix=timeline.wait[0] if timeline.is_stalled else None,
        suspects=tuple(_ranked(clues, history.cards)),
        not_proved=sum(history.proved_unix.get(gpu, 0) < timeline.start for gpu in history.held),
        notes=tuple(inquiry.notes),
        unseen=tuple(inquiry.unseen()),
        is_complete=not inquiry.gaps,
    )
