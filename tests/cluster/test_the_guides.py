"""The commands of the guides to Kubernetes and to a failed GPU, as written, under a real kubelet."""

import json
import os

import pytest
import yaml

from rigs import tools
from rigs.cluster import IMAGE
from rigs.daemon import eventually
from rigs.kubernetes import NODE
from rigs.manual import blocks

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(1200)]

NAMESPACE = "hip-exporter"


class Operator:
    """Somebody at a shell, in a folder that has deploy/. The cluster has AMD's operator and no Prometheus."""

    def __init__(self, cluster):
        self.cluster, self.folder = cluster, cluster.sandbox.folder
        (self.folder / "deploy").symlink_to(tools.REPOSITORY / "deploy")
        self._path = ":".join(os.path.dirname(tools.require_program(name)) for name in ("kubectl", "helm"))

    def types(self, commands, **options):
        commands = commands.replace("nvidia-gpu-operator", "amd-gpu-operator")
        script = f"cd {self.folder}; PATH={self._path}:$PATH\n{commands}"
        return self.cluster.sandbox.run("bash", "-ec", script, **options)

    def writes(self, text):
        values = yaml.safe_load(text) | {"profile": "rocm", "image": IMAGE}
        del values["monitor"], values["prometheusRule"]
        (self.folder / "fleet.yaml").write_text(yaml.safe_dump(values))

    def pod(self):
        self.types(f"kubectl -n {NAMESPACE} rollout status daemonset/hip-exporter")
        (pod,) = self.cluster.items(NAMESPACE, "pods")
        return pod

    def sees(self, condition):
        return self.cluster.wait_for_metrics(self.pod(), condition, timeout=60)


def is_tainted(cluster):
    return any(one["key"] == "hip-exporter/gpu-failed" for one in cluster.node()["spec"].get("taints", ()))


@pytest.fixture
def operator(cluster):
    cluster.label("feature.node.kubernetes.io/amd-gpu=true")
    yield Operator(cluster)
    cluster.helm("uninstall", "hip-exporter", "--namespace", NAMESPACE, "--wait")


def test_a_fleet_is_set_up_and_a_failed_gpu_returns_to_service(operator, gpus):
    _, _, install, drill, upgrade, remove_condition = blocks("kubernetes.md")
    values, withdrawal, *_ = blocks("kubernetes.md", "yaml")
    first, bad = gpus.addresses[0], gpus.gpus[4]

    operator.writes(values)
    operator.types(install)
    assert first in operator.types(drill).stdout
    operator.sees(lambda now: now.select("hip_gpu_health_finding", gpu=first, rule="hang", drill="true"))
    operator.writes(values + withdrawal)
    operator.types(upgrade)
    operator.sees(lambda now: now.verdict(bad.address) == "ok")
    bad.report_uncorrectable()
    operator.sees(lambda now: now.value("hip_gpu_withdrawal_held", gpu=bad.address, reason="dry_run"))

    assert not is_tainted(operator.cluster)
    operator.writes(values + withdrawal.replace("dry_run: true", ""))
    operator.types(upgrade)
    operator.sees(lambda now: now.value("hip_gpu_withdrawn", gpu=bad.address))
    assert is_tainted(operator.cluster)

    in_pod = f"kubectl -n {NAMESPACE} exec {operator.pod()['metadata']['name']} -- "
    lines = "".join(blocks("failed-gpu.md")).replace("0000:15:00.0", bad.address).splitlines()
    done = {
        line: operator.types(in_pod + line, check=False) for line in lines if line.startswith("hip-exporter")
    }
    assert "uncorrectable_error" in (operator.folder / "report.txt").read_text()
    # The others judge the GPU, which has failed, and which this image cannot probe.
    assert {line.split()[1] for line, one in done.items() if one.returncode} == {"status", "retest"}
    assert is_tainted(operator.cluster)
    operator.types(f"{in_pod}hip-exporter clear {bad.address}")
    eventually(lambda: not is_tainted(operator.cluster), 120)
    assert "uncorrectable_error" not in operator.types(in_pod + "hip-exporter status", check=False).stdout
    operator.types(in_pod + "hip-exporter drill 0 stop")

    left = json.dumps({"status": {"conditions": [{"type": "GPUUnhealthy", "status": "True"}]}})
    operator.cluster.kubectl("patch", "node", NODE, "--subresource=status", f"--patch={left}")
    operator.types(remove_condition.replace("NODE", NODE))
    assert not operator.cluster.condition("GPUUnhealthy")
