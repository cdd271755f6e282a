"""Results that wait on the disk, beside the state file, for a daemon that was away. Each call may block."""

import os
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import msgspec

from hip_exporter.config.settings import PathSettings
from hip_exporter.control.messages import Probed

SERVICE_STATE = Path("/var/lib/hip-exporter")
_MOST_FILES = 1000
_PATTERN = "result-*.json"


def find_spool(paths: PathSettings) -> Path | None:
    """Give the folder in which the daemon of these paths keeps its state, if one has ever run there.

    With no path set, the user's own daemon and the service may both have. The later to write is taken.
    """
    named = paths.control_socket or paths.state
    folders = (paths.state_directory, paths.control_socket_path.parent if named else SERVICE_STATE)
    files = [file for folder in folders if os.path.exists(file := folder / "state.json")]
    return max(files, key=os.path.getmtime).parent if files else None


def waiting(folder: Path) -> list[Path]:
    """Give the files, oldest first."""
    return sorted(folder.glob(_PATTERN))


def is_full(folder: Path) -> bool:
    return len(waiting(folder)) >= _MOST_FILES


def put(folder: Path, probed: Probed) -> None:
    """The name counts on from the last, since the wall clock may step and the kernel's begins anew."""
    last = next((file.name.split("-")[1] for file in reversed(waiting(folder))), "")
    number = int(last) + 1 if last.isdecimal() else 0
    with tempfile.NamedTemporaryFile(dir=folder, prefix=".result-") as draft:
        os.fchmod(draft.fileno(), 0o644)  # root may write it, and the daemon's user must read it
        draft.write(msgspec.json.encode(probed))
        draft.flush()
        os.fsync(draft.fileno())
        os.link(draft.name, folder / f"result-{number:09}-{time.time_ns()}.json")


def read(file: Path) -> Probed:
    return msgspec.json.decode(file.read_bytes(), type=Probed)


def remove(files: Iterable[Path]) -> None:
    for file in files:
        file.unlink(missing_ok=True)
