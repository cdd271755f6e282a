"""What a command tells the daemon, and learns from it. With no daemon, everything here still returns.

A result goes to the daemon's socket as soon as it is known. If nobody takes it there, it goes to the spool,
where the daemon finds it later. Where that cannot be written, it waits here for as long as the command runs.
"""

import asyncio
import concurrent.futures
import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from hip_exporter.config.settings import Settings
from hip_exporter.control import spool
from hip_exporter.control.client import NoAnswerError, NoDaemonError, ask
from hip_exporter.control.messages import GpuReport, NodeReport, Pauses, Probed, Reply, Request, Status
from hip_exporter.errors import UserError
from hip_exporter.examining.stored import StandIn, UnreadStateError, read_pauses, read_stored
from hip_exporter.health.gpu import Gpu
from hip_exporter.health.node import EVERY_GPU
from hip_exporter.health.record import is_same_card
from hip_exporter.health.verdict import as_configured, findings_on
from hip_exporter.model.device import Identity
from hip_exporter.model.health import Document, Finding
from hip_exporter.model.probe import Skip
from hip_exporter.supervisor import Supervisor

_ANSWER_SECONDS = 5.0
_BRIEF_SECONDS = 2.0  # for what can be spooled, or asked again
_PAUSES_SECONDS = 0.5
_STOP_SECONDS = 3.0  # whoever sends SIGTERM sends SIGKILL soon after
_RETURN_SECONDS = 10.0  # for a daemon that is restarting, if results cannot be spooled
_RETRY_SECONDS = 0.25
_MOST_WAITING = 1000
_TOO_MANY = "it was away for more passes than are kept"

Result = TypeVar("Result")


