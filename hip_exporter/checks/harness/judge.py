"""Decides who is wrong, given what each block answered to the same question."""

from array import array
from collections.abc import Iterable, Mapping, Sequence

from hip_exporter.checks.harness.trial import Trial, wrong_word
from hip_exporter.checks.harness.units import in_order
from hip_exporter.model.probe import Mismatch

POISON = b"\xa5"
LEAST_VOTERS = 4
_VOTERS_PER_DISSENTER = 16

# Each distinct answer, and the unit of each block that gave it: None where that is not known.
Answers = Mapping[bytes, Sequence[str | None]]


def judge(
    trial: Trial,
    answers: Answers,
    expected: bytes,
    known_bits: int,
    variant: str,
    minority_only: bool = False,
    untried: bool = False,
) -> None:
    """Record on the trial which answers are wrong. `expected` holds the `known_bits` of each word.

    An answer that contradicts the known bits is wrong, unless most blocks give that same answer. In the other
    bits the units vote, and a vote blames only a small minority: a race or an uninitialised read of ours
    scatters over many units. `minority_only` asks for that caution in the known bits too. An `untried`
    kernel has run on no real card, so it blames nobody.

    What cannot be blamed is doubted, with the units that dissented. If a repeat names them again, the parent
    has a case against them.
    """
    case = _Case(trial, answers, variant, untried)
    mask = int.from_bytes(known_bits.to_bytes(8, "little") * (len(expected) // 8), "little")
    wanted = int.from_bytes(expected, "little")
    written = [answer for answer in answers if not _is_unwritten(answer)]
    right = [answer for answer in written if int.from_bytes(answer, "little") & mask == wanted]

    if right:
        wrong, agreed = [answer for answer in answers if answer not in right], case.majority(right)
        if minority_only and wrong and not case.are_few(wrong):
            case.doubt(expected, wrong, "wrong on many units", known_bits)
        elif agreed:
            case.blame(wrong, agreed)
        else:
            case.blame(wrong, expected, known_bits)
        case.hold_vote(right)
    elif common := case.majority(written):
        # No unit is named: a mistake in the reference would name them all again at each repeat of its seed.
        trial.doubt(case.mismatch(expected, common, "alike on every unit", known_bits))
        case.blame([answer for answer in answers if answer not in written], common)
        case.hold_vote(written)
    elif minority_only and written and not case.are_few(written):
        case.doubt(expected, written, "wrong on many units", known_bits)
    else:
        case.blame(list(answers), expected, known_bits or ~0)


def _is_unwritten(answer: bytes) -> bool:
    return not answer.lstrip(POISON)


def _differences(expected: bytes, actual: bytes, bits: int) -> list[tuple[int, int, int]]:
    """Give the thread, the expected word and the actual one, wherever they differ in these bits."""
    words = enumerate(zip(array("Q", expected), array("Q", actual), strict=True))
    return [(thread, wanted, got & bits) for thread, (wanted, got) in words if wanted != (got & bits)]


class _Case:
    """The answers to one job, and the ways to rule on them."""

    def __init__(self, trial: Trial, answers: Answers, variant: str, untried: bool) -> None:
        self._trial = trial
        self._untried = untried
        self._answers = answers
        self._variant = variant

    def majority(self, candidates: Sequence[bytes]) -> bytes | None:
        blocks = sum(len(self._answers[answer]) for answer in candidates)
        return next((answer for answer in candidates if 2 * len(self._answers[answer]) > blocks), None)

    def are_few(self, dissent: Sequence[bytes]) -> bool:
        """Say whether these answers come from a small minority of units, at least one of which is known."""
        most = max(1, len(self._units(self._answers)) // _VOTERS_PER_DISSENTER)
        unplaced = sum(self._answers[answer].count(None) for answer in dissent)
        return 0 < len(self._units(dissent)) <= most and unplaced <= most

    def hold_vote(self, candidates: Sequence[bytes]) -> None:
        if len(candidates) == 1:
            return
        agreed, *dissent = sorted(candidates, key=lambda answer: -len(self._answers[answer]))
        if self.majority(candidates) is None:
            is_tied = len(self._answers[agreed]) == len(self._answers[dissent[0]])
            self.doubt(agreed, [*dissent, agreed] if is_tied else dissent, "no majority of units", voted=True)
        elif len(self._units(candidates)) < LEAST_VOTERS:
            self.doubt(agreed, dissent, "too few units to vote", voted=True)
        elif not self.are_few(dissent):
            self.doubt(agreed, dissent, "dissent on many units", voted=True)
        else:
            self.blame(dissent, agreed, voted=True)

    def mismatch(self, expected: bytes, actual: bytes, why: str, bits: int) -> Mismatch:
        thread, wanted, got = _differences(expected, actual, bits or ~0)[0]
        return wrong_word(wanted, got, f"{self._variant}, {why}, thread {thread}")

    def doubt(
        self, expected: bytes, dissent: Sequence[bytes], why: str, bits: int = ~0, voted: bool = False
    ) -> None:
        self._trial.doubt(self.mismatch(expected, dissent[0], why, bits), self._units(dissent), voted=voted)

    def blame(self, wrong: Sequence[bytes], expected: bytes, bits: int = ~0, voted: bool = False) -> None:
        if wrong and self._untried:
            self.doubt(expected, wrong, "untried on this kind of card", bits, voted)
            return
        for answer in wrong:
            differences = _differences(expected, answer, bits or ~0)
            thread, wanted, got = differences[0]
            detail = f"{self._variant}, {'never written' if _is_unwritten(answer) else f'thread {thread}'}"
            units = in_order(self._units([answer]))
            mismatches = [wrong_word(wanted, got, detail, unit=unit) for unit in units or (None,)]
            self._trial.fail(mismatches, len(differences) * len(self._answers[answer]), units, voted=voted)

    def _units(self, answers: Iterable[bytes]) -> set[str]:
        return {unit for answer in answers for unit in self._answers[answer] if unit is not None}
