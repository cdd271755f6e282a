"""What keeps a probe off a tenant's GPU, whoever asked for it, and a fault from being shown and then lost."""

import asyncio
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from hip_exporter.config.settings import PathSettings, ProbeSettings, Settings
from hip_exporter.daemon.monitor import Monitor
from hip_exporter.model.device import Identity
from hip_exporter.model.sample import Reading
from hip_exporter.probing.runner import Runner
from hip_exporter.probing.tenancy import Tenancy
from hip_exporter.supervisor import Supervisor
from rigs.amd_cards import MI300X
from rigs.amd_tree import AmdTree
from rigs.daemon import Daemon, eventually
from rigs.fake_nvml import FakeNvml
from rigs.kubelet import Kubelet
from rigs.probe_worker import probe_request
from rigs.staged import is_alive

GIB = 1 << 30


def test_an_allocation_that_arrives_during_a_probe_stops_it(tmp_path, stage):
    tree = AmdTree(tmp_path / "one", [MI300X])
    stage.script("hang")
    with Kubelet() as kubelet, stage.daemon(tree, kubelet.flag, "--probe.timeout=5m") as daemon:
        (probe,) = eventually(stage.probes)
        kubelet.add_pod("team", "needs-no-gpu")
        calls = kubelet.calls
        eventually(lambda: kubelet.calls > calls + 2)
        assert is_alive(probe["pid"])
        kubelet.allocate("team", "trainer", "main", "amd.com/gpu", tree.addresses[0])
        daemon.wait_for(lambda now: now.value("hip_probe_skips_total", reason="interrupted"))


@pytest.mark.parametrize(
    ("words", "gpus", "acts"),
    [(["serve"], 1, "hang"), (["check"], 1, "hang"), (["check", "--peers"], 2, "pass pass hang")],
    ids=["daemon", "check", "peers"],
)
def test_a_probe_makes_way_for_a_tenant_that_shows_only_by_its_memory(tmp_path, stage, words, gpus, acts):
    nvml = FakeNvml(tmp_path, gpus)
    nvml.procfs.enter_container()
    stage.script(acts)
    daemon = Daemon(tmp_path, *nvml.flags, "--probe.timeout=25s", env=nvml.env, command=stage.command)

    def let_a_tenant_arrive():
        probe = eventually(lambda: stage.probes()[len(acts.split()) - 1 :])[0]
        nvml.gpus[-1].set_processes({probe["pid"]: GIB})
        nvml.gpus[-1].take_calls()
        for _ in range(3):
            eventually(lambda: any("RunningProcesses" in call for call in nvml.gpus[-1].take_calls()))
        assert is_alive(probe["pid"]), "its own memory is no tenant"
        nvml.gpus[-1].set_processes({probe["pid"]: GIB}, unlisted_bytes=8 * GIB)

    if words == ["serve"]:
        with daemon:
            let_a_tenant_arrive()
            daemon.wait_for(lambda now: now.value("hip_probe_skips_total", reason="interrupted"))
        return
    with ThreadPoolExecutor() as pool:
        checking = pool.submit(daemon.run, *words, "--probe.timeout=25s")
        let_a_tenant_arrive()
    assert (checking.result().returncode, "A tenant arrived" in checking.result().stdout) == (2, True)


@pytest.mark.parametrize(("ages", "launches"), [([0], 2), ([9, 0], 2), ([9], 0)])
def test_a_probe_is_never_launched_on_a_stale_look(tmp_path, stage, monkeypatch, ages, launches):
    """A sampler may answer a look with a sample that it began long before. The last age repeats."""
    monkeypatch.setattr(sys, "executable", str(stage.folder / "python"))
    gpu = SimpleNamespace(identity=Identity("cpu", "cpu"), reading=Reading(processes=()), sampled_at=0.0)
    ages, results = list(ages), []

    async def sample(_=None):
        gpu.sampled_at = time.monotonic() - (ages.pop(0) if ages[1:] else ages[0])

    policy = SimpleNamespace(
        settings=Settings(path=PathSettings(sysfs=str(tmp_path))),
        lock_seconds=0,
        watch_seconds=0.5,
        exit_seconds=30,
        consult=lambda: asyncio.sleep(0),
        sample=sample,
        is_allocated=lambda _: False,
        objection=lambda _: None,
    )

    async def run_twice():
        async with Supervisor() as supervisor:
            runner = Runner(supervisor, policy, Tenancy(gpu, sees_host_pids=True))
            async with runner.locked():
                for _ in range(2):
                    await runner.run(lambda: probe_request(tmp_path), lambda one, _: results.append(one))

    began = time.monotonic()
    asyncio.run(run_twice())
    assert len(stage.probes()) == len({result.id for result in results}) == launches
    for result, probe in zip(results, stage.probes(), strict=True):
        assert began < result.started_monotonic < probe["at"]
        assert result.boot_id == Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def test_a_fault_is_saved_before_it_is_published(tmp_path, tree):
    kernel_log, state = tmp_path / "kmsg", tmp_path / "state"
    kernel_log.touch()
    paths = PathSettings(sysfs=str(tree.root), kernel_log=str(kernel_log), state=str(state))
    shown = []

    def publish(snapshot):
        if snapshot.verdict == "failed" and snapshot.state_saved:  # a slow disk is not waited for
            shown.append(json.dumps(json.loads((state / "state.json").read_text())))

    async def fail_a_gpu():
        async with Supervisor() as supervisor:
            monitor = Monitor(supervisor, Settings(path=paths, probe=ProbeSettings(when="never")), publish)
            await monitor.start()
            await monitor.machine.settled()
            monitor.settle()
            kernel_log.write_text(f"3,1,100,-;amdgpu {tree.addresses[0]}: amdgpu: GPU reset(1) failed\n")
            while not shown:
                monitor.settle()
                await asyncio.sleep(0.05)
            monitor.stop()

    asyncio.run(asyncio.wait_for(fail_a_gpu(), 60))
    assert '"driver_fault"' in shown[0]
