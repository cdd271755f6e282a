"""What a driver says of a GPU, of its fabric and of itself."""

import pytest

from hip_exporter.health.counters import Xids
from hip_exporter.model.device import Partition
from hip_exporter.model.probe import CheckResult, Skip
from hip_exporter.model.sample import Fabric, KernelEvent, Problem, Process, Reading
from rigs.engine import HOUR, WELL, A, B, Bench, links, reads, reliability

NOT_READY = Skip("no_runtime", "Error 802.", "not_ready")


@pytest.mark.parametrize(
    ("kind", "code", "text", "is_fault"),
    [
        *(("xid", code, "", True) for code in (48, 62, 74, 79, 95, 119, 120)),
        *(("xid", code, "", False) for code in (13, 31, 43, 45, 63, 94, 154, 9999)),
        ("xid", 149, "NETIR_LINK_EVT Fatal", True),
        ("xid", 149, "NETIR_LINK_EVT Nonfatal", False),
        *((kind, None, "", True) for kind in ("reset_failed", "off_bus", "bad_page_limit")),
        *((kind, None, "", False) for kind in ("reset", "page_fault", "ring_timeout", "unknown")),
    ],
)
def test_only_the_gpus_own_fault_fails_it_and_not_its_neighbour(kind, code, text, is_fault):
    bench = Bench(2).kernel_says(kind, code, text).cycle(3)
    assert (bench.rules(), bench.rules(B)) == (["driver_fault"] * is_fault, [])
    assert bench.verdict() == ("failed" if is_fault else "ok")


def test_nvmls_own_xid_fails_the_gpu_with_the_catalogues_advice():
    message = Bench().read(reads(new_xids={119: 1})).read(WELL).finding().message
    assert message.startswith("Xid 119: ")
    assert "reset" in message


@pytest.mark.parametrize(("text", "verdict"), [("Fatal, Link 3", "failed"), ("Non-fatal, Link 3", "ok")])
def test_a_fatal_sxid_is_every_gpus_matter(text, verdict):
    bench = Bench(2).kernel_says("sxid", 20034, text, slot="0000:c3:00.0")
    assert (bench.verdict(A), bench.verdict(B)) == (verdict, verdict)
    assert bench.node.sxids.shown(15, bench.clock.now + 61) == {("0000:c3:00.0", 20034): 1}


def test_a_failed_start_up_lasts_until_the_gpu_gives_a_reading():
    bench = Bench().read(None).kernel_says("init_failed")
    bench.restart()
    assert bench.cycle().verdict() == "failed"
    assert bench.read(WELL).prove().verdict() == "ok"


@pytest.mark.parametrize(
    ("told", "count"),
    [
        ("nvml log", 1),
        ("log nvml", 1),
        ("log log nvml nvml", 2),
        ("nvml nvml log", 2),
        ("log nvml nvml log log", 3),
        ("log wait nvml", 2),
    ],
)
def test_an_xid_is_counted_once_whoever_tells_of_it(told, count):
    xids, now = Xids(), 0
    for teller in told.split():
        if teller == "wait":
            now += HOUR
        else:
            xids.add(31, 1, teller, now)
    assert xids.counts.shown(15, now + HOUR) == {31: count}


def test_a_rare_xid_is_born_at_0_and_a_seeded_one_rises_at_once():
    bench = Bench().read(reads(new_xids={31: 0})).kernel_says("xid", 31).kernel_says("xid", 32)
    assert (bench.status().xids, bench.status().last_xid) == ({31: 1, 32: 0}, 32)
    assert bench.cycle(4).status().xids == {31: 1, 32: 1}


def test_one_cards_error_does_not_fail_its_hive():
    bench = Bench(2, vendor="amd")
    for count in (0, 1):
        hive = {"events": {"fatal": count}, "events_are_shared": True}
        bench.readings = {
            "card-0": reliability(uncorrected={"umc": count}, **hive),
            "card-1": reliability(**hive),
        }
        bench.cycle()
    assert (bench.rules(A), bench.rules(B)) == (["uncorrectable_error"], [])


@pytest.mark.parametrize(
    ("fabric", "cycles", "verdict"),
    [
        (Fabric("ready", "unhealthy"), 1, "failed"),
        (Fabric("failed"), 1, "failed"),
        (Fabric("in_progress"), 2, "ok"),
        (Fabric("in_progress"), 6, "failed"),
        (Fabric("ready", "limited"), 6, "degraded"),
    ],
)
def test_the_fabric_by_nvmls_word(fabric, cycles, verdict):
    bench = Bench().read(reads(fabric=fabric), cycles)
    assert bench.verdict() == verdict
    assert bench.read(reads(fabric=Fabric("ready", "healthy"))).probe("pass").verdict() == "ok"


def test_error_802_fails_the_gpu_until_cuda_starts_but_not_just_after_a_boot():
    bench = Bench()
    bench.restart(reboot=True)
    bench.read(reads(links=links("inactive", "inactive")), 10).probe("could_not_test", skip=NOT_READY)
    assert (bench.rules(), bench.verdict()) == (["fabric_down"], "unknown")
    bench.read(WELL).restart()
    assert bench.cycle(seconds=HOUR).probe("could_not_test").verdict() == "failed"
    assert bench.probe("pass", checks=(CheckResult("launch", "pass"),)).verdict() == "ok"


@pytest.mark.parametrize(("load", "verdict"), [(2, "unknown"), (1, "failed"), (None, "failed")])
def test_the_fabric_has_its_grace_after_a_driver_was_loaded_while_the_daemon_was_stopped(load, verdict):
    bench = Bench()
    bench.inventory = {"driver_load_ids": {"nvidia": 1}}
    bench.cycle().inventory = {"driver_load_ids": {"nvidia": load}}
    bench.restart()
    assert bench.read(reads(fabric=Fabric("failed"))).verdict() == verdict
    bench.restart()
    assert bench.cycle(seconds=800).verdict() == verdict
    bench.restart()
    assert bench.cycle(seconds=100).verdict() == "failed"


