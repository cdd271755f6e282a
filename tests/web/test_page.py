import html
import re
import socket

import msgspec
import pytest
from msgspec.structs import replace

from hip_exporter.model.device import Identity, Partition
from hip_exporter.model.health import Finding
from hip_exporter.model.holders import Pod
from hip_exporter.model.network import Hop, Network, Port
from hip_exporter.model.probe import CheckResult, ProbeResult, Skip
from hip_exporter.model.sample import Process, Reading
from hip_exporter.model.snapshot import GpuStatus, ProbeStatus, Snapshot
from hip_exporter.model.withdrawal import GpuWithdrawal, NodeWithdrawal
from hip_exporter.web.page.commands import runnable
from hip_exporter.web.page.document import MAX_DETAILED, render_page
from rigs import snapshots
from rigs.snapshots import NOW, healthy_gpu, node

CPU = GpuStatus(Identity("cpu", "cpu"), "ok")
LOST = Finding("missing", "failed", "8 GPUs are expected, and 7 are here.", "when it is back", NOW)
PAUSED = GpuStatus(Identity("0000:05:00.0", "amd"), "unknown", paused_until_unix=NOW + 600)
NO_HIP, BUSY = Skip("no_runtime", "HIP does not load."), Skip("busy", "A job holds the GPU.")
UNTESTED = replace(healthy_gpu(0), probes=(ProbeStatus(skip=NO_HIP),))
FAILED = snapshots.with_wrong_answer(healthy_gpu(0), "sm17")
AWAITING = Finding("awaiting_proof", "unknown", "It was reset.", "when a probe passes", NOW)
UNPROVED = replace(healthy_gpu(0), verdict="unknown", findings=(AWAITING,))


