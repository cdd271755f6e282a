"""Tells AMD's Kubernetes device plugin which GPUs have failed, on the socket that it polls."""

import asyncio
import errno
import threading
import time
from collections.abc import Awaitable, Callable, Iterable

from msgspec import Struct

from hip_exporter.model.device import Identity
from hip_exporter.model.snapshot import GpuStatus
from hip_exporter.withdrawal.decision import Decision
from hip_exporter.withdrawal.health_service import HealthService, State, unhealthy
from hip_exporter.withdrawal.socket_files import SocketFiles

_LOOK_SECONDS = 0.5
_CLOSE_SECONDS = 3.0
# A plugin that has stopped asking has been restarted or removed, and has forgotten our answer.
_ANSWER_LASTS_SECONDS = 300.0


class _Offer(Struct, frozen=True):
    owners: dict[str, GpuStatus]  # by the plugin's name for a device
    decision: Decision
    is_dry_run: bool


def _device_ids(gpu: Identity) -> list[str]:
    """The plugin calls a card and its first partition by the address, and the others amdgpu_xcp_N."""
    return [gpu.address, *(part.platform_device for part in gpu.partitions if part.platform_device)]


def _failed(offer: _Offer, before: frozenset[str]) -> frozenset[str]:
    """Give the unhealthy devices. Those of an earlier run stay so until their GPU has been judged again."""
    if offer.is_dry_run:
        return frozenset()
    decision, addresses = offer.decision, {name: gpu.identity.address for name, gpu in offer.owners.items()}
    kept = (name for name in before if decision.is_undecided(addresses.get(name, name)))
    return frozenset({*kept, *(name for name, address in addresses.items() if address in decision.withdrawn)})


def _states(offer: _Offer, failed: frozenset[str]) -> list[State]:
    """A GPU that is neither withdrawn nor known to work is left out, and so to the plugin's own test."""
    known = (
        {
            "id": "" if gpu.identity.index is None else str(gpu.identity.index),
            "uuid": gpu.identity.uuid or "",
            "health": "unhealthy" if name in failed else "healthy",
            "device": name,
        }
        for name, gpu in offer.owners.items()
        if name in failed or gpu.verdict in ("ok", "degraded")
    )
    return [*known, *unhealthy(failed - offer.owners.keys())]


class AmdSocket:
    """Answers on a thread of its own, since the plugin takes silence to mean that every GPU is healthy."""

    def __init__(self, path: str, on_change: Callable[[], None]) -> None:
        self.error: str | None = None
        self.polled_unix: float | None = None
        self._files, self._on_change = SocketFiles(path), on_change
        self._offer = _Offer({}, Decision(), is_dry_run=True)
        self._stored: frozenset[str] = frozenset()
        self._told: frozenset[str] = frozenset()
        self._told_until_monotonic = 0.0
        self._service: HealthService | None = None
        self._is_closing = False
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._run()), name="amd socket", daemon=True
        )

    @property
    def is_serving(self) -> bool:
        return self._service is not None

    @property
    def is_polled(self) -> bool:
        return self.is_serving and time.monotonic() < self._told_until_monotonic

    def has_told(self, address: str) -> bool:
        return self.is_polled and address in self._told

    def offer(self, gpus: Iterable[GpuStatus], decision: Decision, *, is_dry_run: bool) -> None:
        """Set the answer. The socket opens only once there is one, and never in a dry run."""
        # The partitions' ids shift when a card is lost over a reboot, so one that answers wins.
        cards = sorted(
            (gpu for gpu in gpus if gpu.identity.vendor == "amd"), key=lambda gpu: bool(gpu.reading)
        )
        owners = {name: gpu for gpu in cards for name in _device_ids(gpu.identity)}
        self._offer = _Offer(owners, decision, is_dry_run)
        if self._thread.ident is None:
            self._thread.start()

    def close(self) -> None:
        """Hand the socket to the standby, if there is one."""
        self._is_closing = True
        if self._thread.ident is not None:
            self._thread.join(_CLOSE_SECONDS)

    def _answer(self) -> list[State]:
        offer = self._offer
        failed = _failed(offer, self._stored)
        is_news = failed != self._told or not self.is_polled
        self._told, self._told_until_monotonic = failed, time.monotonic() + _ANSWER_LASTS_SECONDS
        self.polled_unix = time.time()
        if is_news:
            self._on_change()
        return _states(offer, failed)

    async def _run(self) -> None:
        while not self._is_closing:
            await self._attempt(self._follow_offer)
            await asyncio.sleep(_LOOK_SECONDS)
        await self._attempt(self._hand_over)

    async def _attempt(self, step: Callable[[], Awaitable[None]]) -> None:
        before = self.is_serving, self.error
        try:
            await step()
            self.error = None
        except OSError as error:
            self.error = self._explain(error)
        if (self.is_serving, self.error) != before:
            self._on_change()

    async def _follow_offer(self) -> None:
        """Take the socket whenever it is free. AMD's exporter takes it from whoever has it."""
        files = self._files
        is_ours = files.is_ours(files.main)
        if self._offer.is_dry_run:
            if is_ours or files.is_handed_over:
                files.main.unlink()
            await self._stop_serving()
        elif not is_ours:
            await self._stop_serving()
            if not (files.is_handed_over or files.is_free):
                raise OSError(errno.EADDRINUSE, "in use")
            self._stored = files.read_answer()
            self._service = await HealthService(files.listen(files.main), self._answer).start()
        self._store_answer()

    async def _hand_over(self) -> None:
        self._store_answer()
        if self._files.is_ours(self._files.main) and self._files.standby.exists():
            self._files.hand_over()
            await self._stop_serving()

    def _store_answer(self) -> None:
        self._stored = self._files.read_answer()
        if (failed := _failed(self._offer, self._stored)) != self._stored:
            self._files.write_answer(failed)
            self._stored = failed

    async def _stop_serving(self) -> None:
        service, self._service = self._service, None
        if service:
            await service.close()

    def _explain(self, error: OSError) -> str:
        path = self._files.main
        if error.errno != errno.EADDRINUSE:
            return f"cannot serve at {path}: {error.strerror or error}. See withdraw.amd_socket."
        if not path.is_socket():
            return f"{path} exists, and is no socket. Give withdraw.amd_socket the socket's own path."
        return (
            f"another program serves {path}, and keeps it until it stops. "
            "If that is AMD's exporter, turn its health service off."
        )
