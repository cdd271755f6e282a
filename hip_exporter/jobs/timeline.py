"""Reads from a job's history how it went: when it ran, when it last worked, and whether it stalled."""

from collections import Counter
from collections.abc import Mapping
from itertools import groupby

from hip_exporter.jobs.history import Gpu, History
from hip_exporter.jobs.prometheus import Points

# A checkpoint or a compile makes ranks wait too. One that is longer than this shows on its host.
STALL_SECONDS = 360
_STALL_SHARE = 0.25  # of a job too short for that
_UNEXCUSED_SECONDS = 120  # the `for` of HipJobStalled
_TEARDOWN_POINTS = 2  # a killed job's GPUs pass from waiting to idle through what reads as work
_PACE_SECONDS = 1800


class Timeline:
    """What most of a job's GPUs did at each time."""

    def __init__(self, history: History) -> None:
        self.history = history
        held = Counter(when for points in history.held.values() for when in points)
        waiting, idle = self._count(history.waiting), self._count(history.idle)
        self.times = sorted(held)
        self.start, self.end = self.times[0], self.times[-1]
        self.is_running = self.end >= history.times[-1]
        self.busy = [when for when in self.times if 2 * idle[when] <= held[when]]
        working = [when for when in self.times if 2 * (idle[when] + waiting[when]) < held[when]]
        # As in HipJobStalled, half is enough where some are idle, as when one of two nodes is.
        waits = [when for when in self.times if 2 * waiting[when] + bool(idle[when]) > held[when] > 1]
        self._waits = set(waits)
        if waits and sum(when > waits[-1] for when in working) <= _TEARDOWN_POINTS:
            working = [when for when in working if when < waits[-1]]
        else:
            waits = []  # it went on afterwards
        self.last_work = working[-1] if working else self.start
        self.wait = [when for when in waits if when >= self.last_work]  # the one that it ended in
        self.wait_seconds = self.wait[-1] - self.wait[0] if self.wait else 0.0
        self.is_stalled = self._has_stalled()

    def _has_stalled(self) -> bool:
        """Whether its last wait grew long at a time when no rank's work on the host excused it."""
        excused = self._count(self.history.host_working)
        runs = ([*times] for is_excused, times in groupby(self.wait, excused.__contains__) if not is_excused)
        lasting = (run for run in runs if run[0] == self.wait[0] or run[-1] - run[0] >= _UNEXCUSED_SECONDS)
        return any(self.is_long(run[-1] - self.wait[0]) for run in lasting)

    @property
    def host_workers(self) -> list[Gpu]:
        """The GPUs whose ranks worked on the host during its last wait."""
        held, working, wait = self.history.held, self.history.host_working, set(self.wait)
        return [gpu for gpu, points in working.items() if wait.intersection(points, held[gpu])]

    def _count(self, states: Mapping[Gpu, Points]) -> Counter[float]:
        held = self.history.held
        return Counter(when for gpu, points in states.items() for when in points if when in held[gpu])

    def is_long(self, seconds: float) -> bool:
        """Whether a wait outlasts what a checkpoint would explain."""
        least = min(STALL_SECONDS, _STALL_SHARE * (self.end - self.start))
        return seconds >= max(least, 2 * self.history.scrape_seconds)

    @property
    def earlier_stall(self) -> tuple[float, float] | None:
        """The start and end of the last long wait that it went on from, as it does when it is restarted."""
        earlier = (when for when in self.times if when < self.last_work)
        waits = [[*times] for waited, times in groupby(earlier, self._waits.__contains__) if waited]
        return next(((one[0], one[-1]) for one in reversed(waits) if self.is_long(one[-1] - one[0])), None)

    @property
    def last_work_span(self) -> tuple[float, float]:
        """The time over which to compare its GPUs' pace, which leaves out its start-up."""
        end = max(self.start, self.last_work - self.history.scrape_seconds)
        return max((self.start + end) / 2, end - _PACE_SECONDS), end

    def idle_since(self, gpu: Gpu) -> float | None:
        """When a GPU began the idleness in which it met the job's last wait, or else its end."""
        since, idle, end = None, self.history.idle.get(gpu, {}), self.wait[-1] if self.wait else self.end
        for when in sorted((when for when in self.history.held[gpu] if when <= end), reverse=True):
            if when not in idle:
                break
            since = when
        return since
