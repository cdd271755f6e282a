"""The one life of a finding: it is raised, waits for its cure, waits for proof, and ends.

When the last cause of a finding that failed the GPU is cured, `awaiting_proof` takes its place, and lasts
until a probe passes that is as hard as what failed. Each function gives the card as it is afterwards.
"""

from collections.abc import Collection, Iterable, Mapping

from msgspec.structs import replace

from hip_exporter.health.cures import Signs, cured_at
from hip_exporter.health.record import Card, Cause, Episode, Moment, Proof, hardest, joined, owed_by_all
from hip_exporter.health.rules import RULES, standing
from hip_exporter.model.probe import ProbeResult
from hip_exporter.probing.repeats import Attempt, attempt_of

AWAITING_PROOF = standing.AWAITING_PROOF.name
REPLACED = "It replaces a card that had failed by {rule}, and has passed no probe yet."
_CURED = "It had failed by {rule}, and has passed no probe since its cure."
_MOST_SENTENCES = 4


def new_episode(rule: str, causes: Mapping[str, Cause], unix: float, partition: int | None = None) -> Episode:
    return Episode(RULES[rule].finding(rule, message_of(causes), unix, partition), unix, causes)


def with_causes(episode: Episode, causes: Mapping[str, Cause]) -> Episode:
    return replace(episode, finding=replace(episode.finding, message=message_of(causes)), causes=causes)


def message_of(causes: Mapping[str, Cause]) -> str:
    sentences = list(dict.fromkeys(cause.told for cause in causes.values()))
    rest = len(sentences) - _MOST_SENTENCES
    return " ".join(sentences[:_MOST_SENTENCES]) + (f" There are {rest} more like these." if rest > 0 else "")


def raised(card: Card, episode: Episode, now: Moment) -> Card:
    """A finding that is open already keeps its start and its first evidence."""
    held = card.episode(*episode.key)
    if held is None:
        return card.with_episode(episode)
    both = joined(held, episode, now)
    return card.with_episode(
        both if both.causes.keys() == held.causes.keys() else with_causes(both, both.causes)
    )


def after_signs(card: Card, signs: Signs) -> Card:
    """Drop each cause that has had its cure, and end each finding that has none left."""
    # That one goes first, since the others may add to it.
    for episode in sorted(card.episodes, key=lambda one: one.finding.rule != AWAITING_PROOF):
        cured = {subject: cured_at(card, episode, subject, signs) for subject in episode.causes}
        left = {subject: cause for subject, cause in episode.causes.items() if cured[subject] is None}
        if not left:
            last = max(filter(None, cured.values()), key=lambda at: at.seconds, default=signs.now)
            card = _cured(card, episode, last, last if last is signs.gone_at else signs.now, signs.now_unix)
        elif len(left) < len(cured):
            card = card.with_episode(with_causes(episode, left))
    return card


def without_cause(card: Card, episodes: Iterable[Episode], now: Moment, now_unix: float) -> Card:
    """Cure findings in a way that no rule can see, as when a card leaves its slot."""
    for episode in episodes:
        card = _cured(card, episode, now, now, now_unix)
    return card


def _cured(card: Card, episode: Episode, at: Moment, now: Moment, now_unix: float) -> Card:
    """Any probe of a new boot is after a reboot. Other cures are dated loosely, so their proof starts now."""
    if episode.finding.rule == AWAITING_PROOF:
        return card.without(episode)
    is_reboot = at == Moment(now.boot)
    unix = max(
        now_unix - (0 if is_reboot else max(now.seconds - at.seconds, 0)), episode.finding.started_unix
    )
    card = card.ending(lambda one: one.key == episode.key, unix)
    is_proved = not episode.proofs and all(cause.cure == "pass" for cause in episode.causes.values())
    if is_proved or not episode.has_failed:
        return card
    return owing_proof(card, episode, at if is_reboot else now, now, unix)


def owing_proof(card: Card, cured: Episode, at: Moment, now: Moment, unix: float, told: str = _CURED) -> Card:
    """Keep a GPU out of service until it passes what failed, or a quick probe of each of its partitions."""
    rules = list(cured.causes) if cured.finding.rule == AWAITING_PROOF else [cured.finding.rule]
    causes = {rule: Cause(told.format(rule=rule), "pass", at) for rule in rules}
    proofs = cured.proofs or [Proof(Attempt("quick"), at, one.index) for one in card.identity.partitions]
    episode = new_episode(AWAITING_PROOF, causes, unix)
    episode = replace(
        episode,
        finding=replace(episode.finding, software_is_new=cured.finding.software_is_new),
        proofs=hardest((replace(proof, since=at) for proof in proofs), now),
        software=cured.software,
    )
    return raised(card, episode, now)


def after_pass(card: Card, passed: ProbeResult, began: Moment, now: Moment) -> Card:
    """Strike out the proofs that this probe gives. `after_signs` then ends what waited for them."""
    left_out = {check.name for check in passed.checks if check.status != "pass"}

    def is_given(proof: Proof) -> bool:
        return (
            proof.partition == passed.partition
            and began.is_after(proof.since, now)
            and attempt_of(passed).is_as_hard_as(proof.attempt)
            and proof.check not in left_out
        )

    for episode in _ended_by_a_pass(card):
        owed = _owed_now(episode, card, now)
        card = card.with_episode(replace(episode, proofs=tuple(one for one in owed if not is_given(one))))
    return card


def with_readings_for_proof(card: Card, why: str) -> Card:
    """Where no probe can ever run, a GPU that has had its cure must not stay out for good."""
    awaiting = card.episode(AWAITING_PROOF)
    return replace(card.without(awaiting), unproved_because=why) if awaiting else card


def with_easiest_proof(card: Card, now: Moment) -> Card:
    """A person may let a quick probe do, as when the harder one can no longer be run."""
    if awaiting := card.episode(AWAITING_PROOF):
        proofs = (Proof(Attempt("quick"), proof.since, proof.partition) for proof in awaiting.proofs)
        return card.with_episode(replace(awaiting, proofs=hardest(proofs, now)))
    return card


def proofs_owed(card: Card, partitions: Collection[int | None], rules: Collection[str]) -> list[Attempt]:
    """The fewest probes of these partitions that would end the findings of these rules."""
    owed = (
        replace(proof, partition=None, since=Moment())
        for episode in _ended_by_a_pass(card)
        for proof in _owed_now(episode, card, Moment())
        if episode.finding.rule in rules and proof.partition in partitions
    )
    return [proof.attempt for proof in hardest(owed, Moment())]


def _ended_by_a_pass(card: Card) -> list[Episode]:
    return [one for one in card.episodes if any(cause.cure == "pass" for cause in one.causes.values())]


def _owed_now(episode: Episode, card: Card, now: Moment) -> tuple[Proof, ...]:
    """A late result may be of a partition that has gone. Each of the present ones takes its place."""
    present = {one.index for one in card.identity.partitions}
    is_stale = any(proof.partition not in present for proof in episode.proofs)
    return owed_by_all(episode.proofs, card, now) if is_stale else episode.proofs
