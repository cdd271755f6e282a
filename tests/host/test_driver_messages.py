"""The drivers' lines, as their sources spell them, and what each comes to."""

import pytest

from hip_exporter.host.driver_faults import meaning
from hip_exporter.host.driver_messages import DriverMessages

GPU, OTHER = "0000:05:00.0", "0000:15:00.0"
AMD, NVRM, XID = f"amdgpu {GPU}: ", f"NVRM: GPU {GPU}: ", "NVRM: Xid (PCI:0000:05:00): "
SXID = f"nvidia-nvswitch3: SXid (PCI:{GPU}): "
OLD = "[drm:amdgpu_job_timedout [amdgpu]] *ERROR* "
ERROR, WARNING, INFO = 3, 4, 6
TIMEOUT = "ring gfx_0.0.0 timeout, signaled seq=10, emitted seq=12"
FAULT = "[gfxhub0] no-retry page fault (src_id:0 ring:24 vmid:8 pasid:32770)"
BEGIN = "GPU reset begin!"


def events(*lines, prefix="", level=ERROR, gap=0.001):
    messages = DriverMessages()
    found = [messages.event((prefix + line).encode(), at * gap, level) for at, line in enumerate(lines)]
    return messages.completed(filter(None, found))


def kinds(*lines, **how):
    return [event.kind for event in events(*lines, **how)]


def class_of(event):
    return meaning(event.kind, event.code, event.text).fault_class


@pytest.mark.parametrize("prefix", ["amdgpu: ", "", "[drm] "])
@pytest.mark.parametrize(
    ("message", "kind", "fault_class"),
    [
        (BEGIN, "reset", "suspect"),
        ("GPU reset begin!. Source:  1", "reset", "suspect"),
        (TIMEOUT, "ring_timeout", "tenant"),
        ("ring comp_1.0.1 timeout, but soft recovered", "ring_timeout", "tenant"),
        ("MES failed to respond to msg=REMOVE_QUEUE", "mes_timeout", "suspect"),
        ("MES(0, 1) failed to respond to msg=3", "mes_timeout", "suspect"),
        ("MES ring buffer is full.", "mes_timeout", "suspect"),
        (FAULT, "page_fault", "tenant"),
        ("GPU fault detected: 146 0x0000480c", "page_fault", "tenant"),
        ("GPU reset(3) succeeded!", "recovered", "recovered"),
        ("PCIe error recovery succeeded", "recovered", "recovered"),
        ("GPU reset(3) failed", "reset_failed", "reboot"),
        ("GPU reset(3) failed with error -62", "reset_failed", "reboot"),
        ("GPU reset end with ret = -110", "reset_failed", "reboot"),
        ("GPU Recovery Failed: -62", "reset_failed", "reboot"),
        (f"ASIC reset failed with error, -62 for drm dev, {GPU}", "reset_failed", "reboot"),
        ("PCIe error recovery failed, err:-5", "reset_failed", "reboot"),
        ("GPU jobs stop begin!", "reset_failed", "reboot"),
        ("device wedged, needs recovery", "reset_failed", "reboot"),
        ("Fatal error during GPU init", "init_failed", "reboot"),
        ("amdgpu_device_ip_resume failed (-62).", "init_failed", "reboot"),
        ("device lost from bus!", "off_bus", "reboot"),
        ("pci_channel_io_perm_failure: state(3)!!", "off_bus", "reboot"),
        ("pci_channel_io_frozen: state(2)!!", "fatal_error", "reset"),
        ("uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!", "fatal_error", "reset"),
        ("{14}uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!", "fatal_error", "reset"),
        ("VF is in an unrecoverable state. Runtime Services are halted.", "fatal_error", "inspect"),
        ("socket: 0, aid: 1, hbm: 1, fw_status: 0xb8, hbm bist test failed", "fatal_error", "inspect"),
        ("RAS records:130 exceed threshold:128, GPU will not be initialized.", "bad_page_limit", "inspect"),
        ("Saved bad pages 128 reaches threshold value 128", "bad_page_limit", "inspect"),
        ("This GPU is in BAD status.", "bad_page_limit", "inspect"),
        ("ERROR: System is going to shutdown due to GPU SW CTF!", "critical_temperature", "inspect"),
        ("CIK support provided by radeon.", "declined", "informational"),
    ],
)
def test_each_of_amdgpus_messages_is_one_event_at_any_level(prefix, message, kind, fault_class):
    (event,) = events(AMD + prefix + message, level=INFO)
    assert (event.address, event.kind, class_of(event)) == (GPU, kind, fault_class)


