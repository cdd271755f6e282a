"""ECC counts since the driver loaded, memory repair, and what the driver asks an operator to do."""

import ctypes
from typing import Any

import pynvml

from hip_exporter.model.device import Identity
from hip_exporter.model.sample import RecoveryAction, Reliability
from hip_exporter.vendors.nvidia.queries import CONSTANT, COSTLY_SECONDS, Queries, known

_BLOCKS = {"dram": pynvml.NVML_MEMORY_LOCATION_DRAM, "sram": pynvml.NVML_MEMORY_LOCATION_SRAM}
# What `sram` stands for, on cards that count its parts apart.
_SRAM_PARTS = {
    "l1_cache": pynvml.NVML_MEMORY_LOCATION_L1_CACHE,
    "l2_cache": pynvml.NVML_MEMORY_LOCATION_L2_CACHE,
    "register_file": pynvml.NVML_MEMORY_LOCATION_REGISTER_FILE,
    "texture_memory": pynvml.NVML_MEMORY_LOCATION_TEXTURE_MEMORY,
    "texture_shared_memory": pynvml.NVML_MEMORY_LOCATION_TEXTURE_SHM,
    "cbu": pynvml.NVML_MEMORY_LOCATION_CBU,
}
_FIELDS = {
    "ecc_enabled": pynvml.NVML_FI_DEV_ECC_CURRENT,
    "rows_corrected": pynvml.NVML_FI_DEV_REMAPPED_COR,
    "rows_uncorrected": pynvml.NVML_FI_DEV_REMAPPED_UNC,
    "rows_pending": pynvml.NVML_FI_DEV_REMAPPED_PENDING,
    "rows_failed": pynvml.NVML_FI_DEV_REMAPPED_FAILURE,
    "retired_single_bit": pynvml.NVML_FI_DEV_RETIRED_SBE,
    "retired_double_bit": pynvml.NVML_FI_DEV_RETIRED_DBE,
    "pages_pending": pynvml.NVML_FI_DEV_RETIRED_PENDING,  # a flag: NVML has no count of them
    "recovery_action": pynvml.NVML_FI_DEV_GET_GPU_RECOVERY_ACTION,
}
_LIFETIME_SECONDS = 300.0
_DESKTOP_BRANDS = ("GeForce", "Quadro", "RTX", "TITAN")
# nvmlDeviceGpuRecoveryAction_t
_ACTIONS: dict[int | None, RecoveryAction] = {
    0: "none",
    1: "reset",
    2: "reboot",
    3: "drain_p2p",
    4: "drain_and_reset",
    5: "recover_imex_domain",
    6: "reset",  # of the bus
    7: "reboot",  # of the whole system
}


def read_reliability(gpu: Queries, identity: Identity) -> Reliability:
    """Call it late in a sample: a driver too old to name an action asks for a reset by failing calls."""
    fields = gpu.fields(_FIELDS)
    spare_parts = gpu.get("RepairStatus", keep_seconds=COSTLY_SECONDS) or ()  # a memory channel, a TPC
    pending = [*spare_parts, *(fields[name] for name in ("rows_pending", "pages_pending") if name in fields)]
    action = _ACTIONS.get(fields.get("recovery_action"))
    return Reliability(
        ecc_enabled=_flag(fields.get("ecc_enabled")),
        corrected=_ecc_counts(gpu, pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED),
        uncorrected=_ecc_counts(gpu, pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED),
        bad_pages=known({"retired": _retired_pages(fields)}),
        remapped_rows=known({cause: fields.get(f"rows_{cause}") for cause in ("corrected", "uncorrected")}),
        repair_pending=any(pending) if pending else None,
        repair_failed=_flag(fields.get("rows_failed")),
        recovery_action=action or _implied_action(gpu),
        ecc_expected=_is_shipped_with_ecc(gpu, identity),
        lifetime_errors=_lifetime_errors(gpu),
        is_sram_worn=gpu.ask(
            "sram", "nvmlDeviceGetSramEccErrorStatus", _is_sram_worn, keep_seconds=_LIFETIME_SECONDS
        ),
        is_record_corrupt=gpu.ask("inforom", "nvmlDeviceValidateInforom", _is_corrupt, keep_seconds=CONSTANT),
    )


def _is_sram_worn(handle: Any) -> bool:
    status = pynvml.c_nvmlEccSramErrorStatus_v1_t()
    pynvml.nvmlDeviceGetSramEccErrorStatus(handle, ctypes.byref(status))
    return bool(status.bThresholdExceeded)


def _is_corrupt(handle: Any) -> bool | None:
    """It reads the card's flash, so a refusal is not tried again."""
    try:
        pynvml.nvmlDeviceValidateInforom(handle)
    except pynvml.NVMLError as error:
        return True if error.value == pynvml.NVML_ERROR_CORRUPTED_INFOROM else None
    return False


def _implied_action(gpu: Queries) -> RecoveryAction | None:
    if pynvml.NVML_ERROR_RESET_REQUIRED in gpu.errors:
        return "reset"
    return "none" if gpu.lacks(_FIELDS["recovery_action"]) else None


def _is_shipped_with_ecc(gpu: Queries, identity: Identity) -> bool:
    """ECC is a choice on a workstation's card, and a virtual GPU's is its host's."""
    model = identity.model or ""
    is_for_desks = any(brand in model for brand in _DESKTOP_BRANDS) and "Server" not in model
    if not model or is_for_desks or identity.virtual_function:
        return False
    return pynvml.NVML_FEATURE_DISABLED not in (gpu.get("DefaultEccMode", keep_seconds=CONSTANT) or ())


def _ecc_counts(gpu: Queries, kind: int) -> dict[str, int]:
    def count(blocks: dict[str, int]) -> dict[str, int]:
        volatile = pynvml.NVML_VOLATILE_ECC
        return known({name: gpu.get("MemoryErrorCounter", kind, volatile, at) for name, at in blocks.items()})

    counts = count(_BLOCKS)
    return counts if "sram" in counts else counts | count(_SRAM_PARTS)


def _lifetime_errors(gpu: Queries) -> dict[str, int]:
    """The InfoROM keeps NVML's aggregate counts across reboots."""

    def total(kind: int) -> int | None:
        span = pynvml.NVML_AGGREGATE_ECC
        counts = [
            gpu.get("MemoryErrorCounter", kind, span, at, keep_seconds=_LIFETIME_SECONDS)
            for at in _BLOCKS.values()
        ]
        return None if set(counts) == {None} else sum(filter(None, counts))

    corrected, uncorrected = (
        pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED,
        pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED,
    )
    return known({"corrected": total(corrected), "uncorrected": total(uncorrected)})


def _retired_pages(fields: dict[str, int]) -> int | None:
    single, double = fields.get("retired_single_bit"), fields.get("retired_double_bit")
    return None if single is None or double is None else single + double


def _flag(value: int | None) -> bool | None:
    return None if value is None else bool(value)
