"""Taints one GPU's devices under DRA, with a DeviceTaintRule for each."""

from collections.abc import Iterable, Mapping, Sequence
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import urlencode

from msgspec import Struct, field

from hip_exporter.host.pci import parse_address
from hip_exporter.logs import log
from hip_exporter.withdrawal.api_server import ApiError, ApiServer, Node

_Answer = TypeVar("_Answer")

# The value of every taint that we make. We remove no other, and the admission policy holds us to that.
SIGNATURE = "hip-exporter"
_NODE_LABEL, _GPU_ANNOTATION = "hip-exporter/node", "hip-exporter/gpu"
_GROUP = "resource.k8s.io"
_VERSIONS = {
    "devicetaintrules": ("v1", "v1beta2", "v1alpha3"),
    "resourceslices": ("v1", "v1beta2", "v1beta1"),
}
# NVIDIA's and AMD's drivers give a partition its card's address or UUID, in one of these.
_CARD_ATTRIBUTES = ("pciBusID", "pcieBusID", "pciAddr", "parentPciAddr", "uuid", "parentUUID")


class Device(Struct, frozen=True):
    """What a rule selects."""

    driver: str = ""
    pool: str = ""
    device: str = ""


class Rule(Struct, frozen=True):
    key: str
    device: Device
    gpu: str  # its address, which outlasts the device's name


class _Attribute(Struct):
    string: str = ""


class _Described(Struct):
    attributes: dict[str, _Attribute] = {}


class _SliceDevice(_Described):
    name: str = ""
    basic: _Described | None = None  # where v1beta1 has the attributes


class _Pool(Struct):
    name: str
    generation: int = 0


class _SliceSpec(Struct):
    driver: str
    pool: _Pool
    devices: list[_SliceDevice] | None = None


class _Slice(Struct):
    spec: _SliceSpec


class _ResourceSliceList(Struct):
    items: list[_Slice]


class _Named(Struct):
    name: str


class _Metadata(_Named, rename="camel"):
    annotations: dict[str, str] = {}
    owner_references: list[_Named] = []


class _RuleSpec(Struct, rename="camel"):
    taint: dict[str, Any]
    device_selector: Device = field(default_factory=Device)


class _DeviceTaintRule(Struct):
    metadata: _Metadata
    spec: _RuleSpec


class _DeviceTaintRuleList(Struct):
    items: list[_DeviceTaintRule]


def wanted_rules(
    key: str, out: Iterable[str], devices: Mapping[Device, str | None], existing: Iterable[Rule]
) -> set[Rule]:
    """Give the rules for the GPUs that are `out`. One stands until its device is seen to be another GPU."""
    addresses = set(out)
    waiting = (rule for rule in existing if rule.gpu in addresses and not devices.get(rule.device))
    listed = (Rule(key, device, gpu) for device, gpu in devices.items() if gpu and gpu in addresses)
    return {*listed, *(Rule(key, rule.device, rule.gpu) for rule in waiting)}


class DeviceRules:
    """This node's devices and rules, in whichever version the server has them. Raises ApiError."""

    def __init__(self, api: ApiServer) -> None:
        self._api = api
        self._version: dict[str, str] = {}
        # A label's value is shorter than a node's name may be, so the rule's owner has the last word.
        self._label = api.node_name[:63].rstrip("-.")

    def devices(self, uuids: Mapping[str, str | None]) -> dict[Device, str | None]:
        """Give each device of the node, with the address of its GPU if that is a key of `uuids`."""
        addresses = {name.lower(): gpu for gpu, uuid in uuids.items() for name in (gpu, uuid) if name}
        query = {"fieldSelector": f"spec.nodeName={self._api.node_name}"}
        slices = [one.spec for one in self._list("resourceslices", query, _ResourceSliceList).items]
        slices.sort(key=lambda one: one.pool.generation)
        newest = {(one.driver, one.pool.name): one.pool.generation for one in slices}
        return {
            Device(one.driver, one.pool.name, device.name): _card(device, addresses)
            for one in slices
            if one.pool.generation == newest[one.driver, one.pool.name]
            for device in one.devices or ()
        }

    def ours(self) -> dict[str, Rule]:
        """Give the rules that this node has made, by name."""
        query = {"labelSelector": f"{_NODE_LABEL}={self._label}"}
        return {
            one.metadata.name: Rule(
                one.spec.taint.get("key", ""),
                one.spec.device_selector,
                one.metadata.annotations.get(_GPU_ANNOTATION, ""),
            )
            for one in self._list("devicetaintrules", query, _DeviceTaintRuleList).items
            if one.spec.taint.get("value") == SIGNATURE
            and _Named(self._api.node_name) in one.metadata.owner_references
        }

    def change(self, node: Node, existing: Mapping[str, Rule], wanted: set[Rule]) -> None:
        """New rules come first, so that a renumbered GPU is never free between the two."""
        for rule in wanted - set(existing.values()):
            self._create(node, rule)
            log.warning("device taint added", gpu=rule.gpu, device=rule.device.device, key=rule.key)
        for name, rule in existing.items():
            if rule not in wanted:
                self._api.call("DELETE", f"{self._path('devicetaintrules')}/{name}", dict)
                log.info("device taint removed", gpu=rule.gpu, device=rule.device.device, key=rule.key)

    def _create(self, node: Node, rule: Rule) -> None:
        owner = {"apiVersion": "v1", "kind": "Node", "name": self._api.node_name, "uid": node.metadata.uid}
        manifest = {
            "apiVersion": f"{_GROUP}/{self._version['devicetaintrules']}",
            "kind": "DeviceTaintRule",
            "metadata": {
                "generateName": f"{SIGNATURE}-{rule.device.device}-",
                "labels": {_NODE_LABEL: self._label},
                "annotations": {_GPU_ANNOTATION: rule.gpu},
                "ownerReferences": [owner],  # so that it goes with its node
            },
            "spec": {
                "deviceSelector": rule.device,
                "taint": {"key": rule.key, "value": SIGNATURE, "effect": "NoSchedule"},
            },
        }
        self._api.call("POST", self._path("devicetaintrules"), dict, manifest)

    def _path(self, resource: str) -> str:
        return f"/apis/{_GROUP}/{self._version[resource]}/{resource}"

    def _list(self, resource: str, query: Mapping[str, str], kind: type[_Answer]) -> _Answer:
        """The version that worked last goes first, and an upgrade of the cluster may take it away."""
        versions: Sequence[str] = _VERSIONS[resource]
        for version in sorted(versions, key=lambda one: one != self._version.get(resource)):
            self._version[resource] = version
            try:
                return self._api.call("GET", f"{self._path(resource)}?{urlencode(query)}", kind)
            except ApiError as error:
                if error.status != HTTPStatus.NOT_FOUND:
                    raise
        raise ApiError(
            f"the API server has no {resource} in {_GROUP}/{', '.join(versions)}. "
            "Turn device taints on in the cluster, or use withdraw.taint.",
            HTTPStatus.NOT_FOUND,
        )


def _card(device: _SliceDevice, addresses: Mapping[str, str]) -> str | None:
    attributes = (device.basic or device).attributes
    texts = (one.string for name, one in attributes.items() if name.rpartition("/")[2] in _CARD_ATTRIBUTES)
    return next(filter(None, (addresses.get(parse_address(text) or text.lower()) for text in texts)), None)
