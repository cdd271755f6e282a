"""`hip-exporter report`: all that is known of one card, as one document for its vendor's return desk."""

import argparse
import asyncio
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from hip_exporter.cli.arguments import GPU_ID
from hip_exporter.cli.exit_codes import HEALTHY
from hip_exporter.cli.output import local_time, plain, print_json, print_table
from hip_exporter.cli.report_readings import conditions, counts_above_zero, errors_and_links
from hip_exporter.config.settings import Settings
from hip_exporter.control.client import NoDaemonError, ask
from hip_exporter.control.messages import CardReport, FindingReport, Report
from hip_exporter.daemon.card_report import report_on
from hip_exporter.examining.stored import StandIn, read_stored
from hip_exporter.model.health import Document
from hip_exporter.supervisor import Supervisor

_TIMEOUT_SECONDS = 5.0


def add_arguments(_: str, parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "gpu", metavar="ID", help=f"{GPU_ID}, or a serial number; the card may have left the node"
    )


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    try:
        report = ask(settings.path, Report(arguments.gpu), _TIMEOUT_SECONDS).card
    except NoDaemonError as error:
        if error.is_forbidden:
            raise
        report = asyncio.run(_without_daemon(arguments.gpu, settings))
    assert report
    if arguments.json:
        print_json(report)
    else:
        _print(report)
    return HEALTHY


async def _without_daemon(name: str, settings: Settings) -> CardReport:
    """Read the card now, and add what a daemon has stored and what waits for it. Nothing is written."""
    stored = read_stored(settings.path)
    async with Supervisor() as supervisor:
        stand_in = StandIn(supervisor, settings, stored)
        await stand_in.start()
        await stand_in.look_again()
        report = report_on(stand_in.survey.node, name, settings)
    folder, log_error = stored.folder, stand_in.survey.kernel_log_error
    history = (
        f"Its history is from {folder}." if folder else "No history of it is stored, and no probe was run."
    )
    notes = [f"No daemon was running. {history}", *report.notes]
    if log_error:
        notes.append(f"The kernel log was not read: {log_error}.")
    return replace(report, notes=tuple(notes))


def _print(report: CardReport) -> None:
    identity = report.identity
    print(plain(f"GPU report: {identity.model or identity.vendor} at {identity.address} on {report.host}"))
    facts = {
        "Made": local_time(report.made_unix),
        "Verdict": report.verdict or "The card is no longer in this node.",
        "Serial number": identity.serial,
        "UUID": identity.uuid,
        "Part number": identity.part_number,
        "Architecture": identity.architecture,
        "Physical slot": report.physical_slot,
        "VBIOS": identity.vbios_version,
        "Driver": identity.driver_version,
        "Runtime": report.runtime_version,
        "Kernel": report.kernel_release,
        "hip-exporter": report.exporter_version,
    }
    _section("Card", facts.items())
    _findings("Open findings", report.findings)
    read = f", last read {local_time(report.reading_unix)}" if report.reading_unix else ""
    _section(f"Error counts and links{read}", errors_and_links(report.reading or {}))
    _section("Uncorrected errors on record", report.uncorrected.items())
    _section("Events since the exporter started", report.events.items())
    _findings("Ended findings", report.history)
    for evidence in report.evidence:
        _section("Probe evidence", _evidence(evidence))
    _section("Kernel log", ((local_time(line["unix"]), line["text"]) for line in report.kernel_log))
    _section("Recent pods and jobs", map(_holder, report.holders))
    faults = ((local_time(one["unix"]), one["job"], one["program"]) for one in report.job_faults)
    _section("Faults of jobs", faults)
    for note in report.notes:
        print(f"\n{plain(note)}")


def _section(title: str, rows: Iterable[Sequence[object]]) -> None:
    print(f"\n{title}\n{'-' * len(title)}")
    if listed := list(rows):
        print_table(listed)
    else:
        print("None on record.")


def _findings(title: str, reports: Sequence[FindingReport]) -> None:
    _section(title, (row for report in reports for row in _finding(report)))


def _finding(report: FindingReport) -> Iterator[tuple[str, object]]:
    finding = report.finding
    until = f" to {local_time(finding.ended_unix)}" if finding.ended_unix else ""
    yield finding.rule, f"{finding.verdict}, from {local_time(finding.started_unix)}{until}"
    yield "", finding.message
    if finding.units:
        yield "", f"Units: {', '.join(finding.units)}"
    if finding.advice:
        yield "", finding.advice
    if then := conditions(report.reading or {}):
        yield "", f"As it began: {then}"
    if counts := counts_above_zero(report.reading or {}):
        yield "", f"Its counts then: {counts}"


def _evidence(evidence: Document) -> Iterator[tuple[str, object]]:
    for name in ("first", "repeat"):
        probe: dict[str, Any] = evidence.get(name) or {}
        if probe:
            when = local_time(probe["finished_unix"])
            yield f"{name.capitalize()} probe", f"{when}, {probe['level']} level, seed {probe['seed']}"
            yield "", probe["message"]
    if heat := conditions(evidence):
        yield "Temperatures", heat
    yield "Replay", evidence.get("replay_command")


def _holder(holder: Document) -> tuple[object, ...]:
    left = local_time(holder["left_unix"]) if holder["left_unix"] else "now"
    return holder["kind"].replace("_", " "), holder["name"], f"{local_time(holder['came_unix'])} to {left}"
