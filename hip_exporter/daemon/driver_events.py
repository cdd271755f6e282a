"""Gives the health engine what the drivers write to the kernel log."""

from collections.abc import Iterable

from hip_exporter.config.settings import PathSettings
from hip_exporter.errors import UserError
from hip_exporter.health.node import Node
from hip_exporter.host.kernel_log import KernelLog
from hip_exporter.logs import ErrorLog, log
from hip_exporter.model.sample import KernelEvent

_RECORDS_A_SAVE = 256  # so that other drivers' records seldom cost a write of the state


class DriverEvents:
    """Follows the log, and goes back over what no run has judged once the stored state says where that is."""

    def __init__(self, paths: PathSettings, cursor: str | None) -> None:
        self.cursor = cursor  # the place to store
        self.readable: bool | None = None  # None where there is no GPU
        self._log = KernelLog(paths.kernel_log, paths.procfs)
        self._errors = ErrorLog()
        self._cursor_sequence: int | None = None  # None until the backlog has been judged
        self._told_lost = 0

    @property
    def records_lost(self) -> int:
        return self._log.records_lost

    def feed(self, node: Node, *, is_last: bool = False) -> None:
        """It waits for the first samples, which say which card an event is of."""
        if not (node.is_ready or is_last) or all(gpu.identity.vendor == "cpu" for gpu in node.gpus.values()):
            return
        try:
            events, error = self._log.read(), None
        except UserError as unreadable:
            events, error = [], str(unreadable)
        self.readable = error is None
        self._errors.report("kernel log", error)
        if self.readable and self._cursor_sequence is None and node.unread_state is not None:
            self._replay(node)
        for event in events:
            node.take_kernel_event(event)
        _tell(events)
        if lost := self.records_lost - self._told_lost:
            self._told_lost += lost
            log.warning("kernel log records lost", count=lost)
            node.note_lost_records()
        moved = 0 if self._cursor_sequence is None else self._log.sequence - self._cursor_sequence
        if moved and (events or is_last or moved >= _RECORDS_A_SAVE):
            self.cursor, self._cursor_sequence = self._log.cursor, self._log.sequence

    def _replay(self, node: Node) -> None:
        """With no boot id, nothing shows what an earlier run has judged, and so only the first goes back."""
        node.note_earlier_events(self._log.backlog)
        missed = self._log.take_backlog(node.stored_cursor)
        if self._log.boot_id or not node.has_stored_cards:
            node.replay(missed, is_counted=node.stored_cursor is not None)
            _tell(missed)
        self.cursor, self._cursor_sequence = self._log.cursor, self._log.sequence


def _tell(events: Iterable[KernelEvent]) -> None:
    others = ((event.address, event.kind, event.code) for event in events if event.kind != "xid")
    for address, kind, code in dict.fromkeys(others):
        log.warning("driver event", gpu=address, kind=kind, **({"code": code} if code else {}))
