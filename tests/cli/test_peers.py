"""How `check --peers` treats tenants, locks, the daemon and children that fail. The probes are staged."""

import json
import os
import signal
import subprocess

import pytest

from hip_exporter.probing.lock import try_lock
from rigs.amd_cards import MI300X
from rigs.amd_tree import AmdTree
from rigs.daemon import eventually
from rigs.staged import is_alive, unreapable

PEERS = ("check", "--peers")


def summary(done):
    return done.returncode, done.stdout.splitlines()[0]


def pair_probes(stage):
    return [probe for probe in stage.probes() if probe["peer"]]


def started(stage, tree, *flags):
    paths = [flag for flag in stage.daemon(tree).flags if flag.startswith("--path.")]
    return subprocess.Popen([*stage.command, *PEERS, *flags, *paths], stdout=subprocess.PIPE, text=True)


def test_one_gpu_has_no_pair_and_that_is_no_failure(node):
    said = "ok: 1 of 1 passed the quick level. There is no pair of GPUs to test."
    assert summary(node(*PEERS, "--strict", "--gpu=0")) == (0, said)


def test_a_node_with_no_gpu_does_not_pass_for_having_no_pair(host):
    assert host(*PEERS).returncode == 2


def test_a_tenant_on_either_gpu_is_left_alone_unless_forced(node, tree, stage):
    tree.add_process(os.getpid(), tree.gpus[1])
    stage.script("pass pass pass hang")
    peers = json.loads(node(*PEERS, "--json").stdout)["peers"]
    assert (peers["verdict"], pair_probes(stage)) == ("unknown", [])
    assert peers["pairs"][0]["message"].startswith(f"{tree.addresses[1]} was declined. A compute process")
    done = node(*PEERS, "--force", "--probe.timeout=1s")
    assert (done.returncode, len(pair_probes(stage))) == (2, 1)
    assert "timed out beside a tenant" in done.stdout


def test_a_failed_gpu_is_in_no_pair(node, tree, stage):
    stage.script("wrong")
    assert node(*PEERS).returncode == 1
    assert not pair_probes(stage)


def test_a_pair_holds_both_locks_and_is_not_repeated_beside_a_new_tenant(tree, stage):
    stage.script("pass pass hang")
    with started(stage, tree) as check:
        (probe,) = eventually(lambda: pair_probes(stage))
        held = {os.readlink(file.path) for file in os.scandir(f"/proc/{probe['pid']}/fd")}
        assert {str(gpu.folder) for gpu in tree.gpus} <= held
        assert [try_lock(tree.root, address) for address in tree.addresses] == [None, None]
        tree.add_process(os.getpid(), tree.gpus[0])
        os.kill(probe["pid"], signal.SIGSEGV)
        printed = check.communicate(timeout=60)[0]
    assert (check.returncode, len(pair_probes(stage))) == (2, 1)
    assert "It could not be repeated." in printed


def test_a_failing_pair_is_repeated_with_its_seed_and_the_daemon_never_hears_of_it(tree, stage):
    stage.script("pass pass wrong")
    with stage.daemon(tree, "--probe.when=never") as daemon:
        assert summary(daemon.run(*PEERS)) == (1, f"failed: {'+'.join(tree.addresses)} peer_corruption")
        first, repeat = pair_probes(stage)
        assert first["seed"] == repeat["seed"]
        gpus = daemon.status()["gpus"]
        assert [(gpu["verdict"], gpu["findings"]) for gpu in gpus] == [("ok", [])] * 2


@pytest.mark.endurance
def test_a_probe_that_cannot_be_killed_fails_its_pair_and_spares_both_gpus_more(tmp_path, stage):
    tree = AmdTree(tmp_path / "three", [MI300X] * 3)
    stage.script("pass pass pass hang")
    with started(stage, tree, "--probe.timeout=2s") as check:
        (probe,) = eventually(lambda: pair_probes(stage))
        with unreapable(probe["pid"]):
            printed = check.communicate(timeout=60)[0]
    assert printed.startswith(f"failed: {'+'.join(tree.addresses[:2])} peer_hang\n")
    assert len(pair_probes(stage)) == 1


def test_ctrl_c_after_a_burn_in_ends_the_pair_and_still_reports(tree, stage):
    stage.script("pass pass hang")
    with started(stage, tree, "--duration=1ms") as check:
        (probe,) = eventually(lambda: pair_probes(stage))
        check.send_signal(signal.SIGINT)
        printed = check.communicate(timeout=20)[0]
    assert (check.returncode, is_alive(probe["pid"])) == (2, False)
    assert "The test was stopped." in printed
