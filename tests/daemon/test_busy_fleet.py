"""How a GPU that always has a job is proved: between its jobs, beside them, and in its idle time."""

import json
import os
import subprocess
import time

import pytest
import yaml

from hip_exporter.control.client import SERVICE_SOCKET
from hip_exporter.host.namespaces import HOST_PID_NAMESPACE
from rigs import tools
from rigs.amd_cards import MI300X
from rigs.amd_tree import AmdTree
from rigs.daemon import Daemon, eventually
from rigs.fake_nvml import RESERVED_BYTES, SIZE_BYTES, FakeNvml
from rigs.kubelet import Kubelet
from rigs.staged import Stage

GPU = "0000:05:00.0"
STEADY = ("--probe.when=steady", "--probe.steady-for=0s")
DEEP = ("--probe.deep-interval=100ms", "--probe.standard-interval=0")
ADJTIMEX = """
#include <stdlib.h>
#include <sys/timex.h>
int adjtimex(struct timex* clock) {
  clock->maxerror = atol(getenv("MAXERROR"));
  return clock->maxerror < 0 ? -1 : 0;
}
"""
# The size of a file gives the seconds, since that changes in one step.
SKIPPING_CLOCK = """
import os, time
true_monotonic, skipped = time.monotonic, os.path.join(os.path.dirname(__file__), "skipped")
time.monotonic = lambda: true_monotonic() + os.path.getsize(skipped)
"""


class Node:
    """A node with a kubelet, whose daemon has the default settings but for those given."""

    def __init__(self, folder, stage, kubelet, gpus):
        self.tree, self.stage, self.kubelet = AmdTree(folder / "sys", [MI300X] * gpus), stage, kubelet
        self._folder, self._jobs = folder, 0
        (folder / "proc/self/ns").mkdir(parents=True)
        (folder / "proc/self/ns/pid").symlink_to(HOST_PID_NAMESPACE)

    def daemon(self, *flags, env=None):
        paths = f"--path.sysfs={self.tree.root}", f"--path.procfs={self._folder / 'proc'}"
        return Daemon(self._folder, *paths, self.kubelet.flag, *flags, env=env, command=self.stage.command)

    def allocate(self):
        self._jobs += 1
        addresses = (gpu.address for gpu in self.tree.gpus)
        self.kubelet.allocate("team", f"job-{self._jobs}", "main", "amd.com/gpu", *addresses)

    def release(self):
        self.kubelet.delete("team", f"job-{self._jobs}")


@pytest.fixture
def node(tmp_path, stage, request):
    with Kubelet() as kubelet:
        yield Node(tmp_path, stage, kubelet, getattr(request, "param", 1))


def runs(metrics):
    return sum(metrics.by("gpu", "hip_probe_runs_total").values())


def blocked(metrics):
    return sum(metrics.by("gpu", "hip_probe_blocked", reason="busy").values())


def interrupted(metrics):
    return metrics.value("hip_probe_skips_total", reason="interrupted")


def test_a_fault_is_found_in_the_first_gap_of_3_seconds_at_the_default_settings(node, stage):
    stage.script("wrong")
    node.allocate()
    node.tree.add_process(4242, node.tree.gpus[0])
    with node.daemon() as daemon:
        daemon.wait_for(blocked)
        assert stage.probes() == []
        node.tree.remove_process(4242)
        node.release()
        released = time.monotonic()
        daemon.wait_for(lambda now: now.verdict(GPU) == "failed")
    assert stage.probes()[1]["at"] - released < 3


@pytest.mark.endurance
def test_each_gap_gets_a_probe_and_no_pod_gets_one_beside_it_at_the_default_settings(node, stage, tmp_path):
    """Each Pod takes six minutes, by the clock of the daemon and its sampler."""
    (tmp_path / "sitecustomize.py").write_text(SKIPPING_CLOCK)
    skipped = tmp_path / "skipped"
    skipped.write_bytes(b"")
    node.allocate()
    with node.daemon(env={"PYTHONPATH": f"{tmp_path}:{tools.REPOSITORY}"}) as daemon:
        levels = []
        for due in (["quick"], ["quick", "standard"], ["quick"]):
            daemon.wait_for(blocked)
            assert len(stage.probes()) == len(levels)
            node.release()
            released = time.monotonic()
            levels.extend(due)
            daemon.wait_for(lambda now: runs(now) == len(levels))
            node.allocate()
            assert stage.probes()[-len(due)]["at"] - released < 3
            os.truncate(skipped, skipped.stat().st_size + 360)
            daemon.status()  # which wakes its loop
    assert [probe["level"] for probe in stage.probes()] == levels


