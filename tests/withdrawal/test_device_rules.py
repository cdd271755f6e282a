"""Device taints against the API versions and the vendors' slices that no control plane here has.

tests/deploy/test_taints.py has the real one.
"""

from types import SimpleNamespace

import msgspec
import pytest

from hip_exporter.withdrawal.api_server import ApiError
from hip_exporter.withdrawal.brake import most_withdrawn
from hip_exporter.withdrawal.device_rules import Device, DeviceRules, Rule, wanted_rules

NODE, KEY, DRIVER = "node-1", "hip-exporter/gpu-failed", "gpu.nvidia.com"
BAD, GOOD, UUID = "0000:1a:00.0", "0000:2b:00.0", "GPU-0b1f4c52-7d3e-4a61-9c08-5e2d6f7a8b90"
UUIDS = {BAD: UUID, GOOD: None}


class Api:
    """Serves only the `lists` that it is given, by "VERSION/RESOURCE"."""

    node_name = NODE

    def __init__(self, lists):
        self.lists, self.created = lists, []

    def call(self, method, path, kind, body=None):
        served = path.removeprefix("/apis/resource.k8s.io/").partition("?")[0]
        if served not in self.lists:
            raise ApiError("the server could not find the requested resource", 404)
        if method == "POST":
            self.created.append((served, body["apiVersion"]))
        return msgspec.convert({"items": self.lists[served]}, kind)


def described(**attributes):
    return {"attributes": {name: {"string": text} for name, text in attributes.items()}}


def a_slice(*devices, generation=1):
    return {"spec": {"driver": DRIVER, "pool": {"name": NODE, "generation": generation}, "devices": devices}}


def device(name):
    return Device(DRIVER, NODE, name)


@pytest.mark.parametrize(
    ("version", "description", "gpu"),
    [
        ("v1", described(**{"resource.kubernetes.io/pciBusID": BAD}), BAD),
        ("v1", described(**{"resource.kubernetes.io/pciBusID": "00000000:2B:00.0"}), GOOD),
        ("v1", described(uuid=UUID), BAD),
        ("v1", described(uuid="GPU-1", pcieBusID=GOOD), GOOD),
        ("v1beta2", described(uuid="MIG-1", parentUUID=UUID), BAD),
        ("v1beta1", {"basic": described(pciAddr=GOOD)}, GOOD),
        ("v1", described(productName=BAD, pciBusID="0000:3c:00.0"), None),
        ("v1", {"attributes": {"index": {"int": 0}}}, None),
    ],
)
def test_a_device_is_matched_to_its_card_by_its_attributes(version, description, gpu):
    api = Api({f"{version}/resourceslices": [a_slice({"name": "gpu-0", **description})]})
    assert DeviceRules(api).devices(UUIDS) == {device("gpu-0"): gpu}


def test_a_slice_from_before_the_driver_renumbered_is_left_out():
    old, new = ({"name": name, **described(uuid=UUID)} for name in ("gpu-0", "gpu-3"))
    api = Api({"v1/resourceslices": [a_slice(new, generation=2), a_slice(old)]})
    assert DeviceRules(api).devices(UUIDS) == {device("gpu-3"): BAD}


def test_rules_are_written_in_the_servers_version_through_its_upgrades():
    api, node = Api({}), SimpleNamespace(metadata=SimpleNamespace(uid="7"))
    rules = DeviceRules(api)
    with pytest.raises(ApiError, match="Turn device taints on"):
        rules.ours()
    for version in ("v1alpha3", "v1beta2", "v1"):
        api.lists = {f"{version}/devicetaintrules": []}
        rules.change(node, rules.ours(), {Rule(KEY, device("gpu-0"), BAD)})
        assert api.created.pop() == (f"{version}/devicetaintrules", f"resource.k8s.io/{version}")


@pytest.mark.parametrize(
    ("out", "devices", "tainted"),
    [
        ([BAD], {"gpu-0": BAD, "gpu-0-mig": BAD, "gpu-1": GOOD}, {"gpu-0", "gpu-0-mig"}),
        ([BAD], {"gpu-0": GOOD, "gpu-1": BAD}, {"gpu-1"}),
        ([BAD], {"gpu-1": GOOD}, {"gpu-0"}),
        ([BAD], {"gpu-0": GOOD}, set()),
        ([BAD], {"gpu-0": None}, {"gpu-0"}),
        ([], {"gpu-0": BAD}, set()),
    ],
    ids=[
        "partitions",
        "renumbered",
        "left-the-slice",
        "its-name-was-taken",
        "its-uuid-is-unread",
        "returned",
    ],
)
def test_a_rule_follows_its_card(out, devices, tainted):
    listed = {device(name): gpu for name, gpu in devices.items()}
    wanted = wanted_rules(KEY, out, listed, [Rule(KEY, device("gpu-0"), BAD)])
    assert wanted == {Rule(KEY, device(name), BAD) for name in tainted}


@pytest.mark.parametrize(
    ("nodes", "share", "most"),
    [(10, 0.2, 2), (14, 0.2, 2), (1, 0.2, 1), (100, 0.29, 29), (9, 0, 0), (9, 1, 9)],
)
def test_the_brake_rounds_down_but_lets_one_node_go(nodes, share, most):
    assert most_withdrawn(nodes, share) == most
