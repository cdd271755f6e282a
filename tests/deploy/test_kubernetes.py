"""The chart and the manifests on a real control plane. podman stands in for the kubelet."""

import base64
import json
import ssl

import bcrypt
import pytest
import trustme
import yaml

from rigs import kubernetes, tools
from rigs.amd_cards import MI300X
from rigs.amd_tree import AmdTree
from rigs.daemon import eventually
from rigs.kubelet import Kubelet
from rigs.pods import Node

# A test may have to build an image first.
pytestmark = [pytest.mark.tools, pytest.mark.timeout(600)]

DEPLOY = tools.REPOSITORY / "deploy"
POD_SECURITY = {"sampling": "restricted", "rocm": "privileged", "nvidia": "privileged"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with kubernetes.control_plane(tmp_path_factory.mktemp("kubernetes")) as cluster:
        yield cluster


@pytest.fixture
def tree(tmp_path):
    return AmdTree(tmp_path / "sys", [MI300X] * 2)


@pytest.fixture
def node(tmp_path, cluster, images, tree):
    with Kubelet() as kubelet:
        kubelet.allocate("research", "trainer", "main", "amd.com/gpu", tree.addresses[0])
        yield Node(tmp_path / "node", cluster, images, tree.root, kubelet.socket.parent)


def sampled(metrics):
    return len(metrics.select("hip_gpu_memory_size_bytes")) == 2


@pytest.mark.parametrize("profile", POD_SECURITY)
def test_each_profile_yields_a_pod_that_serves(cluster, node, tree, profile):
    namespace = cluster.namespace(POD_SECURITY[profile])
    cluster.install(namespace, profile=profile, port=9400, config={"gpus": {"expected": 2}})
    pod = cluster.scheduled_pod(namespace)
    (spec,) = pod["spec"]["containers"]
    assert {*spec["resources"]["requests"], *spec["resources"]["limits"]} == {"cpu", "memory"}
    assert not any("projected" in volume for volume in pod["spec"]["volumes"]), "it holds an API token"

    with node.running(pod) as container:
        container.wait_for(sampled, port=9400)
        eventually(lambda: node.probes(pod) == [200, 200, 200])
        assert tree.addresses[0] in container.run("hip-exporter", "status").stdout
        if profile != "sampling":
            container.wait_for(lambda metrics: metrics.select("hip_gpu_pod_info", pod="trainer"), port=9400)


@pytest.mark.parametrize("profile", POD_SECURITY)
def test_each_plain_manifest_yields_a_pod_that_serves(cluster, node, profile):
    namespace = cluster.namespace(POD_SECURITY[profile])
    text = (DEPLOY / f"kubernetes/{profile}.yaml").read_text()
    cluster.kubectl(
        "apply", "-f-", input=text.replace('namespace: "hip-exporter"', f"namespace: {namespace}")
    )
    with node.running(cluster.scheduled_pod(namespace)) as container:
        container.wait_for(sampled)


def test_pod_security_tells_the_profiles_apart(cluster):
    namespace = cluster.namespace("baseline")
    cluster.install(namespace, profile="rocm")
    eventually(lambda: "violates PodSecurity" in cluster.events(namespace))
    assert cluster.items(namespace, "pods") == []


def test_a_changed_config_replaces_the_pod(cluster):
    namespace = cluster.namespace("restricted")
    cluster.install(namespace)
    first = cluster.scheduled_pod(namespace)["metadata"]["name"]
    cluster.install(namespace, dashboards={"enabled": True})
    assert cluster.items(namespace, "daemonsets")[0]["metadata"]["generation"] == 1
    assert len(cluster.items(namespace, "configmaps")) == 1 + len(list(DEPLOY.glob("grafana/dashboards/*")))

    cluster.install(namespace, config={"sample": {"interval": "5s"}})
    eventually(lambda: "deletionTimestamp" in cluster.scheduled_pod(namespace)["metadata"])
    # As a kubelet would.
    cluster.kubectl("delete", "pod", first, "--namespace", namespace, "--force")
    assert cluster.scheduled_pod(namespace)["metadata"]["name"] != first


def test_a_lost_gpu_outlives_the_pod_and_reaches_the_problem_detector(cluster, images, node, tree):
    plugin = json.loads((DEPLOY / "kubernetes/examples/node-problem-detector.json").read_text())
    (rule,) = plugin["rules"]
    assert [rule["condition"]] == [condition["type"] for condition in plugin["conditions"]]

    def detect():
        socket_folder = f"--volume={node.host_path('/run/hip-exporter')}:/run/hip-exporter"
        command = f"--entrypoint={rule['path']}", images.build("sampling"), *rule["args"]
        done = images.run("--user=0", socket_folder, *command, check=False)
        return done.returncode, done.stdout[: plugin["pluginConfig"]["max_output_length"]]

    namespace = cluster.namespace("privileged")
    cluster.install(namespace, profile="rocm")
    pod = cluster.scheduled_pod(namespace)
    with node.running(pod) as container:
        container.wait_for(sampled)
        assert detect()[0] == 0
    assert detect()[0] == 2

    tree.gpus[1].remove()
    with node.running(pod) as container:
        container.wait_for(lambda metrics: "missing" in metrics.findings(tree.addresses[1]))
        status, message = detect()
    assert status == 1
    assert tree.addresses[1] in message


def test_the_probes_pass_with_tls_client_certificates_and_passwords_on(cluster, images, node):
    authority = trustme.CA()
    web_config = {
        "tls_server_config": {
            "cert_file": "tls.crt",
            "key_file": "tls.key",
            "client_auth_type": "RequireAndVerifyClientCert",
            "client_ca_file": "ca.crt",
        },
        "basic_auth_users": {"prometheus": bcrypt.hashpw(b"secret", bcrypt.gensalt(4)).decode()},
    }
    server = authority.issue_cert("127.0.0.1")
    files = {
        "web-config.yml": yaml.safe_dump(web_config),
        "tls.crt": server.cert_chain_pems[0].bytes().decode(),
        "tls.key": server.private_key_pem.bytes().decode(),
        "ca.crt": authority.cert_pem.bytes().decode(),
    }
    namespace = cluster.namespace("restricted")
    metadata = {"name": "web", "namespace": namespace}
    cluster.create({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": files})
    cluster.install(namespace, webConfigSecret="web")

    pod, get, tls = cluster.scheduled_pod(namespace), images.sandbox.get, ssl.create_default_context()
    password = {"Authorization": "Basic " + base64.b64encode(b"prometheus:secret").decode()}
    authority.configure_trust(tls)
    with node.running(pod):
        eventually(lambda: node.probes(pod) == [200, 200, 200], 90)
        assert get("http://127.0.0.1:10942/metrics", password)[0] not in (200, None)
        assert get("https://127.0.0.1:10942/metrics", password, tls)[0] is None
        authority.issue_cert("prometheus.example").configure_cert(tls)
        assert get("https://127.0.0.1:10942/metrics", None, tls)[0] == 401
        assert "hip_gpu_info" in get("https://127.0.0.1:10942/metrics", password, tls)[1]


def test_the_init_container_example_yields_a_pod(cluster):
    namespace = cluster.namespace("privileged")
    cluster.kubectl("apply", "--namespace", namespace, "-f", DEPLOY / "kubernetes/examples/checked-job.yaml")
    assert cluster.scheduled_pod(namespace)["spec"]["nodeName"] == kubernetes.NODE


@pytest.mark.parametrize(
    ("values_file", "label"),
    [
        ("amd-gpu-operator.yaml", "feature.node.kubernetes.io/amd-gpu=true"),
        ("nvidia-gpu-operator.yaml", "nvidia.com/gpu.deploy.client=true"),
        ("gke.yaml", "cloud.google.com/gke-accelerator=nvidia-l4"),
    ],
)
def test_each_values_file_yields_a_pod_only_on_its_kind_of_node(cluster, values_file, label):
    namespace = cluster.namespace("privileged")
    cluster.install(namespace, kubernetes.VALUES / values_file)
    eventually(lambda: cluster.items(namespace, "daemonsets")[0]["status"].get("observedGeneration"))
    assert cluster.items(namespace, "pods") == []
    cluster.label(label)
    assert cluster.scheduled_pod(namespace)


def test_a_command_in_the_pod_has_the_charts_settings(cluster, node, tree):
    namespace = cluster.namespace("restricted")
    cluster.install(namespace, config={"gpus": {"exclude": [tree.addresses[1]]}})
    with node.running(cluster.scheduled_pod(namespace)) as container:
        checked = json.loads(container.run("hip-exporter", "check", "--json", check=False).stdout)
    assert [one["gpu"] for one in checked["gpus"]] == tree.addresses[:1]
