"""The node condition on a real control plane, with the chart's own rights and admission policy."""

import json
import shutil
import sys

import pytest

from rigs import kubernetes
from rigs.amd_cards import MI300X
from rigs.amd_tree import AmdTree
from rigs.daemon import Daemon, eventually
from rigs.kubernetes import NODE

pytestmark = pytest.mark.tools

KIND = "GPUUnhealthy"
OTHER_NODE = "gpu-node-2"
ACCOUNT = "gpus-hip-exporter"
READY = {"type": "Ready", "status": "True", "reason": "KubeletReady"}


def conditions(*listed):
    return {"status": {"conditions": listed}}


def patch(cluster, node, change, *options):
    arguments = "patch", "node", node, "--subresource=status", f"--patch={json.dumps(change)}"
    return cluster.kubectl(*arguments, *options, check=False)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with kubernetes.control_plane(tmp_path_factory.mktemp("kubernetes")) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def tokens(cluster):
    """That of the chart's Pod, as its kubelet would fetch it, and one that is bound to no Pod."""
    namespace = cluster.namespace("privileged")
    cluster.install(namespace, profile="rocm", config={"withdraw": {"node_condition": True}})
    pod = cluster.scheduled_pod(namespace)
    assert pod["spec"]["serviceAccountName"] == ACCOUNT
    cluster.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": OTHER_NODE}})
    patch(cluster, NODE, conditions(READY)).check_returncode()
    create = "create", "token", ACCOUNT, "--namespace", namespace
    bound = "--bound-object-kind=Pod", f"--bound-object-name={pod['metadata']['name']}"
    own, unbound = (cluster.kubectl(*create, *options).stdout for options in (bound, ()))
    # The API server takes a moment to load a policy.
    attempt = conditions({"type": KIND, "status": "True"}), f"--token={own}", "--dry-run=server"
    eventually(lambda: "ValidatingAdmissionPolicy" in patch(cluster, OTHER_NODE, *attempt).stderr)
    return {"own": own, "unbound": unbound}


def test_the_daemon_sets_and_clears_it_on_its_own_node_and_is_refused_on_another(tmp_path, cluster, tokens):
    tree, sandbox = AmdTree(tmp_path / "sys", [MI300X] * 2), cluster.sandbox
    (tmp_path / "token").write_text(tokens["own"])
    shutil.copy(sandbox.folder / "certificates/apiserver.crt", tmp_path / "ca.crt")

    def daemon_on(node):
        env = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": "6443", "NODE_NAME": node}
        flags = f"--path.sysfs={tree.root}", f"--path.service-account={tmp_path}", "--sample.interval=300ms"
        command = *sandbox.enter[:2], "--net", sys.executable, "-m", "hip_exporter"
        return Daemon(
            tmp_path, *flags, "--probe.when=never", "--withdraw.node-condition=true", env=env, command=command
        )

    def becomes(status):
        return eventually(lambda: (found := cluster.condition(KIND)).get("status") == status and found)

    bad = tree.gpus[1]
    with daemon_on(NODE) as daemon:
        assert becomes("False")["reason"] == "NoGPUFailed"
        bad.report_uncorrectable()
        assert becomes("True")["message"] == f"hip-exporter: {bad.address} uncorrectable_error"
        daemon.run("clear", bad.address).check_returncode()
        becomes("False")
        assert daemon.logs("withdrawal error") == []
    assert READY.items() <= cluster.condition("Ready").items()

    with daemon_on(OTHER_NODE) as daemon:
        (refusal,) = eventually(lambda: daemon.logs("withdrawal error"))
    assert "only to the node that its Pod runs on" in refusal["error"]
    assert cluster.condition(KIND, OTHER_NODE) == {}


@pytest.mark.parametrize(
    ("token", "node", "change", "said"),
    [
        ("own", NODE, conditions({"type": KIND, "status": "True"}), ""),
        ("own", OTHER_NODE, conditions({"type": KIND, "status": "True"}), "only to the node"),
        ("unbound", NODE, conditions({"type": KIND, "status": "True"}), "only to the node"),
        ("own", NODE, conditions({"type": "Ready", "status": "False"}), "no condition but"),
        ("own", NODE, conditions({"type": "Another", "status": "True"}), "no condition but"),
        ("own", NODE, {"status": {"allocatable": {"amd.com/gpu": "0"}}}, "nothing but its condition"),
        ("own", NODE, {"metadata": {"labels": {"rack": "7"}}}, "nothing but its condition"),
        ("own", NODE, {"metadata": {"labels": {"hip-exporter/withdrawn": "true"}}}, "nothing but its"),
    ],
)
def test_the_policy_holds_a_pod_to_its_condition_on_its_node(cluster, tokens, token, node, change, said):
    done = patch(cluster, node, change, f"--token={tokens[token]}", "--dry-run=server")
    assert said in done.stderr
    assert (done.returncode == 0) == (not said), done.stderr


@pytest.mark.parametrize("right", ["patch nodes", "list nodes", "delete pods", "create pods/eviction"])
def test_it_has_no_right_to_cordon_or_evict(cluster, tokens, right):
    verb, (resource, _, part) = right.split()[0], right.split()[1].partition("/")
    asked = "auth", "can-i", verb, resource, f"--subresource={part}", f"--token={tokens['own']}"
    assert cluster.kubectl(*asked, check=False).stdout == "no\n"
