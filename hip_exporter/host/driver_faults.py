"""Says what each of a driver's messages means, and what an operator should do about it.

An Xid's class is the immediate action in NVIDIA's Xid catalogue, as it stood in October 2025. Where the
catalogue names a workflow and no action (48, 74, and 144 to 150), the class is ours. So are amdgpu's.
"""

import re
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from hip_exporter.model.sample import KernelEventKind

FaultClass = Literal[
    "tenant",  # a job's fault
    "informational",  # known to be harmless
    "suspect",  # it may or may not have harmed the GPU, and a probe can tell
    "reset",  # these three are faults, named by their cure
    "reboot",
    "inspect",
    "recovered",  # a reset has worked, or the driver no longer asks for one
    "started",  # the driver was loaded, or bound to the GPU, anew
]

# The codes that fleets meet most, and that existing alerts name. Their series start at 0.
SEEDED_XIDS = (13, 31, 43, 48, 63, 64, 74, 79, 94, 95, 119, 120)


class Meaning(Struct, frozen=True):
    fault_class: FaultClass
    summary: str  # a phrase, to follow "Xid 79:"
    advice: str  # whole sentences
    subject: str = ""  # what one cause is called, such as "Xid 119" or "reset_failed"
    ends_on_recovery: bool = False  # a later reset that works ends it, though its class is `reboot`
    ends_with_a_reading: bool = False  # a GPU that gives one has started since
    counts_as: str | None = None  # the kind of error as which a rule counts it

    @property
    def told(self) -> str:
        """What happened and what to do, in whole sentences."""
        opening = f"{self.subject}:" if "Xid" in self.subject else "The kernel log says that"
        return f"{opening} {self.summary}. {self.advice}"

    @property
    def is_fault(self) -> bool:
        """Whether the driver has said that the GPU cannot be trusted until someone acts."""
        return self.fault_class in ("reset", "reboot", "inspect")


_USUAL_ADVICE: dict[FaultClass, str] = {
    "tenant": "Restart the job. Suspect the GPU only if other jobs meet the same error on it.",
    "informational": "Nothing needs doing unless it keeps coming back.",
    "suspect": "A probe shows whether the GPU still computes.",
    "recovered": "Nothing needs doing.",
    "started": "Nothing needs doing.",
    "reset": "Drain the GPU and reset it, or reboot the node.",
    "reboot": "Drain the node and reboot it. If it happens again, have the hardware inspected.",
    "inspect": "Take the GPU out of service, and have the hardware inspected.",
}


def _means(fault_class: FaultClass, summary: str, further_advice: str = "") -> Meaning:
    return Meaning(fault_class, summary, f"{_USUAL_ADVICE[fault_class]} {further_advice}".strip())


_COPY_ENGINES = (39, 40, 41, 70, 71, 72, 75, 76, 77, 85, *range(126, 136))
_MEDIA_ENGINES = (60, 68, 82, 83, 84, 86, 88, 89, *range(96, 106), 139, 142)
_REPLACE = "If it happens again, replace the card."
_CHECK_LINK = "If it happens again, check the bridge, cable or baseboard."
_CHECK_DRIVER = "If it happens again, try a newer driver."

