"""Reads the web config file, which has the format of Prometheus's exporter-toolkit."""

import os
from collections.abc import Callable, Mapping

from msgspec import Struct

from hip_exporter.config import values
from hip_exporter.config.document import Entry, read_document
from hip_exporter.errors import UserError
from hip_exporter.web.passwords import Users, read_users
from hip_exporter.web.tls import Tls


def _header_value(text: str) -> str:
    if not text.isprintable():
        raise UserError("a header must be one line of text")
    return text


_HEADERS: dict[str, Callable[[str], str]] = {
    "Content-Security-Policy": _header_value,
    "Strict-Transport-Security": _header_value,
    "X-Content-Type-Options": values.one_of("nosniff"),
    "X-Frame-Options": values.one_of("deny", "sameorigin"),
    "X-XSS-Protection": _header_value,
}


class Access(Struct, frozen=True):
    """The TLS, the users and the headers that a web config file asks for."""

    tls: Tls | None = None
    users: Users = {}
    headers: Mapping[str, str] = {}
    versions: Mapping[str, object] = {}  # of each file, from just before it was read

    def versions_now(self) -> Mapping[str, object]:
        """Look at the files again, to see whether any has changed."""
        return {path: _version(path) for path in self.versions}

    @property
    def protections(self) -> set[str]:
        in_force = {"passwords": self.users, **(self.tls.protections if self.tls else {})}
        return {name for name, used in in_force.items() if used}


def load_access(file: str | None) -> Access:
    """Read the rules of access. With no file, everything is open. Raises UserError."""
    if file is None:
        return Access()
    versions = {file: _version(file)}

    def locate(text: str) -> str:
        path = os.path.join(os.path.dirname(file), values.path(text))
        versions[path] = _version(path)
        return path

    sections = read_document(file).known_entries(
        ("tls_server_config", "http_server_config", "basic_auth_users"),
        unsupported={"rate_limit": "remove it, since a scrape only reads a cached page"},
    )
    tls = Tls(sections["tls_server_config"], locate) if "tls_server_config" in sections else None
    users = read_users(sections["basic_auth_users"]) if "basic_auth_users" in sections else {}
    headers = _read_headers(sections["http_server_config"]) if "http_server_config" in sections else {}
    return Access(tls, users, headers, versions)


def _read_headers(section: Entry) -> dict[str, str]:
    entries = section.known_entries(("http2", "headers"))
    if "http2" in entries and entries["http2"].parse(values.boolean):
        raise entries["http2"].error("only HTTP/1.1 is served; remove this key or set it to false")
    headers = entries["headers"].known_entries(_HEADERS) if "headers" in entries else {}
    return {name: entry.parse(_HEADERS[name]) for name, entry in headers.items()}


def _version(path: str) -> object:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
