"""Odd or truncated input gives an absent field, never a crash or a wrong number."""

import contextlib
import re
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hip_exporter.vendors.amd import parsers
from hip_exporter.vendors.amd.gpu_metrics import parse_table
from hip_exporter.vendors.amd.metrics_decoder import UnknownVersionError, decode
from hip_exporter.vendors.amd.metrics_layouts import LAYOUTS, TAG_IDS
from rigs import amd_cards
from rigs.amd_cards import packed_metrics, tagged_metrics

counts = st.integers(0, 2**63 - 1)
WELL_FORMED = {
    parsers.count: counts.map(lambda n: (f"{n}\n", n)),
    parsers.percent: st.integers(0, 100).map(lambda n: (f"{n}\n", n)),
    parsers.hexadecimal: counts.map(lambda n: (f"{n:016x}\n", n)),
    parsers.transfers_per_second: st.sampled_from([2.5, 8, 64]).map(
        lambda n: (f"{n:.1f} GT/s PCIe\n", n * 1e9)
    ),
    parsers.aer_total: counts.map(lambda n: (f"RxErr 1\nTOTAL_ERR_COR {n}\n", n)),
    parsers.vram_has_ecc: st.integers(0xF, 2**20).map(lambda n: (f"feature mask: {n:#x}\n", n % 2 == 1)),
    parsers.ras_counts: st.tuples(counts, counts, counts).map(lambda n: (amd_cards.ras_counts(*n) + "\n", n)),
    parsers.ras_events: counts.map(
        lambda n: (
            amd_cards.ras_events(n) + "\n",
            {"fatal": n, "poison_creation": 0, "poison_consumption": 0},
        )
    ),
    parsers.bad_pages: st.text("RPF", min_size=1).map(
        lambda s: (
            amd_cards.bad_pages(s),
            dict(zip(("retired", "pending", "failed"), map(s.count, "RPF"), strict=True)),
        )
    ),
    parsers.top_clock_hertz: st.integers(501, 9999).map(
        lambda n: (f"S: 19Mhz *\n0: {n}Mhz\n1: 500Mhz \n", n * 1e6)
    ),
    parsers.link_level_lanes: st.integers(1, 16).map(lambda n: (f"0: 2.5GT/s, x{n} 81Mhz *\n", {n})),
    parsers.node_properties: counts.map(lambda n: (f"simd_count {n}\n", {b"simd_count": n})),
}
WHOLE_ENDINGS = {
    parsers.hexadecimal: r"",
    parsers.vram_has_ecc: r"0x.",
    parsers.transfers_per_second: r"(GT/s|PCIe) ?\Z",
    parsers.bad_pages: r"[RPF]\n?\Z",
    parsers.top_clock_hertz: r"Mhz[ *\n]*\Z",
    parsers.link_level_lanes: r"x\d",
}
each_parser = pytest.mark.parametrize("parse", WELL_FORMED, ids=lambda parse: parse.__name__)
each_layout = pytest.mark.parametrize("version", LAYOUTS, ids=str)


def assert_plausible(table):
    ratios = [table.video_busy_ratio(), table.ratio("average_gfx_activity"), table.partition_busy_ratio(0, 2)]
    assert all(ratio is None or 0 <= ratio <= 1 for ratio in ratios)
    celsius = {**table.sensors().temperatures_celsius, **table.hbm_celsius()}
    assert all(0 < value <= 250 for value in celsius.values())
    amounts = [table.energy_joules(True) or 0, *table.throttled_seconds().values()]
    assert all(amount >= 0 for amount in amounts)
    assert set(table.throttled().values()) <= {True, False}


@each_parser
@given(data=st.data())
def test_text_is_read_however_it_ends(parse, data):
    text, value = data.draw(WELL_FORMED[parse])
    ending = data.draw(st.sampled_from(["\n", "", "\r\n", "\n\n", " \n"]))
    assert parse((text.rstrip() + ending).encode()) == value


@pytest.mark.endurance
@each_parser
@given(data=st.data())
def test_text_that_is_cut_is_refused_unless_it_is_a_whole_file_too(parse, data):
    """That takes a cut within or after a value: one within a name, a unit or a line's middle is seen."""
    text, _ = data.draw(WELL_FORMED[parse])
    cut = text[: data.draw(st.integers(1, len(text) - 1))]
    if not re.search(WHOLE_ENDINGS.get(parse, r"\d\n?\Z"), cut):
        with contextlib.suppress(ValueError):
            assert not parse(cut.encode())


