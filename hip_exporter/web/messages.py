"""Reads requests and writes responses: the little of HTTP/1.1 that is needed when no request has a body."""

import re
import time
from collections.abc import Mapping
from http import HTTPStatus
from wsgiref.handlers import format_date_time

from msgspec import Struct

MAX_HEAD_BYTES = 16 << 10
MAX_HEADERS = 100

_TOKEN = r"[!#$%&'*+.^_`|~0-9A-Za-z-]+"
_REQUEST_LINE = re.compile(
    rf"({_TOKEN}) (?:https?://[^/ ]+(?=/))?([^\x00-\x20?]+)(?:\?[^\x00-\x20]*)? HTTP/1\.([01])\r?"
)
_HEADER = re.compile(rf"({_TOKEN}):([^\x00\r]*)\r?")
_END_OF_HEAD = re.compile(rb"\n\r?\n")


class Request(Struct, frozen=True):
    method: str
    path: str
    headers: Mapping[str, str]  # by lower-case name
    keep_alive: bool


class Response(Struct, frozen=True):
    status: HTTPStatus
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    headers: Mapping[str, str] = {}

    def head(self, keep_alive: bool, configured_headers: Mapping[str, str]) -> bytes:
        """Give the status line and the headers. Those of the web config file win over ours."""
        headers = {
            "Content-Type": self.content_type,
            "Connection": "keep-alive" if keep_alive else "close",
            "Cache-Control": "no-store",
            "X-Content-Type-Options": "nosniff",
            **self.headers,
            **configured_headers,
            "Date": format_date_time(time.time()),
            "Content-Length": len(self.body),
        }
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return f"HTTP/1.1 {self.status.value} {self.status.phrase}\r\n{lines}\r\n".encode()


def plain(status: HTTPStatus, text: str, headers: Mapping[str, str] | None = None) -> Response:
    """Make a response of one line of text."""
    return Response(status, f"{text}\n".encode(), headers=headers or {})


class RefusedError(Exception):
    """The request is malformed or past a limit, so nothing more on its connection can be trusted."""

    def __init__(self, status: HTTPStatus, text: str) -> None:
        self.response = plain(status, text)


def take_request(received: bytearray) -> Request | None:
    """Remove the first request from `received`, or give None while it is incomplete."""
    if received.startswith(b"\x16"):
        raise RefusedError(HTTPStatus.BAD_REQUEST, "This port does not speak TLS; use http://.")
    end = _END_OF_HEAD.search(received, 0, MAX_HEAD_BYTES)
    if end is None and len(received) < MAX_HEAD_BYTES:
        return None
    if end is None or received.count(b"\n", 0, end.start()) > MAX_HEADERS:
        raise RefusedError(
            HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE,
            f"A request may have {MAX_HEADERS} headers and {MAX_HEAD_BYTES} bytes.",
        )
    head = received[: end.start()].decode("latin-1")
    del received[: end.end()]
    return _parse(head)


def _parse(head: str) -> Request:
    first, *lines = head.lstrip("\r\n").split("\n")
    start = _REQUEST_LINE.fullmatch(first)
    if start is None:
        raise RefusedError(HTTPStatus.BAD_REQUEST, "That is not an HTTP/1 request.")
    headers: dict[str, str] = {}
    for line in lines:
        header = _HEADER.fullmatch(line)
        if header is None:
            raise RefusedError(HTTPStatus.BAD_REQUEST, "A header is malformed.")
        name, value = header[1].lower(), header[2].strip(" \t")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    if start[1] not in ("GET", "HEAD"):
        return Request(start[1], start[2], headers, keep_alive=False)  # its body is never read
    if "transfer-encoding" in headers or headers.get("content-length", "0") != "0":
        raise RefusedError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "A request may have no body.")
    wish = headers.get("connection", "").lower()
    keep_alive = "close" not in wish if start[3] == "1" else "keep-alive" in wish
    return Request(start[1], start[2], headers, keep_alive)
