"""The sensitivity benchmark spoils data in PTX, and leaves addresses and loop counts alone."""

import random

import pytest

from rigs import tools

KERNEL = """.visible .entry sample(.param .u64 at)
{
    .reg .pred %p<2>;
    .reg .b32 %r<6>;
    .reg .b64 %rd<4>;
    ld.param.u64 %rd1, [at];
    mov.u32 %r1, 0;
    mov.u32 %r2, %r1;
$loop:
    xor.b32 %r1, %r1, 77;
    add.s32 %r2, %r2, 1;
    shl.b32 %r3, %r2, 2;
    cvt.u64.u32 %rd2, %r3;
    add.s64 %rd3, %rd1, %rd2;
    st.global.u32 [%rd3], %r1;
    setp.lt.u32 %p1, %r2, 9;
    @%p1 bra $loop;
    ret;
}
"""


@pytest.fixture(autouse=True)
def _benchmarks(monkeypatch):
    monkeypatch.syspath_prepend(tools.REPOSITORY / "benchmarks")


@pytest.mark.parametrize(
    ("opcode", "spoiled"),
    [
        ("xor.b32", "%r1"),
        ("st.global.u32", "%copy"),
        ("add.s32", None),
        ("shl.b32", None),
        ("add.s64", None),
        ("setp.lt.u32", None),
    ],
)
def test_only_data_is_spoiled(opcode, spoiled):
    from planting.ptx import Kernel

    planted = Kernel(KERNEL).planted(opcode, watch_operand=False)
    assert f"@%struck xor.b32 {spoiled}, {spoiled}, 1;" in planted if spoiled else planted is None


def test_each_trigger_strikes_its_share_of_random_floats():
    from planting import defects

    chance, samples = random.Random(1), 1 << 15
    kind = next(kind for kind in defects.KINDS if kind.name == "fp32 add")
    triggers = defects.triggers_of(kind, chance)
    values = [[chance.getrandbits(32) for _ in range(3)] for _ in range(samples)]
    for name, share in {"Always": 1, "Subnormal": 1 / 256, "Huge": 31 / 256, "1 in 2^8": 1 / 256}.items():
        mask, scale, a_scale, b_scale, offset, limit, _ = triggers[name]
        mixes = ((watched & mask) * scale + a * a_scale + b * b_scale + offset for watched, a, b in values)
        assert sum(mix % 2**32 < limit for mix in mixes) / samples == pytest.approx(share, rel=0.25), name


@pytest.mark.parametrize(
    ("kind", "name", "struck", "spared"),
    [
        ("fp32 add", "An operand is -1", (0xBF80_0000, 5), (0x3F80_0000, 5)),
        ("fp32 add", "Equal operands", (77, 77), (77, 78)),
        ("fp32 to fp16", "An operand is a tie", (0x4055_B000, 0), (0x4055_A000, 0)),
        ("fp16 FMA", "The second is 1", (0, 0x3C00_3C00), (0x3C00_3C00, 0)),
        ("fp64 add", "A long carry", (0x3FBF_FFFF, 0), (0x3FBF_FFFE, 0)),
    ],
)
def test_a_value_trigger_strikes_only_its_value(kind, name, struck, spared):
    from planting import defects

    trigger = defects.value_triggers(next(each for each in defects.KINDS if each.name == kind))[name]
    mixes = [
        (a * trigger.a_scale + b * trigger.b_scale + trigger.offset) % 2**32 for a, b in (struck, spared)
    ]
    assert [mix < trigger.limit for mix in mixes] == [True, False]
