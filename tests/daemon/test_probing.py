"""When the daemon probes, and what it makes of the result."""

import os
import signal
import threading

import pytest

from hip_exporter.host.namespaces import HOST_PID_NAMESPACE
from rigs.amd_cards import MI300X
from rigs.amd_tree import AmdTree
from rigs.daemon import eventually
from rigs.kubelet import Kubelet

GPU = "0000:05:00.0"
GIB = 1 << 30


@pytest.fixture
def tree(tmp_path):
    return AmdTree(tmp_path / "sys", [MI300X])


@pytest.fixture
def on_the_host(tmp_path):
    """The flag of a procfs that shows the host's PID namespace."""
    (tmp_path / "proc/self/ns").mkdir(parents=True)
    (tmp_path / "proc/self/ns/pid").symlink_to(HOST_PID_NAMESPACE)
    return f"--path.procfs={tmp_path / 'proc'}"


def after_runs(daemon, count):
    return daemon.wait_for(lambda now: (now.value("hip_probe_runs_total") or 0) >= count)


def failures(metrics):
    return {
        reason: count for reason, count in metrics.by("reason", "hip_probe_failures_total").items() if count
    }


def after_samples(daemon, count=3):
    for _ in range(count):
        name = "hip_gpu_sample_last_success_timestamp_seconds"
        before = daemon.scrape().value(name)
        metrics = daemon.wait_for(lambda now, name=name, before=before: now.value(name) != before)
    return metrics


@pytest.mark.parametrize(
    ("acts", "counted", "findings", "verdict"),
    [
        ("wrong wrong", {"wrong_answer": 2}, {"wrong_answer"}, "failed"),
        ("crash pass", {"crash": 1}, set(), "ok"),
        ("error error", {"runtime_error": 2}, {"crash"}, "failed"),
        ("hang hang", {"timeout": 2}, {"hang"}, "failed"),
    ],
)
def test_a_failure_is_repeated_at_once_in_a_new_process_with_the_same_seed(
    tree, stage, acts, counted, findings, verdict
):
    stage.script(acts)
    with stage.daemon(tree, f"--probe.timeout={3 if 'hang' in acts else 30}") as daemon:
        metrics = after_runs(daemon, 2)
        after_samples(daemon, 2)
    assert (failures(metrics), metrics.findings(GPU)) == (counted, findings)
    assert metrics.verdict(GPU) == verdict
    assert metrics.value("hip_check_success", check="integer") == acts.endswith("pass")
    first, second = stage.probes()
    assert first["seed"] == second["seed"]
    assert first["pid"] != second["pid"]


def test_a_mismatch_is_hunted_and_a_second_one_on_its_unit_fails_the_gpu(tree, stage):
    stage.script("wrong pass wrong pass")
    with stage.daemon(tree) as daemon:
        assert after_runs(daemon, 4).findings(GPU) == {"wrong_answer"}
        evidence = daemon.status()["gpus"][0]["evidence"]
    assert [probe["hunt"] for probe in stage.probes()] == [None, None, "integer", "integer"]
    assert [record["replay_command"].endswith("--hunt integer") for record in evidence] == [True, False]


def test_a_runtime_error_is_counted_and_logged_with_its_call(tree, stage):
    stage.script("error pass")
    with stage.daemon(tree) as daemon:
        metrics = after_runs(daemon, 2)
    assert metrics.value("hip_runtime_errors_total", call="hipEventQuery", error="hipErrorLaunchFailure") == 1
    (line,) = daemon.logs("runtime error")
    assert line["gpu"] == GPU
    assert line["error"] == "hipEventQuery gave hipErrorLaunchFailure (719): failed, at runtime.py:1"


@pytest.mark.endurance
def test_a_pass_ends_a_crash_but_not_a_wrong_answer(tree, stage):
    stage.script("crash crash wrong wrong pass")
    with stage.daemon(tree, "--probe.interval=200ms") as daemon:
        metrics = after_runs(daemon, 6)
        assert metrics.findings(GPU) == {"wrong_answer"}
        assert metrics.by("unit", "hip_gpu_faulty_unit_info") == {"se0/cu1": 1}
        evidence = daemon.status()["gpus"][0]["evidence"][0]
    *repeats_and_proofs, later = (probe["seed"] for probe in stage.probes()[:6])
    (seed,) = set(repeats_and_proofs)
    assert later != seed
    assert (
        evidence["replay_command"]
        == f"hip-exporter check --probe-only --gpu {GPU} --level quick --seed {seed}"
    )
    assert evidence["identity"]["serial"]
    assert evidence["temperatures_celsius"]
    assert evidence["repeat"]["checks"][0]["mismatches"][0]["actual"] == "0x3"


