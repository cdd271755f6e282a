"""Carries out `clear` and the daemon's part of `retest`: what a person says after seeing to a GPU."""

import msgspec

from hip_exporter.config.settings import Settings
from hip_exporter.control.messages import Clear, RetestPlan
from hip_exporter.errors import UserError
from hip_exporter.health.gpu import Gpu
from hip_exporter.health.life import AWAITING_PROOF
from hip_exporter.health.node import Node
from hip_exporter.health.rules import RULES


def clear_gpu(node: Node, gpu: Gpu, request: Clear) -> str:
    """Give what has ended, and what has not."""
    shown = {finding.rule for finding in gpu.findings}
    if unknown := [rule for rule in request.rules if rule not in RULES and rule not in shown]:
        raise UserError(f"{unknown[0]!r} is no rule: `hip-exporter status` names each finding's")
    if node.is_absent(gpu) and "missing" in (request.rules or ["missing"]):
        node.stop_expecting(gpu)
        return f"{gpu.address} is no longer expected."
    cleared = gpu.clear(request.rules, forget=request.forget)
    told = [
        f"Cleared {', '.join(cleared)} on {gpu.address}."
        if cleared
        else f"Nothing was cleared on {gpu.address}."
    ]
    told += ["Its links and sensors are learnt anew."] if request.forget else []
    for finding in gpu.findings:
        if finding.rule == AWAITING_PROOF:
            told.append(f"It returns {finding.ends}: `hip-exporter retest {gpu.address}` runs that now.")
        elif finding.rule in (request.rules or shown):
            told.append(f"The cause of {finding.rule} is still there.")
    return " ".join(told)


def clear_node(node: Node, request: Clear, settings: Settings) -> str:
    """Unreadable state goes first, and alone: whoever clears it may not know that a GPU has gone too."""
    if request.forget or set(request.rules) - {"state_unreadable", "missing"}:
        raise UserError("`clear node` ends only state_unreadable and missing: name a GPU for anything else")
    if "state_unreadable" in (request.rules or ["state_unreadable"]):
        cleared = [gpu for gpu in node.gpus.values() if gpu.clear(["state_unreadable"])]
        if cleared or request.rules == ("state_unreadable",):
            return f"Cleared state_unreadable on {len(cleared)} GPUs."
    if settings.gpus.expected is not None:
        raise UserError("gpus.expected sets how many GPUs are expected: change it, and reload")
    node.expect_only_those_present()
    return f"{node.most_seen} GPUs are expected now."


def plan_retest(gpu: Gpu) -> RetestPlan:
    before = tuple(finding for finding in gpu.findings if not finding.drill)
    return RetestPlan(gpu.address, before, msgspec.to_builtins(gpu.proofs_owed()))
