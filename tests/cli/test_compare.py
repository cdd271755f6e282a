"""Acceptance that can be signed: a record names its cards, and `compare` judges many records."""

import json
import re

import pytest

from hip_exporter.cli.main import main
from rigs.amd_cards import MI300X, ras_counts
from rigs.amd_tree import AmdTree
from rigs.browser import chromium
from rigs.daemon import Daemon
from rigs.delivery import node_record, planted_delivery, scale_rate, write_records
from rigs.fake_nvml import FakeNvml

STANDARD = ("check", "--level=standard")
HOSTILE = '<script>alert(1)</script><img src="x">\x1b[2J\n9 nodes'


@pytest.fixture
def compare(tmp_path, capsys):
    def run(records, *flags):
        code = main(["compare", *write_records(tmp_path / "records", records), *map(str, flags)])
        return code, capsys.readouterr().out.partition("\n\n")[0].splitlines()

    return run


def test_each_planted_outlier_is_named_and_no_other_card(compare):
    code, lines = compare(planted_delivery())
    assert (code, lines[0]) == (1, "64 nodes, 512 GPUs: 499 accepted, 13 not")
    assert [re.sub(r"[\d.]+ (TFLOP|GB)/s \(\d+%", "slow (", line) for line in lines[1:]] == [
        "n3 GPU 0  serial 6924000300  3 uncorrectable errors (median 0)",
        "n7 GPU 2  serial 6924000702  bf16 slow ( of the median)",
        "n12 all  VBIOS 113-M3000100-099 (504 others have 113-M3000100-102)",
        "n20 GPU 7  serial 6924002007  90,000 corrected errors (median 0)",
        "n41 GPU 6  serial 6924004106  200 retired pages (median 0); cap 500 W (511 others have 750 W)",
        "n55 GPU 4  serial 6924005504  host_to_device slow ( of the median)",
    ]


def test_a_sound_delivery_is_accepted_however_its_files_were_saved(compare):
    records = [node_record(number) for number in range(640)]
    for number, encoding in enumerate(("utf-8-sig", "utf-16")):
        records[number] = json.dumps(records[number], indent=2).replace("\n", "\r\n").encode(encoding)
    assert compare(records) == (0, ["640 nodes, 5120 GPUs: 5120 accepted, 0 not"])


@pytest.mark.parametrize(("noise", "code"), [(0.005, 1), (0.04, 0)])
def test_the_more_alike_the_cards_the_smaller_a_shortfall_shows(compare, noise, code):
    records = [node_record(number, noise=noise) for number in range(8)]
    records[0] = node_record(0, noise=0)
    scale_rate(records[0]["gpus"][0], "fp32", 0.9)
    assert compare(records)[0] == code


def each_gpu(**changes):
    return lambda record: {**record, "gpus": [gpu | changes for gpu in record["gpus"]]}


def each_card(**changes):
    return lambda one: {**one, "gpus": [gpu | {"card": gpu["card"] | changes} for gpu in one["gpus"]]}


FINDING = {"rule": "slow_peer", "verdict": "degraded", "message": "Slow.", "ends": "", "started_unix": 0}


