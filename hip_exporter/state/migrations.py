"""Brings a state file of an earlier format up to date, one version at a time, as plain JSON."""

import re
from collections.abc import Callable

from hip_exporter.health.driver_findings import cure_of
from hip_exporter.health.rules import RULES
from hip_exporter.host.driver_faults import meaning
from hip_exporter.state.format import FORMAT_VERSION, Json

_CURES_OF_MESSAGES = {
    "init_failed": "reading",
    "logged earlier": "reading",
    "reset_failed": "recovery",
    "resume_failed": "recovery",
    "bad_page_limit": "person",
    "critical_temperature": "person",
    "probe": "reset",  # format 1 named no cause
}


def migrate(state: Json) -> Json:
    while state["version"] < FORMAT_VERSION:
        state = _STEPS[state["version"]](state)
    loads = {load["vendor"]: load["id"] for load in state.get("driver_loads", ())}
    for card in (*state.get("seated", ()), *state.get("removed", ())):
        for one in filter(None, (card, card.get("former"))):
            _add_cures(one, state.get("boot_id"), loads.get(one["identity"]["vendor"]))
            _mend_replays(one)
    return state


def _mend_replays(card: Json) -> None:
    """Evidence from 0.1 lacks the flag that keeps the daemon's findings out of a replay's verdict."""
    records = (*card.get("past_evidence", ()), *(one.get("evidence") for one in card.get("findings", ())))
    for evidence in filter(None, records):
        if "replay_command" in evidence:
            evidence["replay_command"] = evidence["replay_command"].replace(
                " check --gpu", " check --probe-only --gpu"
            )


def _add_cures(card: Json, boot: str | None, load: int | None) -> None:
    """Format 2 as 0.2 wrote it has no cures or proofs. Nor has what 0.2 added after a rollback."""
    card.setdefault("driver_boot", boot)
    card.setdefault("driver_load", load)
    reset = card.get("reset_at") or {}
    at = {"boot": boot, "seconds": reset["seconds"] if reset and reset["boot"] == boot else 0.0}
    for finding in (*card.get("findings", ()), *card.get("history", ())):
        rule, cures = finding["rule"], finding.setdefault("cures", {})
        if finding.get("causes", {}).pop("peer traffic", None) and not finding["causes"]:
            finding["has_failed"] = False  # `drain_p2p` asks nothing of the GPU
        if not finding.get("causes") and _cure(rule, "probe") != "gone":
            finding["causes"] = {"probe": finding["message"]}
        for subject in finding.get("causes", {}).keys() - cures.keys():
            cures[subject] = {"kind": _cure(rule, subject), "at": at}
        finding.setdefault("has_failed", finding["verdict"] == "failed" and rule != "fabric_down")
        level = finding.get("level") or ("quick" if _cure(rule, "probe") == "pass" else None)
        proofs, evidence = finding.setdefault("proofs", []), finding.get("evidence") or {}
        if not finding.get("ended_unix") and level not in (None, *(proof["level"] for proof in proofs)):
            hunt = re.search(r"--hunt (\w+)", evidence.get("replay_command", ""))
            asked = {"level": level, "seed": evidence.get("first", {}).get("seed"), "hunt": hunt and hunt[1]}
            proofs.append({**asked, "partition": finding.get("partition"), "since": at})


def _cure(rule: str, subject: str) -> str:
    if rule != "driver_fault":
        return RULES[rule].cure if rule in RULES else "person"
    name, _, code = subject.partition(" ")
    if name in ("Xid", "SXid"):
        return cure_of(meaning("xid", int(code)), "nvidia") if name == "Xid" else "reboot"
    return _CURES_OF_MESSAGES.get(subject, "reboot")


def _from_1(old: Json) -> Json:
    state = {**old, "version": 2}
    pauses = state.pop("paused_until_unix", {})
    state["pauses"] = [
        {"gpu": None if gpu == "all" else gpu, "until_unix": end} for gpu, end in pauses.items()
    ]
    state["boot_id"] = (old.get("kernel_log_cursor") or "").partition(":")[0] or None
    for place in ("seated", "removed"):
        state[place] = [_card_from_1(card) for card in old.get(place, ())]
    return state


def _card_from_1(old: Json) -> Json:
    card = dict(old)
    counts = card.pop("error_counts", {})  # its keys were "in BLOCK" and "as KIND"
    for field, prefix in (("uncorrected", "in "), ("ras_events", "as ")):
        card[field] = {key[len(prefix) :]: count for key, count in counts.items() if key.startswith(prefix)}
    card["findings"] = [_finding_from_1(latch) for latch in card.pop("latches", ())]
    return card


def _finding_from_1(latch: Json) -> Json:
    finding = {**latch, **latch["finding"]}
    del finding["finding"]
    finding.pop("drill", None)  # always false, since no drill was stored
    first = (latch.get("evidence") or {}).get("first", {})
    finding["level"] = first.get("level")
    checks = [check["name"] for check in first.get("checks", ()) if check["status"] == "wrong_answer"]
    finding["suspects"] = [
        {"check": check, "unit": unit, "seen_unix": latch["last_seen_unix"]}
        for check in checks[:1]
        for unit in finding.get("units") or [None]
    ]
    return finding


_STEPS: dict[int, Callable[[Json], Json]] = {1: _from_1}
