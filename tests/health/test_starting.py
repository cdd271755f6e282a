"""A GPU on which no job could start is not `ok`, and one that only we cannot use is not blamed."""

import pytest

from hip_exporter.host.pci import BusGpu
from hip_exporter.model.probe import Skip
from hip_exporter.model.sample import BLOCKED_READ, MISMATCHED_LIBRARIES, NO_ANSWER, Fabric, Problem, Process
from hip_exporter.sampling.inventory import Inventory
from rigs.engine import DAY, GIB, SLOTS, WELL, A, B, Bench, reads, reliability

JOINED, WAITING = reads(fabric=Fabric("ready", "healthy")), reads(fabric=Fabric("in_progress"))
EMPTY = reads(memory_free_bytes=79 * GIB)


def refuse(bench, obstacle, times=1, slot=A):
    return bench.probe(*["could_not_test"] * times, skip=Skip("no_runtime", "Refused.", obstacle), slot=slot)


@pytest.mark.parametrize(
    ("vendor", "obstacle", "reading", "after_refusals"),
    [
        ("nvidia", "libraries", WELL, 1),
        ("nvidia", "licence", WELL, 1),
        ("nvidia", "unlisted", WELL, 1),
        ("nvidia", "no_context", EMPTY, 2),
        ("amd", "device_file", WELL, 2),
        ("amd", "unlisted", WELL, 2),
    ],
)
def test_a_refusal_that_every_job_would_meet_fails_the_gpu_until_a_probe_passes(
    vendor, obstacle, reading, after_refusals
):
    bench = Bench(2, vendor).read(reading).probe("pass")
    assert refuse(bench, obstacle, after_refusals - 1).verdict() == "ok"
    assert (refuse(bench, obstacle).rules(), bench.verdict(), bench.verdict(B)) == (
        ["cannot_start"],
        "failed",
        "ok",
    )
    bench.restart()
    assert refuse(bench.cycle(2), None).verdict() == "failed"
    assert bench.probe("pass").verdict() == "ok"


