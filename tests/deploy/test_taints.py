"""Both taints under a real control plane and scheduler, with the chart's own rights and admission policy."""

import contextlib
import json
import shutil
import sys

import pytest

from rigs import kubernetes
from rigs.amd_cards import MI300X
from rigs.amd_tree import AmdTree
from rigs.daemon import Daemon, eventually
from rigs.kubernetes import NODE, VALUES
from rigs.reboot import Host
from rigs.staged import BRISK

pytestmark = [pytest.mark.tools, pytest.mark.timeout(600)]

KEY, LABEL, DRIVER = "hip-exporter/gpu-failed", "hip-exporter/withdrawn", "gpu.amd.com"
OURS = {"key": KEY, "value": "hip-exporter", "effect": "NoSchedule"}
THEIRS = {"key": "ops/rack", "value": "7", "effect": "PreferNoSchedule"}
NODES = [NODE, *(f"gpu-node-{number}" for number in range(2, 11))]
OTHER_NODE = NODES[1]
BOTH = {"taint": True, "device_taint": True}


class Fleet:
    """Ten nodes with the chart's Pods. A daemon runs beside the control plane, with its Pod's token."""

    def __init__(self, cluster):
        self.cluster, self.kubectl = cluster, cluster.kubectl
        self.namespace, self.jobs = cluster.namespace("privileged"), None
        for name in NODES[1:]:
            kubernetes.register_node(cluster, name)
        self.create("DeviceClass", DRIVER, {})
        self.install(**BOTH)
        self.tokens = {pod["spec"]["nodeName"]: self._token(pod) for pod in eventually(self._pods, 120)}
        # The API server takes a moment to load a policy.
        eventually(lambda: "ValidatingAdmissionPolicy" in self.patch(OTHER_NODE, taints(OURS)).stderr)

    def _pods(self):
        pods = [pod for pod in self.cluster.items(self.namespace, "pods") if pod["spec"].get("nodeName")]
        return len(pods) == len(NODES) and pods

    def _token(self, pod):
        bound = "--bound-object-kind=Pod", f"--bound-object-name={pod['metadata']['name']}"
        return self.kubectl("create", "token", "gpus-hip-exporter", "-n", self.namespace, *bound).stdout

    def install(self, **withdraw):
        self.cluster.install(self.namespace, profile="rocm", config={"withdraw": withdraw})

    def create(self, kind, name, spec, **metadata):
        version = "v1" if kind == "Pod" else "resource.k8s.io/v1"
        manifest = {"apiVersion": version, "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec}
        self.kubectl("apply", "--filename=-", input=json.dumps(manifest))

    def patch(self, node, change):
        """Try it as the Pod on NODE."""
        options = f"--patch={json.dumps(change)}", f"--token={self.tokens[NODE]}", "--dry-run=server"
        return self.kubectl("patch", "node", node, *options, check=False)

    def daemon(self, folder, tree, *flags, node=NODE, command=(sys.executable, "-m", "hip_exporter")):
        folder.mkdir(exist_ok=True)
        (folder / "token").write_text(self.tokens[node])
        shutil.copy(self.cluster.sandbox.folder / "certificates/apiserver.crt", folder / "ca.crt")
        env = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": "6443", "NODE_NAME": node}
        paths = f"--path.sysfs={tree.root}", f"--path.service-account={folder}"
        command = *self.cluster.sandbox.enter[:2], "--net", *command
        return Daemon(folder, *paths, *BRISK, "--sample.timeout=20s", *flags, env=env, command=command)

    def publish(self, addresses):
        """Do as a DRA driver does, which numbers the GPUs as it finds them."""
        devices = [
            {"name": f"gpu-{number}", "attributes": {"resource.kubernetes.io/pciBusID": {"string": address}}}
            for number, address in enumerate(addresses)
        ]
        pool = {"name": NODE, "generation": 1, "resourceSliceCount": 1}
        self.create(
            "ResourceSlice", NODE, {"driver": DRIVER, "nodeName": NODE, "pool": pool, "devices": devices}
        )

    def submit(self, name, node=NODE, claim=False):
        spec = {"containers": [{"name": "main", "image": "job"}], "nodeSelector": {"name": node}}
        self.kubectl("label", "--overwrite", "node", node, f"name={node}")
        if claim:
            request = {"name": "gpu", "exactly": {"deviceClassName": DRIVER}}
            self.create("ResourceClaim", name, {"devices": {"requests": [request]}}, namespace=self.jobs)
            spec["resourceClaims"] = [{"name": "gpu", "resourceClaimName": name}]
        self.create("Pod", name, spec, namespace=self.jobs)

    def _job(self, kind, name):
        return json.loads(self.kubectl("get", kind, name, "-n", self.jobs, "-o", "json").stdout)

    def is_placed(self, name):
        """Waits for the scheduler's first word on the Pod."""
        (scheduled,) = eventually(lambda: self._job("pod", name)["status"].get("conditions"), 60)
        return scheduled["status"] == "True"

    def device_of(self, name):
        eventually(lambda: self.is_placed(name), 90)
        return self._job("resourceclaim", name)["status"]["allocation"]["devices"]["results"][0]["device"]

    def taints(self, node=NODE):
        return self.cluster.node(node)["spec"].get("taints", [])

    def tainted_nodes(self):
        nodes = self.cluster.items("default", "nodes")
        return {one["metadata"]["name"] for one in nodes if OURS in one["spec"].get("taints", ())}

    def labelled(self, value):
        return self.kubectl("get", "nodes", "-l", f"{LABEL}={value}", "-o", "name").stdout.split()

    def tainted_devices(self):
        rules = self.cluster.items("default", "devicetaintrules")
        return sorted(one["spec"]["deviceSelector"]["device"] for one in rules)

    def reset(self):
        if self.jobs:  # whose claims hold devices
            self.kubectl("delete", "pods,resourceclaims", "--all", "--force", "--namespace", self.jobs)
        self.jobs = self.cluster.namespace("privileged")
        self.kubectl("delete", "devicetaintrules,resourceslices", "--all")
        self.kubectl("label", "nodes", "--all", f"{LABEL}-")
        for node in self.cluster.items("default", "nodes"):
            if node["spec"].get("taints"):
                self.kubectl("patch", "node", node["metadata"]["name"], f"--patch={json.dumps(taints())}")


def taints(*listed):
    return {"spec": {"taints": listed}}


def rule(name, selector, **taint):
    spec = {"taint": OURS | taint} | ({} if selector is None else {"deviceSelector": selector})
    kind = {"apiVersion": "resource.k8s.io/v1alpha3", "kind": "DeviceTaintRule"}
    return {**kind, "metadata": {"name": name}, "spec": spec}


def withdrawal(daemon, index=0):
    return daemon.status()["gpus"][index]["withdrawal"]


def fail(daemon, tree, index=0):
    eventually(
        lambda: daemon.status()["gpus"][index:] and daemon.status()["gpus"][index]["verdict"] == "ok", 90
    )
    tree.gpus[index].report_uncorrectable()


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    with kubernetes.control_plane(tmp_path_factory.mktemp("kubernetes"), device_taints=True) as cluster:
        yield Fleet(cluster)


@pytest.fixture
def fleet(installed):
    installed.reset()
    return installed


@pytest.fixture
def tree(tmp_path):
    return AmdTree(tmp_path / "sys", [MI300X] * 3)


def awaits_proof(daemon, index):
    gpus = daemon.status()["gpus"]
    return gpus and "awaiting_proof" in [one["rule"] for one in gpus[index]["findings"]]


def test_the_taint_keeps_a_pod_off_the_node_until_a_reboot_and_a_passed_probe(tmp_path, fleet, tree, stage):
    host = Host(tmp_path, tree)
    fleet.kubectl("patch", "node", NODE, f"--patch={json.dumps(taints(THEIRS))}")
    daemon = fleet.daemon(tmp_path, tree, "--withdraw.taint=true", host.flag, command=stage.command)
    with daemon:
        fleet.submit("running")
        assert fleet.is_placed("running")
        fail(daemon, tree)
        eventually(lambda: withdrawal(daemon)["methods"] == ["taint"])
        assert fleet.taints() == [THEIRS, OURS]
        fleet.submit("waiting")
        fleet.submit("elsewhere", OTHER_NODE)
        assert (fleet.is_placed("waiting"), fleet.is_placed("elsewhere")) == (False, True)

    host.reboot()
    stage.script("gated")
    with daemon:
        eventually(lambda: awaits_proof(daemon, 0) and withdrawal(daemon)["methods"])
        assert not fleet.is_placed("waiting")
        stage.open_gate()
        eventually(lambda: fleet.is_placed("waiting"), 90)
        assert fleet.taints() == [THEIRS]
        eventually(lambda: fleet.labelled("false") == [f"node/{NODE}"])
        assert daemon.logs("withdrawal error") == []
    assert not [
        pod for pod in fleet.cluster.items(fleet.jobs, "pods") if "deletionTimestamp" in pod["metadata"]
    ]


def test_the_device_taint_keeps_pods_off_one_gpu_whatever_its_number(tmp_path, fleet, tree, stage):
    host, (bad, *good) = Host(tmp_path, tree), tree.addresses
    fleet.publish([bad, *good])
    daemon = fleet.daemon(tmp_path, tree, "--withdraw.device-taint=true", host.flag, command=stage.command)
    with daemon:
        fail(daemon, tree)
        eventually(lambda: withdrawal(daemon)["methods"] == ["device_taint"])
        assert (fleet.tainted_devices(), fleet.taints()) == (["gpu-0"], [])
        fleet.submit("first", claim=True)
        assert fleet.device_of("first") == "gpu-1"

    host.reboot()
    fleet.publish([*reversed(good), bad])
    stage.script("gated")
    with daemon:
        eventually(lambda: fleet.tainted_devices() == ["gpu-2"] and awaits_proof(daemon, 0))
        fleet.submit("second", claim=True)
        assert fleet.device_of("second") == "gpu-0"
        fleet.submit("third", claim=True)
        assert not fleet.is_placed("third")
        stage.open_gate()
        assert fleet.device_of("third") == "gpu-2"
        assert fleet.tainted_devices() == []
        assert daemon.logs("withdrawal error") == []


def test_without_a_dra_driver_the_node_is_still_tainted_and_status_says_why(tmp_path, fleet, tree):
    flags = "--withdraw.taint=true", "--withdraw.device-taint=true", "--probe.when=never"
    with fleet.daemon(tmp_path, tree, *flags) as daemon:
        fail(daemon, tree)
        eventually(lambda: withdrawal(daemon)["methods"] == ["taint"])
        errors = daemon.status()["withdrawal"]["errors"]
    assert errors["taint"] is None
    assert "the vendor's DRA driver" in errors["device_taint"]


def test_a_gpu_that_may_be_a_device_that_is_not_recognised_is_not_called_withdrawn(tmp_path, fleet, tree):
    bad, *good = tree.addresses
    fleet.publish(["unknown", *good])
    with fleet.daemon(tmp_path, tree, "--withdraw.device-taint=true", "--probe.when=never") as daemon:
        fail(daemon, tree)
        eventually(lambda: daemon.logs("withdrawn") or daemon.logs("not withdrawn"))
        assert withdrawal(daemon)["held"] == "undelivered"
        assert bad in daemon.status()["withdrawal"]["errors"]["device_taint"]
        fleet.publish(good)
        eventually(lambda: withdrawal(daemon)["methods"] == ["device_taint"], 60)


def test_a_node_with_no_gpu_does_not_loosen_the_brake(tmp_path, fleet):
    """With no nodeSelector, the chart runs on every node."""
    fleet.kubectl("label", "node", NODE, f"{LABEL}=false")
    with fleet.daemon(tmp_path, AmdTree(tmp_path / "sys", []), "--withdraw.taint=true", "--probe.when=never"):
        eventually(lambda: fleet.labelled("false") + fleet.labelled("true") == [])
    assert fleet.taints() == []


def test_somebody_elses_taint_of_the_same_key_is_never_removed(tmp_path, fleet, tree):
    theirs = OURS | {"value": "by-hand"}
    fleet.kubectl("patch", "node", NODE, f"--patch={json.dumps(taints(theirs))}")
    with fleet.daemon(tmp_path, tree, "--withdraw.taint=true", "--probe.when=never") as daemon:
        fail(daemon, tree)
        eventually(lambda: withdrawal(daemon)["methods"])
        daemon.run("clear", tree.addresses[0]).check_returncode()
        eventually(lambda: fleet.labelled("false"))
    assert fleet.taints() == [theirs]


def test_of_ten_nodes_that_fail_at_once_two_are_withdrawn_and_the_rest_say_why(tmp_path, fleet):
    tree = AmdTree(tmp_path / "sys", [MI300X])  # one for all, so that they fail at one moment
    flags = "--withdraw.taint=true", "--probe.when=never", "--sample.interval=1s"
    with contextlib.ExitStack() as stack:
        daemons = {
            node: stack.enter_context(fleet.daemon(tmp_path / node, tree, *flags, node=node))
            for node in NODES
        }
        eventually(lambda: len(fleet.labelled("false")) == len(NODES), 120)
        for daemon in daemons.values():
            eventually(lambda daemon=daemon: daemon.run("status").returncode == 0, 90)
        tree.gpus[0].report_uncorrectable()

        def told(event):
            return {node for node, daemon in daemons.items() if daemon.logs(event)}

        eventually(
            lambda: len(told("withdrawn")) >= 2 and len(told("withdrawn") | told("not withdrawn")) == 10, 120
        )
        assert told("node taint added") == fleet.tainted_nodes()
        first, _ = fleet.tainted_nodes()
        braked = daemons[min(set(NODES) - fleet.tainted_nodes())]
        assert withdrawal(braked)["held"] == "max_share"
        eventually(lambda: "2 of 10 GPU nodes are withdrawn already" in braked.run("status").stdout, 90)

        daemons[first].run("clear", tree.addresses[0]).check_returncode()
        eventually(lambda: len(told("node taint added")) == 3, 120)
        assert len(fleet.tainted_nodes() - {first}) == len(fleet.tainted_nodes()) == 2


@pytest.mark.parametrize(
    ("node", "change", "said"),
    [
        (NODE, taints(THEIRS, OURS), ""),
        (NODE, {"metadata": {"labels": {LABEL: "true"}}}, ""),
        (OTHER_NODE, taints(OURS), "only to the node"),
        (NODE, taints(OURS), "no taint but its own"),
        (NODE, taints(THEIRS, OURS | {"effect": "NoExecute"}), "no taint but its own"),
        (NODE, taints(THEIRS, OURS | {"key": "another"}), "no taint but its own"),
        (NODE, taints(THEIRS, OURS | {"value": "another"}), "no taint but its own"),
        (NODE, {"spec": {"unschedulable": True}}, "nothing but"),
        (NODE, {"metadata": {"labels": {"rack": "7"}}}, "nothing but"),
        (NODE, {"metadata": {"annotations": {"rack": "7"}}}, "nothing but"),
    ],
)
def test_the_policy_holds_a_pod_to_its_own_taint_on_its_own_node(fleet, node, change, said):
    fleet.kubectl("patch", "node", NODE, f"--patch={json.dumps(taints(THEIRS))}")
    done = fleet.patch(node, change)
    assert said in done.stderr
    assert (done.returncode == 0) == (not said), done.stderr


OWN = {"driver": DRIVER, "pool": NODE, "device": "gpu-0"}


@pytest.mark.parametrize(
    ("manifest", "said"),
    [
        (rule("own", OWN), ""),
        (rule("other-pool", OWN | {"pool": OTHER_NODE}), "in the pool of the node"),
        (rule("empty", {}), "in the pool of the node"),
        (rule("absent", None), "in the pool of the node"),
        (rule("no-pool", {"driver": DRIVER, "device": "gpu-0"}), "in the pool of the node"),
        (rule("whole-pool", {"driver": DRIVER, "pool": NODE}), "one named device"),
        (rule("evicts", OWN, effect="NoExecute"), "no device taint but its own"),
        (rule("an-admins", OWN, value="rma"), "no device taint but its own"),
    ],
    ids=lambda value: value["metadata"]["name"] if isinstance(value, dict) else "",
)
def test_the_policy_holds_a_pod_to_its_own_rules_in_its_own_pool(fleet, manifest, said):
    options = "--filename=-", f"--token={fleet.tokens[NODE]}", "--dry-run=server"
    created = fleet.kubectl("create", *options, input=json.dumps(manifest), check=False)
    fleet.cluster.create(manifest)
    deleted = fleet.kubectl("delete", *options, input=json.dumps(manifest), check=False)
    for done in (created, deleted):
        assert said in done.stderr
        assert (done.returncode == 0) == (not said), done.stderr


def test_under_nvidias_dra_driver_our_pod_gets_every_gpu_though_one_is_tainted_and_one_is_held(fleet, tree):
    fleet.publish(tree.addresses)
    fleet.cluster.create(rule("failed", OWN))
    fleet.submit("tenant", claim=True)
    assert fleet.device_of("tenant") == "gpu-1"
    namespace = fleet.cluster.namespace("privileged")
    fleet.kubectl("label", "namespace", namespace, "resource.kubernetes.io/admin-access=true")
    fleet.cluster.label("nvidia.com/gpu.deploy.dra-validator=true")
    fleet.cluster.install(namespace, VALUES / "nvidia-gpu-operator-dra.yaml", adminClaim=DRIVER)
    assert "runtimeClassName" not in fleet.cluster.scheduled_pod(namespace)["spec"]
    (claim,) = fleet.cluster.items(namespace, "resourceclaims")
    assert len(claim["status"]["allocation"]["devices"]["results"]) == 3
    fleet.submit("next", claim=True)
    assert fleet.device_of("next") == "gpu-2"


# Last, since it takes the Pods' rights away.
def test_a_dry_run_or_turning_them_off_removes_our_taints_and_no_others(tmp_path, fleet, tree):
    def daemon(*flags):
        return fleet.daemon(tmp_path, tree, "--probe.when=never", *flags)

    def has_only(node_taints, devices):
        return (fleet.taints(), fleet.tainted_devices()) == (node_taints, devices)

    def accounts():
        return [one["metadata"]["name"] for one in fleet.cluster.items(fleet.namespace, "serviceaccounts")]

    on = "--withdraw.taint=true", "--withdraw.device-taint=true"
    fleet.publish(tree.addresses)
    fleet.cluster.create(rule("an-admins", OWN | {"device": "gpu-2"}, value="rma"))
    fleet.kubectl("patch", "node", NODE, f"--patch={json.dumps(taints(THEIRS))}")
    with daemon(*on) as first:
        fail(first, tree)
        eventually(lambda: has_only([THEIRS, OURS], ["gpu-0", "gpu-2"]))
    with daemon(*on, "--withdraw.dry-run") as dry:
        eventually(lambda: has_only([THEIRS], ["gpu-2"]) and not fleet.labelled("true"))
        assert withdrawal(dry)["held"] == "dry_run"
    with daemon(*on):
        eventually(lambda: has_only([THEIRS, OURS], ["gpu-0", "gpu-2"]))

    fleet.install()
    assert "gpus-hip-exporter" in accounts()
    with daemon() as off:
        eventually(lambda: has_only([THEIRS], ["gpu-2"]) and not fleet.labelled("true"))
        assert off.status()["withdrawal"] is None
    fleet.install()
    assert accounts() == ["default"]
