"""`report` with no daemon."""

import json

import pytest


def report(daemon, name):
    return json.loads(daemon.run("report", name, "--json").stdout)


def rules(card):
    return {one["finding"]["rule"] for one in card["findings"]}


def test_where_no_daemon_has_run_it_reads_the_card_and_stores_nothing(tmp_path, tree, stage):
    tree.gpus[0].set_link_width(8)
    daemon = stage.daemon(tree)
    narrow, sound = report(daemon, "0"), report(daemon, "1")
    assert (rules(narrow), rules(sound), narrow["reading"]["pcie"]["lanes"]) == ({"narrow_link"}, set(), 8)
    assert "no probe was run" in daemon.run("report", narrow["identity"]["serial"]).stdout
    assert (stage.probes(), (tmp_path / "state").exists()) == ([], False)


@pytest.mark.endurance
def test_it_tells_what_a_stopped_daemon_stored_and_what_waits_for_it(tmp_path, tree, stage):
    stage.script("wrong")
    with stage.daemon(tree, "--probe.when=never") as daemon:
        daemon.wait_for(lambda now: sum(now.by("gpu", "hip_gpu_up").values()) == 2)
        daemon.run("check", "--gpu=0")
    assert rules(report(daemon, "1")) == set()
    daemon.run("check", "--gpu=1")
    stored = {file: file.read_bytes() for file in (tmp_path / "state").iterdir()}
    for card in (report(daemon, "0"), report(daemon, "1")):
        assert (card["verdict"], rules(card), len(card["evidence"])) == ("failed", {"wrong_answer"}, 1)
    tree.gpus[0].remove()
    assert rules(report(daemon, tree.addresses[0])) == {"wrong_answer", "missing"}
    assert stored == {file: file.read_bytes() for file in (tmp_path / "state").iterdir()}

    (tmp_path / "state/state.json").write_text("{")
    refused = daemon.run("report", "1")
    assert (refused.returncode, refused.stdout, "cannot be read" in refused.stderr) == (2, "", True)
