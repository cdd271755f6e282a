"""Reads procfs, whose files come and go with their processes."""

import os


def read_proc(procfs: str, *names: int | str) -> str | None:
    """None if the process has exited, or is hidden from us."""
    try:
        with open("/".join(map(str, (procfs, *names))), "rb") as file:
            return file.read().decode(errors="replace")
    except OSError:
        return None


def list_pids(procfs: str) -> list[int]:
    return [int(name) for name in os.listdir(procfs) if name.isdecimal()]
