"""Situations from public bug reports, each from the kernel's own lines to the verdict."""

import pytest
from msgspec.structs import replace

from hip_exporter.host.driver_messages import DriverMessages
from hip_exporter.model.sample import Process
from rigs.engine import SLOTS, A, B, Bench, links, reads

AMD, XID = f"amdgpu {A}: amdgpu: ", f"NVRM: Xid (PCI:{A[:-2]}): "
BUSY = reads(processes=(Process(7),))
NONFATAL = XID + "145, RLW_SRC_TRACK Nonfatal XC1 i0 Link 17 (0x04084507 0x00000004 0x0 0x0 0x0 0x0)"
HUNG_RING = "[drm:amdgpu_job_timedout [amdgpu]] *ERROR* ring gfx timeout, signaled seq=10, emitted seq=12"
BEGIN, BAILING = AMD + "GPU reset begin!", AMD + "Bailing on TDR for s_job:c, as another already in progress"
FATAL = f"amdgpu {A}: {{1}}uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!"
ASKS_FOR_A_RESET = XID + "154, GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)"
CONTEXT_SWITCH = XID + "109, pid=500, name=python, channel 0x0000000d, errorString CTX SWITCH TIMEOUT"


def proved_node(vendor):
    return Bench(2, vendor).probe("pass", level="standard").probe("pass", slot=B, level="standard").cycle(8)


def log(bench, *lines):
    messages = DriverMessages()
    found = [messages.event(line.encode(), bench.clock.now + at / 1e6, 3) for at, line in enumerate(lines)]
    for event in messages.completed(filter(None, found)):
        bench.node.take_kernel_event(event)
    return bench.cycle(2)


def wants_a_probe(bench, slot):
    return min(bench.node.gpus[slot].targets[None].due_times(bench.settings.probe)) <= bench.clock.now


# The lines, what a probe of that GPU then gives, whether the lines ask for one, and the verdict after it.
REPORTS = {
    "a GPU that needs a reset says so with no address": (
        ["NVRM: nvAssertOkFailedNoLog: Assertion failed: Reset required [NV_ERR_RESET_REQUIRED]"],
        "runtime_error",
        True,
        "failed",
    ),
    "NVLink's discovery fails": (
        ["NVRM: knvlinkDiscoverPostRxDetLinks_GH100: Getting peer0's postRxDetLinkMask failed!"],
        "pass",
        True,
        "ok",
    ),
    "an NVLink error that is called nonfatal kills the jobs": (
        [NONFATAL, XID + "45, pid=18, name=python3, Ch 00000002 caused by previous Xid 145"],
        "pass",
        None,
        "degraded",
    ),
    "a nonfatal NVLink error harms nobody": ([NONFATAL], "pass", None, "ok"),
    "KFD gives up with no address": (
        [
            "amdgpu: qcm fence wait loop timeout expired",
            "amdgpu: The cp might be in an unrecoverable state due to an unsuccessful queues preemption",
        ],
        "timeout",
        True,
        "failed",
    ),
    "the scheduler hangs, and a reset works": (
        [
            AMD + "MES failed to respond to msg=REMOVE_QUEUE",
            AMD + "MES might be in unrecoverable state, issue a GPU reset",
            BEGIN + ". Source:  3",
            AMD + "GPU reset(1) succeeded!",
        ],
        "pass",
        True,
        "ok",
    ),
    "a killed job leaves a flood of clean-ups": (
        [XID + "45, pid=9, name=python, Ch 1"] * 500,
        "pass",
        False,
        "ok",
    ),
    "a card is off the bus when the driver loads": (
        [
            f"NVRM: The NVIDIA GPU {A}\\x0aNVRM: (PCI ID: 10de:26b5) installed in this system has\\x0a"
            "NVRM: fallen off the bus and is not responding to commands.",
            "NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64  570.158.01",
        ],
        "pass",
        None,
        "failed",
    ),
    "a job's context switch times out": ([CONTEXT_SWITCH], "pass", True, "ok"),
    "so does the driver's, and it asks for a reset": (
        [CONTEXT_SWITCH, ASKS_FOR_A_RESET],
        "pass",
        None,
        "failed",
    ),
    "a code that no table lists, alone": ([XID + "201, new"], "pass", True, "ok"),
    "a code that no table lists, with an action": (
        [XID + "201, new", ASKS_FOR_A_RESET],
        "pass",
        None,
        "failed",
    ),
    "the memory system is stuck": ([XID + "175, no answer"], "pass", None, "failed"),
    "a reset fails": ([BEGIN, AMD + "GPU reset(1) failed"], "pass", None, "failed"),
    "a reset fails, and the next one works": (
        [BEGIN, AMD + "GPU reset(1) failed", BEGIN, AMD + "GPU reset(2) succeeded!"],
        "pass",
        True,
        "ok",
    ),
    "a fatal error that only the log tells of": ([FATAL], "pass", None, "failed"),
    "a fatal error, and a reset that works": (
        [FATAL, BEGIN, AMD + "GPU reset(1) succeeded!"],
        "pass",
        True,
        "ok",
    ),
    "three rings announce one reset": (
        [HUNG_RING, BEGIN, *[HUNG_RING, BEGIN, BAILING] * 2],
        "pass",
        True,
        "ok",
    ),
    "three resets": ([BEGIN, AMD + "GPU reset(1) succeeded!"] * 3, "pass", True, "degraded"),
}


