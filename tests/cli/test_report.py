"""`report`: one document for a vendor, of any finding."""

import json

import msgspec
import pytest

from hip_exporter.cli.report_readings import conditions, counts_above_zero, errors_and_links
from hip_exporter.daemon.card_report import report_on
from hip_exporter.errors import UserError
from hip_exporter.model.sample import Fabric, Link, Links, Pcie, Reading, Reliability
from rigs.amd_cards import ras_counts
from rigs.amd_tree import write_files
from rigs.engine import A, Bench, reads


@pytest.mark.endurance
def test_a_cards_story_is_told_after_a_restart_while_it_is_missing_and_once_it_is_replaced(
    tmp_path, tree, stage
):
    gpu, jobs = tree.gpus[0], tmp_path / "jobs"
    write_files(jobs, {gpu.address: "777"})
    write_files(tree.root, {"bus/pci/slots/7/address": gpu.address[:-2]})
    stage.script("wrong")
    flags = ("--probe.when=never", f"--attribution.slurm-job-directory={jobs}")
    with stage.daemon(tree, *flags) as daemon:
        daemon.wait_for(
            lambda now: now.select("hip_gpu_slurm_job_info") and now.value("hip_gpu_up", gpu=gpu.address)
        )
        assert daemon.run("check", "--gpu", gpu.address).returncode == 1
        gpu.write("ras/umc_err_count", ras_counts(2, 0, 0))
        daemon.kernel_log.write_text(f"6,1,100000000,-;amdgpu {gpu.address}: amdgpu: GPU reset begin!\n")
        (jobs / gpu.address).unlink()
        daemon.wait_for(
            lambda now: (
                "uncorrectable_error" in now.findings(gpu.address)
                and not now.select("hip_gpu_slurm_job_info")
            )
        )
    gpu.remove()
    with stage.daemon(tree, *flags) as daemon:
        daemon.wait_for(lambda now: "missing" in now.findings(gpu.address))
        report = json.loads(daemon.run("report", gpu.address, "--json").stdout)
        text = daemon.run("report", gpu.address).stdout

        gpu.restore()
        gpu.replace_card()
        daemon.wait_for(lambda now: now.verdict(gpu.address) == "ok")
        new = json.loads(daemon.run("report", gpu.address, "--json").stdout)
        old = daemon.run("report", report["identity"]["uuid"]).stdout
        refused = [daemon.run("report", name) for name in ("no-such-card", "\udcff")]

    findings = {one["finding"]["rule"]: one["reading"] for one in report["findings"]}
    assert set(findings) == {"wrong_answer", "uncorrectable_error", "missing"}
    assert findings["uncorrectable_error"]["reliability"]["uncorrected"]["umc"] == 2
    assert (report["physical_slot"], report["verdict"]) == ("7", "failed")
    assert [(one["name"], bool(one["left_unix"])) for one in report["holders"]] == [("777", True)]
    for fact in (
        report["identity"]["serial"],
        report["host"],
        "GPU reset begin!",
        "expected 0x1, got 0x3",
        "777",
    ):
        assert fact in text
        assert fact in old
    assert "no longer in this node" in old
    assert new["findings"] == new["evidence"] == new["kernel_log"] == new["holders"] == []
    assert [(one.returncode, len(one.stderr.splitlines())) for one in refused] == [(2, 1)] * 2


def test_a_card_whose_driver_does_not_start_after_a_reboot_has_its_findings_and_its_ids():
    bench = Bench(2, vendor="amd")
    bench.unbound.add(A)
    bench.restart(reboot=True)
    bench.cycle().kernel_says("init_failed", text="amdgpu: Fatal error during GPU init")
    report = report_on(bench.cycle(80).node, A, bench.settings)
    assert {one.finding.rule for one in report.findings} == {"driver_fault", "driver_not_bound"}
    assert (report.identity.uuid, len(report.kernel_log)) == ("card-0", 1)


def test_a_serial_that_two_gpus_share_names_neither():
    bench = Bench(2)
    bench.identities = {"card-0": {"serial": "S1"}, "card-1": {"serial": "S1"}}
    with pytest.raises(UserError, match="give one of card-0, card-1"):
        report_on(bench.cycle().node, "S1", bench.settings)


def test_a_reading_is_put_into_words():
    reading = msgspec.to_builtins(
        reads(
            throttled={"power": False, "thermal": True},
            reliability=Reliability(
                True, {"umc": 0}, {"umc": 2, "gfx": 0}, events={"fatal": 1}, events_are_shared=True
            ),
            pcie=Pcie(8, 16, 2.5e9, None, errors={"fatal": 0}),
            links=Links(each=(Link(0, "up", "switch", {"crc": 7}, 1e-9), Link(1, "down"))),
            fabric=Fabric("ready", "limited", ("degraded bandwidth",)),
        )
    )
    assert conditions(reading) == (
        "core 50 °C, memory 50 °C, 400 W, core clock 1900 MHz, 100% busy, throttled (thermal)"
    )
    assert counts_above_zero(reading) == "Uncorrected errors (umc 2); RAS events of the whole hive (fatal 1)"
    assert dict(errors_and_links(reading)) == {
        "Corrected errors": "umc 0",
        "Uncorrected errors": "umc 2, gfx 0",
        "RAS events of the whole hive": "fatal 1",
        "ECC on": "yes",
        "PCIe link": "x8, 2.5 GT/s",
        "PCIe link at best": "x16",
        "PCIe errors": "fatal 0",
        "Link 0": "up, far end switch, crc 7, bit error ratio 1e-09",
        "Link 1": "down",
        "Fabric": "ready, limited, degraded bandwidth",
    }


@pytest.mark.parametrize("reading", [{}, msgspec.to_builtins(Reading())], ids=["none", "empty"])
def test_what_was_not_read_is_left_out(reading):
    assert (conditions(reading), counts_above_zero(reading), [*errors_and_links(reading)]) == ("", "", [])
