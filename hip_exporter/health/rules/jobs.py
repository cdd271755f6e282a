"""What the faults of tenants' jobs say of a card."""

import re
from collections import Counter

from hip_exporter.health.record import RECURRENCE_SECONDS, Card, JobFault
from hip_exporter.health.rules.rule import CANNOT_TELL, Alert, Answers, Observation, RuleEntry, holds_if

_SEVERAL = 3  # ours
# The kernel knows a process by the name of its interpreter or its thread, which many programs share.
_NAMES_NO_PROGRAM = re.compile(r"python[\d.]*|pt_\w+|cuda-EvtHandlr|julia|java|node")


def program_of(fault: JobFault) -> str | None:
    """The best name for the code that faulted."""
    is_telling = fault.program and not _NAMES_NO_PROGRAM.fullmatch(fault.program)
    return fault.program if is_telling else fault.job or fault.program


def crashing_jobs(seen: Observation) -> Answers:
    """A fault that follows its program to another card is the program's. So is all that one job does."""
    if not seen.card.job_faults:
        return CANNOT_TELL
    faults = _recent(seen.card, seen.now_unix)
    others = [{program_of(one) for one in _recent(sibling.card, seen.now_unix)} for sibling in seen.siblings]
    elsewhere = set[str | None]().union(*others)
    own = [one for one in faults if program_of(one) not in {None, *elsewhere}]
    programs = dict.fromkeys(map(program_of, own))
    count = min(len(programs), len({one.job or one.unix for one in own}))
    usual = max((len(theirs - set(map(program_of, faults))) for theirs in others), default=count)
    told = (
        f"{count} different jobs have faulted on this GPU within {RECURRENCE_SECONDS // 86400} days, and on "
        f"no other of the node: {', '.join(map(str, list(programs)[-5:]))}."
    )
    return {"jobs": holds_if(count >= _SEVERAL * max(usual, 1), told)}


CRASHING_JOBS = RuleEntry(
    "crashing_jobs",
    "degraded",
    title="Different jobs crash on it",
    starts="Three different jobs fault on one card within 7 days, three times as many as on any sibling.",
    until="fewer than three fall within 7 days",
    advice="The card is the likely cause. Run `hip-exporter check --level deep` between jobs.",
    test=crashing_jobs,
    alert=Alert(
        "HipGpuCrashingJobs",
        "Different jobs keep faulting on {gpu}, and not on the GPUs beside it.",
        runbook="""
            Several different jobs have died on this card of a fault that is usually a program's own, such as
            an illegal memory access. None of them has faulted on another GPU of the node, so the card is the
            likely cause. The exporter hunts for a wrong answer whenever the card is idle.

            1. Run `hip-exporter report ADDRESS`. It lists the faults and the jobs.
            2. Between jobs, run `hip-exporter check --duration 30m --gpu ADDRESS`.
            3. If more jobs die on it, replace the card even though that passes.
        """,
    ),
)


def about_one_program(card: Card, now_unix: float) -> str | None:
    """A note for a card whose tenants' faults keep coming from the same code."""
    for program, count in Counter(map(program_of, _recent(card, now_unix))).most_common(1):
        if program and count >= _SEVERAL:
            return f"{count} recent faults follow one program, {program}. Suspect it, and not the card."
    return None


def _recent(card: Card, now_unix: float) -> list[JobFault]:
    since = max(now_unix - RECURRENCE_SECONDS, card.cleared_unix.get("crashing_jobs", 0))
    return [fault for fault in card.job_faults if fault.unix > since]
