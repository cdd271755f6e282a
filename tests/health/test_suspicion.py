"""What no table lists: suspicion asks for a probe, dissent is kept, and only new software is suspect."""

import pytest

from hip_exporter.config.settings import ProbeSettings
from hip_exporter.model.holders import Attribution, SlurmJob
from hip_exporter.model.probe import CheckResult, Properties
from hip_exporter.probing.repeats import Attempt
from rigs.engine import DAY, HOUR, A, B, Bench, reads

PASSES = {"checks": (CheckResult("fp32", "pass", variants=("fma",)),)}


def due(bench, slot=A):
    settings = ProbeSettings(standard_interval_seconds=0)
    return bench.node.gpus[slot].targets[None].next_attempt(settings, "standard", bench.clock.now)


def rebind(bench):
    bench.unbound, bench.inventory = {A}, {"changing_drivers": frozenset({"nvidia"})}
    bench.cycle().unbound = set()
    bench.cycle()


@pytest.mark.parametrize(
    ("happen", "is_due"),
    [
        pytest.param(lambda bench: bench.kernel_says("xid", 9999), True, id="an unknown Xid"),
        pytest.param(lambda bench: bench.kernel_says("unknown"), True, id="an unknown line"),
        pytest.param(lambda bench: bench.kernel_says("reset"), True, id="a reset"),
        pytest.param(lambda bench: bench.kernel_says("xid", 13), True, id="a job's fault"),
        pytest.param(lambda bench: bench.read(reads(new_xids={31: 1})), True, id="NVML's word of one"),
        pytest.param(lambda bench: bench.kernel_says("xid", 63), False, id="a harmless Xid"),
        (rebind, True),
    ],
)
def test_suspicion_makes_a_probe_due_at_once_and_fails_nothing(happen, is_due):
    bench = Bench(2).probe("pass").probe("pass", slot=B)
    happen(bench)
    assert (bool(due(bench)), due(bench, B), bench.verdict()) == (is_due, None, "ok")


def test_a_gap_in_the_log_is_suspicious_and_a_flood_gets_one_probe_a_minute():
    bench, probes = Bench().probe("pass"), 0
    bench.node.note_lost_records()
    assert due(bench)
    for _ in range(200):
        if due(bench.kernel_says("unknown").cycle(seconds=1)):
            bench.probe("pass")
            probes += 1
    assert (probes, bench.status().driver_events["unknown"]) == (4, 200)


def dissent(first, count, variant="fma"):
    units = tuple(f"sm{number}" for number in range(first, first + count))
    return {
        "checks": (CheckResult("fp32", "inconclusive", bad_units=units, voted=True, variants=(variant,)),)
    }


@pytest.mark.parametrize(
    ("again", "rule"),
    [(dissent(0, 9), "wrong_answer"), (dissent(1, 30), "wrong_answer"), (dissent(8, 9), "mismatch")],
)
@pytest.mark.parametrize("passed_on", [A, B])
def test_wide_dissent_is_repeated_and_the_same_group_again_is_a_wrong_answer(passed_on, again, rule):
    bench = Bench(2).probe("pass", slot=passed_on, **PASSES).probe("inconclusive", **dissent(0, 9))
    assert (bench.rules(), due(bench)) == (["mismatch"], Attempt("quick", seed=2))
    bench.probe("pass", **PASSES).restart(reboot=True)
    assert bench.cycle(seconds=DAY).probe("inconclusive", **again).rules() == [rule]


@pytest.mark.parametrize(
    "other",
    [
        pytest.param({"model": "A100"}, id="another model"),
        pytest.param({"driver_version": "1"}, id="another driver"),
        pytest.param({}, id="another variant"),
    ],
)
def test_dissent_blames_nobody_until_that_check_has_passed_on_a_like_card(other):
    bench, wide = Bench(2), dissent(0, 40, "fma" if other else "fp4")
    bench.identities = {"card-0": {"driver_version": "2"}, "card-1": {"driver_version": "2", **other}}
    bench.cycle().probe("pass", slot=B, **PASSES).probe("inconclusive", "inconclusive", **wide)
    assert bench.rules() == ["inconclusive"]
    bench.identities["card-1"] = {"driver_version": "2"}
    bench.cycle().probe("pass", slot=B, checks=(CheckResult("fp32", "pass", variants=("fma", "fp4")),))
    assert (bench.rules(), len(bench.finding().units)) == (["wrong_answer"], 40)


def test_all_units_wrong_alike_never_blame_the_card():
    alike = {"checks": (CheckResult("fp32", "inconclusive"),)}
    assert Bench().probe("pass", **PASSES).probe(*["inconclusive"] * 5, **alike).rules() == ["inconclusive"]


