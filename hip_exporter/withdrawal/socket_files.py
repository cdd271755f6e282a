"""The files around AMD's health socket, through which the daemon and its standby take turns with no gap.

    NAME            what the plugin calls: the daemon's socket, or else a link to the next
    NAME.standby    the standby's socket
    NAME.unhealthy  the devices that the daemon last called unhealthy, one on a line

The plugin offers every GPU when a call finds nobody, so each file is only ever replaced by a rename.
"""

import contextlib
import errno
import os
import secrets
import socket
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from hip_exporter.control.address import socket_address

MOST_CLIENTS = 32


class Listener(socket.socket):
    """Hangs up on its oldest client to make room, so that idle ones can never keep the plugin out."""

    def __init__(self) -> None:
        super().__init__(socket.AF_UNIX)
        self._clients: list[socket.socket] = []

    @property
    def clients(self) -> list[socket.socket]:
        return [client for client in self._clients if client.fileno() >= 0]

    def accept(self) -> tuple[socket.socket, Any]:
        client, address = super().accept()
        self._clients = [*self.clients, client]
        if len(self._clients) > MOST_CLIENTS:
            self._clients.pop(0).shutdown(socket.SHUT_RDWR)
        return client, address

    def hang_up(self) -> None:
        for client in self.clients:
            client.shutdown(socket.SHUT_RDWR)


class SocketFiles:
    """Every call waits for the disk, and may raise OSError."""

    def __init__(self, path: str | Path) -> None:
        self.main = Path(path)
        self.standby, self._answer = Path(f"{path}.standby"), Path(f"{path}.unhealthy")
        self._inode: int | None = None

    def listen(self, path: Path) -> Listener:
        """Take `main` or `standby` from whoever has it."""
        listener = Listener()
        try:
            with _replacing(path) as draft, socket_address(draft) as address:
                os.fchmod(listener.fileno(), 0o600)  # the file takes this mode as it is made
                listener.bind(address)
                listener.listen()
                inode = draft.stat().st_ino
        except OSError:
            listener.close()
            raise
        self._inode = inode
        return listener

    def is_ours(self, path: Path) -> bool:
        """Whether the name still leads to our last listener."""
        with contextlib.suppress(OSError):
            if path.lstat().st_ino == self._inode:
                return True
        self._inode = None  # a later file may be given the same number
        return False

    @property
    def is_handed_over(self) -> bool:
        return self.main.is_symlink() and os.readlink(self.main) == self.standby.name

    @property
    def is_free(self) -> bool:
        """Whether the main name is unused, or is the socket of a program that has ended."""
        if not self.main.is_socket():
            return not self.main.exists()
        with (
            socket_address(self.main) as address,
            socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as caller,
        ):
            return caller.connect_ex(address) == errno.ECONNREFUSED

    def hand_over(self) -> None:
        with _replacing(self.main) as draft:
            draft.symlink_to(self.standby.name)

    def read_answer(self) -> frozenset[str]:
        try:
            return frozenset(self._answer.read_text(errors="replace").split())
        except FileNotFoundError:
            return frozenset()

    def write_answer(self, devices: Collection[str]) -> None:
        if not devices:
            self._answer.unlink(missing_ok=True)
            return
        with _replacing(self._answer) as draft:
            draft.write_text("".join(f"{device}\n" for device in sorted(devices)))


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{secrets.token_hex(4)}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
