"""A client of Prometheus's HTTP API, which Thanos, Mimir and VictoriaMetrics also offer."""

import functools
import http.client
import ssl
import urllib.error
import urllib.request
from collections.abc import Mapping
from typing import Literal
from urllib.parse import urlencode

import msgspec
from msgspec import Raw, Struct

from hip_exporter.errors import UserError

Labels = dict[str, str]
Points = Mapping[float, float]  # values by their time

_MAX_REPLY_BYTES = 512 << 20
_POINTS = msgspec.json.Decoder(list[tuple[float, float]], strict=False)
_HINTS = {
    401: "give --token-file, or --user and --password-file",
    403: "check the token or the password",
    404: "give the URL to which /api/v1/query is added",
}


class _Series(Struct):
    metric: Labels
    value: tuple[float, str] | None = None
    values: Raw = Raw(b"[]")


class _Data(Struct):
    result: list[_Series] | None


class _Reply(Struct, rename="camel"):
    status: Literal["success", "error"]
    data: _Data | None = None
    error: str = ""
    warnings: list[str] | None = None  # Thanos tells of a store that did not answer here
    is_partial: bool = False  # and VictoriaMetrics here


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would take the credentials elsewhere, and drop the query."""

    def redirect_request(self, *_: object) -> None:
        return None


class Prometheus:
    """Every failure is a UserError. `warnings` gathers the server's word that a reply is not whole."""

    def __init__(self, url: str, headers: Mapping[str, str], tls: ssl.SSLContext, timeout: float) -> None:
        self.url = url.rstrip("/")
        self.warnings: set[str] = set()
        self._headers, self._timeout = dict(headers), timeout
        self._opener = urllib.request.build_opener(urllib.request.HTTPSHandler(context=tls), _NoRedirects)

    def at(self, query: str, unix: float | None = None) -> list[tuple[Labels, Points]]:
        """Evaluate a query at one time, or at the server's present."""
        return self._ask("query", {"query": query} | ({} if unix is None else {"time": str(unix)}))

    def over(self, query: str, times: range) -> list[tuple[Labels, Points]]:
        """Evaluate a query at each of these times."""
        return self._ask(
            "query_range", {"query": query, "start": times[0], "end": times[-1], "step": times.step}
        )

    def _ask(self, path: str, form: Mapping[str, object]) -> list[tuple[Labels, Points]]:
        # Most of a job's GPUs have the same history, and then share one copy of it.
        points = functools.cache(lambda text: dict(_POINTS.decode(text)))
        try:
            reply = msgspec.json.decode(self._post(path, form), type=_Reply)
            if reply.status == "error" or reply.data is None:
                raise UserError(f"{self.url} refused a query: {_short(reply.error)}")
            self.warnings.update(map(_short, reply.warnings or ()))
            if reply.is_partial:
                self.warnings.add("some of its storage did not answer")
            return [
                (one.metric, {one.value[0]: float(one.value[1])} if one.value else points(bytes(one.values)))
                for one in reply.data.result or ()
            ]
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise UserError(f"{self.url} does not answer as Prometheus does: {_short(str(error))}") from None

    def _post(self, path: str, form: Mapping[str, object]) -> bytes:
        request = urllib.request.Request(f"{self.url}/api/v1/{path}", urlencode(form).encode(), self._headers)
        try:
            try:
                with self._opener.open(request, timeout=self._timeout) as response:
                    body: bytes = response.read(_MAX_REPLY_BYTES + 1)
            except urllib.error.HTTPError as refusal:
                raise UserError(f"{self.url} answered {refusal.code}: {_why(refusal)}") from None
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", None) if isinstance(error, urllib.error.URLError) else error
            hint = "; give its authority with --ca-file" if isinstance(cause, ssl.CertificateError) else ""
            raise UserError(f"cannot ask {self.url}: {_short(str(cause))}{hint}") from None
        if len(body) > _MAX_REPLY_BYTES:
            raise UserError(f"a reply of {self.url} is over {_MAX_REPLY_BYTES >> 20} MiB; name fewer pods")
        return body


def _why(refusal: urllib.error.HTTPError) -> str:
    if elsewhere := refusal.headers.get("Location"):
        return f"it redirects to {_short(elsewhere)}; give the URL that answers"
    body = refusal.read(1 << 16)
    try:
        said = msgspec.json.decode(body, type=_Reply).error
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        said = body.decode(errors="replace")
    return "; ".join(filter(None, (_short(said), _HINTS.get(refusal.code))))


def _short(text: str) -> str:
    """The server's words, on one line."""
    return " ".join("".join(letter if letter.isprintable() else " " for letter in text[:300]).split())
