"""The CUDA runtime on a real NVIDIA GPU, with nvidia-smi and PyTorch as witnesses."""

import json
import shutil
import subprocess
import sys
from importlib.util import find_spec

import msgspec
import pytest

from hip_exporter.host.pci import parse_address
from hip_exporter.model.device import Partition
from hip_exporter.model.probe import Finished, Opened
from rigs.probe_worker import probe_request, run_script, run_worker

pytestmark = pytest.mark.gpu

KERNELS = """
extern "C" __global__ void add(unsigned long long* cells, unsigned long long value) {
  cells[blockIdx.x * blockDim.x + threadIdx.x] += value;
}
"""
OPEN = f"runtime = open_runtime(request); runtime.load(runtime.compile({KERNELS!r}))\n"


def smi(field):
    command = ["nvidia-smi", "-i", "0", f"--query-gpu={field}", "--format=csv,noheader,nounits"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


@pytest.fixture(scope="module")
def gpu(tmp_path_factory):
    if not shutil.which("nvidia-smi"):
        pytest.skip("there is no NVIDIA GPU")
    address, partition = parse_address(smi("pci.bus_id")), Partition(visible_as=smi("uuid"))
    return probe_request(tmp_path_factory.mktemp("cache"), "nvidia", address, partition=partition, level=None)


@pytest.fixture(scope="module")
def properties(gpu):
    transcript = run_worker(gpu, {"CUDA_VISIBLE_DEVICES": ""})
    assert transcript.last == Finished("complete")
    return transcript.all(Opened)[0].properties


def test_properties_agree_with_nvidia_smi(properties):
    assert properties.name == smi("name")
    assert properties.compute_capability == smi("compute_cap")
    assert properties.memory_clock_hertz == int(smi("clocks.max.memory")) * 10**6
    assert properties.ecc_enabled == (smi("ecc.mode.current") == "Enabled")
    assert properties.compute_mode == smi("compute_mode").lower()
    assert properties.total_memory_bytes == pytest.approx(int(smi("memory.total")) << 20, rel=0.05)
    assert f"Version: {properties.runtime_version} " in subprocess.check_output("nvidia-smi", text=True)
    unknown = {name for name, value in msgspec.structs.asdict(properties).items() if value is None}
    assert unknown <= {"target", "matrix_library"}  # HIP's, and an optional library's


def test_properties_agree_with_pytorch(gpu, properties):
    if not find_spec("torch"):
        pytest.skip("PyTorch is not installed")
    names = {
        "multi_processor_count": properties.multiprocessors,
        "max_threads_per_multi_processor": properties.max_threads_per_multiprocessor,
        "total_memory": properties.total_memory_bytes,
        "L2_cache_size": properties.l2_cache_bytes,
        "warp_size": properties.warp_size,
    }
    script = (
        "import json, sys, torch; device = torch.cuda.get_device_properties(0);"
        "print(json.dumps({name: getattr(device, name) for name in sys.argv[1:]}))"
    )
    assert json.loads(subprocess.check_output([sys.executable, "-c", script, *names])) == names


def test_another_address_is_never_tested_in_its_place(gpu):
    transcript = run_worker(msgspec.structs.replace(gpu, address="0000:fe:1f.7", level="quick"))
    assert transcript.last.ending == "could_not_test"
    assert gpu.address in transcript.last.skip.message
    assert not transcript.all(Opened)


def test_work_runs_in_order_and_is_timed(gpu):
    script = """
host, device, seen = runtime.allocate_host(512), runtime.allocate(512), []
cells = host.view.cast("Q")
cells[63] = 5
start = runtime.mark()
runtime.copy("host_to_device", device, host.address, 512)
runtime.launch("add", 2, 32, device, 2**63)
runtime.copy("device_to_host", host.address, device, 512)
runtime.call_back(lambda: seen.append(cells[63]))
end = runtime.mark()
runtime.wait()
answer([seen, runtime.elapsed_seconds(start, end)])
"""
    seen, seconds = run_script(OPEN + script, gpu)
    assert seen == [2**63 + 5]
    assert seconds > 0


def test_out_of_memory_is_no_fault_and_keeps_its_details(gpu):
    script = """
try:
    runtime.allocate(1 << 44)
except CannotTestError as error:
    answer([error.skip.reason, error.failure])
"""
    reason, failure = run_script(OPEN + script, gpu)
    assert reason == "low_memory"
    assert failure.pop("site").startswith("compute/gpu.py:")
    assert failure == {
        "type": "CallFailure",
        "call": "cuMemAlloc",
        "code": 2,
        "name": "CUDA_ERROR_OUT_OF_MEMORY",
        "description": "out of memory",
        "device": gpu.address,
    }
