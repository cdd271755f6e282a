"""Works out what came of a probe, from its reports and the way it ended."""

import re
import signal
from collections.abc import Sequence
from typing import TypeVar

from hip_exporter.model.probe import (
    COMPILING,
    OPENING,
    CallFailure,
    CheckResult,
    Coverage,
    Finished,
    Opened,
    Outcome,
    ProbeMessage,
    ProbeRequest,
    ProbeResult,
    Shortage,
    Skip,
    Stage,
)
from hip_exporter.supervisor import Ending

# Any other signal comes from a person, an epilog, a resource limit, a sandbox or the out-of-memory killer.
_FAULT_SIGNALS = (signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGSEGV, signal.SIGTRAP)

_NO_MEMORY = Skip("low_memory", "The host ran out of memory. Free some, or raise the exporter's limit.")
_NO_THREADS = Skip(
    "no_runtime", "The host ran out of threads. Raise the exporter's TasksMax or `ulimit -u`.", "shortage"
)
_NO_DESCRIPTORS = Skip(
    "no_runtime", "The host ran out of file descriptors. Raise the exporter's `ulimit -n`.", "shortage"
)
_NO_DISK = Skip("no_runtime", "The host ran out of disk space. Free some in TMPDIR.", "shortage")
# What C, C++, LLVM and Python say as they die of a refusal by the host.
_LAST_WORDS = {
    "bad_alloc|[Cc]annot allocate memory|LLVM ERROR: out of memory|MemoryError": _NO_MEMORY,
    "Resource temporarily unavailable|pthread_create failed|can't start new thread": _NO_THREADS,
    "Too many open files": _NO_DESCRIPTORS,
    "No space left on device|Disk quota exceeded|File too large": _NO_DISK,
}
_LAST_LINES = 3

_BESIDE_TENANT = Skip("inconclusive", "The probe timed out beside a tenant, whose work may have held it up.")

Report = TypeVar("Report")
Judged = tuple[Outcome, str] | Skip


def _all(reports: Sequence[ProbeMessage], kind: type[Report]) -> tuple[Report, ...]:
    return tuple(report for report in reports if isinstance(report, kind))


def _last(reports: Sequence[ProbeMessage], kind: type[Report]) -> Report | None:
    return next(reversed(_all(reports, kind)), None)


def conclude(
    request: ProbeRequest,
    reports: Sequence[ProbeMessage],
    ending: Ending | Skip,
    now_unix: float,
    *,
    beside_tenant: bool = False,
) -> ProbeResult:
    """Give a probe's result. `ending` is a Skip for a probe that could not start, or that we cut short."""
    checks, finished, opened = _all(reports, CheckResult), _last(reports, Finished), _last(reports, Opened)
    complete = finished is not None and finished.ending == "complete"
    stage = None if complete or (last := _last(reports, Stage)) is None else last.name
    judged = _wrong_answer(checks) or (
        _complete(request, checks) if complete else _incomplete(request, reports, stage, ending)
    )
    if isinstance(ending, Ending):
        judged = _blame_host(judged, _last(reports, Shortage), stage, ending) or judged
    if beside_tenant and not isinstance(judged, Skip) and judged[0] == "timeout":
        judged = _BESIDE_TENANT
    skip = None
    if isinstance(judged, Skip):
        skip, message = judged, judged.message
        outcome: Outcome = "could_not_test"
        if judged.reason == "inconclusive" or judged.reason == "interrupted":
            outcome = judged.reason
    else:
        outcome, message = judged
    return ProbeResult(
        address=request.address,
        partition=request.partition.index,
        level=request.level,
        seed=request.seed,
        outcome=outcome,
        message=message,
        finished_unix=now_unix,
        stage=stage,
        skip=skip,
        checks=checks,
        coverage=_last(reports, Coverage),
        properties=opened.properties if opened else None,
        call_failures=_all(reports, CallFailure),
        injection=request.injection,
        hunt=_hunt_of(request, checks),
        turn=request.turn,
        load_seconds=request.load_seconds,
    )


def _hunt_of(request: ProbeRequest, checks: Sequence[CheckResult]) -> str | None:
    """A turn is too short to pass for a hunt. But what it has found may be so rare that only a hunt can."""
    if request.turn is None:
        return request.hunt
    return next((check.name for check in checks if check.status == "wrong_answer"), None)


def timed_out_beside_tenant(result: ProbeResult) -> bool:
    """Say whether a probe would have been a timeout but for a tenant. A slow host gives false."""
    return result.skip == _BESIDE_TENANT


def has_timed_out(result: ProbeResult) -> bool:
    """Say whether a probe ran out of time, alone or beside a tenant."""
    return result.outcome == "timeout" or timed_out_beside_tenant(result)


