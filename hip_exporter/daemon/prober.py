"""Probes one GPU whenever a probe is due and the schedule permits."""

import asyncio
import contextlib
import math
import os
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from hip_exporter.config.settings import Settings
from hip_exporter.daemon.probe_log import ProbeLog
from hip_exporter.daemon.tenancy import Tenancy
from hip_exporter.health.gpu import Gpu
from hip_exporter.host.namespaces import in_host_pid_namespace
from hip_exporter.logs import log
from hip_exporter.model.probe import Skip
from hip_exporter.probing.lock import try_lock
from hip_exporter.probing.probe import Probe, make_request
from hip_exporter.probing.repeats import Attempt
from hip_exporter.probing.schedule import Situation, permit
from hip_exporter.probing.target import Target
from hip_exporter.supervisor import Child, Supervisor

_STAGGER_SECONDS = 5.0
_WATCH_SECONDS = 0.5
_MOST_PROBES_AT_ONCE = 3
_LOCKED = Skip("busy", "Another process holds the GPU's probe lock: `hip-exporter check`, or a stuck probe.")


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
    """Starts the probes of one GPU, stops them when a tenant comes, and gives their results to the engine."""

    def __init__(self, gpu: Gpu, context: ProberContext) -> None:
        self.gpu = gpu
        self.probe: Probe | None = None
        self.tenancy = Tenancy(gpu, sees_host_pids=in_host_pid_namespace(context.settings().path.procfs))
        self.log = ProbeLog(gpu.address)
        self._context = context
        self._task: asyncio.Task[None] | None = None
        self._watcher: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._closed = False

    def close(self) -> None:
        self._closed = True
        self.interrupt("The GPU is no longer watched.")

    def interrupt(self, why: str) -> None:
        if self.probe:
            self.probe.interrupt(why)

    def consider(self) -> None:
        """Call it after each sample. It also calls itself when a probe falls due."""
        if self._timer:
            self._timer.cancel()
        if self._closed or (self.gpu.sampled_at == -math.inf and not self.gpu.paused_until_unix):
            return
        if self.probe:
            self.make_way()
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
        settings, now = self._context.settings().probe, time.monotonic()
        times = [due for target in self.gpu.targets.values() for due in target.due_times(settings)]
        if upcoming := [due for due in times if now < due < math.inf]:
            self._timer = asyncio.get_running_loop().call_at(min(upcoming), self.consider)

    def make_way(self) -> None:
        """Stop a running probe if the GPU has a new tenant."""
        probe, allocated = self.probe, self._context.is_allocated(self.gpu.address)
        if probe and not probe.beside_tenant and (allocated or self.tenancy.has_tenant_beside_probe()):
            probe.beside_tenant = True
            if (
                self._context.settings().probe.when != "always"
                or probe.request.level != "quick"
                or probe.request.hunt
            ):
                probe.interrupt("A tenant arrived, so the probe made way.")

    def _look_for_stuck_probe(self) -> None:
        """One that an earlier daemon or `check` left behind holds the GPU's lock for as long as it lasts."""
        if self.gpu.card.episode("stuck_probe"):
            with contextlib.suppress(OSError):
                if (lock := try_lock(self._context.settings().path.sysfs, self.gpu.address)) is not None:
                    os.close(lock)
                    self.gpu.note_stuck_probe(is_stuck=False)
                    self._context.on_change()

    def _due_attempt(self, target: Target) -> Attempt | None:
        """Give the probe to run now, if any. One that is due and may not run counts as a skip."""
        settings, now, gpu = self._context.settings().probe, time.monotonic(), self.gpu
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
        if target.note_skip(skip, self._context.settings().probe.interval_seconds, time.monotonic()):
            if skip:
                log.debug("probe skipped", gpu=self.gpu.address, reason=skip.reason, message=skip.message)
            self._context.on_change()

    async def _attempt(self, target: Target) -> None:
        async with self._context.slots:
            async with self._context.turn:
                probe = self._launch(target) if await self._look_again() else None
                if probe and probe.child:
                    self._watcher = asyncio.create_task(self._watch(probe, probe.child))
                    await asyncio.wait([probe.child.ended], timeout=_STAGGER_SECONDS)
            result = await probe.result() if probe else None
        if probe is None or result is None:
            await asyncio.sleep(min(_STAGGER_SECONDS, self._context.settings().sample.interval_seconds))
            return
        try:
            if self._closed:
                return  # we cut it short, which says nothing of the GPU
            temperatures = self.gpu.reading.temperatures_celsius if self.gpu.reading else {}
            self.log.tell(result, self.gpu.record_probe(result, temperatures))
            self._context.on_change()
            if probe.child and probe.is_running:
                await self._outwait(probe.child)
        finally:
            self.probe = None
            self.tenancy.note_probe_end()

    async def _look_again(self) -> bool:
        """Give whether the look is fit to launch on. The sample goes last, since a kubelet can be slow."""
        await self._context.attribute()
        for _ in range(2):
            asked_at = time.monotonic()
            await self._context.sample(self.gpu)
            if not self.tenancy.may_show_our_probe():
                self.tenancy.observe(self._context.is_allocated(self.gpu.address))
                return self.gpu.sampled_at > asked_at - _WATCH_SECONDS and not self._closed
            await asyncio.sleep(self.tenancy.probe_lingers_until - time.monotonic())
        return False

    def _launch(self, target: Target) -> Probe | None:
        settings, index = self._context.settings(), target.partition.index
        attempt = self._due_attempt(target) if target is self.gpu.targets.get(index) else None
        if attempt is None:
            return None
        try:
            lock = try_lock(settings.path.sysfs, self.gpu.address)
        except OSError as error:
            self._skip(target, Skip("no_runtime", f"The probe cannot start: {error.strerror}."))
            return None
        if lock is None:
            self._skip(target, _LOCKED)
            return None
        request = make_request(
            settings, self.gpu.identity, target.partition, attempt.level, attempt.seed, hunt=attempt.hunt
        )
        probe = self.probe = Probe(self._context.supervisor, request, lock)
        os.close(lock)
        probe.beside_tenant = self.tenancy.occupancy.idle_since is None
        if probe.child:
            self.tenancy.note_probe_start(probe.child.pid)
        return probe

    async def _watch(self, probe: Probe, child: Child) -> None:
        """Look for tenants while a probe lasts. Then replace any sample that shows it as load."""
        started = time.monotonic()
        while not (await asyncio.wait([child.ended], timeout=_WATCH_SECONDS))[0]:
            if not probe.beside_tenant:
                await self._context.sample(self.gpu)
        await asyncio.sleep(2 * _WATCH_SECONDS)
        if started < self.gpu.sampled_at < time.monotonic() - _WATCH_SECONDS and self.probe is None:
            await self._context.sample(self.gpu)

    async def _outwait(self, stuck: Child) -> None:
        """Nothing else starts on the GPU meanwhile, so no repeat can confirm the failure: time does."""
        await asyncio.wait([stuck.reaped], timeout=self._context.settings().probe.timeout_seconds)
        if stuck.reaped.done():
            return
        log.error("probe is stuck", gpu=self.gpu.address, pid=stuck.pid)
        self.gpu.note_stuck_probe(is_stuck=True)
        self._context.on_change()
        await asyncio.wait([stuck.reaped])
        self.gpu.note_stuck_probe(is_stuck=False)
        self._context.on_change()
