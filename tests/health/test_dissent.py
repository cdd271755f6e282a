"""A sicker card never gets a milder verdict: from the units' answers, through the vote, to the finding."""

import itertools
from types import SimpleNamespace

import pytest

from hip_exporter.checks.harness.judge import judge
from hip_exporter.checks.harness.trial import Trial
from hip_exporter.config.settings import ProbeSettings
from hip_exporter.model.probe import Coverage, Finished, Turn
from hip_exporter.probing.outcome import conclude
from hip_exporter.supervisor import Ending
from rigs.engine import HOUR, A, B, Bench
from rigs.probe_worker import probe_request

SOUND = ()
SEEDS = itertools.count(1)


def probe(bench, *runs, slot=A, units=132, alike=False, turn=None):
    """Each run is the units that answer wrongly, in the probe that the schedule asks for."""
    names = [f"sm{unit}" for unit in range(units)]
    for bad in runs:
        bench.clock.now += 0.01
        gpu = bench.node.gpus[slot]
        attempt = gpu.targets[None].next_attempt(ProbeSettings(), "quick", bench.clock.now)
        seed = (attempt and attempt.seed) or next(SEEDS)
        request = probe_request("unused", "nvidia", slot, seed=seed, turn=turn)
        answers = {}
        for unit, name in enumerate(names):
            word = 0 if unit not in bad else 1 if alike else 1 + unit
            answers.setdefault(word.to_bytes(8, "little"), []).append(name)
        trial = Trial("fp32", SimpleNamespace(runtime=None), request, None)
        judge(trial, answers, bytes(8), 0, "vote")
        reports = [trial.result(), Coverage(tuple(names), units), Finished("complete")]
        gpu.record_probe(conclude(request, reports, Ending(0, None, ""), bench.clock.unix()), {})
        bench.node.judge(bench.settings)
    return bench


@pytest.mark.parametrize("alike", [False, True])
@pytest.mark.parametrize(
    ("count", "units"), [(1, 132), (8, 132), (9, 132), (38, 304), (66, 132), (100, 132), (131, 132)]
)
def test_any_number_of_dissenters_degrade_a_card_once_and_fail_it_twice(count, units, alike):
    bad, card = range(count), {"units": units, "alike": alike}
    once = probe(Bench(), SOUND, bad, SOUND, SOUND, **card)
    assert (once.verdict(), once.rules()) == ("degraded", ["mismatch"])
    twice = probe(Bench(), SOUND, bad, bad, SOUND, **card)
    assert (twice.verdict(), twice.rules()) == ("failed", ["wrong_answer"])


@pytest.mark.parametrize("turn", [None, Turn(300, 0.15)])
@pytest.mark.parametrize("count", [8, 9])
def test_dissent_is_repeated_at_once_with_its_seed(count, turn):
    bench = probe(Bench(), SOUND, range(count), turn=turn)
    target = bench.node.gpus[A].targets[None]
    assert target.next_attempt(ProbeSettings(), "standard", bench.clock.now).seed == target.status.last.seed
    assert (target.has_just_been_wrong, target.attempt_in_turn().seed) == (True, target.status.last.seed)


def test_the_suspects_are_remembered_through_passes_and_a_reboot():
    bench = probe(Bench(), SOUND, range(9), SOUND)
    bench.restart(reboot=True)
    probe(bench.cycle(seconds=5 * HOUR), SOUND, range(9))
    assert (bench.verdict(), len(bench.finding().units)) == ("failed", 9)


@pytest.mark.parametrize(("pairs", "verdict"), [(1, "degraded"), (2, "failed"), (30, "failed")])
def test_wrong_votes_that_alternate_between_two_units_add_up(pairs, verdict):
    assert probe(Bench(), SOUND, *[[3], [7]] * pairs, SOUND).verdict() == verdict


def test_another_group_each_time_fails_no_card():
    groups = [range(first, first + 9) for first in range(0, 120, 9)]
    assert probe(Bench(), SOUND, *groups).verdict() == "degraded"


@pytest.mark.parametrize("runs", [[range(9)] * 2, [[3], [7]] * 30], ids=["nine", "alternating"])
@pytest.mark.parametrize(
    ("sibling", "verdict"),
    [({}, "failed"), ({"model": "A100"}, "unknown"), ({"driver_version": "570"}, "unknown")],
)
def test_dissent_counts_only_once_this_software_has_passed_on_a_like_card(runs, sibling, verdict):
    bench = Bench(2)
    bench.identities = {"card-0": {"driver_version": "580"}, "card-1": {"driver_version": "580", **sibling}}
    assert probe(bench.cycle(), *runs).verdict() == "unknown"
    assert probe(bench, SOUND, slot=B).cycle().verdict() == verdict


def test_a_pass_under_an_older_driver_does_not_count():
    bench = Bench()
    bench.identities["card-0"] = {"driver_version": "570"}
    probe(bench.cycle(), SOUND).identities["card-0"] = {"driver_version": "580"}
    assert probe(bench.cycle(), range(9), range(9)).verdict() == "unknown"
