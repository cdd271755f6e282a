"""What probes show."""

from hip_exporter.health.rules.rule import CANNOT_TELL, Alert, Answers, Observation, RuleEntry, holds_if

WRONG_ANSWER = RuleEntry(
    "wrong_answer",
    "failed",
    title="Wrong answer, repeated",
    starts="A wrong answer repeats, at once or within `health.mismatch_hold`.",
    cure="person",
    advice="Take the GPU out of service, doubt its recent jobs, and return the card with its evidence.",
    of_probe=True,
    alert=Alert(
        "HipGpuWrongAnswer",
        "{gpu} computed a wrong answer twice.",
        wait_minutes=0,
        pages=True,
        runbook="""
            The GPU computed a wrong result, and then did so again in a new process. Jobs on it may be
            producing wrong numbers without any error.

            1. Take the node out of service.
            2. Run `hip-exporter report ADDRESS > report.txt`. The report names the check that failed, and
               the compute unit or memory offset at fault. It also lists the card's recent jobs.
            3. Warn the owners of those jobs. For older jobs, see "Who ran here" in
               [the node dashboard](prometheus.md#finding-the-jobs-that-ran-on-a-bad-gpu).
            4. Once the GPU is idle, run the replay command that the report gives. Then run
               `hip-exporter check --probe-only --level deep --gpu ADDRESS`.
            5. Send the card back with the report, even if those two pass. Faults of this kind come and go
               with heat.
        """,
    ),
)

MISMATCH = RuleEntry(
    "mismatch",
    "degraded",
    title="Wrong answer, once",
    starts="One probe computes wrongly.",
    cure="time",
    advice="Run `hip-exporter check --level deep` between jobs. A second one on this unit fails the GPU.",
    of_probe=True,
    alert=Alert(
        "HipGpuMismatch",
        "{gpu} gave one wrong answer, which did not repeat.",
        # While its repeat runs, every wrong answer is a mismatch.
        wait_minutes=2,
        runbook="""
            The GPU gave one wrong answer, but was right when the probe was repeated. When it is next idle,
            run `hip-exporter check --level deep --gpu ADDRESS`.

            If it happens again, follow [HipGpuWrongAnswer](#hipgpuwronganswer), above all if the same
            compute unit is named.
        """,
    ),
)

INCONCLUSIVE = RuleEntry(
    "inconclusive",
    "unknown",
    title="Wrong, and no unit is blamed",
    starts="All units go wrong alike, or many dissent in a check that has yet to pass on a like GPU.",
    cure="pass",
    advice="Suspect the runtime, the compiler or the exporter, and report it with `check --json`.",
    of_probe=True,
    alert=Alert(
        "HipProbeInconclusive",
        "Every unit of {gpu} gives the same wrong answer. Suspect the software.",
        wait_minutes=0,
        runbook="""
            A check went wrong in a way that points at no compute unit. Every unit gave the same wrong
            answer, or the GPU's event timer misbehaved, or many units dissented in a check that has yet to
            pass on a like GPU of the node. The likely cause is the compiler, the runtime or the exporter's
            own reference answer. For now, that check proves nothing on this GPU.

            Do not drain the node. See whether the runtime or the driver has changed. Please report it, with
            the output of `hip-exporter check --json --gpu ADDRESS`.
        """,
    ),
)

_HUNG = Alert(
    "HipGpuHung",
    "{gpu} does not finish its probe.",
    wait_minutes=0,
    runbook="""
        The GPU does not finish its probe. If the label `rule` is `hang`, two probes in a row failed, and
        the second ran out of time. If it is `stuck_probe`, a probe is blocked in the driver and cannot be
        killed.

        1. Drain the node.
        2. Save `hip-exporter report ADDRESS` and `dmesg`. They should show a ring timeout on AMD, or an Xid
           on NVIDIA.
        3. Pause the exporter, and then reset the GPU or reboot. A stuck probe usually needs the reboot.

        Replace a card that hangs again.
    """,
)

HANG = RuleEntry(
    "hang",
    "failed",
    title="Probe hangs",
    starts="Two probes in a row fail and the second times out, or a failed one cannot be killed.",
    cure="pass",
    advice="Drain the GPU, see dmesg, and reset the GPU or reboot the node.",
    of_probe=True,
    alert=_HUNG,
)

CRASH = RuleEntry(
    "crash",
    "failed",
    title="Probe crashes",
    starts="Two probes in a row fail, and the second crashes or meets a runtime error.",
    cure="pass",
    advice="Drain the GPU, see dmesg, and reset it. If every GPU crashes, suspect the runtime.",
    of_probe=True,
    alert=Alert(
        "HipGpuProbeCrashing",
        "Probes keep crashing on {gpu}.",
        wait_minutes=0,
        runbook="""
            Two probes in a row died on this GPU, so jobs are likely to die on it too.

            1. Drain the node, and run `hip-exporter doctor`.
            2. If all of the node's GPUs crash, check that the runtime's version suits the driver's.
            3. If only one crashes, read `dmesg`, and reset that GPU.
        """,
    ),
)


def stuck_probe(seen: Observation) -> Answers:
    if seen.probe_is_stuck is None:
        return CANNOT_TELL
    return {"probe": holds_if(seen.probe_is_stuck, "A probe is stuck in the driver, and cannot be killed.")}


STUCK_PROBE = RuleEntry(
    "stuck_probe",
    "failed",
    title="Probe cannot be killed",
    starts="A killed probe is still there after another `probe.timeout`.",
    until="the process is gone",
    advice="Reset the GPU, or reboot the node.",
    test=stuck_probe,
    of_probe=True,
    of_slot=True,
    alert=_HUNG,
)


UNRESPONSIVE = RuleEntry(
    "unresponsive",
    "degraded",
    title="Probes time out beside a tenant",
    starts="Three probes in a row time out beside a tenant.",
    cure="pass",
    advice="See whether the tenant's job still makes progress. If not, end it and reset the GPU.",
    of_probe=True,
    alert=Alert(
        "HipGpuUnresponsive",
        "Probes beside a tenant keep timing out on {gpu}.",
        wait_minutes=0,
        runbook="""
            Probes that ran while a job was using the GPU have timed out again and again. The GPU may be
            hung. Or the job's kernels may be so long that a probe never gets its turn.

            Ask the job's owner whether it is making progress, and read `dmesg`. Once the GPU is idle, run
            `hip-exporter check --probe-only --gpu ADDRESS`. If that passes, the GPU is not hung.
        """,
    ),
)

SLOW_UNIT = RuleEntry(
    "slow_unit",
    "degraded",
    title="One slow compute unit",
    starts="One compute unit is far slower than the rest.",
    cure="pass",
    advice="Run `hip-exporter check --level deep` again. If it names the same unit, return the card.",
    of_probe=True,
    alert=Alert(
        "HipGpuSlowUnit",
        "One compute unit of {gpu} is far slower than the rest.",
        wait_minutes=0,
        runbook="""
            One compute unit takes far longer than the others for the same work. Its answers are right, but
            any kernel that uses the whole GPU has to wait for it. `hip-exporter status` names the unit.

            Reset the GPU between jobs, and run `hip-exporter check --level deep --gpu ADDRESS`. If the same
            unit is slow again, send the card back with that output and `hip-exporter report ADDRESS`.
        """,
    ),
)