def test_a_job_that_starts_shows_that_cuda_does_but_an_older_one_does_not():
    bench = Bench().read(reads(processes=(Process(7),))).probe("could_not_test", skip=NOT_READY)
    assert bench.cycle().rules() == ["fabric_down"]
    assert not bench.read(reads(processes=(Process(8),))).prove().rules()


def test_an_old_event_explains_a_silent_gpu_only_until_it_answers():
    bench = Bench().read(None)
    bench.restart()
    bench.cycle().node.gpus[A].explain_silence(KernelEvent(A, "xid", 119, 0, ""))
    assert (bench.cycle().verdict(), bench.read(WELL).prove().verdict()) == ("failed", "ok")


@pytest.mark.parametrize(("reboot", "verdict"), [(False, "failed"), (True, "unknown")])
def test_a_fault_in_a_record_that_is_read_late_stands_only_within_its_boot(reboot, verdict):
    stored, bench = Bench().kernel_says("xid", 79).node.record(None), Bench()
    bench.restart(reboot=reboot)
    bench.cycle().node.absorb(stored)
    assert bench.cycle().verdict() == verdict


def test_two_daemons_that_read_one_log_count_each_event_once_and_a_clear_holds():
    old, new = Bench(), Bench()
    new.clock.offset += 15  # they agree on a line's time by the kernel's clock, and by no other
    for bench in (old, new):
        bench.kernel_says("reset").kernel_says("reset").kernel_says("reset_failed")
    old.cycle(2).node.gpus[A].clear()
    new.cycle(2).node.absorb(old.node.record(None))
    assert (new.cycle().rules(), len(new.node.gpus[A].card.kernel_log)) == (["awaiting_proof"], 3)


def test_leaving_a_gpu_out_for_a_while_mends_nothing():
    bench = Bench().kernel_says("xid", 74)
    card, bench.inventory = bench.cards.pop(A), {"ignored": frozenset({A})}
    bench.cycle().cards[A], bench.inventory = card, {}
    assert bench.cycle().rules() == ["driver_fault"]


def after_a_boot(bench):
    bench.restart(reboot=True)


@pytest.mark.parametrize("begin", [after_a_boot, pytest.param(lambda bench: None, id="an upgrade")])
def test_a_driver_that_is_not_there_yet_has_a_grace_that_no_restart_renews(begin):
    bench = Bench(2)
    bench.unbound = {A, B}
    begin(bench)
    assert (bench.cycle().cycle(seconds=800).rules(), bench.verdict()) == (["telemetry_lost"], "unknown")
    bench.restart()
    assert (bench.cycle(seconds=110).rules(), bench.verdict()) == (["driver_not_bound"], "failed")


@pytest.mark.parametrize(
    ("changing", "verdict"), [(frozenset(), "failed"), (frozenset({"nvidia"}), "unknown")]
)
def test_one_unbound_card_beside_bound_ones_fails_unless_the_module_is_still_loading(changing, verdict):
    bench = Bench(2)
    bench.unbound, bench.inventory = {A}, {"changing_drivers": changing}
    bench.restart(reboot=True)
    assert bench.cycle().verdict() == verdict


FAILED_FIELD = (Problem("field", "a call failed"),)


@pytest.mark.parametrize("sick", [Fabric("in_progress"), Fabric("failed"), Fabric("ready", "limited")])
@pytest.mark.parametrize(
    ("reading", "problems", "has_ended"),
    [
        pytest.param(WELL, (), True, id="no fabric"),
        pytest.param(reads(exclusive="mig"), FAILED_FIELD, True, id="MIG"),
        pytest.param(WELL, FAILED_FIELD, False, id="a failed read"),
        pytest.param(Reading(suspended=True), (), False, id="asleep"),
        pytest.param(None, (), False, id="no reading"),
    ],
)
def test_a_gpu_that_has_no_fabric_any_more_has_no_fault_in_it(sick, reading, problems, has_ended):
    bench = Bench().read(reads(fabric=sick), 6)
    rule = bench.finding().rule
    bench.problems["card-0"] = problems
    assert (rule not in bench.read(reading).rules()) == has_ended


def test_error_802_ends_when_mig_is_turned_on_but_stands_if_an_instance_meets_it():
    bench = Bench().probe("could_not_test", skip=NOT_READY)
    bench.identities["card-0"] = {"partitions": (Partition(0),)}
    bench.restart()
    assert bench.read(reads(exclusive="mig")).verdict() == "ok"
    bench.probe("could_not_test", skip=NOT_READY, partition=0).restart()
    assert bench.cycle(2).rules() == ["fabric_down"]


@pytest.mark.parametrize(("is_asked_for", "rules"), [(False, ["recurring"]), (True, [])])
def test_resets_that_an_operator_asks_for_are_counted_but_are_no_fault(is_asked_for, rules):
    bench = Bench(vendor="amd")
    for _ in range(3):
        bench.kernel_says("reset", is_asked_for=is_asked_for).cycle(4)
    assert (bench.rules(), bench.status().driver_events["reset"]) == (rules, 3)


def test_a_failed_resume_stands_though_the_driver_still_gives_readings():
    bench = Bench(vendor="amd")
    bench.kernel_says("init_failed", text=f"amdgpu {A}: amdgpu: amdgpu_device_ip_resume failed (-110).")
    assert (bench.cycle(3).rules(), bench.status().driver_events["init_failed"]) == (["driver_fault"], 1)
    bench.restart(reboot=True)
    assert bench.cycle().prove().verdict() == "ok"
