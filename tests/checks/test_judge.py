"""Who is blamed, for each way in which blocks can disagree."""

from array import array
from types import SimpleNamespace

import pytest

from hip_exporter.checks.harness.judge import POISON, judge
from hip_exporter.checks.harness.trial import THREADS, Trial
from rigs.probe_worker import probe_request


def answer(known, agreed=0):
    return array("Q", [known << 32 | agreed] * THREADS).tobytes()


RIGHT, WRONG, UNWRITTEN = answer(1, 7), answer(2, 7), POISON * 8 * THREADS
DISSENT = answer(1, 8)


def judged(answers, minority_only=False, untried=False):
    trial = Trial("matrix", SimpleNamespace(runtime=None), probe_request("unused"), print)
    givers = {
        each: [None if unit == "?" else f"sm{unit}" for unit in units] for each, units in answers.items()
    }
    judge(trial, givers, answer(1), 0xFFFFFFFF << 32, "fp16", minority_only, untried)
    return trial.result()


@pytest.mark.parametrize(
    ("answers", "status", "blamed"),
    [
        ({RIGHT: "0123"}, "pass", ""),
        ({RIGHT: "012", WRONG: "3"}, "wrong_answer", "3"),
        ({RIGHT: "0", WRONG: "123"}, "wrong_answer", "123"),
        ({RIGHT: "0123", WRONG: "2"}, "wrong_answer", "2"),
        ({RIGHT: "012", WRONG: "?"}, "wrong_answer", ""),
        ({RIGHT: "012", UNWRITTEN: "?"}, "wrong_answer", ""),
        ({UNWRITTEN: "????"}, "wrong_answer", ""),
        ({WRONG: "0123"}, "inconclusive", ""),
        ({WRONG: "0000"}, "inconclusive", ""),
        ({WRONG: "012", answer(3): "3"}, "wrong_answer", "3"),
        ({WRONG: "01", answer(3): "23"}, "wrong_answer", "0123"),
        ({RIGHT: "012", DISSENT: "3"}, "wrong_answer", "3"),
        ({RIGHT: "01", DISSENT: "23"}, "inconclusive", "0123"),
        ({answer(1, unit): str(unit) for unit in range(4)}, "inconclusive", "0123"),
        ({RIGHT: "012", DISSENT: "34", answer(1, 9): "56"}, "inconclusive", "3456"),
        ({RIGHT: "0", DISSENT: "1", WRONG: "2"}, "wrong_answer", "2"),
    ],
)
def test_verdicts(answers, status, blamed):
    result = judged(answers)
    assert (result.status, result.bad_units) == (status, tuple(f"sm{unit}" for unit in blamed))
    assert bool(result.mismatches) == (status != "pass")
    assert all(each.expected != each.actual for each in result.mismatches)


@pytest.mark.parametrize(
    ("answers", "minority_only", "status", "voted"),
    [
        ({RIGHT: "012", DISSENT: "3"}, False, "wrong_answer", True),
        ({RIGHT: "012", WRONG: "3"}, False, "wrong_answer", False),
        ({RIGHT: "0123", WRONG: "4", DISSENT: "5"}, False, "wrong_answer", False),
        ({RIGHT: "001", DISSENT: "2"}, False, "inconclusive", True),
        ({RIGHT: "01234", DISSENT: "56"}, False, "inconclusive", True),
        ({RIGHT: "0123", DISSENT: "?"}, False, "inconclusive", True),
        ({RIGHT: "01234567", DISSENT: "8??"}, False, "inconclusive", True),
        ({RIGHT: "0", WRONG: "1"}, True, "wrong_answer", False),
        ({RIGHT: "01234", WRONG: "56"}, True, "inconclusive", False),
        ({WRONG: "01", answer(3): "23"}, True, "inconclusive", False),
        ({UNWRITTEN: "????"}, True, "wrong_answer", False),
    ],
)
def test_a_vote_needs_four_units_and_blames_few(answers, minority_only, status, voted):
    result = judged(answers, minority_only)
    assert (result.status, result.voted) == (status, voted)


@pytest.mark.parametrize(
    ("units", "bad", "wrong", "status", "voted"),
    [
        (132, range(8), DISSENT, "wrong_answer", True),
        (132, range(9), DISSENT, "inconclusive", True),
        (304, range(38, 76), WRONG, "inconclusive", False),
    ],
    ids=["eight SMs", "nine SMs", "one die's L2"],
)
def test_every_dissenter_is_named_however_many(units, bad, wrong, status, voted):
    result = judged(
        {RIGHT: [unit for unit in range(units) if unit not in bad], wrong: bad}, minority_only=True
    )
    assert (result.status, result.voted) == (status, voted)
    assert result.bad_units == tuple(f"sm{unit}" for unit in bad)


@pytest.mark.parametrize(
    ("answers", "named", "voted"),
    [
        ({RIGHT: "012", DISSENT: "3"}, ("sm3",), True),
        ({RIGHT: "012", WRONG: "3"}, ("sm3",), False),
        ({WRONG: "0123"}, (), False),
        ({UNWRITTEN: "????"}, (), False),
    ],
)
def test_an_untried_kernel_blames_nobody(answers, named, voted):
    result = judged(answers, untried=True)
    assert (result.status, result.bad_units, result.voted) == ("inconclusive", named, voted)
    assert result.mismatches[0].detail.startswith("fp16, ")
    assert judged({RIGHT: "0123"}, untried=True).status == "pass"
