"""What a daemon that is away would say, by its state file and the results that wait beside it."""

import contextlib
import itertools
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from hip_exporter.clock import Clock
from hip_exporter.config.settings import PathSettings, Settings
from hip_exporter.control import spool
from hip_exporter.control.messages import Probed
from hip_exporter.errors import UserError
from hip_exporter.examining.survey import Survey
from hip_exporter.health.journal import SilentJournal
from hip_exporter.health.node import EVERY_GPU, Node
from hip_exporter.health.record import NodeRecord
from hip_exporter.host.kernel_log import boot_id
from hip_exporter.model.probe import Skip
from hip_exporter.probing.lock import is_locked
from hip_exporter.probing.outcome import has_timed_out
from hip_exporter.probing.schedule import pause
from hip_exporter.state.codec import UnusableStateError, decode_state
from hip_exporter.state.store import Store
from hip_exporter.supervisor import Supervisor


class Stored(Struct, frozen=True):
    """With no folder, no daemon has run here."""

    folder: Path | None = None
    record: NodeRecord = NodeRecord()
    waiting: tuple[Probed, ...] = ()
    set_aside: tuple[NodeRecord, ...] = ()  # by another release
    unread: Mapping[str, str] = {}  # why each of the other files that were set aside cannot be read


class UnreadStateError(UserError):
    def __init__(self, why: object) -> None:
        super().__init__(f"no daemon is running, and what it has stored cannot be read: {why}")
        self.is_forbidden = isinstance(why, PermissionError)


def read_stored(paths: PathSettings) -> Stored:
    """The spool goes first, since a daemon that returns saves a result before it removes its file."""
    try:
        if (folder := spool.find_spool(paths)) is None:
            return Stored()
        waiting = []
        for file in spool.waiting(folder):
            with contextlib.suppress(OSError, ValueError):  # the daemon passes over such a file too
                waiting.append(spool.read(file))
        store = Store(folder)
        set_aside = tuple(store.read_set_aside())
        record, _ = decode_state(store.path.read_bytes())
        return Stored(folder, record, tuple(waiting), set_aside, store.set_aside)
    except (OSError, ValueError, UnusableStateError) as error:
        raise UnreadStateError(error) from None


def read_pauses(paths: PathSettings) -> dict[str | None, Skip]:
    """Give the pauses that a daemon has stored, and that still last. None stands for every GPU."""
    node = Node(read_stored(paths).record, boot_id(paths.procfs), Clock(), SilentJournal())
    node.follow_time()
    pauses: dict[str | None, Skip | None] = {
        address: pause(own=bool(gpu.paused_until_unix), neighbours=node.has_paused_neighbour(gpu))
        for address, gpu in node.gpus.items()
    }
    pauses[EVERY_GPU] = pause(own=EVERY_GPU in node.paused_until_unix, neighbours=False)
    return {name: skip for name, skip in pauses.items() if skip}


class StandIn:
    """Judges the GPUs as a daemon that started now would. Nothing is written."""

    def __init__(self, supervisor: Supervisor, settings: Settings, stored: Stored) -> None:
        self.survey, self.stored = Survey(supervisor, settings, stored.record), stored

    async def start(self) -> None:
        node = self.survey.node
        node.unread_state = self.stored.unread
        for record in self.stored.set_aside:
            node.absorb(record)
        await self.survey.take()
        for gpu in node.gpus.values():
            if gpu.card.episode("stuck_probe") and not is_locked(
                self.survey.settings.path.sysfs, gpu.address
            ):
                gpu.note_stuck_probe(is_stuck=False)
        for probed in self.stored.waiting:
            self.take(probed)
        self.survey.catch_up()

    def take(self, probed: Probed) -> None:
        node = self.survey.node
        is_hasty = probed.timeout_seconds < self.survey.settings.probe.timeout_seconds
        for result in itertools.filterfalse(node.has_taken, probed.results):
            if not (is_hasty and has_timed_out(result)):
                node.take_result(probed.identity, result, probed.temperatures_celsius)

    async def look_again(self) -> None:
        """A cause that must last counts if it is there at this look too."""
        await self.survey.take()
        self.survey.read_kernel_log()
        self.survey.node.judge(self.survey.settings)
