import pytest

from hip_exporter.checks.harness.units import in_order, layout_of
from hip_exporter.model.device import Properties

ALL_ONES = 2**64 - 1


@pytest.mark.parametrize(
    ("platform", "architecture", "raw_id", "name"),
    [
        ("cuda", "sm_90", 17, "sm17"),
        ("cuda", "sm_120", 300, "sm300"),
        ("cpu", "x86_64", 3, "cpu3"),
        ("hip", "gfx906", 0b111_0_0101_00000000, "se3/sh0/cu5"),
        ("hip", "gfx908", 0b110_1_0101_00110011, "se6/sh1/cu5"),
        ("hip", "gfx90a", ALL_ONES, "se7/sh1/cu15"),
        ("hip", "gfx942", 1 << 32 | 0b10_0_0101_00100001, "xcc1/se2/cu5"),
        ("hip", "gfx942", ALL_ONES, "xcc15/se3/cu15"),
        ("hip", "gfx950", 7 << 32 | 0b01_0_1000_00000000, "xcc7/se1/cu8"),
        ("hip", "gfx1030", 0b10_0_1_00_0100_11_00011111, "se2/sa1/wgp4"),
        ("hip", "gfx1030", ALL_ONES, "se3/sa1/wgp15"),
        ("hip", "gfx1100", 0b101_0_0_00_0011_01_00000000, "se5/sa0/wgp3"),
        ("hip", "gfx1151", ALL_ONES, "se7/sa1/wgp15"),
        ("hip", "gfx1201", 0x302 << 32 | 0b111_0_1_00_0010_00_00000000, "se2/sa1/wgp2"),
        ("hip", "gfx1250", 0x50301 << 32 | 0b111_0_1_00_0111_01_00000000, "xcc5/se1/sa1/wgp7"),
    ],
)
def test_names(platform, architecture, raw_id, name):
    layout = layout_of(Properties(platform, "any", architecture))
    assert layout.name(raw_id) == name
    naming_bits = [bit for bit in range(64) if layout.name(raw_id ^ 1 << bit) != name]
    assert layout.mask == sum(1 << bit for bit in naming_bits)


@pytest.mark.parametrize("architecture", ["gfx803", "gfx9420", "gfx1251", "gfx1300", ""])
def test_unknown_targets_have_no_names(architecture):
    assert layout_of(Properties("hip", "any", architecture)) is None


def test_names_sort_by_number():
    assert in_order({"sm10", "sm2", "sm1"}) == ("sm1", "sm2", "sm10")
    assert in_order({"xcc1/se0/cu2", "xcc0/se1/cu10", "xcc0/se1/cu9"})[0] == "xcc0/se1/cu9"
