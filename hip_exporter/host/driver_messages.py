"""Recognises what amdgpu and NVIDIA's drivers write to the kernel log, and makes one event of each incident.

The tables list where a driver gives up on a GPU or recovers one. Any other error that names a GPU is
`unknown`, so that it is still followed by a probe.
"""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from hip_exporter.host.pci import DRIVERS
from hip_exporter.model.sample import KernelEvent, KernelEventKind

_LONGEST_TEXT = 300
_ERROR_LEVEL = 3
_SLOT = r"(?P<slot>[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2})"
_ADDRESS = _SLOT + r"\.(?P<function>[0-7])"
_AMDGPU = rf"amdgpu {_ADDRESS}: (?:amdgpu: |\[drm[^ ]*(?: \[amdgpu\])?\] |\*ERROR\* |\{{\d+\}} ?)*"
_OLD_AMDGPU = r"\[drm:\S+ \[amdgpu\]\] \*ERROR\* "  # it names no GPU
_NVRM = rf"NVRM: GPU (?:at )?{_ADDRESS}:? "
_NVRM_PARAGRAPH = rf"NVRM: The NVIDIA v?GPU {_ADDRESS}.*"
_NVSWITCH = rf"nvidia-nvswitch\d+: SXid \(PCI:{_ADDRESS}\): "
_GRAVE_WORDS = (
    r"(?i:time ?out|timed out|unrecoverable|unresponsive|failed to respon|fatal|halt|"
    r"RESET_REQUIRED|GPU_IS_LOST|failed!)"
)
_PREFIXES = (b"amdgpu", b"[drm", b"NVRM: ", b"nvidia")

# Each is matched from the start of a record, since later parts of one can hold a process's name.
# The first that matches counts. One that holds no address is of every GPU of its vendor.
_MESSAGES: tuple[tuple[KernelEventKind, str], ...] = (
    # amdgpu_device.c
    ("reset", _AMDGPU + r"GPU reset begin!(?P<asked_for>\. Source: +5\b)?"),  # AMDGPU_RESET_SRC_USER
    ("recovered", _AMDGPU + r"(?:GPU reset\(\d+\) succeeded|PCIe error recovery succeeded)"),
    ("reset_failed", _AMDGPU + r"GPU (?:reset\(\d+\) failed|reset end with ret = -|Recovery Failed: )"),
    ("reset_failed", _AMDGPU + r"(?:ASIC reset failed with error|PCIe error recovery failed)"),
    ("reset_failed", _AMDGPU + r"(?:GPU jobs stop begin!|device wedged, needs recovery)"),
    ("init_failed", _AMDGPU + r"(?:Fatal error during GPU init|amdgpu_device_ip_resume failed)"),
    ("off_bus", _AMDGPU + r"(?:device lost from bus!|pci_channel_io_perm_failure)"),
    ("fatal_error", _AMDGPU + r"pci_channel_io_frozen"),
    # amdgpu_job.c, mes_v*.c and gmc_v*.c
    ("ring_timeout", _AMDGPU + r"ring \S+ timeout, "),
    ("mes_timeout", _AMDGPU + r"MES(?:\([\d, ]+\))? (?:failed to respond to msg=|ring buffer is full)"),
    ("page_fault", _AMDGPU + r"\[\w+\] (?:(?:no-)?retry )?page fault \(src_id:(?:.*? pasid:(?P<pasid>\d+))?"),
    ("page_fault", _AMDGPU + r"GPU fault detected: "),
    # amdgpu_ras.c, amdgpu_ras_eeprom.c and mxgpu_*.c
    ("fatal_error", _AMDGPU + r"uncorrectable hardware error ?\(ERREVENT_ATHUB_INTERRUPT\)"),
    ("fatal_error", _AMDGPU + r"VF is in an unrecoverable state"),
    ("fatal_error", _AMDGPU + r"socket: \d+, aid: \d+, hbm: \d+, fw_status: \w+, [a-z ]+ failed"),
    ("bad_page_limit", _AMDGPU + r"RAS records:\d+ exceed threshold"),
    ("bad_page_limit", _AMDGPU + r"(?:Saved bad pages.\d+\)? reaches threshold|This GPU is in BAD status)"),
    # amdgpu_smu.c, amdgpu_drv.c and drm_drv.c
    ("critical_temperature", _AMDGPU + r"ERROR: System is going to shutdown due to GPU [HS]W CTF"),
    (
        "declined",
        _AMDGPU + r"(?:amdgpu built without \w+ support|\w+ support (?:provided by radeon|disabled))",
    ),
    ("started", rf"(?:amdgpu \S+ )?\[drm\] Initialized amdgpu [\d. ]+ for {_ADDRESS} on minor"),
    # An Xid's address has no function, and under MIG the instance follows it.
    ("xid", rf"NVRM: Xid \((?:PCI:)?{_SLOT}(?:\.(?P<function>[0-7]))?(?: [^)]*)?\): (?P<code>\d{{1,5}}),"),
    # An SXid's first line is followed by others with the same code, which hold its registers.
    ("sxid", _NVSWITCH + r"(?P<code>\d{1,5}), (?!Severity |Data \{|SOE HALT data)"),
    # osinit.c, osapi.c, nv.c and nv-pci.c
    ("off_bus", _NVRM + r"(?:GPU )?has fallen off the bus"),
    ("off_bus", _NVRM_PARAGRAPH + r"fallen off the bus"),
    ("init_failed", _NVRM + r"RmInitAdapter failed!"),
    ("fatal_error", _NVRM + r"GPU does not have the necessary power cables"),
    ("declined", _NVRM_PARAGRAPH + r"installed in this (?:vGPU host )?system is not supported"),
    ("declined", rf"NVRM: ignoring the legacy GPU {_ADDRESS}"),
    ("declined", _NVRM + r"open\(\) not permitted for excluded"),
    ("api_mismatch", r"NVRM: API mismatch: "),
    ("started", r"NVRM: loading NVIDIA "),
    (
        "unknown",
        _NVRM + r"(?!GPU serial number|Open failed as GPU is locked|PreserveVideoMemory)",
    ),  # no level
    # uvm_global.c and linux_nvswitch.c
    ("fatal_error", r"(?:NVRM: (?:\w+: )?uvm e|nvidia-uvm: \S+ \S+ E)ncountered (?:a )?global fatal error"),
    ("fatal_error", r"nvidia-nvswitch\d+: Interrupts disabled to avoid a storm"),
    ("unknown", r"nvidia-nvswitch\d*: ?(?:Failed (?:to init|to enable|to map|during)|Version mismatch)"),
    # Most of either driver's errors name no GPU, and many are harmless. Those with these words seldom are.
    ("unknown", rf"(?:NVRM: |amdgpu: |{_OLD_AMDGPU}).*{_GRAVE_WORDS}"),
    # The PCI core speaks in the driver's name.
    ("unknown", rf"(?:amdgpu|nvidia) {_ADDRESS}: AER: can't recover"),
)
_NAMES_A_GPU = rf"(?:amdgpu|nvidia) {_ADDRESS}: "
# Lines that come before an incident's own, and corrected errors of the link, which its counters show.
_NO_ERROR = r"Dumping IP State|coredump|severity=Correct|error status/mask=|: +(?:AER: +)?\[ ?\d+\] \w"