FELL_OFF = (
    f"NVRM: The NVIDIA GPU {GPU}",
    "NVRM: (PCI ID: 10de:2330) installed in this system has",
    "NVRM: fallen off the bus and is not responding to commands.",
)
DECLINED = (
    f"NVRM: The NVIDIA GPU {GPU} (PCI ID: 10de:1b82)",
    "NVRM: installed in this system is not supported by open",
    "NVRM: nvidia.ko because it does not include the required GPU",
)
FAILED_PROBE = f"nvidia {GPU}: probe with driver nvidia failed with error -1"


def action(before, after):
    return f"{XID}154, GPU recovery action changed from 0x0 ({before}) to 0x9 ({after})"


@pytest.mark.parametrize(
    ("lines", "kind", "fault_class"),
    [
        ([XID + "119, pid=1, name=job, Timeout after 6s"], "xid", "reset"),
        (["NVRM: Xid (0000:05:00): 79, pid='<unknown>', name=<unknown>, GPU has fallen"], "xid", "reboot"),
        (["NVRM: Xid (PCI:0000:05:00 GPU-I:05 GPU-CI:00): 31, Ch 8"], "xid", "tenant"),
        ([XID + "13, pid=1, name=): 79, x, Graphics Exception"], "xid", "tenant"),
        ([XID + "109, pid=5, name=python, errorString CTX SWITCH TIMEOUT"], "xid", "suspect"),
        ([XID + "999, a code of next year's"], "xid", "suspect"),
        ([XID + "94, pid=7, Contained: SM (0x1). RST: No, D-RST: No"], "xid", "tenant"),
        ([XID + "94, pid=7, name=RST: Yes, Contained: SM (0x1). RST: No, D-RST: No"], "xid", "tenant"),
        ([XID + "94, pid=7, Contained: SM (0x1). RST: No, D-RST: Yes"], "xid", "reset"),
        ([XID + "94, GSP-RISCV instance 0 unknown fatal error"], "xid", "reset"),
        ([action("None", "GPU Reset Required")], "xid", "reset"),
        ([action("None", "Drain and Reset")], "xid", "reset"),
        ([action("GPU Reset Required", "Node Reboot Required")], "xid", "reboot"),
        ([action("None", "Drain P2P")], "xid", "informational"),
        ([action("Drain P2P", "None")], "xid", "informational"),
        ([action("None", "Recover IMEX Domain")], "xid", "informational"),
        ([action("GPU Reset Required", "Recover IMEX Domain")], "xid", "recovered"),
        ([action("Drain and Reset", "None")], "xid", "recovered"),
        ([action("GPU Reset Required", "Unknown")], "xid", "suspect"),
        ([SXID + "20034, Fatal, Link 30 LTSSM", SXID + "20034, Severity 1 Engine 30"], "sxid", "reboot"),
        ([SXID + "12028, Non-fatal, Link 32 egress", SXID + "12028, Data {0x1}"], "sxid", "informational"),
        ([SXID + "10004, NVSWITCH Temperature 102C | TSENSE WARN Threshold 102C"], "sxid", "informational"),
        ([SXID + "10004, PMGR OVERT Threshold reached. Shutting Down"], "sxid", "reboot"),
        ([SXID + "10006, NVSWITCH Temperature 110C | OVERT Threshold 110C"], "sxid", "reboot"),
        ([SXID + "10007, IO failure"], "sxid", "reboot"),
        ([SXID + "26006, SOE HALTED", SXID + "26006, SOE HALT data[0] = 0x1"], "sxid", "reboot"),
        ([SXID + "26008, SOE Watchdog error"], "sxid", "suspect"),
        ([NVRM + "GPU has fallen off the bus.", NVRM + "GPU serial number is 1."], "off_bus", "reboot"),
        ([f"NVRM: GPU at {GPU} has fallen off the bus."], "off_bus", "reboot"),
        ([*FELL_OFF, FAILED_PROBE], "off_bus", "reboot"),
        (["\\x0a".join(FELL_OFF)], "off_bus", "reboot"),
        (
            [NVRM + "RmInitAdapter failed! (0x62:0x65:1)", NVRM + "rm_init_adapter failed"],
            "init_failed",
            "reboot",
        ),
        ([NVRM + "GPU does not have the necessary power cables connected."], "fatal_error", "inspect"),
        ([*DECLINED, FAILED_PROBE], "declined", "informational"),
        (["\\x0a".join(DECLINED)], "declined", "informational"),
        ([f"NVRM: ignoring the legacy GPU {GPU}"], "declined", "informational"),
        ([NVRM + "Failed to map regs registers!!"], "unknown", "suspect"),
    ],
)
def test_each_of_nvidias_messages_is_one_event(lines, kind, fault_class):
    (event,) = events(*lines)
    assert (event.address, event.kind, class_of(event)) == (GPU, kind, fault_class)


