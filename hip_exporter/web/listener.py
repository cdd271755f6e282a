"""Opens the listening socket, and accepts clients even when descriptors run out."""

import contextlib
import errno
import os
import socket

from hip_exporter.config.values import host_and_port
from hip_exporter.errors import UserError

OUT_OF_DESCRIPTORS = (errno.EMFILE, errno.ENFILE)

_BACKLOG = 1024
_CURES = {
    errno.EADDRINUSE: "stop the program that holds the port (`ss -ltnp` names it), or choose another",
    errno.EACCES: "choose a port above 1023",
}


class Listener:
    """A non-blocking listening socket that children do not inherit. Making one may raise UserError."""

    def __init__(self, address: str) -> None:
        try:
            self.socket = _bind(*host_and_port(address))
        except (OSError, UnicodeError) as error:
            cure = _CURES.get(getattr(error, "errno", 0), "choose an address that this machine has")
            cause = str(getattr(error, "strerror", error)).partition(" (while")[0].lower()
            raise UserError(
                f"cannot listen on {address}: {cause}; {cure} with --web.listen-address"
            ) from None
        self.socket.setblocking(False)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # each client's socket inherits it
        host, port = self.socket.getsockname()[:2]
        self.address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        self._spare: int | None = None
        self.keep_a_spare_descriptor()

    def accept(self) -> tuple[socket.socket, str]:
        """Give a client and its host. Once the process has no other descriptor, the spare one serves."""
        try:
            client, address = self.socket.accept()
        except OSError as error:
            if error.errno not in OUT_OF_DESCRIPTORS or self._spare is None:
                raise
            self._release_spare()
            client, address = self.socket.accept()
        return client, address[0]

    def keep_a_spare_descriptor(self) -> None:
        """Hold one descriptor back for `accept`, if one can be had."""
        if self._spare is None:
            with contextlib.suppress(OSError):
                self._spare = os.open(os.devnull, os.O_RDONLY)

    def close(self) -> None:
        self.socket.close()
        self._release_spare()

    def _release_spare(self) -> None:
        if self._spare is not None:
            os.close(self._spare)
            self._spare = None


def _bind(host: str, port: int) -> socket.socket:
    if host in ("", "::") and socket.has_dualstack_ipv6():
        return socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True, backlog=_BACKLOG)
    found = socket.getaddrinfo(host or "0.0.0.0", port, type=socket.SOCK_STREAM)
    family, _, _, _, address = min(found, key=lambda one: one[0] != socket.AF_INET)  # IPv4 first, as Go does
    return socket.create_server(address, family=family, backlog=_BACKLOG)
