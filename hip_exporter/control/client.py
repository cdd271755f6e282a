"""A command's side of the control socket."""

import socket
from pathlib import Path

import msgspec

from hip_exporter.config.settings import PathSettings
from hip_exporter.control.address import socket_address
from hip_exporter.control.messages import Reply, Request
from hip_exporter.errors import UserError

SERVICE_SOCKET = Path("/run/hip-exporter/control.sock")


class NoDaemonError(UserError):
    """There is no daemon, or none that this user may ask."""

    def __init__(self, message: str, *, is_forbidden: bool = False) -> None:
        super().__init__(message)
        self.is_forbidden = is_forbidden


class NoAnswerError(UserError):
    """A daemon is there, and may or may not have done what it was asked."""


def ask(paths: PathSettings, request: Request, timeout_seconds: float) -> Reply:
    """Ask the daemon of these paths. With no path set, that is the user's own, or else the service."""
    named = paths.control_socket or paths.state
    candidates = list(dict.fromkeys([paths.control_socket_path, *([] if named else [SERVICE_SOCKET])]))
    for path in candidates:
        try:
            reply = _exchange(path, request, timeout_seconds)
        except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
            continue
        except UnicodeEncodeError as error:
            raise UserError(f"{error.object!r} is not valid UTF-8") from None
        except PermissionError:
            forbidden = f"only root and the daemon's own user may use {path}: try sudo"
            raise NoDaemonError(forbidden, is_forbidden=True) from None
        except (OSError, msgspec.DecodeError) as error:
            raise NoAnswerError(f"the daemon at {path} did not answer ({error}): see its log") from None
        if reply.error:
            raise UserError(reply.error)
        return reply
    tried = " or ".join(map(str, candidates))
    raise NoDaemonError(
        f"no daemon listens at {tried}: start one, or give the same --config.file or --path.state"
    )


def _exchange(path: Path, request: Request, timeout_seconds: float) -> Reply:
    with socket.socket(socket.AF_UNIX) as connection, socket_address(path) as address:
        connection.settimeout(timeout_seconds)
        connection.connect(address)
        connection.sendall(msgspec.json.encode(request) + b"\n")
        with connection.makefile("rb") as replies:
            return msgspec.json.decode(replies.readline(), type=Reply)
