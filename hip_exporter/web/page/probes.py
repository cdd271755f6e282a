"""Draws what the probes of one GPU found, and why one did not run."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from hip_exporter.model.health import Finding
from hip_exporter.model.probe import CheckResult, Mismatch, ProbeResult, Skip
from hip_exporter.model.snapshot import CheckStatus, GpuStatus, ProbeStatus
from hip_exporter.model.tensor_path import unreached_tensor_path
from hip_exporter.web.page.holders import count_processes
from hip_exporter.web.page.markup import (
    Html,
    ago,
    bar,
    counted,
    dotted,
    join,
    part_name,
    sentence,
    short_time,
    tag,
)
from hip_exporter.web.page.unit_map import unit_map

_OUTCOMES = {
    "pass": "passed",
    "wrong_answer": "got a wrong answer",
    "runtime_error": "met a runtime error",
    "timeout": "timed out",
    "crash": "crashed",
    "inconclusive": "was inconclusive",
    "interrupted": "was interrupted",
}
_SKIPS = {
    "busy": "it may be in use",
    "low_memory": "too little memory",
    "suspended": "it is asleep",
    "paused": "another GPU is paused",
    "exclusive": "it is not open to a probe",
    "no_runtime": "no working runtime",
    "no_permission": "no permission",
    "unsupported": "unsupported",
}
_WRONG_ANSWERS = ("wrong_answer", "mismatch")


class Unprobed(NamedTuple):
    """Why a GPU is not probed, in a few words and in full."""

    brief: str | None
    message: str | None


def why_not_probed(gpu: GpuStatus, probes_are_on: bool) -> Unprobed | None:
    """Give a cause that holds for the whole GPU, whether or not a probe is due. It outranks any skip."""
    if not probes_are_on:
        return Unprobed("probes are off", "Probes are off, because `probe.when` is `never`.")
    if gpu.paused_until_unix is not None:
        return Unprobed("paused", None)  # the row says so already
    if gpu.reading is None:
        return Unprobed("it gives no readings", "No probe starts while the GPU gives no readings.")
    return None


def findings_key(findings: Sequence[Finding]) -> str:
    """Name a row's findings, so that the page's script can tell when there is a new one."""
    return " ".join(f"{finding.rule}@{finding.started_unix:.0f}" for finding in findings)


def probe_panels(gpu: GpuStatus, now: float, unprobed: Unprobed | None, *, maps_units: bool) -> Html:
    """Draw the checks and the compute units, of the whole GPU or of each partition."""
    probes = gpu.probes or (ProbeStatus(),)
    if not maps_units and any(probe.coverage for probe in probes):
        unmapped = replace(gpu, probes=tuple(replace(probe, coverage=None) for probe in probes))
        why = tag("p.quiet", "With so many GPUs, the units that passed are drawn only for the first rows.")
        return join(probe_panels(unmapped, now, unprobed, maps_units=False), why)
    if len(probes) == 1:
        return _panel(probes[0], gpu.findings, now, unprobed)
    blamed = {finding.partition for finding in gpu.findings}
    faults_first = sorted(probes, key=lambda probe: probe.partition not in blamed)
    present = {probe.partition for probe in probes}
    rows = (_partition(gpu, probe, now, unprobed) for probe in faults_first)
    return join(
        unit_map(None, [one for one in gpu.findings if one.partition not in present]),  # since repartitioned
        tag(
            "section.partitions",
            tag("h3", "MIG instances" if gpu.identity.vendor == "nvidia" else "Partitions"),
            rows,
        ),
    )


def probe_summary(
    gpu: GpuStatus,
    probes: Sequence[ProbeStatus],
    findings: Sequence[Finding],
    now: float,
    unprobed: Unprobed | None,
) -> Html:
    """Give a few words on the worst of the last probes, or else on the oldest, and on why none runs now."""
    results = [probe.last for probe in probes if probe.last and probe.last.outcome != "could_not_test"]
    why = (unprobed or _skipped(next((probe.skip for probe in probes if probe.skip), None))).brief
    if why == _SKIPS["busy"] and (gpu.pods or gpu.jobs or count_processes(gpu)):
        why = "it is in use"
    if not results and gpu.last_proved_unix:  # before a restart
        return dotted(
            join("Last passed ", ago(gpu.last_proved_unix, now)), f"none now: {why}" if why else None
        )
    if not results:
        return join(f"Not probed: {why}" if why else "Not probed yet")
    last = min(results, key=lambda result: (result.outcome == "pass", result.finished_unix))
    some = f"{len(results)} of {len(probes)} partitions probed" if len(results) < len(probes) else None
    if _passed_since_wrong_answer(last, findings):
        outcome = f"The fault stands, though a {_kind(last)} missed it "
    else:
        outcome = f"{_kind(last).capitalize()} {_OUTCOMES[last.outcome]} "
    return dotted(join(outcome, ago(last.finished_unix, now)), some, f"none now: {why}" if why else None)


def _skipped(skip: Skip | None) -> Unprobed:
    return Unprobed(_SKIPS.get(skip.reason), skip.message) if skip else Unprobed(None, None)


def _kind(result: ProbeResult) -> str:
    return "drill" if result.injection else f"{result.level} probe"


def _passed_since_wrong_answer(last: ProbeResult, findings: Sequence[Finding]) -> bool:
    return last.outcome == "pass" and any(one.rule in _WRONG_ANSWERS and not one.drill for one in findings)


def _partition(gpu: GpuStatus, probe: ProbeStatus, now: float, unprobed: Unprobed | None) -> Html:
    findings = [finding for finding in gpu.findings if finding.partition == probe.partition]
    readings = gpu.reading.partitions if gpu.reading else ()
    memory = (
        bar("Memory", one.memory_used_bytes, one.memory_size_bytes)
        for one in readings
        if one.index == probe.partition
    )
    summary = tag(
        "summary",
        tag(
            "b.blamed" if any(not one.drill for one in findings) else "b",
            part_name(gpu.identity, probe.partition or 0),
        ),
        tag("span.quiet", probe_summary(gpu, (probe,), findings, now, unprobed)),
        memory,
    )
    return tag(
        "details.partition",
        summary,
        _panel(probe, findings, now, unprobed),
        id=f"{gpu.identity.address}/{probe.partition}",
        open=bool(findings),
        data_findings=findings_key(findings),
    )


def _panel(probe: ProbeStatus, findings: Sequence[Finding], now: float, unprobed: Unprobed | None) -> Html:
    notes, last = [], probe.last
    if why := (unprobed or _skipped(probe.skip)).message:
        notes.append(tag("p.note", None if unprobed else tag("b", "Skipped: "), sentence(why)))
    if last and _passed_since_wrong_answer(last, findings):
        notes.append(tag("p.note", "A fault can strike seldom, so these later passes do not clear the GPU."))
    elif last and not last.skip and not findings and not _has_nothing_to_add(last):
        notes.append(tag("p.note", tag("b", f"Last {_kind(last)}: "), sentence(last.message)))
    if last and not probe.has_reached_tensor_path and (why := unreached_tensor_path(last)):
        notes.append(tag("p.note", sentence(why)))
    rows = _check_rows(probe, now)
    checks = tag(
        "section",
        tag("h3", "Checks", tag("small", counted(probe.runs, "probe"), " since start")),
        notes,
        tag("table.checks", rows) if rows else tag("p.quiet", "No check has run yet."),
    )
    return tag("div.panel", checks, unit_map(probe.coverage, findings))


def _has_nothing_to_add(result: ProbeResult) -> bool:
    return result.outcome == "pass" and all(check.status == "pass" for check in result.checks)


def _check_rows(probe: ProbeStatus, now: float) -> list[Html]:
    last = probe.last
    latest = {check.name: check for check in last.checks} if last and not last.injection else {}
    names = sorted(
        {**probe.checks, **latest}, key=lambda name: name not in probe.checks or probe.checks[name].passed
    )
    return [_check_row(name, probe.checks.get(name), latest.get(name), now) for name in names]


def _check_row(name: str, status: CheckStatus | None, latest: CheckResult | None, now: float) -> Html:
    if latest and latest.status == "inconclusive":
        result, status = tag("td.result.unknown", "inconclusive"), None
    elif status is None:
        result = tag(
            "td.result.unknown", "not tested", title=latest.skip.message if latest and latest.skip else False
        )
    else:
        result = tag("td.result.ok", "passed") if status.passed else tag("td.result.failed", "failed")
    duration = short_time(status.duration_seconds) if status and status.duration_seconds is not None else None
    row = tag(
        "tr",
        tag("th", name, scope="row"),
        result,
        tag("td", duration),
        tag("td", ago(status.finished_unix, now) if status else None),
        data_key=name,
    )
    return join(row, map(_mismatch_row, latest.mismatches[:1] if latest else ()))


def _mismatch_row(mismatch: Mismatch) -> Html:
    offset = None if mismatch.offset_bytes is None else f"offset {mismatch.offset_bytes:#x}"
    place = dotted(mismatch.unit, offset, mismatch.detail)
    bits = tag("pre", f"expected {mismatch.expected}\nactual   {mismatch.actual}")
    return tag("tr.mismatch", tag("td", place, bits, colspan="4"))
