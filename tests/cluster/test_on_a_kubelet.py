"""The chart under a real kubelet. Every profile runs the sampling image, so no probe can start."""

import contextlib
import json
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rigs.cluster import IMAGE, PAUSE, allocatable, polls
from rigs.daemon import eventually
from rigs.device_plugin import HEALTH_SOCKET, unhealthy
from rigs.fake_nvml import FakeNvml
from rigs.kubernetes import NODE, VALUES

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(1200)]

DAEMON_SET = "daemonset/gpus-hip-exporter"
STANDBY = "daemonset/standby-gpus-hip-exporter"
PORT = 9400


class Exporter:
    """The chart's one Pod."""

    def __init__(self, cluster, namespace, values_file, **values):
        self.cluster, self.namespace = cluster, namespace
        cluster.install(namespace, VALUES / values_file, image=IMAGE, port=PORT, **values)

    def kubectl(self, command, *arguments, **options):
        return self.cluster.kubectl(command, "--namespace", self.namespace, *arguments, **options)

    def pod(self):
        pods = self.cluster.items(self.namespace, "pods")
        return next((pod for pod in pods if pod["metadata"]["name"].startswith("gpus-")), None)

    def roll_out(self, *others):
        eventually(self.pod, 60)
        done = self.kubectl("rollout", "status", DAEMON_SET, *others, "--timeout=180s", check=False)
        assert done.returncode == 0, self.cluster.events(self.namespace)

    def restart(self, *others):
        before = self.pod()["metadata"]["uid"]
        self.kubectl("rollout", "restart", DAEMON_SET, *others)
        self.roll_out(*others)
        assert self.pod()["metadata"]["uid"] != before

    def run(self, *command, **options):
        return self.kubectl("exec", DAEMON_SET, "--container=hip-exporter", "--", *command, **options)

    def wait_for(self, condition):
        return self.cluster.wait_for_metrics(self.pod(), condition, port=PORT, timeout=30)

    def waits_for(self, file):
        logs = "logs", DAEMON_SET, "--container=wait-for-driver"
        eventually(self.pod, 60)
        eventually(lambda: f"Waiting for {file} " in self.kubectl(*logs, check=False).stdout, 90)
        time.sleep(3)  # long enough for it to go on, if it were going to
        assert self.pod()["status"]["phase"] == "Pending"


def submit(cluster, namespace, name, gpus):
    container = {"name": "main", "image": PAUSE, "resources": {"limits": {"amd.com/gpu": gpus}}}
    spec = {"containers": [container], "terminationGracePeriodSeconds": 0}
    metadata = {"name": name, "namespace": namespace}
    cluster.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})


def start_tenant(cluster, namespace, name, gpus):
    submit(cluster, namespace, name, gpus)
    cluster.kubectl(
        "wait", "--for=condition=Ready", f"pod/{name}", "--namespace", namespace, "--timeout=120s"
    )


def is_placed(cluster, namespace, name):
    (pod,) = (one for one in cluster.items(namespace, "pods") if one["metadata"]["name"] == name)
    return "nodeName" in pod["spec"]


def tenant_state(cluster, namespace):
    (pod,) = (one for one in cluster.items(namespace, "pods") if one["metadata"]["name"] == "trainer")
    return (
        pod["metadata"]["uid"],
        pod["metadata"].get("deletionTimestamp"),
        pod["status"]["containerStatuses"],
    )


@contextlib.contextmanager
def polling(socket):
    """Ask far more often than the plugin does, and collect the unhealthy devices of each answer."""
    answers, is_over = [], threading.Event()

    def poll():
        while not is_over.wait(0.1):
            answers.append(unhealthy(socket))

    with ThreadPoolExecutor(1) as thread:
        polled = thread.submit(poll)
        try:
            yield answers
        finally:
            is_over.set()
    polled.result()


def test_a_failed_gpu_leaves_scheduling_and_returns_on_clear(cluster, namespace, gpus):
    excluded = gpus.addresses[4]
    cluster.label("feature.node.kubernetes.io/amd-gpu=true")
    config = {
        "withdraw": {"amd_socket": True, "node_condition": True},
        "sample": {"interval": "1s"},
        "probe": {"idle_for": "1s"},
        "gpus": {"exclude": [excluded]},
    }
    exporter = Exporter(cluster, namespace, "amd-gpu-operator.yaml", config=config)
    exporter.roll_out()
    eventually(lambda: cluster.condition("GPUUnhealthy").get("status") == "False")

    checked = exporter.run("hip-exporter", "check", "--json", check=False).stdout
    assert [one["gpu"] for one in json.loads(checked)["gpus"]] == gpus.addresses[:4]

    start_tenant(cluster, namespace, "trainer", 1)
    (held,) = exporter.wait_for(lambda now: now.select("hip_gpu_pod_info")).select("hip_gpu_pod_info")
    assert (held.labels["namespace"], held.labels["pod"]) == (namespace, "trainer")
    bad = gpus.gpus[gpus.addresses.index(held.labels["gpu"])]
    tenant = tenant_state(cluster, namespace)

    assert allocatable(cluster) == 4
    planted = time.time()
    bad.report_uncorrectable()
    eventually(lambda: allocatable(cluster) == 3)
    print(f"\nAllocatable fell {time.time() - planted:.1f} s after the fault.")
    eventually(lambda: sum(began > planted for began, _ in polls(cluster)) >= 2)
    assert [found for began, found in polls(cluster) if began > planted][1] == {bad.address}
    eventually(lambda: cluster.condition("GPUUnhealthy")["status"] == "True")
    raised = cluster.condition("GPUUnhealthy")
    assert bad.address in raised["message"]

    exporter.restart()
    assert cluster.condition("GPUUnhealthy")["lastTransitionTime"] == raised["lastTransitionTime"]
    assert tenant_state(cluster, namespace) == tenant

    exporter.kubectl("delete", "pod", "trainer")
    start_tenant(cluster, namespace, "next", 3)
    metrics = exporter.wait_for(lambda now: len(now.select("hip_gpu_pod_info", pod="next")) == 3)
    assert bad.address not in metrics.by("gpu", "hip_gpu_pod_info", pod="next")

    exporter.run("hip-exporter", "clear", bad.address)
    cleared = time.time()
    eventually(lambda: allocatable(cluster) == 4)
    print(f"Allocatable rose {time.time() - cleared:.1f} s after `clear`.")
    eventually(lambda: cluster.condition("GPUUnhealthy")["status"] == "False")


