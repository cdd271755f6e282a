"""GPUs that come, go and fail."""

import resource
import shutil

import pytest

from rigs.amd_cards import MI300X, ras_counts
from rigs.amd_tree import AmdTree, write_files
from rigs.daemon import eventually
from rigs.kfd.reading import status_of


def all_ok(tree):
    return lambda now: all(now.verdict(address) == "ok" for address in tree.addresses)


def test_a_gpu_that_falls_off_the_bus_stays_visible_and_recovers(tree, stage):
    lost, kept = tree.addresses
    with stage.daemon(tree) as daemon:
        daemon.wait_for(lambda now: now.by("gpu", "hip_check_success") == {lost: 1, kept: 1})
        tree.gpus[0].remove()
        metrics = daemon.wait_for(lambda now: now.findings(lost) == {"missing"})
        assert metrics.verdict(lost) == "failed"
        assert metrics.value("hip_gpu_up", gpu=lost) == 0
        assert metrics.select("hip_gpu_info", gpu=lost)[0].labels["uuid"]
        assert not metrics.select("hip_gpu_power_watts", gpu=lost)
        assert not metrics.select("hip_check_success", gpu=lost)
        assert [metrics.value(f"hip_gpus_{count}") for count in ("expected", "on_bus", "detected")] == [
            2,
            1,
            1,
        ]

        tree.gpus[0].restore()
        daemon.wait_for(lambda now: all_ok(tree)(now) and now.value("hip_check_success", gpu=lost))
    assert [line["gpu"] for line in daemon.logs("finding ended") if line["rule"] == "missing"] == [lost]


@pytest.mark.endurance
def test_a_gpu_lost_while_the_daemon_was_down_is_missing_until_cleared(tree, stage):
    with stage.daemon(tree) as daemon:
        daemon.wait_for(all_ok(tree))
    tree.gpus[1].remove()
    with stage.daemon(tree) as daemon:
        daemon.wait_for(lambda now: now.findings(tree.addresses[1]) == {"missing"})
        assert daemon.run("status").returncode == 1
        assert daemon.run("clear", tree.addresses[1]).returncode == 0
        metrics = daemon.wait_for(lambda now: now.value("hip_gpus_expected") == 1)
        assert tree.addresses[1] not in metrics.text


@pytest.mark.endurance
def test_a_renumbered_bus_is_no_loss(tmp_path, tree, stage):
    with stage.daemon(tree) as daemon:
        daemon.wait_for(all_ok(tree))
    moved = AmdTree(tmp_path / "moved", [MI300X] * 2, ["0000:45:00.0", "0000:55:00.0"])
    with stage.daemon(moved) as daemon:
        metrics = daemon.wait_for(all_ok(moved))
    assert list(metrics.by("gpu", "hip_gpu_up")) == moved.addresses
    assert not daemon.logs("finding")


def test_the_cpu_device_never_stands_in_for_gpus_that_have_gone(tree, stage):
    with stage.daemon(tree) as daemon:
        daemon.wait_for(all_ok(tree))
    shutil.rmtree(tree.root)
    with stage.daemon(tree) as daemon:
        metrics = daemon.wait_for(lambda now: now.findings(tree.addresses[0]) == {"missing"})
    assert '"cpu"' not in metrics.text


def test_a_gpu_with_no_driver_is_named_and_a_driver_that_loads_later_is_found(tree, stage):
    for gpu in tree.gpus:
        gpu.unbind()
    for sign in ("module/amdgpu", "class/kfd"):
        (tree.root / sign).rename(tree.root / f"{sign}.away")
    with stage.daemon(tree, "--health.driver-grace=0s") as daemon:
        metrics = daemon.wait_for(lambda now: now.findings(tree.addresses[0]) == {"driver_not_bound"})
        assert (metrics.value("hip_gpus_on_bus"), metrics.value("hip_gpus_detected")) == (2, 0)
        assert metrics.by("backend", "hip_exporter_backend_up") == {"amd": 0}
        assert '"cpu"' not in metrics.text
        assert daemon.get("/-/ready")[0] == 200

        for sign in ("module/amdgpu", "class/kfd"):
            (tree.root / f"{sign}.away").rename(tree.root / sign)
        tree.load_driver()
        daemon.wait_for(lambda now: all_ok(tree)(now) and len(now.select("hip_check_success")) == 2)


@pytest.mark.endurance
@pytest.mark.parametrize(("during", "after"), [("coming", "live"), ("going", None)])
def test_a_driver_that_finishes_between_two_looks_at_the_bus_fails_no_card(
    tmp_path, tree, stage, during, after
):
    first, second = tree.gpus
    write_files(tmp_path / "proc", {"uptime": "40.00 300.00"})
    tree.set_module_state(during)
    second.unbind()
    flags = "--sample.interval=5m", "--probe.when=never", f"--path.procfs={tmp_path / 'proc'}"
    with stage.daemon(tree, *flags) as daemon:
        daemon.wait_for(lambda now: now.verdict(first.address) == "ok")
        if during == "coming":
            second.bind()
        else:
            first.unbind()
        tree.set_module_state(after)
        assert status_of(daemon, second.address)["verdict"] == "unknown"