@pytest.mark.parametrize(
    ("spoil", "code", "accepted", "said"),
    [
        (lambda one: b"", 2, 24, "is empty"),
        (lambda one: json.dumps(one).encode()[:900], 2, 24, "is not the output"),
        (lambda one: json.dumps(one).replace("750.0", "NaN").encode(), 2, 24, "is not the output"),
        (lambda one: b"[" * 100_000, 2, 24, "is not the output"),
        (lambda one: b"\xff\xfe\x00", 2, 24, "is not the output"),
        (lambda one: one | {"host": None}, 2, 24, "names no host"),
        (lambda one: one | {"gpus": []}, 2, 24, "has no GPU"),
        (lambda one: one | {"duration_seconds": -1e300}, 2, 24, "is not the output"),
        (lambda one: one | {"finished_unix": 1e300}, 2, 24, "is not the output"),
        (lambda one: node_record(0), 2, 24, "is a copy of"),
        (lambda one: one | {"host": "n0"}, 2, 16, "another record of this host differs"),
        (lambda one: node_record(0) | {"host": "n3"}, 2, 16, "the same card is in the record of n3"),
        (lambda one: one | {"interrupted": True}, 2, 24, "stopped early"),
        (lambda one: one | {"injected": True}, 2, 24, "injected"),
        (lambda one: one | {"probe_only": True}, 2, 24, "--probe-only"),
        (lambda one: one | {"level": "standard"}, 2, 24, "another test: the standard level"),
        (lambda one: one | {"duration_seconds": 60}, 2, 24, "another test: the deep level for 1m"),
        (lambda one: one | {"kernels": "other"}, 2, 24, "kernels other"),
        (lambda one: one | {"gpus": one["gpus"][:7]}, 2, 24, "has 7 GPUs, where others have 8"),
        (lambda one: one | {"verdict": "unknown", "message": "Silent."}, 2, 24, "unknown: Silent."),
        (lambda one: one | {"findings": [FINDING]}, 1, 24, "slow_peer: Slow."),
        (each_gpu(profile="CPX"), 2, 24, "in CPX, unlike the others"),
        (each_gpu(probes=[]), 2, 24, "not tested"),
        (each_gpu(verdict="failed", message="Wrong."), 1, 24, "n3 all  Wrong."),
        (each_card(serial=None, uuid=None), 2, 24, "neither a serial number nor a UUID"),
        (each_card(retired_pages=None), 1, 24, "retired pages not read"),
        (each_card(driver_version="6.8"), 1, 24, "driver 6.8 (24 others have 6.12.12)"),
    ],
)
def test_a_record_that_cannot_be_trusted_is_named_and_never_accepted(compare, spoil, code, accepted, said):
    exit_code, lines = compare([*map(node_record, range(3)), spoil(node_record(3))])
    assert (exit_code, f": {accepted} accepted" in lines[0]) == (code, True)
    assert said in "\n".join(lines[1:])


def test_of_two_nodes_that_differ_neither_is_the_standard(compare):
    assert " 0 accepted" in compare([node_record(0), each_card(vbios_version="9")(node_record(1))])[1][0]
    assert " 0 accepted" in compare([node_record(0), node_record(1) | {"level": "quick"}])[1][0]


def test_a_node_whose_links_are_all_slow_is_named(compare):
    def with_peers(number, rate):
        record = node_record(number, gpus=2)
        gpus = [gpu["gpu"] for gpu in record["gpus"]]
        rates = {gpu: {"kernel_write": rate} for gpu in gpus}
        pair = {"gpus": gpus, "models": ["", ""], "route": {"kind": "xgmi"}, "outcome": "pass"}
        return record | {
            "peers": {"verdict": "ok", "message": "", "pairs": [pair | {"bytes_per_second": rates}]}
        }

    lines = compare([with_peers(0, 48e9), with_peers(1, 48e9), with_peers(2, 24e9)])[1]
    assert lines[1:] == ["n2 all  to_peers 24.0 GB/s (50% of the median)"]


def test_the_document_never_overwrites_a_record(compare, tmp_path):
    assert compare([node_record(0)], "--html", tmp_path / "records/0.json") == (2, [])
    assert json.loads((tmp_path / "records/0.json").read_text())["host"] == "n0"


def test_the_document_says_when_the_tests_ended_and_what_they_could_not_see(compare, tmp_path):
    late = node_record(1) | {"kernel_log_error": "it needs root", "finished_unix": 1e9 + 86400}
    assert compare([node_record(0), late], "--html", tmp_path / "out.html")[0] == 0
    html = (tmp_path / "out.html").read_text()
    assert re.search("2001-09-09 [^<]* to 2001-09-10 ", html)
    assert "were not looked for on 1 node." in html


