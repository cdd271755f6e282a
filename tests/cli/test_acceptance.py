"""Accepting a node: a burn-in, `--strict`, and rates held against like GPUs and a baseline."""

import dataclasses
import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from hip_exporter.host.namespaces import HOST_PID_NAMESPACE
from rigs.amd_cards import MI300X, instinct_metrics, ras_counts
from rigs.amd_tree import AmdTree
from rigs.daemon import Daemon, eventually
from rigs.fake_nvml import FakeNvml
from rigs.staged import is_alive

STANDARD = ("check", "--level", "standard")


def outcome(done):
    return done.returncode, done.stdout.splitlines()[0]


@pytest.fixture
def baseline(node, tmp_path):
    path = tmp_path / "good-node.json"
    path.write_text(node(*STANDARD, "--json").stdout)
    return path


def test_a_gpu_that_is_slower_than_its_like_twice_is_degraded_with_both_rates(node, tree, stage):
    stage.script("slow pass pass")
    assert node(*STANDARD).returncode == 0, "it was slow only once"
    stage.script("slow pass slow")
    done = node(*STANDARD)
    slow = stage.probes()[-1]["address"]
    assert outcome(done) == (2, f"degraded: {slow} slow")
    assert "0.7 TFLOP/s, 70% of the other GPUs' median, 1 TFLOP/s" in done.stdout


def test_a_baseline_passes_its_like_and_one_that_is_a_fifth_faster_does_not(node, tree, baseline):
    assert node(*STANDARD, "--strict", "--baseline", baseline).returncode == 0
    faster = baseline.read_text().replace("1000000000000.0", "1200000000000.0")
    baseline.write_text(faster.replace("\n", "\r\n"), encoding="utf-8-sig")
    done = node(*STANDARD, "--baseline", baseline, "--gpu", "0")
    assert outcome(done) == (2, f"degraded: {tree.addresses[0]} slow")
    assert "83% of the baseline" in done.stdout
    assert node(*STANDARD, "--baseline", baseline, "--strict").returncode == 1


@pytest.mark.endurance
def test_a_baseline_that_cannot_be_compared_is_refused_before_any_work(node, stage, baseline):
    good, probes = json.loads(baseline.read_text()), len(stage.probes())
    for text, reason in (
        (json.dumps({**good, "level": "deep"}), "for the level 'deep'"),
        (json.dumps({**good, "kernels": "0"}), "another release of the kernels"),
        (json.dumps(good).replace("MI300X", "MI210"), "is for 'AMD Instinct MI210"),
        (json.dumps(good).replace('"SPX"', '"CPX"'), "in CPX"),
        (json.dumps(good).replace('"ok"', '"degraded"'), "make it on a good node"),
        ("ok: 2 of 2 passed", "not the output of `check --json`"),
    ):
        baseline.write_text(text)
        done = node(*STANDARD, "--baseline", baseline)
        assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
        assert reason in done.stderr
    assert "no rates" in node("check", "--baseline", baseline).stderr
    assert "No such file" in node(*STANDARD, "--baseline", baseline.with_name("absent")).stderr
    assert len(stage.probes()) == probes


def test_strict_fails_a_node_that_lacks_a_gpu(node, tree):
    assert outcome(node("check", "--strict", "--gpus.expected=3")) == (1, "failed: node missing")
    tree.gpus[1].unbind()
    assert node("check", "--strict", "--gpus.expected=2").returncode == 1


def test_a_gpu_that_computes_but_is_sick_in_every_other_way_is_not_accepted(tmp_path, stage):
    retired = "".join(f"0x{page:08x} : 0x00001000 : R\n" for page in range(500))
    files = {
        "gpu_metrics": instinct_metrics(links=(None, *[0] * 7)),
        "ras/gpu_vram_bad_pages": retired,
    }
    tree = AmdTree(tmp_path / "sick", [dataclasses.replace(MI300X, files={**MI300X.files, **files})])
    tree.join_hive()  # outside one, a card has no links that could be down
    tree.gpus[0].set_link_width(2)
    tree.gpus[0].write("hwmon/temp2_input", 105_000)
    run = stage.daemon(tree).run
    done = run("check", "--strict", "--json")
    rules = {finding["rule"] for finding in json.loads(done.stdout)["gpus"][0]["findings"]}
    assert (done.returncode, rules) == (1, {"link_down", "narrow_link", "overheated", "worn_memory"})
    assert run("doctor", "--web.listen-address=127.0.0.1:0").returncode == 1