@pytest.mark.endurance
@pytest.mark.parametrize(
    ("when", "free_mib", "is_freed_late"),
    [("steady", 500, False), ("always", 500, False), ("steady", 9000, False), ("idle", 500, True)],
    ids=["full-under-steady", "full-under-always", "before-its-turn", "memory-outlasts-the-job"],
)
def test_a_gap_is_used_whatever_kept_the_probe_waiting(tmp_path, stage, when, free_mib, is_freed_late):
    nvml = FakeNvml(tmp_path)
    (gpu,) = nvml.gpus
    held_bytes = SIZE_BYTES - RESERVED_BYTES - (free_mib << 20)
    gpu.set_processes({4242: held_bytes})
    set_clocks(10, stage)
    flags = f"--probe.when={when}", "--probe.steady-for=0s", "--sample.interval=1h"
    with Kubelet() as kubelet:
        kubelet.allocate("team", "job", "main", "nvidia.com/gpu", gpu.uuid)
        with Daemon(
            tmp_path, *nvml.flags, kubelet.flag, *flags, env=nvml.env, command=stage.command
        ) as daemon:
            daemon.wait_for(lambda now: now.select("hip_gpu_pod_info"))
            gpu.set_processes(unlisted_bytes=held_bytes * is_freed_late)
            kubelet.delete("team", "job")
            if is_freed_late:
                daemon.wait_for(lambda now: not now.select("hip_gpu_pod_info"))
                gpu.set_processes()
            daemon.wait_for(runs, 20)  # with no cycle, and before probe.idle_for


@pytest.mark.endurance
@pytest.mark.parametrize("node", [8], indirect=True)
def test_freed_gpus_are_probed_together_and_the_kubelet_is_then_left_alone(node, stage):
    stage.script("gated")
    node.allocate()
    with node.daemon("--sample.interval=1h") as daemon:
        daemon.wait_for(lambda now: blocked(now) == 8)
        began, calls = time.monotonic(), node.kubelet.calls
        eventually(lambda: node.kubelet.calls >= calls + 4)
        assert time.monotonic() - began > 1, "one question serves all GPUs"
        node.release()
        eventually(lambda: len(stage.probes()) == 8)
        stage.open_gate()
        daemon.wait_for(lambda now: runs(now) == 8)
        node.allocate()

        def is_left_alone():
            calls = node.kubelet.calls
            time.sleep(1.2)
            return node.kubelet.calls == calls

        eventually(is_left_alone)


def test_a_probe_that_made_way_is_still_due_and_has_finished_its_compile(node, stage):
    stage.script("slow-compile pass")
    with node.daemon() as daemon:
        eventually(stage.probes)
        calls = node.kubelet.calls
        eventually(lambda: node.kubelet.calls > calls + 2)
        node.allocate()
        daemon.wait_for(lambda now: now.select("hip_gpu_pod_info"))
        stage.open_gate()
        daemon.wait_for(lambda now: interrupted(now) and blocked(now))
        assert (stage.folder / "compiled").exists()
        node.release()
        daemon.wait_for(runs)


def test_an_idle_gpu_gets_the_deep_level_and_its_memory_with_the_schedulers_leave(node, stage):
    with node.daemon(*DEEP):
        eventually((stage.folder / "took-memory").exists)
    assert {probe["asks_for_memory"] for probe in stage.probes() if probe["level"] == "deep"} == {True}


def test_a_deep_probe_gets_no_memory_while_the_scheduler_cannot_be_asked(node, stage):
    stage.script("pass gated")
    with node.daemon(*DEEP) as daemon:
        eventually(lambda: [probe["level"] for probe in stage.probes()][1:] == ["deep"])
        node.kubelet.stop()
        stage.open_gate()
        daemon.wait_for(interrupted)
    assert not (stage.folder / "took-memory").exists()


def set_clocks(seconds_after_an_instant, *stages):
    offset = int(seconds_after_an_instant - time.time() % 300)
    for stage in stages:
        stage.set_clock(offset)
    return offset


def busy_daemon(folder, gpus, probes="pass"):
    """It has the default interval and budget, and its next instant is far off."""
    folder.mkdir()
    stage, tree = Stage(folder, probes), AmdTree(folder / "sys", [MI300X] * gpus)
    for pid, gpu in enumerate(tree.gpus, 4242):
        tree.add_process(pid, gpu)
    set_clocks(10, stage)
    return stage, stage.daemon(tree, *STEADY)