def test_a_waiting_pod_gets_the_failed_gpu_in_none_of_20_restarts(cluster, namespace, gpus):
    cluster.label("feature.node.kubernetes.io/amd-gpu=true")
    config = {"withdraw": {"amd_socket": True}, "sample": {"interval": "1s"}}
    exporter = Exporter(cluster, namespace, "amd-gpu-operator.yaml", config=config)
    exporter.roll_out(STANDBY)
    bad = gpus.gpus[1]
    exporter.wait_for(lambda now: now.verdict(bad.address) == "ok")
    bad.report_uncorrectable()
    eventually(lambda: allocatable(cluster) == 3)
    start_tenant(cluster, namespace, "trainer", 3)
    submit(cluster, namespace, "waiting", 1)

    began = time.time()
    with polling(f"{cluster.sandbox.root}{HEALTH_SOCKET}") as answers:
        for number in range(1, 21):
            # A new image replaces the standby at the same time.
            exporter.restart(*([] if number % 5 else [STANDBY]))
            assert not is_placed(cluster, namespace, "waiting"), number
    answers += [found for when, found in polls(cluster) if when > began]
    misses = sum(found != {bad.address} for found in answers)
    print(f"\n{misses} of {len(answers)} polls missed the GPU, in {time.time() - began:.0f} s of restarts.")
    assert len(answers) > 100
    assert not misses

    # With neither of them there, the plugin does give it away.
    exporter.kubectl("delete", DAEMON_SET, STANDBY, "--cascade=foreground")
    eventually(lambda: is_placed(cluster, namespace, "waiting"), 60)


def test_amds_operator_can_evict_us_to_repartition(cluster, namespace):
    cluster.label("feature.node.kubernetes.io/amd-gpu=true")
    cluster.kubectl("taint", "node", NODE, "amd-gpu-unhealthy=AMDGPUXgmi:NoSchedule")
    exporter = Exporter(cluster, namespace, "amd-gpu-operator.yaml")
    exporter.roll_out()
    cluster.kubectl("taint", "node", NODE, "amd-dcm=up:NoExecute")
    eventually(lambda: exporter.pod() is None, 60)
    cluster.kubectl("taint", "node", NODE, "amd-dcm-", "amd-gpu-unhealthy-")
    exporter.roll_out()


def test_beside_nvidias_operator_we_wait_for_the_driver_and_leave_for_its_upgrade(cluster, namespace):
    cluster.label("nvidia.com/gpu.deploy.client=true")
    exporter = Exporter(cluster, namespace, "nvidia-gpu-operator.yaml")
    exporter.waits_for("validations/toolkit-ready")
    (cluster.sandbox.root / "run/nvidia/validations").mkdir()
    (cluster.sandbox.root / "run/nvidia/validations/toolkit-ready").touch()
    exporter.roll_out()
    exporter.wait_for(lambda now: now.value("hip_exporter_kernel_log_up") == 1)
    cluster.label("nvidia.com/gpu.deploy.client=paused-for-driver-upgrade")
    eventually(lambda: exporter.pod() is None, 60)


def test_on_gke_we_wait_for_the_driver_and_find_its_library(cluster, namespace, tmp_path):
    cluster.label("cloud.google.com/gke-accelerator=nvidia-h100-80gb")
    exporter = Exporter(cluster, namespace, "gke.yaml")
    exporter.waits_for("lib64/libnvidia-ml.so.1")
    libraries = FakeNvml(tmp_path, 1).env["LD_LIBRARY_PATH"].split(":")[0]
    shutil.copytree(libraries, cluster.sandbox.root / "home/kubernetes/bin/nvidia/lib64")
    exporter.waits_for("nvidiactl")
    for name in ("nvidiactl", "nvidia-uvm"):
        cluster.sandbox.run("cp", "--archive", "/dev/null", f"/dev/{name}")
    exporter.roll_out()
    exporter.run("python", "-c", "import ctypes; ctypes.CDLL('libnvidia-ml.so.1'); open('/dev/nvidia-uvm')")