@pytest.mark.endurance
@pytest.mark.parametrize(
    ("act", "reason", "verdict"),
    [
        ("all-alike", "inconclusive", "unknown"),
        ("compiler-crash", "unsupported", "ok"),
        ("garbage", "inconclusive", "ok"),
        ("endless-line", "inconclusive", "ok"),
        ("flood", "inconclusive", "ok"),
    ],
)
def test_trouble_of_our_own_is_never_the_gpus_failure(tree, stage, act, reason, verdict):
    stage.script(act)
    with stage.daemon(tree) as daemon:
        daemon.wait_for(lambda now: now.value("hip_probe_skips_total", reason=reason))
        metrics = after_samples(daemon, 2)
        assert not daemon.children("probe")
    assert (failures(metrics), metrics.verdict(GPU), len(stage.probes())) == ({}, verdict, 1)
    assert daemon.log_path.stat().st_size < 10_000


def test_a_probe_killed_from_outside_is_interrupted_and_the_daemon_backs_off(tree, stage):
    stage.script("hang")
    with stage.daemon(tree) as daemon:
        os.kill(eventually(stage.probes)[0]["pid"], signal.SIGKILL)
        daemon.wait_for(lambda now: now.value("hip_probe_skips_total", reason="interrupted"))
        metrics = after_samples(daemon)
    assert (failures(metrics), len(stage.probes())) == ({}, 1)


def test_under_idle_a_busy_gpu_waits_and_is_probed_between_jobs(tree, stage):
    tree.add_process(4242, tree.gpus[0])
    with stage.daemon(tree) as daemon:
        metrics = after_samples(daemon, 4)
        assert metrics.value("hip_probe_skips_total", reason="busy") == 1
        assert metrics.by("reason", "hip_probe_blocked") == {"busy": 1}
        assert (metrics.verdict(GPU), stage.probes()) == ("ok", [])
        tree.remove_process(4242)
        assert not after_runs(daemon, 1).select("hip_probe_blocked")


def test_it_looks_again_just_before_the_launch(tree, stage):
    with stage.daemon(tree, "--sample.interval=1h", "--probe.interval=3s") as daemon:
        after_runs(daemon, 1)
        tree.add_process(4242, tree.gpus[0])
        daemon.wait_for(lambda now: now.value("hip_probe_blocked", reason="busy"))
    assert len(stage.probes()) == 1


def test_our_own_probe_is_no_tenant_but_it_makes_way_for_one(tree, stage, on_the_host):
    stage.script("hang")
    with stage.daemon(tree, on_the_host) as daemon:
        tree.add_process(eventually(stage.probes)[0]["pid"], tree.gpus[0])
        assert after_samples(daemon).value("hip_gpu_compute_processes") == 0
        assert daemon.children("probe")
        tree.add_process(4242, tree.gpus[0])
        metrics = daemon.wait_for(lambda now: now.value("hip_probe_skips_total", reason="interrupted"))
    assert not failures(metrics)


@pytest.mark.parametrize("when", ["always", "steady"])
def test_beside_a_tenant_only_the_quick_level_runs(tree, stage, when):
    tree.add_process(4242, tree.gpus[0])
    flags = ("--probe.steady-for=1s", "--probe.interval=200ms", "--probe.standard-interval=200ms")
    with stage.daemon(tree, f"--probe.when={when}", *flags) as daemon:
        after_runs(daemon, 2)
        assert {probe["level"] for probe in stage.probes()} == {"quick"}
        tree.remove_process(4242)
        daemon.wait_for(lambda now: now.value("hip_probe_operations_per_second", kind="fp32") == 1e12)


def test_a_timeout_beside_a_tenant_is_inconclusive(tree, stage):
    stage.script("hang")
    tree.add_process(4242, tree.gpus[0])
    with stage.daemon(tree, "--probe.when=always", "--probe.timeout=2s") as daemon:
        metrics = daemon.wait_for(lambda now: now.value("hip_probe_skips_total", reason="inconclusive"))
    assert not failures(metrics)


