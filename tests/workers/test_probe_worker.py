"""The probe worker as a real process, on the cpu device."""

import signal
import subprocess
import sys
import time

import pytest

from hip_exporter.model.probe import (
    CallFailure,
    CheckResult,
    Finished,
    Injection,
    Opened,
    Shortage,
    Stage,
    Turn,
)
from rigs import tools
from rigs.daemon import eventually
from rigs.probe_worker import probe_request, run_worker, started_worker


@pytest.fixture(scope="module")
def cache(kernel_cache):
    tools.require_program("c++")
    return kernel_cache


def statuses(transcript):
    return {result.name: result.status for result in transcript.all(CheckResult)}


def test_a_probe_reports_in_order_and_finishes(cache):
    transcript = run_worker(probe_request(cache))
    opened = transcript.all(Opened)[0]
    assert transcript.messages[:4] == [Stage("open"), opened, Stage("compile"), Stage("open")]
    assert statuses(transcript)["integer"] == "pass"
    assert (transcript.last, transcript.returncode) == (Finished("complete"), 0)


def test_no_level_gives_the_properties_alone(tmp_path):
    first, opened, last = run_worker(probe_request(tmp_path, level=None)).messages
    assert (first, opened.properties.platform, last) == (Stage("open"), "cpu", Finished("complete"))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("env", "failures"), [({"PATH": "/absent", "CXX": ""}, 0), ({"CXX": "false"}, 1)])
def test_with_no_working_compiler_only_copy_runs(tmp_path, env, failures):
    transcript = run_worker(probe_request(tmp_path), env)
    others = statuses(transcript)
    assert others.pop("copy") == "pass"
    assert set(others.values()) == {"could_not_test"}
    assert "CXX" in transcript.all(CheckResult)[0].skip.message
    assert len(transcript.all(CallFailure)) == failures


def test_an_injected_crash_dies_in_its_check(cache):
    transcript = run_worker(probe_request(cache, injection=Injection("crash", "fp32")))
    assert (transcript.last, transcript.returncode) == (Stage("fp32"), -signal.SIGABRT)
    assert statuses(transcript)["integer"] == "pass"


def test_an_injected_hang_stays_in_its_check_until_abandoned(cache):
    with started_worker(probe_request(cache, injection=Injection("hang"))) as (process, messages):
        assert Stage("integer") in messages
        process.stdin.close()
        assert list(messages) == []
        assert process.wait() == 0


def test_a_bug_of_ours_is_not_the_gpus_crash(cache, tmp_path, capfd):
    (tmp_path / "sitecustomize.py").write_text("import os\nos.sched_getaffinity = lambda pid: 1 / 0")
    transcript = run_worker(probe_request(cache), {"PYTHONPATH": ":".join([str(tmp_path), *sys.path])})
    assert (transcript.last.ending, transcript.returncode) == ("could_not_test", 0)
    assert "ZeroDivisionError" in transcript.last.skip.message
    assert "Traceback" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("setup", "short_of"),
    [
        ("resource.setrlimit(resource.RLIMIT_DATA, (200 << 20, 200 << 20))", "memory"),
        ("resource.setrlimit(resource.RLIMIT_AS, (250 << 20, 250 << 20))", "memory"),
        ("resource.setrlimit(resource.RLIMIT_NOFILE, (30, 30))", "file descriptors"),
        # Root is exempt from the limit on threads.
        ("os.geteuid() or os.setuid(65534); resource.setrlimit(NPROC, (1, 1))", "threads"),
    ],
)
def test_a_host_that_is_nearly_out_of_something_is_found_out(setup, short_of):
    script = (
        "import os, resource; from resource import RLIMIT_NPROC as NPROC\n"
        "from hip_exporter.workers.headroom import find_shortage\n"
        f"assert find_shortage() is None; {setup}; print(find_shortage().message)"
    )
    said = subprocess.check_output([sys.executable, "-c", script], cwd=tools.REPOSITORY, text=True)
    assert said.startswith(f"The host is short of {short_of}.")


def test_a_shortage_is_reported_before_the_stage_that_it_may_end(tmp_path):
    limit = "import resource\nresource.setrlimit(resource.RLIMIT_NOFILE, (30, 30))"
    (tmp_path / "sitecustomize.py").write_text(limit)
    env = {"PYTHONPATH": ":".join([str(tmp_path), *sys.path])}
    shortage, stage, *_, last = run_worker(probe_request(tmp_path, level=None), env).messages
    assert (type(shortage), stage, last) == (Shortage, Stage("open"), Finished("complete"))


def test_what_a_killed_compile_left_is_removed_by_the_next(cache, tmp_path):
    temporary, slow = tmp_path / "tmp", tmp_path / "slow-c++"
    (temporary / "another program's").mkdir(parents=True)
    slow.write_text('#!/bin/sh\ntouch "$TMPDIR/half.o"\nwhile kill -0 $PPID; do sleep 0.1; done')
    slow.chmod(0o755)

    def left_after_a_compile():
        run_worker(probe_request(cache), {"TMPDIR": str(temporary), "CXX": "false"})
        return {path.name for path in temporary.rglob("*")}

    with started_worker(probe_request(cache), {"TMPDIR": str(temporary), "CXX": str(slow)}):
        eventually(lambda: list(temporary.rglob("half.o")))
        assert "half.o" in left_after_a_compile()
    assert left_after_a_compile() == {"another program's"}


def test_beside_a_tenant_the_context_opens_first_and_the_checks_begin_at_the_instant(cache):
    run_worker(probe_request(cache))  # to fill the cache
    instant = time.time() + 2.5
    with started_worker(probe_request(cache, turn=Turn(instant, 0.0))) as (_, messages):
        seen = [(message, time.time()) for message in messages if isinstance(message, Stage)]
    names = [stage.name for stage, _ in seen]
    assert names[:6] == ["open", "compile", "wait", "open", "wait", "launch"]
    assert instant <= seen[5][1] < instant + 1


def test_a_probe_that_has_missed_its_instant_opens_no_context(cache):
    transcript = run_worker(probe_request(cache, turn=Turn(time.time() - 1, 1.0)))
    assert (transcript.messages[-2], transcript.last.skip.reason) == (Stage("compile"), "interrupted")
