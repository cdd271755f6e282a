"""The one way to run a probe: lock, look, admit, launch, watch, give the result, and wait out the child.

The daemon, `check` and `check --peers` differ only in their `Policy`.
"""

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncIterator, Callable
from typing import Protocol

from msgspec.structs import replace

from hip_exporter.config.settings import Settings
from hip_exporter.host.kernel_log import boot_id
from hip_exporter.model.probe import ProbeRequest, ProbeResult, Skip, Stage
from hip_exporter.probing.lock import try_lock
from hip_exporter.probing.probe import Probe
from hip_exporter.probing.tenancy import Tenancy
from hip_exporter.supervisor import Supervisor

WATCH_SECONDS = 0.5
_FRESH_SECONDS = 0.5  # a look may share a sample that was under way, if that began no earlier than this
_LOOKS = 3
_LOCK_POLL_SECONDS = 0.05

_LOCKED = Skip("busy", "Another probe holds the GPU: the daemon's, one of `check`, or one that is stuck.")
_STALE = Skip("busy", "The GPU has no fresh sample, so it may be in use. Run `hip-exporter doctor`.")
_ARRIVED = "A tenant arrived, so the probe made way."
_UNSURE = "It could not be told whether the GPU was still free, so the probe left its memory alone."


class Policy(Protocol):
    """What a runner asks of whoever wants the probes."""

    @property
    def settings(self) -> Settings: ...

    @property
    def lock_seconds(self) -> float:
        """How long to wait for another process's probe to end."""

    @property
    def watch_seconds(self) -> float:
        """The time between looks for a tenant, while a probe runs."""

    @property
    def exit_seconds(self) -> float:
        """How long a child may take to go once its probe is over. After that, it is stuck."""

    async def consult(self) -> None:
        """Bring `is_allocated` and `objection` up to date."""

    async def sample(self, address: str) -> None:
        """Read the GPU now."""

    def is_allocated(self, address: str) -> bool | None:
        """Whether a scheduler has given the GPU out. None when unsure."""

    def objection(self, address: str) -> Skip | None:
        """Why no probe may start or go on, whoever holds the GPU."""

    def may_stay_beside_tenant(self, request: ProbeRequest) -> bool: ...


