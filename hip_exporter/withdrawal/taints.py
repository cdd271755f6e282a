"""Keeps the node's taint and its devices' taints in step with the decision, as far as the brake allows."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from http import HTTPStatus

from msgspec import Struct

from hip_exporter.config.settings import WithdrawSettings
from hip_exporter.logs import log
from hip_exporter.model.withdrawal import Method
from hip_exporter.withdrawal import brake
from hip_exporter.withdrawal.api_server import ApiError, ApiServer, Node
from hip_exporter.withdrawal.decision import Decision
from hip_exporter.withdrawal.device_rules import SIGNATURE, DeviceRules, Rule, wanted_rules
from hip_exporter.withdrawal.reconciler import Reconciler

LOOK_SECONDS = 10.0  # while something is withdrawn: a driver may rename its devices at any time
_IDLE_SECONDS = 300.0
_BRAKED_SECONDS = 30.0
_COUNTS_PER_SECOND = 2  # that a whole fleet behind the brake asks of the API server
_NOT_OURS_TO_SEE = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)


class _Wanted(Struct, frozen=True):
    decision: Decision = Decision()
    uuids: Mapping[str, str | None] = {}  # by address
    taint: str | None = None  # the keys, which are None in a dry run too
    device_taint: str | None = None
    max_share: float = 0.0

    @property
    def is_on(self) -> bool:
        return bool(self.taint or self.device_taint)


class Taints(Reconciler[_Wanted]):
    """The cluster itself is the record of what we have made. So a taint that was turned off is found too."""

    def __init__(self, api: ApiServer, on_change: Callable[[], None]) -> None:
        super().__init__(_Wanted(), on_change)
        self.is_node_tainted = False
        self.tainted_gpus: frozenset[str] = frozenset()
        self.braked: brake.Count | None = None
        self._api, self._rules = api, DeviceRules(api)
        self.errors: dict[Method, str] = {}
        self._braked_seconds = 0.5

    def error_of(self, method: Method) -> str | None:
        return self.errors.get(method) if self.errors else self.error

    def offer(self, decision: Decision, uuids: Mapping[str, str | None], settings: WithdrawSettings) -> None:
        keys = (None, None) if settings.dry_run else (settings.taint, settings.device_taint)
        self._want(_Wanted(decision, uuids, *keys, settings.max_share) if any(keys) else _Wanted())

    def _shown(self) -> object:
        return self.is_node_tainted, self.tainted_gpus, self.braked

    def _reconcile(self) -> float:
        errors: dict[Method, str] = {}
        try:
            wait_seconds = self._follow(errors)
        except ApiError:
            self.errors = {}
            raise
        self.errors = errors
        if errors:
            raise ApiError(" ".join(errors.values()))
        return wait_seconds

    def _follow(self, errors: dict[Method, str]) -> float:
        try:
            node = self._api.read_node()
        except ApiError as error:
            if self._wanted.is_on or error.status not in _NOT_OURS_TO_SEE:
                raise
            return _IDLE_SECONDS
        wanted = self._wanted  # only now, since the read may have been slow
        decision = wanted.decision
        has_place = node.metadata.labels.get(brake.LABEL) == "true"
        was_tainted = any(taint.get("value") == SIGNATURE for taint in node.spec.taints)
        wants_taint = bool(wanted.taint) and (
            decision.has_failed or (was_tainted and not decision.is_certain)
        )

        existing: dict[str, Rule] = {}
        rules: set[Rule] = set()
        out = self.tainted_gpus  # as last known, if the rules cannot be read
        with _noted(errors, "device_taint"):
            existing = self._read_rules(wanted) if wanted.device_taint or has_place else {}
            rules = set(existing.values())  # which stand, if the devices cannot be read
            out = frozenset(rule.gpu for rule in rules)
            rules, out = self._plan_rules(wanted, existing, errors)

        # What is withdrawn already stays so, whatever the rest of the fleet has done since.
        braked = None
        if was_tainted or existing:
            node = brake.set_label(self._api, node, "true")
        elif wants_taint or rules:
            node, braked = brake.take_place(self._api, node, wanted.max_share)
        if braked:
            wants_taint, rules, out = False, set(), frozenset()
        self.braked = braked

        with _noted(errors, "taint"):
            node = self._write_taint(node, wanted.taint if wants_taint else None)
        with _noted(errors, "device_taint"):
            # The server may refuse a rule that is yet to be made.
            self.tainted_gpus -= {rule.gpu for rule in rules.difference(existing.values())}
            self._rules.change(node, existing, rules)
            self.tainted_gpus = out
        if not (wants_taint or rules or (errors and (has_place or was_tainted or existing))):
            # A node with no GPU must not add to the number of which the brake takes its share.
            brake.set_label(self._api, node, "false" if wanted.uuids else None)
        return self._next_look(is_busy=wants_taint or bool(rules) or decision.has_failed)

    def _next_look(self, *, is_busy: bool) -> float:
        if not self.braked:
            self._braked_seconds = 0.5
            return LOOK_SECONDS if is_busy else _IDLE_SECONDS
        # Soon at first, since the nodes that were counted may all have given way, as this one has.
        longest_seconds = max(_BRAKED_SECONDS, self.braked.nodes / _COUNTS_PER_SECOND)
        self._braked_seconds = min(2 * self._braked_seconds, longest_seconds)
        return self._braked_seconds

    def _read_rules(self, wanted: _Wanted) -> dict[str, Rule]:
        try:
            return self._rules.ours()
        except ApiError as error:
            if wanted.device_taint or error.status not in _NOT_OURS_TO_SEE:
                raise
            return {}

    def _plan_rules(
        self, wanted: _Wanted, existing: Mapping[str, Rule], errors: dict[Method, str]
    ) -> tuple[set[Rule], frozenset[str]]:
        """Give the rules that should exist, and the GPUs that the scheduler can then give to nobody."""
        if not wanted.device_taint:
            return set(), frozenset()
        decision = wanted.decision
        out = {
            *decision.withdrawn,
            *(rule.gpu for rule in existing.values() if decision.is_undecided(rule.gpu)),
        }
        devices = self._rules.devices({**dict.fromkeys(out), **wanted.uuids})
        rules = wanted_rules(wanted.device_taint, out, devices, existing.values())
        with_rules = frozenset(rule.gpu for rule in rules)
        drivers = {device.driver for device, gpu in devices.items() if gpu}
        strangers = [one.device for one, gpu in devices.items() if not gpu and one.driver in drivers]
        if wanted.uuids and not drivers:
            errors["device_taint"] = (
                f"no ResourceSlice of {self._api.node_name} has a device with a GPU's PCI address or UUID. "
                "It needs the vendor's DRA driver. With a device plugin, use withdraw.taint."
            )
        elif strangers and (unfound := out - with_rules):
            errors["device_taint"] = (
                f"no device has the PCI address or UUID of {min(unfound)}, which may be {min(strangers)}. "
                "Upgrade the DRA driver, or use withdraw.taint."
            )
        else:
            return rules, frozenset(out)  # a GPU that its driver does not list needs no rule
        return rules, with_rules

    def _write_taint(self, node: Node, key: str | None) -> Node:
        """Leave the node with our taint of this key alone. Somebody else's of the same key does as well."""
        ours = {"key": key, "value": SIGNATURE, "effect": "NoSchedule"}
        before = node.spec.taints
        taints = [one for one in before if one.get("value") != SIGNATURE or one.get("key") == key]
        self.is_node_tainted = any(
            (one.get("key"), one.get("effect")) == (key, "NoSchedule") for one in taints
        )
        if key and not self.is_node_tainted:
            taints.append(ours)
        if taints != before:
            node = self._api.write_node(node, taints=taints)
            tell = log.warning if key else log.info
            tell("node taint added" if key else "node taint removed", key=key)
        self.is_node_tainted = bool(key)
        return node


@contextlib.contextmanager
def _noted(errors: dict[Method, str], method: Method) -> Iterator[None]:
    """One kind of taint goes on while the other fails."""
    try:
        yield
    except ApiError as error:
        if error.status == HTTPStatus.CONFLICT:
            raise
        errors[method] = str(error)
