"""`retest` is the way back after a repair."""

import json
import subprocess

import pytest

from rigs.daemon import eventually

GPU = "0000:05:00.0"


@pytest.fixture
def daemon(tree, stage):
    """Its GPU has failed a deep probe, a proof that the daemon does not run by itself."""
    with stage.daemon(tree, f"--gpus.exclude={tree.addresses[1]}") as daemon:
        daemon.wait_for(lambda now: now.value("hip_check_success"))
        stage.script("wrong")
        assert daemon.run("check", "--gpu", GPU, "--level=deep").returncode == 1
        yield daemon


def retest(daemon, *flags):
    done = daemon.run("retest", GPU, "--json", *flags)
    told = json.loads(done.stdout)
    return done.returncode, told["ended"], [finding["rule"] for finding in told["remaining"]]


@pytest.mark.endurance
def test_a_wrong_answer_needs_a_person_and_then_a_probe_as_hard_as_what_failed(daemon, stage):
    stage.script("pass")
    assert retest(daemon) == (1, [], ["wrong_answer"])
    daemon.run("clear", GPU)
    assert daemon.run("check", "--gpu", GPU).returncode == 2
    assert retest(daemon) == (0, ["awaiting_proof", "wrong_answer"], [])
    assert daemon.scrape().verdict(GPU) == "ok"


@pytest.mark.endurance
def test_a_card_that_still_fails_after_clear_stays_out(daemon):
    daemon.run("clear", GPU)
    code, _, remaining = retest(daemon)
    assert (code, remaining, daemon.scrape().verdict(GPU)) == (1, ["wrong_answer"], "failed")


@pytest.mark.endurance
def test_a_gpu_in_use_is_not_returned(daemon, tree, stage):
    stage.script("pass")
    tree.add_process(4242, tree.gpus[0], vram_bytes=1 << 30)
    daemon.run("clear", GPU)
    assert retest(daemon) == (2, [], ["awaiting_proof"])
    assert retest(daemon, "--force") == (0, ["awaiting_proof", "wrong_answer"], [])


@pytest.mark.endurance
def test_a_pass_is_no_cure_and_retest_says_what_would_be(tree, stage):
    with stage.daemon(tree, f"--gpus.exclude={tree.addresses[1]}") as daemon:
        daemon.wait_for(lambda now: now.value("hip_check_success"))
        tree.gpus[0].report_uncorrectable()
        daemon.wait_for(lambda now: now.verdict(GPU) == "failed")
        kept = daemon.run("retest", GPU)
        assert (kept.returncode, kept.stdout.splitlines()[0]) == (1, f"failed: {GPU} uncorrectable_error")
        assert "when the GPU is reset" in kept.stdout
        daemon.run("clear", GPU, "--rule", "uncorrectable_error")
        assert daemon.run("retest", GPU).returncode == 0


@pytest.mark.endurance
def test_a_retest_that_is_stopped_tells_what_it_found_and_does_not_pass(tree, stage):
    stage.script("wrong hang")
    with stage.daemon(tree, "--probe.when=never") as daemon:
        daemon.wait_for(lambda now: now.verdict(GPU) == "ok")
        paths = [flag for flag in daemon.flags if flag.startswith("--path.")]
        with subprocess.Popen(
            [*daemon.command, "retest", GPU, "--json", *paths], stdout=subprocess.PIPE
        ) as run:
            try:
                eventually(lambda: stage.probes()[1:])
            finally:
                run.terminate()
            remaining = json.loads(run.communicate(timeout=60)[0])["remaining"]
    assert (run.returncode, [finding["rule"] for finding in remaining]) == (2, ["mismatch"])
