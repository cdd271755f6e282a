"""Asks Prometheus what happened to a job's GPUs, in a number of queries that does not grow with the job.

The job is found first, and then each kind of evidence is read on one grid of times. The grid is as fine as
the scrapes near the job's end, and coarser before. Each point looks back over its whole step, so that
nothing brief is missed. Only the exporter's own series are read, so no rule file is needed.
"""

import functools
import json
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby, pairwise, takewhile
from statistics import median
from typing import NamedTuple

from msgspec import Struct

from hip_exporter.config.durations import format_duration
from hip_exporter.errors import UserError
from hip_exporter.jobs.prometheus import Labels, Points, Prometheus

# An epilog, or the daemon's first probe of the freed GPU, has spoken by then.
AFTERMATH_SECONDS = 600
IDLE_BELOW = 0.1
_FINE_SECONDS, _FINE_POINTS, _COARSE_POINTS = 3600, 120, 48
_SEARCH_POINTS, _LEAST_SEARCH_SECONDS = 360, 300  # a finer search would see a new run at each scrape
_USUAL_SCRAPE_SECONDS = 30
_MAX_MATCHER_BYTES = 7000  # a query may hold it twice, and VictoriaMetrics takes 16 KiB

# The idle GPUs whose rank excuses a wait, as in HipJobStalled.
HOST_WORKING = (
    "avg_over_time(hip_gpu_host_working{$nodes}[3m]) >= 0.5 "
    "unless count_over_time(hip_gpu_host_working{$nodes}[1h:1m]) >= 55"
)

# What is read on the grid. $step is a point's window, and $rise one that also holds the sample before it.
# Series that agree in `_IDENTITY` are merged here, since that would double the server's work.
_HELD = "last_over_time($held[$step])"
_WHILE_HELD = {
    "waiting": "last_over_time(hip_gpu_waiting{$nodes}[$step])",
    "idle": f"last_over_time(hip_gpu_busy_ratio{{$nodes}}[$step]) < {IDLE_BELOW}",
    "host_working": HOST_WORKING,
}
_WITH_AFTERMATH = {
    "answering": "min by (instance) (min_over_time(up{$nodes}[$step]))",
    "findings": 'last_over_time(hip_gpu_health_finding{$nodes, drill=""}[$step])',
    "failed": "max_over_time(hip_gpu_health_finding_failed{$nodes}[$step]) == 1",
}
_COUNTERS = {"code": "hip_gpu_xid_errors_total", "kind": "hip_gpu_driver_events_total"}
_IDENTITY = ("instance", "gpu", "rule", *_COUNTERS)
# What is read once, over the whole job.
_FACTS = {
    "cards": "group by (instance, gpu, index, serial, model) (last_over_time(hip_gpu_info{$nodes}[$span]))",
    "ports": "group by (instance, gpu, nic, port) (last_over_time(hip_gpu_nic_info{$nodes}[$span]))",
    "risen": " or ".join(
        f"group by (instance) (increase({name}{{$nodes}}[$span]) > 0)" for name in _COUNTERS.values()
    ),
}
# What is read over the job's last work, if it is needed.
_PACE = {
    "busy": "avg_over_time(hip_gpu_busy_ratio{$nodes}[$span])",
    "clock": 'avg_over_time(hip_gpu_clock_hertz{$nodes, domain="core"}[$span])',
    "peak_watts": "max_over_time(hip_gpu_power_watts{$nodes}[$span])",
    "cap_watts": "last_over_time(hip_gpu_power_cap_watts{$nodes}[$span])",
    "tensor": 'avg_over_time(hip_gpu_activity_ratio{$nodes, resource="tensor"}[$span])',
    "throttled": 'rate(hip_gpu_throttled_seconds_total{$nodes, cause=~"thermal.*|external"}[$span]) > 0.5 or '
    'avg_over_time(hip_gpu_throttled{$nodes, cause=~"thermal|external"}[$span]) > 0.5',
}


class Gpu(NamedTuple):
    node: str
    address: str


Pace = Callable[[str], Mapping[Gpu, float]]


