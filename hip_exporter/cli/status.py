"""`hip-exporter status`"""

import argparse
import time
from collections import Counter
from collections.abc import Iterator, Sequence

from hip_exporter.cli.exit_codes import COULD_NOT_TELL, FAULT, HEALTHY
from hip_exporter.cli.output import local_time, plain, print_json, print_table, size, target_name
from hip_exporter.cli.summary import describe_finding, name_findings
from hip_exporter.config.durations import format_duration
from hip_exporter.config.settings import Settings
from hip_exporter.control.client import ask
from hip_exporter.control.messages import GpuReport, NodeReport, Status
from hip_exporter.model.health import Finding

_TIMEOUT_SECONDS = 5.0


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    report = ask(settings.path, Status(), _TIMEOUT_SECONDS).report
    assert report
    if arguments.json:
        print_json(report)
    else:
        _print(report)
    if report.verdict == "failed":
        return FAULT
    # A degraded GPU is worth a ticket and not a drain, and these codes drain.
    all_known = report.gpus and all(gpu.reading and _is_judged(gpu) for gpu in report.gpus)
    return HEALTHY if all_known else COULD_NOT_TELL


def _is_judged(gpu: GpuReport) -> bool:
    """A worse finding can hide one that says that the GPU cannot be judged."""
    return "unknown" not in (gpu.verdict, *(finding.verdict for finding in gpu.findings))


def _summary(report: NodeReport) -> str:
    findings = [("node", finding) for finding in report.findings]
    findings += [(gpu.gpu, finding) for gpu in report.gpus for finding in gpu.findings]
    counts = Counter("paused" if gpu.paused_until_unix else gpu.verdict for gpu in report.gpus)
    counts["never probed"] = sum(_was_never_probed(gpu) for gpu in report.gpus)
    tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.items() if count)
    return f"{report.verdict}: {name_findings(findings) or tally or 'no GPUs'}"


def _was_never_probed(gpu: GpuReport) -> bool:
    return gpu.last_proved_unix is None and not any(one.runs for one in gpu.probes)


def _print_findings(report: NodeReport) -> None:
    """One that several GPUs have alike is told once."""
    alike: dict[tuple[object, ...], list[tuple[str, Finding]]] = {}
    located = [("node", finding) for finding in report.findings]
    located += [(target_name(gpu.gpu, one.partition), one) for gpu in report.gpus for one in gpu.findings]
    for where, one in sorted(located, key=lambda found: found[1].verdict != "failed"):
        alike.setdefault((one.rule, one.message, one.ends, one.drill), []).append((where, one))
    for group in alike.values():
        first = min((finding for _, finding in group), key=lambda finding: finding.started_unix)
        print("", *describe_finding(_name_gpus([where for where, _ in group], report), first), sep="\n")


def _notes_on(gpu: GpuReport) -> Iterator[str]:
    yield from gpu.notes
    if gpu.withdrawal and gpu.withdrawal.message:
        yield gpu.withdrawal.message
    if gpu.paused_until_unix:
        yield f"It is paused until {local_time(gpu.paused_until_unix)}."
    if gpu.reading and gpu.reading.exclusive == "mig":
        yield "It is divided by MIG, and is not tested."
    else:
        yield from (one.skip.message for one in gpu.probes if one.skip)
    if gpu.replay_command:
        yield f"To replay the probe: {gpu.replay_command}"
    if gpu.verdict == "failed":
        yield f"For its vendor: hip-exporter report {gpu.gpu}"


def _notes(report: NodeReport) -> Iterator[str]:
    """A reason that several GPUs share is given once."""
    shared: dict[str, list[str]] = {}
    for gpu in report.gpus:
        for note in dict.fromkeys(_notes_on(gpu)):
            shared.setdefault(note, []).append(gpu.gpu)
    yield from (f"{_name_gpus(gpus, report)}: {note}" for note, gpus in shared.items())
    if report.is_reading_state:
        yield "The daemon is still waiting for the disk to give it the stored faults: see path.state."
    if report.probe_when == "never":
        yield "The daemon's probes are turned off, so only `hip-exporter check` tests these GPUs."
    if report.kernel_log_records_lost:
        yield f"The kernel overwrote {report.kernel_log_records_lost:,} records of its log unread."
    if report.withdrawal and report.withdrawal.message:
        yield report.withdrawal.message


def _name_gpus(names: Sequence[str], report: NodeReport) -> str:
    is_every = len(names) > 1 and list(names) == [gpu.gpu for gpu in report.gpus]
    return f"All {len(names)} GPUs" if is_every else ", ".join(names)


def _print(report: NodeReport) -> None:
    print(_summary(report), plain(f"Host {report.host}"), "", sep="\n")
    headers = ("GPU", "Index", "Serial", "Model", "Verdict", "VRAM used", "Last probe", "Held by")
    print_table(map(_row, report.gpus), headers)
    _print_findings(report)
    if notes := list(_notes(report)):
        print("", *map(plain, notes), sep="\n")
    processes = [
        (target_name(gpu.gpu, one.partition), one.pid, one.user, size(one.memory_bytes), one.command)
        for gpu in report.gpus
        for one in gpu.processes
    ]
    if processes:
        print()
        print_table(processes, ("GPU", "PID", "User", "VRAM", "Command"))


def _row(gpu: GpuReport) -> tuple[object, ...]:
    used = size(gpu.reading.memory_used_bytes) if gpu.reading else None
    results = [probes.last for probes in gpu.probes if probes.last]
    last = max(results, key=lambda result: (result.outcome != "pass", result.finished_unix), default=None)
    outcome, when = (last.outcome, last.finished_unix) if last else ("pass", gpu.last_proved_unix)
    probed = f"{outcome}, {format_duration(max(round(time.time() - when), 0))} ago" if when else "never"
    holders = [f"{pod.namespace}/{pod.name}" for pod in gpu.pods] + [f"job {job.id}" for job in gpu.jobs]
    card = (gpu.identity.index, gpu.identity.serial, gpu.identity.model)
    return gpu.gpu, *card, gpu.verdict, used, probed, ", ".join(dict.fromkeys(holders)) or None
