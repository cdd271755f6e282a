"""Decides what each path answers. Nothing here changes state or waits for a GPU."""

import time
import zlib
from collections.abc import Callable
from http import HTTPStatus

from hip_exporter.model.snapshot import Snapshot
from hip_exporter.web.messages import Request, Response, plain
from hip_exporter.web.negotiation import choose_format, wants_gzip
from hip_exporter.web.page.document import POLICY, render_page

HEALTH_PATHS = ("/-/healthy", "/-/ready")

Metrics = Callable[[str, bool], tuple[str, bytes]]


class Routes:
    """Answers requests from the latest snapshot and the cached metrics."""

    def __init__(self, snapshot: Callable[[], Snapshot], metrics: Metrics) -> None:
        self._snapshot, self._metrics = snapshot, metrics
        self._page_key: object = None
        self._gzipped_page = b""

    def answer(self, request: Request) -> Response:
        if request.path not in ("/metrics", "/", *HEALTH_PATHS):
            return plain(HTTPStatus.NOT_FOUND, "Not found. The metrics are at /metrics.")
        if request.method not in ("GET", "HEAD"):
            return plain(HTTPStatus.METHOD_NOT_ALLOWED, "Only GET and HEAD work.", {"Allow": "GET, HEAD"})
        if request.path in HEALTH_PATHS:
            return self._health(needs_ready=request.path == "/-/ready")
        gzip = wants_gzip(request.headers.get("accept-encoding", ""))
        headers = {"Content-Encoding": "gzip"} if gzip else {}
        if request.path == "/":
            headers["Content-Security-Policy"] = POLICY
            return Response(HTTPStatus.OK, self._page(gzip), "text/html; charset=utf-8", headers)
        content_type, body = self._metrics(choose_format(request.headers.get("accept", "")), gzip)
        return Response(HTTPStatus.OK, body, content_type, headers)

    def _health(self, needs_ready: bool) -> Response:
        snapshot = self._snapshot()
        if time.monotonic() > snapshot.alive_until_monotonic:
            return plain(HTTPStatus.SERVICE_UNAVAILABLE, "The exporter's loop has stalled.")
        if needs_ready and not snapshot.ready:
            return plain(HTTPStatus.SERVICE_UNAVAILABLE, "The first sample has not been taken yet.")
        return plain(HTTPStatus.OK, "Ready." if needs_ready else "Healthy.")

    def _page(self, gzip: bool) -> bytes:
        """Give the status page, which is drawn at most once a second for each snapshot."""
        snapshot, now = self._snapshot(), int(time.time())
        stalled = time.monotonic() > snapshot.alive_until_monotonic
        if self._page_key != (now, stalled, snapshot):
            page = render_page(snapshot, now, stalled).encode(errors="replace")
            compressor = zlib.compressobj(level=1, wbits=31)
            self._gzipped_page = compressor.compress(page) + compressor.flush()
            self._page_key = (now, stalled, snapshot)
        return self._gzipped_page if gzip else zlib.decompress(self._gzipped_page, wbits=31)