@pytest.mark.parametrize(
    ("line", "address", "fault_class"),
    [
        ("NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64  580.65.06", "nvidia", "started"),
        (f"[drm] Initialized amdgpu 3.57.0 20150101 for {GPU} on minor 1", GPU, "started"),
        ("NVRM: API mismatch: the client has the version 580.190.01, but", "nvidia", "suspect"),
        (
            "NVRM: nvGpuOpsReportFatalError: uvm encountered global fatal error 0x60, requiring",
            "nvidia",
            "reboot",
        ),
        ("nvidia-nvswitch2: Interrupts disabled to avoid a storm", "nvidia", "reboot"),
        ("nvidia-nvswitch0: Failed to initialize device : -19", "nvidia", "suspect"),
        (OLD + TIMEOUT, "amd", "suspect"),
        ("amdgpu: qcm fence wait loop timeout expired", "amd", "suspect"),
        ("NVRM: _kgspRpcRecvPoll: GSP RM heartbeat timed out", "nvidia", "suspect"),
    ],
)
def test_a_line_that_names_no_gpu_is_of_its_vendors(line, address, fault_class):
    (event,) = events(line, level=WARNING)
    assert (event.address, class_of(event)) == (address, fault_class)


@pytest.mark.parametrize(
    "line",
    [
        AMD + "amdgpu: SMU: I'm not done with your previous command",
        AMD + "[drm:amdgpu_ring_test_helper [amdgpu]] *ERROR* ring kiq_0.2.1.0 test failed (-110)",
        f"nvidia {GPU}: Unable to change power state from D3cold to D0, device inaccessible",
        f"nvidia {GPU}: PCIe Bus Error: severity=Uncorrectable (Fatal), type=Inaccessible",
    ],
)
def test_an_error_that_no_table_lists_is_suspect_and_a_remark_is_nothing(line):
    assert [(event.address, class_of(event)) for event in events(line, line)] == [(GPU, "suspect")]
    assert events(line, level=INFO) == []


@pytest.mark.parametrize(
    "line",
    [
        f"nvidia {GPU}: PCIe Bus Error: severity=Corrected, type=Physical Layer, (Receiver ID)",
        f"nvidia {GPU}:   device [10de:2330] error status/mask=00000001/0000a000",
        f"nvidia {GPU}:    [ 0] RxErr                  (First)",
        "NVRM: GPU at PCI:0000:05:00: GPU-ca6bd4ac",
        "audit: comm=NVRM: Xid (PCI:0000:05:00): 79, x",
        f"audit: comm={AMD}{BEGIN}",
        f"{AMD}amdgpu:  in process {BEGIN} pid 7",
        f"radeon {GPU}: {BEGIN}",
        "[drm] Initialized amdgpu_xcp_drv 1.0.0 for amdgpu_xcp_0 on minor 2",
        "NVRM: nvCheckOkFailedNoLog: Check failed: Out of memory [NV_ERR_NO_MEMORY] (0x00000051)",
        "amdgpu: Runlist is getting oversubscribed. Expect reduced ROCm performance.",
        FELL_OFF[2],
    ],
)
def test_a_near_miss_is_no_event(line):
    assert events(line) == []