@pytest.mark.endurance
@each_parser
@given(data=st.data(), noise=st.binary(max_size=4))
def test_noise_in_text_raises_nothing_but_value_error(parse, data, noise):
    text = data.draw(WELL_FORMED[parse])[0].encode()
    at = data.draw(st.integers(0, len(text)))
    with contextlib.suppress(ValueError):
        value = parse(text[:at] + noise + text[at:])
        assert not isinstance(value, int | float) or value >= 0


@pytest.mark.parametrize(
    "text", [b"1_0\n", b"+5\n", b" 5\n", b"5 5\n", b"5\n5\n", b"1e1\n", b"101\n", b"-1\n"]
)
def test_what_python_would_take_for_a_number_is_not_a_percentage(text):
    with pytest.raises(ValueError):  # noqa: PT011
        parsers.percent(text)


@each_layout
def test_a_table_of_all_ones_has_no_fields_and_no_shorter_one_is_read(version):
    blob = packed_metrics(version, LAYOUTS[version].size, {})
    fields = decode(blob)
    assert all((fields.value(name), fields.instances(name)) == (None, {}) for name in LAYOUTS[version].fields)
    for length in range(1, len(blob)):
        with pytest.raises(ValueError):  # noqa: PT011
            decode(blob[:length])


@given(version=st.sampled_from(list(LAYOUTS)), random=st.randoms(use_true_random=True))
def test_any_table_gives_plausible_values(version, random):
    size = LAYOUTS[version].size
    body = bytes(random.choices([0, 0, 1, 50, 200, 255, 255], k=size - 4))
    assert_plausible(parse_table(struct.pack("<HBB", size, *version) + body))


attributes = st.lists(
    st.tuples(
        st.integers(0, 60), st.sampled_from("BHIQ"), st.lists(st.integers(0, 254), min_size=1, max_size=8)
    ),
    unique_by=lambda attribute: attribute[0],
)


@given(attributes)
def test_tags_are_read_in_any_order_and_width_and_unknown_ones_are_skipped(attributes):
    expected = {
        TAG_IDS[field]: dict(enumerate(values)) for field, _, values in attributes if field in TAG_IDS
    }
    fields = decode(tagged_metrics(*attributes))
    assert {name: found for name in TAG_IDS.values() if (found := fields.instances(name))} == expected


@given(attributes, st.data())
def test_a_damaged_tagged_table_is_refused_or_plausible(attributes, data):
    blob = bytearray(tagged_metrics(*attributes))
    with pytest.raises(ValueError):  # noqa: PT011
        decode(bytes(blob[: data.draw(st.integers(1, len(blob) - 1))]))
    blob[data.draw(st.integers(0, len(blob) - 1))] = data.draw(st.integers(0, 255))
    with contextlib.suppress(ValueError, UnknownVersionError):
        assert_plausible(parse_table(bytes(blob)))


def test_all_ones_are_judged_at_the_fields_own_width():
    blob = tagged_metrics(
        (3, "H", [255]), (4, "H", [0xFFFF]), (7, "Q", [0xFFFF_FFFF]), (48, "H", [0xFFFF, 60])
    )
    table = parse_table(blob)
    assert (table.sensors().power_watts, table.ratio("average_gfx_activity")) == (255, None)
    assert (table.value("energy_accumulator"), table.hbm_celsius()) == (0xFFFF_FFFF, {"hbm1": 60})


def test_the_tagged_table_lists_load_by_die():
    table = parse_table(tagged_metrics((40, "I", [0, 0, 0, 100, 50, 50, 50, 50]), (42, "H", [3, 70])))
    assert [table.partition_busy_ratio(index, 4) for index in (0, 1)] == [0.25, 0.5]
    assert table.video_busy_ratio() == 0.7


@pytest.mark.parametrize(
    ("is_mi200", "counts", "joules"), [(True, 1 << 40, 1 << 24), (True, 0, None), (False, 9, None)]
)
def test_energy_is_given_only_where_it_does_not_wrap(is_mi200, counts, joules):
    assert parse_table(packed_metrics((1, 3), 120, {24: ("Q", counts)})).energy_joules(is_mi200) == joules


@pytest.mark.parametrize(
    ("bit", "hotspot", "causes"),
    [
        (0, 50, {"power"}),
        (16, 50, {"current"}),
        (47, 50, {"external"}),
        (36, 50, set()),
        (36, 108, {"thermal"}),
    ],
)
def test_throttling_by_cause(bit, hotspot, causes):
    table = parse_table(packed_metrics((1, 3), 120, {6: ("H", hotspot), 112: ("Q", 1 << bit)}))
    assert {cause for cause, active in table.throttled().items() if active} == causes