class DaemonLink:
    """Asks the daemon of these settings, and remembers how that went. Use it with `async with`."""

    def __init__(self, settings: Settings) -> None:
        self.report: NodeReport | None = None  # the last that it gave
        self.silence: str | None = None  # set while it is there, and does not give its findings
        self.unread: str | None = None  # set while it is away, and its state cannot be read
        self._settings = settings
        self._pauses: Mapping[str | None, Skip] | None = None  # until it, or its state, has told of them
        self._refusals: dict[str, None] = {}
        self._waiting: deque[Probed] = deque()
        self._delivering: asyncio.Task[None] | None = None
        self._spool: Path | None = None  # if anything has been put there
        self._stand_in: StandIn | None = None
        self._has_told = self._is_out_of_reach = False

    async def __aenter__(self) -> "DaemonLink":
        self._following = asyncio.create_task(self._follow_pauses())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._following.cancel()
        await self.flush(is_stopping=True)

    @property
    def note(self) -> str:
        """Says what has become of the results."""
        doubt = self.silence or self.unread
        if not any((self.report, self._stand_in, doubt, self._spool, self._has_told, self._refusals)):
            return "Tested without a daemon, so nothing is stored."
        notes = [f"The daemon's findings are not known: {doubt}."] if doubt else []
        if self._stand_in:
            notes.append(f"The stopped daemon's findings were read from {self._stand_in.stored.folder}.")
        if refusals := list(self._refusals) or (["it could not be reached"] if self._waiting else []):
            notes.append(f"The daemon has not taken every result: {'; '.join(refusals)}.")
        if self._spool:
            notes.append(f"Results were left in {self._spool}, where the daemon finds them.")
        told = "The daemon has the results." if self._has_told else "There was no result for the daemon."
        return " ".join(notes) or told

    # What it knows

    async def refresh(self) -> None:
        """Ask for its findings. A busy daemon may turn a client away, so that is tried again."""
        deadline = time.monotonic() + _ANSWER_SECONDS
        while True:
            try:
                reply = await self._ask(Status(names_users=False), _ANSWER_SECONDS)
                self.report, self.silence, self.unread, self._stand_in = reply.report, None, None, None
                if reply.report and reply.report.is_reading_state:
                    self.silence = "it is still waiting for the disk to give it the stored faults"
            except NoDaemonError as error:
                self.silence = None
                if error.is_forbidden:
                    self._refusals[str(error)] = None
                if self._stand_in:
                    await self._stand_in.look_again()
            except UserError as error:
                self.silence = str(error)
            if self.silence is None or time.monotonic() > deadline:
                return
            await asyncio.sleep(_RETRY_SECONDS)

    async def stand_in_if_away(self, supervisor: Supervisor) -> None:
        """A card that it has failed must not pass because it is restarting. Call this before any probe."""
        if self.report or self.silence:
            return
        try:
            stored = await asyncio.wait_for(_on_a_thread(read_stored, self._settings.path), _ANSWER_SECONDS)
        except asyncio.TimeoutError:
            self.unread = "the disk that holds its state does not answer"
        except UnreadStateError as error:
            self.unread = None if error.is_forbidden else str(error)
        else:
            if stored.folder:
                self._stand_in = StandIn(supervisor, self._settings, stored)
                await self._stand_in.start()

    async def ask_for_pauses(self) -> None:
        """With no answer, those last heard of stand, or else those stored: a pause survives a restart."""
        with contextlib.suppress(UserError):
            reply = await self._ask(Pauses(), _BRIEF_SECONDS if self.silence else _ANSWER_SECONDS)
            self._pauses = dict(reply.pauses.items())
        if self._pauses is None:
            stored = {}
            with contextlib.suppress(UnreadStateError, asyncio.TimeoutError):
                stored = await asyncio.wait_for(
                    _on_a_thread(read_pauses, self._settings.path), _BRIEF_SECONDS
                )
            self._pauses = stored if self._pauses is None else self._pauses

    def pause_of(self, address: str) -> Skip | None:
        """Why no probe may open this GPU, as of the last `ask_for_pauses`."""
        pauses = self._pauses or {}
        return pauses.get(address) or pauses.get(EVERY_GPU)

    def missing_gpus(self, found: Sequence[Identity]) -> list[Identity]:
        """Only the daemon remembers that they were ever there."""
        known = {*(identity.address for identity in found), *self._settings.gpus.exclude}
        gpus: Iterable[Gpu | GpuReport] = self.report.gpus if self.report else ()
        if self._stand_in:
            gpus = self._stand_in.survey.node.gpus.values()
        return [
            gpu.identity
            for gpu in gpus
            if gpu.identity.address not in known and any(one.rule == "missing" for one in gpu.findings)
        ]

    def node_findings(self) -> list[Finding]:
        """A stand-in has our own `gpus.expected`, so it speaks only of a shortfall that was stored."""
        if self._stand_in and self._stand_in.stored.record.short_since_unix is not None:
            return list(self._stand_in.survey.node.findings)
        return as_configured(self.report.findings if self.report else (), self._settings.health)

    def findings_on(self, identity: Identity, partition: int | None) -> tuple[list[Finding], Document | None]:
        """Give what the daemon holds against this very card, and its evidence."""
        known = self._stand_in.survey.node.gpus.get(identity.address) if self._stand_in else None
        if known and is_same_card(known.identity, identity):
            return findings_on(partition, known.findings, identity), None
        for gpu in self.report.gpus if self.report else ():
            if gpu.gpu == identity.address and is_same_card(gpu.identity, identity):
                findings = as_configured(
                    findings_on(partition, gpu.findings, identity), self._settings.health
                )
                return findings, gpu.evidence[0] if findings and gpu.replay_command else None
        return [], None

    def settings_in_force(self) -> Settings:
        """A rule that a site has turned off or softened in the daemon must not drain a node from a prolog."""
        if self.report is None:
            return self._settings
        health = self._settings.health
        health = replace(
            health,
            disabled_rules=(*health.disabled_rules, *self.report.disabled_rules),
            severity={**self.report.severity, **health.severity},
        )
        return replace(self._settings, health=health)

    # What it is told

    def hand_over(self, probed: Probed) -> None:
        """It returns at once, and the results arrive in their order."""
        if self._stand_in:
            self._stand_in.take(probed)
        if len(self._waiting) < _MOST_WAITING or probed.bears_on_a_fault:
            self._waiting.append(probed)
        elif self.report:
            self._refusals[_TOO_MANY] = None
        if self._delivering is None or self._delivering.done():
            self._delivering = asyncio.create_task(self._deliver())

    async def flush(self, *, is_stopping: bool) -> None:
        """Wait until each result is with the daemon or in the spool, but only so long."""
        deadline = time.monotonic() + (_STOP_SECONDS if is_stopping else _RETURN_SECONDS)
        while self._delivering and not self._delivering.done():
            if time.monotonic() > deadline or (self._is_out_of_reach and self.report is None):
                self._delivering.cancel()
            await asyncio.wait([self._delivering], timeout=_RETRY_SECONDS / 25)

    async def _deliver(self) -> None:
        self._is_out_of_reach = False
        while self._waiting:
            try:
                await self._ask(self._waiting[0], _BRIEF_SECONDS)
                self._has_told, self._is_out_of_reach = True, False
            except (NoDaemonError, NoAnswerError):
                await self._spool_all()
                continue
            except UserError as error:
                self._refusals[str(error)] = None
            self._waiting.popleft()

    async def _spool_all(self) -> None:
        with contextlib.suppress(OSError, asyncio.TimeoutError):
            folder = await asyncio.wait_for(
                _on_a_thread(spool.find_spool, self._settings.path), _BRIEF_SECONDS
            )
            while folder and self._waiting:
                if self._waiting[0].bears_on_a_fault or not await _on_a_thread(spool.is_full, folder):
                    await _on_a_thread(spool.put, folder, self._waiting[0])
                    self._spool = folder
                else:
                    self._refusals[_TOO_MANY] = None
                self._waiting.popleft()
        self._is_out_of_reach = bool(self._waiting)
        if self._waiting:
            await asyncio.sleep(_RETRY_SECONDS)

    async def _follow_pauses(self) -> None:
        while True:
            await asyncio.sleep(_PAUSES_SECONDS)
            await self.ask_for_pauses()

    async def _ask(self, request: Request, seconds: float) -> Reply:
        return await _on_a_thread(ask, self._settings.path, request, seconds)


async def _on_a_thread(function: Callable[..., Result], *arguments: object) -> Result:
    """An executor's thread would hold up the command's exit for as long as a daemon or a disk hangs."""
    answer: concurrent.futures.Future[Result] = concurrent.futures.Future()

    def work() -> None:
        try:
            answer.set_result(function(*arguments))
        except Exception as error:
            answer.set_exception(error)

    answer.set_running_or_notify_cancel()
    threading.Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(answer)
