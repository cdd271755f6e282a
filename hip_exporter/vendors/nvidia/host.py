"""What the machine and its driver mean for every GPU's readings."""

import re

from msgspec import Struct

from hip_exporter.model.sample import Problem

# These made each entry of a process list longer, and kept the calls' names.
_FIRST_GARBLING, _FIRST_MENDED = (535, 43), (535, 104)


class Host(Struct, frozen=True):
    driver_version: str | None
    sees_every_process: bool  # NVML leaves out those of other PID namespaces, and under WSL2 those of Windows
    per_link: bool = False
    procfs: str = "/proc"

    @property
    def driver_release(self) -> tuple[int, ...]:
        """Such as (580, 178). It is empty where the driver does not say."""
        return tuple(map(int, re.findall(r"\d+", self.driver_version or "")[:2]))

    @property
    def process_list_problem(self) -> Problem | None:
        """Say why no process that this driver lists can be believed, if that is so."""
        if not _FIRST_GARBLING <= self.driver_release < _FIRST_MENDED:
            return None
        cause = f"driver {self.driver_version} lists processes in a layout of its own, so they are unknown"
        return Problem(None, f"{cause}: upgrade to 535.104 or newer")
