"""`hip-exporter doctor`: from the bus to the port, with the cure for whatever is wrong."""

import argparse
import asyncio
import os
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from hip_exporter.cli.exit_codes import FAULT, HEALTHY
from hip_exporter.cli.output import plain, print_json
from hip_exporter.config.settings import Settings
from hip_exporter.control.client import ask
from hip_exporter.control.messages import Status
from hip_exporter.errors import UserError
from hip_exporter.examining.daemon_link import DaemonLink
from hip_exporter.examining.examination import Examination, Plan, TargetReport
from hip_exporter.examining.survey import Survey
from hip_exporter.host.time_sync import why_clock_is_unsure
from hip_exporter.model.device import Identity
from hip_exporter.model.probe import COMPILING
from hip_exporter.model.sample import tenants
from hip_exporter.probing.probe import Probe, make_request
from hip_exporter.probing.schedule import WHY_EXCLUSIVE
from hip_exporter.supervisor import Supervisor
from hip_exporter.web.server import check_port, check_web_config


class Step(Struct, frozen=True):
    step: Literal[
        "bus", "driver", "tenants", "permissions", "runtime", "compiler", "probe", "clock", "state", "port"
    ]
    result: Literal["ok", "warning", "problem", "skipped"]
    message: str  # with the cure, where one is needed
    gpu: str | None = None


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    steps = [*asyncio.run(_examine_devices(settings)), *_clock(settings), _state(settings), _port(settings)]
    healthy = all(step.result != "problem" for step in steps)
    if arguments.json:
        print_json({"ok": healthy, "steps": steps})
    else:
        for step in steps:
            print(plain(f"{step.result:<8} {step.step:<12} {step.gpu or '':<13} {step.message}"))
    return HEALTHY if healthy else FAULT


async def _examine_devices(settings: Settings) -> list[Step]:
    async with Supervisor() as supervisor, DaemonLink(settings) as daemon:
        await daemon.refresh()
        await daemon.ask_for_pauses()
        survey = Survey(supervisor, daemon.settings_in_force())
        try:
            identities = await survey.take()
        except UserError as error:
            return [Step("bus", "problem", str(error))]
        examined = await asyncio.gather(*(_examine(survey, identity, daemon) for identity in identities))
        return [*_bus(survey, identities), *(step for steps in examined for step in steps)]


def _bus(survey: Survey, identities: list[Identity]) -> Iterator[Step]:
    expected, found = survey.machine.expected or 0, len(identities)
    if survey.machine.uses_cpu:
        yield Step("bus", "warning", "There is no AMD or NVIDIA GPU, so the cpu device stands for the host.")
    elif found < max(expected, 1):
        cure = "See lspci, dmesg, gpus.exclude and path.sysfs."
        yield Step("bus", "problem", f"{found} GPUs found, and {expected or 'some'} expected. {cure}")
    else:
        yield Step("bus", "ok", f"GPUs found: {found}.")
    for vendor, error in survey.machine.backend_errors().items():
        if error and all(identity.vendor != vendor for identity in identities):
            yield Step("driver", "problem", error)


async def _examine(survey: Survey, identity: Identity, daemon: DaemonLink) -> list[Step]:
    gpu = identity.address
    if why := survey.silence(identity):
        return [Step("driver", "problem", why, gpu)]
    sample = survey.samples[gpu]
    described = ", driver ".join(filter(None, (identity.model, identity.driver_version)))
    steps = [Step("driver", "ok", f"{described or 'It'} gives readings.", gpu)]
    steps += [Step("driver", "warning", problem.message, gpu) for problem in sample.problems]
    if tenants(sample.reading) is None:
        cure = "Give a container the host's PID namespace and /sys, or set probe.when to always."
        steps.append(Step("tenants", "warning", f"The GPU's processes cannot be seen. {cure}", gpu))

    if paused := daemon.pause_of(gpu):
        return [*steps, Step("probe", "skipped", paused.message, gpu)]
    if sample.reading and sample.reading.exclusive == "shared_fabric":  # CUDA would refuse to start
        return [*steps, Step("probe", "skipped", WHY_EXCLUSIVE["shared_fabric"], gpu)]
    request = make_request(survey.settings, identity, identity.partitions[0], None)
    opened = await Probe(survey.supervisor, request).result()
    if opened.skip and opened.skip.reason == "no_permission":
        return [*steps, Step("permissions", "problem", opened.message, gpu)]
    if opened.outcome != "pass" or opened.properties is None:
        return [*steps, Step("runtime", "problem", opened.message, gpu)]
    runtime = (opened.properties.platform, opened.properties.runtime_version, opened.properties.architecture)
    steps += [
        Step("permissions", "ok", "The device opens.", gpu),
        Step("runtime", "ok", " ".join(filter(None, runtime)), gpu),
    ]
    examination = Examination(survey, identity, Plan(), daemon, lambda *_: None)
    await examination.run()
    reports = examination.reports()
    return [*steps, *_compiler_and_probe(max(reports, key=lambda report: report.verdict != "ok"))]


def _compiler_and_probe(report: TargetReport) -> Iterator[Step]:
    if not report.probes:
        yield Step("compiler", "skipped", "It is tried by a probe.", report.gpu)
        yield Step(
            "probe", "problem" if report.verdict == "failed" else "skipped", report.message, report.gpu
        )
        return
    probe = report.probes[0]
    lacks_kernels = any(check.skip and check.skip.reason == "no_runtime" for check in probe.checks)
    if probe.stage == COMPILING or lacks_kernels:
        yield Step("compiler", "problem", report.message, report.gpu)
        return
    if probe.checks:
        yield Step("compiler", "ok", "The kernels are built.", report.gpu)
    yield Step("probe", "ok" if report.verdict == "ok" else "problem", report.message, report.gpu)
    if report.unreached_tensor_path:
        yield Step("probe", "warning", report.unreached_tensor_path, report.gpu)


def _clock(settings: Settings) -> Iterator[Step]:
    if settings.probe.when == "steady":
        trouble = why_clock_is_unsure()
        yield Step("clock", "warning" if trouble else "ok", trouble or "The clock is synchronised.")


def _state(settings: Settings) -> Step:
    folder = settings.path.state_directory
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))
    if nearest.is_dir() and os.access(nearest, os.W_OK):
        return Step("state", "ok", f"{folder} can be written.")
    return Step("state", "warning", f"{folder} cannot be written, so faults will not last. Set path.state.")


def _port(settings: Settings) -> Step:
    try:
        check_web_config(settings.web)
    except UserError as error:
        return Step("port", "problem", str(error))
    try:
        check_port(settings.web)
    except UserError as error:
        if _daemon_runs(settings):
            return Step("port", "ok", f"{settings.web.listen_address} is in use, and the daemon is running.")
        return Step("port", "problem", str(error))
    return Step("port", "ok", f"{settings.web.listen_address} is free.")


def _daemon_runs(settings: Settings) -> bool:
    try:
        ask(settings.path, Status(names_users=False), timeout_seconds=5.0)
    except UserError:
        return False
    return True