def test_wrong_votes_that_alternate_between_two_units_fail_the_gpu():
    bench = Bench().probe("pass", **PASSES)
    assert bench.probe("vote:sm1", "vote:sm2").rules() == ["mismatch"]
    assert bench.probe("vote:sm1").rules() == ["wrong_answer"]


def under(runtime):
    return {"properties": Properties("cuda", "H100", "sm_90", runtime_version=runtime)}


@pytest.mark.parametrize(
    ("driver", "failure", "is_new"),
    [("1", under("12"), False), ("1", {}, False), ("2", under("12"), True), ("1", under("13"), True)],
)
def test_software_is_suspected_only_until_it_has_passed_on_the_node(driver, failure, is_new):
    bench = Bench(2)
    bench.identities = {card: {"driver_version": "1"} for card in bench.cards.values()}
    bench.cycle().probe("pass", slot=B, **under("12")).restart(reboot=True)
    bench.identities = {card: {"driver_version": driver} for card in bench.cards.values()}
    assert bench.cycle().probe("crash", "crash", **failure).finding().software_is_new == is_new
    bench.probe("pass", slot=B, **failure).probe("pass", slot=B, **under("14")).restart()
    assert not bench.cycle().finding().software_is_new


def with_driver(bench, version):
    bench.identities = {card: {"driver_version": version} for card in bench.cards.values()}
    return bench.cycle()


def test_software_that_was_rolled_back_to_is_not_new():
    bench = Bench()
    for version in "12":
        with_driver(bench, version).probe("pass").restart(reboot=True)
    assert not with_driver(bench, "1").probe("crash", "crash").finding().software_is_new


@pytest.mark.parametrize("act", ["exact:sm1", "crash"])
def test_a_card_that_fails_its_proof_as_it_failed_before_cannot_blame_new_software(act):
    bench = with_driver(Bench(), "1").probe("pass", act, act)
    with_driver(bench, "2").node.gpus[A].clear()
    assert not bench.probe(act, act).finding().software_is_new


def crash(bench, program, job=None, slot=A):
    jobs = {slot: (SlurmJob(job),)} if job else {}
    bench.cycle(seconds=HOUR).node.take_holders(Attribution(jobs=jobs))
    for code in (31, 43):
        bench.kernel_says("xid", code, slot=slot, process=program)


@pytest.mark.parametrize(
    ("crashes", "is_the_cards", "follows"),
    [
        ("train gromacs llama", True, None),
        ("python:1 python:2 python:3", True, None),
        ("train gromacs", False, None),
        ("train:1 train:2 train:3", False, "train"),
        ("python python python", False, "python"),
        ("train:1 test:1 plot:1", False, None),
        ("train gromacs llama llama::B", False, None),
        ("train gromacs llama vasp::B namd::B", False, None),
    ],
)
def test_different_jobs_that_crash_on_one_card_alone_degrade_it(crashes, is_the_cards, follows):
    bench = Bench(2)
    for program, job, slot in ([*one.split(":"), "", ""][:3] for one in crashes.split()):
        crash(bench, program, job, B if slot else A)
    bench.restart()
    assert (bench.cycle().rules(), bench.rules(B)) == (["crashing_jobs"] * is_the_cards, [])
    assert [f"one program, {follows}." in note for note in bench.status().notes] == [True] * bool(follows)
    assert bool(due(bench).hunt) == is_the_cards
    assert not bench.cycle(seconds=7 * DAY).rules()


def test_a_siblings_faults_count_before_it_has_been_read_after_a_reboot():
    bench = Bench(2)
    for program in "abc":
        crash(bench, program, slot=B)
        crash(bench, program)
    bench.readings["card-1"] = None
    bench.restart(reboot=True)
    assert not bench.cycle().rules()


@pytest.mark.parametrize(("programs", "rules"), [("aaa", []), ("abc", ["recurring"])])
def test_resets_that_one_program_brings_about_do_not_condemn_the_card(programs, rules):
    bench = Bench(vendor="amd")
    for program in programs:
        bench.cycle(seconds=HOUR).kernel_says("ring_timeout", process=program).kernel_says("reset")
    assert bench.rules() == rules


@pytest.mark.parametrize("first", ["exact:sm1", "dissent"])
def test_only_the_same_seed_settles_a_repeat(first):
    bench = Bench()
    if first == "dissent":
        units = tuple(f"sm{number}" for number in range(9))
        bench.probe(
            "inconclusive", checks=(CheckResult("fp32", "inconclusive", voted=True, bad_units=units),)
        )
    else:
        bench.probe(first)
    target, passed = bench.node.gpus[A].targets[None], (CheckResult("fp32", "pass"),)
    bench.probe("pass", seed=77, checks=passed)
    assert target.waiting.first.seed == 1
    bench.probe("pass", seed=1, checks=passed)
    assert target.waiting is None