@pytest.mark.endurance
def test_a_burn_in_goes_on_for_its_time_shows_readings_and_keeps_few_probes(node, tree, stage):
    done = node("check", "--duration", "3s", "--json")
    gpu = json.loads(done.stdout)["gpus"][0]
    own = [probe for probe in stage.probes() if probe["address"] == gpu["gpu"]]
    assert (done.returncode, gpu["rounds"], len(gpu["probes"])) == (0, len(own), min(len(own), 8))
    assert len({probe["seed"] for probe in own}) == len(own) > 1
    assert {probe["level"] for probe in own} == {"deep"}
    assert gpu["burn_in"]["hottest_celsius"]["hotspot"] == 45
    assert all(word in done.stderr for word in (*tree.addresses, " of 3s", "°C", " W", "MHz"))


def test_a_burn_in_catches_a_rare_fault_and_stops_on_that_gpu(node, stage):
    stage.script("pass wrong pass pass wrong pass")
    done = node("check", "--duration", "1h", "--gpu", "0")
    assert (done.returncode, len(stage.probes())) == (1, 6)


@pytest.mark.parametrize(("uncorrected", "exit_code"), [(0, 2), (1, 1)])
def test_ctrl_c_ends_a_burn_in_which_still_reports(tree, stage, uncorrected, exit_code):
    stage.script("hang")
    flags = [flag for flag in stage.daemon(tree).flags if flag.startswith("--path.")]
    command = [*stage.command, "check", "--duration=20s", "--health.overheated-for=0s", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as check:
        eventually(lambda: len(stage.probes()) == 2)
        check.stderr.readline()
        tree.gpus[0].write("ras/umc_err_count", ras_counts(uncorrected, 7, 0))
        tree.gpus[1].write("hwmon/temp2_input", 105_000)
        assert any("105 °C" in line for line in check.stderr)
        check.send_signal(signal.SIGINT)
        printed = check.communicate(timeout=20)[0]
    assert check.returncode == exit_code
    assert all(told in printed for told in ("overheated", "105 °C", "7 corrected in umc"))
    assert not any(is_alive(probe["pid"]) for probe in stage.probes())


def test_a_burn_in_heats_for_longer_heeds_the_kernel_log_and_makes_way_for_a_job(tmp_path, tree, stage):
    (tmp_path / "proc/self/ns").mkdir(parents=True)
    (tmp_path / "proc/self/ns/pid").symlink_to(HOST_PID_NAMESPACE)
    stage.script("hang")
    daemon = stage.daemon(tree, f"--path.procfs={tmp_path / 'proc'}")
    with ThreadPoolExecutor() as pool:
        checking = pool.submit(daemon.run, "check", "--duration=1h", "--json")
        eventually(lambda: len(stage.probes()) == 2)
        daemon.kernel_log.write_text(f"3,1,100,-;amdgpu {tree.addresses[0]}: amdgpu: GPU reset(1) failed\n")
        tree.add_process(4242, tree.gpus[0])
        tree.add_process(4243, tree.gpus[1])
    sick, busy = json.loads(checking.result().stdout)["gpus"]
    assert (sick["verdict"], sick["burn_in"]["new_errors"]) == ("failed", {"reset_failed": 1})
    assert (busy["verdict"], busy["skip"]["reason"]) == ("unknown", "interrupted")
    assert [probe["load_seconds"] for probe in stage.probes()] == [120, 120]


def test_a_gpu_that_leaves_the_bus_during_its_probe_is_missing(node, tree, stage):
    stage.script("gated")
    with ThreadPoolExecutor() as pool:
        checking = pool.submit(node, "check", "--gpu", "0")
        eventually(stage.probes)
        tree.gpus[0].remove()
        stage.open_gate()
    assert outcome(checking.result()) == (1, f"failed: {tree.addresses[0]} missing")


def test_dead_nvlinks_and_an_unjoined_fabric_are_not_accepted_even_just_after_a_boot(tmp_path, stage):
    nvml = FakeNvml(tmp_path, 3)
    (nvml.procfs.root / "uptime").write_text("120.00 300.00")
    for gpu, state in zip(nvml.gpus, (0, 1, 1), strict=True):
        gpu.set_nvlinks(*[state] * 18)
    nvml.gpus[1].set_fabric(state=2)
    done = Daemon(tmp_path, *nvml.flags, env=nvml.env, command=stage.command).run(
        "check", "--strict", "--json"
    )
    verdicts = [gpu["verdict"] for gpu in json.loads(done.stdout)["gpus"]]
    assert (done.returncode, verdicts) == (1, ["degraded", "unknown", "ok"])
