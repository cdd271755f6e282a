"""Probes each GPU when the schedule permits: while it is idle, between its jobs, or in turn beside one."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from hip_exporter.config.settings import Settings
from hip_exporter.daemon.probe_log import ProbeLog
from hip_exporter.health.gpu import Gpu
from hip_exporter.host.namespaces import in_host_pid_namespace
from hip_exporter.logs import log
from hip_exporter.model.probe import ProbeRequest, ProbeResult, Skip
from hip_exporter.probing.lock import is_locked
from hip_exporter.probing.probe import in_turn, request_for
from hip_exporter.probing.programs import DailyPrograms
from hip_exporter.probing.repeats import Attempt
from hip_exporter.probing.runner import WATCH_SECONDS, Runner
from hip_exporter.probing.schedule import Situation, pause, permit, seconds_to_launch, turn_of
from hip_exporter.probing.target import Target
from hip_exporter.probing.tenancy import Tenancy
from hip_exporter.supervisor import Supervisor

_STAGGER_SECONDS = 5.0
_CLOSE_WATCH_SECONDS = 0.1  # a probe is gone within 0.2 s of a new process
_GAP_WATCH_SECONDS = 0.5
_MOST_PROBES_AT_ONCE = 3
_AT_ONCE_SECONDS = 0.001  # as a period
_NOT_DUE = Skip("interrupted", "No probe is due any more.")
_CLOSED = Skip("interrupted", "The GPU is no longer watched.")
_MAY_BE_PAUSED = Skip("paused", "The stored state may hold a pause, and the disk has not yet given it.")


@dataclass
class ProberContext:
    """What the probers of all GPUs share."""

    supervisor: Supervisor
    settings: Callable[[], Settings]
    sample: Callable[[Gpu], Awaitable[None]]
    attribute: Callable[[], Awaitable[None]]
    is_allocated: Callable[[str], bool | None]
    has_paused_neighbour: Callable[[Gpu], bool]
    is_reading_state: Callable[[], bool]
    on_change: Callable[[], None]
    programs: DailyPrograms
    gaps: "GapWatch" = field(default_factory=lambda: GapWatch())
    # Where there is time, probes go one at a time. A slow one lets the next start and keeps a slot, so a hang
    # delays few others.
    queue: asyncio.Lock = field(default_factory=asyncio.Lock)
    slots: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_MOST_PROBES_AT_ONCE))


class Prober:
    """Decides when one GPU is probed, and gives the results to the engine. It is its runner's policy."""

    lock_seconds = 0.0

    def __init__(self, gpu: Gpu, context: ProberContext) -> None:
        self.gpu = gpu
        self.tenancy = Tenancy(gpu, sees_host_pids=in_host_pid_namespace(context.settings().path.procfs))
        self.runner = Runner(context.supervisor, self, self.tenancy)
        self.log = ProbeLog(gpu.address)
        self._context = context
        self._task: asyncio.Task[None] | None = None
        self._resampling: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._closed = False
        self._served_unix = -math.inf  # the last instant that a probe beside the tenants was started for

    def close(self) -> None:
        self._closed = True
        self.runner.make_way()

    # The policy

    @property
    def settings(self) -> Settings:
        return self._context.settings()

    @property
    def exit_seconds(self) -> float:
        return self.settings.probe.timeout_seconds

    @property
    def watch_seconds(self) -> float:
        probe = self.runner.probe
        return WATCH_SECONDS if probe and probe.beside_tenant else _CLOSE_WATCH_SECONDS

    async def consult(self) -> None:
        await self._context.attribute()

    async def sample(self, _: str, /) -> None:
        await self._context.sample(self.gpu)

    def is_allocated(self, address: str) -> bool | None:
        return self._context.is_allocated(address)

    def objection(self, _: str, /) -> Skip | None:
        return _CLOSED if self._closed else self.pause()

    def may_stay_beside_tenant(self, request: ProbeRequest) -> bool:
        return self.settings.probe.when == "always" and request.level == "quick" and not request.hunt

    def pause(self) -> Skip | None:
        """Give the pause that keeps every probe off the GPU, a command's too."""
        if self._context.is_reading_state():
            return _MAY_BE_PAUSED
        return pause(
            own=bool(self.gpu.paused_until_unix), neighbours=self._context.has_paused_neighbour(self.gpu)
        )

    # The schedule

    def consider(self) -> None:
        """Call it after each sample. It also calls itself when a probe falls due."""
        if self._timer:
            self._timer.cancel()
        if self._closed or (self.gpu.sampled_at == -math.inf and not self.gpu.paused_until_unix):
            return
        if self.runner.probe:
            self.runner.make_way()
            return
        self._look_for_stuck_probe()
        self.tenancy.observe(self._context.is_allocated(self.gpu.address))
        if self._task and not self._task.done():
            return
        for target in sorted(self.gpu.targets.values(), key=lambda one: one.due_times(self.settings.probe)):
            if request := self._due_request(target):
                self._task = asyncio.create_task(self._attempt(target, request))
                self._task.add_done_callback(self._attempted)
                return
        self._wake_when_due()
        self._context.gaps.follow(self)

    @property
    def awaits_gap(self) -> bool:
        """Whether a probe is due, and a job or what it has left behind may be all that is in its way."""
        occupancy, now, reading = self.tenancy.occupancy, time.monotonic(), self.gpu.reading
        is_due = any(one.next_attempt(self.settings.probe, "quick", now) for one in self.gpu.targets.values())
        has_job = self._has_scheduler and (occupancy.allocated or occupancy.is_in_gap(now))
        is_ruled_out = self._closed or self.pause() or (reading and reading.exclusive == "mig")
        return bool(is_due and has_job and not is_ruled_out and not self.runner.probe)

    @property
    def _has_scheduler(self) -> bool:
        return bool(self.settings.attribution.kubelet_socket or self.settings.attribution.slurm_job_directory)

    @property
    def _takes_turns(self) -> bool:
        return self.settings.probe.when == "steady" and self.tenancy.occupancy.idle_since is None

    def _attempted(self, task: "asyncio.Task[None]") -> None:
        if not task.cancelled():
            task.result()
            self.consider()

    def _wake_when_due(self) -> None:
        settings, now = self.settings.probe, time.monotonic()
        times = [due for target in self.gpu.targets.values() for due in target.due_times(settings)]
        if self._takes_turns:
            times.append(now + seconds_to_launch(turn_of(settings), time.time(), self._served_unix))
        if upcoming := [due for due in times if now < due < math.inf]:
            self._timer = asyncio.get_running_loop().call_at(min(upcoming), self.consider)

    def _look_for_stuck_probe(self) -> None:
        """One that an earlier daemon or `check` left behind holds the GPU's lock for as long as it lasts."""
        if self.gpu.card.episode("stuck_probe") and not is_locked(self.settings.path.sysfs, self.gpu.address):
            self._note_stuck(is_stuck=False)

    def _due_request(self, target: Target) -> ProbeRequest | None:
        """Give the probe to run now, if any. One that is due and may not run counts as a skip."""
        settings, now, gpu = self.settings.probe, time.monotonic(), self.gpu
        if settings.when == "never":
            self._skip(target, None)
            return None
        situation = Situation(
            gpu.identity,
            gpu.reading,
            self.tenancy.occupancy,
            target.partition.index,
            paused=bool(gpu.paused_until_unix),
            neighbour_paused=self._context.has_paused_neighbour(gpu),
            has_scheduler=self._has_scheduler,
            awaits_proof=target.awaits_proof,
        )
        permitted = permit(settings, situation, now)
        if isinstance(permitted, Skip):
            if target.next_attempt(settings, "quick", now):
                self._skip(target, permitted)
            return None
        if self._takes_turns:
            return self._request_in_turn(target)
        attempt = target.next_attempt(settings, permitted, now, is_in_gap=situation.occupancy.is_in_gap(now))
        if attempt is None:
            return None
        return replace(self._request_for(target, attempt), asks_for_memory=attempt.level == "deep")

    def _request_in_turn(self, target: Target) -> ProbeRequest | None:
        """Whatever is due waits for the common instant. Only a wrong answer is worth a stall of its own."""
        turn, status = turn_of(self.settings.probe), target.status
        if status.skip != (status.last and status.last.skip):
            self._skip(target, None)  # nothing is in the way any more
        if target.has_just_been_wrong:
            turn = replace(turn, period_seconds=_AT_ONCE_SECONDS)
        elif seconds_to_launch(turn, time.time(), self._served_unix):
            return None
        return in_turn(self._request_for(target, target.attempt_in_turn()), turn)

    def _request_for(self, target: Target, attempt: Attempt) -> ProbeRequest:
        if attempt.seed is None:
            attempt = replace(attempt, seed=self._context.programs.seed_for(target.status.properties))
        return request_for(self.settings, self.gpu.identity, target.partition, attempt)

    def _skip(self, target: Target, skip: Skip | None) -> None:
        if target.note_skip(skip, self.settings.probe.interval_seconds, time.monotonic()):
            if skip:
                log.debug("probe skipped", gpu=self.gpu.address, reason=skip.reason, message=skip.message)
            self._context.on_change()

    async def _attempt(self, target: Target, request: ProbeRequest) -> None:
        if request.turn or self.tenancy.occupancy.is_in_gap(time.monotonic()):
            refusal = await self._run(target)
        else:
            async with self._context.slots:
                async with self._context.queue:
                    running = asyncio.create_task(self._run(target))
                    await asyncio.wait([running], timeout=_STAGGER_SECONDS)
                refusal = await running
        if refusal is _NOT_DUE:
            return
        if refusal:
            if not self._closed and self._due_request(target):
                self._skip(target, refusal)
            await asyncio.sleep(min(_STAGGER_SECONDS, self.settings.sample.interval_seconds))
        elif self.runner.probe and (stuck := self.runner.probe.child):
            # Nothing else starts on the GPU meanwhile, so no repeat can confirm the failure: time does.
            log.error("probe is stuck", gpu=self.gpu.address, pid=stuck.pid)
            self._note_stuck(is_stuck=True)
            await asyncio.wait([stuck.reaped])
            self._note_stuck(is_stuck=False)

    async def _run(self, target: Target) -> Skip | None:
        async with self.runner.locked() as refusal:
            return refusal or await self.runner.run(partial(self._admit, target), partial(self._take, target))

    def _admit(self, target: Target) -> ProbeRequest | Skip:
        request = (
            self._due_request(target) if target is self.gpu.targets.get(target.partition.index) else None
        )
        if request and request.turn:
            self._served_unix = request.turn.next_instant(time.time())
        return request or _NOT_DUE

    def _take(self, target: Target, result: ProbeResult, _: bool) -> None:
        if self._closed:
            return  # we cut it short, which says nothing of the GPU
        temperatures = self.gpu.reading.temperatures_celsius if self.gpu.reading else {}
        self.log.tell(result, self.gpu.record_probe(result, temperatures))
        self._context.programs.note(result, str(self.settings.path.cache_directory.absolute()))
        if result.outcome == "interrupted" and not result.turn and self.is_allocated(self.gpu.address):
            target.keep_due()  # for the next gap
        self._context.on_change()
        self._resampling = asyncio.create_task(self._resample(result.started_monotonic or 0.0))

    async def _resample(self, started: float) -> None:
        """Replace any sample that shows the probe as load."""
        await asyncio.sleep(2 * WATCH_SECONDS)
        if started < self.gpu.sampled_at < time.monotonic() - WATCH_SECONDS and self.runner.probe is None:
            await self._context.sample(self.gpu)

    def _note_stuck(self, *, is_stuck: bool) -> None:
        self.gpu.note_stuck_probe(is_stuck=is_stuck)
        self._context.on_change()


class GapWatch:
    """Asks the scheduler often, once for all GPUs, for as long as a probe waits for a job to end."""

    def __init__(self) -> None:
        self._probers: set[Prober] = set()
        self._task: asyncio.Task[None] | None = None

    def follow(self, prober: Prober) -> None:
        if prober.awaits_gap:
            self._probers.add(prober)
            if self._task is None or self._task.done():
                self._task = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        while self._probers:
            await next(iter(self._probers)).consult()
            # Each sample has its GPU considered for a probe.
            freed = [one for one in self._probers if one.is_allocated(one.gpu.address) is False]
            await asyncio.gather(*(one.sample(one.gpu.address) for one in freed))
            await asyncio.sleep(_GAP_WATCH_SECONDS)
            self._probers = {one for one in self._probers if one.awaits_gap}