def _blame_host(judged: Judged, shortage: Shortage | None, stage: str | None, ending: Ending) -> Skip | None:
    """Give the skip for a probe that went wrong because the host was short of something.

    A runtime takes what it needs as it opens. After that, a shortage explains a crash, but no error or hang.
    """
    kind, message = (judged.reason, judged.message) if isinstance(judged, Skip) else judged
    died = ending.stopped_for is None and ending.exit_code not in (0, None) and kind != "interrupted"
    if kind in ("pass", "wrong_answer") or ending.gpu_fault_line:
        return None
    last_lines = "\n".join(ending.output.strip().split("\n")[-_LAST_LINES:]) if died else ""
    said = next((skip for words, skip in _LAST_WORDS.items() if re.search(words, last_lines)), None)
    is_explained = died or (stage == OPENING and kind in ("runtime_error", "timeout", "unsupported"))
    cause = (shortage.skip if shortage and is_explained else None) or said
    what = f"The probe {ending.describe()} during {stage or 'its start'}." if died else message
    return cause and Skip(cause.reason, f"{cause.message} {what}")


def _wrong_answer(checks: Sequence[CheckResult]) -> Judged | None:
    """Describe the wrong answers, which stand whatever happened after them."""
    wrong = [_describe_mismatch(check) for check in checks if check.status == "wrong_answer"]
    return ("wrong_answer", " ".join(wrong)) if wrong else None


def _describe_mismatch(check: CheckResult) -> str:
    if not check.mismatches:
        return f"The {check.name} check gave a wrong answer."
    first = check.mismatches[0]
    place = f" on {first.unit}" if first.unit else ""
    place += f" at offset {first.offset_bytes:#x}" if first.offset_bytes is not None else ""
    place += f" ({first.detail})" if first.detail else ""
    others = f" {len(check.bad_units)} units were wrong." if len(check.bad_units) > 1 else ""
    return (
        f"The {check.name} check gave a wrong answer{place}: "
        f"expected {first.expected}, got {first.actual}.{others}"
    )


def _complete(request: ProbeRequest, checks: Sequence[CheckResult]) -> Judged:
    """Judge a probe that ran all its checks with no wrong answer."""
    if doubtful := [check for check in checks if check.status == "inconclusive"]:
        details = [f" ({one.detail})" for one in doubtful[0].mismatches[:1] if one.detail]
        return Skip(
            "inconclusive",
            f"The {doubtful[0].name} check{''.join(details)} went wrong in a way that blames no unit, so the "
            "exporter or the compiler is suspect, not the GPU. Please report it, with `check --json`.",
        )
    skips = {
        check.name: check.skip or Skip("unsupported", f"The {check.name} check cannot run on this device.")
        for check in checks
        if check.status == "could_not_test"
    }
    # A kernel that does not build costs its check alone, unless that check is what was asked for.
    asked_for = (_hunt_of(request, checks), request.injection and request.injection.check)
    for name, skip in skips.items():
        if skip.reason != "unsupported" or name in asked_for:
            return skip
    if skips:
        first = next(iter(skips.values()))
        if 2 * len(skips) >= len(checks):
            return first
        return "pass", f"Every check that could run passed. Left out: {', '.join(skips)}. {first.message}"
    if request.level and not checks:
        return Skip("inconclusive", "The probe ran no check.")
    return "pass", "Every check passed."


def _incomplete(
    request: ProbeRequest, reports: Sequence[ProbeMessage], stage: str | None, ending: Ending | Skip
) -> Judged:
    """Judge a probe that stopped early."""
    finished = _last(reports, Finished)
    if finished and finished.skip:
        return finished.skip
    if finished and finished.ending == "runtime_error":
        failure = _last(reports, CallFailure)
        cause = f"{failure.call} gave {failure.name} ({failure.description})" if failure else "A call failed"
        return "runtime_error", f"{cause} during {stage}."
    if isinstance(ending, Skip):
        return ending
    if ending.stopped_for in ("garbage", "flood"):
        return Skip("inconclusive", f"The probe {ending.describe()}, and was stopped.")
    if ending.stopped_for == "deadline":
        if stage in (None, COMPILING):
            return Skip("inconclusive", "The probe timed out before it reached the GPU: raise probe.timeout.")
        return "timeout", f"The probe timed out during {stage}."
    return _died(stage, ending, has_opened=_last(reports, Opened) is not None)


def _died(stage: str | None, ending: Ending, *, has_opened: bool) -> Judged:
    """Judge a probe that ended by itself with no last message."""
    if ending.exit_code is not None and ending.exit_code < 0 and -ending.exit_code not in _FAULT_SIGNALS:
        return Skip("interrupted", f"The probe {ending.describe()} from outside.")
    said = f" It said: {ending.telling_line.rstrip('.')}." if ending.telling_line else ""
    if stage is None:
        return Skip("no_runtime", f"The probe {ending.describe()} as it started.{said}")
    if stage == COMPILING or not has_opened:
        # HIP and hiprtc abort on a target that they do not know, and under a low limit on address space.
        return Skip(
            "unsupported",
            f"The {'compiler' if has_opened else 'runtime'} {ending.describe()} before any work: install one "
            f"that supports this GPU, lift any `ulimit -v`, or list the GPU in gpus.exclude.{said}",
        )
    return "crash", f"The probe {ending.describe()} during {stage}.{said}"
