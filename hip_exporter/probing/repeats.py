"""Decides when a probe is repeated, and what a probe and its repeat mean.

It is a pure state machine, which the daemon and `check` both drive. Its state is the Case that waits for
a repeat, or None.
"""

from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

from hip_exporter.model.probe import CheckResult, FailureReason, Level, ProbeResult

Meaning = Literal["wrong_answer", "mismatch", "scattered", "inconclusive", "hang", "crash"]


class Attempt(Struct, frozen=True):
    """A probe to run."""

    level: Level
    seed: int | None = None  # None for a new one
    hunt: str | None = None  # a check to run again and again
    load_seconds: float | None = None  # how long `sustained` lasts, if not for its usual time


class Case(Struct, frozen=True):
    """A probe, and its repeat if it failed and has had one."""

    first: ProbeResult
    repeat: ProbeResult | None = None

    @property
    def awaits_repeat(self) -> bool:
        return self.repeat is None and has_failed(self.first)

    @property
    def attempt(self) -> Attempt:
        """What runs the first probe again."""
        return Attempt(self.first.level or "quick", self.first.seed, self.first.hunt, self.first.load_seconds)


def has_failed(result: ProbeResult) -> bool:
    return result.outcome in get_args(FailureReason)


def has_tested(result: ProbeResult) -> bool:
    return result.outcome == "pass" or has_failed(result)


def wrong_checks(result: ProbeResult) -> list[CheckResult]:
    return [check for check in result.checks if check.status == "wrong_answer"]


def advance(waiting: Case | None, result: ProbeResult) -> tuple[Case, Case | None]:
    """Take in a result. Give the case that it belongs to, and the case that now waits for a repeat."""
    if waiting and _settles(waiting.first, result):
        return replace(waiting, repeat=result), None
    case = Case(result)
    return case, case if case.awaits_repeat else waiting


def _settles(first: ProbeResult, second: ProbeResult) -> bool:
    """A wrong answer after a hang or a crash is news, and needs a repeat of its own."""
    if not has_tested(second) or second.level != first.level:
        return False
    if first.outcome == "wrong_answer":
        return second.seed == first.seed
    return second.outcome != "wrong_answer"


def meanings(case: Case) -> list[Meaning]:
    """Say what the newest result of a case shows.

    One hang or crash shows nothing: about one context creation in a thousand fails for no reason.
    """
    first, repeat = case.first, case.repeat
    if repeat is None:
        if first.outcome == "wrong_answer":
            return ["mismatch"]
        blames_nobody = any(check.status == "inconclusive" for check in first.checks)
        return ["inconclusive"] if blames_nobody and not has_failed(first) else []
    if repeat.outcome == "wrong_answer":
        return [_meaning_of_two_wrong_answers(first, repeat)]
    if has_failed(repeat):
        return ["hang" if repeat.outcome == "timeout" else "crash"]
    return []


def _meaning_of_two_wrong_answers(first: ProbeResult, repeat: ProbeResult) -> Meaning:
    """The host's reference is proof wherever it is contradicted. A vote must blame the same unit twice."""
    before, after = wrong_checks(first), wrong_checks(repeat)
    units = {unit for check in before for unit in check.bad_units}
    if any(unit in units for check in after for unit in check.bad_units):
        return "wrong_answer"
    by_vote = [bool(checks) and all(check.voted for check in checks) for checks in (before, after)]
    return "scattered" if all(by_vote) else "mismatch" if any(by_vote) else "wrong_answer"