def hostile_delivery():
    records = planted_delivery()
    records[41] = each_card(serial=HOSTILE, vbios_version=HOSTILE)(records[41]) | {"host": HOSTILE}
    return records


def test_outside_text_stays_text(compare, tmp_path):
    _, lines = compare(hostile_delivery(), "--html", tmp_path / "out.html")
    assert not any("\x1b" in line or line.startswith("9 nodes") for line in lines)
    html = (tmp_path / "out.html").read_text()
    assert ("&lt;script&gt;" in html, re.findall("<script|<img|\x1b", html)) == (True, [])


@pytest.mark.tools
def test_the_document_draws_each_rate_fits_a_page_and_loads_nothing(compare, tmp_path):
    compare(hostile_delivery(), "--html", tmp_path / "out.html")
    with chromium() as browser:
        page, asked = browser.new_page(viewport={"width": 680, "height": 900}), []
        page.on("request", lambda request: asked.append(request.url))
        page.goto((tmp_path / "out.html").as_uri())
        assert (len(asked), page.locator("svg").count(), page.locator("rect.slow").count()) == (1, 8, 2)
        assert page.evaluate("document.documentElement.scrollWidth") <= 680
        assert page.locator(".cards td:last-child", has_text="yes").count() == 492


@pytest.mark.endurance
def test_real_records_name_their_cards_and_a_worn_one_fails_strict_and_compare(tmp_path, stage, capsys):
    def node(name, first_id):
        tree = AmdTree(tmp_path / name, [MI300X] * 2)
        for number, gpu in enumerate(tree.gpus):
            gpu.set_unique_id(first_id + number)
        daemon = stage.daemon(tree)
        daemon.env["NODE_NAME"] = name
        return tree, daemon.run

    (_, good), (tree, other) = node("good", 0x100), node("worn", 0x200)
    (baseline := tmp_path / "good.json").write_text(good(*STANDARD, "--json").stdout)
    assert other(*STANDARD, "--strict", "--baseline", baseline).returncode == 0
    gpu = tree.gpus[1]
    gpu.write("ras/gpu_vram_bad_pages", "".join(f"0x{page:08x} : 0x00001000 : R\n" for page in range(200)))
    gpu.write("ras/umc_err_count", ras_counts(3, 0, 0))
    gpu.write("hwmon/power1_cap", 500_000_000)
    gpu.write("vbios_version", "113-M3000100-099")
    done = other(*STANDARD, "--strict", "--baseline", baseline, "--json")
    record = json.loads(done.stdout)
    sound, worn = record["gpus"]
    assert (done.returncode, record["host"], sound["verdict"]) == (1, "worn", "ok")
    for fact in ("200 retired pages", "3 uncorrectable errors", "VBIOS 113-M3000100-099", "cap 500 W"):
        assert fact in worn["message"]

    (tmp_path / "worn.json").write_text(other(*STANDARD, "--json").stdout)
    assert main(["compare", str(baseline), str(tmp_path / "worn.json"), "--json"]) == 1
    judged = json.loads(capsys.readouterr().out)
    assert (judged["accepted"], judged["nodes"][1]["gpus"][1]["card"]) == (3, worn["card"])
    assert all(worn["card"][key] for key in ("serial", "uuid", "driver_version"))


def test_an_nvidia_cards_record_has_the_errors_of_its_whole_life(tmp_path, stage):
    nvml = FakeNvml(tmp_path, 1)
    nvml.gpus[0].set(MemoryErrorCounter_1_1_2=3, MemoryErrorCounter_0_1_2=70, MemoryErrorCounter_0_1_7=7)
    done = Daemon(tmp_path, *nvml.flags, env=nvml.env, command=stage.command).run("check", "--json")
    card = json.loads(done.stdout)["gpus"][0]["card"]
    assert (card["uncorrected_errors"], card["corrected_errors"], card["power_cap_watts"]) == (3, 77, 700)
