import os
import re
import threading
import time

import pytest

from hip_exporter.vendors.cpu.limits import usable_bytes
from hip_exporter.vendors.opening import open_runtime
from hip_exporter.vendors.runtime import CannotTestError
from rigs import tools
from rigs.probe_worker import probe_request

SOURCE = """
typedef unsigned long long u64;
extern "C" __global__ void append_digit(u64* cell, u64 digit) { *cell = *cell * 10 + digit; }
extern "C" __global__ void where(u64* units) { units[blockIdx.x] = host_unit_id(); }
extern "C" __global__ void ninth(u64* cell, u64, u64, u64, u64, u64, u64, u64, u64 last) { *cell = last; }
extern "C" __global__ void count(u64* cells) {
  u64 me = blockIdx.x * blockDim.x + threadIdx.x;
  atomicAdd(cells, 1);
  atomicMax(cells + 1, me);
}
// Threads past `active` leave before the barriers, as they may on a GPU.
extern "C" __global__ void rotate(u64* cells, u64 active, u64 turns) {
  __shared__ u64 ring[1024];
  if (threadIdx.x >= active) return;
  u64 mine = blockIdx.x * active + threadIdx.x;
  for (u64 turn = 0; turn < turns; turn++) {
    ring[threadIdx.x] = mine;
    __syncthreads();
    mine = ring[(threadIdx.x + 1) % active];
    __syncthreads();
  }
  cells[blockIdx.x * active + threadIdx.x] = mine;
}
extern "C" __global__ void multiply_add(double* x) { x[3] = x[0] * x[1] + x[2]; }
"""


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def bare(cache):
    return open_runtime(probe_request(cache))


@pytest.fixture
def runtime(bare):
    tools.require_program("c++")
    bare.load(bare.compile(SOURCE))
    return bare


def run(runtime, kernel, blocks, threads, *arguments, words):
    buffer = runtime.allocate_host(8 * words)
    runtime.launch(kernel, blocks, threads, buffer.address, *arguments)
    runtime.wait()
    return list(buffer.view.cast("Q"))


def test_work_waits_its_turn_in_the_stream(runtime):
    host, device, seen, gate = runtime.allocate_host(8), runtime.allocate(8), [], threading.Event()
    cell = host.view.cast("Q")
    runtime.call_back(gate.wait)
    runtime.copy("host_to_device", device, host.address, 8)
    runtime.launch("append_digit", 1, 1, device, 2)
    runtime.launch("append_digit", 1, 1, device, 3)
    runtime.copy("device_to_host", host.address, device, 8)
    runtime.call_back(lambda: seen.append(cell[0]))
    cell[0] = 1
    gate.set()
    runtime.free(device)
    assert seen == [123]


def test_marks_time_the_stream_and_not_the_caller(bare):
    start = bare.mark()
    bare.call_back(lambda: time.sleep(0.05))
    end = bare.mark()
    bare.wait()
    assert bare.elapsed_seconds(start, end) >= 0.05


def test_blocks_visit_every_allowed_core(runtime):
    cores = sorted(os.sched_getaffinity(0))
    assert runtime.properties.multiprocessors == len(cores)
    assert run(runtime, "where", 3 * len(cores), 1, words=3 * len(cores)) == cores * 3
    assert sorted(os.sched_getaffinity(0)) == cores


def test_a_block_that_could_not_be_moved_reports_where_it_ran(runtime, monkeypatch):
    only, pin = max(os.sched_getaffinity(0)), os.sched_setaffinity
    monkeypatch.setattr(os, "sched_setaffinity", lambda thread, _: pin(thread, {only}))
    assert set(run(runtime, "where", 8, 1, words=8)) == {only}


@pytest.mark.parametrize(("threads", "active"), [(1, 1), (256, 256), (256, 100), (1024, 1024)])
def test_barriers_order_shared_memory(runtime, threads, active):
    expected = [block * active + (thread + 5) % active for block in range(3) for thread in range(active)]
    assert run(runtime, "rotate", 3, threads, active, 5, words=3 * active) == expected


def test_atomics_hold_across_cores(runtime):
    assert run(runtime, "count", 2000, 256, words=2) == [512_000, 511_999]


def test_arguments_keep_all_their_bits(runtime):
    assert run(runtime, "ninth", 1, 1, *range(7), 2**64 - 2, words=1) == [2**64 - 2]


def test_a_multiply_and_an_add_are_rounded_apart(runtime):
    buffer = runtime.allocate_host(32)
    values = buffer.view.cast("d")
    values[0], values[1], values[2], values[3] = 1 + 2**-30, 1 - 2**-30, -1.0, 9.0
    runtime.launch("multiply_add", 1, 1, buffer.address)
    runtime.wait()
    assert values[3] == 0


def test_a_refused_launch_is_raised_by_wait(runtime):
    with pytest.raises(CannotTestError, match="EINVAL"):
        run(runtime, "where", 1, 1025, words=1)


def test_more_than_is_available_is_refused(bare):
    with pytest.raises(CannotTestError) as raised:
        bare.allocate(2 * bare.properties.total_memory_bytes)
    assert (raised.value.skip.reason, raised.value.failure.name) == ("low_memory", "ENOMEM")


def test_a_compile_error_is_quoted(runtime):
    with pytest.raises(CannotTestError, match="nothing") as raised:
        runtime.compile("int x = nothing;")
    assert raised.value.failure.device == "cpu"


def test_cxx_may_hold_arguments_and_they_key_the_cache(runtime, monkeypatch):
    source = 'extern "C" __global__ void value(unsigned long long* cell) { *cell = VALUE; }'
    for value in (4, 5):
        monkeypatch.setenv("CXX", f"{tools.require_program('c++')} -DVALUE={value}")
        runtime.load(runtime.compile(source))
        assert run(runtime, "value", 1, 1, words=1) == [value]


@pytest.mark.parametrize("command", ["/absent/c++", "'unclosed"])
def test_a_cxx_that_is_no_program_is_named(bare, monkeypatch, command):
    monkeypatch.setenv("CXX", command)
    with pytest.raises(CannotTestError, match=re.escape(f"CXX is {command}")):
        bare.compile(SOURCE)


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/a/b", {"a/b/memory.max": "max"}, 8 << 20),
        ("0::/a/b", {"a/b/memory.max": 9000, "a/memory.max": 5000, "a/memory.current": 1000}, 4000),
        ("0::/", {"memory.max": 5000, "memory.current": 4000, "memory.stat": "inactive_file 500"}, 1500),
        ("0::/", {"memory.max": 5000, "memory.current": 6000}, 0),
        ("5:cpu:/\n4:memory:/a", {"memory/a/memory.limit_in_bytes": 3000}, 3000),
    ],
)
def test_usable_memory_heeds_cgroups(tmp_path, membership, files, expected):
    contents = {f"sys/fs/cgroup/{name}": value for name, value in files.items()}
    contents |= {"proc/meminfo": "MemFree: 1 kB\nMemAvailable:  8192 kB", "proc/self/cgroup": membership}
    for name, value in contents.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    assert usable_bytes(tmp_path) == expected
