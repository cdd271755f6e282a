"""Children that are killed, stopped, blocked, noisy or stuck, and a machine that has nothing to give."""

import contextlib
import os
import resource
import signal
from pathlib import Path

import pytest

from rigs.daemon import eventually
from rigs.staged import unreapable

LAST_SAMPLE = "hip_gpu_sample_last_success_timestamp_seconds"


def up(*values):
    return lambda now: tuple(now.by("gpu", "hip_gpu_up").values()) == values


def count(pid, what):
    """None for a process that has ended, as a blocked sampler may have since it was listed."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return len(os.listdir(f"/proc/{pid}/{what}"))


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP, signal.SIGSEGV])
def test_a_sampler_that_is_killed_or_stopped_is_replaced(tree, stage, number):
    with stage.daemon(tree, "--probe.when=never") as daemon:
        daemon.wait_for(up(1, 1))
        (first,) = daemon.children()
        os.kill(first, number)
        if number == signal.SIGSTOP:
            metrics = daemon.wait_for(up(0, 0))
            assert not metrics.select("hip_gpu_power_watts")
            assert metrics.verdict(tree.addresses[0]) == "unknown"
            assert daemon.get("/-/healthy")[0] == 200
        eventually(lambda: daemon.logs("backend error ended") and first not in daemon.children())
        daemon.wait_for(up(1, 1))
        assert len(daemon.children()) == 1


def test_children_dump_no_core(tree, stage):
    with stage.daemon(tree, "--probe.when=never") as daemon:
        daemon.wait_for(up(1, 1))
        assert resource.prlimit(daemon.children()[0], resource.RLIMIT_CORE)[1] <= 1


@pytest.mark.endurance
@pytest.mark.parametrize("act", ["garbage", "endless-line", "flood", "crash"])
def test_a_sampler_that_misbehaves_is_replaced_with_bounded_logs(tree, stage, act):
    stage.script(samplers=f"{act} {act} {act} real")
    with stage.daemon(tree, "--probe.when=never") as daemon:
        metrics = daemon.wait_for(lambda now: now.value("hip_exporter_backend_up") == 0)
        assert metrics.findings(tree.addresses[0]) == {"telemetry_lost"}
        daemon.wait_for(up(1, 1))
    assert len(daemon.logs("backend error")) == 1
    assert daemon.log_path.stat().st_size < 10_000


def test_a_blocked_read_costs_only_its_gpu_and_nothing_piles_up(tree, stage):
    blocked, healthy = tree.addresses
    with stage.daemon(tree, "--probe.when=never", "--sample.timeout=1s") as daemon:
        daemon.wait_for(up(1, 1))
        threads = count(daemon.children()[0], "task")
        tree.gpus[0].block()

        def timeouts(now):
            return now.value("hip_gpu_sample_errors_total", gpu=blocked, source="timeout")

        early = daemon.wait_for(timeouts)
        late = daemon.wait_for(lambda now: timeouts(now) >= 10 and up(0, 1)(now))
        assert late.value(LAST_SAMPLE, gpu=healthy) > early.value(LAST_SAMPLE, gpu=healthy)
        assert late.value(LAST_SAMPLE, gpu=blocked) == early.value(LAST_SAMPLE, gpu=blocked)
        assert late.findings(blocked) == {"telemetry_lost"}
        eventually(lambda: [count(pid, "task") for pid in daemon.children()] == [threads])

        tree.gpus[0].mend()
        daemon.wait_for(up(1, 1))


@pytest.mark.endurance
def test_a_sampler_that_cannot_be_reaped_is_left_its_blocked_gpu(tree, stage):
    with stage.daemon(tree, "--probe.when=never", "--sample.timeout=1s") as daemon:
        daemon.wait_for(up(1, 1))
        (stuck,) = daemon.children()
        with unreapable(stuck):
            tree.gpus[0].block()
            eventually(lambda: len(daemon.children()) == 2)
            tree.gpus[0].mend()
            before = daemon.wait_for(up(0, 1)).value(LAST_SAMPLE, gpu=tree.addresses[1])
            metrics = daemon.wait_for(lambda now: now.value(LAST_SAMPLE, gpu=tree.addresses[1]) > before + 2)
            assert metrics.value("hip_gpu_up", gpu=tree.addresses[0]) == 0
            assert len(daemon.children()) == 2
        daemon.wait_for(up(1, 1))


@pytest.mark.endurance
def test_a_probe_that_cannot_be_reaped_is_a_finding_and_nothing_else_starts_on_its_gpu(tree, stage):
    stage.script("hang pass")
    with stage.daemon(tree, "--probe.timeout=2s", "--probe.interval=1s") as daemon:
        probe = eventually(stage.probes)[0]
        gpu = probe["address"]
        with unreapable(probe["pid"]):
            metrics = daemon.wait_for(lambda now: now.findings(gpu) == {"stuck_probe", "hang"})
            assert metrics.verdict(gpu) == "failed"
            assert [one["address"] for one in stage.probes()].count(gpu) == 1
            assert len(stage.probes()) > 1
        daemon.wait_for(lambda now: now.verdict(gpu) == "ok" and now.value("hip_check_success", gpu=gpu))


def test_a_stopped_probe_is_no_finding(tree, stage):
    stage.script("hang pass")
    with stage.daemon(tree, "--probe.timeout=3s", "--probe.interval=1s") as daemon:
        probe = eventually(stage.probes)[0]
        os.kill(probe["pid"], signal.SIGSTOP)
        metrics = daemon.wait_for(lambda now: now.value("hip_check_success", gpu=probe["address"]) == 1)
    assert not metrics.findings(probe["address"])


def test_with_no_descriptors_to_be_had_it_waits_and_recovers(tree, stage):
    with stage.daemon(tree, "--probe.interval=300ms") as daemon:
        daemon.wait_for(lambda now: len(now.select("hip_check_success")) == 2)
        pid = daemon.process.pid
        limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
        # Room for a scrape, but not for a child's pipes.
        resource.prlimit(
            pid, resource.RLIMIT_NOFILE, (eventually(lambda: idle_descriptors(daemon)), limits[1])
        )
        os.kill(daemon.children("sampler")[0], signal.SIGKILL)
        metrics = daemon.wait_for(lambda now: up(0, 0)(now) and now.value("hip_exporter_backend_up") == 0)
        assert not metrics.select("hip_gpu_power_watts")
        eventually(lambda: any("open files" in line["error"] for line in daemon.logs("backend error")))

        resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
        runs = len(stage.probes())
        metrics = daemon.wait_for(lambda now: up(1, 1)(now) and len(stage.probes()) > runs)
        assert not any(sample.value for sample in metrics.select("hip_probe_failures_total"))


def idle_descriptors(daemon):
    descriptors = count(daemon.process.pid, "fd")
    return len(daemon.children()) == 1 and descriptors


def test_with_no_process_to_be_had_it_waits_and_recovers(tree, stage):
    """Root is exempt from the limit on processes, so the start fails in another way."""
    python = Path(stage.folder, "python")
    with stage.daemon(tree, "--probe.interval=300ms") as daemon:
        daemon.wait_for(up(1, 1))
        python.chmod(0o644)
        daemon.wait_for(lambda now: now.select("hip_probe_blocked", reason="no_runtime"))
        os.kill(daemon.children("sampler")[0], signal.SIGKILL)
        daemon.wait_for(up(0, 0))
        python.chmod(0o755)
        metrics = daemon.wait_for(lambda now: up(1, 1)(now) and not now.select("hip_probe_blocked"))
        assert not any(sample.value for sample in metrics.select("hip_probe_failures_total"))
