"""What probes, their repeats and error counts latch, and what releases it."""

import pytest
from msgspec.structs import replace

from hip_exporter.config.settings import ProbeSettings
from hip_exporter.model.device import Partition
from hip_exporter.model.probe import CheckResult, Coverage
from hip_exporter.probing.repeats import Attempt
from rigs.engine import DAY, HOUR, A, Bench, reliability


@pytest.mark.parametrize(
    ("acts", "rules"),
    [
        ("exact:sm1", ["mismatch"]),
        ("exact:sm1 pass", ["mismatch"]),
        ("exact:sm1 exact:sm1", ["wrong_answer"]),
        ("exact:sm1 exact:sm2", ["wrong_answer"]),
        ("exact: exact:", ["wrong_answer"]),
        ("vote:sm1 vote:sm1", ["wrong_answer"]),
        ("vote:sm1 exact:sm1", ["wrong_answer"]),
        ("vote:sm1 vote:sm2", ["inconclusive"]),
        ("vote:sm1 vote:sm2 pass", []),
        ("exact:sm1 vote:sm2", ["mismatch"]),
        ("exact:sm1 timeout", ["hang", "mismatch"]),
        ("exact:sm1 interrupted exact:sm1", ["wrong_answer"]),
        ("timeout", []),
        ("timeout pass", []),
        ("timeout pass timeout pass", []),
        ("timeout timeout", ["hang"]),
        ("timeout timeout pass", []),
        ("timeout runtime_error", ["crash"]),
        ("crash crash", ["crash"]),
        ("crash exact:sm1", ["mismatch"]),
        ("crash crash exact:sm1 exact:sm1 pass", ["wrong_answer"]),
        ("could_not_test could_not_test", []),
        ("inconclusive inconclusive", []),
        ("interrupted interrupted", []),
    ],
)
def test_what_a_run_of_probes_latches(acts, rules):
    assert Bench().probe(*acts.split()).rules() == rules


@pytest.mark.parametrize(
    ("first", "days", "second", "rule"),
    [
        ("vote:sm1", 6, "vote:sm1", "wrong_answer"),
        ("exact:", 6, "exact:", "wrong_answer"),
        ("vote:sm1", 6, "vote:sm2", "mismatch"),
        ("vote:sm1", 8, "vote:sm1", "mismatch"),
    ],
)
def test_a_second_mismatch_on_one_unit_within_the_hold_is_a_wrong_answer(first, days, second, rule):
    bench = Bench().probe(first, "pass", "pass")
    bench.restart(reboot=True)
    assert bench.cycle(seconds=days * DAY).probe(second, "pass").rules() == [rule]
    assert len(bench.node.gpus[A].evidence) == 1 + (first == second)


def test_another_units_mismatch_does_not_keep_an_old_one_under_suspicion():
    bench = Bench().probe("vote:sm1", "pass").cycle(seconds=5 * DAY).probe("vote:sm2", "pass")
    assert bench.cycle(seconds=5 * DAY).probe("vote:sm1", "pass").rules() == ["mismatch"]


def test_scattered_votes_do_not_acquit_an_earlier_suspect():
    bench = Bench().probe("vote:sm1", "pass", "vote:sm2", "vote:sm3", "pass")
    assert (bench.finding().rule, bench.finding().units) == ("mismatch", ("sm1",))


def test_after_a_mismatch_an_idle_gpu_is_hunted_at_once_and_with_each_standard_probe():
    bench = Bench().probe("vote:sm1")
    gpu = bench.node.gpus[A]

    def due(permitted):
        return gpu.targets[None].next_attempt(ProbeSettings(), permitted, bench.clock.now)

    assert due("standard") == Attempt("quick", seed=1)
    bench.probe("pass")
    assert (due("quick"), due("standard")) == (None, Attempt("quick", hunt="fp32"))
    gpu.record_probe(replace(gpu.targets[None].status.last, hunt="fp32"), {})
    assert due("standard") is None
    bench.cycle(seconds=2 * HOUR)
    assert (due("quick"), due("standard")) == (Attempt("quick"), Attempt("standard", hunt="fp32"))


def test_a_result_that_blames_nobody_is_unknown_and_partial_coverage_is_nothing():
    assert Bench().probe("inconclusive", checks=(CheckResult("fp32", "inconclusive"),)).verdict() == "unknown"
    assert Bench().probe("pass", coverage=Coverage(("sm0",), 132)).verdict() == "ok"


