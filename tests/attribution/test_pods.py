"""Pods, from a real gRPC server."""

import socket
import subprocess
import sys

import grpc
import pytest

from hip_exporter.attribution.attributor import Attributor
from hip_exporter.config.settings import AttributionSettings
from hip_exporter.model.holders import Attribution, Pod
from hip_exporter.model.sample import Process, Reading, Sample
from rigs.held_gpus import AMD, AMD_DPX, IDLE_NODE, MIG_BOARD_UUID, MIG_UUID, NVIDIA, NVIDIA_MIG, UUID, sample
from rigs.kubelet import link_log
from rigs.procfs import pod_cgroup

HOLDER = ("team", "trainer", "main")


@pytest.fixture
def attribute(kubelet, paths):
    attributor = Attributor(AttributionSettings(kubelet_socket=str(kubelet.socket)), paths)
    return lambda samples=IDLE_NODE: attributor.attribute(samples)


@pytest.mark.parametrize(
    ("allocator", "device", "gpu", "partition"),
    [
        ("amd.com/gpu", "0000:05:00.0", AMD, None),
        ("amd.com/gpu", "0000:1B:00.0", AMD_DPX, 0),
        ("amd.com/dpx_nps1", "amdgpu_xcp_7", AMD_DPX, 1),
        ("gpu.amd.com", "gpu-1-128", AMD, None),
        ("gpu.amd.com", "gpu-10-137", AMD_DPX, 1),
        ("nvidia.com/gpu", UUID, NVIDIA, None),
        ("nvidia.com/gpu.shared", f"{UUID}::3", NVIDIA, None),
        ("volcano.sh/vgpu-number", f"{UUID}-3", NVIDIA, None),
        ("nvidia.com/mig-1g.10gb", MIG_UUID, NVIDIA_MIG, 1),
        ("nvidia.com/gpu", f"{MIG_UUID}::0", NVIDIA_MIG, 1),
        ("nvidia.com/gpu", f"MIG-{MIG_BOARD_UUID}/7/0", NVIDIA_MIG, None),
        ("nvidia.com/gpu", "nvidia1", NVIDIA, None),
        ("nvidia.com/gpu", "nvidia1/vgpu2", NVIDIA, None),
        ("nvidia.com/gpu", "nvidia0/gi1", NVIDIA_MIG, 0),
        ("nvidia.com/gpu", "nvidia0/gi7/vgpu0", NVIDIA_MIG, 1),
        ("gpu.nvidia.com", "gpu-1", NVIDIA, None),
        ("gpu.nvidia.com", "gpu-0-mig-1g10gb-19-2", NVIDIA_MIG, None),
    ],
)
def test_every_form_of_device_id(kubelet, attribute, allocator, device, gpu, partition):
    kubelet.allocate(*HOLDER, allocator, device)
    assert attribute() == Attribution({gpu.address: (Pod(*HOLDER, partition, 0),)}, {}, {"kubelet": None})


@pytest.mark.parametrize(
    ("allocator", "device"),
    [
        ("nvidia.com/hostdev", "0000:3b:00.2"),
        ("rdma/hca", "0"),
        ("gpu.example.com", "gpu-1"),
        ("compute-domain.nvidia.com", "channel-0"),
        ("gpu.nvidia.com", "gpu-vfio-0"),
        ("amd.com/gpu", "0000:99:00.0"),  # excluded
    ],
)
def test_other_devices_are_passed_over(kubelet, attribute, allocator, device):
    kubelet.allocate(*HOLDER, allocator, device)
    assert attribute() == Attribution(sources={"kubelet": None})


def test_a_gpu_id_that_cannot_be_read_breaks_the_source_so_that_nothing_is_probed(kubelet, attribute):
    kubelet.allocate(*HOLDER, "nvidia.com/gpu", "slot-4")
    assert "nvidia.com/gpu names its devices in an unknown way" in attribute().sources["kubelet"]


def test_two_shares_of_one_gpu_give_one_pod(kubelet, attribute):
    kubelet.allocate(*HOLDER, "nvidia.com/gpu", f"{UUID}::0", f"{UUID}::1")
    assert len(attribute().pods[NVIDIA.address]) == 1