def test_a_gpu_passed_through_to_a_virtual_machine_is_not_ours(tree, stage):
    tree.gpus[1].unbind()
    tree.gpus[1].path("driver").symlink_to("../drivers/vfio-pci")
    with stage.daemon(tree, "--gpus.expected=2") as daemon:
        metrics = daemon.wait_for(lambda now: now.verdict(tree.addresses[0]) == "ok")
    assert tree.addresses[1] not in metrics.text
    assert not daemon.logs("finding")


def test_fewer_gpus_than_the_settings_expect_fails_the_node(tree, stage):
    with stage.daemon(tree, "--gpus.expected=3") as daemon:
        assert daemon.wait_for(all_ok(tree)).value("hip_gpus_expected") == 3
        status = daemon.run("status")
    assert (status.returncode, status.stdout.splitlines()[0]) == (1, "failed: node missing")


def test_a_gpu_whose_files_vanish_is_unknown_and_is_logged_once(tree, stage):
    broken, healthy = tree.addresses
    with stage.daemon(tree, "--probe.when=never") as daemon:
        daemon.wait_for(all_ok(tree))
        tree.gpus[0].lose_files()
        metrics = daemon.wait_for(lambda now: now.verdict(broken) != "ok" and now.findings(broken))
        assert not metrics.select("hip_gpu_memory_used_bytes", gpu=broken)
        assert any(metrics.by("source", "hip_gpu_sample_errors_total", gpu=broken).values())
        assert metrics.select("hip_gpu_memory_used_bytes", gpu=healthy)
        tree.gpus[0].restore_files()
        daemon.wait_for(all_ok(tree))


def test_a_repeating_error_is_logged_once_and_again_when_it_ends(tree, stage):
    gpu = tree.gpus[0]
    gpu.write("gpu_busy_percent", "many")
    with stage.daemon(tree, "--probe.when=never") as daemon:
        daemon.wait_for(
            lambda now: (now.value("hip_gpu_sample_errors_total", gpu=gpu.address, source="field") or 0) > 2
        )
        gpu.write("gpu_busy_percent", 5)
        eventually(lambda: daemon.logs("sample error ended"))
    assert len(daemon.logs("sample error")) == len(daemon.logs("sample error ended")) == 1


def test_a_suspended_gpu_is_up_unread_and_unprobed_until_it_wakes(tree, stage):
    gpu = tree.gpus[0]
    gpu.suspend()
    gpu.block()
    with stage.daemon(tree) as daemon:
        metrics = daemon.wait_for(
            lambda now: now.value("hip_probe_blocked", gpu=gpu.address, reason="suspended")
        )
        assert metrics.value("hip_gpu_suspended", gpu=gpu.address) == 1
        assert metrics.value("hip_gpu_up", gpu=gpu.address) == 1
        assert gpu.address not in {probe["address"] for probe in stage.probes()}
        gpu.mend()
        gpu.resume()
        daemon.wait_for(lambda now: now.value("hip_check_success", gpu=gpu.address))


def test_repartitioning_is_rediscovered_with_no_finding_and_each_partition_is_probed(tree, stage):
    gpu = tree.gpus[0]
    with stage.daemon(tree) as daemon:
        daemon.wait_for(lambda now: now.value("hip_check_success", gpu=gpu.address))
        gpu.repartition("CPX")
        each = {str(index): 1 for index in range(8)}
        metrics = daemon.wait_for(
            lambda now: now.by("gpu_partition", "hip_check_success", gpu=gpu.address) == each
        )
    assert len(metrics.select("hip_gpu_power_watts", gpu=gpu.address)) == 1
    assert "missing" not in {line["rule"] for line in daemon.logs("finding")}


@pytest.mark.endurance
def test_a_card_that_comes_back_at_another_address_is_counted_once_and_brings_its_latch(tmp_path, stage):
    tree = AmdTree(tmp_path / "three", [MI300X] * 3)
    kept, old, new = tree.gpus
    new.set_unique_id(old.unique_id)
    new.remove()
    with stage.daemon(tree, "--probe.when=never") as daemon:
        daemon.wait_for(lambda now: now.verdict(old.address) == now.verdict(kept.address) == "ok")
        stage.script("wrong")
        daemon.run("check", "--gpu", old.address)
        daemon.wait_for(lambda now: now.verdict(old.address) == "failed")
        daemon.run("pause")
        old.remove()
        new.restore()
        daemon.run("resume")
        metrics = daemon.wait_for(lambda now: now.value("hip_gpu_up", gpu=new.address))
    assert metrics.by("gpu", "hip_gpu_health_finding") == {new.address: 1}
    assert (metrics.value("hip_gpus_expected"), old.address in metrics.text) == (2, False)


