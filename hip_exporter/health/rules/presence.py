"""Whether a GPU is there, and answers."""

from hip_exporter.health.rules.rule import CANNOT_TELL, Alert, Answers, Observation, RuleEntry, holds_if
from hip_exporter.host.pci import DRIVERS

_GONE = Alert(
    "HipGpuMissing",
    "{gpu} has left the bus, or has no driver.",
    # A reset or a late driver takes a GPU away for a moment.
    wait_minutes=5,
    expr="max without (rule) (FINDINGS)",
    runbook="""
        A GPU that the exporter knows has been gone for 5 minutes. Either it has left the PCI bus, or it is
        there but has no driver. `hip-exporter status` says which.

        - It has left the bus. Drain the node, and save `hip-exporter report ADDRESS` and `dmesg`. Power the
          node off and on. If it happens again, reseat or replace the card.
        - It has no driver. Read `dmesg` to see why the driver refused it. After a kernel update, check that
          the driver's module was built.
        - Someone removed it on purpose. Run `hip-exporter clear ADDRESS`.
        - It is not meant for compute, and has no driver on purpose. Add it to `gpus.exclude`.
    """,
)


def missing(seen: Observation) -> Answers:
    answers: dict[str, str | None] = {}
    is_gone = seen.presence.is_gone if seen.presence else None
    if is_gone is not None:
        answers["bus"] = holds_if(is_gone, "The GPU has gone from the PCI bus.")
    if seen.is_lost is not None:
        lost = "The driver says that the GPU has fallen off the bus."
        answers["driver"] = holds_if(seen.is_lost and not is_gone, lost)
    return answers


MISSING = RuleEntry(
    "missing",
    "failed",
    title="Gone from the bus",
    starts="A GPU that was seen has left the bus, or its driver calls it lost.",
    until="the GPU returns",
    advice="See dmesg and lspci. Power-cycle the node, and reseat or replace a card that stays away.",
    test=missing,
    of_slot=True,
    alert=_GONE,
)


def driver_not_bound(seen: Observation) -> Answers:
    if seen.presence is None:
        return CANNOT_TELL
    gpu = seen.presence.on_bus
    if gpu is None or gpu.bound or seen.has_reading:
        return {"driver": None}
    if seen.presence.is_in_grace or gpu.is_between_drivers:
        return CANNOT_TELL
    instead = f" The {gpu.driver} driver has it." if gpu.driver else ""
    instead += (
        " That driver says that it does not support the card."
        if seen.presence.declined and not gpu.driver
        else ""
    )
    return {"driver": f"{gpu.address} is on the bus, but {DRIVERS[gpu.vendor]} is not bound to it.{instead}"}


DRIVER_NOT_BOUND = RuleEntry(
    "driver_not_bound",
    "failed",
    title="No driver",
    starts="A GPU is on the bus without amdgpu or nvidia, after `health.driver_grace`.",
    until="the driver binds",
    advice="See dmesg for the driver's reason. If the GPU is not for compute, list it in gpus.exclude.",
    test=driver_not_bound,
    of_slot=True,
    alert=_GONE,
)


def telemetry_lost(seen: Observation) -> Answers:
    """A GPU that is missing or has no driver has a finding that says more."""
    if seen.has_reading or any(missing(seen).values()) or any(driver_not_bound(seen).values()):
        return {"sample": None}
    silence = seen.presence and seen.presence.silence
    return {"sample": f"The GPU gives no readings: {silence}"} if silence else CANNOT_TELL


TELEMETRY_LOST = RuleEntry(
    "telemetry_lost",
    "unknown",
    title="No fresh readings",
    starts="A sample fails or times out, or the driver has not loaded yet.",
    until="a sample succeeds",
    advice="Run `hip-exporter doctor`.",
    test=telemetry_lost,
    of_slot=True,
    alert=Alert(
        "HipGpuDataStale",
        "{gpu} gives no fresh readings.",
        # A stalled exporter makes no findings, but its readings still expire. A node whose driver offers no
        # GPU gets 10 minutes more, which outlasts the default `health.driver_grace`.
        expr="""
            max without (rule) (
              FINDINGS
              or on (instance, gpu) label_replace(
                hip_gpu_up == 0 unless on (instance, gpu) hip_gpu_paused == 1, "severity", "ticket", "", "")
            )
              unless on (instance, gpu) gpu:hip_finding:active{rule=~"missing|driver_not_bound|driver_fault"}
              unless on (instance) (hip_gpus_detected == 0 unless hip_gpus_detected offset 10m == 0)
        """,
        wait_minutes=10,
        runbook="""
            The exporter answers, but it has had no readings from this GPU for 10 minutes, so the GPU's
            health is unknown. If the driver offers no GPU at all, the alert waits 20 minutes, since the
            driver may still be loading.

            - `hip_gpu_sample_errors_total{source="timeout"}` is rising. A read is blocked in the driver.
              The GPU may be hung. Read `dmesg`.
            - `hip_exporter_backend_up` is 0. The exporter cannot reach the driver. Run
              `hip-exporter doctor`.
            - `http://NODE:10942/-/healthy` fails. The exporter has stalled. Restart it. Please report it,
              with its log.
        """,
    ),
)
