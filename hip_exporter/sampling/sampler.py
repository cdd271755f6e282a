"""Keeps one vendor's sampler child running, and holds it to its deadlines."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from hip_exporter.config.settings import SampleSettings
from hip_exporter.model.device import Identity
from hip_exporter.model.sample import (
    BLOCKED_READ,
    NO_ANSWER,
    Discovered,
    ErrorSource,
    Problem,
    Sample,
    Sampled,
    SampleRequest,
    SamplerMessage,
    SamplerSetup,
)
from hip_exporter.supervisor import Child, Ending, Supervisor

_DECODER = msgspec.json.Decoder(SamplerMessage)
_START_SECONDS = 30.0  # without persistence mode, NVML starts every GPU first
_MAX_BACK_OFF_CYCLES = 4
_FIRST_PATIENCE_CYCLES = 3
_MAX_PATIENCE_CYCLES = 24
_SLOW_READ = "reads of the GPU take longer than sample.timeout"


class _Awaited:
    """An answer that is due by a deadline."""

    def __init__(self, seconds: float, on_late: Callable[[], None]) -> None:
        loop = asyncio.get_running_loop()
        self.over: asyncio.Future[None] = loop.create_future()
        self._timer = loop.call_later(seconds, on_late)

    def close(self) -> None:
        self._timer.cancel()
        self.over.set_result(None)


class Sampler:
    """Every sample that is asked for ends in `on_sample`, with no reading if it failed or came late."""

    def __init__(
        self,
        supervisor: Supervisor,
        setup: SamplerSetup,
        settings: SampleSettings,
        on_sample: Callable[[Sampled], None],
        on_change: Callable[[], None],
    ) -> None:
        self.setup, self.settings = setup, settings
        self.offered: tuple[str, ...] = ()
        self.unopened: dict[str, str] = {}  # those of them that the driver cannot open, and why
        self.error: str | None = None
        self.has_answered = False  # well or badly, or it has nothing to answer
        self.discovered: Discovered | None = None  # the last good answer of the child that is running
        self._is_resting = False
        self._supervisor, self._on_sample, self._on_change = supervisor, on_sample, on_change
        self._child: Child | None = None
        self._discovery: _Awaited | None = None
        self._skipped: frozenset[str] = frozenset()
        self._pending: dict[str, _Awaited] = {}
        self._blocked: dict[str, int] = {}  # by address, the cycles since its read missed the deadline
        self._slow: set[str] = set()  # GPUs whose last read did return, though late
        self._dying: dict[Child, frozenset[str]] = {}  # with the GPUs that each was blocked on
        self._unreported_xids: defaultdict[str, Counter[int]] = defaultdict(Counter)
        self._patience_cycles = _FIRST_PATIENCE_CYCLES
        self._failures = self._rest_cycles = 0

    @property
    def dying(self) -> list[Child]:
        return list(self._dying)

    @property
    def is_waiting(self) -> bool:
        return bool(self._discovery or self._pending)

    def cycle(self, shared: frozenset[str] = frozenset()) -> None:
        """Discover, and sample every GPU. It does not wait."""
        if self._discovery:
            return
        if self._is_resting:
            self._is_resting, self.has_answered = False, bool(self.offered or self.error)
        self._give_up_on_blocked_reads()
        seconds = max(self.settings.timeout_seconds, 0 if self._child else _START_SECONDS)
        child = self._child or self._start()
        if child is None:
            self._fail_gpus("driver", self.error or "the sampler is not running")
            return
        unanswered = self._unanswered()
        for address in unanswered.intersection(self.offered):
            self._time_out(address)
        self._skipped = unanswered.union(self._pending)
        child.send(SampleRequest(skip=self._skipped, shared=shared))
        self._discovery = _Awaited(seconds, lambda: self._fail("timeout", NO_ANSWER))

    async def look(self, address: str) -> None:
        """Sample one GPU now."""
        wanted = address in self.offered and address not in self._unanswered() | self.setup.leave_alone
        if self._child and wanted and address not in self._pending:
            self._child.send(SampleRequest((address,)))
            self._expect(address)
        if address in self._pending:
            await asyncio.wait([self._pending[address].over])

    async def settled(self) -> None:
        """Wait for the answers to the current cycle, or for their deadlines."""
        if self._discovery:
            await asyncio.wait([self._discovery.over])
        if self._pending:
            await asyncio.wait([awaited.over for awaited in self._pending.values()])

    def rest(self) -> None:
        """Stop, with nothing left to sample."""
        self.stop()
        self._is_resting = self.has_answered = True

    def stop(self) -> None:
        """End the child. The next cycle starts another."""
        if child := self._child:
            child.stop()
            self._dying[child] = frozenset(self._blocked)
            child.reaped.add_done_callback(lambda _: self._dying.pop(child))
        for awaited in filter(None, (self._discovery, *self._pending.values())):
            awaited.close()
        self._child, self._discovery, self._pending, self._blocked = None, None, {}, {}
        self.discovered = None

    def _unanswered(self) -> frozenset[str]:
        return frozenset(self._blocked).union(*self._dying.values())

    def _start(self) -> Child | None:
        if self._rest_cycles:
            self._rest_cycles -= 1
            return None
        if sum(not blocked_on for blocked_on in self._dying.values()) > 1 and self.error:
            return None  # they are stuck in the driver as a whole, and one more would only join them
        try:
            child = self._child = self._supervisor.start("hip_exporter.workers.sampler", _DECODER, self._hear)
        except OSError as error:
            self._set_error(f"cannot start the sampler: {error.strerror}")
            return None
        child.ended.add_done_callback(lambda ended: self._child_ended(child, ended.result()))
        child.send(self.setup)
        return child

    def _give_up_on_blocked_reads(self) -> None:
        """Only the end of its process frees a blocked thread."""
        self._blocked = {address: cycles + 1 for address, cycles in self._blocked.items()}
        if max(self._blocked.values(), default=0) <= self._patience_cycles:
            return
        if (
            self.setup.vendor == "nvidia"
            and set(self.offered) - self.setup.leave_alone - self._blocked.keys()
        ):
            return  # a new NVML would wait for the hung GPU, and the healthy ones would go stale
        self._patience_cycles = min(2 * self._patience_cycles, _MAX_PATIENCE_CYCLES)
        self.stop()

    def _expect(self, address: str) -> None:
        self._pending[address] = _Awaited(self.settings.timeout_seconds, lambda: self._block(address))

    def _block(self, address: str) -> None:
        self._pending.pop(address).close()
        self._blocked[address] = 0
        self._time_out(address)

    def _hear(self, message: SamplerMessage) -> None:
        if isinstance(message, Discovered):
            self._hear_discovery(message)
            return
        address, reading = message.sample.identity.address, message.sample.reading
        if message.sample.unopened:
            self.unopened[address] = message.sample.problems[0].message
        else:
            self.unopened.pop(address, None)
        if reading and reading.new_xids:
            self._unreported_xids[address].update(reading.new_xids)  # NVML gives each once, late or not
        if self._blocked.pop(address, None) is not None:
            self._slow.add(address)
            return  # it was counted as a timeout, and some of its values are that old
        self._slow.discard(address)
        if awaited := self._pending.pop(address, None):
            awaited.close()
            if reading and (xids := self._unreported_xids.pop(address, None)):
                reading = replace(reading, new_xids=dict(xids))  # a Counter is slow to compare
                message = replace(message, sample=replace(message.sample, reading=reading))
            self._on_sample(message)
        if not self._pending:
            self._failures = 0
            if not self._unanswered() and not self._skipped:
                self._patience_cycles = _FIRST_PATIENCE_CYCLES

    def _hear_discovery(self, message: Discovered) -> None:
        if message.needs_new_sampler:  # the last readings stand meanwhile
            self.stop()
            self.cycle()
            return
        if message.error:
            self._fail("driver", message.error)
            self.offered = ()
            return
        self.offered, self.discovered = message.addresses, message
        for address in set(self.offered) - self._skipped - self.setup.leave_alone - self._pending.keys():
            self._expect(address)
        if self._discovery:
            self._discovery.close()
            self._discovery = None
        self._set_error(None)

    def _child_ended(self, child: Child, ending: Ending) -> None:
        if child is self._child:
            # Only Python's own last words are steady enough for an error that is logged once.
            said = f": {ending.telling_line}" if ending.exit_code == 1 else ""
            self._fail("driver", f"the sampler {ending.describe()}{said}")

    def _fail(self, source: ErrorSource, error: str) -> None:
        was_asked = self.is_waiting
        self.stop()
        self._rest_cycles = min(self._failures, _MAX_BACK_OFF_CYCLES)
        self._failures += 1
        self._set_error(error)
        if was_asked:
            self._fail_gpus(source, error)

    def _set_error(self, error: str | None) -> None:
        self.error, self.has_answered = error, True
        self._on_change()

    def _time_out(self, address: str) -> None:
        if self._blocked.get(address, 0) >= _FIRST_PATIENCE_CYCLES:
            self._slow.discard(address)
        self._fail_gpu(address, Problem("timeout", _SLOW_READ if address in self._slow else BLOCKED_READ))

    def _fail_gpus(self, source: ErrorSource, error: str) -> None:
        for address in set(self.offered) - self.setup.leave_alone:
            self._fail_gpu(address, Problem(source, error))

    def _fail_gpu(self, address: str, problem: Problem) -> None:
        sample = Sample(Identity(address, self.setup.vendor), None, (problem,))
        self._on_sample(Sampled(sample, asyncio.get_running_loop().time()))
