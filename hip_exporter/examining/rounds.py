"""Examines several GPUs at once: for one round, or again and again for a burn-in."""

import asyncio
import signal
from collections.abc import Awaitable, Callable, Mapping, Sequence

from msgspec.structs import replace

from hip_exporter.config.settings import Settings
from hip_exporter.examining.burn_in import BurnIn
from hip_exporter.examining.daemon_link import DaemonLink
from hip_exporter.examining.examination import Examination, OnStage, Plan, TargetReport
from hip_exporter.examining.survey import Survey
from hip_exporter.host.gpu_ids import find_gpu
from hip_exporter.model.device import Identity
from hip_exporter.model.health import Finding
from hip_exporter.probing.repeats import Attempt
from hip_exporter.supervisor import Supervisor

FindSlow = Callable[[Sequence[TargetReport]], Mapping[tuple[str, int | None], Finding]]


class Stop(asyncio.Event):
    """Set by Ctrl-C, SIGTERM or a hang-up. The probes then end, and what they have found still counts."""

    def __init__(self) -> None:
        super().__init__()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                asyncio.get_running_loop().add_signal_handler(number, self.set)

    async def cuts_short(self, work: Awaitable[object]) -> bool:
        """Do the work, and give whether it was cancelled by a stop."""
        working, stopping = asyncio.ensure_future(work), asyncio.create_task(self.wait())
        await asyncio.wait([working, stopping], return_when=asyncio.FIRST_COMPLETED)
        stopping.cancel()
        is_cut_short = working.cancel()
        try:
            await working
        except asyncio.CancelledError:
            if not is_cut_short:
                raise
        return is_cut_short


async def prove(
    settings: Settings,
    name: str,
    attempts: Sequence[Attempt],
    on_stage: OnStage = lambda *_: None,
    *,
    force: bool = False,
) -> tuple[list[TargetReport], DaemonLink]:
    """Run these probes on each partition of one GPU, whatever the daemon holds against it, until one fails.

    Give a report for each partition, by these probes and the readings alone, and the link, whose `report`
    is the daemon's once it has the results. A GPU that its driver calls failed now is not probed.
    """
    stop = Stop()
    async with Supervisor() as supervisor, DaemonLink(settings) as daemon:
        survey = Survey(supervisor, settings)
        found, _ = await asyncio.gather(survey.take(), daemon.refresh())
        survey.settings = daemon.settings_in_force()
        examination = Examination(survey, find_gpu(found, name), Plan(force=force), daemon, on_stage)
        await stop.cuts_short(examination.run(attempts))
        await daemon.flush(is_stopping=stop.is_set())
        await daemon.refresh()  # after a stop too, or what remains would be told as it was before
        return examination.reports(), daemon


async def examine_once(
    examinations: Sequence[Examination], find_slow: FindSlow, stop: Stop
) -> list[TargetReport]:
    """A GPU that seems slow is measured again alone, since its neighbours may have been in its way."""

    async def examine() -> None:
        await _run_all(examinations)
        slow = {gpu for gpu, _ in find_slow(_measured(examinations))}
        for examination in examinations:
            if examination.identity.address in slow:
                await examination.measure_again()

    is_stopped = await stop.cuts_short(examine())
    return _reports(examinations, {} if is_stopped else find_slow(_measured(examinations)))


async def burn_in(
    survey: Survey,
    identities: Sequence[Identity],
    plan: Plan,
    daemon: DaemonLink,
    find_slow: FindSlow,
    stop: Stop,
    say: Callable[[str], None],
) -> list[TargetReport]:
    watch = BurnIn(survey, identities, plan.duration_seconds)
    examinations = [Examination(survey, identity, plan, daemon, watch.show) for identity in identities]
    watching = asyncio.create_task(watch.watch(say))
    await stop.cuts_short(_run_all(examinations))
    watching.cancel()
    return [
        replace(
            target.with_findings([] if plan.probe_only else watch.findings(target.gpu)),
            burn_in=watch.extremes(target.gpu),
        )
        for target in _reports(examinations, find_slow(_measured(examinations)))
    ]


async def _run_all(examinations: Sequence[Examination]) -> None:
    """Each is waited for, even after a stop or an error, so that none is left with a result in hand."""
    for error in await asyncio.gather(*(one.run() for one in examinations), return_exceptions=True):
        if error:
            raise error


def _measured(examinations: Sequence[Examination]) -> list[TargetReport]:
    return [target for one in examinations if not one.had_tenant for target in one.reports()]


def _reports(
    examinations: Sequence[Examination], slow: Mapping[tuple[str, int | None], Finding]
) -> list[TargetReport]:
    return [
        target.with_findings([slow[key]] if (key := (target.gpu, target.partition)) in slow else [])
        for examination in examinations
        for target in examination.reports()
    ]
