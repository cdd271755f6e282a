"""Draws one GPU: a line that says how it is, which opens to say why."""

from collections.abc import Iterator
from typing import NamedTuple, get_args

from hip_exporter.model.health import Finding, Verdict
from hip_exporter.model.network import Network
from hip_exporter.model.sample import Reading
from hip_exporter.model.snapshot import GpuStatus
from hip_exporter.web.page.findings import commands, finding_box, history, scheduling, title
from hip_exporter.web.page.holders import count_processes, holders
from hip_exporter.web.page.markup import Content, Html, ago, bar, counted, dotted, join, sentence, tag, until
from hip_exporter.web.page.probes import findings_key, probe_panels, probe_summary, why_not_probed
from hip_exporter.web.page.standing import Standing, standing

URGENCY: dict[Verdict, int] = {"failed": 0, "degraded": 1, "unknown": 2, "ok": 3}
_ACTIVITIES = {"sm": "SM", "tensor": "tensor", "dram": "DRAM"}


class Surroundings(NamedTuple):
    """What a row needs to know of the node."""

    probes_are_on: bool
    is_only_gpu: bool
    shared_rules: frozenset[str]  # by which every GPU has failed


def rank(gpu: GpuStatus) -> str:
    """Give what the rows are sorted by, worst first. The page's script sorts by it too."""
    return f"{get_args(Standing).index(standing(gpu))}{int(not gpu.findings)} {gpu.identity.address}"


def gpu_card(gpu: GpuStatus, now: float, node: Surroundings, *, maps_units: bool) -> Html:
    """Draw a GPU's row."""
    address = gpu.identity.address
    findings = sorted(gpu.findings, key=lambda finding: (finding.drill, URGENCY[finding.verdict]))
    unprobed = why_not_probed(gpu, node.probes_are_on)
    facts = (
        tag("div", tag("dt", name), tag("dd", value), data_key=name)
        for name, value in _facts(gpu, now)
        if value
    )
    body = tag(
        "div.body",
        (finding_box(one, now, gpu.identity, is_shared=one.rule in node.shared_rules) for one in findings),
        commands(gpu, node.shared_rules),
        scheduling(gpu),
        (tag("p.note", sentence(note, address), data_key="note") for note in gpu.notes),
        _why_no_reading(gpu, now),
        holders(gpu),
        probe_panels(gpu, now, unprobed, maps_units=maps_units),
        history(gpu.ended_findings, now, address),
        tag("dl.facts", facts),
    )
    summary = _summary(gpu, findings, probe_summary(gpu, gpu.probes, findings, now, unprobed))
    return tag(
        f"details.gpu.{standing(gpu)}",
        summary,
        body,
        id=address,
        open=node.is_only_gpu or bool(findings),
        data_rank=rank(gpu),
        data_findings=findings_key(findings),
    )


def _summary(gpu: GpuStatus, findings: list[Finding], probed: Html) -> Html:
    identity, reading, word = gpu.identity, gpu.reading or Reading(), standing(gpu)
    word = "ok" if word == "drill" else word
    number = None if identity.index is None or identity.vendor == "cpu" else f"GPU {identity.index}"
    states = (
        any(finding.drill for finding in findings) and "drill",
        gpu.paused_until_unix is not None and word != "paused" and "paused",
        reading.suspended and "suspended",
        gpu.withdrawal and gpu.withdrawal.state,
    )
    faults = ", ".join(dict.fromkeys(title(finding) for finding in findings if not finding.drill))
    return tag(
        "summary",
        tag(
            "span.name",
            tag(
                "h2",
                tag("code", identity.address),
                tag(f"span.badge.{word}", "awaiting proof" if word == "unproved" else word),
            ),
            tag("span.quiet", dotted(number, identity.model, _division(gpu))),
        ),
        tag(
            "span.state",
            tag("b.faults", faults) if faults else None,
            tag(
                "span",
                (tag(f"span.badge.{name}", name) for name in states if isinstance(name, str)),
                _vitals(gpu),
            ),
            tag("span.quiet", probed),
        ),
        tag(
            "span.bars",
            bar("Memory", reading.memory_used_bytes, reading.memory_size_bytes),
            bar("GTT", reading.gtt_used_bytes, reading.gtt_size_bytes) if identity.integrated else None,
        ),
    )


def _division(gpu: GpuStatus) -> str | None:
    partitions = gpu.identity.partitions
    if partitions[0].index is None:
        return None
    return counted(len(partitions), "MIG instance" if gpu.identity.vendor == "nvidia" else "partition")


def _vitals(gpu: GpuStatus) -> Content:
    reading = gpu.reading
    if reading is None:
        return "No fresh reading" if gpu.paused_until_unix is None else "Not read while paused"
    hottest = max(reading.temperatures_celsius.values(), default=None)
    tensor, processes = reading.activity_ratios.get("tensor"), count_processes(gpu)
    return dotted(
        None if reading.busy_ratio is None else f"{reading.busy_ratio:.0%} busy",
        tag("span", "waiting", title="Busy, and doing no work: it may be waiting for another GPU")
        if reading.waiting
        else None,
        f"{tensor:.0%} tensor" if tensor else None,
        None if hottest is None else tag("span", f"{hottest:.0f} °C", title="The hottest sensor"),
        None if reading.power_watts is None else f"{reading.power_watts:.0f} W",
        counted(processes, "process") if processes else None,
    )


def _why_no_reading(gpu: GpuStatus, now: float) -> Html | None:
    if gpu.paused_until_unix is not None:
        paused = join("Paused until ", until(gpu.paused_until_unix, now), ". ")
        return tag("p.note", paused, sentence("`hip-exporter resume` ends it now.", gpu.identity.address))
    if gpu.reading and gpu.reading.suspended:
        return tag("p.note", "The GPU is asleep, and is left so: no sensor is read and no probe runs.")
    return None


def _facts(gpu: GpuStatus, now: float) -> Iterator[tuple[str, str | None]]:
    identity, reading = gpu.identity, gpu.reading or Reading()
    ratios = reading.activity_ratios
    yield (
        "Activity",
        ", ".join(f"{ratios[key]:.0%} {name}" for key, name in _ACTIVITIES.items() if key in ratios),
    )
    yield "Architecture", identity.architecture
    yield "Serial", identity.serial
    yield "UUID", identity.uuid
    yield "Driver", identity.driver_version
    if reading.pcie.lanes and reading.pcie.max_lanes:
        yield "PCIe", f"{reading.pcie.lanes} of {reading.pcie.max_lanes} lanes"
    network = reading.network or Network()
    for port in network.ports:
        yield port.name, port.summary
    for hop in network.hops:
        yield f"PCIe {hop.name}", hop.state
    errors = {"corrected": reading.reliability.corrected, "uncorrected": reading.reliability.uncorrected}
    yield (
        "ECC errors",
        ", ".join(f"{sum(blocks.values())} {kind}" for kind, blocks in errors.items() if blocks),
    )
    yield "Xids", ", ".join(f"{count} of Xid {code}" for code, count in gpu.xids.items() if count)
    yield "Driver events", ", ".join(f"{count} {kind}" for kind, count in gpu.driver_events.items() if count)
    yield "Sampled", ago(gpu.sampled_unix, now) if gpu.sampled_unix else None
