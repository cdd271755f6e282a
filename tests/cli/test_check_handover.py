"""What `check` has seen reaches the daemon exactly once, whatever becomes of either of them."""

import asyncio
import contextlib
import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import termios
from concurrent.futures import ThreadPoolExecutor

import pytest

from hip_exporter.config.settings import PathSettings, Settings
from hip_exporter.examining.rounds import prove
from hip_exporter.probing.repeats import Attempt
from rigs.daemon import eventually
from rigs.procfs import FakeProcfs
from rigs.staged import is_alive, unreapable

GPU = "0000:05:00.0"


@pytest.fixture
def daemon(tree, stage):
    """Not started."""
    return stage.daemon(tree, "--probe.when=never")


@contextlib.contextmanager
def running(daemon):
    with daemon:
        daemon.wait_for(lambda now: sum(now.by("gpu", "hip_gpu_up").values()) == 2)
        yield


@contextlib.contextmanager
def frozen(daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


@contextlib.contextmanager
def checking(daemon, *flags, **options):
    paths = [flag for flag in daemon.flags if flag.startswith("--path.")]
    command = [*daemon.command, "check", f"--gpu={GPU}", *flags, *paths]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as check:
        try:
            yield check
        finally:
            check.kill()


def ending(check):
    lines = check.communicate(timeout=60)[0].splitlines()
    return check.returncode, lines[0], lines[-1]


def spooled(daemon):
    return list((daemon.folder / "state").glob("result-*"))


def runs(metrics):
    return metrics.value("hip_probe_runs_total", gpu=GPU)


@pytest.mark.endurance
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda one: one.name)
def test_a_wrong_answer_is_kept_though_check_is_stopped_during_its_repeat(daemon, stage, number):
    stage.script("wrong hang")
    with running(daemon), checking(daemon) as check:
        eventually(lambda: stage.probes()[1:])
        daemon.wait_for(lambda now: now.findings(GPU) == {"mismatch"})
        check.send_signal(number)
        if number != signal.SIGKILL:
            assert ending(check) == (2, f"degraded: {GPU} mismatch se0/cu1", "The daemon has the results.")
        assert runs(daemon.scrape()) == 1


def test_results_wait_in_the_spool_for_a_daemon_that_is_away_and_count_once(daemon, stage, tmp_path):
    with running(daemon):
        pass
    stage.script("wrong pass")
    with checking(daemon) as check:
        assert "Results were left in" in ending(check)[2]
    copies = [shutil.copy(file, tmp_path) for file in spooled(daemon)]
    (damaged := daemon.folder / "state/result-damaged.json").write_text("{")
    with running(daemon):
        eventually(lambda: spooled(daemon) == [damaged])
        metrics = daemon.scrape()
        assert (metrics.findings(GPU), runs(metrics)) == ({"mismatch"}, 2)
    for copy in copies:  # as if the daemon had died between saving its state and removing them
        shutil.copy(copy, daemon.folder / "state")
    assert daemon.run("check", "--gpu", GPU).stdout.startswith(f"degraded: {GPU} mismatch")
    with running(daemon):
        eventually(lambda: spooled(daemon) == [damaged])
        assert daemon.scrape().findings(GPU) == {"mismatch"}


@pytest.mark.endurance
def test_a_failed_card_does_not_pass_while_its_daemon_is_away(daemon, tree, stage):
    def check(number):
        done = daemon.run("check", "--gpu", tree.addresses[number])
        return done.returncode, done.stdout.partition("\n")[0]

    stage.script("wrong wrong pass")
    with running(daemon):
        check(0)
    assert (check(0), check(1)[0]) == ((1, f"failed: {GPU} wrong_answer se0/cu1"), 0)
    stage.script("wrong wrong pass")
    assert [check(1)[0], check(1)[0]] == [1, 1]  # only the spool has this one
    tree.gpus[0].replace_card()
    assert check(0) == (0, "ok: 1 of 1 passed the quick level.")
    (daemon.folder / "state/state.json").write_text("{")
    assert check(0)[0] == 2


@pytest.mark.endurance
def test_the_rest_of_what_a_daemon_has_stored_counts_while_it_is_away(daemon, tree, stage):
    def check(*flags):
        done = daemon.run("check", *flags)
        return done.returncode, done.stdout.partition("\n")[0]

    state = daemon.folder / "state/state.json"
    stage.script("wrong wrong pass")
    with running(daemon):
        check("--gpu", GPU)
    readable = state.read_text()
    state.write_text("{")
    with running(daemon):
        pass
    assert check("--gpu", GPU) == (2, f"unknown: {GPU} state_unreadable")
    next(state.parent.glob("*.aside-*")).write_text(readable)
    assert check("--gpu", GPU) == (1, f"failed: {GPU} wrong_answer se0/cu1")
    tree.gpus[0].remove()
    code, reason = check()
    assert (code, f"{GPU} missing" in reason) == (1, True)