@pytest.mark.parametrize(
    ("failed", "passed", "is_released"),
    [
        (["standard"], "quick", False),
        (["standard"], "standard", True),
        (["standard"], "deep", True),
        (["deep"], "standard", False),
        (["quick", "standard"], "quick", False),
        (["standard", "quick"], "quick", False),
    ],
)
@pytest.mark.parametrize("failure", ["crash", "timeout"])
def test_a_pass_must_be_as_deep_as_the_deepest_failure(failure, failed, passed, is_released):
    bench = Bench()
    for level in failed:
        bench.probe(failure, failure, level=level)
    bench.restart()
    assert (bench.cycle().probe("pass", level=passed).verdict() == "ok") == is_released


def test_a_pass_ends_a_hang_only_on_its_partition_or_once_that_has_gone():
    bench = Bench()
    bench.identities["card-0"] = {"partitions": (Partition(0), Partition(1))}
    assert bench.cycle().probe("timeout", "timeout", partition=0).probe("pass", partition=1).rules() == [
        "hang"
    ]
    bench.identities.clear()
    assert not bench.cycle().probe("pass").rules()


def test_a_mismatch_outlasts_passes_and_ends_after_its_hold_with_its_evidence_kept():
    bench = Bench().probe("exact:sm1", "pass", "pass")
    assert bench.cycle(seconds=6.9 * DAY).rules() == ["mismatch"]
    assert (bench.cycle(seconds=0.2 * DAY).rules(), bench.history()) == ([], ["mismatch"])
    (evidence,) = bench.node.gpus[A].evidence
    assert (evidence["first"]["outcome"], evidence["repeat"]["outcome"]) == ("wrong_answer", "pass")


def test_a_wrong_answer_never_ends_by_itself():
    bench = Bench().probe("exact:sm1", "exact:sm1", "pass").cycle(seconds=1000 * DAY)
    assert (bench.rules(), bench.history()) == (["wrong_answer"], [])
    assert bench.node.gpus[A].clear() == ["wrong_answer"]
    assert bench.cycle().prove().verdict() == "ok"


@pytest.mark.parametrize("jump_seconds", [-30 * DAY, 30 * DAY])
def test_a_jump_of_the_wall_clock_changes_no_hold_and_no_pause(jump_seconds):
    bench = Bench().probe("exact:sm1", "pass")
    bench.node.pause([], HOUR)
    bench.clock.offset += jump_seconds
    assert bench.cycle().status().paused_until_unix
    assert not bench.cycle(seconds=HOUR).status().paused_until_unix
    assert (bench.rules(), bench.cycle(seconds=7 * DAY).rules()) == (["mismatch"], [])


def test_a_stuck_probe_is_not_forgotten_by_a_restart():
    bench = Bench().probe("timeout")
    bench.node.gpus[A].note_stuck_probe(is_stuck=True)
    bench.cycle().restart()
    assert bench.cycle().rules() == ["hang", "stuck_probe"]
    bench.node.gpus[A].note_stuck_probe(is_stuck=False)
    assert bench.probe("pass").verdict() == "ok"


@pytest.mark.parametrize(
    ("counts", "is_new"),
    [
        ([4, 4], False),
        ([4, 0], False),
        ([4, None, 4], False),
        ([4, 5], True),
        ([4, 0, 1], True),
        ([4, 1], True),
        ([0, None, 1], True),
    ],
)
def test_only_an_uncorrectable_count_that_rises_is_a_finding_even_across_restarts(counts, is_new):
    bench = Bench()
    for count in counts:
        bench.read(reliability(uncorrected={} if count is None else {"gfx": count})).restart()
    assert bench.cycle().rules() == (["uncorrectable_error"] if is_new else [])


@pytest.mark.parametrize(
    ("kind", "is_new"), [("fatal", True), ("poison_consumption", True), ("poison_creation", False)]
)
def test_poison_counts_once_it_is_consumed(kind, is_new):
    assert (
        bool(Bench().read(reliability(events={kind: 0})).read(reliability(events={kind: 1})).rules())
        == is_new
    )


def test_a_drill_and_a_real_fault_end_apart():
    bench = Bench()
    gpu = bench.node.gpus[A]
    gpu.drill.start("wrong-answer", 60)
    assert (bench.cycle().finding().drill, bench.verdict()) == (True, "ok")
    assert f"drill {A} stop" in bench.finding().ends
    assert len(bench.probe("exact:sm1", "exact:sm1").status().findings) == 2
    assert not bench.cycle(3).finding().drill
    assert not [one for one in bench.node.record(None).cards()[0].history if one.finding.drill]
