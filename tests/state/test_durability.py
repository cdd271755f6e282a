"""What the disk holds when the power goes, and when the daemon stops while the disk is slow."""

import os
import stat
import time
from pathlib import Path

from hip_exporter.health.record import NodeRecord
from hip_exporter.state.codec import decode_state
from hip_exporter.state.keeper import Keeper
from hip_exporter.state.store import Store


def test_a_saved_record_survives_a_power_cut(tmp_path, monkeypatch):
    """Only fsync makes a file's bytes last, and only that of its folder makes its name last."""
    contents, names = {}, {}

    def fsync(descriptor):
        status, path = os.fstat(descriptor), Path(f"/proc/self/fd/{descriptor}")
        if stat.S_ISDIR(status.st_mode):
            names.update({entry.name: entry.stat().st_ino for entry in path.iterdir()})
        else:
            contents[status.st_ino] = path.read_bytes()

    monkeypatch.setattr(os, "fsync", fsync)
    store = Store(tmp_path)
    store.take_directory()
    store.save(NodeRecord(most_seen=8))
    assert decode_state(contents[names["state.json"]])[0].most_seen == 8


def test_the_last_save_waits_for_a_slow_disk_and_for_the_write_before_it(tmp_path, monkeypatch):
    keeper = Keeper(tmp_path, lambda: None)
    keeper.load()
    monkeypatch.setattr(os, "fsync", lambda _: time.sleep(0.4))
    keeper.save(NodeRecord(most_seen=4))
    assert not keeper.saved
    keeper.save_last(lambda: NodeRecord(most_seen=8))
    assert decode_state((tmp_path / "state.json").read_bytes())[0].most_seen == 8
