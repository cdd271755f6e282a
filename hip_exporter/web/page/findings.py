"""Draws a GPU's findings: what is wrong, what to do next, what will end it, and what went before."""

from collections.abc import Collection, Sequence

from hip_exporter.model.device import Identity
from hip_exporter.model.health import Finding
from hip_exporter.model.snapshot import GpuStatus
from hip_exporter.web.page.markup import Html, ago, clock, dotted, join, part_name, sentence, span, tag, until
from hip_exporter.web.page.standing import standing

_MOST_HISTORY = 5
_CAPITALS = {"vram": "VRAM", "Ecc": "ECC", "Nic": "NIC"}
_NEW_SOFTWARE = "First rule out the driver, runtime and exporter, which have yet to pass on any GPU here."
_SUSPECT_THE_SOFTWARE = (
    "Keep the card: every GPU here fails alike. See whether the driver, the runtime or this exporter has "
    "just changed, and whether other nodes with the same versions fail too."
)


def title(finding: Finding) -> str:
    """Give a finding's rule in words."""
    words = finding.rule.replace("_", " ").capitalize().split(" ")
    return " ".join(_CAPITALS.get(word, word) for word in words)


def finding_box(
    finding: Finding, now: float, identity: Identity | None = None, *, is_shared: bool = False
) -> Html:
    """Draw one open finding of a GPU, or of the node. `is_shared` says that every GPU has it."""
    address = identity.address if identity else None
    heading = tag(
        "h3",
        tag("span.badge.drill", "drill") if finding.drill else None,
        tag("span", title(finding), title=f"The rule {finding.rule}"),
        None if finding.partition is None else tag("small", part_name(identity, finding.partition)),
    )
    timing = dotted(
        join("Began ", ago(finding.started_unix, now)),
        clock(finding.started_unix),
        _end(finding, now, address),
    )
    own_advice = f"{_NEW_SOFTWARE} {finding.advice}" if finding.software_is_new else finding.advice
    what_to_do = _SUSPECT_THE_SOFTWARE if is_shared else own_advice
    advice = tag("p", tag("b", "What to do: "), sentence(what_to_do, address)) if what_to_do else None
    return tag(
        f"div.finding.{'drill' if finding.drill else finding.verdict}",
        heading,
        tag("p", sentence(finding.message, address)),
        None if finding.drill else advice,
        tag("p.quiet", timing),
        data_key=finding.rule,
    )


def commands(gpu: GpuStatus, shared_rules: Collection[str]) -> Html | None:
    """List the commands that come next for a GPU with a real fault, or one that has yet to be proved."""
    findings = [finding for finding in gpu.findings if not finding.drill]
    is_at_fault = any(one.verdict != "unknown" and one.rule not in shared_rules for one in findings)
    needs_proof = any(one.rule == "awaiting_proof" for one in findings)
    steps = {
        "Get the report for the vendor": is_at_fault and "report",
        "Run the same probe again": gpu.replay_command,
        "Prove it now": needs_proof and "retest",
    }
    rows = [
        tag("div", tag("dt", what), tag("dd", sentence(f"`{how}`", gpu.identity.address)), data_key=what)
        for what, how in steps.items()
        if how
    ]
    return tag("dl.commands", rows) if rows else None


def scheduling(gpu: GpuStatus) -> Html | None:
    """Say whether new jobs are kept off a GPU that has failed."""
    withdrawal = gpu.withdrawal
    said = withdrawal.message if withdrawal else ""
    if standing(gpu) in ("failed", "unproved") and not (withdrawal and withdrawal.methods):
        cause = said or ("It is not withdrawn." if withdrawal else "Withdrawal is off.")
        said = f"{cause} Unless something else has drained the node, jobs can still land on this GPU."
    return tag("p.note", sentence(said, gpu.identity.address), data_key="scheduling") if said else None


def history(findings: Sequence[Finding], now: float, address: str) -> Html | None:
    """List the card's latest ended findings."""
    latest = sorted(findings, key=lambda finding: -(finding.ended_unix or now))[:_MOST_HISTORY]
    items = [
        tag(
            "li",
            tag("b", title(finding), " (drill)" if finding.drill else None),
            " ended ",
            ago(finding.ended_unix or now, now),
            f", after {span((finding.ended_unix or now) - finding.started_unix)}. ",
            tag("span.quiet", sentence(finding.message, address)),
            data_key=f"{finding.rule}@{finding.started_unix:.0f}",
        )
        for finding in latest
    ]
    more = tag("small", f"the last {len(latest)} of {len(findings)}") if len(findings) > len(latest) else None
    return (
        tag("section.history", tag("h3", "Earlier on this card", more), tag("ul", items)) if items else None
    )


def _end(finding: Finding, now: float, address: str | None) -> Html:
    """`ends` lists the ways out with ", or ". Where time is one, it is the first, and becomes a time."""
    if finding.ends_unix is None:
        return sentence(f"Ends {finding.ends}", address)
    _, comma, others = finding.ends.partition(", or ")
    return join("Ends at ", until(finding.ends_unix, now), sentence(comma + others, address))
