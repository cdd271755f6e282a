"""Readings that belong to a hive, a host or an operator, and so must not be held against a card."""

from dataclasses import replace

import pytest

from hip_exporter.model.sample import Link, Links
from rigs.amd_cards import GIB, MI300X, RADEON, VIRTUAL_FUNCTION, instinct_metrics, packed_metrics
from rigs.amd_sampling import Sampler
from rigs.amd_tree import AmdTree


def tree_of(tmp_path, card, count=1, **files):
    return AmdTree(tmp_path / "sys", [replace(card, files=card.files | files)] * count)


def test_a_hives_events_are_marked_as_shared_and_its_counts_are_each_cards_own(tmp_path):
    tree = tree_of(tmp_path, MI300X, 3)
    tree.join_hive(tree.gpus[:2])
    tree.gpus[1].report_uncorrectable()
    samples = Sampler(tree).cycle()
    assert [one.identity.hive for one in samples] == ["4242", "4242", None]
    seen = [
        (state.events["fatal"], state.events_are_shared, state.uncorrected["umc"])
        for state in (one.reading.reliability for one in samples)
    ]
    assert seen == [(1, True, 0), (1, True, 1), (0, False, 0)]


@pytest.mark.parametrize(("newer_code", "in_hive", "counted"), [(0, 0, True), (1, 1, True), (1, 0, False)])
def test_events_are_absent_where_the_driver_does_not_feed_their_file(tmp_path, newer_code, in_hive, counted):
    tree = tree_of(
        tmp_path, MI300X, **{"ras/version": "table version: 0x30000" + "\nras version: 1.0.0" * newer_code}
    )
    if in_hive:
        tree.join_hive()
    assert bool(Sampler(tree).one().reading.reliability.events) == counted


@pytest.mark.parametrize(
    ("card", "links", "states"),
    [
        (VIRTUAL_FUNCTION, [0] * 8, {}),
        (VIRTUAL_FUNCTION, [None] + [0] * 7, {}),
        (MI300X, [0] * 8, {}),
        (MI300X, [2] * 8, {}),
        (MI300X, [None] + [0] * 7, {}),
        (MI300X, [None, 0] + [1] * 6, {"up": 6, "down": 1}),
    ],
)
def test_links_that_a_guest_cannot_see_or_a_lone_card_lacks_are_not_down(tmp_path, card, links, states):
    found = Sampler(tree_of(tmp_path, card, gpu_metrics=instinct_metrics(links=links))).one().reading.links
    assert (found.states, len(found.each)) == (states, sum(states.values()))


def test_seven_dead_links_are_down_in_a_hive(tmp_path):
    tree = tree_of(tmp_path, MI300X, 2, gpu_metrics=instinct_metrics(links=[None] + [0] * 7))
    tree.join_hive()
    assert Sampler(tree).cycle()[0].reading.links.states == {"up": 0, "down": 7}


def test_a_link_names_the_card_at_its_far_end_in_its_own_hive(tmp_path):
    tree = tree_of(tmp_path, MI300X, 5)
    tree.join_hive(tree.gpus[:3])
    tree.join_hive(tree.gpus[3:], hive_id=7)
    ends = [[link.far_end for link in one.reading.links.each[:2]] for one in Sampler(tree).cycle()]
    assert (ends[1], ends[3]) == ([tree.addresses[0], tree.addresses[2]], [tree.addresses[4], None])


def test_each_link_has_its_traffic_on_request(tmp_path):
    tree = tree_of(
        tmp_path, MI300X, gpu_metrics=instinct_metrics(links=[None, 1, 0] + [None] * 5, link_kib=2)
    )
    assert Sampler(tree).one().reading.links.each == (Link(1, "up"), Link(2, "down"))
    traffic = {"receive": 2048, "transmit": 2048}
    assert [link.traffic_bytes for link in Sampler(tree, per_link=True).one().reading.links.each] == [
        traffic
    ] * 2
    tree.gpus[0].write(
        "gpu_metrics", packed_metrics((1, 5), 360, {176: ("16Q", *[0, 2, 0, 0, 0, 0, 0, 0] * 2)})
    )
    links = Sampler(tree, per_link=True).one().reading.links
    assert links == Links({}, traffic, each=(Link(1, traffic_bytes=traffic),), itemized=True)


@pytest.mark.parametrize(
    ("port", "widest"),
    [({}, 16), ({"max_link_width": ""}, None), ({"vendor": "0x1b36"}, None), ({"max_link_width": 1}, None)],
)
def test_a_slot_that_is_hidden_or_emulated_makes_no_link_narrow(tmp_path, port, widest):
    tree = tree_of(tmp_path, replace(MI300X, on_board_switch=False), current_link_width=8)
    for name, text in port.items():
        tree.gpus[0].write(f"slot/{name}", text)
    link = Sampler(tree).one().reading.pcie
    assert (link.lanes, link.max_lanes) == (8, widest)


def test_a_virtual_functions_link_and_memory_are_its_hosts(tmp_path):
    tree = tree_of(tmp_path, VIRTUAL_FUNCTION, current_link_width=8, mem_info_vram_used=9 * GIB)
    now = Sampler(tree).one().reading
    assert (now.pcie.max_lanes, now.pcie.max_transfers_per_second, now.memory_unowned_bytes) == (None,) * 3


@pytest.mark.parametrize(("card", "expected"), [(MI300X, True), (RADEON, False), (VIRTUAL_FUNCTION, False)])
def test_ecc_is_expected_only_of_a_whole_instinct(tmp_path, card, expected):
    state = (
        Sampler(tree_of(tmp_path, card, **{"ras/features": "feature mask: 0x0"})).one().reading.reliability
    )
    assert (state.ecc_enabled, state.ecc_expected) == (False, expected)


@pytest.mark.parametrize(("mask", "enabled"), [("0x8f", True), ("0x8e", False), ("0xe", None), ("0xa", None)])
def test_ecc_is_unknown_where_the_driver_leaves_memory_to_the_host(tmp_path, mask, enabled):
    sample = Sampler(tree_of(tmp_path, MI300X, **{"ras/features": f"feature mask: {mask}"})).one()
    assert (sample.reading.reliability.ecc_enabled, sample.problems) == (enabled, ())


def test_ecc_is_not_expected_of_an_mi300a(tmp_path):
    tree = tree_of(tmp_path, MI300X, device="0x74a0", **{"ras/features": "feature mask: 0x8e"})
    assert not Sampler(tree).one().reading.reliability.ecc_expected


@pytest.mark.parametrize(("level", "pinned"), [("auto", False), ("low", True), ("perf_determinism", True)])
def test_clocks_that_an_operator_set_are_marked(tmp_path, level, pinned):
    tree = tree_of(tmp_path, MI300X, gpu_busy_percent=99, power_dpm_force_performance_level=level)
    assert Sampler(tree).one().reading.clocks_pinned == pinned


def test_sensors_that_were_left_unasked_are_marked(tmp_path):
    sampler = Sampler(
        tree_of(tmp_path, RADEON, **{"power/control": "auto", "power/autosuspend_delay_ms": 60_000})
    )
    readings = [sampler.one().reading for _ in range(2)]
    assert [(one.sensors_skipped, one.power_watts) for one in readings] == [(False, 31), (True, None)]
