"""Whether NVIDIA's fabric manager runs in a shared mode, where a GPU joins only once it is given out.

To NVML such a GPU reads the same as one whose fabric manager is dead. Only the process and its config differ.
"""

import contextlib
import os
import re
from pathlib import Path

_COMMAND = b"nv-fabricmanage\n"  # the kernel keeps 15 letters
_CONFIG_FLAG = re.compile(rb"\0(?:-c\0?|--config[=\0])([^\0]+)")
_DEFAULT_CONFIG = b"/usr/share/nvidia/nvswitch/fabricmanager.cfg"
_MODE = re.compile(rb"^[ \t]*(?:SHARED_)?FABRIC_MODE[ \t]*=[ \t]*(\d+)", re.MULTILINE)
_SHARED_MODES = (b"1", b"2")  # shared NVSwitches, and virtual GPUs


class FabricManager:
    def __init__(self, procfs: str) -> None:
        self._procfs = Path(procfs)
        self._pid = "1"  # where it was last seen

    def has_switches(self) -> bool:
        return any((self._procfs / "driver/nvidia-nvswitch/devices").glob("*"))

    def runs_shared(self) -> bool:
        """False also where it is hidden from us."""
        if not self._is_running():
            return False
        flag = _CONFIG_FLAG.search(_read(self._procfs / self._pid / "cmdline"))
        config = os.fsdecode(flag[1] if flag else _DEFAULT_CONFIG)
        # Only root may enter the process's own root, which differs from ours if either is in a container.
        text = _read(f"{self._procfs}/{self._pid}/root/{config}") or _read(config)
        modes = _MODE.findall(text)
        return bool(modes) and modes[-1] in _SHARED_MODES

    def _is_running(self) -> bool:
        if self._is_at(self._pid):
            return True
        pids = (name for name in os.listdir(self._procfs) if name.isdecimal())
        self._pid = next(filter(self._is_at, pids), self._pid)
        return self._is_at(self._pid)

    def _is_at(self, pid: str) -> bool:
        return _read(f"{self._procfs}/{pid}/comm") == _COMMAND


def _read(path: str | Path) -> bytes:
    """Any process can take that name and so choose the path. Opening a pipe or a device could do harm."""
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        place = os.open(path, os.O_PATH)
        stack.callback(os.close, place)
        if os.path.isfile(place):
            return stack.enter_context(open(f"/proc/self/fd/{place}", "rb")).read(1 << 16)
    return b""