def test_a_recovery_is_one_timeout_and_one_reset_which_name_the_job():
    lines = (
        "Dumping IP State",
        TIMEOUT,
        " Process render pid 900 thread render:cs0 pid 901",
        "Starting gfx_0.0.0 ring reset",
        "Ring gfx_0.0.0 reset failed",
        "GPU reset begin!. Source:  1",
        "GPU reset succeeded, trying to resume",
        "GPU reset(2) succeeded!",
        "[drm] device wedged, but recovered through reset",
        "GPU reset begin!. Source:  5",
    )
    assert [(one.kind, one.process, one.pid, one.is_asked_for) for one in events(*lines, prefix=AMD)] == [
        ("ring_timeout", "render", 900, False),
        ("reset", "render", 900, False),
        ("recovered", None, None, False),
        ("reset", None, None, True),
    ]


@pytest.mark.parametrize(
    ("lines", "blamed"),
    [
        ([XID + "31, pid=77, name=pt_main thread, Ch 8"], ("pt_main thread", 77)),
        ([XID + "94, pid=77, Contained: SM (0x1). RST: No, D-RST: No"], (None, 77)),
        ([XID + "79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus."], (None, None)),
        ([AMD + FAULT[:-1] + ", for process train pid 77 thread train pid 78)"], ("train", 77)),
        ([AMD + FAULT[:-1] + ", for process  pid 0 thread  pid 0)"], (None, None)),
        ([AMD + FAULT, AMD + "amdgpu:  in process train pid 77 thread train pid 78"], ("train", 77)),
        ([AMD + FAULT, f"amdgpu {OTHER}:  Process train pid 77 thread train pid 78"], (None, None)),
        (
            [OLD + TIMEOUT, OLD + "Process information: process X pid 77 thread X pid 78", AMD + BEGIN],
            ("X", 77),
        ),
    ],
)
def test_an_event_names_the_process_that_the_driver_blames(lines, blamed):
    assert (events(*lines)[-1].process, events(*lines)[-1].pid) == blamed


def test_a_line_with_no_address_amid_one_gpus_incident_casts_no_doubt_on_the_others():
    assert kinds(AMD + BEGIN, "amdgpu: qcm fence wait loop timeout expired") == ["reset"]


def test_a_reset_long_after_a_hang_is_not_that_jobs():
    assert events(TIMEOUT, " Process a pid 5 thread a pid 5", BEGIN, prefix=AMD, gap=60)[-1].pid is None


@pytest.mark.parametrize("speaker", [AMD + "amdgpu: ", "[drm] "])
def test_a_reset_that_three_rings_announce_is_one(speaker):
    bailing = speaker + "Bailing on TDR for s_job:c, as another already in progress"
    assert kinds(AMD + BEGIN, AMD + BEGIN, bailing, AMD + BEGIN, bailing) == ["reset"]
    assert kinds(*[AMD + BEGIN] * 3) == ["reset"] * 3


def test_the_lines_of_a_failed_reset_are_one_failure_and_one_after_a_recovery_is_another():
    failure = BEGIN, "GPU reset(2) failed", "GPU reset end with ret = -62", "GPU Recovery Failed: -62"
    told = kinds(*failure, "GPU reset(3) succeeded!", *failure, prefix=AMD)
    assert told == ["reset", "reset_failed", "recovered", "reset", "reset_failed"]


def test_every_xid_counts_and_has_bounded_plain_text():
    first, second = events("a\x1bb", "x" * 900, prefix=XID + "13, name=")
    assert (first.code, first.text, len(second.text)) == (13, f"{XID}13, name=a b", 300)
