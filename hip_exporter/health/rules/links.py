"""The PCIe link, the links to other GPUs, and the fabric that joins them."""

from hip_exporter.health.baselines import is_an_add_in_card
from hip_exporter.health.rules.network import narrow_hops
from hip_exporter.health.rules.rule import Alert, Answers, Observation, RuleEntry, holds_if
from hip_exporter.health.trends import WORKING_BUSY_RATIO, busy_ratio_of, has_tenant
from hip_exporter.model.sample import Reading

_GENERATION_1 = 2.5e9
_FAR_ENDS = {"switch": "a switch", "cpu": "the CPU"}


def narrow_link(seen: Observation) -> Answers:
    """An idle link saves power by dropping its speed, and on some cards its lanes along with that."""
    link, answers = seen.reading.pcie, dict[str, str | None]()
    is_working, max_lanes = _is_under_load(seen.reading), link.max_lanes or seen.trends.max_lanes
    speed, top_speed = link.transfers_per_second or 0, link.max_transfers_per_second or 0
    if link.lanes and max_lanes:
        if link.lanes >= max_lanes:
            answers["lanes"] = None
        elif is_working or speed >= top_speed:
            answers["lanes"] = (
                f"The PCIe link last read x{link.lanes}, where card and slot can do x{max_lanes}."
            )
    if speed > _GENERATION_1:
        answers["speed"] = None
    elif speed and is_working and top_speed > _GENERATION_1:
        answers["speed"] = (
            f"The PCIe link last read 2.5 GT/s under load, where it can do {top_speed / 1e9:g} GT/s."
        )
    return {**answers, **narrow_hops(seen, is_working=is_working)}


NARROW_LINK = RuleEntry(
    "narrow_link",
    "degraded",
    title="PCIe link narrow or slow",
    starts="PCIe has lost lanes, or runs at generation 1 under load, for `health.link_for`. So has a link "
    "above the GPU or its NIC, or that link runs below its speed.",
    until="the link is whole",
    advice="Reseat the card and its riser.",
    test=narrow_link,
    wait_seconds=lambda settings: settings.health.link_for_seconds,
    alert=Alert(
        "HipGpuNarrowLink",
        "The PCIe link of {gpu} has lost lanes or speed.",
        runbook="""
            The GPU's PCIe link has lost lanes, or stays at its lowest speed under load. Copies to and from
            the GPU are slower. The link may also be one above the GPU or its NIC, which the finding names.

            Confirm it with `lspci -vv -s ADDRESS`. At the next maintenance, reseat the card and its riser.
        """,
    ),
)


def _is_under_load(reading: Reading) -> bool:
    """Some idle Radeons read 100% busy. They have no tenant, and their clock is low."""
    clock, top = reading.clocks_hertz.get("core", 0), reading.max_clocks_hertz.get("core", 0)
    is_resting = has_tenant(reading) is False and clock < top / 2
    return (busy_ratio_of(reading) or 0) >= WORKING_BUSY_RATIO and not is_resting


def name_link(seen: Observation, index: int) -> str:
    """NVML gives no far end for a link that is down, so it comes from the card's record."""
    ends = (link.far_end for link in seen.reading.links.each if link.index == index)
    far_end = next(ends, None) or seen.card.links.get(index)
    kind = "NVLink" if seen.card.identity.vendor == "nvidia" else "XGMI link"
    return f"{kind} {index}" + (f" to {_FAR_ENDS.get(far_end, far_end)}" if far_end else "")


def link_down(seen: Observation) -> Answers:
    links, fabric = seen.reading.links, seen.reading.fabric
    answers: dict[str, str | None] = {}
    may_be_training = seen.waits and seen.is_starting and seen.card.identity.vendor == "nvidia"
    if seen.reading.exclusive == "shared_fabric" and not links.each:  # they are off until it is given out
        answers |= {f"link {index}": None for index in seen.card.links}
    for link in links.each:
        if link.state == "up":
            answers[f"link {link.index}"] = None
        elif link.state == "down" and not may_be_training:
            answers[f"link {link.index}"] = f"{name_link(seen, link.index)} last read as down."
    if fabric and fabric.state == "in_progress" and not may_be_training:
        left_out = "The GPU had not joined the fabric when last read, and all the others had."
        is_left_out = _unjoined_beside_joined(seen) == 1 and not _idles_in_a_shared_fabric(seen)
        answers["joining"] = holds_if(is_left_out, left_out)
    elif fabric or _has_no_fabric(seen):
        answers["joining"] = None
    if fabric and fabric.health:
        limited = "The fabric last read as limited, so the GPU has less bandwidth to its peers."
        answers["fabric"] = holds_if(fabric.health == "limited", limited)
    elif _has_no_fabric(seen):
        answers["fabric"] = None
    return answers


