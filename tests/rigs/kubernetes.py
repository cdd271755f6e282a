"""A real control plane with one registered Node, and no kubelet."""

import contextlib
import json
import secrets

from rigs import tools
from rigs.daemon import eventually
from rigs.sandbox import Sandbox

NODE = "gpu-node-1"
CHART = tools.REPOSITORY / "deploy/helm/hip-exporter"
VALUES = tools.REPOSITORY / "deploy/helm/values"


class Cluster:
    def __init__(self, sandbox):
        self.sandbox = sandbox

    def kubectl(self, *arguments, **options):
        return self.sandbox.run(tools.require_program("kubectl"), *arguments, **options)

    def helm(self, *arguments, **options):
        return self.sandbox.run(tools.require_program("helm"), *arguments, **options)

    def create(self, manifest):
        self.kubectl("create", "--filename=-", input=json.dumps(manifest))

    def items(self, namespace, kind):
        return json.loads(self.kubectl("get", kind, "--namespace", namespace, "--output=json").stdout)[
            "items"
        ]

    def node(self, name=NODE):
        return json.loads(self.kubectl("get", "node", name, "--output=json").stdout)

    def label(self, text):
        self.kubectl("label", "--overwrite", "node", NODE, text)

    def wait_for_metrics(self, pod, condition, **options):
        namespace, host = pod["metadata"]["namespace"], pod["status"]["podIP"]
        return self.sandbox.wait_for_metrics(condition, lambda: self.events(namespace), host=host, **options)

    def condition(self, kind, node=NODE):
        """Give an empty one if the node has none of that type."""
        conditions = self.node(node)["status"].get("conditions", ())
        return next((one for one in conditions if one["type"] == kind), {})

    def install(self, namespace, *files, **values):
        """Install or upgrade the chart, with these files of values and then these values."""
        profile = {} if files else {"profile": "sampling"}
        values = json.dumps({"image": {"repository": "registry.example/hip-exporter"}, **profile, **values})
        sources = (f"--values={file}" for file in (*files, "-"))
        self.helm("upgrade", "--install", "gpus", CHART, "--namespace", namespace, *sources, input=values)

    def namespace(self, pod_security, name=None):
        name = name or f"test-{secrets.token_hex(4)}"
        labels = {"pod-security.kubernetes.io/enforce": pod_security}
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
        # Where its controller runs, that may have made it already.
        self.kubectl("create", "serviceaccount", "default", "--namespace", name, check=False)
        return name

    def scheduled_pod(self, namespace):
        def find():
            return next((pod for pod in self.items(namespace, "pods") if pod["spec"].get("nodeName")), None)

        try:
            return eventually(find, 60)
        except AssertionError:
            raise AssertionError(self.events(namespace)) from None

    def events(self, namespace):
        return "\n".join(event["message"] for event in self.items(namespace, "events"))


def _write_credentials(sandbox, server):
    folder, token = sandbox.folder, secrets.token_hex(16)
    sandbox.run("openssl", "genrsa", "-out", folder / "accounts.key", "2048")
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    cluster = {"server": server, "certificate-authority": str(folder / "certificates/apiserver.crt")}
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").touch(0o600)
    (folder / "kubeconfig").write_text(json.dumps(kubeconfig))
    sandbox.env.update(KUBECONFIG=str(folder / "kubeconfig"), HOME=str(folder))


def start_api_server(sandbox, address="127.0.0.1", port=6443, *flags):
    """Give the cluster, once its API server is ready. Later flags win over the ones set here."""
    folder, server, cluster = sandbox.folder, f"https://{address}:{port}", Cluster(sandbox)
    _write_credentials(sandbox, server)
    sandbox.start("etcd", tools.require_program("etcd"), "--data-dir=/run/etcd")
    api_server = sandbox.start(
        "apiserver",
        *(tools.require_program("kube-apiserver"), "--etcd-servers=http://127.0.0.1:2379"),
        *(f"--bind-address={address}", f"--advertise-address={address}", f"--secure-port={port}"),
        *(f"--cert-dir={folder}/certificates", f"--token-auth-file={folder}/tokens.csv"),
        *(f"--service-account-{name}={folder}/accounts.key" for name in ("key-file", "signing-key-file")),
        *(f"--service-account-issuer={server}", "--service-cluster-ip-range=10.0.0.0/24"),
        *("--allow-privileged", "--authorization-mode=RBAC", "--endpoint-reconciler-type=none", *flags),
    )

    def ready():
        assert api_server.poll() is None, sandbox.log("apiserver")
        return cluster.kubectl("get", "--raw=/readyz", check=False).returncode == 0

    eventually(ready, 120)
    return cluster


def start_controllers(sandbox, *manager_flags, scheduler_flags=()):
    common = f"--kubeconfig={sandbox.folder}/kubeconfig", "--leader-elect=false", "--secure-port=0"
    sandbox.start("controllers", tools.require_program("kube-controller-manager"), *common, *manager_flags)
    sandbox.start("scheduler", tools.require_program("kube-scheduler"), *common, *scheduler_flags)


def add_nvidia_runtime_class(cluster):
    runtime = {"metadata": {"name": "nvidia"}, "handler": "nvidia"}
    cluster.create({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", **runtime})


def register_node(cluster, name=NODE):
    room = {"pods": "100", "cpu": "64", "memory": "512Gi", "amd.com/gpu": "8"}
    status = {"capacity": room, "allocatable": room}
    cluster.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": status})
    cluster.kubectl("taint", "node", name, "node.kubernetes.io/not-ready-")


@contextlib.contextmanager
def control_plane(folder, device_taints=False):
    gates = ("--feature-gates=DRADeviceTaints=true",) if device_taints else ()
    versions = ("--runtime-config=resource.k8s.io/v1alpha3=true",) if device_taints else ()
    with Sandbox(folder) as sandbox:
        cluster = start_api_server(sandbox, "127.0.0.1", 6443, *gates, *versions)
        start_controllers(
            sandbox, "--controllers=daemonset,job,resourceclaim-controller", *gates, scheduler_flags=gates
        )
        register_node(cluster)
        add_nvidia_runtime_class(cluster)
        yield cluster
