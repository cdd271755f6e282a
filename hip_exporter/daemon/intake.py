"""Takes in the results of commands' probes: from the control socket, and from the spool."""

import asyncio
import contextlib
import itertools
from pathlib import Path

import msgspec

from hip_exporter.control import spool
from hip_exporter.control.messages import Probed
from hip_exporter.daemon.background import Background
from hip_exporter.daemon.monitor import Monitor
from hip_exporter.daemon.probe_log import ProbeLog
from hip_exporter.errors import UserError
from hip_exporter.logs import ErrorLog, log
from hip_exporter.probing.lock import is_locked
from hip_exporter.probing.outcome import has_timed_out

_DISK_SECONDS = 1.0
_LEAST_PAUSE_SECONDS = 1.0


class Intake:
    """The engine knows a result by its id, so one that comes both ways counts once."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor, self._node = monitor, monitor.node
        self._disk, self._turn, self._errors = Background("spool"), asyncio.Lock(), ErrorLog()
        self._taken: set[Path] = set()  # their files stay until the state is saved
        self._draining = asyncio.create_task(self._drain_again_and_again())

    async def take(self, probed: Probed) -> None:
        """Raises UserError for what is not recorded."""
        await self.drain()  # what is in the spool is older
        try:
            self._record(probed)
        finally:
            self._monitor.settle()

    async def drain(self) -> None:
        if self._node.unread_state is None:
            return  # the state says which results have been taken already
        async with self._turn:
            found = await self._disk.call(self._read_spool, _DISK_SECONDS)
            if found is None:
                return
            for file, probed in found.items():
                self._taken.add(file)
                try:
                    self._record(probed)
                except UserError as error:
                    log.warning("result not taken", gpu=probed.identity.address, reason=str(error))
            if self._taken and (snapshot := self._monitor.settle()).state_read and snapshot.state_saved:
                self._taken -= await self._disk.call(self._remove_taken, _DISK_SECONDS) or set()

    async def _drain_again_and_again(self) -> None:
        while True:
            await self.drain()
            await asyncio.sleep(max(self._monitor.settings.sample.interval_seconds, _LEAST_PAUSE_SECONDS))

    def _read_spool(self) -> dict[Path, Probed]:
        """A file that cannot be read stays where it is, since a later release may have written it."""
        found, errors = {}, []
        with contextlib.suppress(OSError):  # the state's keeper tells of a folder that is no use
            for file in spool.waiting(self._monitor.settings.path.state_directory):
                try:
                    if file not in self._taken:
                        found[file] = spool.read(file)
                except (OSError, ValueError, msgspec.DecodeError) as error:
                    errors.append(f"cannot read {file}: {error}")
        self._errors.report("spool", errors)
        return found

    def _remove_taken(self) -> set[Path]:
        files = set(self._taken)
        with contextlib.suppress(OSError):
            spool.remove(files)
            return files
        return set()

    def _record(self, probed: Probed) -> None:
        monitor, address = self._monitor, probed.identity.address
        if any(result.injection for result in probed.results):
            raise UserError("an injected fault is never recorded")
        is_hasty = probed.timeout_seconds < monitor.settings.probe.timeout_seconds
        if is_hasty and (probed.is_stuck or any(map(has_timed_out, probed.results))):
            raise UserError("a timeout under a shorter probe.timeout than the daemon's is not recorded")
        if address not in monitor.machine.on_bus:
            monitor.cycle()  # it may have come since the last scan
        if address in monitor.machine.ignored:
            raise UserError(f"the daemon does not watch {address}")
        monitor.settle()
        for result in itertools.filterfalse(self._node.has_taken, probed.results):
            evidence = self._node.take_result(probed.identity, result, probed.temperatures_celsius)
            prober = monitor.probers.get(address)
            (prober.log if prober else ProbeLog(address)).tell(result, evidence, by="check")
        if gpu := self._node.gpus.get(address):
            gpu.note_stuck_probe(is_stuck=probed.is_stuck)
            if probed.is_stuck and not is_locked(monitor.settings.path.sysfs, address):
                gpu.note_stuck_probe(is_stuck=False)  # the word waited in the spool, and the probe has gone
