"""Decides when a probe is repeated, and what a probe and its repeat mean.

It is a pure state machine, which the daemon and `check` both drive. Its state is the Case that waits for
a repeat, or None.
"""

import math
from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

from hip_exporter.model.checks import OPERAND_SEED_BITS
from hip_exporter.model.probe import CheckResult, FailureReason, Level, ProbeResult

Meaning = Literal["wrong_answer", "mismatch", "scattered", "dissent", "inconclusive", "hang", "crash"]


class Attempt(Struct, frozen=True):
    """A probe to run."""

    level: Level
    seed: int | None = None  # None for a new one
    hunt: str | None = None  # a check to run again and again
    load_seconds: float | None = None  # how long `sustained` lasts, if not for its usual time

    def is_as_hard_as(self, other: "Attempt") -> bool:
        levels = get_args(Level)
        hunted = (None, self.hunt, "sustained" if self.level == "deep" else None)
        return (
            levels.index(self.level) >= levels.index(other.level)
            and other.hunt in hunted
            and (self.load_seconds or 0) >= (other.load_seconds or 0)
        )

    @property
    def in_words(self) -> str:
        hunt = f" that hunts in the {self.hunt} check" if self.hunt else ""
        load = f" with {self.load_seconds:.0f} s of load" if self.load_seconds else ""
        return f"a {self.level} probe{hunt}{load}"


class Case(Struct, frozen=True):
    """A probe, and its repeat if it failed and has had one."""

    first: ProbeResult
    repeat: ProbeResult | None = None

    @property
    def awaits_repeat(self) -> bool:
        return self.repeat is None and (has_failed(self.first) or bool(dissenting_checks(self.first)))

    @property
    def attempt(self) -> Attempt:
        """What runs the first probe again."""
        return attempt_of(self.first)


def attempt_of(result: ProbeResult) -> Attempt:
    """A generated program that hung or crashed may be at fault itself, so program 0 takes its place."""
    has_stopped_in_program = result.stage == "mixed" and result.outcome in (
        "runtime_error",
        "timeout",
        "crash",
    )
    seed = result.seed % (1 << OPERAND_SEED_BITS) if has_stopped_in_program else result.seed
    return Attempt(result.level or "quick", seed, result.hunt, result.load_seconds)


def has_failed(result: ProbeResult) -> bool:
    return result.outcome in get_args(FailureReason)


def has_tested(result: ProbeResult) -> bool:
    return result.outcome == "pass" or has_failed(result)


def wrong_checks(result: ProbeResult) -> list[CheckResult]:
    return [check for check in result.checks if check.status == "wrong_answer"]


def dissenting_checks(result: ProbeResult) -> list[CheckResult]:
    """Those in which too many units dissent to blame them yet. All units wrong alike are no dissent."""
    seen = len(result.coverage.seen) if result.coverage else math.inf
    doubtful = (check for check in result.checks if check.status == "inconclusive" and check.bad_units)
    return [check for check in doubtful if check.voted or len(check.bad_units) < seen]


def advance(waiting: Case | None, result: ProbeResult) -> tuple[Case, Case | None]:
    """Take in a result. Give the case that it belongs to, and the case that now waits for a repeat."""
    if waiting and _settles(waiting.first, result):
        return replace(waiting, repeat=result), None
    case = Case(result)
    return case, case if case.awaits_repeat else waiting


def _settles(first: ProbeResult, second: ProbeResult) -> bool:
    """A repeat is as hard as the first. A wrong answer after anything else is news, and needs its own."""
    is_wrong = second.outcome == "wrong_answer"
    is_as_hard = (first.turn and second.turn) or attempt_of(second).is_as_hard_as(attempt_of(first))
    if second.level != first.level or not is_as_hard:
        return False
    if first.outcome == "wrong_answer":
        return second.seed == first.seed and (has_tested(second) or bool(dissenting_checks(second)))
    if has_failed(first):
        return has_tested(second) and not is_wrong
    return second.seed == first.seed and not has_failed(second) and bool(second.checks or has_tested(second))


def meanings(case: Case) -> list[Meaning]:
    """Say what the newest result of a case shows.

    One hang or crash shows nothing: about one context creation in a thousand fails for no reason.
    """
    first, repeat = case.first, case.repeat
    newest = repeat or first
    if not has_failed(newest):
        if dissenting_checks(newest):
            return ["dissent"]
        return ["inconclusive"] if any(check.status == "inconclusive" for check in newest.checks) else []
    if repeat is None:
        return ["mismatch"] if first.outcome == "wrong_answer" else []
    if repeat.outcome == "wrong_answer":
        return [_meaning_of_two_wrong_answers(first, repeat)]
    return ["hang" if repeat.outcome == "timeout" else "crash"]


def _meaning_of_two_wrong_answers(first: ProbeResult, repeat: ProbeResult) -> Meaning:
    """The host's reference is proof wherever it is contradicted. A vote must blame the same unit twice."""
    before, after = wrong_checks(first), wrong_checks(repeat)
    units = {unit for check in before for unit in check.bad_units}
    if any(unit in units for check in after for unit in check.bad_units):
        return "wrong_answer"
    by_vote = [bool(checks) and all(check.voted for check in checks) for checks in (before, after)]
    return "scattered" if all(by_vote) else "mismatch" if any(by_vote) else "wrong_answer"
