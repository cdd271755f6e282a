"""Which findings withdraw a GPU, and what returns it."""

import pytest
from msgspec.structs import replace

from hip_exporter.config.settings import ProbeSettings, Settings, WithdrawSettings
from hip_exporter.health.verdict import verdict_of
from hip_exporter.model.health import Finding
from hip_exporter.model.probe import Skip
from hip_exporter.model.snapshot import ProbeStatus, Snapshot
from hip_exporter.withdrawal.decision import Decision, decide
from hip_exporter.withdrawal.node_condition import wanted_condition
from rigs.engine import SLOTS, Bench
from rigs.snapshots import NOW, healthy_gpu, node

DAY = 86400
A, B, C = (healthy_gpu(index).identity.address for index in range(3))
PASSED = healthy_gpu(0).probes[0]
CRASHED_ONCE = replace(PASSED, last=replace(PASSED.last, outcome="crash"))
UNPROBED = ProbeStatus()
BUSY = ProbeStatus(skip=Skip("busy", ""))
UNDER_MIG = ProbeStatus(skip=Skip("unsupported", ""))


def finding(rule, verdict="failed", age=1, **fields):
    return Finding(rule, verdict, "", "", NOW - age, **fields)


def gpu(*findings, probe=PASSED, is_read=True, is_identified=True):
    def at(index):
        healthy = healthy_gpu(index)
        verdict = verdict_of(findings, is_known=is_read and is_identified)
        reading = healthy.reading if is_read else None
        return replace(healthy, verdict=verdict, findings=findings, reading=reading, probes=(probe,))

    return at


def after(*moments, settings=Settings(), **snapshot):  # noqa: B008
    """Each moment lists the node's GPUs."""
    decision = Decision()
    for gpus in moments:
        now = replace(node([at(index) for index, at in enumerate(gpus)]), **snapshot)
        decision = decide(now, settings, decision, NOW)
    return decision


def condition(decision):
    wanted = wanted_condition("GPUUnhealthy", decision, is_dry_run=False)
    return wanted and (wanted.status, wanted.reason)


def holds(decision):
    return {address: hold for address, (hold, _) in decision.held.items()}


@pytest.mark.parametrize(
    ("found", "acts"),
    [
        (finding("wrong_answer"), True),
        (finding("uncorrectable_error"), True),
        (finding("wrong_answer", drill=True), False),
        (finding("wrong_answer", "degraded"), False),
        (finding("mismatch", "degraded"), False),
        (finding("link_down"), False),
        (finding("fabric_down", "unknown"), False),
        (finding("inconclusive", "unknown"), False),
        (finding("of_a_later_release"), False),
    ],
)
def test_only_a_real_failure_of_a_listed_rule_acts(found, acts):
    assert after([gpu(found), gpu()]).withdrawn == ({A: (found.rule,)} if acts else {})


def test_the_list_of_rules_replaces_the_default():
    settings = Settings(withdraw=WithdrawSettings(rules=("link_down",)))
    gpus = [gpu(finding("hang")), gpu(finding("link_down"))]
    assert after(gpus, settings=settings).withdrawn == {B: ("link_down",)}


CRASH, HANG, ERROR = finding("crash"), finding("hang"), finding("uncorrectable_error")


@pytest.mark.parametrize(
    ("gpus", "withdrawn", "suspected"),
    [
        ([gpu(CRASH)] * 3, "", "ABC"),
        ([gpu(CRASH), gpu(CRASH), gpu()], "AB", ""),
        ([gpu(CRASH), gpu(CRASH), gpu(finding("crash", drill=True))], "AB", ""),
        ([gpu(CRASH), gpu(CRASH), gpu(probe=UNDER_MIG)], "", "AB"),
        ([gpu(CRASH), gpu(CRASH), gpu(probe=BUSY)], "AB", ""),
        ([gpu(CRASH), gpu(probe=UNDER_MIG)], "A", ""),
        ([gpu(CRASH), gpu(HANG)], "AB", ""),
        ([gpu(CRASH)], "A", ""),
        ([gpu(ERROR)] * 2, "AB", ""),
        ([gpu(CRASH, ERROR), gpu(CRASH)], "A", "B"),
        ([gpu(finding("missing"), is_read=False), gpu(CRASH), gpu(CRASH)], "A", "BC"),
        ([gpu(finding("crash", age=9 * DAY)), gpu(CRASH), gpu(CRASH)], "A", "BC"),
        ([gpu(finding("crash", age=9 * DAY)), gpu(CRASH)], "AB", ""),
    ],
)
def test_when_all_fail_a_probe_alike_the_software_is_suspect(gpus, withdrawn, suspected):
    decision, named = after(gpus), {"A": A, "B": B, "C": C}
    assert list(decision.withdrawn) == [named[letter] for letter in withdrawn]
    assert holds(decision) == {named[letter]: "software_suspected" for letter in suspected}


