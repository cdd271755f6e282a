import os

import pytest

from hip_exporter.errors import UserError
from hip_exporter.host.kernel_log import KernelLog
from rigs.amd_tree import write_files

GPU = "0000:05:00.0"
RESET = "amdgpu: GPU reset begin!"
FAULT = "amdgpu: [gfxhub0] no-retry page fault (src_id:0 ring:24 vmid:8 pasid:32770)"


class Kernel:
    """Writes a file in /dev/kmsg's format."""

    def __init__(self, folder):
        self.folder, self.path = folder, folder / "kmsg"
        self.logs = []
        self.boot("first")

    def boot(self, boot_id):
        write_files(self.folder, {"kmsg": b"", "sys/kernel/random/boot_id": boot_id})
        self.sequence = self.seconds = 0

    def say(self, *messages, after=0.001, source=f"amdgpu {GPU}: ", priority=3):
        with self.path.open("a") as log:
            for message in messages:
                self.seconds += after
                log.write(f"{priority},{self.sequence},{int(self.seconds * 1e6)},-;{source}{message}\n")
                log.write(f" SUBSYSTEM=pci\n DEVICE=+pci:{GPU}\n")
                self.sequence += 1

    def follow(self):
        self.logs.append(KernelLog(str(self.path), str(self.folder)))
        return self.logs[-1]


def read(log):
    return [(event.address, event.kind) for event in log.read()]


@pytest.fixture
def kernel(tmp_path):
    kernel = Kernel(tmp_path)
    yield kernel
    for log in kernel.logs:
        log.close()


def test_faults_from_before_the_start_are_known_and_are_not_new(kernel):
    kernel.say(RESET, FAULT, "Fatal error during GPU init")
    log = kernel.follow()
    assert (log.read(), [event.kind for event in log.earlier], log.boot_id) == ([], ["init_failed"], "first")


def test_a_run_of_faults_is_one_event_for_each_process_and_gpu(kernel):
    log = kernel.follow()
    kernel.say(*[FAULT] * 10, after=5)
    kernel.say(FAULT.replace("32770", "32771"))
    kernel.say(FAULT, source="amdgpu 0000:15:00.0: ")
    kernel.say(FAULT, after=11)
    assert [address for address, _ in read(log)] == [GPU, GPU, "0000:15:00.0", GPU]


def test_only_the_drivers_own_words_count(kernel):
    log = kernel.follow()
    kernel.say(RESET, priority=11)  # written by a program
    kernel.say(RESET, source=f"audit: comm=amdgpu {GPU}: ")
    kernel.say("amdgpu:  in process GPU reset begin! pid 7")
    kernel.say(RESET, source=f"radeon {GPU}: ")
    assert read(log) == []


def missed(log, cursor):
    return [event.kind for event in log.take_backlog(cursor)]


@pytest.mark.parametrize("noise", [0, 12_000], ids=["short", "over 1 MiB"])
def test_a_restart_misses_and_repeats_nothing(kernel, noise):
    kernel.say(*["x" * 100] * noise, source="")
    kernel.say(RESET)
    first = kernel.follow()
    assert (missed(first, None), missed(first, None), read(first)) == (["reset"], [], [])
    kernel.say(RESET, FAULT)
    second = kernel.follow()
    assert missed(second, first.cursor) == ["reset", "page_fault"]
    kernel.say(FAULT, RESET)
    assert missed(kernel.follow(), second.cursor) == ["reset"]


@pytest.mark.parametrize("cursor", ["before:5", "", "nonsense", "first:x"])
def test_with_no_place_in_this_boot_the_log_is_read_from_its_beginning(kernel, cursor):
    kernel.say(RESET)
    assert missed(kernel.follow(), cursor) == ["reset"]


@pytest.mark.parametrize("lost", [0, 700])
def test_records_that_were_overwritten_are_counted_whether_we_were_there_or_away(kernel, lost):
    kernel.say(RESET)
    there = kernel.follow()
    cursor, kernel.sequence = there.cursor, kernel.sequence + lost
    kernel.say(RESET)
    there.read()
    kernel.path.write_text("".join(kernel.path.read_text().splitlines(keepends=True)[3:]))
    away = kernel.follow()
    assert (missed(away, cursor), away.records_lost, there.records_lost) == (["reset"], lost, lost)


def test_half_a_record_waits_for_the_rest(kernel):
    log = kernel.follow()
    with kernel.path.open("ab", buffering=0) as file:
        file.write(b"\xff\x00 noise\n3,0,0,-,caller=T1;amdgpu 0000:05:00.0: GPU res")
        assert read(log) == []
        file.write(b"et begin!\n")
    assert read(log) == [(GPU, "reset")]


def test_a_flood_is_read_in_bounded_parts(kernel):
    log = kernel.follow()
    kernel.say(*[RESET] * 20_000)
    parts = [len(events) for events in iter(log.read, [])]
    assert (sum(parts), len(parts) > 1) == (20_000, True)
    late = kernel.follow()
    kernel.say(FAULT)
    assert read(late) == [(GPU, "page_fault")]


def test_an_overrun_loses_only_what_was_overwritten(kernel, monkeypatch):
    log, real_read = kernel.follow(), os.read
    kernel.say(RESET)

    def overrun(*_):
        monkeypatch.setattr(os, "read", real_read)
        raise BrokenPipeError

    monkeypatch.setattr(os, "read", overrun)
    assert read(log) == [(GPU, "reset")]


def test_an_unreadable_log_names_the_cure_and_is_tried_again(kernel):
    kernel.path.unlink()
    log = kernel.follow()
    with pytest.raises(UserError, match=r"No such file.*path\.kernel_log"):
        read(log)
    assert log.cursor is None
    kernel.say(RESET)
    assert (read(log), missed(log, "first:-1")) == ([], ["reset"])


def test_the_real_log_is_read_to_its_end_without_waiting():
    log = KernelLog("/dev/kmsg", "/proc")
    try:
        log.read()
    except UserError as error:
        pytest.skip(str(error))
    finally:
        log.close()
    assert int(log.cursor.rpartition(":")[2]) >= 0
