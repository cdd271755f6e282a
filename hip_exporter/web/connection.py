"""Reads from and writes to one client's socket, without ever blocking."""

import contextlib
import selectors
import socket
import ssl
import struct
from collections.abc import Callable, Mapping
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, TypeVar

from hip_exporter.web.messages import MAX_HEAD_BYTES, Request, Response, take_request
from hip_exporter.web.tls import Tls

if TYPE_CHECKING:
    from hip_exporter.web.pool import Pool

_TLS_HANDSHAKE_RECORD = b"\x16"
_FIRST_WRITE_BYTES = 32 << 10
_MAX_DISCARDED_BYTES = 16 << 20

Result = TypeVar("Result")


class NotYetError(Exception):
    """The call cannot go on yet. Make it again once the socket is ready for `events`."""

    def __init__(self, events: int) -> None:
        self.events = events


class Connection:
    """One client, with what it has sent and what it is still owed."""

    def __init__(self, client: socket.socket, host: str) -> None:
        client.setblocking(False)
        self.socket, self.host = client, host
        self.descriptor = client.fileno()
        self.tls: Tls | None = None
        self.pool: Pool | None = None
        self.events = 0  # what the selector watches for
        self.request: Request | None = None  # read, and not yet answered
        self.received = bytearray()
        self.keep_alive = False
        self.may_send_more = True
        self._fresh = True
        self._shaking_hands = False
        self._unsent: list[memoryview] = []
        self._discarded_bytes = 0

    def read_request(self, tls: Tls | None) -> Request:
        """Give the next request. Raises RefusedError, or OSError once the client or its TLS has failed."""
        if self._fresh and tls is not None:
            self._start_tls_if_asked(tls)
        self._fresh = False
        if self.tls is not None and self._shaking_hands:
            self._call(selectors.EVENT_READ, self.tls.shake_hands, self.socket)
            self._shaking_hands = False
        request = take_request(self.received) if self.received else None
        if request is None:
            self.received += self._receive(MAX_HEAD_BYTES)  # a whole TLS record, so OpenSSL keeps none back
            request = take_request(self.received)
        if request is None:
            raise NotYetError(selectors.EVENT_READ)
        return request

    def queue(self, response: Response, configured_headers: Mapping[str, str]) -> None:
        """Answer `self.request`, which is None if it could not be read."""
        request, self.request = self.request, None
        accepted = response.status == HTTPStatus.OK
        self.keep_alive = accepted and request is not None and request.keep_alive
        self.may_send_more = not accepted or bool(self.received)
        head = response.head(self.keep_alive, configured_headers)
        body = b"" if request is not None and request.method == "HEAD" else response.body
        # Slow readers share one cached body. Only its start is copied, to go out with the head.
        self._unsent = [memoryview(head + body[:_FIRST_WRITE_BYTES]), memoryview(body)[_FIRST_WRITE_BYTES:]]

    def flush(self) -> None:
        """Send what is queued."""
        while self._unsent:
            if self._unsent[0]:
                sent = self._call(selectors.EVENT_WRITE, self.socket.send, self._unsent[0])
                self._unsent[0] = self._unsent[0][sent:]
            else:
                del self._unsent[0]

    def discard_input(self) -> None:
        """Read and drop what is left, since closing on it would send a reset ahead of our refusal."""
        self._discarded_bytes += len(self._receive(256 << 10))
        if self._discarded_bytes < _MAX_DISCARDED_BYTES:
            raise NotYetError(selectors.EVENT_READ)

    def close(self) -> None:
        with contextlib.suppress(OSError, ValueError):
            if self._unsent:  # a reset frees what the kernel holds for a reader that has stopped
                self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            elif self.tls is not None:
                self.tls.say_goodbye(self.socket)
        with contextlib.suppress(OSError):
            self.socket.close()

    def _start_tls_if_asked(self, tls: Tls) -> None:
        """Start TLS only at the client's first byte, so that an idle client costs no TLS state."""
        if self._call(selectors.EVENT_READ, self.socket.recv, 1, socket.MSG_PEEK) == _TLS_HANDSHAKE_RECORD:
            self.socket = tls.wrap(self.socket)
            self.tls, self._shaking_hands = tls, True

    def _receive(self, size: int) -> bytes:
        data = self._call(selectors.EVENT_READ, self.socket.recv, size)
        if not data:
            raise ConnectionResetError
        return data

    def _call(self, events: int, operation: Callable[..., Result], *arguments: Any) -> Result:
        try:
            return operation(*arguments)
        except BlockingIOError:
            raise NotYetError(events) from None
        except ssl.SSLWantReadError:
            raise NotYetError(selectors.EVENT_READ) from None
        except ssl.SSLWantWriteError:
            raise NotYetError(selectors.EVENT_WRITE) from None
