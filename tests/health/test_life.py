"""A finding is raised, waits for its cure, waits for proof, and ends."""

import pytest
from msgspec.structs import replace

from hip_exporter.config.settings import ProbeSettings, Settings
from hip_exporter.health.record import NodeRecord
from hip_exporter.model.device import Partition
from hip_exporter.model.probe import COMPILING, OPENING, CheckResult, ProbeResult, Skip
from hip_exporter.model.sample import KernelEvent
from hip_exporter.probing.repeats import Attempt
from rigs.engine import DAY, HOUR, WELL, A, B, Bench, links, reads, reliability

ASKS_FOR_RESET = "154, GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)"
FAULTS = {
    "Xid 119": lambda: Bench().kernel_says("xid", 119),
    "a count": lambda: Bench().read(reliability(uncorrected={"umc": 1})).read(WELL),
    "amdgpu": lambda: Bench(vendor="amd").kernel_says("fatal_error"),
    "Xid 79": lambda: Bench().kernel_says("xid", 79),
    "heat": lambda: Bench(vendor="amd").kernel_says("critical_temperature"),
    "wrong": lambda: Bench().probe("exact:sm1", "exact:sm1"),
}


def rebind(bench):
    bench.unbound = {A}
    bench.cycle().unbound = set()


def reload_while_away(bench):
    bench.inventory = {"driver_load_ids": {bench.vendor: 1}}
    bench.cycle().inventory = {"driver_load_ids": {bench.vendor: 2}}
    bench.restart()


def off_the_bus_and_back(bench):
    card = bench.cards.pop(A)
    bench.cycle().cards[A] = card


def asked_and_taken_back(action):
    return lambda bench: bench.read(reliability(recovery_action=action)).read(WELL)