_XID_BLAMES = r"NVRM: Xid \([^)]*\): \d+, pid=(?P<pid>\d{1,10}), (?:name=(?P<process>[^,]{1,64}),)?"
_PROCESS = r"(?P<process>.{1,64}?) pid (?P<pid>\d{1,10})\b"
_FAULT_BLAMES = rf"{_AMDGPU}[^,]*, for process {_PROCESS}"
_LATER_LINE_BLAMES = (
    rf"(?:{_AMDGPU}|{_OLD_AMDGPU}) *(?:Process information: process|Process|(?:in|for) process) {_PROCESS}"
)
# Before Linux 5.18 each ring that times out announces a reset, and all but the first then say this.
_TAKES_BACK_A_RESET = rf"(?:{_AMDGPU}|\[drm\] )Bailing on TDR"

_OPENS_A_PARAGRAPH = ("NVRM: The NVIDIA GPU ", "NVRM: The NVIDIA vGPU ")
_CONTINUES_IT = ("NVRM: (PCI ID: ", "NVRM: fallen off the bus", "NVRM: installed in this")
_UNPRINTABLE = re.compile(r"\\x0a|[^ -~]")  # /dev/kmsg spells a line break so

# One bad access logs a fault for each wave, and one failure is told in several lines or at each retry. The
# kernel's rate limit leaves gaps of 5 s in such a run. Each Xid counts, as it does in NVML.
_EACH_LINE_COUNTS = ("reset", "ring_timeout", "xid", "sxid", "persistent", "recovered", "started")
_ENDS_EVERY_RUN = ("recovered", "started")  # a failure after one of these is a new failure
_RUN_GAP_SECONDS = 10.0
_PERSISTENT_SECONDS = 120.0  # ours: several times what a reset takes