@pytest.mark.parametrize(("lines", "outcome", "asks", "verdict"), REPORTS.values(), ids=REPORTS)
def test_a_report_gets_its_verdict_and_leaves_the_neighbour_be(lines, outcome, asks, verdict):
    bench = proved_node("nvidia" if "NVRM" in lines[0] else "amd")
    assert not any(wants_a_probe(bench, slot) for slot in SLOTS[:2])
    log(bench, *lines)
    assert asks in (None, wants_a_probe(bench, A))
    if wants_a_probe(bench, A):
        bench.probe(outcome, outcome)
    assert (bench.verdict(), bench.verdict(B)) == (verdict, "ok")


@pytest.mark.parametrize(("watts", "rules"), [(588, ["slowed"]), (35, []), (38, [])])
def test_a_power_sensor_that_is_stuck_far_above_the_cap_slows_the_gpu(watts, rules):
    held = {"clocks_hertz": {"core": 210e6}, "throttled": {"power": True}, "processes": BUSY.processes}
    assert Bench().read(reads(power_watts=watts, power_cap_watts=35, **held), 40).rules() == rules


@pytest.mark.parametrize(("cycles", "verdict"), [(2, "ok"), (20, "failed")])
def test_a_reset_that_never_ends_fails_a_gpu_that_its_job_still_holds(cycles, verdict):
    bench = log(proved_node("amd").read(BUSY), BEGIN, AMD + "SMU: response:0xFFFFFFFF for index:41")
    refusing = reads(temperatures_celsius={}, clocks_hertz={}, power_watts=None, processes=BUSY.processes)
    assert bench.read(replace(refusing, is_being_reset=True), cycles).verdict() == verdict


def test_resets_that_the_log_puts_down_to_one_program_do_not_condemn_the_card():
    def rules_after(*programs):
        bench = proved_node("amd")
        for pid, program in enumerate(programs, 900):
            blame = f"{AMD} Process {program} pid {pid} thread cs0 pid {pid}"
            hang = AMD + "ring gfx_0.0.0 timeout, signaled seq=1, emitted seq=3"
            log(bench, hang, blame, BEGIN, AMD + "GPU reset(1) succeeded!").cycle(10)
        return bench.rules()

    assert rules_after("render", "render", "render") == []
    assert "recurring" in rules_after("render", "train", "serve")


@pytest.mark.parametrize(("state", "rules"), [("down", ["link_down"]), ("up", [])])
def test_clear_after_a_reset_does_not_hide_a_link_that_is_still_dead(state, rules):
    bench = log(proved_node("nvidia").read(reads(links=links("up", state)), 30), XID + "119, Timeout")
    bench.node.gpus[A].clear()
    assert bench.cycle(2).prove().rules() == rules


@pytest.mark.parametrize(
    ("line", "seconds_apart", "rules"),
    [
        (AMD + "Queue preemption time out", 4, ["driver_errors"]),
        (AMD + "MES failed to respond to msg=REMOVE_QUEUE", 4, ["driver_errors"]),
        (AMD + "Queue preemption time out", 60, []),
        (AMD + "No more SDMA queue to allocate", 4, []),
        ("amdgpu: qcm fence wait loop timeout expired", 4, []),
    ],
)
def test_grave_errors_of_one_gpu_that_go_on_degrade_it_until_they_stop_and_it_passes(
    line, seconds_apart, rules
):
    bench, messages = proved_node("amd"), DriverMessages()
    for _ in range(40):
        if event := messages.event(line.encode(), bench.cycle(1, seconds_apart).clock.now, 3):
            bench.node.take_kernel_event(event)
    assert (bench.cycle().rules(), bench.rules(B)) == (rules, [])
    bench.restart()
    assert bench.cycle(2).rules() == rules
    assert bench.probe("pass").cycle().rules() == []
