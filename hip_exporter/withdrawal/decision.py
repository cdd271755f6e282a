"""Decides which GPUs to withdraw. It only reads a snapshot."""

from collections.abc import Collection, Iterable, Mapping

from msgspec import Struct

from hip_exporter.config.settings import Settings
from hip_exporter.health.rules import withdrawing_rules
from hip_exporter.model.device import CPU_ADDRESS
from hip_exporter.model.health import Finding
from hip_exporter.model.snapshot import GpuStatus, Snapshot


class Decision(Struct, frozen=True):
    """Each mapping is by GPU address."""

    withdrawn: Mapping[str, tuple[str, ...]] = {}  # with the rules that call for it
    suspected: Mapping[str, tuple[str, ...]] = {}  # left in service, since the software may be to blame
    node_rules: tuple[str, ...] = ()  # of the findings that no one GPU can carry
    judged: frozenset[str] = frozenset()  # have shown, since the start, whatever faults they have
    is_certain: bool = False  # no fault can be out of sight

    @property
    def has_failed(self) -> bool:
        return bool(self.withdrawn or self.node_rules)

    def is_undecided(self, address: str) -> bool:
        """Whether to leave a GPU as an earlier run of the daemon has left it."""
        return not self.is_certain and address not in self.judged


def decide(snapshot: Snapshot, settings: Settings, before: Decision) -> Decision:
    """Give the decision that follows `before`. A GPU returns only when it has been judged again."""
    gpus = {gpu.identity.address: gpu for gpu in snapshot.gpus if gpu.identity.address != CPU_ADDRESS}
    listed, failing = settings.withdraw.rules, withdrawing_rules(settings)
    judged = {address for address, gpu in gpus.items() if snapshot.state_read and _is_judged(gpu, failing)}
    withdrawn: dict[str, tuple[str, ...]] = {}
    suspected: dict[str, tuple[str, ...]] = {}
    for address, gpu in gpus.items():
        sure = (one for one in gpu.findings if not _may_be_the_software(one, gpus.values(), settings))
        if rules := _calling_for_withdrawal(sure, listed):
            withdrawn[address] = rules
        elif rules := _calling_for_withdrawal(gpu.findings, listed):
            suspected[address] = rules
        elif address in before.withdrawn and address not in judged:
            withdrawn[address] = before.withdrawn[address]
    ever_judged = gpus.keys() & {*before.judged, *judged, *withdrawn, *suspected}
    return Decision(
        withdrawn,
        suspected,
        node_rules=_calling_for_withdrawal(snapshot.findings, listed),
        judged=frozenset(ever_judged),
        is_certain=snapshot.ready and snapshot.state_read and ever_judged == gpus.keys(),
    )


def _calling_for_withdrawal(findings: Iterable[Finding], listed: Collection[str] | None) -> tuple[str, ...]:
    """Give the rules that have failed a GPU, or that had and whose cure is yet to be proved."""
    rules: list[str] = []
    for finding in (one for one in findings if not one.drill):
        failed = (finding.rule,) if finding.verdict == "failed" else finding.awaited
        rules += (rule for rule in failed if listed is None or rule in listed)
        if finding.rule == "state_unreadable":  # it may hide a fault of any rule
            rules.append(finding.rule)
    return tuple(dict.fromkeys(rules))


def _is_judged(gpu: GpuStatus, failing: Collection[str]) -> bool:
    """A card that has not said who it is has the verdict `unknown`, and no finding that explains it."""
    undecided = [finding.rule for finding in gpu.findings if finding.verdict == "unknown"]
    is_identified = gpu.verdict != "unknown" or bool(undecided)
    return gpu.reading is not None and is_identified and not any(rule in failing for rule in undecided)


def _may_be_the_software(finding: Finding, gpus: Iterable[GpuStatus], settings: Settings) -> bool:
    """Where the daemon runs no probe, no pass may ever clear the software. There, all must have failed."""
    if not finding.software_is_new or settings.probe.when != "never":
        return finding.software_is_new
    return all(
        any(
            one.software_is_new and (one.ended_unix or finding.started_unix) >= finding.started_unix
            for one in (*gpu.findings, *gpu.unproven_findings, *gpu.ended_findings)
        )
        for gpu in gpus
    )
