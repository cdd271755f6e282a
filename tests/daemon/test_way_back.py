"""From a fault to its cure and its proof, through the real daemon, `retest` and `clear`."""

import json
import time

import pytest

from rigs.amd_cards import MI300X
from rigs.amd_tree import AmdTree
from rigs.daemon import eventually

GPU, OTHER = "0000:05:00.0", "0000:15:00.0"
FAILED_RESET, WORKING_RESET = "GPU reset(1) failed", "GPU reset(2) succeeded!"
LAST_PROVED = "hip_gpu_last_proved_timestamp_seconds"
SELDOM = "--probe.interval=1h"


@pytest.fixture
def tree(tmp_path):
    return AmdTree(tmp_path / "sys", [MI300X])


def kernel_says(daemon, number, text, gpu=GPU):
    with daemon.kernel_log.open("a") as log:
        print(f"3,{number},{round(time.monotonic() * 1e6)},-;amdgpu {gpu}: amdgpu: {text}", file=log)


def has(*rules):
    return lambda now: now.value("hip_gpu_up", gpu=GPU) and now.findings(GPU) == set(rules)


def test_after_its_cure_the_daemon_proves_a_gpu_by_itself_and_stores_when(tree, stage):
    with stage.daemon(tree, SELDOM) as daemon:
        first = daemon.wait_for(lambda now: now.value(LAST_PROVED)).value(LAST_PROVED)
        stage.script("gated")
        kernel_says(daemon, 1, FAILED_RESET)
        daemon.wait_for(has("driver_fault"))
        kernel_says(daemon, 2, WORKING_RESET)
        assert daemon.wait_for(has("awaiting_proof")).verdict(GPU) == "unknown"
        assert daemon.run("status").returncode == 2
        stage.open_gate()
        last = daemon.wait_for(has()).value(LAST_PROVED)
    with stage.daemon(tree, "--probe.when=never") as daemon:
        assert daemon.wait_for(has()).value(LAST_PROVED) == pytest.approx(last, abs=0.01)
    assert last > first


def test_retest_never_ends_what_needs_a_person_and_clear_still_needs_the_proof(tree, stage):
    stage.script("wrong wrong gated")
    # The error is a third failure if the daemon repeats it before the script changes.
    with stage.daemon(tree, SELDOM, "--health.disabled-rules=recurring") as daemon:
        daemon.wait_for(has("wrong_answer"))
        stage.script("pass")
        kept = daemon.run("retest", GPU)
        assert kept.returncode == 1
        assert "Ended: nothing." in kept.stdout
        assert "runs `hip-exporter clear`" in kept.stdout

        stage.script("wrong")
        assert "hip-exporter retest" in daemon.run("clear", GPU).stdout
        assert daemon.run("status").returncode != 0
        daemon.wait_for(has("wrong_answer"))

        stage.script("error")
        daemon.run("clear", GPU)
        eventually(lambda: stage.probes()[-1]["act"] == "error")
        stage.script("pass")
        ended = daemon.run("retest", GPU, "--json")
        assert (ended.returncode, json.loads(ended.stdout)["remaining"]) == (0, [])
        assert daemon.wait_for(has()).verdict(GPU) == "ok"


def test_clear_refuses_a_rule_that_there_is_not(tree, stage):
    with stage.daemon(tree, "--probe.when=never") as daemon:
        daemon.wait_for(has())
        refused = daemon.run("clear", GPU, "--rule", "wrong_anwser")
    assert (refused.returncode, "'wrong_anwser' is no rule" in refused.stderr) == (2, True)


def test_status_tells_a_shared_finding_once_with_what_to_do_and_what_ends_it(tmp_path, stage):
    with stage.daemon(AmdTree(tmp_path / "sys", [MI300X] * 2), "--probe.when=never") as daemon:
        daemon.wait_for(has())
        kernel_says(daemon, 1, FAILED_RESET)
        kernel_says(daemon, 2, FAILED_RESET, OTHER)
        daemon.wait_for(lambda now: now.verdict(GPU) == now.verdict(OTHER) == "failed")
        told, report = daemon.run("status").stdout, daemon.status()
    print(told)
    assert f"Host {report['host']}" in told
    assert all(gpu["identity"]["serial"] in told for gpu in report["gpus"])
    assert told.count(report["gpus"][0]["findings"][0]["message"]) == 1
    assert "All 2 GPUs" in told
    assert "the node reboots" in told


def test_a_fault_is_found_though_it_was_logged_before_the_first_start_or_just_before_a_stop(tmp_path, stage):
    tree, rarely = AmdTree(tmp_path / "sys", [MI300X] * 2), "--sample.interval=1m"
    daemon = stage.daemon(tree, "--probe.when=never", rarely)
    kernel_says(daemon, 1, FAILED_RESET)
    with daemon:
        assert daemon.wait_for(has("driver_fault")).verdict(OTHER) == "ok"
        kernel_says(daemon, 2, FAILED_RESET, OTHER)
    daemon.kernel_log.write_text("")
    with daemon:
        daemon.wait_for(lambda now: now.findings(OTHER) == {"driver_fault"})


def test_lost_records_of_the_log_are_counted_and_ask_for_a_probe(tree, stage):
    lost = "hip_exporter_kernel_log_records_lost_total"
    with stage.daemon(tree, SELDOM) as daemon:
        kernel_says(daemon, 1, "Harmless", "0000:99:00.0")
        assert daemon.wait_for(lambda now: now.value(LAST_PROVED)).value(lost) == 0
        kernel_says(daemon, 502, "Harmless", "0000:99:00.0")
        daemon.wait_for(lambda now: now.value(lost) == 500 and len(stage.probes()) == 2)
        assert "overwrote 500 records" in daemon.run("status").stdout
