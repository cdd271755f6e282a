import json
import os
import shlex
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from rigs.daemon import children_of, eventually, parent_of


def report(done):
    assert not done.stderr
    return json.loads(done.stdout)


def test_the_cpu_device_passes_only_when_it_is_named(host):
    unnamed, named = host("check"), host("check", "--gpu", "cpu")
    assert (unnamed.returncode, named.returncode) == (2, 0)
    assert "--gpu cpu" in unnamed.stdout
    assert host("check", "--gpu", "0").returncode == 2
    assert named.stdout.startswith("ok: 1 of 1 passed the quick level.\n")
    assert "shared_memory" in named.stdout


@pytest.mark.endurance
def test_the_standard_level_gives_rates(host):
    (gpu,) = report(host("check", "--gpu", "cpu", "--level", "standard", "--json"))["gpus"]
    checks = {check["name"]: check for check in gpu["probes"][0]["checks"]}
    assert checks["memory"]["bytes_per_second"]["vram"] > 0


def test_an_injected_wrong_answer_is_found_named_marked_and_replayed_by_its_evidence(host, tmp_path):
    unit = f"cpu{max(os.sched_getaffinity(0))}"
    injection = ("--inject", "wrong-answer", "--inject-check", "fp32", "--inject-unit", unit)
    done = host("check", "--gpu", "cpu", "--json", *injection)
    (gpu,) = report(done)["gpus"]
    assert (done.returncode, gpu["injected"], gpu["findings"][0]["units"]) == (1, True, [unit])
    (wrong,) = [check for check in gpu["evidence"]["first"]["checks"] if check["status"] != "pass"]
    mismatch = wrong["mismatches"][0]
    assert (wrong["name"], (int(mismatch["expected"], 16) ^ int(mismatch["actual"], 16)).bit_count()) == (
        "fp32",
        1,
    )

    replayed = host(*shlex.split(gpu["evidence"]["replay_command"])[1:])
    assert replayed.stdout.startswith(f"failed (injected): cpu wrong_answer {unit}\n")
    assert mismatch["actual"] in replayed.stdout
    assert not (tmp_path / "state").exists()


@pytest.mark.endurance
@pytest.mark.parametrize(("kind", "outcome"), [("hang", "timeout"), ("crash", "crash")])
def test_an_injected_hang_or_crash_is_found_as_what_it_is(host, kind, outcome):
    done = host("check", "--gpu", "cpu", "--json", "--inject", kind)
    (gpu,) = report(done)["gpus"]
    assert (done.returncode, gpu["findings"][0]["rule"]) == (1, kind)
    assert [probe["outcome"] for probe in gpu["probes"]] == [outcome] * 2


@pytest.mark.endurance
@pytest.mark.parametrize(
    "injection", [("wrong-answer", "--inject-unit", "sm999"), ("hang", "--inject-check", "sustained")]
)
def test_an_injection_that_cannot_be_made_is_no_pass(host, injection):
    assert host("check", "--gpu", "cpu", "--inject", *injection).returncode == 2


@pytest.mark.parametrize(
    ("acts", "exit_code", "verdict"),
    [
        ("pass", 0, "ok"),
        ("crash pass", 0, "ok"),
        ("wrong wrong", 1, "failed"),
        ("crash wrong wrong", 1, "failed"),
        ("error crash", 1, "failed"),
        ("wrong pass", 2, "degraded"),
        ("crash compiler-crash", 2, "unknown"),
        ("all-alike", 2, "unknown"),
    ],
)
def test_exit_codes(node, stage, acts, exit_code, verdict):
    stage.script(acts)
    done = node("check", "--gpu", "0", "--seed", "99", "--json")
    assert (done.returncode, report(done)["verdict"]) == (exit_code, verdict)
    assert [(probe["act"], probe["seed"]) for probe in stage.probes()] == [(act, 99) for act in acts.split()]


def test_a_busy_gpu_is_declined_without_force(node, tree, stage):
    tree.add_process(4242, tree.gpus[1])
    declined = node("check")
    assert declined.returncode == 2
    assert "--force" in declined.stdout
    assert [probe["address"] for probe in stage.probes()] == tree.addresses[:1]
    assert node("check", "--force").returncode == 0


