"""The daemon and a burn-in run new programs, and all say when a card's tensor path was not reached."""

import json
import os
import sys

import pytest

from hip_exporter.model.checks import program_of
from rigs.amd_cards import MI300X
from rigs.amd_tree import AmdTree
from rigs.daemon import Daemon, eventually
from rigs.staged import Stage

WITHOUT_SETTLING = """
import sys
from hip_exporter.cli.main import main
from hip_exporter.probing import programs
programs._SETTLING_SECONDS = 0
sys.exit(main())
"""


@pytest.fixture
def tree(tmp_path):
    return AmdTree(tmp_path / "sys", [MI300X])


@pytest.mark.endurance
def test_the_daemon_builds_a_program_at_low_priority_and_its_probes_then_run_it(tmp_path):
    flags = ("--probe.interval=1s", "--probe.when=always")
    with Daemon(tmp_path, *flags, command=(sys.executable, "-c", WITHOUT_SETTLING)) as daemon:
        (builder,) = eventually(lambda: daemon.children("builder"), 120)
        eventually(lambda: os.getpriority(os.PRIO_PROCESS, builder) == 19)

        def last_with_a_program():
            last = daemon.status()["gpus"][0]["probes"][0]["last"]
            return program_of(last["seed"]) and last

        last = eventually(last_with_a_program, 280)
        (mixed,) = (check for check in last["checks"] if check["name"] == "mixed")
        assert (mixed["status"], mixed["variants"]) == ("pass", [f"program {program_of(last['seed'])}"])


def test_each_round_of_a_burn_in_has_its_own_program_and_the_replay_has_the_one_that_failed(tmp_path, tree):
    stage = Stage(tmp_path, "pass pass wrong")
    (stage.folder / "crash-next-build").touch()
    done = stage.daemon(tree).run("check", "--duration=1h", "--json")
    *rounds, repeat = (probe["seed"] for probe in stage.probes())
    assert len({program_of(seed) for seed in rounds}) == 3
    assert repeat == rounds[-1]
    assert f"--seed {repeat}" in json.loads(done.stdout)["gpus"][0]["evidence"]["replay_command"]


def test_check_doctor_and_the_page_say_that_the_tensor_path_was_not_reached(tmp_path, tree):
    said = "The tensor path of this sm_100 card was not reached. It takes cuBLASLt"
    with Stage(tmp_path, "blackwell").daemon(tree) as daemon:
        eventually(lambda: said in daemon.get("/")[2].decode())
        check, doctor = daemon.run("check"), daemon.run("doctor", "--web.listen-address=127.0.0.1:0")
    assert (check.returncode, said in check.stdout) == (0, True), check.stdout
    assert [line.split()[:2] for line in doctor.stdout.splitlines() if said in line] == [["warning", "probe"]]