@pytest.mark.parametrize(
    ("pod", "is_monitor"),
    [
        ("nvidia-dcgm-exporter-dra-x7k2p", True),
        ("nvidia-dcgm-dra-x7k2p", True),
        ("nvidia-dcgm-exporter-x7k2p", True),
        ("nvidia-dra-validator-x7k2p", True),
        ("dcgm-exporter-benchmark", False),
    ],
)
def test_a_known_monitors_claim_is_no_allocation(kubelet, attribute, pod, is_monitor):
    kubelet.allocate("gpu-operator", pod, "main", "gpu.nvidia.com", "gpu-1")
    kubelet.allocate(*HOLDER, "gpu.nvidia.com", "gpu-1")
    assert {one.name for one in attribute().pods[NVIDIA.address]} == {
        "trainer",
        *([] if is_monitor else [pod]),
    }


def test_a_site_names_its_own_monitors(kubelet, paths):
    kubelet.allocate("watch", "agent", "main", "nvidia.com/gpu", UUID, "an-unknown-form")
    kubelet.allocate("team", "agent", "main", "amd.com/gpu", AMD.address)
    settings = AttributionSettings(kubelet_socket=str(kubelet.socket), ignore_pods=("watch/*",))
    assert list(Attributor(settings, paths).attribute(IDLE_NODE).pods) == [AMD.address]


def test_a_kubelet_that_has_not_heard_from_its_api_server_is_not_believed(kubelet, attribute):
    kubelet.forget_pods()
    assert "API server" in attribute().sources["kubelet"]
    kubelet.add_pod("kube-system", f"kube-proxy-{socket.gethostname().lower()}")
    assert "API server" in attribute().sources["kubelet"]
    kubelet.add_pod("kube-system", "cni-x7k2p")
    assert attribute().sources == {"kubelet": None}


def test_the_exporters_own_claim_is_no_allocation(kubelet, attribute, procfs, paths):
    procfs.add_process("self", pod_cgroup("gpus-x7k2p"))
    link_log(paths.container_logs, "monitoring", "gpus-x7k2p", "hip-exporter")
    kubelet.allocate("monitoring", "gpus-x7k2p", "hip-exporter", "gpu.nvidia.com", "gpu-1")
    kubelet.allocate(*HOLDER, "gpu.nvidia.com", "gpu-1")
    assert [one.name for one in attribute().pods[NVIDIA.address]] == ["trainer"]


def test_an_exporter_in_a_pod_must_find_itself_listed(kubelet, attribute, procfs, paths):
    procfs.add_process("self", pod_cgroup("hip-exporter-x7k2p"))
    link_log(paths.container_logs, "monitoring", "hip-exporter-x7k2p", "hip-exporter")
    assert "API server" in attribute().sources["kubelet"]
    kubelet.add_pod("monitoring", "hip-exporter-x7k2p")
    assert attribute().sources == {"kubelet": None}


@pytest.mark.parametrize(
    ("pod", "computes", "shown"),
    [("trainer", True, True), ("trainer", False, False), ("nvidia-dcgm-x7k2p", True, False)],
)
def test_an_unlisted_init_container_shows_once_it_computes(attribute, procfs, paths, pod, computes, shown):
    procfs.add_process(10, pod_cgroup(pod))
    link_log(paths.container_logs, "team", pod, "warm-up")
    found = attribute([sample(NVIDIA, Process(10, None, 100, compute=computes))])
    assert found.pods == ({NVIDIA.address: (Pod("team", pod, "warm-up", None, 100),)} if shown else {})


def vram(attribute, *samples):
    return [pod.memory_bytes for pods in attribute(samples).pods.values() for pod in pods]