@pytest.mark.endurance
def test_a_gate_does_not_pass_while_its_daemon_waits_for_the_stored_faults(daemon):
    with running(daemon):
        pass
    (state := daemon.folder / "state/state.json").unlink()
    os.mkfifo(state)  # a read of it never returns
    with running(daemon):
        done = daemon.run("check", "--gpu", GPU)
        assert (done.returncode, "still waiting for the disk" in done.stdout) == (2, True)
        assert "still waiting for the disk" in daemon.run("status").stdout


@pytest.mark.endurance
@pytest.mark.parametrize("whom", [(), ("--gpu", "1")], ids=["all", "a neighbour"])
def test_no_command_probes_during_a_pause_though_the_daemon_is_silent_or_away(daemon, stage, whom):
    def skip(*flags):
        (gpu,) = json.loads(daemon.run("check", "--gpu", GPU, "--json", *flags).stdout)["gpus"]
        return gpu["skip"] and gpu["skip"]["reason"]

    with running(daemon):
        daemon.run("pause", "--for=1h", *whom)
        daemon.run("doctor", "--web.listen-address=127.0.0.1:0")
        with frozen(daemon):
            assert skip() == "paused"
    assert (skip(), skip("--probe-only"), stage.probes()) == ("paused", "paused", [])
    state = daemon.folder / "state/state.json"
    over = [{**pause, "until_unix": 1.0} for pause in json.loads(state.read_text())["pauses"]]
    state.write_text(json.dumps(json.loads(state.read_text()) | {"pauses": over}))
    assert skip() is None


@pytest.mark.endurance
def test_with_no_spool_a_result_waits_in_check_for_the_daemon_to_return(tmp_path, tree, stage):
    socket = f"--path.control-socket={tmp_path / 'run/control.sock'}"
    daemon = stage.daemon(tree, "--probe.when=never", socket)
    elsewhere = stage.daemon(tree, socket, f"--path.state={tmp_path / 'elsewhere'}")
    stage.script("wrong gated")
    with checking(elsewhere) as check:
        eventually(lambda: stage.probes()[1:])
        with running(daemon):
            daemon.wait_for(lambda now: now.findings(GPU) == {"mismatch"})
            stage.open_gate()
            assert ending(check)[2] == "The daemon has the results."
            assert runs(daemon.scrape()) == 2


@pytest.mark.endurance
def test_a_gate_does_not_pass_while_its_daemon_is_silent_and_the_result_still_counts_once(daemon, stage):
    stage.script("gated")
    with running(daemon), checking(daemon) as check:
        eventually(stage.probes)
        with frozen(daemon):
            stage.open_gate()
            code, first, _ = ending(check)
            assert (code, first.endswith("The daemon does not answer.")) == (2, True)
        eventually(lambda: not spooled(daemon))
        assert daemon.run("check", "--gpu", GPU).returncode == 0
        assert runs(daemon.scrape()) == 2


@pytest.mark.endurance
def test_a_daemon_that_returns_during_a_check_still_tells_of_a_missing_gpu(daemon, tree, stage):
    with running(daemon):
        tree.gpus[1].remove()
        daemon.wait_for(lambda now: now.findings(tree.addresses[1]))
    stage.script("gated")
    with ThreadPoolExecutor() as pool:
        check = pool.submit(daemon.run, "check")
        eventually(stage.probes)
        with daemon:
            daemon.wait_for(lambda now: now.findings(tree.addresses[1]))
            stage.open_gate()
            assert check.result().stdout.startswith(f"failed: {tree.addresses[1]} missing")


@pytest.mark.endurance
def test_the_result_of_a_card_that_has_left_fails_that_card_and_not_the_new_one(daemon, tree, stage):
    def serial():
        return next((one.labels.get("uuid") for one in daemon.scrape().select("hip_gpu_info", gpu=GPU)), None)

    with running(daemon):
        old = serial()
    stage.script("wrong wrong")
    assert daemon.run("check", "--gpu", GPU).returncode == 1
    tree.gpus[0].replace_card()
    with running(daemon):
        eventually(lambda: not spooled(daemon))
        assert (serial() != old, daemon.run("status").returncode) == (True, 0)
        assert "wrong_answer" in daemon.run("report", old).stdout


@pytest.mark.endurance
def test_check_never_waits_for_a_users_name(tmp_path, tree, stage):
    procfs = FakeProcfs(tmp_path / "proc")
    procfs.add_process(4242, uid=5001)
    tree.add_process(4242, tree.gpus[1])
    asked = tmp_path / "asked"
    (tmp_path / "sitecustomize.py").write_text(
        f"import pwd\nreal = pwd.getpwuid\npwd.getpwuid = lambda _: open({str(asked)!r}, 'w') and real(0)\n"
    )
    daemon = stage.daemon(tree, "--probe.when=never", f"--path.procfs={procfs.root}")
    daemon.env["PYTHONPATH"] = os.pathsep.join([str(tmp_path), daemon.env.get("PYTHONPATH", "")])
    with running(daemon):
        asked.unlink(missing_ok=True)
        assert (daemon.run("check", "--gpu", GPU).returncode, asked.exists()) == (0, False)
        assert (daemon.run("status").returncode, asked.exists()) == (0, True)