UNSEEN_RESET = {"Xid 119", "a count"}
RESET = {*UNSEEN_RESET, "amdgpu"}
CURES = {
    "a restart": (Bench.restart, set()),
    "a pass": (lambda bench: bench.probe("pass"), set()),
    "an hour": (lambda bench: bench.cycle(seconds=HOUR), set()),
    "drain_p2p is taken back": (asked_and_taken_back("drain_p2p"), set()),
    "the hold": (lambda bench: bench.cycle(seconds=DAY), UNSEEN_RESET),
    "the driver's word": (lambda bench: bench.kernel_says("recovered"), RESET),
    "a request is taken back": (asked_and_taken_back("reset"), RESET),
    "a rebind": (rebind, RESET),
    "a reload": (reload_while_away, RESET),
    "a hot plug": (off_the_bus_and_back, RESET),
    "a reboot": (lambda bench: bench.restart(reboot=True), {*RESET, "Xid 79"}),
    "clear": (lambda bench: bench.node.gpus[A].clear(), set(FAULTS)),
    "another card": (lambda bench: bench.cards.update({A: "new"}), set(FAULTS)),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("cure", CURES)
def test_a_gpu_returns_only_after_the_cure_that_its_fault_needs_and_then_a_proof(fault, cure):
    bench, (happen, cured) = FAULTS[fault](), CURES[cure]
    assert bench.verdict() == "failed"
    happen(bench)
    bench.cycle().restart()
    assert bench.cycle().verdict() == ("unknown" if fault in cured else "failed")
    assert bench.probe("pass").verdict() == ("ok" if fault in cured else "failed")


@pytest.mark.parametrize(
    ("faults", "ends"),
    [
        ([119], "when the GPU is reset or the node reboots"),
        ([119, 79], "when the node reboots"),
        ([79, 54], "when a person has seen to the card and runs `hip-exporter clear`, or replaces it"),
    ],
)
def test_a_finding_tells_the_cure_that_its_causes_need(faults, ends):
    bench = Bench()
    for code in faults:
        bench.kernel_says("xid", code)
    assert bench.finding().ends.partition(" (")[0] == ends


def test_each_cause_ends_by_its_own_cure():
    bench = Bench().kernel_says("xid", 119).kernel_says("xid", 54)
    bench.restart(reboot=True)
    assert bench.cycle().finding().message.startswith("Xid 54")
    assert "119" not in bench.finding().message


def test_a_reset_does_not_cure_what_comes_after_it_and_the_hold_needs_a_reading():
    assert Bench().kernel_says("recovered").kernel_says("xid", 119).cycle().verdict() == "failed"
    assert Bench().kernel_says("xid", 119).read(None).cycle(seconds=2 * DAY).verdict() == "failed"


@pytest.mark.parametrize(("away", "verdict"), [(True, "unknown"), (False, "failed")])
def test_a_logged_request_is_taken_back_only_if_the_gpu_could_have_been_reset(away, verdict):
    bench = Bench().kernel_says("xid", 154, ASKS_FOR_RESET)
    assert bench.read(None if away else WELL).read(WELL).verdict() == verdict


HARD = {"level": "standard", "hunt": "sustained", "load_seconds": 60.0}


@pytest.mark.parametrize(
    ("passed", "proves"),
    [
        (HARD, True),
        ({"level": "deep", "load_seconds": 90.0}, True),
        ({}, False),
        (HARD | {"level": "quick"}, False),
        (HARD | {"hunt": "fp32"}, False),
        (HARD | {"load_seconds": 5.0}, False),
        (HARD | {"started_monotonic": 0.0}, False),
        (HARD | {"boot_id": "an earlier boot"}, False),
        (HARD | {"checks": (CheckResult("fp32", "could_not_test"),)}, False),
    ],
)
@pytest.mark.parametrize("act", ["crash", "exact:sm1"])
def test_proof_is_as_hard_as_what_failed_and_begins_after_the_cure(act, passed, proves):
    bench = Bench().probe(act, act, stage="fp32", **HARD)
    if act != "crash":
        bench.node.gpus[A].clear()
    bench.restart()
    assert "a standard probe that hunts in the sustained check with 60 s" in bench.cycle().finding().ends
    assert (bench.probe("pass", **passed).verdict() == "ok") == proves


def test_each_partition_proves_a_card_that_failed_as_a_whole():
    bench = Bench()
    bench.identities["card-0"] = {"partitions": (Partition(0), Partition(1))}
    bench.cycle().kernel_says("xid", 119).kernel_says("recovered")
    assert [bench.probe("pass", partition=one).verdict() for one in (0, 0, 1)] == ["unknown", "unknown", "ok"]


def due(bench, permitted="standard"):
    settings = ProbeSettings(standard_interval_seconds=0)
    return bench.node.gpus[A].targets[None].next_attempt(settings, permitted, bench.clock.now)


@pytest.mark.parametrize(("level", "is_run"), [("quick", True), ("standard", True), ("deep", False)])
def test_the_daemon_runs_a_quick_or_standard_proof_at_once_with_the_seed_that_failed(level, is_run):
    bench = Bench().probe("exact:sm1", "exact:sm1", level=level).probe("pass")
    assert due(bench) is None
    gpu = bench.node.gpus[A]
    gpu.clear()
    assert (due(bench) == Attempt(level, seed=1)) == is_run
    assert gpu.proofs_owed() == [Attempt(level, seed=1)]
    gpu.clear()
    assert bench.finding().awaited == ("wrong_answer",), "a second clear is no proof"
    gpu.clear(["awaiting_proof"])
    assert bench.prove().verdict() == "ok"


@pytest.mark.parametrize(
    ("rule", "severity", "rules"),
    [("overheated", "failed", ["awaiting_proof"]), ("reset_required", "degraded", [])],
)
def test_only_what_fails_a_gpu_at_this_site_needs_proof(rule, severity, rules):
    sick = {"overheated": reads(temperatures_celsius={"core": 100})}.get(
        rule, reliability(repair_failed=True)
    )
    bench = Bench(severity={rule: severity}).read(sick, 60)
    assert (bench.rules(), bench.read(WELL).rules()) == ([rule], rules)


def refused(stage, times=2, obstacle=None):
    skip = Skip("no_runtime", "It cannot run.", obstacle)
    return lambda bench: bench.probe(*["could_not_test"] * times, skip=skip, stage=stage)


def never(bench):
    bench.settings = Settings(probe=ProbeSettings(when="never"))


@pytest.mark.parametrize(
    ("obstacle", "why"),
    [
        (never, "probe.when is never"),
        (lambda bench: bench.read(reads(exclusive="mig")), "MIG"),
        (lambda bench: bench.read(reads(exclusive="mps"), 3), None),
        (lambda bench: bench.read(reads(exclusive="exclusive_mode"), 3), None),
        (lambda bench: bench.read(reads(exclusive="exclusive_mode")).cycle(2, HOUR), "exclusive mode"),
        (refused(COMPILING, obstacle="shortage"), None),
        (refused(COMPILING), "no probe can run"),
        (refused(COMPILING, times=1), None),
        pytest.param(refused(OPENING), None, id="it used to open"),
    ],
)
def test_readings_stand_in_for_proof_only_where_no_probe_can_ever_run(obstacle, why):
    bench = Bench().probe("pass").kernel_says("xid", 119).kernel_says("recovered")
    obstacle(bench)
    assert bench.cycle().verdict() == ("ok" if why else "unknown")
    assert [why in note for note in bench.status().notes] == [True] * bool(why)
    assert not bench.probe("pass").status().notes


@pytest.mark.parametrize(("sibling", "verdict"), [("pass", "unknown"), ("interrupted", "ok")])
def test_a_runtime_that_passes_a_like_card_and_aborts_on_this_one_is_no_proof(sibling, verdict):
    bench = Bench(2).probe(sibling, slot=B).kernel_says("xid", 119).kernel_says("recovered")
    aborts = Skip("unsupported", "The runtime aborted.")
    assert bench.probe(*["could_not_test"] * 2, skip=aborts, stage=OPENING).cycle().verdict() == verdict


@pytest.mark.parametrize(("is_pending", "verdict"), [(True, "failed"), (False, "ok")])
def test_the_hold_stands_in_for_no_reset_that_a_pending_repair_disproves(is_pending, verdict):
    bench = Bench().read(reliability(uncorrected={"umc": 1}, repair_pending=is_pending))
    assert bench.cycle(25, HOUR).probe("pass").verdict() == verdict


def test_clear_keeps_what_is_known_and_rule_narrows_it():
    bench = (
        Bench()
        .probe("vote:sm1", "pass")
        .read(reads(links=links("up", "inactive")), 6)
        .kernel_says("xid", 119)
    )
    gpu = bench.node.gpus[A]
    assert gpu.clear(["driver_fault"]) == ["driver_fault"]
    assert bench.prove().rules() == ["link_down", "mismatch"]
    assert gpu.clear() == ["mismatch"]
    assert bench.cycle(6).probe("vote:sm1").rules() == ["link_down", "wrong_answer"]


@pytest.mark.parametrize(("before", "after", "is_new"), [(1, 1, True), (5, 2, True), (5, 0, False)])
@pytest.mark.parametrize("anew", [lambda bench: bench.restart(reboot=True), reload_while_away])
def test_errors_are_counted_from_0_in_each_boot_and_each_load_of_the_driver(before, after, is_new, anew):
    bench = Bench().read(reliability(uncorrected={"gfx": before}))
    anew(bench)
    assert bench.read(reliability(uncorrected={"gfx": after})).rules() == ["uncorrectable_error"] * is_new


@pytest.mark.parametrize("step", [-30 * DAY, 30 * DAY])
def test_a_step_of_the_clock_while_the_daemon_is_away_or_just_before_a_pause_changes_no_length(step):
    bench = Bench().probe("exact:sm1", "pass")
    stored = bench.node.record(None)
    bench.clock.offset += step
    bench.start(stored)
    assert (bench.cycle(seconds=6 * DAY).rules(), bench.cycle(seconds=2 * DAY).rules()) == (["mismatch"], [])
    bench.clock.offset += step
    bench.node.pause([], HOUR)
    assert bench.cycle().status().paused_until_unix == bench.clock.unix() + HOUR - 15


def test_a_failure_still_waits_for_its_repeat_after_a_restart():
    bench = Bench().probe("crash")
    bench.restart()
    assert bench.cycle().probe("crash").rules() == ["crash"]


def swap(bench):
    bench.cards[A] = "new"


def divide(bench):
    bench.identities["card-0"] = {"partitions": (Partition(0), Partition(1))}


@pytest.mark.parametrize("change", [swap, divide, lambda bench: bench.restart(reboot=True)])
def test_a_late_result_reaches_its_own_card_and_no_other(change):
    bench = Bench(2)
    identity, when = bench.identity(A), {"boot_id": "boot-0", "started_monotonic": bench.clock.now}
    wrong = (CheckResult("fp32", "wrong_answer", bad_units=("sm1",)),)
    first = ProbeResult(
        A, None, "quick", 1, "wrong_answer", "", bench.clock.unix(), checks=wrong, id="1", **when
    )
    change(bench)
    bench.cycle()
    for result in (first, replace(first, id="2")):
        assert not bench.node.has_taken(result)
        bench.node.take_result(identity, result, {})
    assert bench.status().identity.uuid == bench.cards[A]
    assert bench.cycle().rules() == ([] if change is swap else ["wrong_answer"])
    bench.cards[B], bench.cards[A] = "card-0", "card-1"
    bench.restart()
    assert (bench.cycle().rules(B), bench.node.has_taken(first)) == (["wrong_answer"], True)


def divided(bench, count):
    indices = range(count) if count > 1 else [None]
    bench.identities["card-0"] = {"partitions": tuple(map(Partition, indices))}
    return bench


@pytest.mark.parametrize("when", ["watched", "over a reboot", "before the result came"])
@pytest.mark.parametrize(("before", "failed", "after"), [(1, None, 4), (8, 5, 2), (8, 1, 2), (2, 0, 4)])
def test_a_card_that_is_divided_anew_owes_its_proof_in_every_partition(before, failed, after, when):
    bench = divided(Bench(vendor="amd"), before).cycle()
    if when == "before the result came":
        divided(bench, after).cycle()
        for seed in (1, 2):
            crash = ProbeResult(A, 7, "quick", seed, "crash", "It crashed.", bench.clock.unix())
            bench.node.gpus[A].record_probe(crash, {})
    else:
        divided(bench.probe("crash", "crash", partition=failed), after)
    if when == "over a reboot":
        bench.restart(reboot=True)
    verdicts = [bench.cycle().probe("pass", partition=one).verdict() for one in reversed(range(after))]
    assert verdicts == ["failed"] * (after - 1) + ["ok"]


def test_a_proof_that_is_wrong_in_the_old_place_fails_the_card_however_long_it_was_out():
    bench = Bench().probe("exact:sm1", "exact:sm1").cycle(seconds=30 * DAY)
    bench.node.gpus[A].clear()
    assert bench.probe("exact:sm1", "pass").rules() == ["wrong_answer"]


def test_a_new_card_is_not_said_to_have_failed():
    bench = FAULTS["wrong"]()
    bench.cards[A] = "new"
    assert bench.cycle().finding().message.startswith("It replaces a card that had failed by wrong_answer")


@pytest.mark.parametrize(
    ("stored", "meanwhile", "verdict"),
    [
        (("xid", 79), ("xid", 119), "failed"),
        (("xid", 54), ("xid", 119), "failed"),
        (("xid", 119), ("xid", 119), "ok"),
    ],
)
def test_a_fault_that_is_read_late_is_not_ended_by_the_cure_of_a_lesser_one(stored, meanwhile, verdict):
    record = Bench().kernel_says(*stored).node.record(None)
    bench = Bench().cycle(20).kernel_says(*meanwhile).kernel_says("recovered").prove()
    bench.node.absorb(record)
    assert bench.cycle().verdict() == verdict


def test_a_deep_failure_that_is_read_late_is_not_ended_by_a_quick_pass():
    record = Bench().probe("crash", "crash", level="deep").node.record(None)
    bench = Bench().cycle(20).probe("crash", "crash", "pass")
    bench.node.absorb(record)
    assert bench.cycle().rules() == ["crash"]


@pytest.mark.parametrize(
    ("before", "after", "step"),
    [
        (["critical_temperature"], ["fatal_error", "recovered"], 0),
        (["fatal_error", "recovered"], ["fatal_error"], -DAY),
    ],
)
def test_no_fault_is_lost_while_a_card_is_silent_after_a_reboot(before, after, step):
    bench = Bench(vendor="amd")
    for kind in before:
        bench.kernel_says(kind)
    bench.readings["card-0"], bench.clock.offset = None, bench.clock.offset + step
    bench.restart(reboot=True)
    for kind in after:
        bench.cycle().kernel_says(kind)
    assert bench.read(WELL).probe("pass").rules() == ["driver_fault"]


@pytest.mark.parametrize("step", [-DAY, DAY])
@pytest.mark.parametrize(("comes_again", "verdict"), [(True, "failed"), (False, "ok")])
def test_a_step_of_the_clock_does_not_decide_whether_a_stored_ending_is_of_this_fault(
    step, comes_again, verdict
):
    bench = Bench().kernel_says("xid", 54)
    logged = KernelEvent(A, "xid", 54, bench.clock.now, "")
    bench.cycle().node.gpus[A].clear()
    bench.prove().clock.offset += step
    stored = bench.cycle().node.record(None)
    bench.start(NodeRecord())  # the file cannot be read yet, so the whole boot is judged
    bench.cycle().node.replay([logged], is_counted=False)
    if comes_again:
        bench.kernel_says("xid", 54)
    bench.node.absorb(stored)
    assert bench.cycle().verdict() == verdict