_XID_GROUPS: dict[tuple[int, ...], Meaning] = {
    (8,): _means("tenant", "a job's work stopped making progress"),
    (11, 25, 32, 69, 80): _means("tenant", "the GPU was sent an invalid or damaged command"),
    (13,): _means("tenant", "a kernel raised an exception"),
    (31,): _means("tenant", "a job used an address that is not mapped"),
    (43,): _means("tenant", "the driver stopped a job that had faulted"),  # all that a trap may leave
    (94,): _means("tenant", "an uncorrectable memory error was contained within one job"),
    _COPY_ENGINES: _means("tenant", "a copy engine raised an exception"),
    _MEDIA_ENGINES: _means("tenant", "a video or image engine raised an exception"),
    (37, 38, 44, 66, 67, 141): _means("informational", "the driver or its firmware recovered from an error"),
    (45,): _means("informational", "the driver cleaned up after a job that was killed, or another Xid"),
    (63,): _means("informational", "faulty memory was noted, and is replaced at the next reset"),
    (78,): _means("informational", "a virtual GPU could not start with these driver versions"),
    (92,): _means("informational", "ECC is correcting errors at a high rate"),
    (93,): _means("informational", "the card's settings memory has been written to too often"),
    (106, 107): _means("informational", "a test message from the management bus"),
    (121,): _means("informational", "an error on the link to the CPU was corrected"),
    (137,): _means("informational", "a peer made an access over NVLink that is not allowed"),
    (152, 153): _means("informational", "the deep-learning accelerator met an error"),
    (154,): _means("informational", "the recovery action changed, because of another Xid"),
    (157, 160, 161): _means("informational", "the driver tried to retire a faulty part of the GPU"),
    (159, 171, 172): _means("informational", "further detail of another Xid"),
    (46, 158): _means("reset", "the GPU stopped answering"),
    (48,): _means("reset", "an uncorrectable memory error", "If no Xid 63 follows, have the card inspected."),
    (62,): _means("reset", "the GPU's power controller halted"),
    (64,): _means("reset", "faulty memory could not be replaced", _REPLACE),
    (74, 155): _means("reset", "an NVLink failed", _CHECK_LINK),
    (95, 140): _means("reset", "an uncorrectable memory error could not be contained", _REPLACE),
    (109,): _means("suspect", "the GPU took too long to switch between jobs"),
    (110,): _means("reset", "the GPU raised a security fault"),
    (119,): _means("reset", "the GPU's firmware did not answer the driver", _CHECK_DRIVER),
    (120,): _means("reset", "the GPU's firmware crashed", _CHECK_DRIVER),
    (175,): _means("reset", "the GPU's memory system is stuck"),
    (136,): _means("reset", "an NVLink could not be brought up", _CHECK_LINK),
    (143,): _means("reset", "the GPU could not start"),
    (156,): _means("reset", "a faulty part of the GPU waits to be retired"),
    (79,): _means("reboot", "the GPU has fallen off the bus"),
    (151,): _means("reboot", "the keys of a confidential virtual machine could not be renewed"),
    (54,): _means("inspect", "the card's power cable is not connected"),
}
_XIDS = {code: meant for codes, meant in _XID_GROUPS.items() for code in codes}
_UNKNOWN_XID = _means("suspect", "an error for which NVIDIA's catalogue gives no action")

# The same code can be harmless or fatal, and only its line in the kernel log says which.
_NVLINK_5_XIDS = range(144, 151)
_NVLINK_5 = {
    True: _means("reset", "a fatal NVLink error", _CHECK_LINK),
    False: _means("suspect", "an NVLink error that is not known to be fatal"),
}
# One that is called nonfatal can still kill every job that spans GPUs, and leave the next ones to hang.
_CLEAN_UP_XID = 45
_AFTER_AN_NVLINK_ERROR = re.compile(r"caused by previous Xid (?:14[4-9]|150)$")
_KILLED_BY_A_LINK = replace(_means("suspect", "an NVLink error has ended a job"), counts_as="ended_job")
_SEVERITY = re.compile(r"\b(?:Fatal|Non-?[Ff]atal|Correctable)\b")
# Xid 94 is no longer one job's affair when its line ends so.
_NOT_CONTAINED = re.compile(r"(?:RST: Yes(?:, D-RST: \w+)?|GSP-RISCV instance \d+ .*fatal error[^,]*)$")
_CONTAINED_XID = 94

_FATAL_SXID = _means("reboot", "a fatal error in an NVSwitch")
_HARMLESS_SXID = _means("informational", "an error in an NVSwitch that is not fatal")
_UNKNOWN_SXID = _means("suspect", "an error in an NVSwitch that may not be fatal")
_HOT_SWITCH = _means("reboot", "an NVSwitch became so hot that it shut down", "Check the cooling first.")
# For the lines that do not say how severe they are, and those that are fatal to the whole fabric.
_SXID_GROUPS: dict[tuple[int, ...], Meaning] = {
    (12020, 22003, 22011, *range(23001, 23018)): _FATAL_SXID,
    (10004, 10005, 28001, 28002, 28004): _means("informational", "an NVSwitch became hot, or cooled again"),
    (10006, 28005): _HOT_SWITCH,
    (10007,): _means("reboot", "an NVSwitch no longer answers on the bus"),
    (26001, 26002, 26006): _means("reboot", "an NVSwitch's firmware has halted, or did not start"),
}
_SXIDS = {code: meant for codes, meant in _SXID_GROUPS.items() for code in codes}

