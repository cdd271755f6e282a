"""The state file: its formats, what a later release put in it, and death part-way through a write."""

import json
import random
import resource
import subprocess
import sys
import time
from pathlib import Path

import pytest

from hip_exporter.state.codec import decode_state, encode_state
from hip_exporter.state.format import FORMAT_VERSION
from hip_exporter.state.store import Store
from rigs.engine import DAY, HOUR, A, B, Bench, links, reads, reliability

FORMATS = Path(__file__).with_name("formats")


def eventful_record():
    bench = Bench(3).probe("timeout", "timeout", "pass", "exact:sm1", "exact:sm1").probe("vote:sm2", slot=B)
    bench.read(reads(links=links("up", "down")), 5).read(reliability(uncorrected={"umc": 1}), slot=B)
    bench.cards[A] = "new"
    bench.cycle().node.pause([B], HOUR)
    bench.restart(reboot=True)
    return bench.node.record("boot-1:41")


@pytest.fixture
def state_file(tmp_path):
    return tmp_path / "state.json"


def opened_and_saved(state_file):
    store = Store(state_file.parent)
    store.take_directory()
    record = store.read_news()
    store.save(record)
    return record


def leaves(value):
    """Every value in a JSON document, however it is nested."""
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return [value] if children is None else [leaf for child in children for leaf in leaves(child)]


def test_a_record_comes_back_as_it_was():
    record = eventful_record()
    assert decode_state(encode_state(record)) == (record, FORMAT_VERSION)


def test_each_format_has_a_file_and_the_current_one_is_written_back_unchanged():
    assert sorted(path.stem for path in FORMATS.iterdir()) == [str(one + 1) for one in range(FORMAT_VERSION)]
    data = (FORMATS / f"{FORMAT_VERSION}.json").read_bytes()
    assert set(leaves(json.loads(data))) <= set(leaves(json.loads(encode_state(decode_state(data)[0]))))


def test_format_1_migrates_whole_and_a_copy_is_left_for_a_rollback(state_file):
    old = json.loads((FORMATS / "1.json").read_bytes())
    (seated,) = old["seated"]
    gone = {**seated, "identity": {**seated["identity"], "uuid": "GPU-1"}}
    old["removed"] = [{**gone, "past_evidence": [seated["latches"][0]["evidence"]]}]
    state_file.write_text(written := json.dumps(old))
    record = opened_and_saved(state_file)
    old = json.loads(written.replace("check --gpu", "check --probe-only --gpu"))
    (seated,) = old["seated"]

    new = json.loads(state_file.read_text())
    assert new["version"] == FORMAT_VERSION
    assert set(leaves({**old, "version": FORMAT_VERSION})) <= set(leaves(new))
    assert state_file.with_name("state.json.format-1").read_text() == written
    assert record.paused_until_unix == {None: old["paused_until_unix"]["all"]}
    for card, was in zip(record.cards(), (seated, *old["removed"]), strict=True):
        assert [(one.finding.rule, one.finding.started_unix, one.evidence) for one in card.episodes] == [
            (one["finding"]["rule"], one["finding"]["started_unix"], one["evidence"])
            for one in was["latches"]
        ]
        assert list(card.past_evidence) == was["past_evidence"]
        assert (card.uncorrected["umc"], card.ras_events) == (1, {"fatal": 0, "poison_consumption": 0})
        assert (card.episodes[0].proofs[0].attempt.level, card.episodes[0].suspects[0].unit) == (
            "quick",
            "se0/cu1",
        )


def test_what_a_later_release_stored_is_kept_and_its_rule_is_shown_until_cleared():
    bench = Bench().probe("exact:sm1", "exact:sm1")
    state = json.loads(encode_state(bench.node.record(None)))
    (card,) = state["seated"]
    card["findings"].append({**card["findings"][0], "rule": "melted", "level": "abyssal"})
    for number, place in enumerate((state, card, card["identity"], *card["findings"])):
        place["novelty"] = {"number": f"novelty {number}"}
    state["seated"].append({"identity": {"vendor": "novel", "address": "novel address"}})
    bench.start(decode_state(json.dumps(state).encode())[0])

    assert bench.cycle(seconds=30 * DAY).probe("pass").rules() == ["melted", "wrong_answer"]
    assert bench.node.gpus[A].clear() == ["wrong_answer", "melted"]
    stored = leaves(json.loads(encode_state(bench.node.record(None))))
    assert {"novel address", *(f"novelty {number}" for number in range(5))} <= set(stored)


@pytest.mark.parametrize(
    ("contents", "label"),
    [
        (b'{"version": 1, "seat', "damaged"),
        (b"", "damaged"),
        (b"\xff\x00", "damaged"),
        (b'{"version": 0}', "damaged"),
        (b'{"version": 1, "seated": [{"latches": [7]}]}', "damaged"),
        (b'{"version": 2, "seated": [{}]}', "damaged"),
        (b'{"version": 99}', "newer"),
    ],
)
def test_an_unusable_file_is_kept_aside(state_file, contents, label):
    state_file.write_bytes(contents)
    store = Store(state_file.parent)
    assert (store.read_news(), store.read_set_aside(), len(store.set_aside)) == (None, [], 1)
    (aside,) = state_file.parent.glob(f"state.json.aside-{label}-*")
    assert aside.read_bytes() == contents


_WRITER = """
import itertools, pathlib, sys
from msgspec.structs import replace
from hip_exporter.state.store import Store
store = Store(pathlib.Path(sys.argv[1]))
store.take_directory()
record = store.read_news()
print(flush=True)
for number in itertools.count():
    store.save(replace(record, kernel_log_cursor=str(number) * 200_000))
"""


def test_kill_9_at_any_moment_of_a_write_loses_no_latch(state_file):
    record, moments = eventful_record(), random.Random(1)
    state_file.write_bytes(encode_state(record))
    for _ in range(8):
        with subprocess.Popen(
            [sys.executable, "-c", _WRITER, state_file.parent], stdout=subprocess.PIPE
        ) as writer:
            writer.stdout.readline()
            time.sleep(moments.uniform(0, 0.05))
            writer.kill()
        assert decode_state(state_file.read_bytes())[0].cards() == record.cards()
    assert len(state_file.read_bytes()) > 200_000


@pytest.mark.parametrize("written_bytes", [0, 1, 100_000])
def test_death_part_way_through_a_write_loses_no_latch(state_file, written_bytes):
    def die_at_that_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (written_bytes, written_bytes))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    script = "import signal; signal.signal(signal.SIGXFSZ, signal.SIG_DFL)\n" + _WRITER
    state_file.write_bytes(before := encode_state(eventful_record()))
    command = [sys.executable, "-B", "-c", script, state_file.parent]
    assert subprocess.run(command, stdout=subprocess.PIPE, preexec_fn=die_at_that_size).returncode < 0
    assert state_file.with_suffix(".new").stat().st_size == written_bytes
    assert state_file.read_bytes() == before
