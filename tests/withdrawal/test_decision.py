"""Which findings withdraw a GPU, and what returns it."""

import pytest
from msgspec.structs import replace

from hip_exporter.config.settings import ProbeSettings, Settings, WithdrawSettings
from hip_exporter.health.verdict import verdict_of
from hip_exporter.model.health import Finding
from hip_exporter.model.snapshot import Snapshot
from hip_exporter.withdrawal.decision import Decision, decide
from hip_exporter.withdrawal.node_condition import wanted_condition
from rigs.engine import SLOTS, WELL, Bench, reliability
from rigs.snapshots import NOW, healthy_gpu, node

A, B, C = (healthy_gpu(index).identity.address for index in range(3))


def finding(rule, verdict="failed", age=1, **fields):
    return Finding(rule, verdict, "", "", NOW - age, **fields)


def gpu(*findings, is_read=True, is_identified=True):
    def at(index):
        healthy = healthy_gpu(index)
        verdict = verdict_of(findings, is_known=is_read and is_identified)
        reading = healthy.reading if is_read else None
        return replace(healthy, verdict=verdict, findings=findings, reading=reading)

    return at


def after(*moments, settings=Settings(), **snapshot):  # noqa: B008
    """Each moment lists the node's GPUs."""
    decision = Decision()
    for gpus in moments:
        now = replace(node([at(index) for index, at in enumerate(gpus)]), **snapshot)
        decision = decide(now, settings, decision)
    return decision


def condition(decision):
    wanted = wanted_condition("GPUUnhealthy", decision, is_dry_run=False)
    return wanted and (wanted.status, wanted.reason)


@pytest.mark.parametrize(
    ("found", "acts"),
    [
        (finding("wrong_answer"), True),
        (finding("uncorrectable_error"), True),
        (finding("wrong_answer", drill=True), False),
        (finding("wrong_answer", "degraded"), False),
        (finding("mismatch", "degraded"), False),
        (finding("link_down"), True),
        (finding("fabric_down", "unknown"), False),
        (finding("inconclusive", "unknown"), False),
        (finding("of_a_later_release"), True),
    ],
)
def test_only_a_real_failure_acts(found, acts):
    assert after([gpu(found), gpu()]).withdrawn == ({A: (found.rule,)} if acts else {})


def test_the_list_of_rules_replaces_the_default():
    settings = Settings(withdraw=WithdrawSettings(rules=("link_down",)))
    gpus = [gpu(finding("hang")), gpu(finding("link_down"))]
    assert after(gpus, settings=settings).withdrawn == {B: ("link_down",)}


CRASH, ERROR = finding("crash"), finding("uncorrectable_error")


NEVER = Settings(probe=ProbeSettings(when="never"))


def on(bench):
    """As a daemon that has just started would decide."""
    snapshot = Snapshot(gpus=tuple(map(bench.status, bench.cards)), ready=True)
    return decide(snapshot, bench.settings, Decision())


def with_driver(bench, version):
    bench.identities = {card: {"driver_version": version} for card in bench.cards.values()}
    return bench.cycle()


def failing(act, count=4, has_passed=False, settings=None):
    bench = with_driver(Bench(count, settings=settings), "570")
    for slot in bench.cards if has_passed else ():
        bench.probe("pass", slot=slot)
    for slot in bench.cards:
        bench.probe(act, act, slot=slot)
    return bench.cycle()


@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize("act", ["crash", "timeout", "exact:u1"])
def test_gpus_that_all_fail_are_a_sick_node_only_if_the_software_has_passed(act, count):
    new, tried = on(failing(act, count)), on(failing(act, count, has_passed=True))
    assert (list(new.suspected), condition(new)) == (list(SLOTS[:count]), ("False", "SoftwareSuspected"))
    assert (list(tried.withdrawn), condition(tried)) == (list(SLOTS[:count]), ("True", "GPUFailed"))


def test_new_software_withdraws_no_gpu_until_one_that_was_busy_passes_under_it():
    bench = with_driver(Bench(2), "570").probe("pass").probe("pass", slot=SLOTS[1])
    with_driver(bench, "580").probe("crash", "crash")
    assert (on(bench).withdrawn, on(bench).suspected) == ({}, {SLOTS[0]: ("crash",)})
    assert on(bench.probe("pass", slot=SLOTS[1]).cycle()).withdrawn == {SLOTS[0]: ("crash",)}


def test_an_upgrade_does_not_return_a_gpu_that_had_failed():
    bench = failing("crash", 1, has_passed=True)
    bench.restart()
    assert on(with_driver(bench, "580").probe("crash", "crash")).withdrawn == {SLOTS[0]: ("crash",)}


def test_what_a_driver_reports_acts_under_new_software_too():
    decision = after([gpu(finding("crash", software_is_new=True), ERROR)])
    assert decision.withdrawn == {A: ("uncorrectable_error",)}


def test_gpus_that_recover_one_by_one_under_mended_software_are_not_withdrawn():
    bench = with_driver(failing("crash"), "580")
    for slot in SLOTS:
        assert on(bench.cycle().probe("pass", slot=slot).cycle()).withdrawn == {}


@pytest.mark.parametrize("settings", [None, NEVER])
def test_clearing_one_gpu_withdraws_neither_it_nor_those_that_failed_with_it(settings):
    bench = failing("exact:u1", settings=settings)
    bench.node.gpus[SLOTS[0]].clear()
    assert on(bench.cycle(2)).withdrawn == {}


def test_where_the_daemon_runs_no_probe_a_gpu_that_fails_alone_waits_for_no_other():
    bench = Bench(2, settings=NEVER).probe("crash", "crash")
    assert on(bench).withdrawn == {SLOTS[0]: ("crash",)}
    assert on(bench.probe("crash", "crash", slot=SLOTS[1])).withdrawn == {}


def test_a_gpu_stays_out_from_its_cure_until_its_proof():
    bench = Bench(2).read(reliability(uncorrected={"umc": 1}))
    out = {SLOTS[0]: ("uncorrectable_error",)}
    assert on(bench).withdrawn == out
    bench.restart(reboot=True)
    bench.read(WELL, 3)
    assert (bench.verdict(), on(bench).withdrawn) == ("unknown", out)
    assert condition(on(bench.prove())) == ("False", "NoGPUFailed")


def test_a_list_of_rules_also_narrows_what_awaits_proof_but_not_unreadable_state():
    settings = Settings(withdraw=WithdrawSettings(rules=("hang",)))
    gpus = [gpu(finding("awaiting_proof", "unknown", awaited=(rule,))) for rule in ("hang", "crash")]
    decision = after([*gpus, gpu(finding("state_unreadable", "unknown"))], settings=settings)
    assert decision.withdrawn == {A: ("hang",), C: ("state_unreadable",)}


def test_the_cpu_device_withdraws_nothing():
    cpu = gpu(CRASH)(0)
    decision = after([lambda _: replace(cpu, identity=replace(cpu.identity, address="cpu", vendor="cpu"))])
    assert (decision.suspected, condition(decision)) == ({}, ("False", "NoGPUFailed"))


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