_OTHERS: dict[KernelEventKind, Meaning] = {
    "page_fault": _XIDS[31],
    "ring_timeout": _XIDS[8],
    "mes_timeout": _means("suspect", "the GPU's scheduler did not answer the driver"),
    "reset": _means("suspect", "the driver began to reset the GPU"),
    "reset_failed": replace(_means("reboot", "the driver could not reset the GPU"), ends_on_recovery=True),
    "init_failed": replace(_means("reboot", "the driver could not start the GPU"), ends_with_a_reading=True),
    "off_bus": _XIDS[79],
    "bad_page_limit": _means("inspect", "the GPU has more bad memory pages than its limit"),
    "critical_temperature": _means("inspect", "the GPU became so hot that the driver shut the node down"),
    "fatal_error": _means("reset", "the GPU met a fatal hardware error", _REPLACE),
    "api_mismatch": _means("suspect", "a program's driver libraries do not match the kernel module"),
    "declined": _means("informational", "the driver does not support this card"),
    "unknown": _means("suspect", "the driver met an error"),
    "persistent": replace(_means("suspect", "the driver keeps meeting an error"), counts_as="persistent"),
    "recovered": _means("recovered", "the driver reset the GPU"),
    "started": _means("started", "the driver started anew"),
}
# Messages that mean more than their kind does, by a phrase that only they hold.
_PARTICULAR = {
    "amdgpu_device_ip_resume failed": replace(
        _means("reboot", "the driver could not wake the GPU"), subject="resume_failed", ends_on_recovery=True
    ),
    "pci_channel_io_frozen": replace(
        _means("reset", "the GPU's PCIe link met a fatal error", "If it happens again, reseat the card."),
        subject="pcie_error",
    ),
    "VF is in an unrecoverable state": replace(
        _means("inspect", "the host has taken this virtual GPU's card out of service"), subject="retired"
    ),
    ", hbm: ": replace(
        _means("inspect", "the GPU's memory failed its test at power-on"), subject="self_test"
    ),
    "necessary power cables": replace(_XIDS[54], subject="Xid 54"),
    "global fatal error": replace(
        _means("reboot", "the driver's unified memory has stopped, for every GPU"), subject="unified_memory"
    ),
    "to avoid a storm": replace(
        _means("reboot", "the driver has stopped serving an NVSwitch"), subject="switch_abandoned"
    ),
}

# The driver's own verdict on any other Xid, also on one that is newer than these tables.
_ACTION_CHANGED_XID = 154
_ACTION_CHANGE = re.compile(r"recovery action changed from 0x\w+ \(([^)]*)\) to 0x\w+ \(([^)]*)\)[^)]*$")
_ACTIONS = {  # by a word of the action's name
    "reboot": replace(_means("reboot", "the driver asks for a reboot"), ends_on_recovery=True),
    "reset": _means("reset", "the driver asks for a reset"),
}
_NO_FAULT_OF_THE_GPU = ("none", "p2p", "imex")
_TAKEN_BACK = _means("recovered", "the driver no longer asks for a reset")
_UNKNOWN_ACTION = _means("suspect", "the driver asks for a recovery action that is new to us")


def meaning(kind: KernelEventKind, code: int | None = None, text: str = "") -> Meaning:
    """Class an event of the kernel log, or with no `text`, an Xid that NVML delivered."""
    if kind == "sxid":
        return replace(_sxid(code or 0, text), subject=f"SXid {code}")
    if kind == "xid":
        return replace(_xid(code or 0, text), subject=f"Xid {code}")
    usual = replace(_OTHERS[kind], subject=kind)
    if not usual.is_fault:  # its text may hold a process's name
        return usual
    return next((meant for phrase, meant in _PARTICULAR.items() if phrase in text), usual)


def _xid(code: int, text: str) -> Meaning:
    if code == _ACTION_CHANGED_XID and (change := _ACTION_CHANGE.search(text)):
        return _changed_action(change[1].lower(), change[2].lower())
    if code == _CONTAINED_XID and _NOT_CONTAINED.search(text):
        return _means("reset", "an uncorrectable error, after which the driver asks for a reset", _REPLACE)
    if code == _CLEAN_UP_XID and _AFTER_AN_NVLINK_ERROR.search(text):
        return _KILLED_BY_A_LINK
    if code in _NVLINK_5_XIDS:
        return _NVLINK_5[_severity(text) == "Fatal"]
    return _XIDS.get(code, _UNKNOWN_XID)


def _changed_action(before: str, after: str) -> Meaning:
    """The driver names the lesser actions only when the GPU needs no reset and no reboot."""
    if asked := next((meant for word, meant in _ACTIONS.items() if word in after), None):
        return asked
    if not any(word in after for word in _NO_FAULT_OF_THE_GPU):
        return _UNKNOWN_ACTION
    return _TAKEN_BACK if any(word in before for word in _ACTIONS) else _XIDS[_ACTION_CHANGED_XID]


def _sxid(code: int, text: str) -> Meaning:
    if text.endswith("Shutting Down"):  # one such line has the code of a mere warning
        return _HOT_SWITCH
    if severity := _severity(text):
        return _FATAL_SXID if severity == "Fatal" else _SXIDS.get(code, _HARMLESS_SXID)
    return _SXIDS.get(code, _UNKNOWN_SXID)


def _severity(text: str) -> str | None:
    """The last such word counts, since a process's name comes before the driver's own."""
    return next(reversed(_SEVERITY.findall(text)), None)