def test_a_job_that_has_ended_leaves_the_metrics_though_no_gpu_is_sampled(tmp_path, tree, stage):
    (tmp_path / "jobs").mkdir()
    job_file = tmp_path / "jobs" / tree.addresses[0]
    job_file.write_text("777\n")
    stage.script(samplers="crash")
    with stage.daemon(tree, f"--attribution.slurm-job-directory={job_file.parent}") as daemon:
        daemon.wait_for(lambda now: now.select("hip_gpu_slurm_job_info", job_id="777"))
        job_file.unlink()
        daemon.wait_for(lambda now: not now.select("hip_gpu_slurm_job_info"))


def test_a_finding_has_an_end_and_a_rule_can_be_turned_off(tree, stage):
    gpu = tree.gpus[0]
    gpu.set_link_width(8)
    flags = ("--health.uncorrectable-hold=2s", "--health.link-for=0s", "--health.disabled-rules=narrow_link")
    with stage.daemon(tree, *flags) as daemon:
        daemon.wait_for(all_ok(tree))
        gpu.write("ras/umc_err_count", ras_counts(1, 0, 0))
        eventually(
            lambda: [line for line in daemon.logs("finding ended") if line["rule"] == "uncorrectable_error"]
        )
        assert daemon.wait_for(all_ok(tree)).value("hip_gpu_pcie_lanes", gpu=gpu.address) == 8


def test_a_driver_event_is_counted_once_across_a_restart(tree, stage):
    address = tree.addresses[0]

    def resets(now):
        return now.value("hip_gpu_driver_events_total", gpu=address, kind="reset")

    def log_a_reset(sequence):
        with daemon.kernel_log.open("a") as log:
            print(f"6,{sequence},{sequence}00000000,-;amdgpu {address}: amdgpu: GPU reset begin!", file=log)

    with stage.daemon(tree, "--probe.when=never") as daemon:
        daemon.wait_for(lambda now: resets(now) == 0)
        log_a_reset(1)
        daemon.wait_for(lambda now: resets(now) == 1)
    log_a_reset(2)
    with stage.daemon(tree, "--probe.when=never") as daemon:
        assert resets(daemon.wait_for(all_ok(tree))) == 1


def test_a_tenants_page_fault_is_counted_and_is_no_finding(tree, stage):
    address = tree.addresses[0]

    def faults(now):
        return now.value("hip_gpu_driver_events_total", gpu=address, kind="page_fault")

    with stage.daemon(tree, "--probe.when=never") as daemon:
        daemon.wait_for(lambda now: faults(now) == 0 and all_ok(tree)(now))
        fault = "[gfxhub] page fault (src_id:0 ring:24 vmid:8 pasid:32770)"
        daemon.kernel_log.write_text(f"3,1,100000000,-;amdgpu {address}: amdgpu: {fault}\n")
        metrics = daemon.wait_for(lambda now: faults(now) == 1)
    assert (metrics.verdict(address), metrics.findings(address)) == ("ok", set())


def test_clear_node_expects_only_the_gpus_that_are_there(tree, stage):
    with stage.daemon(tree, "--probe.when=never") as daemon:
        daemon.wait_for(all_ok(tree))
        tree.gpus[1].remove()
        daemon.wait_for(lambda now: now.findings(tree.addresses[1]))
        assert daemon.run("clear", "node").stdout == "1 GPUs are expected now.\n"
        assert (daemon.run("status").returncode, daemon.scrape().value("hip_gpus_expected")) == (0, 1)


def test_a_console_chip_a_waiting_virtual_function_and_an_unreadable_device_are_no_gpus(tree, stage):
    devices = tree.root / "bus/pci/devices"
    for address, link, target in (("0000:e1:00.0", "driver", "radeon"), ("0000:e2:02.0", "physfn", "..")):
        write_files(devices / address, {"vendor": "0x1002", "class": "0x030000"})
        (devices / address / link).symlink_to(target)
    (devices / "0000:e3:00.0/vendor").mkdir(parents=True)
    with stage.daemon(tree) as daemon:
        metrics = daemon.wait_for(all_ok(tree))
    assert list(metrics.by("gpu", "hip_gpu_up")) == tree.addresses


def test_a_log_that_cannot_be_written_stops_nothing(tree, stage):
    with stage.daemon(tree, "--probe.when=never") as daemon:
        daemon.wait_for(all_ok(tree))
        size = daemon.log_path.stat().st_size
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (size, size))
        tree.gpus[0].remove()
        metrics = daemon.wait_for(lambda now: now.findings(tree.addresses[0]) == {"missing"})
        assert metrics.verdict(tree.addresses[1]) == "ok"
        assert daemon.stop() == 0
    assert daemon.log_path.stat().st_size == size
