"""A vote names a unit whose operations go wrong, and never blames one for a mistake that may be ours."""

import pytest

from hip_exporter.checks import suite
from hip_exporter.checks.harness import trial
from hip_exporter.checks.harness.trial import Depth, Trial
from hip_exporter.checks.harness.vote import ballot, vote
from hip_exporter.checks.harness.workspace import Workspace
from rigs.checks import wrong_answer
from rigs.probe_worker import probe_request
from rigs.voters import VOTED_CHECKS, Voters

DEFECTS = [
    *((check, trigger) for check in VOTED_CHECKS for trigger in ("always", "one in 64")),
    *(
        (check, band)
        for check in ("fp32", "fp64", "convert", "special")
        for band in ("subnormal", "tiny", "huge")
    ),
]


@pytest.mark.parametrize("check", VOTED_CHECKS)
def test_healthy_units_agree_and_claim_the_operations_that_they_did(check):
    voters = Voters()
    result = voters.run(check)
    assert (result.status, result.voted) == ("pass", False)
    taken = voters.plan.taken
    assert taken > 0
    # With too few units, only the exact job is counted.
    exact = 2 * Voters(units=2).run(check).verified_operations
    blocks = 2 * 4
    # The rounds of picked values are not counted.
    assert 0.6 * blocks * taken <= result.verified_operations - exact <= blocks * taken


@pytest.mark.parametrize(("check", "trigger"), DEFECTS)
def test_a_defect_on_one_lane_names_its_unit(check, trigger):
    result = Voters(bad=[2], trigger=trigger).run(check)
    assert (result.status, result.bad_units, result.voted) == ("wrong_answer", ("cpu2",), True)
    assert result.mismatches[0].detail.startswith(f"{check} vote, thread")


@pytest.mark.parametrize("bit", [15, 31, 63])
@pytest.mark.parametrize("check", VOTED_CHECKS)
def test_errors_in_the_top_bit_do_not_cancel(check, bit):
    assert Voters(bad=[1], bit=bit).run(check).bad_units == ("cpu1",)


@pytest.mark.parametrize(
    ("units", "bad", "status", "named"),
    [
        (32, [3, 20], "wrong_answer", [3, 20]),
        (32, [3, 20, 21], "inconclusive", [3, 20, 21]),
        (4, [0, 1], "inconclusive", [0, 1, 2, 3]),
    ],
)
def test_only_a_small_minority_is_blamed(units, bad, status, named):
    result = Voters(units, bad).run("special")
    assert (result.status, result.voted) == (status, True)
    assert result.bad_units == tuple(f"cpu{unit}" for unit in named)


def test_a_nested_check_keeps_its_dissenters():
    outer = Trial("sustained", Workspace(Voters(8, [1, 5]).runtime), probe_request("unused"), print)
    outer.nested("special")
    result = outer.result()
    assert (result.status, result.bad_units, result.voted) == ("inconclusive", ("cpu1", "cpu5"), True)


def test_three_units_hold_no_vote():
    voters = Voters(units=3, bad=[1])
    assert (voters.run("fp32").status, voters.votes()) == ("pass", [])


def test_a_wrong_answer_can_be_injected_into_a_vote():
    request = probe_request("unused", injection=wrong_answer("half", "cpu3"))
    half = Trial("half", Workspace(Voters().runtime), request, print)
    vote(half, {"vote": ballot("unit_half_vote", 64, 1, threads=512)})
    assert (half.result().status, half.result().bad_units) == ("wrong_answer", ("cpu3",))


def test_a_level_does_its_rounds_in_launches_with_new_seeds(monkeypatch):
    monkeypatch.setitem(trial.DEPTHS, "standard", Depth(effort=20, seconds=1000))
    quick, standard = Voters(), Voters()
    quick.run("atomics")
    standard.run("atomics", level="standard")
    rounds, seeds = zip(*standard.votes(), strict=True)
    assert sum(rounds) == 20 * quick.votes()[0][0]
    assert len(set(seeds)) == len(seeds) > 1


def test_a_seed_replays_a_long_vote(monkeypatch):
    monkeypatch.setitem(trial.DEPTHS, "standard", Depth(effort=20, seconds=1000))

    def votes(seed, seconds_a_launch):
        voters = Voters()
        voters.runtime.elapsed_seconds = lambda start, end: seconds_a_launch
        voters.run("atomics", level="standard", seed=seed)
        return voters.votes()

    assert votes(1, 0.001) == votes(1, 0.002) != votes(2, 0.001)
    assert {rounds for rounds, _ in votes(1, 0.05)} == {3}, "a slow device's launches do not grow"


def test_a_slow_device_stops_when_the_time_is_up(monkeypatch):
    monkeypatch.setitem(trial.DEPTHS, "deep", Depth(effort=10**9, seconds=0.1))
    assert Voters().run("atomics", level="deep").status == "pass"


def test_a_hunt_goes_on_with_new_operands_until_a_rare_defect_strikes(monkeypatch):
    monkeypatch.setattr(suite, "_CPU_HUNT_SECONDS", 50)
    voters = Voters()
    launch = voters.runtime.launch

    def fail_in_the_tenth_vote(*arguments, **more):
        voters.plan.bad_units = 0b10 * (len(voters.votes()) >= 9)
        launch(*arguments, **more)

    voters.runtime.launch = fail_in_the_tenth_vote
    result = voters.run("atomics", hunt="atomics")
    assert (result.status, result.bad_units, result.voted) == ("wrong_answer", ("cpu1",), True)
    assert len({seed for _, seed in voters.votes()}) == len(voters.votes()) <= 10


def test_a_nested_checks_finding_says_which_check_it_is_from():
    runtime = Voters().runtime
    launch = runtime.launch
    runtime.launch = lambda kernel, *rest, **more: (
        kernel == "atomics_contend" or launch(kernel, *rest, **more)
    )
    outer = Trial("sustained", Workspace(runtime), probe_request("unused"), print)
    outer.nested("atomics")
    assert {each.detail for each in outer.result().mismatches} == {"atomics: sum between units"}
