"""Runs one probe in a child process, under its deadline."""

import asyncio
import os
import random
import time
from collections.abc import Callable, Sequence

import msgspec
from msgspec.structs import replace

from hip_exporter.config.settings import Settings
from hip_exporter.host.stopwatch import Stopwatch
from hip_exporter.model.device import Identity, Partition
from hip_exporter.model.probe import (
    COMPILING,
    TURN_DUTY_RATIO,
    Asking,
    Finished,
    Injection,
    Level,
    ProbeMessage,
    ProbeRequest,
    ProbeResult,
    Skip,
    Stage,
    Turn,
)
from hip_exporter.probing.deadline import Deadline, Expiry
from hip_exporter.probing.outcome import conclude
from hip_exporter.probing.repeats import Attempt
from hip_exporter.supervisor import Child, Supervisor

_DECODER = msgspec.json.Decoder(ProbeMessage)
_MAX_REPORTS = 10_000
_DEEP_TIMEOUT_FACTOR = 10
_STAGED_HANG_SECONDS = 2.0


def make_request(
    settings: Settings,
    identity: Identity,
    partition: Partition,
    level: Level | None,
    seed: int | None = None,
    injection: Injection | None = None,
    *,
    hunt: str | None = None,
    load_seconds: float | None = None,
) -> ProbeRequest:
    """Describe a probe of one partition. With no `seed`, it gets a random one."""
    timeout = settings.probe.timeout_seconds * (_DEEP_TIMEOUT_FACTOR if level == "deep" else 1)
    return ProbeRequest(
        address=identity.address,
        vendor=identity.vendor,
        partition=partition,
        level=level,
        seed=random.getrandbits(32) if seed is None else seed,
        timeout_seconds=timeout + (load_seconds or 0),
        cache_directory=str(settings.path.cache_directory.absolute()),
        injection=injection,
        integrated=identity.integrated,
        sysfs=os.path.abspath(settings.path.sysfs),
        hunt=hunt,
        load_seconds=load_seconds,
    )


def request_for(
    settings: Settings,
    identity: Identity,
    partition: Partition,
    attempt: Attempt,
    injection: Injection | None = None,
) -> ProbeRequest:
    level, seed, hunt, load = attempt.level, attempt.seed, attempt.hunt, attempt.load_seconds
    return make_request(settings, identity, partition, level, seed, injection, hunt=hunt, load_seconds=load)


def in_turn(request: ProbeRequest, turn: Turn) -> ProbeRequest:
    return replace(
        request, turn=turn, timeout_seconds=request.timeout_seconds + turn.budget_seconds / TURN_DUTY_RATIO
    )


class Probe:
    """One running probe. Making it starts the child, which inherits `locks` and keeps them while stuck."""

    def __init__(
        self,
        supervisor: Supervisor,
        request: ProbeRequest,
        locks: Sequence[int] = (),
        on_stage: Callable[[Stage], None] = lambda _: None,
        *,
        boot_id: str | None = None,
    ) -> None:
        self.request = request
        self.beside_tenant = request.beside_tenant  # or one has come since
        self.child: Child | None = None
        self.is_asking = asyncio.Event()  # for leave to take the memory
        self._on_stage = on_stage
        self._stage: str | None = None
        self._must_give_way: str | None = None
        self._reports: list[ProbeMessage] = []
        self._cut_short: Skip | None = None
        self._deadline = Deadline(request.timeout_seconds)
        self._id, self._boot_id, self._started = os.urandom(16).hex(), boot_id, time.monotonic()
        try:
            self.child = supervisor.start("hip_exporter.workers.probe", _DECODER, self._hear, locks)
        except OSError as error:
            self._cut_short = Skip("no_runtime", f"The probe cannot start: {error.strerror}.", "shortage")
            return
        self.child.send(request)
        timing = asyncio.get_running_loop().create_task(self._keep_time(Stopwatch(self.child.pid)))
        self.child.ended.add_done_callback(lambda _: timing.cancel())

    @property
    def is_running(self) -> bool:
        """Whether the child is still there, as a stuck one is."""
        return self.child is not None and not self.child.reaped.done()

    def interrupt(self, why: str) -> None:
        """End the probe early, as a skip with this message."""
        if self.child:
            self._cut_short = Skip("interrupted", why)
            self.child.stop()

    def give_way(self, why: str) -> None:
        """Interrupt it, but let a compile finish first.

        That uses no GPU, and takes longer than a gap between jobs. Cut short, it would never fill the cache.
        """
        self._must_give_way = why
        if self._stage != COMPILING:
            self.interrupt(why)

    def allow(self) -> None:
        assert self.child
        self.is_asking.clear()
        self.child.send(Asking())

    async def ended(self) -> None:
        if self.child:
            await asyncio.shield(self.child.ended)

    def conclusion(self) -> ProbeResult:
        """Say what came of a probe that has ended, or has been interrupted."""
        ending = self._cut_short or (self.child and self.child.ended.result())
        assert ending
        result = conclude(self.request, self._reports, ending, time.time(), beside_tenant=self.beside_tenant)
        return replace(result, id=self._id, boot_id=self._boot_id, started_monotonic=self._started)

    async def result(self) -> ProbeResult:
        await self.ended()
        return self.conclusion()

    def _hear(self, report: ProbeMessage) -> None:
        assert self.child
        self._reports.append(report)
        if len(self._reports) > _MAX_REPORTS:
            self.child.stop("flood")
        if isinstance(report, Finished):
            self.child.stop()  # its pipe would close only once the driver had let go of its memory
        if isinstance(report, Asking):
            self.is_asking.set()
        if isinstance(report, Stage):
            self._stage = report.name
            if self._must_give_way:
                self.give_way(self._must_give_way)
            self._on_stage(report)
            self._expire(self._deadline.note_progress(report.name))
            injection = self.request.injection
            if injection and injection.kind == "hang" and injection.check == report.name:
                self._stop_after(self.child, _STAGED_HANG_SECONDS)

    async def _keep_time(self, stopwatch: Stopwatch) -> None:
        expiry = None
        while expiry is None:
            await asyncio.sleep(self._deadline.lap_seconds)
            expiry = self._deadline.note_lap(stopwatch.lap(self._deadline.lap_seconds))
        self._expire(expiry)

    def _expire(self, expiry: Expiry | None) -> None:
        assert self.child
        if expiry and not self.child.is_ending:
            self._cut_short = expiry if isinstance(expiry, Skip) else None
            self.child.stop("deadline")

    @staticmethod
    def _stop_after(child: Child, seconds: float) -> None:
        timer = asyncio.get_running_loop().call_later(seconds, child.stop, "deadline")
        child.ended.add_done_callback(lambda _: timer.cancel())
