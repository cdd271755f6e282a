"""Which real processes of an idle GPU work on the host, and which hang."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import pytest

from hip_exporter.model.device import Identity
from hip_exporter.model.sample import Process, Reading, Sample
from hip_exporter.workers.host_work import HostWorkWatch
from rigs.daemon import Daemon, eventually
from rigs.fake_nvml import FakeNvml
from rigs.procfs import FakeProcfs

SAVES = "file = open(os.devnull, 'wb')\nwhile True: file.write(block); time.sleep(0.02)"
COMPILES = "while True: mmap.mmap(-1, 4096).write(b'x'); sum(range(9999))"
SPINS = "while True: os.sched_yield(); sum(range(999))"
RANKS = {
    "a checkpoint": (SAVES, True),
    "a compile": (COMPILES, True),
    "a compile in a grandchild": (f"if os.fork() or os.fork(): time.sleep(60)\n{COMPILES}", True),
    "asleep": ("time.sleep(60)", False),
    "a spin": (SPINS, False),
    "asleep, with a log": (
        "while True: print('x' * 200, file=open(os.devnull, 'w')); time.sleep(0.1)",
        False,
    ),
}


@contextlib.contextmanager
def rank(script):
    script = f"import mmap, os, time\nblock = bytes(4 << 20)\nprint(flush=True)\n{script}"
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, start_new_session=True
    ) as process:
        try:
            process.stdout.readline()
            yield process.pid
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def show_in(procfs, pid):
    """A test may run in a PID namespace of its own, so the rank's group is linked into a host's /proc."""
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if os.getpgid(int(name)) == pid:
                (procfs.root / name).symlink_to(f"/proc/{name}")


def held_by(pid, busy=0.0, compute=True):
    return Sample(
        Identity("a", "nvidia"), Reading(busy_ratio=busy, processes=(Process(pid, compute=compute),))
    )


def look(watch, sample, *, on_demand=False):
    watch.begin_cycle()
    return watch.is_working(sample, time.monotonic(), on_demand=on_demand)


@pytest.mark.parametrize(("script", "works"), RANKS.values(), ids=RANKS)
def test_a_rank_works_if_it_moves_data_or_computes_in_new_memory(tmp_path, script, works):
    def answer():
        show_in(procfs, pid)
        time.sleep(0.3)
        return look(watch, held_by(pid))

    procfs = FakeProcfs(tmp_path)
    watch = HostWorkWatch(str(procfs.root), "/sys")
    with rank(script) as pid:
        assert answer() is None
        assert eventually(answer) if works else (answer(), answer()) == (False, False)


@pytest.mark.parametrize(
    ("cgroup", "stat", "ticks", "host_pages", "works"),
    [
        ("0::/job_7", "file_dirty 4000000\nfile_writeback 4000000", 6, 5000, True),
        ("4:memory:/job_7\n0::/", "dirty 8000000\ntotal_dirty 8000000", 6, 5000, True),
        ("0::/job_7", "file_dirty 4096", 60, 5000, False),  # it spins, and another job saves
        ("0::/job_7", "file_dirty 8000000", 60, 0, False),  # the storage hangs
        ("0::/job_7", "file_dirty 8000000", 0, 5000, False),  # it sleeps, and another of its job saves
    ],
)
def test_the_hosts_writes_count_for_a_rank_whose_own_are_hidden(
    tmp_path, cgroup, stat, ticks, host_pages, works
):
    procfs, folder = FakeProcfs(tmp_path / "proc"), tmp_path / "fs/cgroup" / ("memory" * ("memory" in cgroup))
    procfs.add_process(77, f"{cgroup}\n")
    (folder / "job_7").mkdir(parents=True)
    (folder / "job_7/memory.stat").write_text(f"{stat}\n")
    watch = HostWorkWatch(str(procfs.root), str(tmp_path))
    for second in (0, 1):
        (procfs.root / "77/stat").write_text(
            f"77 (a) b) S 1 77 77 0 -1 0 0 0 0 0 0 {ticks * second} 0 0 20 0\n"
        )
        (procfs.root / "vmstat").write_text(f"nr_dirty 9\nnr_dirtied {host_pages * second}\n")
        answer = watch.is_working(held_by(77), second, on_demand=False)
    assert answer is works


def test_nothing_is_said_of_a_busy_gpu_or_of_processes_out_of_sight(tmp_path):
    procfs = FakeProcfs(tmp_path)
    watch = HostWorkWatch(str(procfs.root), "/sys")
    with rank("time.sleep(60)") as pid:
        show_in(procfs, pid)
        for sample in (held_by(pid, busy=1.0), held_by(pid, compute=False), held_by(pid + 10**7)):
            assert (look(watch, sample), look(watch, sample)) == (None, None)
        assert (look(watch, held_by(pid)), look(watch, held_by(pid))) == (None, False)
        assert look(watch, held_by(pid, busy=1.0), on_demand=True) is False
        procfs.enter_container(host_procfs=True)
        assert look(watch, held_by(pid)) is None


def test_the_daemon_shows_a_checkpoint_until_its_rank_stops(tmp_path):
    nvml = FakeNvml(tmp_path)
    (gpu,) = nvml.gpus
    flags = ("--sample.interval=200ms", "--probe.when=never")
    with rank(SAVES) as pid, Daemon(tmp_path, *nvml.flags, *flags, env=nvml.env) as daemon:
        show_in(nvml.procfs, pid)
        gpu.set_processes({pid: 1 << 30})
        daemon.wait_for(lambda now: now.value("hip_gpu_host_working", gpu=gpu.address) == 1)
        os.kill(pid, signal.SIGSTOP)
        metrics = daemon.wait_for(lambda now: now.value("hip_gpu_host_working", gpu=gpu.address) == 0)
    assert metrics.findings(gpu.address) == set()
