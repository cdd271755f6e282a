"""Says how a GPU stands, where its verdict alone would mislead."""

from typing import Literal

from msgspec.structs import replace

from hip_exporter.model.probe import Skip
from hip_exporter.model.snapshot import GpuStatus, ProbeStatus, Snapshot

# Worst first.
Standing = Literal["failed", "degraded", "unproved", "unknown", "paused", "untested", "drill", "ok"]

# These last until someone acts. A GPU that is only busy is tested between jobs.
_FOUND_BY_A_PROBE = ("no_runtime", "no_permission", "unsupported")
_OBSTACLES = (*_FOUND_BY_A_PROBE, "exclusive", "paused")
_NEIGHBOUR_PAUSED = Skip("paused", "While one AMD GPU is paused, the others are not probed.")
_PROBE_RULES = ("wrong_answer", "mismatch", "hang", "crash")
_ALIKE_WITHIN_SECONDS = 86400.0  # busy GPUs are probed late


def standing(gpu: GpuStatus) -> Standing:
    """Give the worst word that fits, so that `ok` is left for a GPU of which there is nothing to add."""
    if gpu.verdict in ("failed", "degraded"):
        return gpu.verdict
    if any(finding.rule == "awaiting_proof" for finding in gpu.findings):
        return "unproved"
    if gpu.paused_until_unix is not None:
        return "paused"
    if gpu.verdict == "unknown":
        return "unknown"
    if obstacle(gpu):
        return "untested"
    return "drill" if any(finding.drill for finding in gpu.findings) else "ok"


def obstacle(gpu: GpuStatus) -> Skip | None:
    """Give what keeps this GPU from being tested until someone acts. A tenant's arrival does not hide it."""
    now = [probe.skip for probe in gpu.probes if probe.skip and probe.skip.reason in _OBSTACLES]
    met = (probe.last.skip for probe in gpu.probes if probe.last and probe.last.skip)
    return next(iter([*now, *(skip for skip in met if skip.reason in _FOUND_BY_A_PROBE)]), None)


def with_pauses_spread(snapshot: Snapshot) -> Snapshot:
    """Mark just the GPUs that a neighbour's pause keeps probes off, whether or not one is due."""
    amd = [gpu for gpu in snapshot.gpus if gpu.identity.vendor == "amd"]
    spreads = snapshot.probe_when != "never" and any(gpu.paused_until_unix for gpu in amd)

    def marked(gpu: GpuStatus, probe: ProbeStatus) -> ProbeStatus:
        if probe.skip and probe.skip.reason != "paused":
            return probe
        is_kept_off = spreads and gpu.identity.vendor == "amd" and not gpu.paused_until_unix
        return replace(probe, skip=_NEIGHBOUR_PAUSED if is_kept_off else None)

    gpus = (replace(gpu, probes=tuple(marked(gpu, probe) for probe in gpu.probes)) for gpu in snapshot.gpus)
    return replace(snapshot, gpus=tuple(gpus))


def shared_faults(snapshot: Snapshot) -> frozenset[str]:
    """Give the rules by which every GPU that can be tested has lately failed its probe."""
    tested = [gpu for gpu in snapshot.gpus if gpu.reading and not obstacle(gpu)]
    starts = [{one.rule: one.started_unix for one in gpu.findings if not one.drill} for gpu in tested]
    alike = {rule: [each[rule] for each in starts if rule in each] for rule in _PROBE_RULES}
    return frozenset(
        rule
        for rule, times in alike.items()
        if len(times) == len(tested) > 1 and max(times) - min(times) <= _ALIKE_WITHIN_SECONDS
    )
