"""Pods and jobs through the running daemon, and what they mean for probes."""

import itertools
import json

import pytest

from rigs.daemon import Daemon
from rigs.fake_nvml import FakeNvml
from rigs.procfs import pod_cgroup, slurm_cgroup

FAST = ("--sample.interval=200ms", "--probe.interval=1s", "--probe.idle-for=0")


@pytest.fixture
def nvml(tmp_path):
    return FakeNvml(tmp_path, gpus=2)


def busy(metrics):
    return set(metrics.by("gpu", "hip_probe_blocked", reason="busy"))


def pods(metrics):
    return {one.labels["pod"]: one.labels["gpu"] for one in metrics.select("hip_gpu_pod_info")}


def source_up(metrics, source):
    return metrics.value("hip_exporter_attribution_up", source=source)


@pytest.mark.endurance
def test_pods_through_a_restart_and_a_hang_of_the_kubelet(tmp_path, nvml, kubelet):
    held, free = nvml.gpus
    kubelet.allocate("team", "trainer", "main", "nvidia.com/gpu", held.uuid)
    with Daemon(tmp_path, *nvml.flags, *FAST, kubelet.flag, env=nvml.env) as daemon:
        for watts, (breaks, mends) in enumerate(
            [(kubelet.stop, kubelet.start), (kubelet.hang, kubelet.mend)]
        ):
            daemon.wait_for(
                lambda now: pods(now) == {"trainer": held.address} and busy(now) == {held.address}
            )
            breaks()
            metrics = daemon.wait_for(lambda now: source_up(now, "kubelet") == 0 and len(busy(now)) == 2)
            assert not pods(metrics)
            free.set(PowerUsage=1000 * watts)
            daemon.wait_for(
                lambda now, watts=watts: now.value("hip_gpu_power_watts", gpu=free.address) == watts
            )
            mends()
        daemon.wait_for(lambda metrics: source_up(metrics, "kubelet") == 1)
        kubelet.delete("team", "trainer")
        daemon.wait_for(lambda metrics: not pods(metrics) and not busy(metrics))


def test_a_new_pod_changes_the_join_series_alone(tmp_path, nvml, kubelet):
    gpu, name = nvml.gpus[0], 'b"<i>\n'
    nvml.procfs.add_process(10, pod_cgroup("a"))
    gpu.set_processes({10: 1 << 30})
    kubelet.allocate("team", "a", "main", "gpu.nvidia.com", f"gpu-{gpu.minor}")
    with Daemon(tmp_path, *nvml.flags, *FAST, kubelet.flag, env=nvml.env) as daemon:
        daemon.wait_for(lambda metrics: metrics.value("hip_gpu_pod_memory_used_bytes", pod="a") == 1 << 30)
        kubelet.delete("team", "a")
        kubelet.allocate("team", name, "main", "nvidia.com/gpu", gpu.uuid)
        metrics = daemon.wait_for(lambda metrics: pods(metrics) == {name: gpu.address})
    with_pod = {one.name for one in metrics.samples if "pod" in one.labels}
    assert with_pod == {"hip_gpu_pod_info", "hip_gpu_pod_memory_used_bytes", "hip_gpu_pod_busy_ratio"}


def test_a_slurm_job_holds_its_gpu_and_its_processes_show_in_status_alone(tmp_path, nvml):
    gpu, directory = nvml.gpus[0], tmp_path / "jobs"
    flag = f"--attribution.slurm-job-directory={directory}"
    with Daemon(tmp_path, *nvml.flags, *FAST, flag, env=nvml.env) as daemon:
        daemon.wait_for(lambda metrics: source_up(metrics, "slurm") == 0 and len(busy(metrics)) == 2)
        directory.mkdir()
        (directory / "0").write_text(json.dumps({"SLURM_JOB_ID": "42", "CUDA_VISIBLE_DEVICES": ""}))
        daemon.wait_for(
            lambda now: now.value("hip_gpu_slurm_job_info", job_id="42") and busy(now) == {gpu.address}
        )
        nvml.procfs.add_process(31337, slurm_cgroup(42), uid=987_654, command="secret-model")
        gpu.set_processes({31337: 1 << 30})
        daemon.wait_for(lambda now: now.value("hip_gpu_slurm_job_memory_used_bytes", job_id="42") == 1 << 30)
        status = daemon.run("status").stdout
        assert all(word in status for word in ("31337", "987654", "secret-model"))
        assert not any(b"secret-model" in daemon.get(path)[2] for path in ("/", "/metrics"))


def test_nvml_is_asked_about_each_process_only_while_holders_share_a_gpu(tmp_path, nvml):
    gpu = nvml.gpus[0]
    for pid in (10, 11):
        nvml.procfs.add_process(pid, slurm_cgroup(pid))
    gpu.set(UtilizationRates="80 0")
    gpu.set_processes({10: 1 << 30})
    gpu.set_process_use({10: 50, 11: 25})

    def shares(metrics):
        return metrics.by("job_id", "hip_gpu_slurm_job_busy_ratio")

    with Daemon(tmp_path, *nvml.flags, *FAST, "--probe.when=never", env=nvml.env) as daemon:
        daemon.wait_for(lambda now: shares(now) == {"10": 0.8})
        gpu.set(UtilizationRates="70 0")
        daemon.wait_for(lambda now: shares(now) == {"10": 0.7})
        assert "ProcessUtilization" not in gpu.take_calls()
        gpu.set_processes({10: 1 << 30, 11: 1 << 30})
        daemon.wait_for(lambda now: shares(now) == {"10": 0.5, "11": 0.25})
        assert "ProcessUtilization" in gpu.take_calls()


def test_a_working_job_that_nvml_keeps_missing_has_no_share_and_a_sleeping_one_has_0(tmp_path, nvml):
    """Jobs that take 60% and 20% in step with NVML's looks are listed as one job that takes 80%."""
    gpu, stat, ticks = nvml.gpus[0], nvml.procfs.root / "11/stat", itertools.count()
    for pid in (10, 11):
        nvml.procfs.add_process(pid, slurm_cgroup(pid))
    gpu.set(UtilizationRates="80 0")
    gpu.set_processes({10: 1 << 30, 11: 1 << 30})
    gpu.set_process_use({10: 80})

    def shares(metrics):
        return metrics.by("job_id", "hip_gpu_slurm_job_busy_ratio")

    def work():
        (tmp_path / "stat").write_text(f"11 (job) S 1 11 11 0 -1 0 0 0 0 0 {next(ticks)} 0 0 0\n")
        (tmp_path / "stat").replace(stat)
        return True

    work()
    with Daemon(tmp_path, *nvml.flags, *FAST, "--probe.when=never", env=nvml.env) as daemon:
        daemon.wait_for(lambda now: shares(now) == {"10": 0.8, "11": 0})
        daemon.wait_for(lambda now: work() and shares(now) == {"10": 0.8})