def test_a_full_card_is_skipped_and_is_no_finding(tree, stage):
    tree.add_process(4242, tree.gpus[0], MI300X.vram_bytes - GIB // 4)
    tree.gpus[0].write("mem_info_vram_used", MI300X.vram_bytes - GIB // 4)
    tree.gpus[0].write("gpu_busy_percent", 100)
    with stage.daemon(tree, "--probe.when=always") as daemon:
        metrics = daemon.wait_for(lambda now: now.value("hip_probe_skips_total", reason="low_memory"))
    assert (metrics.verdict(GPU), stage.probes()) == ("ok", [])


@pytest.mark.endurance
def test_a_hung_gpu_holds_up_no_other_for_long(tmp_path, stage):
    tree = AmdTree(tmp_path / "two", [MI300X] * 2)
    stage.script("hang pass")
    with stage.daemon(tree, "--probe.timeout=5m") as daemon:
        daemon.wait_for(lambda now: now.select("hip_check_success"))
    first, second = stage.probes()
    assert second["at"] - first["at"] > 1, "probes are staggered"


def test_a_lone_tenant_that_comes_between_samples_still_stops_the_probe(tree, stage, on_the_host):
    stage.script("hang")
    with stage.daemon(tree, on_the_host, "--sample.interval=1h", "--probe.timeout=5m") as daemon:
        eventually(stage.probes)
        tree.add_process(4242, tree.gpus[0])
        daemon.wait_for(lambda now: now.value("hip_probe_skips_total", reason="interrupted"))


def test_from_another_pid_namespace_one_process_may_be_ours_and_two_are_not(tmp_path, tree, stage):
    stage.script("hang")
    with stage.daemon(tree, f"--path.procfs={tmp_path}", "--probe.timeout=5m") as daemon:
        eventually(stage.probes)
        tree.add_process(4242, tree.gpus[0])
        after_samples(daemon)
        assert daemon.children("probe")
        tree.add_process(4243, tree.gpus[0])
        daemon.wait_for(lambda now: now.value("hip_probe_skips_total", reason="interrupted"))


def test_a_probes_own_memory_does_not_stay_in_the_readings(tree, stage):
    stage.script("gated")
    with stage.daemon(tree, "--sample.interval=1h") as daemon:
        eventually(stage.probes)
        tree.gpus[0].write("mem_info_vram_used", GIB)
        daemon.wait_for(lambda now: now.value("hip_gpu_memory_used_bytes") == GIB)
        stage.open_gate()
        after_runs(daemon, 1)
        tree.gpus[0].write("mem_info_vram_used", 0)
        daemon.wait_for(lambda now: now.value("hip_gpu_memory_used_bytes") == 0)


def test_a_tenant_that_comes_while_the_kubelet_is_asked_is_seen(tree, stage):
    class LateKubelet(Kubelet):
        asked = 0

        def _list(self, request, context):
            self.asked += 1
            if self.asked == 2:  # the first follows the sample, and this one is the last look's
                tree.add_process(4242, tree.gpus[0])
            return super()._list(request, context)

    with LateKubelet() as kubelet:
        flags = ("--sample.interval=1h", f"--attribution.kubelet-socket={kubelet.socket}")
        with stage.daemon(tree, *flags) as daemon:
            daemon.wait_for(lambda now: now.value("hip_probe_blocked", reason="busy"))
    assert not stage.probes()


def test_a_slow_kubelet_does_not_keep_a_probe_beside_a_tenant(tree, stage, on_the_host):
    class StallingKubelet(Kubelet):
        def _list(self, request, context):
            if stage.probes():
                stalled.set()
                released.wait(30)
            return super()._list(request, context)

    stalled, released = threading.Event(), threading.Event()
    stage.script("hang")
    with StallingKubelet() as kubelet, stage.daemon(tree, on_the_host, kubelet.flag) as daemon:
        assert stalled.wait(30)
        tree.add_process(4242, tree.gpus[0])
        metrics = daemon.wait_for(lambda now: now.value("hip_probe_skips_total", reason="interrupted"))
        released.set()
    assert metrics.value("hip_exporter_attribution_up") == 1, "it made way before the kubelet's time was up"


def test_clear_is_not_undone_by_a_repeat_that_had_to_wait(tree, stage):
    stage.script("wrong compiler-crash pass")
    with stage.daemon(tree) as daemon:
        assert daemon.wait_for(lambda now: now.select("hip_probe_blocked")).findings(GPU) == {"mismatch"}
        daemon.run("clear", GPU)
        assert not after_runs(daemon, 2).findings(GPU)
