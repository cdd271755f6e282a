"""One partition, or one whole GPU, as something to probe. Pure: times are monotonic, and are passed in."""

import math
import random
from collections import deque
from collections.abc import Hashable, Sequence

from msgspec.structs import replace

from hip_exporter.config.settings import ProbeSettings
from hip_exporter.model.device import Partition
from hip_exporter.model.probe import Level, ProbeResult, Skip
from hip_exporter.model.snapshot import ProbeStatus
from hip_exporter.probing import tally
from hip_exporter.probing.outcome import timed_out_beside_tenant
from hip_exporter.probing.repeats import Attempt, Case, advance, dissenting_checks, has_tested, wrong_checks
from hip_exporter.probing.schedule import Timetable

RECENT_PROBES = 20
_ASKED_APART_SECONDS = 60.0  # however many messages a driver logs


class Target:
    """Knows which probe is due, and what the earlier ones showed."""

    def __init__(self, partition: Partition, now: float) -> None:
        self.partition = partition
        self.status = ProbeStatus(partition.index)
        self.waiting: Case | None = None  # a failure that has not had its repeat
        self.suspect: str | None = None  # a check that is worth a hunt
        self.proofs: Sequence[Attempt] = ()  # what its findings wait for
        self.hunts = 0
        self.timeouts_beside_tenant = 0  # in a row
        # For each of the last probes, whether it hung or crashed and then passed its repeat.
        self.lone_failures: deque[bool] = deque(maxlen=RECENT_PROBES)
        self._timetable = self._timetable_before = Timetable(
            now, chance=random.random(), phase=random.random()
        )
        self._hunt_is_due = False
        self._asked_for = math.inf  # when a probe is wanted ahead of the timetable
        self._last_answered = -math.inf
        self._news: Hashable = None
        self._skip_counted_at = -math.inf

    def due_times(self, settings: ProbeSettings) -> tuple[float, float, float]:
        """When the next probe of each level is due."""
        asked_for = math.inf if settings.when == "never" else self._asked_for
        table = self._timetable
        return (
            min(table.quick_due(settings), asked_for),
            table.standard_due(settings),
            table.deep_due(settings),
        )

    @property
    def awaits_proof(self) -> bool:
        """Whether it is out of service until a probe passes, which any idle GPU may be given."""
        return bool(self._news) and any(proof.level != "deep" for proof in self.proofs)

    @property
    def has_just_been_wrong(self) -> bool:
        first = self.waiting.first if self.waiting else None
        is_wrong = first is not None and bool(wrong_checks(first) or dissenting_checks(first))
        return is_wrong and self._timetable.last_probe == -math.inf

    def ask(self, when: float) -> None:
        """Something is suspicious, so make a probe due, within the rate limit."""
        self._asked_for = min(self._asked_for, max(when, self._last_answered + _ASKED_APART_SECONDS))

    def expect(self, proofs: Sequence[Attempt], *, news: Hashable) -> None:
        """A proof is due at once whenever `news` changes. After that it takes the quick probe's place."""
        if proofs and news and news != self._news:
            self._asked_for = -math.inf
        self.proofs, self._news = proofs, news

    def set_suspect(self, check: str | None) -> None:
        self._hunt_is_due = self._hunt_is_due or bool(check and not self.suspect)
        self.suspect = check

    def next_attempt(
        self, settings: ProbeSettings, permitted: Level, now: float, *, is_in_gap: bool = False
    ) -> Attempt | None:
        """Give the probe to run now, if any. A gap between jobs may be short, so there quick goes first."""
        suspect = self.suspect
        quick_is_due, standard_is_due, deep_is_due = (now >= due for due in self.due_times(settings))
        is_idle = permitted != "quick"  # only an idle GPU with memory to spare is permitted more

        def is_ours(attempt: Attempt) -> bool:
            """A burn-in is for `check` to run again."""
            return attempt.level != "deep" or (permitted == "deep" and not attempt.load_seconds)

        if self.waiting and is_ours(repeat := self.waiting.attempt):
            if not quick_is_due:
                return None
            if is_idle:
                return repeat
            return Attempt("quick", repeat.seed if Attempt("quick").is_as_hard_as(repeat) else None)
        proof = next(filter(is_ours, self.proofs), None)
        if proof and quick_is_due and (is_idle or Attempt("quick").is_as_hard_as(proof)):
            return proof
        if is_in_gap and quick_is_due:
            return Attempt("quick")
        if permitted == "deep" and deep_is_due and self._timetable.last_probe > -math.inf:
            return Attempt("deep")
        if is_idle and standard_is_due:
            return Attempt("standard", hunt=suspect)
        if is_idle and suspect and self._hunt_is_due:
            return Attempt("quick", hunt=suspect)
        return Attempt("quick") if quick_is_due else None

    def attempt_in_turn(self) -> Attempt:
        """Give the probe for a turn beside a tenant. It has new operands, unless it can settle a failure."""
        first = self.waiting.first if self.waiting else None
        if first and first.level == "quick" and (first.turn or not first.hunt):
            return Attempt("quick", first.seed, first.hunt or self.suspect)
        return Attempt("quick", hunt=self.suspect)

    def record(self, result: ProbeResult, now: float) -> Case:
        """Count a probe, whoever ran it, and give the case that it belongs to."""
        self.status = tally.with_result(self.status, result)
        self._timetable_before = self._timetable
        self._timetable = self._timetable.after(result.level or "quick", now, random.random())
        self._hunt_is_due = not result.hunt and (self._hunt_is_due or result.outcome == "wrong_answer")
        self.hunts += bool(result.hunt or (result.turn and self.suspect))
        if (result.started_monotonic or now) >= self._asked_for:
            self._asked_for, self._last_answered = math.inf, now
            if result.outcome == "interrupted":
                self.ask(now)
        before = 0 if has_tested(result) else self.timeouts_beside_tenant
        self.timeouts_beside_tenant = before + timed_out_beside_tenant(result)
        case, self.waiting = advance(self.waiting, result)
        if result.outcome == "pass":
            self.lone_failures.append(case.first.outcome not in ("pass", "wrong_answer", "inconclusive"))
        if case.awaits_repeat:
            self._timetable = replace(self._timetable, last_probe=-math.inf)
        return case

    def keep_due(self) -> None:
        """Let the last probe postpone no other."""
        self._timetable = self._timetable_before

    def note_skip(self, skip: Skip | None, interval_seconds: float, now: float) -> bool:
        """Say why the probe that is due cannot run, and give whether that is news.

        A probe that waits is counted once an interval, however often it is considered.
        """
        before = self.status
        is_new_reason = skip and (before.skip is None or before.skip.reason != skip.reason)
        if skip and (is_new_reason or now - self._skip_counted_at >= interval_seconds):
            self.status, self._skip_counted_at = tally.with_skip(before, skip), now
        elif skip != before.skip:
            self.status = replace(before, skip=skip)
        return self.status is not before

    def start_afresh(self) -> None:
        """Make a probe due now, and forget a failure that waited for its repeat."""
        self.waiting, self.timeouts_beside_tenant = None, 0
        self._timetable = replace(self._timetable, last_probe=-math.inf)

    def forget_results(self) -> None:
        """A GPU that has been away has passed nothing."""
        self.status = tally.counts_only(self.status)
        self.start_afresh()
