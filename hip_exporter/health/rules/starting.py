"""Whether any job could start on a GPU."""

from hip_exporter.health.rules.links import may_have_a_fabric
from hip_exporter.health.rules.rule import Alert, Answers, Observation, RuleEntry, holds_if
from hip_exporter.health.software import has_passed_under, software_of
from hip_exporter.health.trends import has_tenant
from hip_exporter.model.probe import ProbeResult, Skip
from hip_exporter.model.sample import MISMATCHED_LIBRARIES

_ROOM_FOR_A_CONTEXT_BYTES = 2 << 30  # several times what one takes
_BLOCKED_SECONDS = 600  # NVML and CUDA wait on the same locks, and a busy GPU holds them for seconds
_PROHIBITED = "The compute mode is PROHIBITED. `nvidia-smi --compute-mode=DEFAULT` lets jobs start."
_UNATTESTED = (
    "This confidential guest's GPUs are not ready. Attest, and run `nvidia-smi conf-compute -srs 1`."
)
_NOT_READY = (
    "CUDA says that the system is not ready, and this card has no fabric to wait for. "
    "In a confidential guest, attest it and run `nvidia-smi conf-compute -srs 1`."
)


def cannot_start(seen: Observation) -> Answers:
    answers: dict[str, str | None] = {}
    reading = seen.reading
    if seen.presence and seen.presence.is_mismatched:
        answers["libraries"] = MISMATCHED_LIBRARIES
    if seen.blocked_seconds >= _BLOCKED_SECONDS and seen.card.identity.vendor == "nvidia":
        answers["blocked"] = "The driver has answered no call about this GPU for 10 minutes."
    if seen.has_reading and not reading.suspended and not reading.sensors_skipped:
        answers["libraries"] = answers["blocked"] = None
        answers["mode"] = holds_if(reading.is_prohibited, _PROHIBITED)
        answers["attestation"] = holds_if(reading.awaits_attestation, _UNATTESTED)
        # A reset takes seconds, and sensors count as lost only after many samples.
        is_stuck = reading.is_being_reset and seen.card.episode("sensors_lost")
        answers["reset"] = holds_if(is_stuck, "The driver began to reset the GPU, and has not finished.")
    if seen.refusals == 0:
        answers["probe"] = None
    elif (
        seen.refusal and seen.refusal.skip and (told := _if_every_jobs(seen, seen.refusal, seen.refusal.skip))
    ):
        answers["probe"] = told
    return answers


def _if_every_jobs(seen: Observation, refusal: ProbeResult, skip: Skip) -> str | None:
    """Tell of a probe's refusal if the readings beside it show that a job would meet it too."""
    reading, is_repeated = seen.reading, (seen.refusals or 0) > 1  # a reset refuses everyone for a moment
    match skip.obstacle:
        case "libraries" | "licence":
            return skip.message
        case "device_file" if is_repeated:
            return skip.message
        case "not_ready" if seen.has_reading and not may_have_a_fabric(seen):
            return _UNATTESTED if reading.awaits_attestation else _NOT_READY
        case "unlisted" if seen.card.identity.vendor == "nvidia":
            # NVML reads it with our own rights. CUDA lists no whole GPU under MIG, or on a host of guests.
            is_for_cuda = reading.processes is not None and reading.exclusive is None
            return holds_if(is_for_cuda, "CUDA does not list the GPU, though NVML reads it.")
        case "unlisted" if is_repeated and has_passed_under(software_of(seen.card, refusal), seen.card):
            return "HIP no longer lists the GPU, though it has passed under this software."
        case "no_context" if is_repeated and has_tenant(reading) is False:
            is_empty = (reading.memory_free_bytes or 0) >= _ROOM_FOR_A_CONTEXT_BYTES
            return holds_if(is_empty, "CUDA finds no memory for a context, though the GPU is empty.")
    return None


CANNOT_START = RuleEntry(
    "cannot_start",
    "failed",
    title="No job can start",
    starts="Every new process would be refused, as when the driver's libraries no longer match its module.",
    until="the obstacle has gone",
    advice="No job can start on it. Remove the cause, or see dmesg and reboot.",
    test=cannot_start,
    is_normal_at_start=True,
    of_slot=True,
    alert=Alert(
        "HipGpuCannotStart",
        "No job can start on {gpu}.",
        runbook="""
            The driver refuses every new process, though jobs that are running may go on. The card is
            probably sound. `hip-exporter status` names the cause.

            - The libraries and the kernel module differ after an upgrade. Drain the node, and reboot it.
            - A licence, an attestation or the compute mode is in the way. Mend that. If idle GPUs are
              `PROHIBITED` on purpose, add `cannot_start` to `health.disabled_rules`.
            - The runtime no longer lists the GPU, the driver blocks, or a reset never ends. Save `dmesg`,
              and reboot.
        """,
    ),
)