class DriverMessages:
    """Is given the kernel's messages in order, and gives one event for each incident."""

    def __init__(self) -> None:
        self._paragraph = ""
        self._runs: dict[tuple[str, str, str | None], float] = {}  # when each last logged
        self._grave_runs: dict[
            str, tuple[float, float]
        ] = {}  # by address, the first line's time and the last's
        self._latest: dict[str | None, KernelEvent] = {}  # by address, and under None the latest of all
        self._hung: KernelEvent | None = None  # the last timeout that blamed a process
        self._amended: dict[int, tuple[KernelEvent, KernelEvent | None]] = {}  # by the id of the first

    def event(self, message: bytes, since_boot_seconds: float, level: int = 6) -> KernelEvent | None:
        """`level` is the record's: 3 is an error, and lower is worse."""
        if not message.startswith(_PREFIXES):
            return None
        text = self._with_earlier_lines(_UNPRINTABLE.sub(" ", message.decode("latin-1")))
        if self._amends_latest(text) or not (recognised := _recognise(text, level)):
            return None
        kind, found = recognised
        address = _address(found) or ("nvidia" if text.startswith(("NVRM", "nvidia")) else "amd")
        if self._has_persisted(address, kind, text, since_boot_seconds):
            kind = "persistent"
        if self._continues_run(address, kind, found.get("pasid"), since_boot_seconds):
            if kind != "unknown":
                self._latest.pop(address, None)  # the lines that follow are not of that event
            return None
        code = int(found["code"]) if "code" in found else None
        event = KernelEvent(address, kind, code, since_boot_seconds, text[:_LONGEST_TEXT].rstrip())
        if found.get("asked_for"):
            event = replace(event, is_asked_for=True)
        elif kind == "reset":
            event = self._put_down_to_hang(event)
        elif blame := re.match(_XID_BLAMES, text) or re.match(_FAULT_BLAMES, text):
            event = _blaming(event, blame)
        self._latest[address] = self._latest[None] = event
        return event

    def completed(self, events: Iterable[KernelEvent]) -> list[KernelEvent]:
        """Give the events of one read as the lines after each have amended them. Call it after each read."""
        given = list(events)
        amended, self._amended = self._amended, {}
        final = (amended[id(event)][1] if id(event) in amended else event for event in given)
        return [event for event in final if event]

    def _with_earlier_lines(self, text: str) -> str:
        """One message names the GPU in its first line, and the fault in its third."""
        if self._paragraph and text.startswith(_CONTINUES_IT):
            text = f"{self._paragraph} {text}"
        self._paragraph = text[:_LONGEST_TEXT] if text.startswith(_OPENS_A_PARAGRAPH) else ""
        return text

    def _amends_latest(self, text: str) -> bool:
        """Take in a line that names the process of the event before it, or that takes a reset back."""
        if match := re.match(_LATER_LINE_BLAMES, text):
            event = self._latest.pop(_address(match.groupdict()), None)
            if event and event.kind in ("page_fault", "ring_timeout", "unknown"):
                blamed = _blaming(event, match)
                self._amended[id(event)] = event, blamed
                self._hung = self._hung if event.kind == "page_fault" else blamed
        elif match := re.match(_TAKES_BACK_A_RESET, text):
            event = self._latest.pop(_address(match.groupdict()), None)
            if event and event.kind == "reset":
                self._amended[id(event)] = event, None
        return match is not None

    def _put_down_to_hang(self, reset: KernelEvent) -> KernelEvent:
        """A reset of the ring alone is tried first, and may take seconds to fail."""
        hung = self._hung
        if hung is None or hung.address not in (reset.address, "amd"):
            return reset
        self._hung = None
        is_recent = reset.since_boot_seconds - hung.since_boot_seconds <= 3 * _RUN_GAP_SECONDS
        return replace(reset, process=hung.process, pid=hung.pid) if is_recent else reset

    def _has_persisted(self, address: str, kind: str, text: str, seconds: float) -> bool:
        """Whether this line ends minutes of grave ones about one GPU, with no recovery among them."""
        if kind in _ENDS_EVERY_RUN:
            self._grave_runs.pop(address, None)
        if kind not in ("unknown", "mes_timeout") or address in DRIVERS or not re.search(_GRAVE_WORDS, text):
            return False
        first, last = self._grave_runs.get(address, (seconds, seconds))
        first = first if seconds - last <= 3 * _RUN_GAP_SECONDS else seconds
        has_persisted = seconds - first >= _PERSISTENT_SECONDS
        self._grave_runs[address] = seconds if has_persisted else first, seconds
        return has_persisted

    def _continues_run(self, address: str, kind: str, pasid: str | None, seconds: float) -> bool:
        """An unknown line amid an incident of its GPU, or of any if it names none, is a detail of that."""
        runs = {run: last for run, last in self._runs.items() if seconds - last <= _RUN_GAP_SECONDS}
        if kind in _ENDS_EVERY_RUN:
            runs = {run: last for run, last in runs.items() if run[0] != address}
        amid = {run[0] for run in runs if run[1] != "started"}
        is_detail = kind == "unknown" and (address in amid or (address in DRIVERS and bool(amid)))
        self._runs = {**runs, (address, kind, pasid): seconds}
        return is_detail or (kind not in _EACH_LINE_COUNTS and (address, kind, pasid) in runs)


def _recognise(text: str, level: int) -> tuple[KernelEventKind, dict[str, str]] | None:
    for kind, pattern in _MESSAGES:
        if match := re.match(pattern, text):  # compiled at first use: most machines never need them
            return kind, match.groupdict()
    if level <= _ERROR_LEVEL and (match := re.match(_NAMES_A_GPU, text)) and not re.search(_NO_ERROR, text):
        return "unknown", match.groupdict()
    return None


def _address(found: dict[str, str]) -> str | None:
    return f"{found['slot']}.{found['function'] or 0}" if found.get("slot") else None


def _blaming(event: KernelEvent, blame: re.Match[str]) -> KernelEvent:
    """amdgpu gives pid 0 where it knows no process."""
    pid = int(blame["pid"])
    return replace(event, process=blame["process"], pid=pid) if pid else event
