"""Hands each decision to the methods that are on, and reports what the scheduler has been told."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from msgspec.structs import replace

from hip_exporter.config.settings import Settings, WithdrawSettings
from hip_exporter.errors import UserError
from hip_exporter.logs import ErrorLog, log
from hip_exporter.model.device import CPU_ADDRESS
from hip_exporter.model.snapshot import Snapshot
from hip_exporter.model.withdrawal import GpuWithdrawal, Hold, Method, NodeWithdrawal
from hip_exporter.withdrawal.api_server import ApiServer
from hip_exporter.withdrawal.decision import Decision, decide
from hip_exporter.withdrawal.node_condition import NodeCondition
from hip_exporter.withdrawal.taints import Taints

if TYPE_CHECKING:
    from hip_exporter.withdrawal.amd_socket import AmdSocket

_IN_SERVICE = GpuWithdrawal()
_METHODS: dict[Method, str] = {
    "taint": "the node's taint",
    "device_taint": "its device taint",
    "amd_socket": "AMD's health socket",
    "node_condition": "the node condition",
}
_WITHDRAWN = "Withdrawn for {rules}, through {how}."
_ONLY_REPORTED = (
    "Reported for {rules}, through {how}. The scheduler reads no condition, so Pods still land here "
    "unless a controller acts on it. withdraw.taint needs none."
)
_HOLDS: dict[Hold, str] = {
    "dry_run": "Would be withdrawn for {rules}, but withdraw.dry_run is on.",
    "software_suspected": (
        "Not withdrawn for {rules}: this driver, runtime and exporter have yet to pass on any GPU here, "
        "so the software is suspect."
    ),
    "max_share": "Not withdrawn for {rules}: the fleet has reached withdraw.max_share.",
    "undelivered": "Should be withdrawn for {rules}, but the scheduler has not been told, and may use it.",
}


class Withdrawer:
    """`on_change` is called from other threads, when a method has made progress or has failed.

    With every method off, it only removes the taints that an earlier run has left.
    """

    def __init__(self, settings: Settings, on_change: Callable[[], None]) -> None:
        """Raises UserError if a method can never work."""
        withdraw, api = settings.withdraw, _api_server(settings)
        self._socket = _amd_socket(withdraw.amd_socket, on_change) if withdraw.amd_socket else None
        self._taints = Taints(api, on_change) if api else None
        kind = withdraw.node_condition
        self._condition = NodeCondition(kind, api, on_change) if kind and api else None
        self._decision = Decision()
        self._shown: dict[str, GpuWithdrawal] = {}
        self._errors = ErrorLog()

    def act(self, snapshot: Snapshot, settings: Settings) -> Snapshot:
        """Act on a snapshot, and give it back with what has been done."""
        withdraw = settings.withdraw
        if withdraw.is_on:
            self._decision = decide(snapshot, settings, self._decision)
        errors = dict(self._offer(snapshot, withdraw))
        for method, error in errors.items():
            self._errors.report("withdrawal", error, method=method)
        if not withdraw.is_on:
            return snapshot
        shown = {gpu.identity.address: self._outcome(gpu.identity.address, withdraw) for gpu in snapshot.gpus}
        self._log_changes(shown, has_errors=any(errors.values()))
        polled_unix = self._socket.polled_unix if self._socket else None
        return replace(
            snapshot,
            gpus=tuple(replace(gpu, withdrawal=shown[gpu.identity.address]) for gpu in snapshot.gpus),
            withdrawal=NodeWithdrawal(errors, polled_unix, " ".join(self._notes(errors, withdraw))),
        )

    def close(self) -> None:
        for method in (self._taints, self._condition, self._socket):
            if method:
                method.close()

    def _offer(self, snapshot: Snapshot, withdraw: WithdrawSettings) -> Iterator[tuple[Method, str | None]]:
        """Give each method the decision, and yield its error."""
        if self._socket:
            self._socket.offer(snapshot.gpus, self._decision, is_dry_run=withdraw.dry_run)
            yield "amd_socket", self._socket.error
        if self._condition:
            self._condition.offer(self._decision, is_dry_run=withdraw.dry_run)
            yield "node_condition", self._condition.error
        if self._taints:
            gpus = (gpu.identity for gpu in snapshot.gpus if gpu.identity.address != CPU_ADDRESS)
            self._taints.offer(self._decision, {gpu.address: gpu.uuid for gpu in gpus}, withdraw)
            keys: dict[Method, str | None] = {"taint": withdraw.taint, "device_taint": withdraw.device_taint}
            for method, key in keys.items():
                # One that is off still has to say if it cannot be removed.
                if key or method in self._taints.errors:
                    yield method, self._taints.error_of(method)

    def _outcome(self, address: str, withdraw: WithdrawSettings) -> GpuWithdrawal:
        if address in self._decision.suspected:
            return _held("software_suspected", self._decision.suspected[address])
        rules = self._decision.withdrawn.get(address)
        if not rules:
            return _IN_SERVICE
        if withdraw.dry_run:
            return _held("dry_run", rules)
        taints = self._taints
        told: dict[Method, object] = {
            "taint": taints and taints.is_node_tainted,
            "device_taint": taints and address in taints.tainted_gpus,
            "amd_socket": self._socket and self._socket.has_told(address),
        }
        # The scheduler reads no condition. It counts where a site leaves the rest to a controller.
        if any(told.values()) or not (withdraw.taint or withdraw.device_taint):
            told["node_condition"] = self._condition and self._condition.is_raised
        methods = tuple(method for method, is_told in told.items() if is_told)
        if not methods:
            return _held("max_share" if taints and taints.braked else "undelivered", rules)
        outcome, how = GpuWithdrawal(rules, methods), " and ".join(_METHODS[method] for method in methods)
        told_text = _ONLY_REPORTED if outcome.state == "reported" else _WITHDRAWN
        return replace(outcome, message=told_text.format(rules=", ".join(rules), how=how))

    def _notes(self, errors: dict[Method, str | None], withdraw: WithdrawSettings) -> Iterator[str]:
        yield from (f"withdraw.{method}: {error.rstrip('.')}." for method, error in errors.items() if error)
        if withdraw.dry_run:
            yield "withdraw.dry_run is on, so nothing is withdrawn."
        if self._socket and self._socket.is_serving and not self._socket.is_polled:
            yield "AMD's device plugin has not asked for the GPUs' health lately. It needs -pulse."
        if self._condition and self._condition.is_raised:
            yield f"The node condition {self._condition.kind} is True."
        if self._taints and self._taints.is_node_tainted:
            yield f"The node has the taint {withdraw.taint}."
        if count := self._taints and self._taints.braked:
            yield (
                f"{count.withdrawn} of {count.nodes} GPU nodes are withdrawn already, and withdraw.max_share "
                f"is {100 * withdraw.max_share:g}%, so this one gets no taint."
            )

    def _log_changes(self, shown: dict[str, GpuWithdrawal], *, has_errors: bool) -> None:
        for address in sorted(shown.keys() | self._shown.keys()):
            before, now = self._shown.get(address, _IN_SERVICE), shown.get(address, _IN_SERVICE)
            # A method that reports no error is only a moment away from having delivered.
            if now == before or (now.held == "undelivered" and not has_errors):
                continue
            if now.methods:
                log.warning("withdrawn", gpu=address, rules=now.rules, methods=now.methods)
            elif now.held:
                log.warning("not withdrawn", gpu=address, reason=now.held, message=now.message)
            else:
                log.info("returned" if before.methods else "withdrawal not needed", gpu=address)
            self._shown[address] = now


def _held(hold: Hold, rules: tuple[str, ...]) -> GpuWithdrawal:
    return GpuWithdrawal(rules, (), hold, _HOLDS[hold].format(rules=", ".join(rules)))


def _api_server(settings: Settings) -> ApiServer | None:
    withdraw = settings.withdraw
    try:
        return ApiServer(withdraw.own_node, settings.path.service_account)
    except UserError:
        if withdraw.node_condition or withdraw.taint or withdraw.device_taint:
            raise
        return None


def _amd_socket(path: str, on_change: Callable[[], None]) -> "AmdSocket":
    try:
        from hip_exporter.withdrawal.amd_socket import AmdSocket
    except ImportError as error:
        raise UserError(
            f"withdraw.amd_socket needs {error.name}: pip install 'hip-exporter[kubernetes]'"
        ) from None
    return AmdSocket(path, on_change)
