"""What survives a restart, and a disk that cannot be trusted."""

import json
import os
import shutil
import signal
import time

import pytest

from hip_exporter.state.codec import decode_state
from rigs.amd_cards import MI300X
from rigs.amd_tree import AmdTree
from rigs.daemon import eventually
from rigs.tools import REPOSITORY

GPU = "0000:05:00.0"
FORMAT_1 = REPOSITORY / "tests/state/formats/1.json"


@pytest.fixture
def tree(tmp_path):
    return AmdTree(tmp_path / "sys", [MI300X])


@pytest.fixture
def state_file(tmp_path):
    (tmp_path / "state").mkdir(exist_ok=True)
    return tmp_path / "state/state.json"


@pytest.fixture
def latched(tree, stage):
    stage.script("wrong wrong pass")
    with stage.daemon(tree) as daemon:
        daemon.wait_for(lambda now: now.verdict(GPU) == "failed")
        daemon.process.kill()


def stored_rules(state_file):
    record, _ = decode_state(state_file.read_bytes())
    return [episode.finding.rule for card in record.cards() for episode in card.episodes]


def is_saved(now):
    return now.value("hip_exporter_state_last_write_successful")


def probed(now):
    return now.value("hip_check_success") == 1


@pytest.mark.usefixtures("latched")
def test_a_latch_and_its_evidence_survive_kill_9_and_later_passes(tree, stage):
    with stage.daemon(tree) as daemon:
        assert daemon.scrape().verdict(GPU) == "failed"
        assert daemon.wait_for(probed).findings(GPU) == {"wrong_answer"}
        (evidence,) = daemon.status()["gpus"][0]["evidence"]
    assert evidence["first"]["seed"] == stage.probes()[0]["seed"]


@pytest.mark.endurance
@pytest.mark.usefixtures("latched")
def test_a_replaced_card_starts_clean_and_the_old_one_brings_its_latch_to_another_slot(tmp_path, tree, stage):
    tree.gpus[0].replace_card()
    with stage.daemon(tree) as daemon:
        assert daemon.wait_for(probed).verdict(GPU) == "ok"
    elsewhere = AmdTree(tmp_path / "elsewhere", [MI300X], ["0000:85:00.0"])
    with stage.daemon(elsewhere) as daemon:
        assert daemon.wait_for(probed).by("gpu", "hip_gpu_health_finding") == {"0000:85:00.0": 1}


def test_an_unusable_file_is_kept_aside_and_reported(tree, stage, state_file):
    state_file.write_bytes(b'{"version": 1, "seat')
    with stage.daemon(tree) as daemon:
        assert daemon.wait_for(probed).value("hip_exporter_state_files_set_aside") == 1
    (aside,) = state_file.parent.glob("state.json.aside-damaged-*")
    assert daemon.logs("state file set aside")[0]["kept_as"] == str(aside)


def test_unreadable_state_keeps_the_node_out_until_a_person_clears_it(tree, stage, state_file):
    state_file.write_text('{"format": 2, "seated": [')
    for _ in range(2):
        with stage.daemon(tree) as daemon:
            now = daemon.wait_for(probed)
            assert (now.findings(GPU), daemon.run("status").returncode) == ({"state_unreadable"}, 2)
    with stage.daemon(tree) as daemon:
        daemon.wait_for(probed)
        daemon.run("clear", "node")
        daemon.wait_for(lambda now: now.verdict(GPU) == "ok")


@pytest.mark.usefixtures("latched")
def test_a_file_that_an_older_release_set_aside_is_taken_in(tree, stage, state_file):
    state_file.rename(state_file.with_name("state.json.aside-format-2-1"))
    with stage.daemon(tree) as daemon:
        assert daemon.wait_for(probed).findings(GPU) == {"wrong_answer"}
    assert stored_rules(state_file) == ["wrong_answer"]
    assert not list(state_file.parent.glob("*.aside-*"))


def test_the_first_releases_faults_and_evidence_are_shown_at_once(tree, stage, state_file):
    shutil.copy(FORMAT_1, state_file)
    with stage.daemon(tree, "--probe.when=never", "--health.uncorrectable-hold=1y") as daemon:
        assert "wrong_answer" in daemon.scrape().findings(GPU)
        evidence = daemon.status()["gpus"][0]["evidence"][0]
    stored = json.loads(FORMAT_1.read_text())["seated"][0]["latches"][0]["evidence"]
    replay = stored["replay_command"].replace("check", "check --probe-only")
    assert evidence == {**stored, "replay_command": replay}


def test_a_state_folder_that_cannot_be_made_stops_nothing(tree, stage):
    with stage.daemon(tree, "--path.state=/proc/no-such-folder") as daemon:
        assert daemon.wait_for(probed).value("hip_exporter_state_last_write_successful") == 0
    assert len(daemon.logs("state error")) == 1


