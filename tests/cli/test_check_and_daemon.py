"""`check` and the daemon as one engine: what one finds, the other knows."""

import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest

from rigs.amd_cards import ras_counts
from rigs.daemon import eventually


@pytest.fixture
def daemon(tree, stage):
    with stage.daemon(tree, "--probe.when=never") as daemon:
        daemon.wait_for(lambda now: sum(now.by("gpu", "hip_gpu_up").values()) == 2)
        yield daemon


def outcome(done):
    return done.returncode, done.stdout.splitlines()[0]


def test_a_wrong_answer_that_check_confirms_latches_and_fails_the_next_check(daemon, tree, stage):
    gpu = tree.addresses[0]
    failed = (1, f"failed: {gpu} wrong_answer se0/cu1")
    stage.script("wrong wrong pass")
    first = daemon.run("check", "--gpu", gpu)
    assert (outcome(first), first.stdout.splitlines()[-1]) == (failed, "The daemon has the results.")
    metrics = daemon.scrape()
    assert metrics.findings(gpu) == {"wrong_answer"}
    assert metrics.value("hip_probe_failures_total", gpu=gpu, reason="wrong_answer") == 2

    assert outcome(daemon.run("check")) == failed
    assert daemon.run("check", "--gpu", tree.addresses[1]).returncode == 0
    assert daemon.run("check", "--health.disabled-rules=wrong_answer").returncode == 0
    (evidence,) = daemon.status()["gpus"][0]["evidence"]
    assert evidence["temperatures_celsius"]
    assert daemon.run(*shlex.split(evidence["replay_command"])[1:]).returncode == 0


@pytest.mark.endurance
def test_its_rates_count_and_its_pass_ends_a_crash(daemon, tree, stage):
    gpu = tree.addresses[0]
    stage.script("crash crash pass")
    assert daemon.run("check", "--gpu", gpu).returncode == 1
    assert daemon.scrape().findings(gpu) == {"crash"}
    done = daemon.run("check", "--gpu", gpu, "--level", "standard")
    assert (done.returncode, "1 TFLOP/s" in done.stdout) == (0, True)
    metrics = daemon.scrape()
    assert (metrics.verdict(gpu), metrics.value("hip_probe_operations_per_second", gpu=gpu)) == ("ok", 1e12)


def test_it_postpones_the_daemons_own_probe(tree, stage):
    tree.add_process(4242, tree.gpus[0])
    with stage.daemon(tree, f"--gpus.exclude={tree.addresses[1]}") as daemon:
        daemon.wait_for(lambda now: now.select("hip_probe_blocked"))
        assert daemon.run("check", "--gpu", "0", "--force", "--level", "standard").returncode == 0
        tree.remove_process(4242)
        metrics = daemon.wait_for(lambda now: now.value("hip_gpu_compute_processes") == 0)
    assert (len(stage.probes()), metrics.select("hip_probe_blocked")) == (1, [])
    assert not metrics.select("hip_probe_operations_per_second"), "a rate beside a tenant is not the GPU's"


@pytest.mark.endurance
def test_an_injection_a_hasty_timeout_and_a_drill_cross_no_line(daemon, tree, stage):
    gpu = tree.addresses[0]
    stage.script("wrong wrong hang hang pass")
    assert daemon.run("check", "--gpu", gpu, "--inject", "wrong-answer").returncode == 1
    assert "shorter probe.timeout" in daemon.run("check", "--gpu", gpu, "--probe.timeout=1s").stdout
    metrics = daemon.scrape()
    assert (metrics.verdict(gpu), metrics.value("hip_probe_runs_total", gpu=gpu)) == ("ok", 0)
    daemon.run("drill", gpu, "wrong-answer")
    assert daemon.run("check").returncode == 0


def test_a_wrong_answer_reaches_the_daemon_though_its_repeat_is_refused(daemon, tree, stage):
    stage.script("wrong hang")
    daemon.run("check", "--gpu", "0", "--probe.timeout=1s")
    assert daemon.scrape().findings(tree.addresses[0]) == {"mismatch"}


@pytest.mark.endurance
def test_a_gpu_that_only_the_daemon_remembers_fails_check(daemon, tree):
    gone = tree.addresses[1]
    tree.gpus[1].remove()
    daemon.wait_for(lambda now: now.findings(gone))
    assert (
        outcome(daemon.run("check"))
        == outcome(daemon.run("check", "--gpu", gone))
        == (1, f"failed: {gone} missing")
    )
    assert daemon.run("check", "--probe-only").returncode == 0


@pytest.mark.endurance
def test_a_rule_that_the_daemon_has_turned_off_is_off_in_check(tree, stage):
    tree.gpus[0].set_link_width(8)
    with stage.daemon(tree, "--probe.when=never", "--health.disabled-rules=narrow_link") as daemon:
        assert daemon.run("check").returncode == 0


def test_with_no_daemon_it_says_so_and_readings_count_with_no_wait(node, tree):
    tree.gpus[0].set_link_width(8)
    done = node("check")
    assert outcome(done) == (2, f"degraded: {tree.addresses[0]} narrow_link")
    assert done.stdout.splitlines()[-1] == "Tested without a daemon, so nothing is stored."
    assert node("check", "--probe-only").returncode == 0


@pytest.mark.endurance
@pytest.mark.parametrize(
    ("before", "during", "verdict"),
    [
        (lambda gpu: gpu.set_link_width(8), lambda gpu: gpu.set_link_width(16), "ok"),
        (lambda gpu: None, lambda gpu: gpu.set_link_width(8), "ok"),
        (lambda gpu: None, lambda gpu: gpu.write("ras/umc_err_count", ras_counts(1, 0, 0)), "failed"),
    ],
    ids=["only before", "only after", "an error during the probe"],
)
def test_a_reading_counts_if_it_holds_both_before_and_after(node, tree, stage, before, during, verdict):
    stage.script("gated")
    before(tree.gpus[0])
    with ThreadPoolExecutor() as pool:
        checking = pool.submit(node, "check", "--gpu", "0")
        eventually(stage.probes)
        during(tree.gpus[0])
        stage.open_gate()
    assert checking.result().stdout.startswith(f"{verdict}:")
