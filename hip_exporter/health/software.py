"""Remembers what has passed under which software, to tell a sick GPU from a bad upgrade."""

from collections.abc import Iterable
from operator import attrgetter

from msgspec.structs import replace

from hip_exporter import __version__
from hip_exporter.health.record import Card, Episode, Software, software_before
from hip_exporter.model.probe import CheckResult, ProbeResult

_MOST_PASSED = 512  # a generated program is a variant, and there is a new one each day


def software_of(card: Card, result: ProbeResult | None = None) -> Software:
    runtime = result.properties.runtime_version if result and result.properties else None
    return Software(card.identity.driver_version, runtime, __version__)


def names_of(checks: Iterable[CheckResult]) -> list[str]:
    """Each check, and each of its variants."""
    return [name for one in checks for name in (one.name, *(f"{one.name}/{kind}" for kind in one.variants))]


def after_pass(card: Card, result: ProbeResult) -> Card:
    software = software_of(card, result)
    before = card.passed_checks if software == card.software else ()
    passed = dict.fromkeys([*before, *names_of(check for check in result.checks if check.status == "pass")])
    return replace(
        card,
        last_proved_unix=max(result.finished_unix, card.last_proved_unix or 0),
        software=software,
        earlier_software=software_before(software, card),
        passed_checks=tuple(passed)[-_MOST_PASSED:],
        unproved_because=None,
    )


def has_passed_under(software: Software | None, card: Card) -> bool:
    return bool(software and card.software and card.software.is_like(software))


def after_passes_on(card: Card, node: Iterable[Card]) -> Card:
    """Software that has passed on the node is never suspected again, whatever takes its place.

    Nor is any for a fault that the card had before, and has yet to prove cured.
    """
    cards = [one for one in node if one.identity.vendor == card.identity.vendor]
    passed = [software for one in cards for software in (one.software, *one.earlier_software) if software]
    awaiting = card.episode("awaiting_proof")
    own_faults = awaiting.causes if awaiting and not awaiting.finding.software_is_new else {}
    for episode in (one for one in card.episodes if one.finding.software_is_new):
        if episode.finding.rule in own_faults or (
            episode.software and any(map(episode.software.is_like, passed))
        ):
            card = card.with_episode(
                replace(episode, finding=replace(episode.finding, software_is_new=False))
            )
    return card


def has_been_tried(episode: Episode, card: Card, node: Iterable[Card]) -> bool:
    """Whether the checks that went wrong have passed under the same software, on this card or a like one."""
    like = like_cards(card, node)
    passed = {name for one in like if has_passed_under(episode.software, one) for name in one.passed_checks}
    return episode.untried <= passed


def like_cards(card: Card, node: Iterable[Card]) -> list[Card]:
    kind = attrgetter("identity.vendor", "identity.architecture", "identity.model")
    return [one for one in node if kind(one) == kind(card)]
