import signal

import pytest
from msgspec.structs import replace

from hip_exporter.model.device import Partition, Properties
from hip_exporter.model.probe import (
    CheckResult,
    Finished,
    Injection,
    Mismatch,
    Opened,
    ProbeRequest,
    Shortage,
    Skip,
    Stage,
    Turn,
)
from hip_exporter.probing.outcome import conclude, timed_out_beside_tenant
from hip_exporter.supervisor import Ending

REQUEST = ProbeRequest("0000:05:00.0", "amd", Partition(), "quick", 7, 30, "/cache")
OPENED = Opened(Properties("hip", "A GPU", "gfx942"))
PASSED, COMPLETE = CheckResult("launch", "pass"), Finished("complete")
WRONG = CheckResult("memory", "wrong_answer", mismatches=(Mismatch("0x1", "0x3", offset_bytes=64),))
UNTESTED = CheckResult("fp32", "could_not_test", skip=Skip("no_runtime", "No compiler."))
EXITED, ABORTED = Ending(0, None, ""), Ending(-signal.SIGABRT, None, "")
KILLED, LATE = Ending(-signal.SIGKILL, None, ""), Ending(-signal.SIGKILL, "deadline", "")


@pytest.mark.parametrize(
    ("reports", "ending", "outcome"),
    [
        ([PASSED, COMPLETE], EXITED, "pass"),
        ([PASSED, COMPLETE], ABORTED, "pass"),
        ([COMPLETE], EXITED, "inconclusive"),
        ([OPENED, Stage("launch"), PASSED], EXITED, "crash"),
        ([PASSED, UNTESTED, COMPLETE], EXITED, "could_not_test"),
        ([WRONG, UNTESTED, COMPLETE], EXITED, "wrong_answer"),
        ([Stage("memory"), WRONG], LATE, "wrong_answer"),
        ([Stage("open"), Finished("runtime_error")], EXITED, "runtime_error"),
        ([Stage("open"), Finished("could_not_test", Skip("low_memory", "Full."))], EXITED, "could_not_test"),
        ([Stage("open")], LATE, "timeout"),
        ([Stage("copy")], Ending(None, "deadline", ""), "timeout"),
        ([Stage("compile")], LATE, "inconclusive"),
        ([], LATE, "inconclusive"),
        ([OPENED, Stage("open")], ABORTED, "crash"),
        ([Stage("open")], ABORTED, "could_not_test"),
        ([Stage("compile")], ABORTED, "could_not_test"),
        ([], Ending(1, None, "ImportError"), "could_not_test"),
        ([Stage("copy")], KILLED, "interrupted"),
        ([Stage("copy")], Skip("interrupted", "Paused."), "interrupted"),
    ],
)
def test_each_ending_stays_distinct(reports, ending, outcome):
    assert conclude(REQUEST, reports, ending, 0).outcome == outcome


@pytest.mark.parametrize(
    ("reports", "timed_out"), [([Stage("copy")], True), ([Stage("compile")], False), ([COMPLETE], False)]
)
def test_a_timeout_beside_a_tenant_is_a_skip_that_can_be_told_from_the_others(reports, timed_out):
    result = conclude(REQUEST, reports, LATE, 0, beside_tenant=True)
    assert (result.outcome, timed_out_beside_tenant(result)) == ("inconclusive", timed_out)


SHORT = Shortage(Skip("low_memory", "Short."))


def aborted(output):
    return Ending(-signal.SIGABRT, None, output)


@pytest.mark.parametrize(
    ("reports", "ending", "reason"),
    [
        ([Stage("open")], aborted("terminate called\n  what():  std::bad_alloc\n"), "low_memory"),
        ([Stage("compile")], aborted("LLVM ERROR: out of memory\nAllocation failed\n"), "low_memory"),
        ([Stage("launch")], aborted("  what():  Resource temporarily unavailable"), "no_runtime"),
        ([Stage("open")], aborted("open: Too many open files"), "no_runtime"),
        ([Stage("open")], aborted("LLVM ERROR: IO failure: No space left on device"), "no_runtime"),
        ([Stage("copy")], Ending(-signal.SIGXCPU, None, ""), "interrupted"),
        ([Stage("copy")], Ending(-signal.SIGSYS, None, ""), "interrupted"),
        ([SHORT, Stage("copy")], Ending(-signal.SIGSEGV, None, ""), "low_memory"),
        ([SHORT, Stage("open"), Finished("runtime_error")], EXITED, "low_memory"),
        ([SHORT, Stage("open")], LATE, "low_memory"),
    ],
)
def test_what_the_host_refused_is_a_skip(reports, ending, reason):
    assert conclude(REQUEST, [OPENED, *reports], ending, 0).skip.reason == reason


@pytest.mark.parametrize(
    ("reports", "ending", "outcome"),
    [
        ([SHORT, PASSED, COMPLETE], aborted("std::bad_alloc"), "pass"),
        ([SHORT, WRONG], aborted("std::bad_alloc"), "wrong_answer"),
        ([SHORT, Stage("copy")], aborted("Memory access fault by GPU node-1\nstd::bad_alloc"), "crash"),
        ([SHORT, Stage("copy")], LATE, "timeout"),
        ([SHORT, Stage("copy"), Finished("runtime_error")], EXITED, "runtime_error"),
        ([Stage("copy")], aborted("Cannot allocate memory\nretried\nwent on\nassertion failed"), "crash"),
    ],
)
def test_a_shortage_excuses_nothing_that_the_gpu_did(reports, ending, outcome):
    assert conclude(REQUEST, [OPENED, *reports], ending, 0).outcome == outcome


UNBUILT = CheckResult("matrix", "could_not_test", skip=Skip("unsupported", "It does not build."))


@pytest.mark.parametrize(
    ("checks", "asked", "outcome"),
    [
        ([PASSED, PASSED, UNBUILT], {}, "pass"),
        ([PASSED, PASSED, UNBUILT], {"hunt": "launch"}, "pass"),
        ([PASSED, UNBUILT], {}, "could_not_test"),
        ([PASSED, PASSED, PASSED, UNBUILT, UNTESTED], {}, "could_not_test"),
        ([PASSED, PASSED, UNBUILT], {"hunt": "matrix"}, "could_not_test"),
        ([PASSED, PASSED, UNBUILT], {"hunt": "matrix", "turn": Turn(60, 1)}, "pass"),
        ([PASSED, PASSED, UNBUILT], {"injection": Injection("wrong-answer", "matrix")}, "could_not_test"),
    ],
)
def test_a_kernel_that_does_not_build_costs_its_check_alone(checks, asked, outcome):
    result = conclude(replace(REQUEST, **asked), [*checks, COMPLETE], EXITED, 0)
    is_named = "Left out: matrix. It does not build." in result.message
    assert (result.outcome, is_named, result.skip is None) == (outcome, *[outcome == "pass"] * 2)


def test_a_wrong_answer_names_its_check_place_and_bits():
    message = conclude(REQUEST, [WRONG, COMPLETE], EXITED, 0).message
    assert message == "The memory check gave a wrong answer at offset 0x40: expected 0x1, got 0x3."


def test_a_crash_quotes_the_runtimes_cause_and_not_its_dump():
    ending = Ending(-signal.SIGABRT, None, "Memory access fault by GPU node-1\nGPU core dump failed\n")
    assert conclude(REQUEST, [OPENED, Stage("copy")], ending, 0).message.endswith(
        "Memory access fault by GPU node-1."
    )
