"""From what is on record to the findings that are shown, and from those to a verdict."""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from hip_exporter.config.settings import HealthSettings
from hip_exporter.health.cures import in_words
from hip_exporter.health.life import AWAITING_PROOF
from hip_exporter.health.record import Card, Episode
from hip_exporter.health.rules import RULES
from hip_exporter.model.device import Identity
from hip_exporter.model.health import Finding, Verdict

_BEST_TO_WORST: tuple[Verdict, ...] = ("ok", "unknown", "degraded", "failed")
_KEPT = "Nothing since has shown that it has ended, so it stands as last read."


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """No verdicts at all is `unknown`: nothing has shown itself healthy."""
    return max(verdicts, key=_BEST_TO_WORST.index, default="unknown")


def verdict_of(findings: Iterable[Finding], *, is_known: bool) -> Verdict:
    """A GPU is `ok` only while it is known: it gives readings, and no fault on record may be its own."""
    real = [finding.verdict for finding in findings if not finding.drill]
    return worst([*real, "ok" if is_known else "unknown"])


def as_configured(findings: Iterable[Finding], settings: HealthSettings) -> list[Finding]:
    """Drop the findings of disabled rules, and give the others this site's severity and their advice."""
    severities: dict[str, Verdict] = dict(settings.severity.items())
    return [
        replace(
            finding,
            verdict=severities.get(finding.rule, finding.verdict),
            advice=RULES[finding.rule].advice if finding.rule in RULES else finding.advice,
        )
        for finding in findings
        if finding.rule not in settings.disabled_rules
    ]


def with_failures_marked(card: Card, settings: HealthSettings, *, is_starting: bool) -> Card:
    """Note which findings fail the GPU at this site, and so will need proof.

    What is normal for a while after a boot or a driver's upgrade does not, unless it failed the GPU before.
    """
    for episode in card.episodes:
        fails = any(one.verdict == "failed" for one in as_configured([episode.finding], settings))
        if fails != episode.has_failed and not (is_starting and _is_normal_at_start(episode.finding)):
            card = card.with_episode(replace(episode, has_failed=fails))
    return card


def shown_findings(
    card: Card, settings: HealthSettings, kept: Collection[str], *, is_starting: bool
) -> list[Finding]:
    """`kept` has the rules whose cause cannot be read now."""
    open_rules = {episode.finding.rule for episode in card.episodes}
    found = (
        _as_it_stands(episode, settings, is_kept=episode.finding.rule in kept)
        for episode in card.episodes
        # A GPU that has failed again in the same way does not wait for proof, but for a cure.
        if episode.finding.rule != AWAITING_PROOF or not open_rules.issuperset(episode.causes)
    )
    return [
        replace(finding, verdict="unknown") if is_starting and _is_normal_at_start(finding) else finding
        for finding in as_configured(found, settings)
    ]


def _is_normal_at_start(finding: Finding) -> bool:
    return finding.rule in RULES and RULES[finding.rule].is_normal_at_start


def _as_it_stands(episode: Episode, settings: HealthSettings, *, is_kept: bool) -> Finding:
    """Give an open finding with what will end it, and with a note if its cause cannot be read now."""
    finding, rule = episode.finding, RULES.get(episode.finding.rule)
    if rule is None:
        return finding
    cures = [cause.cure for cause in episode.causes.values()]
    finding = replace(finding, ends=in_words(cures, rule.until, settings))
    if "pass" in cures:
        probes = " and ".join(dict.fromkeys(proof.attempt.in_words for proof in episode.proofs))
        awaited = tuple(episode.causes) if rule.name == AWAITING_PROOF else ()
        return replace(finding, ends=f"when the GPU passes {probes}", awaited=awaited)
    if "time" in cures:
        return replace(finding, ends_unix=episode.last_seen_unix + settings.mismatch_hold_seconds)
    if is_kept:
        return replace(finding, message=finding.message + ("" if rule.of_slot else f" {_KEPT}"), kept=True)
    return finding


def findings_on(partition: int | None, findings: Iterable[Finding], identity: Identity) -> list[Finding]:
    """The real findings of a card, less those of its other partitions."""
    others = {one.index for one in identity.partitions if partition is not None} - {partition}
    return [finding for finding in findings if finding.partition not in others and not finding.drill]
