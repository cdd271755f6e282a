"""`status`, `pause`, `resume`, `clear` and `drill`, against the running daemon."""

import os
import socket
import stat
import subprocess
import sys

import pytest

from hip_exporter.control.address import socket_address
from rigs.daemon import Daemon, eventually


def up(*values):
    return lambda now: tuple(now.by("gpu", "hip_gpu_up").values()) == values


def test_status_exits_0_1_and_2(tree, stage):
    first = tree.addresses[0]
    stage.script("gated wrong")
    with stage.daemon(tree, f"--gpus.exclude={tree.addresses[1]}", "--probe.interval=100ms") as daemon:
        daemon.wait_for(up(1))
        healthy = daemon.run("status")
        stage.open_gate()
        daemon.wait_for(lambda now: now.verdict(first) == "failed")
        faulty = daemon.run("status")
    absent = daemon.run("status")
    assert (healthy.returncode, healthy.stdout.splitlines()[0]) == (0, "ok: 1 ok, 1 never probed")
    assert (faulty.returncode, faulty.stdout.splitlines()[0]) == (1, f"failed: {first} wrong_answer se0/cu1")
    assert "expected 0x1, got 0x3" in faulty.stdout
    assert absent.returncode == 2
    assert "no daemon listens" in absent.stderr


def test_status_lists_processes_and_http_never_does(tree, stage):
    pid = os.getpid()
    tree.add_process(pid, tree.gpus[0], vram_bytes=3 << 30)
    with stage.daemon(tree) as daemon:
        daemon.wait_for(lambda now: now.value("hip_gpu_compute_processes", gpu=tree.addresses[0]))
        (process,) = daemon.status()["gpus"][0]["processes"]
        assert (process["pid"], process["memory_bytes"]) == (pid, 3 << 30)
        assert "3 GiB" in daemon.run("status").stdout
        assert not [one for one in daemon.scrape().samples if str(pid) in one.labels.values()]


def test_pause_returns_with_no_child_left_survives_a_restart_and_resume_ends_it(tree, stage):
    stage.script("hang pass")
    with stage.daemon(tree) as daemon:
        eventually(stage.probes)
        assert daemon.run("pause").returncode == 0
        assert daemon.children() == []
        tree.gpus[0].unbind()
    with stage.daemon(tree) as daemon:
        metrics = daemon.wait_for(lambda now: now.select("hip_probe_blocked", reason="paused"))
        assert set(metrics.by("gpu", "hip_gpu_paused").values()) == {1}
        assert metrics.value("hip_gpus_detected") == 2
        assert not metrics.select("hip_gpu_health_finding")
        assert not metrics.select("hip_gpu_power_watts")
        assert daemon.children() == []
        assert daemon.get("/-/ready")[0] == 200

        tree.gpus[0].bind()
        assert daemon.run("resume").returncode == 0
        daemon.wait_for(lambda now: up(1, 1)(now) and len(now.select("hip_check_success")) == 2)
    assert not daemon.logs("finding")


@pytest.mark.endurance
def test_a_pause_of_one_gpu_leaves_the_others_and_ends_by_itself(tree, stage):
    with stage.daemon(tree, "--sample.interval=1h") as daemon:
        daemon.wait_for(up(1, 1))
        assert daemon.run("pause", "--gpu", "1", "--for", "4s").returncode == 0
        metrics = daemon.wait_for(up(1, 0))
        assert list(metrics.by("gpu", "hip_gpu_paused").values()) == [0, 1]
        daemon.wait_for(up(1, 1))


@pytest.mark.endurance
def test_one_gpu_can_be_resumed_from_a_pause_of_all(tree, stage):
    with stage.daemon(tree) as daemon:
        daemon.wait_for(up(1, 1))
        daemon.run("pause")
        daemon.run("resume", "--gpu", tree.addresses[1])
        assert list(daemon.wait_for(up(0, 1)).by("gpu", "hip_gpu_paused").values()) == [1, 0]


@pytest.mark.endurance
def test_a_jump_of_the_wall_clock_does_not_end_a_pause(tree, stage):
    with stage.daemon(tree, "--probe.when=never") as daemon:
        daemon.wait_for(up(1, 1))
        daemon.run("pause", "--gpu", "1", "--for", "1h")
        stage.set_clock(86400)
        eventually(lambda: daemon.logs("the wall clock jumped"))
        assert "paused until" in daemon.run("status").stdout


@pytest.mark.endurance
def test_a_pause_ends_no_finding_and_status_cannot_vouch_for_a_gpu_that_it_does_not_see(tree, stage):
    gpu = tree.gpus[0]
    gpu.set_link_width(8)
    with stage.daemon(tree, "--probe.when=never", "--health.link-for=0s") as daemon:
        daemon.wait_for(lambda now: up(1, 1)(now) and now.findings(gpu.address))
        assert daemon.run("status").returncode == 0
        daemon.run("pause", "--gpu", gpu.address)
        status = daemon.run("status")
        assert (status.returncode, daemon.scrape().findings(gpu.address)) == (2, {"narrow_link"})
    assert "last read x8" in status.stdout
    assert not daemon.logs("finding ended")


