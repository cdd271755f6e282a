"""Decides which GPUs to withdraw. Pure: it reads a snapshot, and the time is passed in."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from hip_exporter.config.settings import Settings
from hip_exporter.health.rules import RULES, withdrawing_rules
from hip_exporter.model.device import CPU_ADDRESS
from hip_exporter.model.health import Finding
from hip_exporter.model.snapshot import GpuStatus, Snapshot
from hip_exporter.model.withdrawal import Hold
from hip_exporter.probing.repeats import has_failed

# Busy GPUs are probed late, so one cause can take hours to show on all. An older fault stands on its own.
_ALIKE_WITHIN_SECONDS = 86400.0
_PROBES_TO_CONFIRM = 2
_NO_PROBE_CAN_RUN = ("missing", "driver_not_bound")
_SKIPS_THAT_LAST = ("unsupported", "no_runtime", "no_permission", "suspended")


class Decision(Struct, frozen=True):
    """Each mapping is by GPU address."""

    withdrawn: Mapping[str, tuple[str, ...]] = {}  # with the rules that call for it
    held: Mapping[str, tuple[Hold, tuple[str, ...]]] = {}  # failed, and left in service
    node_rules: tuple[str, ...] = ()  # of the findings that no one GPU can carry
    judged: frozenset[str] = frozenset()  # have shown, since the start, whatever faults they have
    is_certain: bool = False  # no fault can be out of sight

    @property
    def has_failed(self) -> bool:
        return bool(self.withdrawn or self.node_rules)

    def is_undecided(self, address: str) -> bool:
        """Whether to leave a GPU as an earlier run of the daemon has left it."""
        return not self.is_certain and address not in self.judged


def decide(snapshot: Snapshot, settings: Settings, before: Decision, now_unix: float) -> Decision:
    """Give the decision that follows `before`. A GPU returns only when it has been judged again."""
    listed = withdrawing_rules(settings)
    gpus = {gpu.identity.address: gpu for gpu in snapshot.gpus if gpu.identity.address != CPU_ADDRESS}
    judged = {address for address, gpu in gpus.items() if snapshot.state_read and _is_judged(gpu, listed)}
    withdrawn: dict[str, tuple[str, ...]] = {}
    held: dict[str, tuple[Hold, tuple[str, ...]]] = {}
    for address, gpu in gpus.items():
        findings = _acting(gpu.findings, listed)
        holds = [_hold(finding, gpu, snapshot, settings, now_unix) for finding in findings]
        acting = _rules(finding for finding, hold in zip(findings, holds, strict=True) if hold is None)
        earlier = tuple(rule for rule in before.withdrawn.get(address, ()) if rule in listed)
        if acting:
            withdrawn[address] = acting
        elif "software_suspected" in holds:
            held[address] = ("software_suspected", _rules(findings))
        elif earlier and (findings or address not in judged):
            withdrawn[address] = earlier
        elif findings:
            held[address] = ("awaiting_probes", _rules(findings))
    ever_judged = gpus.keys() & {*before.judged, *judged, *withdrawn, *held}
    is_waiting = any(hold == "awaiting_probes" for hold, _ in held.values())
    return Decision(
        withdrawn,
        held,
        node_rules=_rules(_acting(snapshot.findings, listed)),
        judged=frozenset(ever_judged),
        is_certain=snapshot.ready and snapshot.state_read and ever_judged == gpus.keys() and not is_waiting,
    )


def _acting(findings: Iterable[Finding], listed: Sequence[str]) -> list[Finding]:
    return [one for one in findings if one.verdict == "failed" and one.rule in listed and not one.drill]


def _rules(findings: Iterable[Finding]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(finding.rule for finding in findings))


def _has_finding(gpu: GpuStatus, rules: Sequence[str]) -> bool:
    return any(finding.rule in rules and not finding.drill for finding in gpu.findings)


def _is_judged(gpu: GpuStatus, listed: Sequence[str]) -> bool:
    """A card that has not said who it is has the verdict `unknown`, and no finding that explains it."""
    undecided = [finding.rule for finding in gpu.findings if finding.verdict == "unknown"]
    is_identified = gpu.verdict != "unknown" or bool(undecided)
    return gpu.reading is not None and is_identified and not any(rule in listed for rule in undecided)


def _hold(
    finding: Finding, owner: GpuStatus, snapshot: Snapshot, settings: Settings, now_unix: float
) -> Hold | None:
    """Give the reason to doubt that a probe's finding is the GPU's own fault, if there is one."""
    if not RULES[finding.rule].of_probe:
        return None
    failed_unix = owner.last_failed_unix.get(finding.rule, finding.started_unix)
    gpus = [gpu for gpu in snapshot.gpus if not _has_finding(gpu, _NO_PROBE_CAN_RUN)]
    found = [(gpu, _start(gpu, finding.rule, failed_unix)) for gpu in gpus]
    starts = [start for _, start in found if start is not None]
    others = [gpu for gpu, start in found if start is None and not _is_never_probed(gpu)]
    if not others:
        since_unix = max(starts, default=now_unix) - _ALIKE_WITHIN_SECONDS
        together = sum(start >= since_unix for start in starts)
        return "software_suspected" if together > 1 and finding.started_unix >= since_unix else None
    # A drainer acts at once on the first GPU to fail, so the others get the time to fail too.
    wait_seconds = _PROBES_TO_CONFIRM * settings.probe.timeout_seconds * len(gpus)
    is_new = finding.started_unix >= max(snapshot.started_unix or 0.0, now_unix - wait_seconds)
    return "awaiting_probes" if is_new and all(_may_fail_next(gpu, settings) for gpu in others) else None


def _start(gpu: GpuStatus, rule: str, failed_unix: float) -> float | None:
    """Give when a GPU began to fail a rule, unless it had recovered before another failed at `failed_unix`.

    GPUs recover from mended software one by one, and that is no reason to blame the rest.
    """
    ended_later = (one for one in gpu.ended_findings if (one.ended_unix or 0) >= failed_unix)
    findings = (*gpu.findings, *gpu.unproven_findings, *ended_later)
    return min((one.started_unix for one in findings if one.rule == rule and not one.drill), default=None)


def _is_never_probed(gpu: GpuStatus) -> bool:
    """Such a GPU cannot show that the software works."""
    return all(
        one.skip and one.skip.reason in _SKIPS_THAT_LAST and not (one.last and one.last.outcome == "pass")
        for one in gpu.probes
    )


def _may_fail_next(gpu: GpuStatus, settings: Settings) -> bool:
    """Whether it waits for its first probe, or for the repeat of a failed one."""
    if settings.probe.when == "never" or gpu.reading is None or gpu.verdict == "failed":
        return False
    return all(not one.skip and (one.last is None or has_failed(one.last)) for one in gpu.probes)
