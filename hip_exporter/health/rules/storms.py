"""Counters that rise too fast, and faults that keep coming back."""

from collections.abc import Mapping
from typing import NamedTuple

from hip_exporter.health.record import RECURRENCE_SECONDS, Card, Episode
from hip_exporter.health.rules.jobs import program_of
from hip_exporter.health.rules.links import name_link
from hip_exporter.health.rules.rule import Alert, Answers, Observation, RuleEntry, holds_if
from hip_exporter.health.trends import WINDOW_SECONDS, Source
from hip_exporter.probing.target import RECENT_PROBES

_QUIET_WORK = "the GPU has worked for an hour with few errors"
_MINUTES = round(WINDOW_SECONDS / 60)
_QUIET_WORK_SECONDS = 3600.0  # ours
_MOST_BIT_ERROR_RATIO = 1e-12  # DCGM's, for NVLink 5 after error correction
_RECURRENCES = 3  # ours
_BLAME_SECONDS = 90.0  # from a job's first fault to the reset that it leads to
_NOT_THE_CARDS = ("driver_not_bound", "fabric_down", "cannot_start")


class _Limit(NamedTuple):
    errors: int  # within the window
    what: str


_NVLINK_ERRORS = 100 * round(WINDOW_SECONDS)  # DCGM fails a link at 100 CRC errors a second
_LINK_LIMITS = {
    "crc": _Limit(_NVLINK_ERRORS, "CRC errors"),
    "replay": _Limit(_NVLINK_ERRORS, "replays"),
    "symbol": _Limit(1, "symbol errors"),  # DCGM flags the first: error correction failed to mend it
    "integrity": _Limit(1, "integrity errors"),
    "recovery": _Limit(3, "recoveries"),  # ours
    "flap": _Limit(3, "drops"),  # ours
    "ended_job": _Limit(1, "channels of a job ended by NVLink errors"),  # ours
    "pcie_replay": _Limit(31 * _MINUTES, "replays"),  # DCGM warns above 31 a minute, at x16 and generation 5
    "pcie_fatal": _Limit(1, "fatal errors"),
}
_CORRECTED_LIMITS = {
    "corrected": _Limit(1000, "corrected errors"),  # ours: no vendor gives a limit
    "xid_92": _Limit(1, "Xid 92, the driver's word for a high rate of corrected errors,"),
}


def link_errors(seen: Observation) -> Answers:
    answers = _storms(seen, "link_errors", _LINK_LIMITS)
    for link in seen.reading.links.each:
        if (ratio := link.bit_error_ratio) is not None:
            is_bad = ratio > _MOST_BIT_ERROR_RATIO
            told = is_bad and f"{name_link(seen, link.index)} last read a bit error ratio of {ratio:.1g}."
            answers[f"ratio {link.index}"] = told or None
    return answers


LINK_ERRORS = RuleEntry(
    "link_errors",
    "degraded",
    title="Link errors",
    starts="A link's errors pass their limit, or it flaps.",
    until=_QUIET_WORK,
    advice="Reseat the card, bridge or cable at each end of the link.",
    test=link_errors,
    alert=Alert(
        "HipGpuLinkErrors",
        "A link of {gpu} has many errors, or keeps dropping.",
        runbook="""
            An NVLink, XGMI or PCIe link has far more errors than a sound one, or keeps going down and
            coming back. Jobs that use several GPUs slow down, and may fail.

            1. Run `hip-exporter status`. It names the link, and what is at its far end if that is known.
            2. The fault may be at either end, so see whether that GPU or switch has errors too.
            3. Reset all of the node's GPUs together.
            4. If the errors return, reseat the card, its riser or its bridge.
        """,
    ),
)


def corrected_errors(seen: Observation) -> Answers:
    return _storms(seen, "corrected_errors", _CORRECTED_LIMITS)


CORRECTED_ERRORS = RuleEntry(
    "corrected_errors",
    "degraded",
    title="Storm of corrected errors",
    starts="Corrected errors pass their limit, or the driver logs Xid 92.",
    until=_QUIET_WORK,
    advice="No result is wrong yet. Run `hip-exporter check --level deep`, and plan to replace the card.",
    test=corrected_errors,
    alert=Alert(
        "HipGpuCorrectedErrors",
        "{gpu} has a storm of corrected errors.",
        runbook="""
            ECC is correcting errors far faster than it does on a sound card. No data has been lost yet. But
            the GPU may slow down, and uncorrectable errors often follow.
            `hip_gpu_ecc_corrected_errors_total` shows which block has the errors.

            Reset the GPU between jobs, which takes bad memory out of use. Then run
            `hip-exporter check --level deep --gpu ADDRESS`. Replace the card if the errors return.
        """,
    ),
)


def driver_errors(seen: Observation) -> Answers:
    """A job that is stuck may keep the probe away that would decide."""
    if seen.trends.rises[Source("persistent")]:
        return {"log": "The driver has logged timeouts or grave errors of this GPU for minutes on end."}
    episode, proved_unix = seen.card.episode("driver_errors"), seen.card.last_proved_unix or 0
    has_passed = episode is not None and proved_unix > episode.last_seen_unix
    has_worked = seen.has_reading and seen.work_since("driver_errors") >= _QUIET_WORK_SECONDS
    return {"log": None} if has_passed or has_worked else {}


