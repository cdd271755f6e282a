"""Turns probes into findings that outlast them. Each function gives the card as it is afterwards.

A wrong answer makes suspects of the units that gave it, and the same suspects a second time fail the GPU.
Dissent that is wide or scattered could be our own bug, so its suspects wait in `inconclusive`, and count only
once that check has passed on a like card.
"""

import itertools
import math
from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from hip_exporter.health import life, software
from hip_exporter.health.record import MOST_SUSPECTS, Card, Cause, Episode, Moment, Proof, Suspect, hardest
from hip_exporter.health.rules import RULES
from hip_exporter.model.checks import CHECK_NAMES
from hip_exporter.model.health import Document
from hip_exporter.model.probe import CheckResult, ProbeResult
from hip_exporter.probing.repeats import (
    Attempt,
    Case,
    attempt_of,
    dissenting_checks,
    has_failed,
    meanings,
    wrong_checks,
)

_UNRESPONSIVE_TIMEOUTS = 3  # ours
_FEW_UNITS = 8  # two larger groups can share a unit by chance
_DISSENT = "dissent"
_SCATTERED = "Two probes in a row blamed different units, and this check has yet to pass on a like GPU."


class Run(Struct, frozen=True):
    """The newest result of a case, and what is needed to file it."""

    result: ProbeResult
    evidence: Document  # of the whole case
    began: Moment
    now: Moment
    suspects_since_unix: float  # older ones are forgotten


def after_probe(card: Card, case: Case, run: Run) -> Card:
    result = run.result
    if result.outcome == "pass":
        card = _after_pass(card, run)
    elif has_failed(result):
        card = _hardened(card, run)
    card = _with_repeat_in_evidence(card, case, run.evidence)
    for meaning in meanings(case):
        match meaning:
            case "mismatch":
                sighting = _episode(card, "mismatch", run, f"{result.message} It has not been seen twice.")
                sighting = _blaming(sighting, _suspects(result))
                card = _weigh(card, sighting, result.message, run.now, run.suspects_since_unix)
            case "wrong_answer":
                told = f"{case.first.message} It happened again in a new process."
                episode = _episode(card, "wrong_answer", replace(run, result=case.first), told)
                card = _confirm(card, _blaming(episode, _suspects(case.first) + _suspects(result)), run.now)
            case "scattered":
                card = _acquit(card, case.first)
                for one in (case.first, result):
                    card = _doubt(card, replace(run, result=one), wrong_checks(one), _SCATTERED)
            case "dissent":
                card = _doubt(card, run, dissenting_checks(result), result.message)
            case "inconclusive":
                card = life.raised(card, _episode(card, meaning, run, result.message), run.now)
            case "hang" | "crash":
                told = f"{result.message} Two probes of this level failed in a row."
                card = life.raised(card, _episode(card, meaning, run, told), run.now)
    return card


def after_stuck_probe(card: Card, run: Run) -> Card:
    """Nothing can repeat a probe that will not die, so that stands in for the repeat."""
    told = f"{run.result.message} Its process could not be killed."
    return life.raised(card, _episode(card, "hang", run, told), run.now)


def after_timeouts_beside_tenant(card: Card, count: int, run: Run) -> Card:
    """A tenant's long kernel can hold up one probe, but hardly several that are minutes apart."""
    if count < _UNRESPONSIVE_TIMEOUTS:
        return card
    told = f"{count} probes in a row timed out beside a tenant, so the GPU may have hung under its job."
    proof = Proof(Attempt("quick"), run.began, run.result.partition)
    return life.raised(card, replace(_episode(card, "unresponsive", run, told), proofs=(proof,)), run.now)