@pytest.mark.parametrize(
    ("vendor", "obstacle", "reading"),
    [
        pytest.param("nvidia", None, WELL, id="our rights, image or compiler"),
        pytest.param("nvidia", "unlisted", reads(exclusive="mig"), id="under MIG"),
        pytest.param("nvidia", "unlisted", reads(processes=None), id="a host of virtual GPUs"),
        pytest.param("nvidia", "no_context", reads(memory_free_bytes=GIB // 8), id="full"),
        pytest.param("amd", "unlisted", WELL, id="a card that our ROCm never supported"),
    ],
)
def test_a_refusal_that_may_be_ours_alone_is_no_finding(vendor, obstacle, reading):
    assert refuse(Bench(vendor=vendor).read(reading), obstacle, 5).cycle(10).verdict() == "ok"


def test_a_job_that_starts_shows_that_jobs_can():
    bench = refuse(Bench(), "libraries")
    assert "cannot_start" not in bench.read(reads(processes=(Process(7),))).rules()


def test_a_job_that_was_there_before_a_restart_does_not_show_that_one_can_start():
    bench = refuse(Bench().read(reads(processes=(Process(7),))), "libraries")
    bench.restart()
    assert bench.cycle(2).rules() == ["cannot_start"]
    assert bench.read(reads(processes=(Process(8),))).rules() == ["awaiting_proof"]


@pytest.mark.parametrize(
    ("vendor", "said", "minutes", "verdict"),
    [
        ("nvidia", BLOCKED_READ, 12, "failed"),
        ("nvidia", NO_ANSWER, 12, "failed"),
        ("nvidia", BLOCKED_READ, 9, "unknown"),
        ("nvidia", "no permission", 12, "unknown"),
        ("amd", BLOCKED_READ, 12, "unknown"),  # a sensor's firmware can hang alone
    ],
)
def test_a_driver_that_goes_on_blocking_starts_no_job(vendor, said, minutes, verdict):
    bench = Bench(vendor=vendor)
    bench.problems["card-0"] = (Problem("timeout", said),)
    assert bench.read(None, 4 * minutes).verdict() == verdict
    bench.restart()
    assert bench.cycle(2).verdict() == verdict
    bench.problems.clear()
    assert bench.read(WELL).rules() == ["awaiting_proof"] * (verdict == "failed")


@pytest.mark.parametrize("field", ["is_prohibited", "awaits_attestation"])
def test_a_reading_can_show_that_no_job_could_start(field):
    bench = Bench().read(reads(**{field: True}))
    assert (bench.rules(), bench.verdict()) == (["cannot_start"], "failed")
    assert bench.read(WELL).probe("pass").verdict() == "ok"


@pytest.mark.parametrize(("cure", "verdict"), [(MISMATCHED_LIBRARIES, "failed"), ("restart it", "unknown")])
def test_a_sampler_that_meets_the_hosts_mismatch_needs_no_probe(cure, verdict):
    bench = Bench()
    bench.problems["card-0"] = (Problem("driver", f"NVML cannot start: {cure}"),)
    assert bench.read(None).verdict() == verdict


@pytest.mark.parametrize(
    ("model", "reading", "rule"),
    [
        ("NVIDIA A100-SXM4-80GB", WELL, "fabric_down"),
        ("NVIDIA H100 80GB HBM3", WAITING, "fabric_down"),
        ("NVIDIA H100 PCIe", WELL, "cannot_start"),
        ("NVIDIA H100 80GB HBM3", reads(awaits_attestation=True), "cannot_start"),
    ],
)
def test_error_802_sends_to_the_fabric_manager_only_where_there_may_be_one(model, reading, rule):
    bench = Bench()
    bench.identities["card-0"] = {"model": model}
    assert refuse(bench.read(reading), "not_ready").rules() == [rule]
    assert ("conf-compute" in bench.finding().message) == (rule == "cannot_start")


@pytest.mark.parametrize(
    ("joined", "unprobed", "refused"),
    [(0, "failed", "failed"), (1, "ok", "ok"), (2, "ok", "ok"), (3, "degraded", "failed")],
)
def test_gpus_that_wait_beside_one_in_the_fabric_are_idle_unless_only_one_waits(joined, unprobed, refused):
    bench = Bench(4)
    bench.readings = {f"card-{number}": JOINED if number >= 4 - joined else WAITING for number in range(4)}
    assert bench.cycle(10).verdict() == unprobed
    assert refuse(bench, "not_ready").verdict() == refused
    assert {bench.verdict(slot) for slot in SLOTS[4 - joined :]} <= {"ok"}


@pytest.mark.endurance
@pytest.mark.parametrize("joined", [0, 3])
@pytest.mark.parametrize(
    ("cycles", "reboot", "is_known"), [(20, False, True), (1, False, False), (20, True, False)]
)
def test_a_fabric_that_was_seen_to_be_shared_may_have_any_number_idle(joined, cycles, reboot, is_known):
    def use(count):
        bench.readings = {f"card-{n}": JOINED if n >= 4 - count else WAITING for n in range(4)}
        return bench

    bench = Bench(4)
    use(1).cycle(cycles).restart(reboot=reboot)
    assert (refuse(use(joined).cycle(60), "not_ready").verdict() == "ok") == is_known


@pytest.mark.parametrize("action", ["drain_p2p", "recover_imex_domain"])
def test_an_action_that_the_driver_takes_back_by_itself_is_no_fault_and_ends_a_need_for_a_reset(action):
    bench = Bench()
    for _ in range(3):
        bench.read(reliability(recovery_action=action), 3).read(WELL)
    assert (bench.verdict(), bench.history()) == ("ok", [])
    assert bench.read(reliability(recovery_action="reset")).verdict() == "failed"
    assert bench.read(reliability(recovery_action=action)).prove().verdict() == "ok"


@pytest.mark.parametrize(
    ("kind", "others", "has_worked", "is_ignored"),
    [
        ("declined", 1, False, True),
        ("off_bus", 1, False, False),
        ("declined", 0, False, False),
        ("declined", 1, True, False),
    ],
)
def test_a_spare_card_that_the_driver_declines_by_design_is_not_ours(kind, others, has_worked, is_ignored):
    bench = Bench(others + has_worked)
    slot = SLOTS[others]
    bench.cards[slot] = f"card-{others}"
    bench.unbound.add(slot)
    bench.cycle().kernel_says(kind, slot=slot)
    assert (slot not in bench.node.gpus) == is_ignored
    bench.cycle(50)
    assert (bench.node.expected, bench.node.findings) == (others + (not is_ignored), ())
    assert is_ignored or bench.verdict(slot) == "failed"


@pytest.mark.parametrize(("is_between", "verdict"), [(True, "unknown"), (False, "failed")])
def test_a_moment_between_two_drivers_is_no_fault(is_between, verdict):
    bench = Bench(2)
    on_bus = {A: BusGpu(A, "nvidia", "nvidia"), B: BusGpu(B, "nvidia", None, is_between_drivers=is_between)}
    bench.node.take_inventory(Inventory(on_bus, {A: "nvidia"}, uptime_seconds=DAY))
    bench.node.judge(bench.settings)
    assert bench.verdict(B) == verdict