@pytest.mark.parametrize(
    "cgroup",
    [
        pod_cgroup("trainer"),
        f"11:memory:/kubepods/burstable/pod0f3c6a52-91a7-4b0e-8f1d-3c2b1a0f9e8d/{'a' * 64}\n0::/\n",
        f"0::/../../pod0f3c6a52-91a7-4b0e-8f1d-3c2b1a0f9e8d/{'a' * 64}\n",
    ],
)
def test_a_sole_container_gets_the_vram_of_processes_in_pods(kubelet, attribute, procfs, cgroup):
    kubelet.allocate(*HOLDER, "nvidia.com/gpu", UUID)
    procfs.add_process(10, cgroup)
    procfs.add_process(11, cgroup)
    procfs.add_process(12)
    procfs.add_process(13, pod_cgroup("exporter"))
    procfs.add_process("self", pod_cgroup("exporter"))
    processes = (Process(pid, None, size) for pid, size in {10: 100, 11: 20, 12: 3, 13: 4000}.items())
    assert vram(attribute, sample(NVIDIA, *processes)) == [120]


def test_each_partition_has_its_own_vram(kubelet, attribute, procfs):
    for pid, device in {10: AMD_DPX.address, 11: "amdgpu_xcp_7"}.items():
        kubelet.allocate("team", f"pod-{pid}", "main", "amd.com/gpu", device)
        procfs.add_process(pid, pod_cgroup(device))
    assert vram(attribute, sample(AMD_DPX, Process(10, 0, 5), Process(11, 1, 6))) == [5, 6]


def test_vram_is_absent_where_it_cannot_be_known(kubelet, attribute, procfs):
    kubelet.allocate(*HOLDER, "nvidia.com/gpu", f"{UUID}::0")
    procfs.add_process(10, pod_cgroup("trainer"))
    procfs.add_process(11, pod_cgroup("intruder"))
    trainer = Process(10, None, 100)
    assert vram(attribute, sample(NVIDIA, trainer)) == [100]
    assert vram(attribute, sample(NVIDIA, trainer, Process(11, None, 5))) == [None]
    (procfs.root / "2/comm").unlink()  # as under hidepid, where an unseen process may be alive
    assert vram(attribute, sample(NVIDIA, trainer, Process(404, None, 5))) == [None]
    assert vram(attribute, sample(NVIDIA, Process(10))) == [None]
    assert vram(attribute, Sample(NVIDIA, Reading(processes=None))) == [None]
    assert vram(attribute, Sample(NVIDIA, None)) == [None]
    kubelet.allocate("team", "second", "main", "nvidia.com/gpu", f"{UUID}::1")
    assert vram(attribute, sample(NVIDIA, trainer)) == [None, None]


@pytest.mark.parametrize(
    ("breaks", "mends", "cause"),
    [
        (lambda server: server.stop(), lambda server: server.start(), "does not exist"),
        (lambda server: server.hang(), lambda server: server.mend(), "gave no answer in 3 s"),
    ],
)
def test_a_restart_or_a_hang_leaves_no_stale_pod(kubelet, attribute, breaks, mends, cause):
    kubelet.allocate(*HOLDER, "nvidia.com/gpu", UUID)
    working = attribute()
    breaks(kubelet)
    broken = attribute()
    assert working.pods
    assert not broken.pods
    assert cause in broken.sources["kubelet"]
    mends(kubelet)
    assert attribute() == working


@pytest.mark.parametrize(
    ("answer", "cause"), [(grpc.StatusCode.UNIMPLEMENTED, "UNIMPLEMENTED"), (b"\x0a\x7f\xff", "broke off")]
)
def test_a_bad_answer_is_reported(kubelet, attribute, answer, cause):
    kubelet.instead = answer
    assert cause in attribute().sources["kubelet"]


def test_a_socket_that_a_dead_kubelet_left_behind(kubelet, attribute):
    kubelet.stop()
    with socket.socket(socket.AF_UNIX) as left:
        left.bind(str(kubelet.socket))
    assert "Connection refused" in attribute().sources["kubelet"]


def test_the_extra_is_needed_only_with_a_socket_and_its_absence_is_explained():
    program = """
import sys
sys.modules["grpclib"] = sys.modules["google"] = None
from hip_exporter.attribution.attributor import Attributor, AttributionSettings, PathSettings
for socket in (None, "no-such.sock"):
    print(Attributor(AttributionSettings(socket), PathSettings()).attribute([]).sources)
"""
    without, with_socket = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()
    assert without == "{}"
    assert "pip install grpclib protobuf" in with_socket