@pytest.mark.endurance
def test_two_daemons_that_start_apart_probe_their_busy_gpus_together(tmp_path):
    (first, early), (second, late) = (busy_daemon(tmp_path / name, gpus=2) for name in "ab")
    with early, late:
        for daemon in (early, late):
            daemon.wait_for(lambda now: now.verdict(GPU) == "ok")
        assert first.probes() + second.probes() == []
        offset = set_clocks(289, first, second)
        eventually(lambda: len(first.probes() + second.probes()) == 4)
    for probe in first.probes() + second.probes():
        started_unix = probe["at"] - time.monotonic() + time.time() + offset
        assert 290 <= started_unix % 300 < 300
        assert probe["turn"] == {"period_seconds": 300, "budget_seconds": pytest.approx(0.15)}


def test_a_wrong_answer_beside_a_tenant_is_repeated_at_once_and_first(tmp_path):
    stage, daemon = busy_daemon(tmp_path / "a", gpus=1, probes="wrong")
    with daemon:
        daemon.wait_for(lambda now: now.verdict(GPU) == "ok")
        set_clocks(290, stage)
        daemon.wait_for(lambda now: now.verdict(GPU) == "failed")
    first, repeat = stage.probes()
    assert (repeat["seed"], repeat["hunt"]) == (first["seed"], "integer")
    assert repeat["turn"]["period_seconds"] < 1


def test_a_probe_that_waits_for_its_instant_makes_way_for_a_new_tenant(node, stage):
    stage.script("hang")
    node.tree.add_process(4242, node.tree.gpus[0])
    with node.daemon(*STEADY, "--probe.interval=1s") as daemon:
        eventually(stage.probes)
        node.tree.add_process(4243, node.tree.gpus[0])
        daemon.wait_for(interrupted)


@pytest.mark.endurance
@pytest.mark.parametrize(
    ("error_microseconds", "said"),
    [
        (5000, None),
        (16_000_000, "The clock is not synchronised"),
        (-1, "It cannot be told whether the clock"),
    ],
)
def test_a_host_whose_clock_is_not_synchronised_says_so(tmp_path, error_microseconds, said):
    tree = AmdTree(tmp_path / "sys", [MI300X])
    tree.add_process(4242, tree.gpus[0])
    shim = tmp_path / "adjtimex.so"
    build = [tools.require_program("cc"), "-shared", "-fPIC", "-xc", "-", "-o", shim]
    subprocess.run(build, input=ADJTIMEX, text=True, check=True)
    env = {"LD_PRELOAD": str(shim), "MAXERROR": str(error_microseconds)}
    with Daemon(tmp_path, f"--path.sysfs={tree.root}", "--probe.when=steady", env=env) as daemon:
        daemon.wait_for(lambda now: now.value("hip_exporter_clock_synchronised") == (said is None))
        daemon.wait_for(blocked)
        status = daemon.run("status").stdout
        doctor = daemon.run("doctor", "--json", "--web.listen-address=127.0.0.1:0", "--probe.when=steady")
        daemon.run("pause")  # no sampler is left to read the clock
        daemon.wait_for(lambda now: now.value("hip_exporter_clock_synchronised") is None)
    (step,) = (one for one in json.loads(doctor.stdout)["steps"] if one["step"] == "clock")
    for text in (status, daemon.log_path.read_text(), step["message"]):
        assert said in text if said else "other nodes" not in text


def test_only_the_init_container_of_the_example_reaches_the_daemons_socket():
    def pod_of(name, kind):
        documents = yaml.safe_load_all((tools.REPOSITORY / "deploy/kubernetes" / name).read_text())
        return next(one for one in documents if one and one["kind"] == kind)["spec"]["template"]["spec"]

    def host_folder(pod, container):
        mounts = container.get("volumeMounts", ())
        names = [one["name"] for one in mounts if one["mountPath"] == str(SERVICE_SOCKET.parent)]
        return [one["hostPath"]["path"] for one in pod["volumes"] if one["name"] in names]

    job, daemon = pod_of("examples/checked-job.yaml", "Job"), pod_of("rocm.yaml", "DaemonSet")
    assert host_folder(job, *job["initContainers"]) == host_folder(daemon, daemon["containers"][0]) != []
    assert host_folder(job, *job["containers"]) == []
