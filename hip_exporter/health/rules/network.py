"""The InfiniBand and RoCE ports that are nearest to the GPU."""

from hip_exporter.health.ports import LIMITS
from hip_exporter.health.rules.rule import Alert, Answers, Observation, RuleEntry, holds_if
from hip_exporter.model.network import THE_GPU, Network, Port


def _own_ports(seen: Observation) -> list[Port]:
    """Leave out those that are nearest only because the GPU's own is out of use."""
    nearest = max((one.nearness for one in seen.card.ports.values()), default=0)
    return [port for port in (seen.reading.network or Network()).ports if port.nearness >= nearest]


def nic_down(seen: Observation) -> Answers:
    """A port that is out of sight may be in a pod or a guest, unless its NIC has left the bus."""
    network, answers = seen.reading.network, dict[str, str | None]()
    if network is None:
        return answers
    known = seen.card.ports
    for key, one in known.items():
        if key in network.unlinked:
            answers[key] = f"{one.name} has had no working link since its driver loaded."
        elif one.address not in network.adapters:
            answers[key] = f"The NIC of {one.name}, at {one.address}, has left the PCI bus."
    for port in _own_ports(seen):
        if port.state:
            answers[port.key] = _fault_of(port, known[port.key].bits_per_second if port.key in known else 0)
    answers |= {key: None for key, one in known.items() if one.is_excused}
    if seen.waits and seen.is_starting:  # links are still training
        return {key: None for key, fault in answers.items() if not fault}
    return answers


def _fault_of(port: Port, best_bits_per_second: float) -> str | None:
    if port.state == "down":
        return f"{port.name} last read as down."
    if port.state == "unconfigured":
        return f"{port.name} last read as linked, but no subnet manager had set it up."
    rate, usual = port.bits_per_second or 0, port.usual_bits_per_second or 0
    whose = "it has run" if best_bits_per_second >= usual else "the ports like it run"
    due = max(best_bits_per_second, usual)
    return holds_if(
        0 < rate < due, f"{port.name} last read {rate / 1e9:g} Gb/s, where {whose} at {due / 1e9:g}."
    )


NIC_DOWN = RuleEntry(
    "nic_down",
    "degraded",
    title="Network port down or slow",
    starts="One of the GPU's ports is down, is slower than it was or than its like, or has left the bus, for "
    "`health.link_for`.",
    until="the port is up at its full rate",
    advice="Jobs that span nodes suffer. Check the port's cable, its transceivers and the switch.",
    test=nic_down,
    from_memory=True,
    of_slot=True,
    wait_seconds=lambda settings: settings.health.link_for_seconds,
    alert=Alert(
        "HipGpuNicDown",
        "A network port of {gpu} is down or has lost rate.",
        runbook="""
            An InfiniBand or RoCE port that serves this GPU is down or slow. Jobs that span nodes will run
            slowly, hang or fail, so keep them off the node. The GPU itself is sound.

            1. Run `hip-exporter status`, which names the port, and confirm it with `ibstat`.
            2. If many nodes have this at once, look at their switch and the subnet manager.
            3. Otherwise reseat or replace the cable and its transceivers.
            4. If the port was unplugged or slowed on purpose, run `hip-exporter clear ADDRESS --forget`.
        """,
    ),
)


def nic_errors(seen: Observation) -> Answers:
    answers: dict[str, str | None] = {}
    for port in _own_ports(seen):
        for kind, count in seen.trends.ports[port.key].storms.items():
            answers[f"{port.key} {kind}"] = (
                f"{port.name} had {count:,} {LIMITS[kind].what}." if count else None
            )
    return answers


NIC_ERRORS = RuleEntry(
    "nic_errors",
    "degraded",
    title="Network port flaps or has errors",
    starts="One of the GPU's ports drops three times in an hour, or its errors pass their limit.",
    until="an hour has passed with few errors",
    advice="Clean and reseat the port's cable and transceivers, and replace them if it goes on.",
    test=nic_errors,
    of_slot=True,
    alert=Alert(
        "HipGpuNicErrors",
        "A network port of {gpu} keeps dropping, or has many errors.",
        runbook="""
            An InfiniBand or RoCE port that serves this GPU keeps going down and coming back, or receives
            damaged data. Each drop can end a job that spans nodes. The GPU itself is sound.

            1. Run `hip-exporter status`, which names the port and its errors.
            2. Clean and reseat the cable and the transceivers at both ends.
            3. If it goes on, replace them, and then try another port of the switch.
        """,
    ),
)


def narrow_hops(seen: Observation, *, is_working: bool) -> Answers:
    """Judge the PCIe links above the GPU's own, and those of its NICs, for `narrow_link`."""
    answers: dict[str, str | None] = {}
    for hop in (seen.reading.network or Network()).hops:
        is_whole = hop.lanes == hop.max_lanes and not hop.is_slow
        # A switch on a card may slow down with its idle GPUs.
        may_be_resting = hop.is_slow and hop.leads_to == (THE_GPU,) and not is_working
        if not may_be_resting:
            answers[f"hop {hop.lower}"] = holds_if(
                not is_whole, f"The PCIe link {hop.name}, last read {hop.state}."
            )
    return answers