DRIVER_ERRORS = RuleEntry(
    "driver_errors",
    "degraded",
    title="The driver keeps complaining",
    starts="The driver logs timeouts or grave errors of one GPU for 2 minutes, and does not recover it.",
    until="they have stopped for 10 minutes, and a probe has passed or the GPU has worked for an hour",
    advice="The GPU may be hung. See dmesg, and end a job that is stuck on it, so that a probe can run.",
    test=driver_errors,
    alert=Alert(
        "HipGpuDriverErrors",
        "The driver keeps logging errors of {gpu}.",
        runbook="""
            The driver has logged timeouts or other grave errors of this GPU for minutes on end. It has
            neither reset the GPU nor given up on it. A job on it is probably stuck.

            1. Run `hip-exporter report ADDRESS`, which shows the messages and the job.
            2. End the job if it makes no progress. A probe then runs, and fails a GPU that is hung.
        """,
    ),
)


def _storms(seen: Observation, rule: str, limits: Mapping[str, _Limit]) -> dict[str, str | None]:
    """An idle GPU makes no errors however sick it is, so only work without them ends a storm."""
    if not seen.has_reading:
        return {}
    answers: dict[str, str | None] = {}
    if (episode := seen.card.episode(rule)) and seen.work_since(rule) >= _QUIET_WORK_SECONDS:
        answers = {subject: None for subject in episode.causes if not subject.startswith("ratio")}
    for source, rise in seen.trends.rises.items():
        if (limit := limits.get(source.kind)) and rise >= limit.errors:
            subject = source.kind if source.link is None else f"{source.kind} {source.link}"
            answers[subject] = f"{_where(seen, source)} had {rise:,} {limit.what} within {_MINUTES} minutes."
    return answers


def _where(seen: Observation, source: Source) -> str:
    if source.link is not None:
        return name_link(seen, source.link)
    return "The PCIe link" if source.kind.startswith("pcie") else "The GPU"


def recurring(seen: Observation) -> Answers:
    card = seen.card
    if not (card.history or card.resets_unix or card.episodes or any(map(any, seen.lone_failures))):
        return {}
    since = max(seen.now_unix - RECURRENCE_SECONDS, card.cleared_unix.get("recurring", 0))
    resets, failures = _resets(card, since), _failures(seen, since)
    lately = f"times in {RECURRENCE_SECONDS // 86400} days"
    return {
        **_lone_failures(seen),
        "resets": holds_if(resets >= _RECURRENCES, f"The driver has reset the GPU {resets} {lately}."),
        "failures": holds_if(
            len(failures) >= _RECURRENCES,
            f"The GPU has failed {len(failures)} {lately}: {', '.join(dict.fromkeys(failures))}.",
        ),
    }


RECURRING = RuleEntry(
    "recurring",
    "degraded",
    title="Fails again and again",
    starts="The card has been reset three times in 7 days, or has failed three separate times. Or three "
    "of its last 20 probes hung or crashed, though each passed its repeat.",
    until="fewer than three fall within 7 days",
    advice="It keeps coming back. Reseat or replace the card.",
    test=recurring,
    alert=Alert(
        "HipGpuRecurringFault",
        "{gpu} keeps failing and recovering.",
        wait_minutes=0,
        runbook="""
            This card has been reset, has left the bus or has failed several times. It recovered each time,
            but each time may have killed a job. `hip-exporter status` gives the count, and
            `hip-exporter report ADDRESS` gives the history.

            At the next maintenance, reseat the card and its power cables. Replace it if that does not help.
        """,
    ),
)


def _resets(card: Card, since_unix: float) -> int:
    """All the resets that one program has brought about count as one."""
    causes = set[str | int]()
    for number, reset in enumerate(unix for unix in card.resets_unix if unix > since_unix):
        before = (one for one in card.job_faults[::-1] if 0 <= reset - one.unix <= _BLAME_SECONDS)
        causes.add(next(filter(None, map(program_of, before)), number))
    return len(causes)


def _lone_failures(seen: Observation) -> Answers:
    """One failed start in a thousand is normal, and three in twenty are not."""
    most = max(map(sum, seen.lone_failures))
    if most >= _RECURRENCES:
        return {
            "probes": f"{most} of the last {RECENT_PROBES} probes hung or crashed, and passed when repeated."
        }
    return {"probes": None} if all(len(recent) == RECENT_PROBES for recent in seen.lone_failures) else {}


def _is_a_switchs(episode: Episode) -> bool:
    return any(subject.startswith("SXid") for subject in episode.causes)


def _failures(seen: Observation, since_unix: float) -> list[str]:
    """The rule that began each spell of failure. Findings that overlap are one spell."""
    ignored = (*_NOT_THE_CARDS, *seen.settings.disabled_rules)
    findings = (one.finding for one in (*seen.card.history, *seen.card.episodes) if not _is_a_switchs(one))
    rules, failed_until = [], since_unix
    for finding in sorted(findings, key=lambda finding: finding.started_unix):
        if finding.verdict == "failed" and finding.rule not in ignored:
            rules += [finding.rule] if finding.started_unix > failed_until else []
            failed_until = max(failed_until, finding.ended_unix or seen.now_unix)
    return rules
