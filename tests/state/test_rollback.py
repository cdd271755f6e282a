"""The last release and this one, taking turns on one state folder."""

import sys

import pytest

from rigs import last_release
from rigs.amd_cards import MI300X
from rigs.amd_tree import AmdTree
from rigs.daemon import Daemon

pytestmark = pytest.mark.tools

FAILED, WELL = ("failed", {"uncorrectable_error"}), ("ok", set())


def test_each_keeps_what_the_other_found(tmp_path):
    (tmp_path / "old").mkdir()
    command = "env", f"--chdir={last_release.unpack(tmp_path / 'old')}", sys.executable, "-m", "hip_exporter"
    tree = AmdTree(tmp_path / "sys", [MI300X] * 3)
    for gpu in tree.gpus:
        tree.add_process(100 + gpu.number, gpu)  # so that no probe proves anything
    flags = f"--path.sysfs={tree.root}", "--sample.interval=200ms"

    def until(daemon, *expected):
        daemon.wait_for(
            lambda now: tuple((now.verdict(one), now.findings(one)) for one in tree.addresses) == expected
        )

    with Daemon(tmp_path, *flags, command=command) as old:
        assert old.logs("listening")[0]["version"] == "0.2.0"
        until(old, WELL, WELL, WELL)
        tree.gpus[0].report_uncorrectable()
        until(old, FAILED, WELL, WELL)
    with Daemon(tmp_path, *flags) as new:
        until(new, FAILED, WELL, WELL)
        for gpu in tree.gpus[1:]:
            gpu.report_uncorrectable()
        until(new, FAILED, FAILED, FAILED)
        assert new.run("clear", tree.addresses[2]).returncode == 0
        until(new, FAILED, FAILED, ("unknown", {"awaiting_proof"}))
    with Daemon(tmp_path, *flags, command=command) as old:
        until(old, FAILED, FAILED, ("unknown", {"awaiting_proof"}))
    with Daemon(tmp_path, *flags) as new:
        until(new, FAILED, FAILED, ("unknown", {"awaiting_proof"}))
    assert not list((tmp_path / "state").glob("*aside*"))