def text(snapshot, stalled=False):
    body = render_page(snapshot, NOW, stalled).partition("<body>")[2].partition("<script>")[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


@pytest.mark.parametrize(
    ("snapshot", "headline"),
    [
        (Snapshot(), "Starting up"),
        (node([]), "No GPU is being watched"),
        (snapshots.healthy_node(), "All 8 GPUs are healthy"),
        (
            snapshots.faulty_node(),
            "1 of 8 GPUs has failed, 1 is degraded, 1 is paused and 5 are not being tested",
        ),
        (node([PAUSED, PAUSED]), "are paused 2 paused, 2 never probed · no GPU missing · paused"),
        (replace(node([PAUSED, PAUSED]), on_bus=3), "2 expected · 3 on the bus · 2 detected"),
        (node([replace(PAUSED, verdict="failed")]), "The GPU has failed"),
        (node([UNTESTED, UNTESTED]), "None of the 2 GPUs is being tested"),
        (node([UNTESTED, healthy_gpu(1)]), "1 of 2 GPUs is not being tested"),
        (node([snapshots.faulty_node().gpus[1]]), "The GPU is healthy, with 1 drill running"),
        (replace(node([PAUSED]), verdict="failed", findings=(LOST,)), "needs attention. The GPU is paused"),
        (
            node([replace(healthy_gpu(n), verdict="degraded") for n in (0, 1)] + [CPU]),
            "2 of 3 GPUs are degraded",
        ),
        (node([healthy_gpu(0).without_reading()]), "The GPU cannot be judged"),
        (
            replace(node([FAILED]), findings=(LOST,)),
            "The GPU has failed. 8 GPUs are expected, and 7 are here",
        ),
        (node([UNPROVED, healthy_gpu(1)]), "1 of 2 GPUs awaits proof"),
        (
            Snapshot((CPU,), "ok", ready=True),
            "The CPU device is healthy 1 ok, 1 never probed · This machine has no GPU",
        ),
        (replace(snapshots.healthy_node(), verdict="failed", findings=(LOST,)), "This node needs attention"),
    ],
)
def test_the_headline_is_the_nodes_verdict(snapshot, headline):
    assert headline in text(snapshot)


@pytest.mark.parametrize(
    "words",
    [
        "Wrong answer The fp32 check got a wrong answer on xcc1/se2/cu5, twice. What to do: Take the GPU out",
        "Began 1h6m ago",
        "Ends when a person has seen to the card and runs hip-exporter clear 0000:55:00.0 , or replaces it",
        "hip-exporter report 0000:55:00.0",
        "Run the same probe again hip-exporter check --probe-only --gpu 0000:55:00.0",
        "Quick probe got a wrong answer 2m ago",
        "UTC (in 4m)",
        "UTC (in 10m)",
        "1 process · 1 GiB · hip-exporter status names it",
        "50% busy · 40% tensor",
        "Activity 50% SM, 40% tensor, 20% DRAM",
        "fp32 failed 360 µs 2m ago xcc1/se2/cu5 · lane 7 expected 0x3f9d70a4 actual 0x3f9d70a5",
        "launch passed 40 µs 2m ago",
        "304 of 304 tested",
        "wrong answer: xcc1/se2/cu5",
        "drill: sm17",
        "drill Wrong answer",
        "Skipped: A job holds the GPU.",
        "Paused until",
        "Overheated ended just now , after 1m",
        "Pod research/trainer-7 main · 140 GiB",
        "Slurm job 88123",
        "Memory 144 GiB of 192 GiB",
    ],
)
def test_the_page_gives_the_reasons(words):
    assert words in text(snapshots.faulty_node())


def test_a_later_pass_is_not_offered_as_good_news():
    latched = replace(snapshots.with_wrong_answer(healthy_gpu(0), "sm17"), probes=healthy_gpu(0).probes)
    assert "probe passed" in text(node([healthy_gpu(0)]))
    assert "probe passed" not in text(node([latched]))
    assert "The fault stands, though a quick probe missed it 2m ago" in text(node([latched]))


def test_an_end_that_time_brings_is_given_as_a_time():
    mismatch = snapshots.finding("mismatch", "Wrong once.", 60, ends_unix=NOW + 7 * 86400)
    page = text(node([replace(healthy_gpu(0), verdict="degraded", findings=(mismatch,))]))
    assert "UTC (in 7d)" in page
    assert "mismatch" not in page


def test_a_missing_runtime_is_told_at_the_top_even_once_a_tenant_has_come():
    last = ProbeResult("", None, "quick", 1, "could_not_test", NO_HIP.message, NOW, skip=NO_HIP)
    for probe in (ProbeStatus(skip=NO_HIP), ProbeStatus(skip=BUSY, last=last)):
        snapshot = node([replace(healthy_gpu(index), probes=(probe,)) for index in range(8)])
        assert "Nothing is being tested, so a wrong answer would go unseen. HIP does not load. 0000" in text(
            snapshot
        )
        assert 'class="tile ok"' not in render_page(snapshot, NOW, False)


@pytest.mark.parametrize(
    ("gpu", "words"),
    [
        (healthy_gpu(0), "Not probed: it is in use"),
        (replace(healthy_gpu(0), reading=Reading()), "Not probed: it may be in use"),
        (healthy_gpu(0).without_reading(), "Not probed: it gives no readings"),
        (PAUSED, "Not probed: paused"),
    ],
)
def test_the_reason_for_no_probe_is_the_true_one(gpu, words):
    page = text(node([replace(gpu, probes=(ProbeStatus(skip=BUSY),))]))
    assert words in page
    assert (BUSY.message in page) == ("in use" in words)


@pytest.mark.parametrize(
    ("processes", "words"),
    [
        (
            [Process(1, 0, 1 << 30), Process(1, 1, 1 << 30), Process(2, 0, 1 << 30)],
            "Held by 2 processes · 3 GiB ·",
        ),
        (
            [Process(1, memory_bytes=1 << 30), Process(2)],
            "Held by 2 processes · hip-exporter status names them",
        ),
        ([Process(1, memory_bytes=1 << 30), Process(2, compute=False)], "Held by 1 process · 1 GiB ·"),
    ],
)
def test_processes_are_counted_with_their_memory_where_all_of_it_is_known(processes, words):
    assert words in text(node([replace(healthy_gpu(0), reading=Reading(processes=tuple(processes)))]))


@pytest.mark.parametrize("methods", [("amd_socket",), ("taint", "node_condition"), ("node_condition",), ()])
def test_a_withdrawal_is_explained_and_is_claimed_only_once_it_is_made(methods):
    withdrawal = GpuWithdrawal(("wrong_answer",), methods, message="As the settings ask.")
    page = text(node([replace(snapshots.with_wrong_answer(healthy_gpu(0), "sm17"), withdrawal=withdrawal)]))
    assert withdrawal.message in page
    is_only_reported = methods == ("node_condition",)
    assert page.count("withdrawn") == (2 if methods and not is_only_reported else 0)
    assert page.count("reported") == (2 if is_only_reported else 0)
    assert ("jobs can still land" in page) == (not methods)


def test_with_withdrawal_off_a_failed_gpu_is_said_to_be_open_to_jobs():
    assert "Withdrawal is off. Unless something else has drained the node, jobs can" in text(node([FAILED]))
    assert "Withdrawal" not in text(node([healthy_gpu(0)]))


@pytest.mark.parametrize(
    ("written", "printed"),
    [
        ("clear", "hip-exporter clear G"),
        ("hip-exporter clear", "hip-exporter clear G"),
        ("clear --forget", "hip-exporter clear G --forget"),
        ("clear node", "hip-exporter clear node"),
        ("hip-exporter retest ADDRESS", "hip-exporter retest G"),
        ("hip-exporter resume", "hip-exporter resume --gpu G"),
        ("hip-exporter check --level deep", "hip-exporter check --level deep --gpu G"),
        ("hip-exporter check --gpu ADDRESS", "hip-exporter check --gpu G"),
        ("hip-exporter doctor", "hip-exporter doctor"),
        ("nvidia-smi -r -i ADDRESS", "nvidia-smi -r -i G"),
        ("probe.when", "probe.when"),
    ],
)
def test_a_command_is_printed_as_it_must_be_typed(written, printed):
    assert runnable(written, "G") == printed


def test_the_page_says_where_and_as_whom_its_commands_run():
    page = text(node([PAUSED, UNPROVED]))
    assert "hip-exporter resume --gpu 0000:05:00.0" in page
    assert "Prove it now hip-exporter retest 0000:05:00.0" in page
    assert f"commands on {socket.gethostname()}, as root" in page


def test_no_card_is_sent_back_for_a_fault_that_every_gpu_has():
    both = text(node([FAILED, snapshots.with_wrong_answer(healthy_gpu(1), "sm17")]))
    assert (both.count("Keep the card"), "vendor" in both) == (2, False)
    for others in ([], [healthy_gpu(1)]):
        assert "Keep the card" not in text(node([FAILED, *others]))


def test_gpus_that_were_never_probed_are_counted_with_the_reason_once():
    busy = [replace(healthy_gpu(index), probes=(ProbeStatus(skip=BUSY),)) for index in range(8)]
    top = text(node(busy)).partition("0000:05:00.0")[0]
    assert ("8 ok, 8 never probed" in top, top.count(BUSY.message)) == (True, 1)
    proved = text(node([replace(gpu, last_proved_unix=NOW - 7200) for gpu in busy]))
    assert ("never probed" in proved.lower(), proved.count("Last passed 2h ago")) == (False, 8)


def test_new_software_is_ruled_out_before_a_card_is_sent_back():
    suspect = replace(FAILED, findings=(replace(FAILED.findings[0], software_is_new=True),))
    assert "What to do: First rule out the driver" in text(node([suspect]))


def test_a_pods_process_is_no_second_holder():
    page = render_page(node([replace(healthy_gpu(0), pods=(Pod("team", "a", "main"),))]), NOW, False)
    assert (page.count("<li>"), "On the GPU in all: 1 process" in page) == (1, True)


def test_mig_instances_go_by_that_name_and_their_profile():
    identity = Identity("0000:05:00.0", "nvidia", partitions=(Partition(0, profile="3g.40gb"), Partition(1)))
    pods, probes = (Pod("team", "a", "main", 0),), (ProbeStatus(0), ProbeStatus(1))
    page = text(node([replace(healthy_gpu(0), identity=identity, pods=pods, probes=probes)]))
    assert (page.count("MIG instance 0 (3g.40gb)"), "partition" in page.lower()) == (2, False)


def test_waiting_and_the_path_to_the_network_are_shown():
    port = Port("mlx5_0", 1, "0000:19:00.0", "ethernet", "active", 4e11)
    hop = Hop("0000:15:01.0", "0000:16:00.0", 8, 16, leads_to=("mlx5_0",))
    reading = Reading(busy_ratio=1, waiting=True, network=Network((port,), (hop,)))
    page = text(node([replace(healthy_gpu(0), reading=reading)]))
    assert "100% busy · waiting" in page
    assert (
        "mlx5_0 port 1 RoCE, active at 400 Gb/s PCIe from 0000:15:01.0 to 0000:16:00.0, above mlx5_0 x8"
        in page
    )


def test_a_divided_card_says_so():
    assert "AMD Instinct MI300X · 8 partitions" in text(snapshots.partitioned_node())


def test_no_process_is_shown():
    assert str(snapshots.TENANT_PID) not in render_page(snapshots.faulty_node(), NOW, False)


def test_unknown_readings_are_absent_and_never_zero():
    page = text(node([replace(healthy_gpu(0), reading=Reading(memory_size_bytes=1 << 30))]))
    assert [word for word in ("Memory", "busy", "°C", " W ", "None", "ECC") if word in page] == []
    assert "No fresh reading" in text(node([healthy_gpu(0).without_reading()]))


def test_a_check_that_proved_nothing_is_not_shown_as_passed():
    gpu = healthy_gpu(0)
    results = (
        CheckResult("fp32", "inconclusive"),
        CheckResult("sustained", "could_not_test", skip=Skip("low_memory", "Too little is free.")),
    )
    probe = replace(gpu.probes[0], last=replace(gpu.probes[0].last, checks=results))
    page = text(node([replace(gpu, probes=(probe,))]))
    assert "fp32 inconclusive" in page
    assert "sustained not tested" in page


@pytest.mark.parametrize("probes", [(), (ProbeStatus(),), (ProbeStatus(0), ProbeStatus(1))])
@pytest.mark.parametrize("partition", [None, 1, 5])
def test_a_latched_unit_is_named_after_a_restart_or_a_repartition(probes, partition):
    gpu = snapshots.with_wrong_answer(healthy_gpu(0), "xcc1/se2/cu5", partition)
    assert "wrong answer: xcc1/se2/cu5" in text(node([replace(gpu, probes=probes)]))


@pytest.mark.parametrize(
    ("trouble", "words"),
    [
        ({"backends_up": {"amd": False}}, "AMD telemetry is down"),
        ({"attribution_up": {"kubelet": False}}, "Attribution by kubelet is down"),
        ({"clock_synchronised": False}, "The clock is not synchronised"),
        ({"state_saved": False}, "State cannot be saved"),
        ({"state_set_aside": 1}, "was set aside"),
        ({"reload_successful": False}, "The last reload failed"),
        ({"withdrawal": NodeWithdrawal({"amd_socket": "taken"}, message="It is taken.")}, "It is taken."),
        ({"withdrawal": NodeWithdrawal(message="This is a dry run.")}, "This is a dry run."),
        ({"probe_when": "never"}, "These verdicts rest on the readings alone."),
        ({"web_config_valid": False}, "The web config file was refused"),
        ({"probe_when": "never"}, "Not probed: probes are off"),
    ],
)
def test_the_exporters_own_trouble_is_shown(trouble, words):
    assert words not in text(node([CPU]))
    assert words in text(replace(node([CPU]), **trouble))


def test_a_stalled_loop_is_shown(served):
    assert b"stalled" not in served.get("/").content
    served.snapshot = replace(served.snapshot, alive_until_monotonic=0)
    assert b"stalled" in served.get("/").content


def test_a_huge_node_still_details_its_fault():
    gpus = [healthy_gpu(index, units=snapshots.SMS) for index in range(100)]
    page = text(node([*gpus[:-1], snapshots.with_wrong_answer(gpus[-1], "sm17")]))
    assert page.count("Compute units") == MAX_DETAILED
    assert "wrong answer: sm17" in page


def test_every_free_text_field_stays_text():
    closed_sets = {"verdict", "rule", "vendor", "level", "outcome", "reason", "status", "type"}

    def marked(value, field=None):
        if isinstance(value, dict):
            return {key: marked(one, key) for key, one in value.items()}
        if isinstance(value, tuple | list):
            return [marked(one) for one in value]
        return f'{value}"><x-x `<x-x`' if isinstance(value, str) and field not in closed_sets else value

    snapshot = msgspec.convert(marked(msgspec.to_builtins(snapshots.faulty_node())), Snapshot)
    page = render_page(snapshot, NOW, False)
    assert "&quot;&gt;&lt;x-x" in page
    assert "<x-x" not in page
