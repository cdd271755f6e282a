"""Words the top of the page: how the node stands, and what is wrong with the exporter itself."""

from collections import Counter
from collections.abc import Iterator

from hip_exporter.model.device import CPU_ADDRESS
from hip_exporter.model.snapshot import GpuStatus, Snapshot
from hip_exporter.web.page.markup import Html, counted, dotted, join, until
from hip_exporter.web.page.standing import Standing, obstacle, shared_faults, standing

# Worst first, for one GPU and for several.
_TROUBLES: dict[Standing, tuple[str, str]] = {
    "failed": ("has failed", "have failed"),
    "degraded": ("is degraded", "are degraded"),
    "unproved": ("awaits proof", "await proof"),
    "unknown": ("cannot be judged", "cannot be judged"),
    "paused": ("is paused", "are paused"),
    "untested": ("is not being tested", "are not being tested"),
}
_MOST_OBSTACLES = 2


def headline(snapshot: Snapshot) -> tuple[Standing, str]:
    """Give the node's standing, and a line that counts every kind of trouble."""
    if not snapshot.ready and snapshot.verdict == "unknown":
        return "unknown", "Starting up"
    counts = Counter(map(standing, snapshot.gpus))
    kinds = [kind for kind in _TROUBLES if counts[kind]]
    clauses = [
        f"{counts[kind] if rank else _subject(snapshot, counts[kind])} {_TROUBLES[kind][counts[kind] > 1]}"
        for rank, kind in enumerate(kinds)
    ]
    text = " and ".join(filter(None, (", ".join(clauses[:-1]), *clauses[-1:])))
    if (
        snapshot.findings and snapshot.verdict != "ok" and not counts[snapshot.verdict]
    ):  # no GPU that can be seen accounts for it
        return snapshot.verdict, "This node needs attention" + (f". {text}" if text else "")
    if snapshot.findings and text:
        return kinds[0], f"{text}. {snapshot.findings[0].message.rstrip('.')}"
    if kinds == ["untested"] and counts["untested"] == len(snapshot.gpus) > 1:
        return "untested", f"None of the {len(snapshot.gpus)} GPUs is being tested"
    if kinds:
        return kinds[0], text
    if not snapshot.gpus:
        return "unknown", "No GPU is being watched"
    total = len(snapshot.gpus)
    healthy = f"{_subject(snapshot, total)} {'is' if total == 1 else 'are'} healthy"
    if drills := _count_drills(snapshot):
        return "drill", f"{healthy}, with {counted(drills, 'drill')} running"
    return "ok", healthy


def subtitle(snapshot: Snapshot, now: float) -> Html:
    """Give the counts of GPUs, and when the pauses and drills end."""
    counts = {"expected": snapshot.expected, "on the bus": snapshot.on_bus, "detected": snapshot.detected}
    known = [f"{count} {name}" for name, count in counts.items() if count is not None]
    if len(set(counts.values())) == 1 and snapshot.expected:
        known = ["no GPU missing"]
    if any(gpu.identity.address == CPU_ADDRESS for gpu in snapshot.gpus) and not snapshot.expected:
        known = ["This machine has no GPU, so the checks run on its processor."]
    pauses = [gpu.paused_until_unix for gpu in snapshot.gpus if gpu.paused_until_unix is not None]
    drills = [one.ends_unix for gpu in snapshot.gpus for one in gpu.findings if one.drill and one.ends_unix]
    withdrawals = Counter(gpu.withdrawal.state for gpu in snapshot.gpus if gpu.withdrawal)
    return dotted(
        _tally(snapshot),
        *known,
        *(f"{count} {state}" for state, count in withdrawals.items() if state),
        join("paused until ", until(max(pauses), now)) if pauses else None,
        join("drill until ", until(max(drills), now)) if drills else None,
    )


def notices(snapshot: Snapshot, stalled: bool) -> Iterator[str]:
    """Say what keeps the exporter from doing its job."""
    if stalled:
        yield "The exporter's loop has stalled, so what follows is old. Restart the exporter."
    if shared_faults(snapshot):
        yield "Every GPU fails its probe alike, so suspect the software, and not the cards."
    if obstacles := [skip.message for skip in map(obstacle, snapshot.gpus) if skip]:
        paused = sum(bool(gpu.paused_until_unix) and not obstacle(gpu) for gpu in snapshot.gpus)
        who = "Nothing is" if len(obstacles) + paused == len(snapshot.gpus) else "Not every GPU is"
        causes = " ".join(list(dict.fromkeys(obstacles))[:_MOST_OBSTACLES])
        yield f"{who} being tested, so a wrong answer would go unseen. {causes}"
    for vendor, up in snapshot.backends_up.items():
        if not up and snapshot.ready:
            yield f"{vendor.upper()} telemetry is down. `hip-exporter doctor` gives the cure."
    for source, up in snapshot.attribution_up.items():
        if not up:
            yield f"Attribution by {source} is down, so every GPU counts as busy. The log says why."
    if snapshot.withdrawal and any(snapshot.withdrawal.errors.values()):
        yield snapshot.withdrawal.message
    if not snapshot.state_saved:
        yield "State cannot be saved, so a restart would forget latched faults. The log says why."
    if snapshot.state_set_aside:
        yield "A state file could not be read and was set aside, with any faults that it had latched."
    if not snapshot.web_config_valid:
        yield "The web config file was refused, so the old TLS and passwords still hold. The log says why."
    elif not snapshot.reload_successful:
        yield "The last reload failed, so the old settings still hold. The log says why."


def notes(snapshot: Snapshot) -> Iterator[str]:
    """Say what is no trouble, but changes what the verdicts mean or lead to."""
    if snapshot.probe_when == "never":
        yield "Probes are off, because `probe.when` is `never`. These verdicts rest on the readings alone."
    waiting = [gpu for gpu in snapshot.gpus if _was_never_probed(gpu) and gpu.reading and not obstacle(gpu)]
    skips = (probe.skip for gpu in waiting for probe in gpu.probes)
    if reasons := list(dict.fromkeys(skip.message for skip in skips if skip)):
        yield f"Never probed: {' '.join(reasons[:_MOST_OBSTACLES])}"
    if snapshot.clock_synchronised is False:
        yield "The clock is not synchronised, so probes beside a job do not fall in step with other nodes'."
    if (withdrawal := snapshot.withdrawal) and withdrawal.message and not any(withdrawal.errors.values()):
        yield withdrawal.message


def _tally(snapshot: Snapshot) -> str | None:
    """Such as `8 ok, 8 never probed`, since `ok` then rests on the readings alone."""
    never = sum(map(_was_never_probed, snapshot.gpus))
    verdicts = Counter("paused" if gpu.paused_until_unix else gpu.verdict for gpu in snapshot.gpus)
    counts = (f"{count} {verdict}" for verdict, count in verdicts.items())
    return ", ".join([*counts, f"{never} never probed"]) if never else None


def _was_never_probed(gpu: GpuStatus) -> bool:
    return gpu.last_proved_unix is None and not any(probe.runs for probe in gpu.probes)


def _subject(snapshot: Snapshot, count: int) -> str:
    total = len(snapshot.gpus)
    if total == 1:
        return "The CPU device" if snapshot.gpus[0].identity.address == CPU_ADDRESS else "The GPU"
    return f"All {total} GPUs" if count == total else f"{count} of {total} GPUs"


def _count_drills(snapshot: Snapshot) -> int:
    return sum(finding.drill for gpu in snapshot.gpus for finding in gpu.findings)