@pytest.mark.endurance
def test_while_one_amd_gpu_is_paused_no_other_is_probed(tree, stage):
    stage.script("hang pass")
    with stage.daemon(tree, "--probe.interval=200ms") as daemon:
        probed = eventually(stage.probes)[0]["address"]
        (other,) = set(tree.addresses) - {probed}
        assert "not probed" in daemon.run("pause", "--gpu", other).stdout
        assert not daemon.children("probe")
        metrics = daemon.wait_for(lambda now: now.value("hip_probe_blocked", gpu=probed, reason="paused"))
        assert metrics.value("hip_gpu_paused", gpu=probed) == 0
        daemon.run("resume")
        daemon.wait_for(lambda now: now.value("hip_check_success", gpu=probed))


def test_clear_releases_a_latch_keeps_the_evidence_and_probes_again(tree, stage):
    gpu = tree.addresses[0]
    stage.script("wrong wrong gated")
    with stage.daemon(tree, f"--gpus.exclude={tree.addresses[1]}") as daemon:
        daemon.wait_for(lambda now: now.verdict(gpu) == "failed")
        told = daemon.run("clear", gpu.upper()[5:]).stdout
        assert told.startswith(f"Cleared wrong_answer on {gpu}. It returns when the GPU passes a quick probe")
        assert (daemon.run("status").returncode, daemon.scrape().findings(gpu)) == (2, {"awaiting_proof"})
        stage.open_gate()
        daemon.wait_for(lambda now: now.value("hip_check_success") and now.verdict(gpu) == "ok")
        (report,) = daemon.status()["gpus"]
    assert len(report["evidence"]) == 1
    assert report["ended_findings"][-1]["ended_unix"] > report["ended_findings"][-1]["started_unix"]


def test_a_drill_is_marked_leaves_the_verdict_and_ends(tree, stage):
    gpu = tree.addresses[0]
    with stage.daemon(tree, "--probe.when=never") as daemon:
        daemon.wait_for(up(1, 1))
        for kind, rule in (("wrong-answer", "wrong_answer"), ("hang", "hang"), ("crash", "crash")):
            assert daemon.run("drill", gpu, kind).returncode == 0
            metrics = daemon.scrape()
            assert metrics.by("rule", "hip_gpu_health_finding", gpu=gpu, drill="true") == {rule: 1}
            assert metrics.verdict(gpu) == "ok"
            assert rule not in (daemon.folder / "state/state.json").read_text()
        daemon.run("drill", gpu, "hang", "--for", "100ms")
        daemon.wait_for(lambda now: not now.findings(gpu))


@pytest.mark.endurance
def test_no_way_out_of_a_drill_releases_a_real_fault(tree, stage):
    gpu = tree.addresses[0]
    stage.script("wrong wrong pass")
    with stage.daemon(tree, f"--gpus.exclude={tree.addresses[1]}") as daemon:
        daemon.wait_for(lambda now: now.verdict(gpu) == "failed")
        for way_out in (("drill", gpu, "stop"), ("clear", gpu)):
            assert f"drill {gpu} stop" in daemon.run("drill", gpu, "wrong-answer").stdout
            assert "These are real, and stay: wrong_answer." in daemon.run(*way_out).stdout
            assert daemon.scrape().by("drill", "hip_gpu_health_finding") == {None: 1}
        assert daemon.run("drill", gpu, "stop").stdout == f"{gpu} has no drill.\n"


def test_an_unknown_gpu_is_one_line_that_lists_the_known(tree, stage):
    with stage.daemon(tree, "--probe.when=never") as daemon:
        done = daemon.run("clear", "7")
    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    assert tree.addresses[0] in line


def test_garbage_and_idle_clients_cost_the_socket_nothing_at_any_length_of_path(tmp_path):
    with Daemon(tmp_path / ("long" * 40), "--probe.when=never") as daemon:
        daemon.wait_for(up(1))
        with socket_address(daemon.folder / "state/control.sock") as address:
            idle, noisy = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
            with idle, noisy:
                idle.connect(address)
                noisy.connect(address)
                noisy.sendall(b'{"type": "Explode"}\n')
                assert b"Explode" in noisy.recv(1000)
                assert daemon.run("status").returncode == 0


def test_only_its_owner_and_root_can_use_the_socket(tmp_path):
    with Daemon(tmp_path, "--probe.when=never") as daemon:
        path = daemon.folder / "state/control.sock"
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        if os.geteuid() != 0:
            pytest.skip("only root can become another user")
        path.chmod(0o666)
        client = (
            "import contextlib, os, socket, sys; os.setuid(int(sys.argv[1]))\n"
            "s = socket.socket(socket.AF_UNIX); s.connect('control.sock')\n"
            "with contextlib.suppress(ConnectionError):\n"
            '    s.sendall(b\'{"type":"Status"}\\n\'); print(s.recv(9).decode())'
        )
        answers = [
            subprocess.check_output([sys.executable, "-c", client, uid], cwd=path.parent, text=True).strip()
            for uid in ("0", "65534")
        ]
    assert answers == ['{"error":', ""]
