"""What the daemon makes of a fault that repeats, one that does not, and one that may be its own."""

import pytest

from rigs.kfd import faults
from rigs.kfd.cards import GFX942
from rigs.kfd.reading import counted, probed, skipped, status_of, unit_name

pytestmark = pytest.mark.rocm

OFTEN = "--probe.interval=1s"


def test_a_repeated_wrong_answer_outlasts_a_restart_and_a_pass(emulate):
    machine = emulate(GFX942)
    (address,), unit = machine.addresses, machine.units()[6]
    machine.plant(faults.wrong_result("unit_fp64", unit))
    with machine.daemon() as daemon:
        assert probed(daemon, address, runs=2).verdict(address) == "failed"
        evidence = status_of(daemon, address)["evidence"][0]
    assert evidence["first"]["seed"] == evidence["repeat"]["seed"]
    assert len({pid for pid, _ in machine.launches()}) == 2

    _, *replay = evidence["replay_command"].split()
    replayed = machine.run(*replay)
    assert replayed.returncode == 1
    (wrong,) = (check for check in evidence["first"]["checks"] if check["mismatches"])
    assert wrong["mismatches"][0]["actual"] in replayed.stdout

    machine.mend()
    with machine.daemon() as daemon:
        metrics = probed(daemon, address)
        assert metrics.value("hip_check_success", check="fp64") == 1
        assert (metrics.verdict(address), metrics.findings(address)) == ("failed", {"wrong_answer"})
        assert status_of(daemon, address)["findings"][0]["units"] == [unit_name(GFX942, unit)]
        assert daemon.run("clear", address).returncode == 0
        daemon.wait_for(lambda one: one.verdict(address) == "ok")


def test_a_wrong_answer_that_does_not_repeat_is_degraded(emulate):
    machine = emulate(GFX942)
    (address,), unit = machine.addresses, machine.units()[1]
    machine.plant(faults.wrong_result("unit_integer", unit).only_once())
    with machine.daemon(OFTEN) as daemon:
        metrics = probed(daemon, address, runs=3)
        report = status_of(daemon, address)
    assert (metrics.verdict(address), metrics.findings(address)) == ("degraded", {"mismatch"})
    assert counted(metrics, "hip_probe_failures_total") == {"wrong_answer": 1}
    assert report["findings"][0]["units"] == [unit_name(GFX942, unit)]
    assert report["evidence"][0]["repeat"]["outcome"] == "pass"


def test_the_same_wrong_answer_on_every_unit_never_fails_the_gpu(emulate):
    machine = emulate(GFX942)
    (address,) = machine.addresses
    machine.plant(faults.wrong_result("unit_fp32", None))
    with machine.daemon(OFTEN) as daemon:
        skipped(daemon, address, "inconclusive")
        metrics = daemon.wait_for(
            lambda one: one.value("hip_probe_skips_total", reason="inconclusive") >= 2, 120
        )
        assert (metrics.verdict(address), metrics.findings(address)) == ("unknown", {"inconclusive"})
        assert not counted(metrics, "hip_probe_failures_total")
        assert "fp32" in daemon.logs("finding")[0]["message"]
        machine.mend()
        daemon.wait_for(lambda one: one.verdict(address) == "ok", 120)


def test_one_crash_is_no_finding(emulate):
    machine = emulate(GFX942)
    (address,) = machine.addresses
    machine.plant(faults.reset().only_once())
    with machine.daemon() as daemon:
        metrics = probed(daemon, address, runs=2)
    assert counted(metrics, "hip_probe_failures_total") == {"crash": 1}
    assert (metrics.verdict(address), metrics.findings(address)) == ("ok", set())


def test_a_fault_that_comes_and_goes_while_the_daemon_runs(emulate):
    machine = emulate(GFX942)
    (address,) = machine.addresses
    with machine.daemon(OFTEN) as daemon:
        assert probed(daemon, address).verdict(address) == "ok"
        machine.plant(faults.memory_fault())
        daemon.wait_for(lambda one: one.findings(address) == {"crash"}, 120)
        machine.mend()
        daemon.wait_for(lambda one: one.verdict(address) == "ok", 120)


def test_the_standard_level_exports_its_rates(emulate):
    machine = emulate(GFX942)
    with machine.daemon("--probe.standard-interval=1s", "--probe.timeout=4m") as daemon:
        metrics = daemon.wait_for(lambda one: one.value("hip_probe_rates_timestamp_seconds"), 240)
    paths = counted(metrics, "hip_probe_bandwidth_bytes_per_second", "path")
    assert set(paths) == {"vram", "host_to_device", "device_to_host"}
    assert set(counted(metrics, "hip_probe_operations_per_second", "kind")) >= {"fp32", "matrix_fp16"}
    assert not counted(metrics, "hip_probe_failures_total")
    assert metrics.verdict(machine.addresses[0]) == "ok"