@pytest.mark.endurance
def test_a_node_that_has_lost_a_gpu_does_not_pass(node, tree):
    assert node("check", "--gpus.expected=3").returncode == 2
    tree.gpus[1].unbind()
    done = node("check")
    assert done.returncode == 2
    assert "amdgpu driver is not bound" in done.stdout


def test_gpus_are_tested_in_parallel_and_each_partition_once(node, tree, stage):
    stage.script("gated")
    tree.gpus[1].repartition("DPX")
    with ThreadPoolExecutor() as pool:
        checking = pool.submit(node, "check", "--gpu", "0", "--gpu", "1", "--gpu", tree.addresses[1])
        try:
            eventually(lambda: len(stage.probes()) == 2)
        finally:
            stage.open_gate()
    assert checking.result().stdout.startswith("ok: 3 of 3")
    assert sorted(str(probe["partition"]["index"]) for probe in stage.probes()) == ["0", "1", "None"]


@pytest.mark.endurance
def test_check_and_the_daemon_never_probe_one_gpu_at_once(node, tree, stage):
    stage.script("gated")
    only_the_first = f"--gpus.exclude={tree.addresses[1]}"
    with ThreadPoolExecutor() as pool:
        checking = pool.submit(node, "check", only_the_first, "--probe.timeout=2m")
        eventually(stage.probes)
        with stage.daemon(tree, only_the_first, "--probe.interval=1s") as daemon:
            daemon.wait_for(lambda now: now.value("hip_probe_blocked", reason="busy"))
            assert len(stage.probes()) == 1
            stage.script("hang")
            stage.open_gate()
            assert checking.result().returncode == 0

            eventually(lambda: len(stage.probes()) == 2)
            refused = node("check", only_the_first, "--force", "--probe.timeout=1s")
    assert (refused.returncode, len(stage.probes())) == (2, 2)
    assert "Another probe" in refused.stdout


def test_a_gpu_whose_read_blocks_cannot_hang_a_command(node, tree):
    tree.gpus[0].block()
    done = node("check", "--json", "--sample.timeout=2s")
    assert [gpu["verdict"] for gpu in report(done)["gpus"]] == ["unknown", "ok"]


@pytest.mark.parametrize(
    "arguments",
    [
        ("check", "--gpu", "9"),
        ("check", "--seed", "-1"),
        ("check", "--level", "max"),
        ("check", "--inject-unit", "sm1"),
        ("pause", "--for", "soon"),
        ("pause", "--for", "0"),
        ("chekc",),
        ("--probe.wen=never",),
        ("--config.check", "--config.file=/no/such/file"),
    ],
)
def test_bad_arguments_give_one_line_and_exit_2(node, arguments):
    done = node(*arguments)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (("--web.listen_address=:1",), "did you mean --web.listen-address?"),
        (("status", "--probe.wen", "never"), "did you mean --probe.when?"),
        (("--json", "status"), "The command goes first"),
        (("pause", "1h"), "see `hip-exporter pause --help`"),
    ],
)
def test_a_mistyped_command_line_gets_a_hint(node, arguments, hint):
    assert hint in node(*arguments).stderr


def test_only_serves_help_lists_every_setting(node):
    assert "--probe.steady-for" in node("serve", "--help").stdout
    assert "--probe.steady-for" not in node("check", "--help").stdout


def test_help_points_to_the_manual(node):
    assert "docs/commands.md" in node("--help").stdout


def test_with_its_sampler_killed_check_still_sees_a_tenant_that_has_come(node, tree, stage):
    stage.script("gated")
    tree.gpus[0].repartition("DPX")
    with ThreadPoolExecutor() as pool:
        checking = pool.submit(node, "check", "--gpu", "0")
        command = parent_of(eventually(stage.probes)[0]["pid"])
        os.kill(*children_of(command, "sampler"), signal.SIGKILL)
        eventually(lambda: not children_of(command, "sampler"))
        tree.add_process(4242, tree.gpus[0], partition=1)
        stage.open_gate()
    assert (checking.result().returncode, len(stage.probes())) == (2, 1)
