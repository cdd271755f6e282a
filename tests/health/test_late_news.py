"""A state file or a result that comes late gives the verdict that a prompt one would."""

import pytest
from msgspec.structs import replace

from hip_exporter.health.record import NodeRecord
from hip_exporter.model.probe import CheckResult, ProbeResult
from hip_exporter.model.sample import KernelEvent
from rigs.engine import DAY, WELL, A, B, Bench, reads


def silent_after_a_fault(bench):
    bench.kernel_says("xid", 119).read(None)


def replaced_after_a_fault(bench):
    bench.kernel_says("xid", 54).cards[A] = "new"


def gone_after_a_fault(bench):
    del bench.kernel_says("xid", 79).cards[A]


def faulty_while_silent_after_a_reboot(bench):
    bench.restart(reboot=True)
    bench.read(None).kernel_says("xid", 54).readings.clear()


def known_by_its_uuid_only_later(bench):
    bench.cards[A], bench.identities["plain"] = "plain", {"uuid": None, "model": "A100"}
    bench.cycle().kernel_says("xid", 54).identities["plain"] = {"model": "A100"}


def amid_a_driver_upgrade(bench):
    bench.unbound = {A, B}
    bench.cycle()


@pytest.mark.parametrize("reboot", [False, True])
@pytest.mark.parametrize(
    "story",
    [
        silent_after_a_fault,
        replaced_after_a_fault,
        gone_after_a_fault,
        faulty_while_silent_after_a_reboot,
        known_by_its_uuid_only_later,
        amid_a_driver_upgrade,
    ],
)
def test_a_state_file_that_is_read_late_gives_what_a_prompt_one_does(story, reboot):
    def after_restart(is_late):
        bench = Bench(2)
        story(bench)
        stored = bench.node.record(None)
        bench.restart(reboot=reboot)
        if is_late:
            bench.start(NodeRecord(), unread_state=None)
            bench.cycle().node.absorb(stored)
            bench.node.unread_state = {}
        bench.cycle(2)
        return bench.verdict(), bench.rules(), bench.status().unproven_findings, bench.node.findings

    prompt = after_restart(False)
    assert prompt[0] != "ok"
    late = after_restart(True)
    assert (*late[:2], len(late[2]), late[3]) == (*prompt[:2], len(prompt[2]), prompt[3])


def test_a_fault_that_was_dated_twice_does_not_return_from_a_file_that_is_read_after_its_cure():
    bench = Bench().kernel_says("xid", 119)
    logged = KernelEvent(A, "xid", 119, bench.clock.now, "")
    stored = bench.read(reads(new_xids={119: 1})).read(WELL).node.record(None)
    bench.start(NodeRecord())
    bench.cycle().node.replay([logged], is_counted=False)
    bench.cycle().node.gpus[A].clear()
    bench.prove().node.absorb(stored)
    assert bench.cycle().verdict() == "ok"


@pytest.mark.parametrize("step", [-30 * DAY, 30 * DAY])
def test_a_step_of_the_clock_does_not_age_a_result_that_waits_to_be_delivered(step):
    bench = Bench()
    wrong = (CheckResult("fp32", "wrong_answer", bad_units=("sm1",)),)
    result = ProbeResult(A, None, "quick", 1, "wrong_answer", "Wrong.", bench.clock.unix(), checks=wrong)
    result = replace(result, boot_id="boot-0", started_monotonic=bench.clock.now)
    bench.clock.offset += step
    bench.restart()
    bench.cycle().node.take_result(bench.identity(A), result, {})
    assert bench.cycle().probe("pass").rules() == ["mismatch"]
    assert bench.cycle(20, DAY).rules() == []
