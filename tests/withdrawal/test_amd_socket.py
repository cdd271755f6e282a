"""The daemon's health socket, through a real gRPC client."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from dataclasses import replace
from pathlib import Path

import grpc
import msgspec
import pytest

from hip_exporter.model.device import Partition
from hip_exporter.withdrawal.amd_socket import AmdSocket
from hip_exporter.withdrawal.decision import Decision
from hip_exporter.withdrawal.socket_files import MOST_CLIENTS, SocketFiles
from rigs import snapshots
from rigs.amd_cards import MI300X
from rigs.amd_tree import AmdTree
from rigs.daemon import eventually
from rigs.device_plugin import call, field, health, unhealthy


@pytest.fixture
def path():
    """A client's address may be 107 bytes long at most, which pytest's folders can pass."""
    folder = tempfile.mkdtemp(prefix="amd-")
    yield Path(folder, "health.socket")
    shutil.rmtree(folder)


def daemon_on(stage, tree, path, *flags):
    return stage.daemon(tree, f"--withdraw.amd-socket={path}", *flags)


def offer(path, gpus, bad):
    AmdSocket(path, lambda: None).offer(gpus, Decision({bad.identity.address: ("hang",)}), is_dry_run=False)


def fail(daemon, gpu):
    daemon.wait_for(lambda now: now.verdict(gpu.address) == "ok")
    gpu.report_uncorrectable()
    daemon.wait_for(lambda now: now.verdict(gpu.address) == "failed")


def held(metrics):
    return {one.labels["gpu"]: one.labels["reason"] for one in metrics.select("hip_gpu_withdrawal_held")}


def test_the_bytes_are_amds_wire_format(path):
    good, bad, silent = (snapshots.healthy_gpu(index) for index in range(3))
    bad = msgspec.structs.replace(bad, identity=msgspec.structs.replace(bad.identity, uuid="GPU-1"))
    offer(path, [good, bad, silent.without_reading()], bad)
    eventually(lambda: health(path))
    assert call(path) == (
        field(1, field(1, "0") + field(3, "healthy") + field(5, "0000:05:00.0"))
        + field(1, field(1, "1") + field(2, "GPU-1") + field(3, "unhealthy") + field(5, "0000:15:00.0"))
    )
    assert (path.stat().st_mode & 0o777) == 0o600
    with pytest.raises(grpc.RpcError, match="UNIMPLEMENTED"):
        call(path, "/gpumetricssvc.MetricsService/List")


def test_a_lost_cards_old_partition_id_does_not_withdraw_the_card_that_has_it_now(path):
    partitions = (Partition(0), Partition(1, platform_device="amdgpu_xcp_0"))
    here, lost = (
        msgspec.structs.replace(gpu, identity=msgspec.structs.replace(gpu.identity, partitions=partitions))
        for gpu in (snapshots.healthy_gpu(0), snapshots.healthy_gpu(1).without_reading())
    )
    offer(path, [here, lost], lost)
    assert eventually(lambda: unhealthy(path)) == {lost.identity.address}


def test_a_failed_card_is_out_with_every_partition_until_clear_even_across_a_restart(tmp_path, stage, path):
    tree = AmdTree(tmp_path / "sys", [MI300X, replace(MI300X, compute_partition="DPX")])
    good, bad = tree.gpus
    devices = {bad.address, "amdgpu_xcp_7"}
    with daemon_on(stage, tree, path, "--probe.when=never") as daemon:
        daemon.wait_for(lambda now: now.verdict(good.address) == "ok")
        eventually(lambda: "has not asked" in daemon.run("status").stdout)
        daemon.run("drill", good.address, "wrong-answer").check_returncode()
        fail(daemon, bad)
        assert held(daemon.scrape()) == {bad.address: "undelivered"}  # until the plugin has asked
        assert health(path) == {good.address: "healthy", **dict.fromkeys(devices, "unhealthy")}
        metrics = daemon.wait_for(
            lambda now: now.value("hip_exporter_amd_socket_last_poll_timestamp_seconds")
        )
        assert metrics.by("gpu", "hip_gpu_withdrawn") == {good.address: 0, bad.address: 1}
        assert f"{bad.address}: Withdrawn for uncorrectable_error" in daemon.run("status").stdout
        assert [line["gpu"] for line in daemon.logs("withdrawn")] == [bad.address]
        with socket.socket(socket.AF_UNIX) as stranger:
            stranger.connect(str(path))
            stranger.sendall(b"GET / HTTP/1.1\r\n\r\n" * 9)
            assert unhealthy(path) == devices

    stage.script(samplers="hang")
    with daemon_on(stage, tree, path, "--probe.when=never") as daemon:
        assert eventually(lambda: health(path)) == dict.fromkeys(devices, "unhealthy")
        stage.end_hung_sampler(daemon)
        daemon.run("clear", bad.address).check_returncode()
        eventually(lambda: health(path) == dict.fromkeys((good.address, *devices), "healthy"))
        assert [line["gpu"] for line in eventually(lambda: daemon.logs("returned"))] == [bad.address]


def test_a_live_owner_keeps_the_socket_and_a_dead_one_loses_it(stage, tree, path):
    def owner():
        path.unlink(missing_ok=True)  # as AMD's exporter does
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(str(path))
        listener.listen()
        return listener

    bad, listener = tree.gpus[0], owner()
    with daemon_on(stage, tree, path, "--probe.when=never") as daemon:
        fail(daemon, bad)
        for _ in ("it was there first", "it took ours"):
            with listener:
                metrics = daemon.wait_for(lambda now: now.value("hip_exporter_withdrawal_up") == 0)
                assert held(metrics) == {bad.address: "undelivered"}
                assert metrics.value("hip_gpu_withdrawn", gpu=bad.address) == 0
                with socket.socket(socket.AF_UNIX) as client:
                    client.connect(str(path))
                    client.sendall(b"hello")
                    while (peer := listener.accept()[0]).recv(5) != b"hello":
                        peer.close()
                    peer.close()
            assert eventually(lambda: unhealthy(path)) == {bad.address}
            daemon.wait_for(lambda now: now.value("hip_gpu_withdrawn", gpu=bad.address))
            listener = owner()
        listener.close()
        assert "another program serves" in daemon.logs("withdrawal error")[0]["error"]


def test_a_file_with_the_number_of_our_old_socket_is_not_ours(path):
    files, kept = SocketFiles(path), path.with_name("kept")
    with files.listen(path):
        assert files.is_ours(path)
        os.link(path, kept)  # which brings the number back for certain
        path.unlink()
        assert not files.is_ours(path)
        kept.replace(path)
        assert not files.is_ours(path)


def test_idle_clients_lose_their_places_oldest_first_and_the_plugin_is_answered(path):
    bad = snapshots.healthy_gpu(0)
    offer(path, [bad], bad)
    eventually(lambda: unhealthy(path))

    def is_open(client):
        with contextlib.suppress(BlockingIOError):
            while client.recv(4096, socket.MSG_DONTWAIT):
                pass
            return False
        return True

    with contextlib.ExitStack() as stack:

        def connect(count):
            for _ in range(count):
                client = stack.enter_context(socket.socket(socket.AF_UNIX))
                client.connect(str(path))
                assert client.recv(1)  # the server's greeting
                yield client

        few = list(connect(MOST_CLIENTS // 2))
        assert all(map(is_open, few))
        many = list(connect(3 * MOST_CLIENTS))
        assert [one for one in few + many if is_open(one)] == many[-MOST_CLIENTS:]
        assert unhealthy(path) == {bad.identity.address}


@contextlib.contextmanager
def standby(path):
    def inode():
        return own.exists() and own.stat().st_ino

    own = SocketFiles(path).standby
    before = inode()
    with subprocess.Popen([sys.executable, "-m", "hip_exporter.withdrawal.standby", path]) as process:
        try:
            eventually(lambda: inode() != before)
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def polling(path):
    """Give the list of all that a plugin is told, if it asks without a pause."""
    answers, done = [], threading.Event()

    def poll():
        while not done.wait(0.005):
            answers.append(unhealthy(path))

    thread = threading.Thread(target=poll)
    thread.start()
    try:
        yield answers
    finally:
        done.set()
        thread.join()


@pytest.mark.endurance
def test_with_a_standby_no_poll_finds_the_gpu_healthy_while_either_restarts(stage, tree, path):
    bad, daemon = tree.gpus[0], daemon_on(stage, tree, path, "--probe.when=never")
    with daemon:
        fail(daemon, bad)
        eventually(lambda: unhealthy(path))
    assert health(path) is None  # the gap that the standby is for
    with standby(path) as first:
        eventually(lambda: unhealthy(path))  # as after a daemon that was killed
        with polling(path) as answers:
            with daemon:
                daemon.wait_for(lambda now: now.value("hip_gpu_withdrawn", gpu=bad.address))
            with standby(path):
                first.terminate()
                assert first.wait(30) == 0
                count = len(answers)
                eventually(lambda: len(answers) > count + 2)
                with daemon:
                    daemon.wait_for(lambda now: now.value("hip_gpu_withdrawn", gpu=bad.address))
                    seen = list(answers)
    assert [one for one in seen if one != {bad.address}] == []


@pytest.mark.parametrize(
    ("decision", "is_dry_run", "stays"),
    [
        (Decision(), False, True),
        (Decision(judged=frozenset({"0000:15:00.0"})), False, True),
        (Decision(judged=frozenset({"0000:05:00.0"})), False, False),
        (Decision(is_certain=True), False, False),
        (Decision(), True, False),
    ],
)
def test_an_earlier_runs_answer_stands_until_its_gpu_is_judged(path, decision, is_dry_run, stays):
    files, gpu = SocketFiles(path), snapshots.healthy_gpu(0)
    files.write_answer([gpu.identity.address])
    served = AmdSocket(path, lambda: None)
    served.offer([gpu], decision, is_dry_run=is_dry_run)
    if not is_dry_run:
        assert eventually(lambda: health(path)) == {gpu.identity.address: "unhealthy" if stays else "healthy"}
    served.close()
    assert bool(files.read_answer()) == stays


def test_a_dry_run_only_says_so_and_a_reload_turns_it_on_and_off(tmp_path, stage, tree, path):
    config, bad = tmp_path / "config.yaml", tree.gpus[0]
    config.write_text("withdraw: {dry_run: true}")
    with daemon_on(stage, tree, path, "--probe.when=never", f"--config.file={config}") as daemon:
        fail(daemon, bad)
        assert held(daemon.scrape()) == {bad.address: "dry_run"}
        assert daemon.scrape().value("hip_gpu_withdrawn", gpu=bad.address) == 0
        assert [line["reason"] for line in daemon.logs("not withdrawn")] == ["dry_run"]
        assert not path.exists()
        for text, is_dry in (("", False), ("withdraw: {dry_run: true}", True)):
            config.write_text(text)
            daemon.process.send_signal(signal.SIGHUP)
            eventually(lambda dry=is_dry: unhealthy(path) == (set() if dry else {bad.address}))


def test_when_every_probe_crashes_no_gpu_is_ever_withdrawn(stage, tree, path):
    stage.script(probes="crash")
    with daemon_on(stage, tree, path) as daemon:
        daemon.wait_for(lambda now: held(now) == dict.fromkeys(tree.addresses, "software_suspected"))
        assert eventually(lambda: health(path) == {})
        assert daemon.logs("withdrawn") == []
        assert "the software is suspect" in daemon.run("status").stdout