@pytest.mark.endurance
def test_a_hasty_check_gives_a_probe_as_long_to_exit_as_the_daemon_would(daemon, stage):
    stage.script("gated")
    with running(daemon), checking(daemon, "--probe.timeout=1s", "--level=deep") as check:
        with unreapable(eventually(stage.probes)[0]["pid"]):
            stage.open_gate()
            daemon.wait_for(runs)
            with contextlib.suppress(subprocess.TimeoutExpired):
                check.wait(3)
        assert (ending(check)[0], daemon.logs("finding")) == (0, [])


@pytest.mark.endurance
def test_a_probe_of_check_that_hangs_and_will_not_die_fails_the_daemons_gpu(tree, stage):
    stage.script("hang")
    daemon = stage.daemon(tree, "--probe.when=never", "--probe.timeout=2s")
    with running(daemon), checking(daemon, "--probe.timeout=2s") as check:
        with unreapable(eventually(stage.probes)[0]["pid"]):
            assert ending(check)[0] == 1
        assert ("hang" in daemon.scrape().findings(GPU), len(stage.probes())) == (True, 1)


def test_check_keeps_off_a_paused_gpu_and_its_amd_neighbours_and_stops_for_a_pause(daemon, tree, stage):
    stage.script("hang pass")
    with running(daemon):
        with checking(daemon) as check:
            eventually(stage.probes)
            daemon.run("pause", "--gpu", GPU)
            assert ending(check)[0] == 2
        report = json.loads(daemon.run("check", "--force", "--peers", "--json").stdout)
        assert ([gpu["skip"]["reason"] for gpu in report["gpus"]], len(stage.probes())) == (["paused"] * 2, 1)
        daemon.run("resume")
        assert daemon.run("check").returncode == 0


@pytest.mark.endurance
@pytest.mark.parametrize(
    ("acts", "failed_rounds", "findings"),
    [
        ("crash pass " * 2, 2, []),
        ("crash pass " * 3, 3, ["recurring"]),
        ("crash pass pass pass pass pass pass pass pass pass pass " * 3, 3, ["recurring"]),
    ],
    ids=["two", "three in a row", "three far apart"],
)
def test_a_burn_in_forgets_no_round(daemon, stage, acts, failed_rounds, findings):
    stage.script(acts + "pass " * 21 + "hang")
    with checking(daemon, "--duration=1h", "--json", stderr=subprocess.DEVNULL) as check:
        eventually(lambda: any(probe["act"] == "hang" for probe in stage.probes()), 120)
        check.terminate()
        (gpu,) = json.loads(check.communicate(timeout=60)[0])["gpus"]
    assert (gpu["failed_rounds"], [one["rule"] for one in gpu["findings"]]) == (failed_rounds, findings)


def test_a_terminal_that_takes_no_output_does_not_keep_a_probe_beside_a_job(daemon, tree, stage):
    stage.script("hang")
    ours, theirs = pty.openpty()
    with (
        open(ours, "rb", 0) as screen,
        open(theirs),
        checking(daemon, "--duration=2s", stderr=theirs) as check,
    ):
        (probe,) = eventually(stage.probes)
        assert GPU.encode() in screen.read(1000)
        termios.tcflow(theirs, termios.TCOOFF)
        with contextlib.suppress(subprocess.TimeoutExpired):
            check.wait(1.5)  # by then another line is due
        assert is_alive(probe["pid"])
        for pid in (4242, 4243):
            tree.add_process(pid, tree.gpus[0])
        assert (ending(check)[0], is_alive(probe["pid"])) == (2, False)


def test_prove_runs_its_attempts_on_a_gpu_that_the_daemon_has_failed(daemon, tree, stage, monkeypatch):
    stage.script("crash crash pass")
    paths = PathSettings(
        str(tree.root), kernel_log=str(daemon.kernel_log), state=str(daemon.folder / "state")
    )
    with running(daemon):
        assert daemon.run("check", "--gpu", GPU).returncode == 1
        monkeypatch.setattr(sys, "executable", str(stage.folder / "python"))
        attempts = [Attempt("quick", 5), Attempt("standard", 6, "sustained", 30.0)]
        (report,), link = asyncio.run(prove(Settings(path=paths), GPU, attempts))
    asked = [Attempt(one["level"], one["seed"], one["hunt"], one["load_seconds"]) for one in stage.probes()]
    assert (asked[2:], report.verdict, link.report.verdict) == (attempts, "ok", "ok")
    assert (report.probes[1].hunt, report.probes[1].load_seconds) == ("sustained", 30)
