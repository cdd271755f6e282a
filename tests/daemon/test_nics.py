"""The path to the network, through the real daemon and commands."""

import json
import re

from rigs.amd_captures import captured_files
from rigs.amd_tree import AmdTree
from rigs.daemon import Daemon
from rigs.fake_nvml import FakeNvml
from rigs.nics import Switch, add_nic, write
from rigs.staged import Stage

FAST = ("--sample.interval=200ms", "--probe.when=never", "--health.link-for=0")


def machine(folder, gpus):
    nvml = FakeNvml(folder, gpus)
    switches = [Switch(nvml.sysfs) for _ in nvml.gpus]
    for switch, gpu in zip(switches, nvml.gpus, strict=True):
        switch.take_in(gpu)
    return nvml, switches, lambda: Daemon(folder, *nvml.flags, *FAST, env=nvml.env)


def until(daemon, nvml, *rules):
    """Wait until each GPU has just this finding, or none."""
    expected = [(("degraded", {rule}) if rule else ("ok", set())) for rule in rules]
    return daemon.wait_for(
        lambda now: [(now.verdict(one.address), now.findings(one.address)) for one in nvml.gpus] == expected
    )


def test_a_ports_faults_degrade_only_the_gpu_that_it_serves(tmp_path):
    nvml, switches, start = machine(tmp_path, 2)
    nic, _ = (switch.add_nic(f"mlx5_{index}") for index, switch in enumerate(switches))
    gpu = nvml.gpus[0].address
    with start() as daemon:
        (series,) = until(daemon, nvml, None, None).select("hip_gpu_nic_info", gpu=gpu)
        assert series.labels == {"gpu": gpu, "nic": "mlx5_0", "port": "1", "link_layer": "infiniband"}
        write(switches[0].upstream / "current_link_width", 8)
        until(daemon, nvml, "narrow_link", None)
        assert f"to {switches[0].upstream.name}, above the GPU and mlx5_0, last read x8" in json.dumps(
            daemon.status()
        )
        write(switches[0].upstream / "current_link_width", 16)
        nic.flap(3)
        until(daemon, nvml, "nic_errors", None)
        assert daemon.run("clear", gpu).returncode == 0
        until(daemon, nvml, None, None)
    nic.uncable()
    nic.count("link_downed", -3)  # as after a reboot with a dead cable
    with start() as daemon:
        until(daemon, nvml, "nic_down", None)
        nic.come_up()
        until(daemon, nvml, None, None)


def test_info_lists_the_path(tmp_path):
    _, (switch,), daemon = machine(tmp_path, 1)
    nic = switch.add_nic("mlx5_0")
    text = daemon().run("info").stdout
    assert re.search(rf"NICs +mlx5_0 port 1 \({nic.address}\): InfiniBand, active at 400 Gb/s", text)
    assert re.search(r"PCIe hops +from \S+ to \S+, above the GPU and mlx5_0: x16 at 32 GT/s", text)


def test_a_strict_check_refuses_a_node_whose_port_is_down(tmp_path):
    tree, stage = AmdTree(tmp_path / "sys"), Stage(tmp_path)
    nic, commands = add_nic(tree.root, "mlx5_0", beside=tree.addresses[0]), stage.daemon(tree)
    stage.script("pass")
    assert commands.run("check", "--strict").returncode == 0
    nic.go_down()
    done = commands.run("check", "--strict")
    assert (done.returncode, "mlx5_0 port 1 last read as down" in done.stdout) == (1, True)


def test_a_real_nodes_ports_raise_nothing(tmp_path):
    files = captured_files("gpud.tar.xz", "sys-class-infiniband-h100.0")
    _, switches, start = machine(tmp_path, 8)
    *rails, bond = sorted({name.partition("/")[0] for name in files})
    for switch, name in zip((*switches, switches[0]), (*rails, bond), strict=True):
        own = {path.partition("/")[2]: data for path, data in files.items() if path.startswith(f"{name}/")}
        switch.add_nic(name, files=own)
    stamp = "hip_gpu_sample_last_success_timestamp_seconds"
    with start() as daemon:
        first = daemon.wait_for(lambda now: len(now.select("hip_gpu_nic_info")) == 8).by("gpu", stamp)
        later = daemon.wait_for(lambda now: min(now.by("gpu", stamp).values()) > max(first.values()) + 1)
    assert list(later.by("nic", "hip_gpu_nic_info")) == rails
    assert not later.select("hip_gpu_health_finding")
