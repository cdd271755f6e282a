"""nic_down, nic_errors and the hops of narrow_link, in the pure engine."""

import pytest
from msgspec.structs import replace

from hip_exporter.model.network import THE_GPU, Hop, Network, Port
from rigs.engine import HOUR, A, Bench, reads

NIC, FAR_NIC = "0000:19:00.0", "0000:99:00.0"
PORT = Port("mlx5_0", 1, NIC, "infiniband", "active", 4e11, nearness=15)
FAR_PORT = Port("mlx5_9", 1, FAR_NIC, "infiniband", "active", 4e11, nearness=1)
A_MINUTE = 5  # cycles, with the first


def having(*ports, unlinked=(), adapters=(NIC, FAR_NIC), hops=(), **fields):
    return reads(network=Network(ports, hops, frozenset(unlinked), frozenset(adapters)), **fields)


def port(**fields):
    return having(replace(PORT, **fields))


@pytest.fixture
def bench():
    return Bench().read(having(PORT))


@pytest.mark.parametrize(
    ("reading", "words"),
    [
        (port(state="down", bits_per_second=None), "mlx5_0 port 1 last read as down."),
        (port(state="unconfigured", bits_per_second=None), "no subnet manager"),
        (port(bits_per_second=2e11), "last read 200 Gb/s, where it has run at 400."),
        (port(usual_bits_per_second=8e11), "where the ports like it run at 800."),
        (having(FAR_PORT, unlinked=[PORT.key]), "mlx5_0 port 1 has had no working link"),
        (having(FAR_PORT, adapters=[FAR_NIC]), f"at {NIC}, has left the PCI bus."),
    ],
)
def test_a_fault_that_lasts_a_minute_degrades_until_the_port_is_well(bench, reading, words):
    assert bench.read(reading, A_MINUTE - 1).rules() == []
    assert (bench.cycle().rules(), bench.verdict()) == (["nic_down"], "degraded")
    assert words in bench.finding().message
    assert bench.read(port(state=None, bits_per_second=None), A_MINUTE).rules() == ["nic_down"]
    assert bench.read(having(PORT)).rules() == []


@pytest.mark.parametrize(
    "reading",
    [having(), having(PORT, unlinked=[FAR_PORT.key]), having(replace(FAR_PORT, state="down"))],
    ids=["it was given to a pod", "another was never cabled", "its stand-in is down"],
)
def test_what_is_no_fault_of_the_gpus_port(bench, reading):
    assert bench.read(reading, 2 * A_MINUTE).rules() == []


def test_only_forget_excuses_a_dead_port_and_only_until_it_has_been_well(bench):
    down = port(state="down", bits_per_second=None)
    bench.read(down, A_MINUTE).node.gpus[A].clear()
    assert bench.cycle(A_MINUTE).rules() == ["nic_down"]
    bench.node.gpus[A].clear(forget=True)
    bench.restart()
    assert bench.cycle(2 * A_MINUTE).rules() == []
    assert bench.read(having(PORT)).read(down, A_MINUTE).rules() == ["nic_down"]


def test_a_cable_that_dies_during_a_reboot_is_found_once_links_have_had_time(bench):
    bench.restart(reboot=True)
    assert bench.read(having(unlinked=[PORT.key]), A_MINUTE).rules() == []
    assert bench.cycle(HOUR // 15).rules() == ["nic_down"]


def test_a_card_in_another_slot_does_not_miss_its_old_port():
    bench = Bench(2).read(having(PORT))
    bench.cards = dict(zip(bench.cards, reversed(bench.cards.values()), strict=True))
    bench.readings = dict.fromkeys(bench.cards.values(), having(adapters=()))
    bench.restart(reboot=True)
    bench.cycle(HOUR // 15)
    assert [bench.rules(slot) for slot in bench.cards] == [[], []]


@pytest.mark.parametrize(
    ("counter", "rise", "cycles", "is_storm"),
    [
        ("link_downed", 1, 2, False),
        ("link_downed", 1, 3, True),
        ("symbol_error", 1, 120, False),
        ("symbol_error", 1, 121, True),
        ("link_error_recovery", 1, 100, False),
        ("link_error_recovery", 2, 3, True),
        ("port_rcv_errors", 100, 100, False),
        ("port_rcv_errors", 600, 1, True),
        ("local_link_integrity_errors", 1, 1, True),
        ("excessive_buffer_overrun_errors", 0, 9, False),
        ("symbol_error", -200, 1, False),
    ],
)
def test_only_a_rise_past_its_limit_counts(bench, counter, rise, cycles, is_storm):
    for step in range(cycles + 1):
        bench.read(port(errors={counter: 200 + step * rise}))
    assert bench.rules() == ["nic_errors"] * is_storm


def test_drops_are_seen_though_their_counter_is_stuck_and_end_after_a_quiet_hour(bench):
    for state in ("down", "active") * 3:
        bench.read(port(state=state, errors={"link_downed": 255}))
    assert bench.finding().message == "mlx5_0 port 1 had 3 drops within an hour."
    bench.restart()
    assert bench.cycle(HOUR // 15).rules() == ["nic_errors"]
    assert bench.cycle(2).rules() == []


@pytest.mark.parametrize(
    ("lanes", "speed", "leads_to", "busy", "is_narrow"),
    [
        (16, 32e9, THE_GPU, 1, False),
        (8, 32e9, THE_GPU, 0, True),
        (16, 8e9, THE_GPU, 1, True),
        (8, 2.5e9, THE_GPU, 0, False),
        (16, 8e9, "mlx5_0", 0, True),
    ],
)
def test_a_narrow_or_slow_hop_is_named(bench, lanes, speed, leads_to, busy, is_narrow):
    hop = Hop("0000:15:01.0", "0000:16:00.0", lanes, 16, speed, 32e9, (leads_to,))
    bench.read(having(PORT, hops=(hop,), busy_ratio=busy), A_MINUTE)
    assert bench.rules() == ["narrow_link"] * is_narrow
    assert not is_narrow or f"from 0000:15:01.0 to 0000:16:00.0, above {leads_to}," in bench.finding().message