def after_trials(card: Card, node: Sequence[Card], now: Moment, suspects_since_unix: float) -> Card:
    """Let the suspects that wait in `inconclusive` count, once their checks have passed on a like card."""
    for doubt in card.episodes:
        if _DISSENT not in doubt.causes or not software.has_been_tried(doubt, card, node):
            continue
        others = {subject: cause for subject, cause in doubt.causes.items() if subject != _DISSENT}
        rest = replace(_blaming(life.with_causes(doubt, others), ()), untried=frozenset())
        card = card.with_episode(rest) if others else card.without(doubt)
        for unix, group in itertools.groupby(doubt.suspects, key=lambda suspect: suspect.seen_unix):
            suspects = tuple(group)
            what = f"In the {suspects[0].check} check, {_name_units(suspects)} disagreed with the others."
            causes = {
                "probe": Cause(f"{what} It has not been seen twice.", "time", doubt.causes[_DISSENT].at)
            }
            finding = life.new_episode("mismatch", causes, unix, doubt.finding.partition).finding
            proofs = doubt.proofs or (Proof(Attempt("quick"), now, doubt.finding.partition),)
            sighting = Episode(
                finding, unix, causes, proofs, software=doubt.software, evidence=doubt.evidence
            )
            card = _weigh(card, _blaming(sighting, suspects), what, now, suspects_since_unix)
    return card


def suspect_check(card: Card, partition: int | None) -> str | None:
    """The check whose wrong answer has not been seen again, and is worth a hunt."""
    mismatch = card.episode("mismatch", partition)
    return mismatch.suspects[-1].check if mismatch and mismatch.suspects else None


def last_failed_unix(card: Card) -> dict[str, float]:
    """Give, for each rule of probes that the card is failing, when one last showed it on any partition."""
    episodes = sorted(card.episodes, key=lambda episode: episode.last_seen_unix)
    rules = {name for name, rule in RULES.items() if rule.of_probe}
    return {one.finding.rule: one.last_seen_unix for one in episodes if one.finding.rule in rules}


def _episode(card: Card, rule: str, run: Run, told: str, subject: str = "probe") -> Episode:
    result, causes = run.result, {subject: Cause(told, RULES[rule].cure, run.began)}
    episode = life.new_episode(rule, causes, result.finished_unix, result.partition)
    return replace(
        episode,
        finding=replace(episode.finding, software_is_new=True),  # until the node's passes have been seen
        proofs=(_proof(run),),
        software=software.software_of(card, result),
        evidence=run.evidence,
    )


def _proof(run: Run) -> Proof:
    result = run.result
    wrong = [check.name for check in result.checks if check.status in ("wrong_answer", "inconclusive")]
    check = next((name for name in (*wrong, result.stage) if name in CHECK_NAMES), None)
    return Proof(attempt_of(result), run.began, result.partition, check)


def _after_pass(card: Card, run: Run) -> Card:
    card = life.after_pass(software.after_pass(card, run.result), run.result, run.began, run.now)
    checks = run.result.checks
    slow = {unit: (check.name, ratio) for check in checks for unit, ratio in check.slow_units.items()}
    if not slow:
        return card
    unit = max(slow, key=lambda unit: slow[unit][1])
    told = f"In the {slow[unit][0]} check, {unit} took {slow[unit][1]:.1f} times as long as the other units."
    episode = _episode(card, "slow_unit", run, told)
    episode = replace(episode, finding=replace(episode.finding, units=tuple(slow)))
    return life.raised(card, episode, run.now)


def _hardened(card: Card, failure: Run) -> Card:
    """Once a failed GPU has failed a harder probe too, an easier pass no longer proves it."""
    for rule in ("hang", "crash", "wrong_answer"):
        if episode := card.episode(rule, failure.result.partition):
            proofs = hardest([*episode.proofs, _proof(failure)], failure.now)
            card = card.with_episode(replace(episode, proofs=proofs))
    return card


def _with_repeat_in_evidence(card: Card, case: Case, evidence: Document) -> Card:
    for rule in ("mismatch", "inconclusive"):
        episode = card.episode(rule, case.first.partition)
        if case.repeat and episode and episode.finding.started_unix == case.first.finished_unix:
            card = card.with_episode(replace(episode, evidence=evidence))
    return card


def _suspects(result: ProbeResult, checks: Iterable[CheckResult] | None = None) -> tuple[Suspect, ...]:
    return tuple(
        Suspect(check.name, unit, result.finished_unix)
        for check in (wrong_checks(result) if checks is None else checks)
        for unit in check.bad_units or (None,)
    )