class Job(Struct, frozen=True):
    """What to look for: a Slurm job's ID, or NAMESPACE/PATTERN."""

    name: str
    labels: Mapping[str, str] = {}  # that its targets have, such as their cluster

    @property
    def matchers(self) -> list[str]:
        return [f"{label}={json.dumps(value, ensure_ascii=False)}" for label, value in self.labels.items()]

    def selector(self) -> str:
        namespace, slash, pods = self.name.partition("/")
        pattern = "".join({"*": ".*", "?": ".", ".": "[.]"}.get(letter, letter) for letter in pods)
        chosen = [f"namespace={json.dumps(namespace)}", f"pod=~{json.dumps(pattern)}"]
        own = chosen if slash else [f"job_id={json.dumps(self.name)}"]
        return f"hip_gpu_{'pod' if slash else 'slurm_job'}_info{{{', '.join(own + self.matchers)}}}"


class History(Struct, frozen=True):
    """A job's evidence. Each `Points` has an entry at those of `times` at which its thing was so."""

    times: Sequence[float]  # from just before the job until its aftermath, or the present
    scrape_seconds: float
    held: Mapping[Gpu, Points]
    answering: Mapping[str, Points] = {}  # by node: 0 if a scrape failed, and 1 if none did
    waiting: Mapping[Gpu, Points] = {}  # of each GPU whose readings tell it
    idle: Mapping[Gpu, Points] = {}
    host_working: Mapping[Gpu, Points] = {}
    findings: Mapping[tuple[Gpu, str], Points] = {}  # by rule
    failed: Mapping[tuple[Gpu, str], Points] = {}  # those that failed their GPU
    events: Mapping[tuple[Gpu, str], Points] = {}  # an Xid's code or an amdgpu event's kind, when it rose
    cards: Mapping[Gpu, Labels] = {}
    ports: Mapping[Gpu, Sequence[str]] = {}
    proved_unix: Mapping[Gpu, float] = {}
    ran_before_unix: float | None = None  # when an earlier run of the same name was last seen
    is_cut_short: bool = False  # it already ran when the search began


class _Run(NamedTuple):
    start: int
    end: int
    nodes: frozenset[str]
    targets: frozenset[str]  # their label `job`
    ran_before_unix: float | None
    is_cut_short: bool


def _gpu(labels: Labels) -> Gpu:
    return Gpu(labels.get("instance", ""), labels.get("gpu", ""))


def _grid(start: float, end: float, step: float) -> range:
    """Give times that cover a span. They are multiples of their step, as a caching proxy would make them."""
    whole = max(1, math.ceil(step))
    return range(math.floor(start / whole) * whole, math.ceil(end / whole) * whole + 1, whole)


def _up_to(grids: Iterable[range], unix: float) -> list[range]:
    cut = (range(grid.start, min(grid.stop, math.floor(unix) + 1), grid.step) for grid in grids)
    return [grid for grid in cut if grid]


def _shared_start(names: Iterable[str]) -> str:
    columns = map(set, zip(*names, strict=False))
    return "".join(letter for (letter,) in takewhile(lambda letters: len(letters) == 1, columns))


def _pattern(names: Sequence[str]) -> str:
    """Match just these sorted names. What they share is written once, so that hundreds fit in a query."""
    head = _shared_start(names)
    tail = _shared_start(name[len(head) :][::-1] for name in names)[::-1]
    middles = sorted(name[len(head) : len(name) - len(tail)] for name in names)
    choices = "|".join(
        _pattern([*alike]) for _, alike in groupby(middles, lambda name: name[:1]) if names[1:]
    )
    head, tail = (re.sub(r"([\\.+*?()|\[\]{}^$])", r"\\\1", text) for text in (head, tail))
    return f"{head}({choices}){tail}" if choices else head


def any_of(label: str, values: Iterable[str]) -> str:
    return f"{label}=~{json.dumps(_pattern(sorted(set(values))), ensure_ascii=False)}"


def _fill(query: str, **parts: str | float) -> str:
    """Put each part in for its $name. A number is a window, in seconds."""
    texts = {
        name: part if isinstance(part, str) else f"{math.ceil(part * 1000)}ms" for name, part in parts.items()
    }
    return re.sub(r"\$(\w+)", lambda name: texts[name[1]], query)


