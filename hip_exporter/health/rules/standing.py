"""Why a GPU with no fault in sight is not yet called well."""

from hip_exporter.health.rules.rule import CANNOT_TELL, Alert, Answers, Observation, RuleEntry

AWAITING_PROOF = RuleEntry(
    "awaiting_proof",
    "unknown",
    title="Cured, and not yet proved",
    starts="A finding that failed the GPU has had its cure.",
    cure="pass",
    advice="The daemon runs a quick or standard probe as soon as it may. `hip-exporter retest` runs any now.",
    alert=Alert(
        "HipGpuAwaitingProof",
        "{gpu} has had its repair, and has passed no probe for an hour since.",
        wait_minutes=60,
        runbook="""
            This GPU had failed, and has since been reset, rebooted or cleared. It stays out of service until
            it passes a probe as hard as the one that failed. `hip-exporter status` says which, and why none
            has run: a job may hold the GPU, or it may need the deep level.

            Once the GPU is idle, run `hip-exporter retest ADDRESS`.
        """,
    ),
)


def state_unreadable(seen: Observation) -> Answers:
    if seen.unread_state is None:
        return CANNOT_TELL
    episode = seen.card.episode("state_unreadable")
    return dict.fromkeys(episode.causes if episode else ()) | {
        name: f"{name} may hold faults of this GPU, and cannot be read: {why}."
        for name, why in seen.unread_state.items()
        if name not in seen.card.cleared_files
    }


STATE_UNREADABLE = RuleEntry(
    "state_unreadable",
    "unknown",
    title="Stored faults cannot be read",
    starts="A state file is damaged, is of a later format, or cannot be read from the disk.",
    until="the file can be read or is deleted, or on `hip-exporter clear node`",
    advice="Upgrade again, or restore the file. Clear it only if no GPU of this node had failed.",
    test=state_unreadable,
    of_slot=True,
    alert=Alert(
        "HipGpuStateUnreadable",
        "The faults on record for {gpu} cannot be read.",
        runbook="""
            The exporter cannot read a state file, so it does not know whether this node's GPUs had failed.
            It calls none of them `ok`, and keeps them withdrawn. `hip-exporter status` names the file.

            - It is from a newer release. Upgrade again, and the file is taken in.
            - The disk refuses. Mend the disk, or the rights on `path.state`.
            - It is damaged. Look in Prometheus for this node's last findings, and deal with any card that
              had failed. Then run `hip-exporter clear node`.
        """,
    ),
)