def _blaming(episode: Episode, suspects: Sequence[Suspect]) -> Episode:
    units = tuple(dict.fromkeys(suspect.unit for suspect in suspects if suspect.unit))
    finding = replace(episode.finding, units=units)
    return replace(episode, finding=finding, suspects=tuple(suspects[-MOST_SUSPECTS:]))


def _name_units(suspects: Sequence[Suspect]) -> str:
    units = list(dict.fromkeys(suspect.unit for suspect in suspects))
    return f"{units[0]} and {len(units) - 1} more units" if units[1:] else str(units[0])


def _doubt(card: Card, run: Run, checks: Sequence[CheckResult], told: str) -> Card:
    episode = _blaming(_episode(card, "inconclusive", run, told, _DISSENT), _suspects(run.result, checks))
    held = card.episode(*episode.key)
    if held and held.software != episode.software:
        card = card.without(held)  # a pass of this software says nothing of what another saw
    return life.raised(card, replace(episode, untried=frozenset(software.names_of(checks))), run.now)


def _weigh(card: Card, sighting: Episode, what: str, now: Moment, since_unix: float) -> Card:
    """Real faults recur hours apart, so a second wrong answer from the same place is proof."""
    partition = sighting.finding.partition
    if card.episode("wrong_answer", partition):
        return card
    awaiting = card.episode(life.AWAITING_PROOF)
    is_on_trial = awaiting and "wrong_answer" in awaiting.causes  # however long its repair has taken
    if again := _seen_before(card, sighting, -math.inf if is_on_trial else since_unix):
        told = f"{what} An earlier probe got a wrong answer from the same place."
        causes = {"probe": Cause(told, "person", sighting.causes["probe"].at)}
        finding = life.new_episode("wrong_answer", causes, sighting.last_seen_unix, partition).finding
        finding = replace(finding, software_is_new=sighting.finding.software_is_new)
        return _confirm(card, _blaming(replace(sighting, finding=finding, causes=causes), again), now)
    if earlier := card.episode("mismatch", partition):
        recent = [suspect for suspect in earlier.suspects if suspect.seen_unix >= since_unix]
        card = card.with_episode(_blaming(earlier, recent))
    return life.raised(card, sighting, now)


def _seen_before(card: Card, sighting: Episode, since_unix: float) -> list[Suspect]:
    """Those of its suspects that an earlier probe named too, whether or not that finding was cleared."""
    earlier: dict[float, set[str]] = {}
    for episode in (*card.history, *card.episodes):
        if episode.finding.partition == sighting.finding.partition and _DISSENT not in episode.causes:
            for suspect in episode.suspects:
                earlier.setdefault(suspect.seen_unix, set()).add(suspect.unit or suspect.check)
    places = {suspect.unit or suspect.check for suspect in sighting.suspects}
    for unix, group in earlier.items():
        shared, smaller = group & places, min(len(group), len(places))
        if unix >= since_unix and shared and (smaller <= _FEW_UNITS or 2 * len(shared) >= smaller):
            return [suspect for suspect in sighting.suspects if (suspect.unit or suspect.check) in shared]
    return []


def _confirm(card: Card, wrong_answer: Episode, now: Moment) -> Card:
    """It takes over from the mismatch, whose own evidence is kept if it is older."""
    if mismatch := card.episode("mismatch", wrong_answer.finding.partition):
        wrong_answer = replace(wrong_answer, proofs=hardest([*mismatch.proofs, *wrong_answer.proofs], now))
        if mismatch.finding.started_unix == wrong_answer.finding.started_unix:
            card = card.without(mismatch)
        else:
            card = card.ending(lambda one: one.key == mismatch.key, wrong_answer.last_seen_unix)
    return life.raised(card, wrong_answer, now)


def _acquit(card: Card, result: ProbeResult) -> Card:
    """Take back the blame that one result laid."""
    mismatch = card.episode("mismatch", result.partition)
    if mismatch is None:
        return card
    others = [suspect for suspect in mismatch.suspects if suspect.seen_unix != result.finished_unix]
    return card.with_episode(_blaming(mismatch, others)) if others else card.without(mismatch)