def on(bench):
    snapshot = Snapshot(gpus=tuple(map(bench.status, SLOTS)), ready=True, started_unix=bench.clock.unix())
    return decide(snapshot, bench.settings, Decision(), bench.clock.unix())


def failing_alike(act):
    bench = Bench(len(SLOTS))
    for slot in SLOTS:
        bench.probe(act, act, slot=slot)
    return bench.cycle()


def test_gpus_that_recover_one_by_one_are_not_withdrawn_and_one_that_fails_again_is():
    bench, (*sound, sick) = failing_alike("crash"), SLOTS
    for slot in sound:
        bench.probe("pass", slot=slot)
        assert on(bench.cycle()).withdrawn == {}
    bench.probe("crash", "crash", slot=sick)
    assert on(bench).withdrawn == {sick: ("crash",)}
    bench.restart()
    assert on(bench.cycle()).withdrawn == {sick: ("crash",)}


def test_clearing_one_gpu_does_not_withdraw_those_that_failed_with_it():
    bench = failing_alike("exact:u1")
    bench.node.gpus[SLOTS[0]].clear()
    assert holds(on(bench.cycle())) == dict.fromkeys(SLOTS[1:], "software_suspected")


def test_the_first_card_to_be_identified_after_a_reboot_is_not_taken_to_fail_alone():
    bench = failing_alike("crash")
    bench.restart(reboot=True, card_ids={SLOTS[0]: {"card-0"}})
    assert holds(on(bench)) == {SLOTS[0]: "software_suspected"}


def test_the_cpu_device_withdraws_nothing():
    cpu = gpu(CRASH)(0)
    decision = after([lambda _: replace(cpu, identity=replace(cpu.identity, address="cpu", vendor="cpu"))])
    assert (decision.held, condition(decision)) == ({}, ("False", "NoGPUFailed"))


def test_the_first_to_fail_returns_when_the_last_fails_alike():
    decision = after([gpu(CRASH), gpu()], [gpu(CRASH), gpu(CRASH)])
    assert (decision.withdrawn, condition(decision)) == ({}, ("False", "SoftwareSuspected"))


@pytest.mark.parametrize(
    ("first", "other", "options", "waits"),
    [
        (CRASH, UNPROBED, {}, True),
        (CRASH, CRASHED_ONCE, {}, True),
        (CRASH, PASSED, {}, False),
        (CRASH, BUSY, {}, False),
        (CRASH, UNPROBED, {"settings": Settings(probe=ProbeSettings(when="never"))}, False),
        (CRASH, UNPROBED, {"started_unix": NOW}, False),
        (finding("crash", age=600), UNPROBED, {}, False),
        (ERROR, UNPROBED, {}, False),
    ],
)
def test_a_new_failure_waits_only_for_probes_that_are_about_to_run(first, other, options, waits):
    decision = after([gpu(first), gpu(probe=other)], **options)
    assert holds(decision) == ({A: "awaiting_probes"} if waits else {})
    assert condition(decision) == (None if waits else ("True", "GPUFailed"))


@pytest.mark.parametrize(
    ("then", "returns"),
    [
        (gpu(), True),
        (gpu(finding("overheated", "degraded")), True),
        (gpu(finding("inconclusive", "unknown")), True),
        (gpu(is_read=False), False),
        (gpu(finding("telemetry_lost", "unknown"), is_read=False), False),
        (gpu(is_identified=False), False),
        (gpu(finding("fabric_down", "unknown")), False),
    ],
)
def test_only_a_new_judgement_returns_a_gpu_or_clears_the_condition(then, returns):
    in_one_run = after([gpu(ERROR), gpu()], [then, gpu()])
    assert condition(in_one_run) == (("False", "NoGPUFailed") if returns else ("True", "GPUFailed"))
    after_a_restart = after([then, gpu()])
    assert after_a_restart.withdrawn == {}
    assert condition(after_a_restart) == (("False", "NoGPUFailed") if returns else None)


def test_a_neighbour_that_has_gone_silent_does_not_keep_the_condition_up():
    assert condition(after([gpu(ERROR), gpu()], [gpu(), gpu(is_read=False)])) == ("False", "NoGPUFailed")


def test_nothing_is_cleared_before_the_samplers_have_had_their_turn():
    assert condition(after([], ready=False)) is None


def test_nothing_is_cleared_before_the_stored_faults_have_been_read():
    assert condition(after([gpu()], state_read=False)) is None


def test_a_node_that_is_short_of_a_gpu_raises_the_condition():
    decision = after([gpu()], findings=(finding("missing"),))
    assert (decision.withdrawn, condition(decision)) == ({}, ("True", "GPUFailed"))