class Runner:
    """Runs probes on one GPU, or on the two of a pair, one at a time."""

    def __init__(self, supervisor: Supervisor, policy: Policy, *tenancies: Tenancy) -> None:
        self.probe: Probe | None = None  # from its launch until its process has gone
        self._supervisor, self._policy = supervisor, policy
        # In address order, so that two commands cannot wait for each other's locks.
        self._tenancies = sorted(tenancies, key=lambda tenancy: tenancy.address)
        self._locks: list[int] = []

    @contextlib.asynccontextmanager
    async def locked(self) -> AsyncIterator[Skip | None]:
        """Keep other processes' probes off the GPUs, or give the reason why that cannot be done.

        Call `run` inside it. A failure and its repeat belong under one lock.
        """
        try:
            yield await self._lock()
        finally:
            while self._locks:
                os.close(self._locks.pop())

    async def run(
        self,
        admit: Callable[[], ProbeRequest | Skip],
        take: Callable[[ProbeResult, bool], None],
        on_stage: Callable[[Stage], None] = lambda _: None,
    ) -> Skip | None:
        """Run one probe, or give the reason why none began. If `probe` is still set afterwards, it is stuck.

        `admit` decides on a fresh look, and nothing is awaited between it and the launch. `take` gets the
        result, and whether a tenant was there, at once and exactly once. That holds though this is cancelled.
        """
        await self._policy.consult()  # before the sample, since a kubelet can be slow
        is_fresh = all(await asyncio.gather(*map(self._look, self._tenancies)))
        request = self._objection() or (admit() if is_fresh else _STALE)
        if isinstance(request, Skip):
            return request
        probe = self._launch(request, on_stage)
        watching = asyncio.create_task(self._watch(probe))
        try:
            await probe.ended()
        except asyncio.CancelledError:
            probe.interrupt("The test was stopped.")
            raise
        finally:
            watching.cancel()
            take(probe.conclusion(), probe.beside_tenant)
        if self.probe and probe.child:  # a driver can take many seconds to close a context
            await probe.child.outlasts(self._policy.exit_seconds)
        return None

    def make_way(self) -> None:
        """Stop the probe if it must go. Whoever learns something new of the GPU may call this at any time."""
        probe = self.probe
        if probe is None:
            return
        if objection := self._objection():
            probe.interrupt(objection.message)
        elif probe.request.turn:
            if any(tenancy.has_new_tenant() for tenancy in self._tenancies):
                probe.give_way(_ARRIVED)
        elif not probe.beside_tenant and any(map(self._has_tenant, self._tenancies)):
            probe.beside_tenant = True
            if not self._policy.may_stay_beside_tenant(probe.request):
                probe.give_way(_ARRIVED)

    async def _lock(self) -> Skip | None:
        sysfs, deadline = self._policy.settings.path.sysfs, time.monotonic() + self._policy.lock_seconds
        try:
            for tenancy in self._tenancies:
                while (lock := try_lock(sysfs, tenancy.address)) is None:
                    if time.monotonic() >= deadline:
                        return _LOCKED
                    await asyncio.sleep(_LOCK_POLL_SECONDS)
                self._locks.append(lock)
        except OSError as error:
            return Skip("no_runtime", f"The probe cannot start: {error.strerror}.", "shortage")
        return None

    async def _look(self, tenancy: Tenancy) -> bool:
        """Give whether a sample has come that is new enough to launch on, and shows no probe of ours."""
        for _ in range(_LOOKS):
            asked_at = time.monotonic()
            await self._policy.sample(tenancy.address)
            if tenancy.may_show_our_probe():
                await asyncio.sleep(tenancy.probe_lingers_until - time.monotonic())
            elif tenancy.gpu.sampled_at > asked_at - _FRESH_SECONDS:
                tenancy.observe(self._policy.is_allocated(tenancy.address))
                return True
        return False

    def _launch(self, request: ProbeRequest, on_stage: Callable[[Stage], None]) -> Probe:
        assert len(self._locks) == len(self._tenancies)
        boot = boot_id(self._policy.settings.path.procfs)
        is_in_use = any(tenancy.occupancy.idle_since is None for tenancy in self._tenancies)
        request = replace(request, beside_tenant=is_in_use)
        probe = Probe(self._supervisor, request, self._locks, on_stage, boot_id=boot)
        if probe.child:
            self.probe = probe
            probe.child.reaped.add_done_callback(lambda _: self._note_gone())
            for tenancy in self._tenancies:
                tenancy.note_probe_start(probe.child.pid)
        return probe

    def _note_gone(self) -> None:
        self.probe = None
        for tenancy in self._tenancies:
            tenancy.note_probe_end()

    async def _watch(self, probe: Probe) -> None:
        """Each GPU is watched on its own, so that a read that blocks hides no tenant of the other."""

        async def watch(address: str) -> None:
            while True:
                await asyncio.sleep(self._policy.watch_seconds)
                if probe.request.turn or not probe.beside_tenant:
                    await self._policy.sample(address)
                self.make_way()

        await asyncio.gather(self._answer(probe), *(watch(tenancy.address) for tenancy in self._tenancies))

    async def _answer(self, probe: Probe) -> None:
        """Let the probe take the memory only on a new look. The scheduler goes last, as it knows first."""
        while await probe.is_asking.wait():
            asked_at = time.monotonic()
            await asyncio.gather(*(self._policy.sample(tenancy.address) for tenancy in self._tenancies))
            await self._policy.consult()
            self.make_way()
            is_sure = all(
                one.gpu.sampled_at > asked_at - _FRESH_SECONDS
                and self._policy.is_allocated(one.address) is not None
                for one in self._tenancies
            )
            if not is_sure and not probe.beside_tenant:
                probe.interrupt(_UNSURE)
            probe.allow()

    def _objection(self) -> Skip | None:
        return next(filter(None, (self._policy.objection(one.address) for one in self._tenancies)), None)

    def _has_tenant(self, tenancy: Tenancy) -> bool:
        return bool(self._policy.is_allocated(tenancy.address)) or tenancy.has_new_tenant()
