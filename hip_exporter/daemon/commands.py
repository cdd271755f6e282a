"""Carries out what comes over the control socket."""

import asyncio
from collections.abc import Sequence

from hip_exporter.config.durations import format_duration
from hip_exporter.control.messages import (
    Clear,
    Drill,
    GpuReport,
    NodeReport,
    Pause,
    Pauses,
    Probed,
    Reply,
    Report,
    Request,
    Resume,
    Retest,
    Status,
    StopDrill,
)
from hip_exporter.daemon.card_report import host_name, report_on
from hip_exporter.daemon.intake import Intake
from hip_exporter.daemon.monitor import Monitor
from hip_exporter.daemon.repairs import clear_gpu, clear_node, plan_retest
from hip_exporter.errors import UserError
from hip_exporter.health.gpu import Gpu
from hip_exporter.host.gpu_ids import find_gpu
from hip_exporter.logs import log
from hip_exporter.model.holders import ProcessOwner

_RELEASE_SECONDS = 10.0


class Commands:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor, self._node = monitor, monitor.node
        self._intake = Intake(monitor)
        self._naming: asyncio.Task[Sequence[ProcessOwner]] | None = None

    async def answer(self, request: Request) -> Reply:
        match request:
            case Status():
                await self._intake.drain()
                return Reply(report=self._report(await self._owners() if request.names_users else ()))
            case Pauses():
                probers = self._monitor.probers.items()
                return Reply(pauses={address: skip for address, one in probers if (skip := one.pause())})
            case Report():
                self._monitor.settle()
                return Reply(card=report_on(self._node, request.gpu, self._monitor.settings))
            case Probed():
                await self._intake.take(request)
                return Reply()
            case Retest():
                await self._intake.drain()
                self._monitor.settle()
                plan = plan_retest(self._find(request.gpu))
                log.info("command", command="retest", gpu=plan.gpu)
                self._monitor.settle()
                return Reply(retest=plan)
            case Pause():
                message = await self._pause(request)
            case Resume():
                message = self._resume(request)
            case Clear():
                await self._intake.drain()  # or an older fault would come back after it
                message = self._clear(request)
            case Drill():
                message = self._drill(request)
            case StopDrill():
                message = self._stop_drill(request)
        log.info("command", command=type(request).__name__.lower(), message=message)
        self._monitor.settle()
        return Reply(message=message)

    def _find(self, name: str) -> Gpu:
        identities = [gpu.identity for gpu in self._node.gpus.values()]
        return self._node.gpus[find_gpu(identities, name).address]

    def _addresses(self, names: Sequence[str]) -> list[str]:
        """NVML opens every NVIDIA GPU or none, so they pause and resume together."""
        gpus = {self._find(name) for name in names}
        if any(gpu.identity.vendor == "nvidia" for gpu in gpus):
            gpus.update(gpu for gpu in self._node.gpus.values() if gpu.identity.vendor == "nvidia")
        return sorted(gpu.address for gpu in gpus)

    async def _pause(self, request: Pause) -> str:
        addresses, monitor = self._addresses(request.gpus), self._monitor
        self._node.pause(addresses, request.seconds)
        monitor.cycle()
        monitor.settle()
        asyncio.get_running_loop().call_later(request.seconds, monitor.cycle)
        children = monitor.machine.dying_on(addresses)
        for prober in monitor.probers.values():
            if prober.pause() and (probe := prober.runner.probe) and probe.child:
                prober.runner.make_way()
                children.append(probe.child)
        if children:
            await asyncio.wait([child.reaped for child in children], timeout=_RELEASE_SECONDS)
        if stuck := [str(child.pid) for child in children if not child.reaped.done()]:
            raise UserError(
                f"paused, but process {', '.join(stuck)} is stuck in the driver and holds a handle"
            )
        notes = ["No handle is held."]
        if len(addresses) > len(request.gpus):
            notes.append("NVIDIA GPUs pause together.")
        if any(
            self._node.has_paused_neighbour(gpu) and not gpu.paused_until_unix
            for gpu in self._node.gpus.values()
        ):
            notes.append("The other AMD GPUs are sampled meanwhile, but not probed.")
        names = ", ".join(addresses) or "every GPU"
        return f"Paused {names} for {format_duration(request.seconds)}. {' '.join(notes)}"

    def _resume(self, request: Resume) -> str:
        addresses = self._addresses(request.gpus)
        self._node.resume(addresses)
        self._monitor.cycle()
        return f"Resumed {', '.join(addresses) or 'every GPU'}."

    def _clear(self, request: Clear) -> str:
        """While a drill runs, `clear` ends only that: whoever typed it may not know of a real fault."""
        self._monitor.cycle()
        self._monitor.settle()
        if request.gpu == "node":
            return clear_node(self._node, request, self._monitor.settings)
        gpu = self._find(request.gpu)
        if gpu.drill.findings():
            return self._stop_drill(StopDrill(gpu.address))
        return clear_gpu(self._node, gpu, request)

    def _drill(self, request: Drill) -> str:
        gpu = self._find(request.gpu)
        gpu.drill.start(request.kind, request.seconds)
        asyncio.get_running_loop().call_later(request.seconds, self._monitor.changed)
        return (
            f"Drilling {request.kind} on {gpu.address} for {format_duration(request.seconds)}. "
            f'Its alerts carry drill="true". `hip-exporter drill {gpu.address} stop` ends it early.'
        )

    def _stop_drill(self, request: StopDrill) -> str:
        gpu = self._find(request.gpu)
        if not gpu.drill.findings():
            return f"{gpu.address} has no drill."
        gpu.drill.stop()
        real = ", ".join(dict.fromkeys(finding.rule for finding in gpu.findings if not finding.drill))
        return f"Stopped the drill on {gpu.address}." + (
            f" These are real, and stay: {real}." if real else ""
        )

    async def _owners(self) -> Sequence[ProcessOwner]:
        """Those who ask at the same time share one look-up, and do not queue for one each."""
        monitor = self._monitor
        if self._naming is None or self._naming.done():
            self._naming = asyncio.create_task(monitor.holders.owners(monitor.settings, monitor.samples()))
        return await asyncio.shield(self._naming)

    def _report(self, owners: Sequence[ProcessOwner]) -> NodeReport:
        monitor = self._monitor
        snapshot, health = monitor.settle(), monitor.settings.health
        reports = tuple(
            GpuReport(
                gpu=gpu.identity.address,
                verdict=gpu.verdict,
                identity=gpu.identity,
                findings=gpu.findings,
                ended_findings=gpu.ended_findings,
                paused_until_unix=gpu.paused_until_unix,
                reading=gpu.reading,
                probes=gpu.probes,
                pods=gpu.pods,
                jobs=gpu.jobs,
                processes=tuple(owner for owner in owners if owner.address == gpu.identity.address),
                evidence=tuple(self._node.gpus[gpu.identity.address].evidence),
                replay_command=gpu.replay_command,
                withdrawal=gpu.withdrawal,
                last_proved_unix=gpu.last_proved_unix,
                notes=gpu.notes,
            )
            for gpu in snapshot.gpus
        )
        return NodeReport(
            snapshot.verdict,
            snapshot.findings,
            reports,
            health.disabled_rules,
            health.severity,
            withdrawal=snapshot.withdrawal,
            probe_timeout_seconds=monitor.settings.probe.timeout_seconds,
            host=host_name(),
            probe_when=snapshot.probe_when,
            kernel_log_records_lost=snapshot.kernel_log_records_lost,
            is_reading_state=self._node.unread_state is None,
        )
