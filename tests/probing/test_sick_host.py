"""A sick host is never a sick GPU. The probes here are small scripts, under the real Probe and Supervisor."""

import asyncio
import os
import signal
import sys
import time

import pytest

from hip_exporter import supervisor as supervising
from hip_exporter.probing.deadline import STARVED
from hip_exporter.probing.outcome import timed_out_beside_tenant
from hip_exporter.probing.probe import Probe
from hip_exporter.supervisor import Supervisor
from rigs.probe_worker import probe_request
from rigs.starving import starved

TIMEOUT_SECONDS = 0.5
PRELUDE = """
import os, sys, time
def send(kind, fields):
    os.write(int(sys.argv[-1]), ('{"type": "%s", %s}\\n' % (kind, fields)).encode())
def stage(name):
    send("Stage", '"name": "%s"' % name)
def compute(seconds):
    until = time.process_time() + seconds
    while time.process_time() < until:
        pass
def wait_for_gate():
    while not os.path.exists(sys.argv[0] + ".gate"):
        time.sleep(0.02)
def finish():
    send("CheckResult", '"name": "integer", "status": "pass"')
    send("Finished", '"ending": "complete"')
send("Opened", '"properties": {"platform": "hip", "name": "Scripted", "architecture": "gfx942"}')
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """`run(script, meanwhile)` gives the result. `meanwhile(probe)` starts at the script's first stage."""

    def run(script, meanwhile=Probe.result, timeout_seconds=TIMEOUT_SECONDS):
        worker = tmp_path / "python"
        worker.write_text(f"#!{os.path.realpath(python)} -S\n{PRELUDE}\n{script}\n")
        worker.chmod(0o755)
        monkeypatch.setattr(sys, "executable", str(worker))

        async def probe_once():
            has_begun = asyncio.Event()
            async with Supervisor() as supervisor:
                request = probe_request(tmp_path, timeout_seconds=timeout_seconds)
                probe = Probe(supervisor, request, on_stage=lambda _: has_begun.set())
                await has_begun.wait()
                return await meanwhile(probe)

        return asyncio.run(probe_once())

    python = sys.executable
    return run


async def starve(probe):
    with starved(probe.child.pid, share=0.1):
        return await probe.result()


@pytest.mark.parametrize(("work", "outcome"), [("compute(0.1)", "pass"), ("time.sleep(99)", "timeout")])
def test_a_starved_probe_may_outlast_its_timeout_but_a_hang_is_still_named(run, work, outcome):
    assert run(f"stage('integer'); {work}; finish()", starve).outcome == outcome


def test_a_driver_that_spins_is_a_hang(run):
    assert run("stage('open'); compute(99)", timeout_seconds=0.3).outcome == "timeout"


def test_a_freeze_of_parent_and_child_is_no_hang(run):
    async def freeze(probe):
        os.kill(probe.child.pid, signal.SIGSTOP)
        time.sleep(2 * TIMEOUT_SECONDS)
        os.kill(probe.child.pid, signal.SIGCONT)
        return await probe.result()

    assert run("stage('integer'); compute(0.1); finish()", freeze).outcome == "pass"


def test_a_probe_that_stays_stopped_is_a_skip_that_blames_the_host_and_no_tenant(run):
    async def stop(probe):
        probe.beside_tenant = True
        os.kill(probe.child.pid, signal.SIGSTOP)
        return await probe.result()

    result = run("stage('integer'); time.sleep(99)", stop, timeout_seconds=0.1)
    assert (result.outcome, timed_out_beside_tenant(result)) == ("inconclusive", False)
    assert result.skip == STARVED


def test_a_compiler_may_compute_for_longer_than_the_timeout(run):
    script = (
        "stage('compile')\nif not os.fork(): compute(0.7); os._exit(0)\nos.wait(); stage('open'); finish()"
    )
    assert run(script).outcome == "pass"


@pytest.fixture
def careless_parent():
    """As if whatever started us had ignored SIGCHLD and blocked every signal."""
    disposition = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - {signal.SIGALRM})
    yield
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    signal.signal(signal.SIGCHLD, disposition)


@pytest.mark.parametrize(("death", "outcome"), [("SIGSEGV", "crash"), ("SIGTERM", "interrupted")])
def test_inherited_signal_settings_hide_no_ending(run, careless_parent, death, outcome):
    script = f"stage('integer'); os.kill(os.getpid(), {getattr(signal, death):d}); finish()"
    assert (
        run(f"import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); {script}").outcome == outcome
    )


@pytest.mark.parametrize(
    ("script", "outcome", "is_stuck"),
    [
        ("finish(); wait_for_gate()", "pass", False),
        ("time.sleep(99)", "timeout", True),
    ],
)
def test_a_probe_that_is_slow_to_exit_gives_its_result_first(
    run, monkeypatch, tmp_path, script, outcome, is_stuck
):
    monkeypatch.setattr(supervising, "STUCK_AFTER_SECONDS", 0)
    monkeypatch.setattr(os, "killpg", lambda *_: None)  # a process in the driver ignores every signal

    async def ask(probe):
        result = await probe.result()
        assert probe.is_running
        (tmp_path / "python.gate").touch()
        answer = await probe.child.outlasts(TIMEOUT_SECONDS)
        if probe.is_running:
            os.kill(probe.child.pid, signal.SIGKILL)
        return result.outcome, answer

    assert run(f"stage('integer'); {script}", ask) == (outcome, is_stuck)
