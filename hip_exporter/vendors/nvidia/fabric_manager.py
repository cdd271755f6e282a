"""Whether NVIDIA's fabric manager runs in a shared mode, where a GPU joins only once it is given out.

To NVML such a GPU reads the same as one whose fabric manager is dead. Only the process and its config differ.
"""

import contextlib
import glob
import os
import re

from hip_exporter.host.procfs import list_pids, read_proc

_COMMAND = "nv-fabricmanage\n"  # the kernel keeps 15 letters
_CONFIG_FLAG = re.compile(r"\0(?:-c\0?|--config[=\0])([^\0]+)")
_DEFAULT_CONFIG = "/usr/share/nvidia/nvswitch/fabricmanager.cfg"
_MODE = re.compile(rb"^[ \t]*(?:SHARED_)?FABRIC_MODE[ \t]*=[ \t]*(\d+)", re.MULTILINE)
_SHARED_MODES = (b"1", b"2")  # shared NVSwitches, and virtual GPUs
_MAX_CONFIG_BYTES = 1 << 16


class FabricManager:
    def __init__(self, procfs: str) -> None:
        self._procfs = procfs
        self._pid: int | None = None

    def has_switches(self) -> bool:
        return bool(glob.glob("driver/nvidia-nvswitch/devices/*", root_dir=self._procfs))

    def runs_shared(self) -> bool:
        """False also where it is hidden from us."""
        if self._pid is None or not self._is_at(self._pid):
            self._pid = next(filter(self._is_at, list_pids(self._procfs)), None)
        if self._pid is None:
            return False
        flag = _CONFIG_FLAG.search(self._command_line(self._pid))
        path = flag[1] if flag else _DEFAULT_CONFIG
        # Only root may enter the process's own root, which differs from ours if either is in a container.
        config = _read_plain_file(f"{self._procfs}/{self._pid}/root/{path}") or _read_plain_file(path)
        modes = _MODE.findall(config)
        return bool(modes) and modes[-1] in _SHARED_MODES

    def _is_at(self, pid: int) -> bool:
        """One that has died keeps its name until it is reaped, but not its command line."""
        return read_proc(self._procfs, pid, "comm") == _COMMAND and bool(self._command_line(pid))

    def _command_line(self, pid: int) -> str:
        return read_proc(self._procfs, pid, "cmdline") or ""


def _read_plain_file(path: str) -> bytes:
    """Any process can take that name, and so choose the path. Opening a pipe or a device could do harm."""
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        place = os.open(path, os.O_PATH)
        stack.callback(os.close, place)
        if os.path.isfile(place):
            return stack.enter_context(open(f"/proc/self/fd/{place}", "rb")).read(_MAX_CONFIG_BYTES)
    return b""
