"""Which ports and PCIe links a sampler finds for each GPU."""

import os

import pytest

from hip_exporter.workers.network import NetworkWatch
from rigs.amd_cards import MI300X
from rigs.amd_tree import AmdTree, write_files
from rigs.daemon import eventually
from rigs.nics import Switch, add_device, add_nic, write

GPU = "0000:18:00.0"
ROUTES = (
    "Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT\n"
    "rail0\t00000000\t0100010A\t0003\t0\t0\t900\t00000000\t0\t0\t0\n"
    "bond0.7\t00000000\t0100000A\t0003\t0\t0\t100\t00000000\t0\t0\t0\n"
)


@pytest.fixture
def switch(tmp_path):
    switch = Switch(tmp_path)
    add_device(tmp_path, switch.new_port(), GPU, vendor="0x10de", **{"class": "0x030200"})
    return switch


@pytest.fixture
def look(tmp_path):
    watch = NetworkWatch(str(tmp_path), str(tmp_path / "proc"))

    def look(gpu=GPU, is_awake=True):
        def is_answered():
            watch.begin_cycle()
            return not watch._reads

        eventually(is_answered)
        return watch.of(gpu, is_awake=is_awake)

    look.watch = watch
    return look


def names(network):
    return [port.nic for port in network.ports]


def test_each_nearer_port_takes_the_place_of_the_last(tmp_path, switch, look):
    assert names(look()) == []
    Switch(tmp_path, "pci0009:80").add_nic("other_socket", numa_node=1)
    assert names(look()) == ["other_socket"]
    Switch(tmp_path, "pci0009:40").add_nic("same_socket")
    assert names(look()) == ["same_socket"]
    add_nic(tmp_path, "same_root_complex", beside=GPU)
    assert names(look()) == ["same_root_complex"]
    switch.add_nic("roce", link_layer="Ethernet")
    assert names(look()) == ["roce"]
    switch.add_nic("ib0"), switch.add_nic("ib1")
    assert names(look()) == ["ib0", "ib1"]


def test_a_port_with_no_cable_and_a_virtual_function_serve_nobody(switch, look):
    uncabled, virtual = switch.add_nic("uncabled"), switch.add_nic("virtual")
    uncabled.uncable()
    (virtual.device / "physfn").symlink_to(uncabled.device)
    assert (names(look()), look().unlinked) == ([], {f"{uncabled.address} port 1"})


@pytest.mark.parametrize("counter", ["link_downed", "port_rcv_packets"])
def test_a_port_that_went_down_before_we_looked_is_known_by_its_counters(switch, look, counter):
    nic = switch.add_nic("mlx5_0")
    nic.uncable()
    nic.count(counter, 1)
    assert [(port.state, port.bits_per_second) for port in look().ports] == [("down", None)]


def test_ethernet_away_from_the_switch_serves_only_once_it_has_carried_rdma(tmp_path, switch, look):
    nic = add_nic(tmp_path, "mlx5_0", beside=GPU, link_layer="Ethernet")
    assert names(look()) == []
    nic.count("port_rcv_packets", 9)
    assert names(look()) == ["mlx5_0"]


def test_the_nic_of_the_default_route_is_for_management_even_when_it_loses_that(tmp_path, switch, look):
    front, rail = (switch.add_nic(name, link_layer="Ethernet") for name in ("front", "rail"))
    write_files(
        front.device, {"net/eth0/flags": "0x1803", "net/eth0/upper_bond0/upper_bond0.7/flags": "0x1003"}
    )
    write_files(rail.device, {"net/rail0/flags": "0x1003"})
    write_files(tmp_path, {"proc/1/net/route": ROUTES})
    assert names(look()) == ["rail"]
    front.go_down()
    write_files(tmp_path, {"proc/1/net/route": ROUTES.partition("rail0")[0]})
    assert names(look()) == ["rail"]


def test_an_interface_that_is_switched_off_is_not_down(switch, look):
    nic = switch.add_nic("mlx5_0", link_layer="Ethernet")
    nic.go_down()
    for flags, state in (("0x1003", "down"), ("0x1002", None)):
        write_files(nic.device, {"net/eth0/flags": flags})
        assert [port.state for port in look().ports] == [state]


@pytest.mark.parametrize(
    ("rates", "usual"), [((200, 400, 400), 4e11), ((200, 400), None), ((200, 200, 400, 400), None)]
)
def test_the_usual_rate_is_that_of_most_like_ports(switch, look, rates, usual):
    for index, gigabits in enumerate(rates):
        switch.add_nic(f"mlx5_{index}", gigabits=gigabits)
    assert look().ports[0].usual_bits_per_second == usual


def test_files_that_make_no_sense_are_unknown(switch, look):
    nic = switch.add_nic("mlx5_0")
    write(nic.port / "counters/symbol_error", "N/A (no PMA)")
    (nic.port / "rate").write_bytes(b"\xff\0")
    (port,) = look().ports
    assert (port.state, port.bits_per_second, "symbol_error" in port.errors) == ("active", None, False)


def test_a_nic_that_blocks_is_unknown_and_holds_up_no_other(switch, look):
    stuck, _ = switch.add_nic("mlx5_0"), switch.add_nic("mlx5_1")
    look()
    pipe = stuck.port / "state"
    pipe.unlink()
    os.mkfifo(pipe)
    both_ends = os.open(pipe, os.O_RDWR)

    def states():
        look.watch.begin_cycle()
        return [port.state for port in look.watch.of(GPU, is_awake=True).ports]

    try:
        eventually(lambda: states() == [None, "active"])
    finally:
        write(pipe, "4: ACTIVE")
        os.close(both_ends)
    eventually(lambda: states() == ["active", "active"])


def test_every_hop_but_the_gpus_own_is_read_unless_it_sleeps(switch, look):
    nic = switch.add_nic("mlx5_0")
    write(switch.upstream / "current_link_width", 8)
    write(nic.device / "current_link_speed", "2.5 GT/s PCIe")
    assert [(hop.lower, hop.leads_to, hop.state) for hop in look().hops] == [
        (switch.upstream.name, ("the GPU", "mlx5_0"), "x8 of x16 at 32 GT/s"),
        (nic.address, ("mlx5_0",), "x16 at 2.5 of 32 GT/s"),
    ]
    assert look(is_awake=False).hops == ()


@pytest.mark.parametrize(
    ("file", "text", "states"),
    [
        ("../max_link_width", 8, ["x8 at 32 GT/s"]),
        ("../max_link_width", 1, []),
        ("../vendor", "0x1b36", []),
        ("current_link_width", 63, []),
        ("max_link_width", 255, ["x8 of x16 at 32 GT/s"]),
        ("current_link_speed", "Unknown", ["x8 of x16"]),
        ("power/runtime_status", "suspended", []),
    ],
)
def test_a_hop_is_held_only_to_what_both_of_its_real_ends_can_do(switch, look, file, text, states):
    write_files(switch.upstream, {"current_link_width": 8} | {file: text})
    assert [hop.state for hop in look().hops] == states


def test_the_switch_on_an_amd_card_is_left_to_its_driver(tmp_path, look):
    (gpu,) = AmdTree(tmp_path, [MI300X]).gpus
    gpu.set_link_width(4)
    assert look(gpu.address).hops == ()
