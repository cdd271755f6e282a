"""Probes one GPU whenever a probe is due and the schedule permits."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from hip_exporter.config.settings import Settings
from hip_exporter.daemon.probe_log import ProbeLog
from hip_exporter.health.gpu import Gpu
from hip_exporter.host.namespaces import in_host_pid_namespace
from hip_exporter.logs import log
from hip_exporter.model.probe import ProbeRequest, ProbeResult, Skip
from hip_exporter.probing.lock import is_locked
from hip_exporter.probing.probe import request_for
from hip_exporter.probing.repeats import Attempt
from hip_exporter.probing.runner import WATCH_SECONDS, Runner
from hip_exporter.probing.schedule import Situation, pause, permit
from hip_exporter.probing.target import Target
from hip_exporter.probing.tenancy import Tenancy
from hip_exporter.supervisor import Supervisor

_STAGGER_SECONDS = 5.0
_MOST_PROBES_AT_ONCE = 3
_NOT_DUE = Skip("interrupted", "No probe is due any more.")
_CLOSED = Skip("interrupted", "The GPU is no longer watched.")


@dataclass
class ProberContext:
    """What the probers of all GPUs share."""

    supervisor: Supervisor
    settings: Callable[[], Settings]
    sample: Callable[[Gpu], Awaitable[None]]
    attribute: Callable[[], Awaitable[None]]
    is_allocated: Callable[[str], bool | None]
    has_paused_neighbour: Callable[[Gpu], bool]
    on_change: Callable[[], None]
    # Probes go one at a time. A slow one gives up the turn and keeps a slot, so a hang delays few others.
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    slots: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_MOST_PROBES_AT_ONCE))


class Prober:
    """Decides when one GPU is probed, and gives the results to the engine. It is its runner's policy."""

    lock_seconds = 0.0
    watch_seconds = WATCH_SECONDS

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
        for target in self.gpu.targets.values():
            if self._due_attempt(target):
                self._task = asyncio.create_task(self._attempt(target))
                self._task.add_done_callback(self._attempted)
                return
        self._wake_when_due()

    def _attempted(self, task: "asyncio.Task[None]") -> None:
        if not task.cancelled():
            task.result()
            self.consider()

    def _wake_when_due(self) -> None:
        settings, now = self.settings.probe, time.monotonic()
        times = [due for target in self.gpu.targets.values() for due in target.due_times(settings)]
        if upcoming := [due for due in times if now < due < math.inf]:
            self._timer = asyncio.get_running_loop().call_at(min(upcoming), self.consider)

    def _look_for_stuck_probe(self) -> None:
        """One that an earlier daemon or `check` left behind holds the GPU's lock for as long as it lasts."""
        if self.gpu.card.episode("stuck_probe") and not is_locked(self.settings.path.sysfs, self.gpu.address):
            self._note_stuck(is_stuck=False)

    def _due_attempt(self, target: Target) -> Attempt | None:
        """Give the probe to run now, if any. One that is due and may not run counts as a skip."""
        settings, now, gpu = self.settings.probe, time.monotonic(), self.gpu
        if settings.when == "never":
            self._skip(target, None)
            return None
        if not target.next_attempt(settings, "standard", now):
            return None
        situation = Situation(
            gpu.identity,
            gpu.reading,
            self.tenancy.occupancy,
            target.partition.index,
            paused=bool(gpu.paused_until_unix),
            neighbour_paused=self._context.has_paused_neighbour(gpu),
        )
        permitted = permit(settings, situation, now)
        if not isinstance(permitted, Skip):
            return target.next_attempt(settings, permitted, now)
        if target.next_attempt(settings, "quick", now):
            self._skip(target, permitted)
        return None

    def _skip(self, target: Target, skip: Skip | None) -> None:
        if target.note_skip(skip, self.settings.probe.interval_seconds, time.monotonic()):
            if skip:
                log.debug("probe skipped", gpu=self.gpu.address, reason=skip.reason, message=skip.message)
            self._context.on_change()

    async def _attempt(self, target: Target) -> None:
        async with self._context.slots:
            async with self._context.turn:
                running = asyncio.create_task(self._run(target))
                await asyncio.wait([running], timeout=_STAGGER_SECONDS)
            refusal = await running
        if refusal:
            if refusal is not _NOT_DUE and not self._closed and self._due_attempt(target):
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
            return refusal or await self.runner.run(lambda: self._admit(target), self._take)

    def _admit(self, target: Target) -> ProbeRequest | Skip:
        if target is self.gpu.targets.get(target.partition.index) and (attempt := self._due_attempt(target)):
            return request_for(self.settings, self.gpu.identity, target.partition, attempt)
        return _NOT_DUE

    def _take(self, result: ProbeResult, _: bool) -> None:
        if self._closed:
            return  # we cut it short, which says nothing of the GPU
        temperatures = self.gpu.reading.temperatures_celsius if self.gpu.reading else {}
        self.log.tell(result, self.gpu.record_probe(result, temperatures))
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
