"""A folder for a compiler's temporary files, which does not outlast the next one if its probe is killed."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from hip_exporter.vendors.runtime import CannotTestError

_PREFIX = "hip-exporter-build-"
_LOCK = "lock"
_FILES = "files"
_ROOM_BYTES = 16 << 20  # comgr, which writes the most, takes about 6 MiB


@contextmanager
def build_folder() -> Iterator[Path]:
    """Give a compiler a temporary folder, which TMPDIR names meanwhile. No room is a CannotTestError."""
    with ExitStack() as stack:
        try:
            _remove_abandoned()
            folder = _claim(stack)
        except OSError as error:
            message = (
                f"The compiler has no room for its temporary files ({error.strerror}). "
                f"Set TMPDIR to a writable folder with {_ROOM_BYTES >> 20} MiB free."
            )
            raise CannotTestError("no_runtime", message, obstacle="shortage") from None
        if "TMPDIR" in os.environ:
            stack.callback(os.environ.update, TMPDIR=os.environ["TMPDIR"])
        else:
            stack.callback(os.environ.pop, "TMPDIR")
        os.environ["TMPDIR"] = str(folder)
        yield folder


def _claim(stack: ExitStack) -> Path:
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
    stack.callback(_remove, folder)
    # The lock gets its name once it is held, so that a new folder never looks abandoned.
    lock = stack.enter_context((folder / "draft").open("wb"))
    fcntl.flock(lock, fcntl.LOCK_EX)
    os.rename(lock.name, folder / _LOCK)
    os.posix_fallocate(lock.fileno(), 0, _ROOM_BYTES)
    lock.truncate(0)
    (folder / _FILES).mkdir()
    return folder / _FILES


def _remove(folder: Path) -> None:
    """Remove a folder. Its lock goes last, so that a removal which is cut short is taken up again."""
    shutil.rmtree(folder / _FILES, ignore_errors=True)
    if not os.path.exists(folder / _FILES):
        shutil.rmtree(folder, ignore_errors=True)


def _remove_abandoned() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if folder.lstat().st_uid == os.geteuid():
                with (folder / _LOCK).open("r+b") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    _remove(folder)
