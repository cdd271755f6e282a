"""Each check's AMD code passes on a healthy card, and names the place of a planted fault."""

import pytest

from rigs import rocm
from rigs.amd_cards import MIB
from rigs.kfd import cards, faults
from rigs.kfd.cards import GFX942, GFX1100, GFX1201, target
from rigs.kfd.reading import check, not_passed, unit_name

pytestmark = pytest.mark.rocm

MATRIX_TYPES = {
    "gfx908": {"fp16", "bf16", "fp32", "int8"},
    "gfx90a": {"fp16", "bf16", "fp32", "int8", "fp64"},
    "gfx942": {"fp16", "bf16", "fp32", "tf32", "int8", "fp8", "e5m2", "fp64"},
    "gfx950": {"fp16", "bf16", "fp32", "int8", "fp8", "e5m2", "fp64", "mxfp6", "mxe3m2", "mxfp4"},
    "gfx1030": set(),
    "gfx1100": {"fp16", "bf16", "int8"},
    "gfx1151": {"fp16", "bf16", "int8"},
    "gfx1201": {"fp16", "bf16", "int8", "fp8", "e5m2"},
}


def only_failure(machine, name):
    """See that the GPU fails twice in this check and no other, and give the check's first result."""
    code, (trial,) = check(machine, "--seed=1")
    assert (code, trial["verdict"]) == (1, "failed"), trial["message"]
    assert [set(not_passed(probe)) for probe in trial["probes"]] == [{name}, {name}]
    return not_passed(trial["probes"][0])[name]


def wrong_bits(mismatch):
    return int(mismatch["expected"], 16) ^ int(mismatch["actual"], 16)


@pytest.mark.parametrize("name", MATRIX_TYPES)
def test_a_target_passes_and_names_each_of_its_units(emulate, name):
    card = getattr(cards, name.upper())
    machine = emulate(card, release=rocm.HIP_7_2 if name == "gfx950" else rocm.HIP_6_3)
    code, (trial,) = check(machine)
    assert code == 0, trial["message"]
    (probe,) = trial["probes"]
    names = [unit_name(card, unit) for unit in machine.units()]
    assert sorted(probe["coverage"]["seen"]) == sorted(names)
    assert probe["coverage"]["expected"] == len(names)
    variants = {one["name"]: one["variants"] for one in probe["checks"]}
    assert set(variants.get("matrix", ())) == MATRIX_TYPES[name]
    assert all(machine.has_launched(f"unit_matrix_{variant}") for variant in MATRIX_TYPES[name])


@pytest.mark.parametrize(
    ("name", "card", "unit"),
    [
        pytest.param(name, card, unit, id=f"{name}-{target(card)}")
        for name, card, unit in [
            ("integer", cards.GFX908, 1),
            ("fp32", cards.GFX1030, 1),
            ("fp64", cards.GFX90A, 5),
            ("half", GFX1100, 2),
            ("convert", GFX942, 3),
            ("special", GFX1201, 4),
            ("shared_memory", GFX1201, 1),
            ("atomics", GFX942, 6),
        ]
    ],
)
def test_a_wrong_result_fails_its_check_on_its_unit(emulate, name, card, unit):
    machine = emulate(card)
    machine.plant(faults.wrong_result(f"unit_{name}", machine.units()[unit], thread=255, bit=63))
    result = only_failure(machine, name)
    assert result["bad_units"] == [unit_name(card, machine.units()[unit])]
    assert wrong_bits(result["mismatches"][0]) == 1 << 63


# The host predicts the high half of a matrix result. In the low half, units are compared with each other.
@pytest.mark.parametrize(
    ("card", "variant", "bit"),
    [
        pytest.param(card, variant, bit, id=f"{target(card)}-{variant}")
        for card, variant, bit in [
            (GFX942, "fp16", 40),
            (GFX942, "tf32", 3),
            (GFX942, "fp64", 32),
            (GFX1100, "bf16", 31),
            (GFX1100, "int8", 63),
            (GFX1201, "fp8", 0),
        ]
    ],
)
def test_a_wrong_matrix_result_names_its_unit_and_type(emulate, card, variant, bit):
    machine = emulate(card)
    unit = machine.units()[2]
    machine.plant(faults.wrong_result(f"unit_matrix_{variant}", unit, bit=bit))
    result = only_failure(machine, "matrix")
    assert result["bad_units"] == [unit_name(card, unit)]
    assert result["mismatches"][0]["detail"].startswith(variant)
    assert wrong_bits(result["mismatches"][0]) == 1 << bit


def test_a_wrong_sum_fails_the_launch_check(emulate):
    machine = emulate(GFX1100)
    machine.plant(faults.flipped_bit("launch_add", offset_bytes=16, bit=2))
    (mismatch,) = only_failure(machine, "launch")["mismatches"]
    assert (mismatch["offset_bytes"], wrong_bits(mismatch)) == (16, 1 << 2)


def test_a_lost_update_between_units_fails_the_atomics_check(emulate):
    machine = emulate(GFX1100)
    machine.plant(faults.flipped_bit("atomics_contend", offset_bytes=24, bit=0))
    result = only_failure(machine, "atomics")
    assert (result["mismatches"][0]["offset_bytes"], result["bad_units"]) == (24, [])


def test_a_stuck_bit_fails_the_memory_check_at_its_offset(emulate):
    machine = emulate(GFX1100)
    machine.plant(faults.stuck_bit(offset_bytes=9 * MIB + 8 * 1001 + 3, bit=6))
    result = only_failure(machine, "memory")
    (mismatch,) = result["mismatches"]
    assert (mismatch["offset_bytes"], wrong_bits(mismatch)) == (9 * MIB + 8 * 1001, 1 << 30)
    assert result["bad_units"] == []


def test_a_bad_bit_in_a_copy_fails_the_copy_check_at_its_offset(emulate):
    machine = emulate(GFX1100)
    # Only this check's copies are so long.
    machine.plant(faults.bad_copy(offset_bytes=700_001, bit=4))
    mismatch = only_failure(machine, "copy")["mismatches"][0]
    assert (mismatch["offset_bytes"], wrong_bits(mismatch)) == (700_001, 1 << 4)


def test_the_deep_level_finds_a_stuck_bit_that_the_quick_level_does_not_reach(emulate):
    machine = emulate(GFX1100)
    machine.leave_free(350 * MIB)
    machine.plant(faults.stuck_bit(offset_bytes=40 * MIB, bit=0))
    assert check(machine)[0] == 0
    code, (trial,) = check(machine, "--level=deep")
    assert code == 1, trial["message"]
    failed = not_passed(trial["probes"][0])
    # The sustained check writes random words there too, and sees the bit only when it writes a 0.
    assert failed.keys() - {"sustained"} == {"memory"}
    assert {wrong["offset_bytes"] for one in failed.values() for wrong in one["mismatches"]} == {40 * MIB}
