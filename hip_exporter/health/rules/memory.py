"""The state of a GPU's memory."""

from hip_exporter.health.rules.rule import CANNOT_TELL, Alert, Answers, Observation, RuleEntry, holds_if
from hip_exporter.health.trends import has_tenant

_MOST_RETIRED_PAGES = {"nvidia": 63, "amd": 256}  # DCGM's, and ours: AMD retires up to 16 pages an error
_MOST_REMAPPED_ROWS = 512  # DCGM's, for uncorrectable errors


UNCORRECTABLE_ERROR = RuleEntry(
    "uncorrectable_error",
    "failed",
    title="Uncorrectable error",
    starts="The card's own count of uncorrected errors rises.",
    cure="reset",
    advice="Drain the GPU and reset it, which retires the bad memory. Doubt the job that was running.",
    alert=Alert(
        "HipGpuUncorrectableError",
        "{gpu} has a new uncorrectable error.",
        wait_minutes=0,
        runbook="""
            The GPU's count of uncorrectable ECC errors, or of fatal RAS events, has risen. Data was lost,
            and the job that owned it has probably died.

            1. Drain the node, and save `hip-exporter report ADDRESS`.
            2. Pause the exporter and reset the GPU. That takes the bad memory out of use.
            3. If the finding outlasts the reset, run `hip-exporter clear ADDRESS --rule uncorrectable_error`.
            4. Run `hip-exporter retest ADDRESS`. To test all of its memory too, run
               `hip-exporter check --level deep --gpu ADDRESS`.

            Replace a card that does this again.
        """,
    ),
)


def repair_pending(seen: Observation) -> Answers:
    pending = seen.reading.reliability.repair_pending
    if pending is None:
        return CANNOT_TELL
    return {"repair": holds_if(pending, "Faulty memory waits to be taken out of use.")}


REPAIR_PENDING = RuleEntry(
    "repair_pending",
    "degraded",
    title="Memory repair pending",
    starts="A page or row waits to be retired.",
    until="the repair is made",
    advice="Reset the GPU between jobs.",
    test=repair_pending,
    alert=Alert(
        "HipGpuRepairPending",
        "{gpu} has a memory repair that waits for a reset.",
        runbook="""
            The GPU has found faulty memory, and will keep using it until the next reset. Reset the GPU
            between jobs.
        """,
    ),
)


def stranded_vram(seen: Observation) -> Answers:
    unowned = seen.reading.memory_unowned_bytes
    if unowned is None:
        return CANNOT_TELL
    if unowned < seen.settings.stranded_vram_bytes:
        return {"vram": None}
    if has_tenant(seen.reading):
        return CANNOT_TELL  # NVML charges managed memory to nobody, though a tenant holds it
    return {"vram": f"{unowned / 2**30:.1f} GiB of VRAM was in use when last read, and no process owned it."}


STRANDED_VRAM = RuleEntry(
    "stranded_vram",
    "degraded",
    title="VRAM with no owner",
    starts="With no compute process, `health.stranded_vram_bytes` stay in use for "
    "`health.stranded_vram_for`.",
    until="the memory is freed",
    advice="Look for a process that is stuck as it exits. A reset of the GPU frees the memory.",
    test=stranded_vram,
    wait_seconds=lambda settings: settings.health.stranded_vram_for_seconds,
    alert=Alert(
        "HipGpuStrandedVram",
        "{gpu} holds VRAM that no process owns.",
        runbook="""
            VRAM is in use, although no compute process has the GPU. The next job may not fit.

            Run `fuser -v /dev/kfd /dev/nvidia*` to look for a process that got stuck while exiting. If
            there is none, reset the GPU between jobs.
        """,
    ),
)


def ecc_disabled(seen: Observation) -> Answers:
    reliability = seen.reading.reliability
    if reliability.ecc_enabled is None:
        return CANNOT_TELL
    is_off = reliability.ecc_expected and not reliability.ecc_enabled
    return {"ecc": holds_if(is_off, "ECC last read as off, so an error in memory would go unnoticed.")}


ECC_DISABLED = RuleEntry(
    "ecc_disabled",
    "degraded",
    title="ECC off",
    starts="ECC is off on a data-centre card.",
    until="ECC is on",
    advice="Turn ECC on and reset the GPU. If it is off on purpose, add this to health.disabled_rules.",
    test=ecc_disabled,
    alert=Alert(
        "HipGpuEccDisabled",
        "{gpu} has ECC turned off.",
        runbook="""
            ECC is off on a data-centre card. A flipped bit in its VRAM would reach a job's results, and
            nobody would know.

            - On NVIDIA, run `nvidia-smi -i ADDRESS -e 1`, and reset the GPU.
            - On AMD, look for `amdgpu.ras_enable=0` among the module's parameters.
            - If ECC is off on purpose, add `ecc_disabled` to `health.disabled_rules`.
        """,
    ),
)


def worn_memory(seen: Observation) -> Answers:
    answers: dict[str, str | None] = {}
    reliability, most_pages = seen.reading.reliability, _MOST_RETIRED_PAGES.get(seen.card.identity.vendor)
    if most_pages and (pages := reliability.bad_pages.get("retired")) is not None:
        answers["pages"] = holds_if(pages >= most_pages, f"The GPU has retired {pages} pages of memory.")
    if (rows := reliability.remapped_rows.get("uncorrected")) is not None:
        answers["rows"] = holds_if(
            rows >= _MOST_REMAPPED_ROWS, f"The GPU has replaced {rows} rows of memory."
        )
    if (is_worn := reliability.is_sram_worn) is not None:
        answers["sram"] = holds_if(is_worn, "Uncorrectable errors in SRAM have passed NVIDIA's limit.")
    if (is_corrupt := reliability.is_record_corrupt) is not None:
        answers["inforom"] = holds_if(
            is_corrupt, "The InfoROM, which lists the card's bad memory, is corrupt."
        )
    return answers


WORN_MEMORY = RuleEntry(
    "worn_memory",
    "degraded",
    title="Memory worn out",
    starts="The card has retired too many pages, or replaced too many rows. Or NVIDIA's driver says that "
    "its SRAM is past the limit for errors, or that its InfoROM is corrupt.",
    until="the card is replaced",
    advice="Its memory cannot be relied on. Return the card.",
    test=worn_memory,
    alert=Alert(
        "HipGpuWornMemory",
        "{gpu} has memory that is worn out, or can no longer be repaired.",
        runbook="""
            The card has retired so many pages, or remapped so many rows, that it may be unable to repair
            its next memory fault. `hip_gpu_bad_pages` and `hip_gpu_remapped_rows` give the counts. A reset
            does not lower them, so plan to replace the card.

            Do the same if `hip-exporter status` names SRAM or the InfoROM. `nvidia-smi -q` shows both.
        """,
    ),
)
