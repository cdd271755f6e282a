"""What the driver reports, and asks for."""

from hip_exporter.health.rules.rule import Alert, Answers, Observation, RuleEntry, holds_if

DRIVER_FAULT = RuleEntry(
    "driver_fault",
    "failed",
    title="Fatal fault in the driver's log",
    starts="An Xid, a fatal SXid or an amdgpu message says that the GPU is at fault, or its start-up failed.",
    cure="reset",
    advice="See dmesg for the driver's own words. After the repair, `hip-exporter retest` tests it at once.",
    alert=Alert(
        "HipGpuDriverFault",
        "The driver reports a fatal fault of {gpu}.",
        wait_minutes=0,
        runbook="""
            The driver has logged a fault from which the GPU does not recover by itself. That is a fatal Xid
            or SXid, a start-up that failed, or an amdgpu reset that did not work. An Xid that a job's own
            program causes never raises this alert. A fatal SXid comes from an NVSwitch, so it raises the
            alert on every NVIDIA GPU of the node.

            1. Drain the node. `hip-exporter status` names the event, and gives the vendor's advice.
            2. Save `hip-exporter report ADDRESS` and `dmesg`. On NVIDIA, also run `nvidia-bug-report.sh`.
            3. Do what `status` says will end it. Pause the exporter before you reset a GPU.
            4. The GPU is then tested unasked. If the finding outlasts a reset, that left no trace: run
               `hip-exporter clear ADDRESS --rule driver_fault`, and then `hip-exporter retest ADDRESS`.

            Replace a card that does this again.
        """,
    ),
)


def reset_required(seen: Observation) -> Answers:
    answers: dict[str, str | None] = {}
    reliability = seen.reading.reliability
    if reliability.repair_failed is not None:
        answers["repair"] = holds_if(reliability.repair_failed, "The GPU could not repair its faulty memory.")
    if action := reliability.recovery_action:
        # The end of `action` is taken as the sign of a reset.
        asked = f"The driver asked for the recovery action {action}."
        answers["action"] = holds_if(reliability.needs_reset, asked)
    return answers


RESET_REQUIRED = RuleEntry(
    "reset_required",
    "failed",
    title="Needs a reset",
    starts="The driver asks for a recovery action, or a memory repair has failed.",
    until="the driver stops saying so",
    advice="Drain the GPU and do as the driver asks. Replace a card that could not repair itself.",
    test=reset_required,
    alert=Alert(
        "HipGpuNeedsReset",
        "{gpu} needs a reset, or has failed to repair its memory.",
        wait_minutes=0,
        runbook="""
            Either NVIDIA's driver has asked for a recovery action, or the card has failed to repair its
            memory. Drain the node, and see which it is:

            - If `hip_gpu_recovery_action_info` names an action, such as a reset or a reboot, take that
              action.
            - If `hip_gpu_repair_failed` is 1, replace the card. Send `hip-exporter report ADDRESS` with it.
        """,
    ),
)
