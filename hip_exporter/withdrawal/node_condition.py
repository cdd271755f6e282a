"""Keeps one condition of the Kubernetes Node in step with the decision."""

import time
from collections.abc import Callable
from datetime import datetime, timezone

from msgspec.structs import replace

from hip_exporter.logs import log
from hip_exporter.withdrawal.api_server import ApiError, ApiServer, Condition
from hip_exporter.withdrawal.decision import Decision
from hip_exporter.withdrawal.reconciler import Reconciler

HEARTBEAT_SECONDS = 240.0
LOOK_SECONDS = 45.0  # a Node that is registered anew has lost the condition
# It tells our condition from one that another program has set under the same type.
_SIGNATURE = "hip-exporter: "
_DRY_RUN = "DryRun"


def wanted_condition(kind: str, decision: Decision, *, is_dry_run: bool) -> Condition | None:
    """None while a fault may be out of sight, which leaves the Node's condition as it is."""
    failed = {**decision.withdrawn, **({"node": decision.node_rules} if decision.node_rules else {})}
    if is_dry_run:
        status, reason, message = "False", _DRY_RUN, "withdraw.dry_run is on."
    elif failed:
        named = "; ".join(f"{where} {', '.join(rules)}" for where, rules in failed.items())
        status, reason, message = "True", "GPUFailed", named
    elif not decision.is_certain:
        return None
    elif decision.suspected:
        status, reason = "False", "SoftwareSuspected"
        message = "Probes fail under software that has never passed here, so no GPU is withdrawn."
    else:
        status, reason, message = "False", "NoGPUFailed", "No GPU has failed a rule of withdraw.rules."
    return Condition(kind, status, reason, _SIGNATURE + message)


class NodeCondition(Reconciler[Condition | None]):
    def __init__(self, kind: str, api: ApiServer, on_change: Callable[[], None]) -> None:
        super().__init__(None, on_change)
        self.kind, self._api = kind, api
        self._on_node: Condition | None = None  # ours, as it was last read or written
        self._heartbeat_due_monotonic = 0.0

    @property
    def is_raised(self) -> bool:
        return self._on_node is not None and self._on_node.status == "True"

    def offer(self, decision: Decision, *, is_dry_run: bool) -> None:
        self._want(wanted_condition(self.kind, decision, is_dry_run=is_dry_run))

    def _shown(self) -> object:
        return self.is_raised

    def _reconcile(self) -> float:
        node = self._api.read_node()
        wanted = self._wanted  # only now, since the read may have been slow
        found = next((one for one in node.status.conditions if one.type == self.kind), None)
        is_foreign = found is not None and not found.message.startswith(_SIGNATURE)
        self._on_node = None if is_foreign else found
        if wanted is None or (wanted.reason == _DRY_RUN and not self.is_raised):
            return LOOK_SECONDS
        if found and is_foreign and found.status == "True":
            raise ApiError(
                f"another program has set the condition {self.kind}, so it is left alone. "
                "Give withdraw.node_condition a type of its own."
            )
        is_news = not found or (found.status, found.message) != (wanted.status, wanted.message)
        is_due = is_news or time.monotonic() >= self._heartbeat_due_monotonic
        if not is_due or (is_foreign and wanted.status != "True"):
            return LOOK_SECONDS
        now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
        since = found.last_transition_time if found and found.status == wanted.status else None
        written = replace(wanted, last_heartbeat_time=now, last_transition_time=since or now)
        self._api.write_condition(node, written)
        self._on_node, self._heartbeat_due_monotonic = written, time.monotonic() + HEARTBEAT_SECONDS
        if is_news:
            tell = log.warning if self.is_raised else log.info
            tell("node condition", type=self.kind, status=written.status, message=written.message)
        return LOOK_SECONDS