class Reader:
    """Reads the last run of one job that the server saw within `since_seconds` before `until_unix`."""

    def __init__(self, server: Prometheus, job: Job, since_seconds: float, until_unix: float | None) -> None:
        self._server, self._job = server, job
        self._now = self._present()
        self._until = min(until_unix or self._now, self._now)
        self._run = self._find(since_seconds)

    def _present(self) -> float:
        """Go by the server's clock, which ours may not agree with."""
        for _, points in self._server.at("vector(time())"):
            if points and math.isfinite(now := max(points.values())):
                return now
        raise UserError(f"{self._server.url} does not answer as Prometheus does: it tells no time")

    def _seen(self, by: str, times: range) -> list[tuple[Labels, Points]]:
        query = f"count by ({by}) (last_over_time({self._job.selector()}[{times.step}s]))"
        return self._server.over(query, times)

    def _find(self, since_seconds: float) -> _Run:
        step = max(since_seconds / _SEARCH_POINTS, _LEAST_SEARCH_SECONDS)
        search = _grid(self._until - since_seconds, self._until, step)
        series = self._seen("instance, job, cluster", search)
        times = sorted({when for _, points in series for when in points})
        if not times:
            partly = "".join(f" Its reply was partial: {warning}." for warning in self._server.warnings)
            raise UserError(
                f"{self._server.url} shows no GPU held by {self._job.name} within "
                f"{format_duration(since_seconds)}, so nothing is known of it.{partly} Check --since "
                "and --until, that the name is Slurm's JobIDRaw or NAMESPACE/PATTERN, and that the exporters "
                "name their jobs (docs/jobs.md)"
            )
        if len(clusters := {labels.get("cluster", "") for labels, _ in series}) > 1:
            raise UserError(
                f"that job is in the clusters {sorted(clusters)}; choose with --label cluster=NAME"
            )
        gaps = [pair for pair in pairwise(times) if pair[1] - pair[0] > search.step]
        ran_before, first = gaps[-1] if gaps else (None, times[0])
        start, end = (
            pick((when for _, points in self._seen("job", closer) for when in points), default=edge)
            for pick, edge in ((min, first), (max, times[-1]))
            for closer in [_grid(edge - search.step, edge, search.step / _FINE_POINTS)]
        )
        ours = [labels for labels, points in series if max(points, default=0) >= first]
        nodes, targets = (frozenset(labels.get(name, "") for labels in ours) for name in ("instance", "job"))
        slack = math.ceil(search.step / _FINE_POINTS)
        start, end = int(min(start, self._until)) - slack, int(min(end, self._until))
        return _Run(start, end, nodes, targets, ran_before, is_cut_short=first == search[0])

    def _matchers(self, nodes: Iterable[str]) -> str:
        """Select these nodes, or every node where they are too many to name."""
        named = any_of("instance", nodes)
        fitting = [named] if len(named.encode()) <= _MAX_MATCHER_BYTES else []
        return ", ".join([any_of("job", self._run.targets), *self._job.matchers, *fitting])

    def _scrape_seconds(self) -> float:
        query = f"up{{{self._matchers([min(self._run.nodes)])}}}[1h]"
        series = self._server.at(query, self._run.start + 600)
        gaps = [later - earlier for _, points in series for earlier, later in pairwise(points)]
        return median(gaps) if gaps else _USUAL_SCRAPE_SECONDS

    def _grids(self, scrape: float) -> list[range]:
        start, end = self._run.start - 2 * scrape, self._run.end
        fine_start = max(start, end - _FINE_SECONDS)
        step = max(round(scrape), (end - fine_start) / _FINE_POINTS)
        fine = _grid(fine_start, end + AFTERMATH_SECONDS, step)
        if start == fine_start:
            return [fine]
        coarse = _grid(start, fine.start, max(step, (fine.start - start) / _COARSE_POINTS))
        # The last coarse point is put where the fine grid begins, so that they meet exactly.
        return [coarse[:-1], range(fine.start, fine.start + 1, coarse.step), fine[1:]]

    def _timeline(
        self, query: str, grids: Sequence[range], scrape: float, nodes: str
    ) -> list[tuple[Labels, Points]]:
        merged: dict[tuple[tuple[str, str], ...], Points] = {}
        for times in grids:
            windows = {"step": times.step + scrape / 4, "rise": times.step + scrape * 5 / 4}
            filled = _fill(query, held=self._job.selector(), nodes=nodes, **windows)
            for labels, points in self._server.over(filled, times):
                key = tuple((name, labels[name]) for name in _IDENTITY if name in labels)
                merged[key] = {**merged[key], **points} if key in merged else points
        return [(dict(key), points) for key, points in merged.items()]

    def _holds(self, grids: Sequence[range], scrape: float) -> tuple[dict[Gpu, Points], Sequence[range]]:
        """Give when the job held each GPU, and the times to read. One that ran on is judged as it was."""
        series = self._timeline(_HELD, _up_to(grids, self._until), scrape, "")
        if not (held := {_gpu(labels): points for labels, points in series if points}):
            raise UserError(f"{self._server.url} has too few samples of {self._job.name} by that time")
        last = max(grid[-1] for grid in _up_to(grids, self._until))
        return held, _up_to(grids, last) if any(last in points for points in held.values()) else grids

    def history(self) -> History:
        scrape, nodes = self._scrape_seconds(), self._matchers(self._run.nodes)
        held, grids = self._holds(_up_to(self._grids(scrape), self._now), scrape)
        times = [when for grid in grids for when in grid]
        while_held = _up_to(grids, max(map(max, held.values())))
        lines = {name: self._timeline(one, while_held, scrape, nodes) for name, one in _WHILE_HELD.items()}
        lines |= {name: self._timeline(one, grids, scrape, nodes) for name, one in _WITH_AFTERMATH.items()}
        whole = functools.partial(_fill, nodes=nodes, span=times[-1] - times[0] + scrape)
        facts = {name: self._server.at(whole(query), times[-1]) for name, query in _FACTS.items()}
        # A node may have gone since, so this looks both at the job's aftermath and at the present.
        proof = (
            f"max by (instance, gpu) (max_over_time(hip_gpu_last_proved_timestamp_seconds{{{nodes}}}[15m]))"
        )
        proofs = [series for when in (times[-1], self._now) for series in self._server.at(proof, when)]
        ports = defaultdict(list)
        for labels, _ in facts["ports"]:
            ports[_gpu(labels)].append(f"{labels.get('nic')} port {labels.get('port')}")

        def by_gpu(name: str) -> dict[Gpu, Points]:
            return {gpu: points for labels, points in lines[name] if (gpu := _gpu(labels)) in held}

        def by_rule(name: str) -> dict[tuple[Gpu, str], Points]:
            return {(_gpu(labels), labels.get("rule", "")): points for labels, points in lines[name]}

        risen = self._matchers(labels.get("instance", "") for labels, _ in facts["risen"])
        return History(
            times,
            scrape,
            held,
            answering={labels.get("instance", ""): points for labels, points in lines["answering"]},
            waiting={
                gpu: {when: waits for when, waits in points.items() if waits}
                for gpu, points in by_gpu("waiting").items()
            },
            idle=by_gpu("idle"),
            host_working=by_gpu("host_working"),
            findings=by_rule("findings"),
            failed=by_rule("failed"),
            events=self._events(grids, scrape, risen),
            # A card that has gone has no index, so its earlier series is preferred.
            cards={_gpu(labels): labels for labels, _ in sorted(facts["cards"], key=lambda one: len(one[0]))},
            ports=ports,
            proved_unix=_values(proofs),
            ran_before_unix=self._run.ran_before_unix,
            is_cut_short=self._run.is_cut_short,
        )

    def _events(self, grids: Sequence[range], scrape: float, nodes: str) -> dict[tuple[Gpu, str], Points]:
        """Give the times at which each counter rose."""
        return {
            (_gpu(labels), labels.get(label, "")): points
            for label, name in _COUNTERS.items()
            for labels, points in self._timeline(
                f"increase({name}{{$nodes}}[$rise]) > 0", grids, scrape, nodes
            )
        }

    def pace(self, start_unix: float, end_unix: float) -> Pace:
        """Give how each GPU ran between two times. Each name of `_PACE` is read when first asked for."""
        nodes, span = self._matchers(self._run.nodes), max(1.0, end_unix - start_unix)
        return functools.cache(
            lambda name: _values(self._server.at(_fill(_PACE[name], nodes=nodes, span=span), end_unix))
        )


def _values(series: Iterable[tuple[Labels, Points]]) -> dict[Gpu, float]:
    return {_gpu(labels): value for labels, points in series for value in points.values()}