def test_a_full_disk_keeps_the_old_file_and_the_fault_is_written_when_there_is_room(tree, stage, state_file):
    stage.script("gated wrong")
    with stage.daemon(tree, "--probe.interval=100ms") as daemon:
        daemon.wait_for(lambda now: now.verdict(GPU) == "ok")
        state_file.with_suffix(".new").symlink_to("/dev/full")
        stage.open_gate()
        metrics = daemon.wait_for(lambda now: now.verdict(GPU) == "failed")
        assert metrics.value("hip_exporter_state_last_write_successful") == 0
        assert not stored_rules(state_file)
        state_file.with_suffix(".new").unlink()
        daemon.wait_for(lambda now: now.value("hip_exporter_state_last_write_successful"))
    assert stored_rules(state_file) == ["wrong_answer"]


@pytest.mark.endurance
def test_a_disk_that_hangs_stops_neither_the_verdict_nor_sigterm(tree, stage, state_file):
    stage.script("gated wrong")
    with stage.daemon(tree, "--probe.interval=100ms") as daemon:
        daemon.wait_for(lambda now: now.verdict(GPU) == "ok" and is_saved(now))
        os.mkfifo(state_file.with_suffix(".new"))
        stage.open_gate()
        assert not is_saved(daemon.wait_for(lambda now: now.verdict(GPU) == "failed"))
        assert daemon.stop() == 0
    assert "does not answer" in daemon.logs("state error")[0]["error"]


@pytest.mark.usefixtures("latched")
def test_a_file_that_cannot_be_read_at_start_is_taken_in_when_it_can(tree, stage, state_file):
    away = state_file.rename(state_file.with_name("away"))
    state_file.mkdir()
    with stage.daemon(tree, "--probe.when=never") as daemon:
        metrics = daemon.wait_for(lambda now: now.value("hip_gpu_up", gpu=GPU))
        assert (metrics.findings(GPU), metrics.verdict(GPU)) == ({"state_unreadable"}, "unknown")
        daemon.process.send_signal(signal.SIGSTOP)
        state_file.rmdir()
        away.rename(state_file)
        daemon.process.send_signal(signal.SIGCONT)
        daemon.wait_for(lambda now: now.verdict(GPU) == "failed" and is_saved(now))


@pytest.mark.endurance
@pytest.mark.parametrize("is_paused", [True, False])
def test_no_probe_starts_until_a_slow_disk_has_said_whether_there_is_a_pause(
    tree, stage, state_file, is_paused
):
    with stage.daemon(tree, "--probe.when=never") as daemon:
        daemon.run("pause" if is_paused else "resume")
    stored = state_file.rename(state_file.with_name("stored"))
    os.mkfifo(state_file)
    with stage.daemon(tree, "--probe.interval=100ms") as daemon:
        with state_file.open("wb") as slow_read:
            daemon.wait_for(lambda now: probed(now) or now.value("hip_probe_skips_total", reason="paused"))
            assert not stage.probes()
            slow_read.write(stored.read_bytes())
            stored.rename(state_file)
        daemon.wait_for(is_saved if is_paused else probed)
        assert bool(daemon.status()["gpus"][0]["paused_until_unix"]) == is_paused
    assert bool(stage.probes()) != is_paused


@pytest.mark.endurance
@pytest.mark.usefixtures("latched")
def test_a_state_folder_that_is_removed_comes_back_with_its_file_and_socket(tree, stage, state_file):
    with stage.daemon(tree) as daemon:
        daemon.wait_for(probed)
        shutil.rmtree(state_file.parent, ignore_errors=True)
        eventually(lambda: state_file.exists() and daemon.run("status").returncode == 1)
    assert stored_rules(state_file) == ["wrong_answer"]


@pytest.mark.endurance
def test_a_second_daemon_waits_for_the_first_ones_state_and_socket_and_inherits_them(tmp_path, tree, stage):
    stage.script("gated wrong")
    second = stage.daemon(tree, "--probe.when=never")
    second.log_path = tmp_path / "second.log"
    with stage.daemon(tree, "--probe.interval=100ms") as first, second:
        assert not is_saved(second.wait_for(lambda now: now.verdict(GPU) == "ok"))
        stage.open_gate()
        first.wait_for(lambda now: now.verdict(GPU) == "failed")
        assert first.run("status").returncode == 1
        first.stop()
        metrics = second.wait_for(lambda now: now.verdict(GPU) == "failed" and is_saved(now))
        assert metrics.value("hip_exporter_state_files_set_aside") == 0
        eventually(lambda: second.run("status").returncode == 1)


@pytest.mark.endurance
def test_a_clock_that_is_corrected_after_boot_does_not_stretch_a_stored_pause(tree, stage):
    with stage.daemon(tree, "--probe.when=never") as daemon:
        daemon.run("pause", "--for", "1h")
    stage.set_clock(-8 * 3600)
    with stage.daemon(tree, "--probe.when=never") as daemon:
        for offset in (-8 * 3600, 0):
            stage.set_clock(offset)
            end = pytest.approx(time.time() + offset + 3600, abs=300)
            eventually(lambda end=end: [gpu["paused_until_unix"] for gpu in daemon.status()["gpus"]] == [end])
