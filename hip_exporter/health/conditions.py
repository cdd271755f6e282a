"""Runs the rules that have a test. Their findings last as long as their cause, and end only on evidence."""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from hip_exporter.config.settings import Settings
from hip_exporter.health import life
from hip_exporter.health.record import Card, Cause, Episode
from hip_exporter.health.rules import RULES
from hip_exporter.health.rules.rule import Answers, Observation
from hip_exporter.health.samples import FRESH_FOR_INTERVALS

_TESTS = {name: rule.test for name, rule in RULES.items() if rule.test}


class _Pending(Struct, frozen=True):
    """A cause that has not yet lasted long enough to be a finding."""

    started_unix: float
    since: float
    last_held: float
    causes: Mapping[str, str]


class Conditions:
    """Follows the conditions of one GPU from one look to the next.

    With `waits` off, a cause that needs time to become a finding needs only to be seen at two looks.
    """

    def __init__(self, *, waits: bool) -> None:
        self.kept: set[str] = set()  # rules with a finding that the last look could not confirm
        self.gone: set[tuple[str, str]] = set()  # rules and subjects that it found to hold no longer
        self.waits = waits
        self._pending: dict[str, _Pending] = {}
        self._work_when_held: dict[str, float] = {}

    @property
    def has_pending(self) -> bool:
        return bool(self._pending)

    def work_since(self, rule: str, work_seconds: float) -> float:
        """Of the GPU's seconds of work, those since a rule last held."""
        return work_seconds - self._work_when_held.get(rule, 0.0)

    def apply(self, seen: Observation, settings: Settings, now: float) -> Card:
        """Give the card with the findings that this look has begun or changed.

        `now` is when the last sample was taken, so that one sample judged twice is one look.
        """
        card, self.kept, self.gone = seen.card, set(), set()
        open_episodes = {episode.finding.rule: episode for episode in card.episodes}
        for name, test in _TESTS.items():
            answers = test(seen)
            holds = any(answers.values())
            if holds:
                self._work_when_held[name] = seen.trends.work_seconds
            if episode := open_episodes.get(name):
                card = self._follow(card, episode, answers, seen)
            elif holds or name in self._pending:
                card = self._await(card, name, answers, settings, now, seen)
        return card

    def _follow(self, card: Card, episode: Episode, answers: Answers, seen: Observation) -> Card:
        rule, before = episode.finding.rule, episode.causes
        self.gone.update((rule, subject) for subject, told in answers.items() if told is None)
        if not any(answers.values()):
            self.kept.add(rule)
        changed = {
            subject: Cause(told, "gone", seen.now)
            for subject, told in answers.items()
            if told and (subject not in before or before[subject].told != told)
        }
        if not changed:
            return card
        return card.with_episode(
            replace(life.with_causes(episode, {**before, **changed}), last_seen_unix=seen.now_unix)
        )

    def _await(
        self, card: Card, name: str, answers: Answers, settings: Settings, now: float, seen: Observation
    ) -> Card:
        rule, before = RULES[name], self._pending.pop(name, None)
        wait = rule.wait_seconds(settings) if rule.wait_seconds else 0.0
        longest_gap = max(wait, FRESH_FOR_INTERVALS * settings.sample.interval_seconds)
        if before and self.waits and now - before.last_held > longest_gap:
            before = None  # two sightings far apart do not show that it lasted in between
        if before and not _standing(before.causes, answers):
            return card
        if not any(answers.values()):
            self._pending.update({name: before} if before else {})
            return card
        causes = _standing({}, answers)
        pending = replace(before or _Pending(seen.now_unix, now, now, causes), last_held=now, causes=causes)
        if wait and not (now - pending.since >= wait if self.waits else now > pending.since):
            self._pending[name] = pending
            return card
        raised = {subject: Cause(told, "gone", seen.now) for subject, told in causes.items()}
        episode = life.new_episode(name, raised, pending.started_unix)
        return card.with_episode(replace(episode, last_seen_unix=seen.now_unix))


def _standing(before: Mapping[str, str], answers: Answers) -> dict[str, str]:
    """The causes that hold now, and the earlier ones of which the rule cannot tell."""
    return {subject: sentence for subject, sentence in {**before, **answers}.items() if sentence}
