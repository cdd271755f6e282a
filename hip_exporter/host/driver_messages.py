"""Recognises the messages in which amdgpu and NVIDIA's driver report a fault."""

import re
from collections.abc import Iterable

from hip_exporter.model.sample import KernelEvent, KernelEventKind

_LONGEST_TEXT = 300
_SLOT = r"(?P<slot>[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2})"
_ADDRESS = _SLOT + r"\.(?P<function>[0-7])"
_AMDGPU = rf"amdgpu {_ADDRESS}: (?:amdgpu: |\[drm\] )*"
_NVRM = rf"NVRM: GPU (?:at )?{_ADDRESS}:? "
_PREFIXES = (b"amdgpu ", b"NVRM: ", b"nvidia-nvswitch")

# Each is matched from the start of a record, since later parts of one can hold a process's name.
_MESSAGES: tuple[tuple[KernelEventKind, str], ...] = (
    ("reset", _AMDGPU + r"GPU reset begin!"),  # amdgpu_device.c
    ("reset_failed", _AMDGPU + r"GPU (?:reset\(\d+\) failed|reset end with ret = -|Recovery Failed: )"),
    ("ring_timeout", _AMDGPU + r"ring \S+ timeout, "),  # amdgpu_job.c
    ("mes_timeout", _AMDGPU + r"MES(?:\([\d, ]+\))? failed to respond to msg="),  # mes_v*.c
    ("page_fault", _AMDGPU + r"\[\w+\] (?:(?:no-)?retry )?page fault \(src_id:(?:.*? pasid:(?P<pasid>\d+))?"),
    ("page_fault", _AMDGPU + r"GPU fault detected: "),  # gmc_v8_0.c
    ("init_failed", _AMDGPU + r"(?:Fatal error during GPU init|amdgpu_device_ip_resume failed)"),
    ("off_bus", _AMDGPU + r"device lost from bus!"),
    ("bad_page_limit", _AMDGPU + r"RAS records:\d+ exceed threshold"),  # amdgpu_ras_eeprom.c
    ("bad_page_limit", _AMDGPU + r"(?:Saved bad pages \d+ reaches threshold|This GPU is in BAD status)"),
    ("critical_temperature", _AMDGPU + r"ERROR: System is going to shutdown due to GPU [HS]W CTF"),
    # An Xid's address has no function, and under MIG the instance follows it.
    ("xid", rf"NVRM: Xid \((?:PCI:)?{_SLOT}(?:\.(?P<function>[0-7]))?(?: [^)]*)?\): (?P<code>\d{{1,5}}),"),
    # An SXid's first line is followed by two with the same code, which hold its registers.
    ("sxid", rf"nvidia-nvswitch\d+: SXid \(PCI:{_ADDRESS}\): (?P<code>\d{{1,5}}), (?!Severity |Data \{{)"),
    ("off_bus", _NVRM + r"(?:GPU )?has fallen off the bus"),
    ("off_bus", rf"NVRM: The NVIDIA GPU {_ADDRESS}.*fallen off the bus"),
    ("init_failed", _NVRM + r"RmInitAdapter failed!"),
)
_BY_AN_OPERATOR = r"GPU reset begin!\. Source: +5\b"  # AMDGPU_RESET_SRC_USER
_OPENS_A_PARAGRAPH = "NVRM: The NVIDIA GPU "
_CONTINUES_IT = ("NVRM: (PCI ID: ", "NVRM: fallen off the bus")
_UNPRINTABLE = re.compile(r"\\x0a|[^ -~]")  # /dev/kmsg spells a line break so

# One bad access logs a fault for each wave, and one failure is told in several lines or at each retry. The
# kernel's rate limit leaves gaps of 5 s in such a run. Each Xid counts, as it does in NVML.
_EACH_LINE_COUNTS = ("reset", "ring_timeout", "xid", "sxid")
_RUN_GAP_SECONDS = 10.0


class DriverMessages:
    """Is given the kernel's messages in order, and gives one event for each incident."""

    def __init__(self) -> None:
        self._paragraph = ""
        self._runs: dict[tuple[str, str, str | None], float] = {}  # when each last logged

    def event(self, message: bytes, since_boot_seconds: float, level: int = 6) -> KernelEvent | None:
        """`level` is the record's: 3 is an error, and lower is worse."""
        if not message.startswith(_PREFIXES):
            return None
        text = self._with_earlier_lines(_UNPRINTABLE.sub(" ", message.decode("latin-1")))
        for kind, pattern in _MESSAGES:
            if match := re.match(pattern, text):  # compiled at first use: most machines never need them
                found = match.groupdict()
                address = f"{found['slot']}.{found['function'] or 0}"
                if self._continues_run(address, kind, found.get("pasid"), since_boot_seconds):
                    return None
                code = int(found["code"]) if "code" in found else None
                told, is_asked_for = text[:_LONGEST_TEXT].rstrip(), bool(re.search(_BY_AN_OPERATOR, text))
                return KernelEvent(address, kind, code, since_boot_seconds, told, is_asked_for=is_asked_for)
        return None

    def completed(self, events: Iterable[KernelEvent]) -> list[KernelEvent]:
        """Give the events of one read as the lines after each have amended them. Call it after each read."""
        return list(events)

    def _with_earlier_lines(self, text: str) -> str:
        """One message names the GPU in its first line, and the fault in its third."""
        if self._paragraph and text.startswith(_CONTINUES_IT):
            text = f"{self._paragraph} {text}"
        self._paragraph = text[:_LONGEST_TEXT] if text.startswith(_OPENS_A_PARAGRAPH) else ""
        return text

    def _continues_run(self, address: str, kind: str, pasid: str | None, seconds: float) -> bool:
        if kind in _EACH_LINE_COUNTS:
            return False
        runs = {run: last for run, last in self._runs.items() if seconds - last <= _RUN_GAP_SECONDS}
        self._runs = {**runs, (address, kind, pasid): seconds}
        return (address, kind, pasid) in runs
