"""Chooses the generated program that a probe's `mixed` check runs."""

import asyncio
import random
import time
from collections.abc import Callable
from dataclasses import dataclass

import msgspec

from hip_exporter.model.checks import OPERAND_SEED_BITS, program_of
from hip_exporter.model.device import Properties
from hip_exporter.model.probe import ProbeResult
from hip_exporter.model.programs import BuildRequest, Built
from hip_exporter.supervisor import Supervisor

_DECODER = msgspec.json.Decoder(Built)
_PROGRAM_BITS = 20  # so that a seed is still exact where JSON's numbers are doubles
_DAY_SECONDS = 86400.0
_SETTLING_SECONDS = 600.0  # a node that has just started has better things to do
_RETRY_SECONDS = 3600.0  # and a build may take this long


async def build_new_program(
    supervisor: Supervisor, properties: Properties, cache_directory: str, timeout_seconds: float
) -> int:
    """Have a child build a program into the cache. Give its number, or 0 if it is dropped.

    No probe gets a program that has not been through this, since a few crash the compiler. Each node draws
    its own, so that a bad one can never reach a whole fleet.
    """
    program, answers = random.randrange(1, 1 << _PROGRAM_BITS), list[Built]()
    try:
        child = supervisor.start("hip_exporter.workers.builder", _DECODER, answers.append)
    except OSError:
        return 0
    try:
        child.send(BuildRequest(properties, program, cache_directory))
        await asyncio.wait([child.ended], timeout=timeout_seconds)
    finally:
        child.stop()
    return program if Built(is_usable=True) in answers else 0


def new_seed(program: int) -> int:
    return program << OPERAND_SEED_BITS | random.getrandbits(OPERAND_SEED_BITS)


@dataclass
class _Turn:
    next_build: float
    program: int = 0


class DailyPrograms:
    """Has a new program built each day for each kind of GPU. Until it is built, probes run the one before."""

    def __init__(self, supervisor: Supervisor, now: Callable[[], float] = time.monotonic) -> None:
        self._supervisor, self._now = supervisor, now
        self._first_build = now() + _SETTLING_SECONDS
        self._turns: dict[str, _Turn] = {}
        self.building: asyncio.Task[None] | None = None

    def seed_for(self, properties: Properties | None) -> int:
        """Give a new seed for a GPU whose last probe reported these properties."""
        return new_seed(self._turn(properties).program if properties else 0)

    def note(self, result: ProbeResult, cache_directory: str) -> None:
        """Take in a probe's result. Only a pass starts a build."""
        if result.properties is None:
            return
        turn, now = self._turn(result.properties), self._now()
        if turn.program and turn.program == program_of(result.seed) and _casts_doubt_on_program(result):
            turn.program, turn.next_build = 0, now + _RETRY_SECONDS
        if (
            result.outcome == "pass"
            and now >= turn.next_build
            and (not self.building or self.building.done())
        ):
            turn.next_build = now + _RETRY_SECONDS
            self.building = asyncio.create_task(self._build(turn, result.properties, cache_directory))

    def _turn(self, properties: Properties) -> _Turn:
        return self._turns.setdefault(properties.target or properties.architecture, _Turn(self._first_build))

    async def _build(self, turn: _Turn, properties: Properties, cache_directory: str) -> None:
        if program := await build_new_program(self._supervisor, properties, cache_directory, _RETRY_SECONDS):
            turn.program, turn.next_build = program, self._now() + _DAY_SECONDS


def _casts_doubt_on_program(result: ProbeResult) -> bool:
    """One that hangs, crashes or scatters its errors may be at fault. One that blames a unit stays."""
    has_stopped_in_it = result.stage == "mixed" and result.outcome != "interrupted"
    return has_stopped_in_it or any(
        one.name == "mixed" and one.status in ("inconclusive", "could_not_test") for one in result.checks
    )