LINK_DOWN = RuleEntry(
    "link_down",
    "degraded",
    title="XGMI or NVLink down",
    starts="An XGMI link or NVLink is down for `health.link_for`, the fabric is limited, or the GPU "
    "alone has not joined it.",
    until="the links are up",
    advice="Jobs that span GPUs suffer. Reset the GPUs between jobs, and reseat them if it stays down.",
    test=link_down,
    from_memory=True,
    wait_seconds=lambda settings: settings.health.link_for_seconds,
    alert=Alert(
        "HipGpuLinkDown",
        "An XGMI link or NVLink of {gpu} is down.",
        runbook="""
            An XGMI link or NVLink is down. Jobs that use several GPUs will run slowly or fail, so keep them
            off the node.

            On a system with NVSwitches, check the fabric manager first. Then reset all of the node's GPUs
            together. If the link stays down, call the vendor.
        """,
    ),
)


def fabric_down(seen: Observation) -> Answers:
    answers: dict[str, str | None] = {}
    skip, fabric = seen.refusal and seen.refusal.skip, seen.reading.fabric
    is_idle = _idles_in_a_shared_fabric(seen)
    if seen.refusals == 0 or is_idle:
        answers["cuda"] = None
    elif skip and skip.obstacle == "not_ready":
        refused = "CUDA could not start (error 802), so no job can: the NVSwitch fabric is not ready."
        answers["cuda"] = holds_if(may_have_a_fabric(seen), refused)
    if fabric:
        faults = f" ({', '.join(fabric.faults)})" if fabric.faults else ""
        if fabric.state == "failed" or fabric.health == "unhealthy":
            answers["nvml"] = f"The GPU's fabric last read as unhealthy{faults}."
        elif fabric.state == "ready" or is_idle or _unjoined_beside_joined(seen):
            answers["nvml"] = None
        elif seen.fabric_unready_seconds > (seen.settings.link_for_seconds if seen.waits else 0):
            answers["nvml"] = f"The GPU had not joined the fabric when last read{faults}."
    elif _has_no_fabric(seen):
        answers["nvml"] = None
    return answers


FABRIC_DOWN = RuleEntry(
    "fabric_down",
    "failed",
    title="NVLink fabric down",
    starts="CUDA waits for the fabric (error 802), the fabric is unhealthy, or no GPU has joined it for "
    "`health.link_for`.",
    until="the fabric is ready and CUDA starts",
    advice="See that nvidia-fabricmanager runs and has the driver's version, and read its log.",
    test=fabric_down,
    is_normal_at_start=True,
    of_slot=True,
    alert=Alert(
        "HipGpuFabricDown",
        "The NVLink fabric of {gpu} is down or unhealthy.",
        # The fabric manager starts after the driver, so just after a boot the verdict is unknown.
        expr="""
            FINDINGS unless (
              gpu:hip_finding:active{severity="ticket"}
                and on (instance, gpu) hip_gpu_health_status{state="unknown"} == 1
            )
        """,
        runbook="""
            The GPU has not joined its NVSwitch fabric, or NVML says that the fabric is unhealthy. CUDA
            programs then fail to start, with error 802, or cannot reach the other GPUs.

            1. Drain the node, and run `systemctl status nvidia-fabricmanager`. The fabric manager's version
               must equal the driver's.
            2. Read its log, `/var/log/fabricmanager.log`, and look for SXids in `dmesg`.
            3. Stop the fabric manager, reset all of the node's GPUs together, and start it again. If that
               does not help, reboot.
        """,
    ),
)


def _has_no_fabric(seen: Observation) -> bool:
    """Whether the GPU is in none, as opposed to one that could not be read."""
    reading = seen.reading
    if not seen.has_reading or reading.suspended or reading.sensors_skipped or reading.fabric:
        return False
    return reading.exclusive == "mig" or not seen.has_failed_fields


def may_have_a_fabric(seen: Observation) -> bool:
    """Whether CUDA's error 802 may be the fabric's. Before Hopper, NVML does not say that there is one."""
    if fabric := seen.reading.fabric:
        return fabric.state != "ready" or not seen.reading.awaits_attestation
    return not seen.reading.awaits_attestation and not is_an_add_in_card(seen.card.identity.model or "")


def shows_a_shared_fabric(seen: Observation) -> bool:
    """Whether this GPU has long waited to join, with others, beside one that has joined."""
    has_lasted = seen.fabric_unready_seconds > seen.settings.link_for_seconds and not seen.is_starting
    return has_lasted and _unjoined_beside_joined(seen) > 1


def _idles_in_a_shared_fabric(seen: Observation) -> bool:
    """Where the fabric manager is hidden from us, this is inferred from the other GPUs, now or earlier."""
    if seen.reading.exclusive == "shared_fabric":
        return True
    if seen.reading.fabric is None or seen.reading.fabric.state != "in_progress":
        return False
    is_known = seen.card.has_shared_fabric or any(one.card.has_shared_fabric for one in seen.siblings)
    return is_known or _unjoined_beside_joined(seen) > 1


def _unjoined_beside_joined(seen: Observation) -> int:
    """How many GPUs, this one among them, wait to join a fabric that another has joined. Else 0.

    The fabric manager then works. In its shared modes it registers only the GPUs that are in use, so several
    that wait are idle. One alone is more often sick.
    """
    readings = (seen.reading, *(one.reading for one in seen.siblings))
    own, *others = (reading and reading.fabric and reading.fabric.state for reading in readings)
    return 1 + others.count("in_progress") if own == "in_progress" and "ready" in others else 0
