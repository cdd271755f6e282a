"""Four nodes, each with something wrong, under one real Prometheus with the shipped rules.

probed   emulated AMD GPUs on the real HIP runtime: five sound, one with a bad unit, and one with no VRAM
amd      a synthetic tree of AMD GPUs, sampled only, with two Slurm jobs and a fault on most
nvidia   the stand-in NVML, with a pod and an Xid, and no runtime to probe with
down     a port on which nothing listens
"""

import socket
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import yaml

from rigs import rule_tests
from rigs.amd_cards import GIB, MI300X, RADEON, bad_pages, ras_counts
from rigs.amd_tree import AmdTree
from rigs.daemon import Daemon, eventually
from rigs.fake_nvml import ALL_LINKS, FakeNvml
from rigs.kfd import cards, faults
from rigs.kfd.machine import Machine
from rigs.kubelet import Kubelet
from rigs.procfs import FakeProcfs, pod_cgroup, slurm_cgroup
from rigs.prometheus import Prometheus, scraping

_PROMPT = (
    "--sample.interval=2s",
    "--health.link-for=0",
    "--health.stranded-vram-for=0",
    "--health.overheated-for=0",
)
_PATIENCE_SECONDS = 240
_SETTLED = (
    'count(gpu:hip_finding:active{instance=~".*amd.*"}) == 5',
    'ALERTS{alertname="HipGpuWrongAnswer"}',
    "model:hip_probe_rate:median",
    "hip_runtime_errors_total",
    "hip_gpu_xid_errors_total > 0",
    "DCGM_FI_PROF_PCIE_TX_BYTES",
)


def _probed(folder, stack):
    machine = stack.enter_context(Machine(folder, [cards.GFX90A] * 7))
    for gpu in range(6):
        machine.leave_free(64 << 20, gpu)  # keeps the standard level's buffer small
    machine.leave_free(12 << 20, gpu=6)
    machine.plant(faults.wrong_result("unit_fp32", machine.units()[1]), gpu=5)
    flags = "--probe.standard-interval=20s", "--probe.timeout=2m"
    return stack.enter_context(machine.daemon(*_PROMPT, *flags))


def _amd(folder, stack):
    tree = AmdTree(folder / "sys", [*[MI300X] * 5, replace(MI300X, compute_partition="CPX"), RADEON, MI300X])
    procfs = FakeProcfs(folder / "proc")
    procfs.add_process(4000, slurm_cgroup(88123))
    tree.add_process(4000, tree.gpus[5], GIB, partition=2)
    procfs.add_process(4001, slurm_cgroup(77))
    for gpu, megahertz in ((tree.gpus[0], 2000), (tree.gpus[4], 1200)):
        tree.add_process(4001, gpu, 2 * GIB)
        gpu.write("gpu_busy_percent", 100)
        gpu.write("mem_busy_percent", 40)
        gpu.write("hwmon/freq1_input", megahertz * 10**6)
    flags = f"--path.sysfs={tree.root}", f"--path.procfs={procfs.root}", "--probe.when=never"
    return tree, stack.enter_context(Daemon(folder, *_PROMPT, *flags, "--metrics.per-link=true"))


def _break_amd(tree, daemon):
    gpus = tree.gpus
    gpus[0].write("ras/umc_err_count", ras_counts(uncorrected=1, corrected=40, deferred=0))
    gpus[0].write("ras/gpu_vram_bad_pages", bad_pages("RR"))
    gpus[1].remove()
    gpus[2].set_link_width(8)
    gpus[3].write("mem_info_vram_used", 46 * GIB)
    gpus[4].write("hwmon/temp2_input", 104_000)
    gpus[6].write("gpu_busy_percent", "garbage")
    daemon.kernel_log.write_text(f"6,1,1000,-;amdgpu {gpus[0].address}: amdgpu: GPU reset begin!\n")


def _nvidia(folder, stack):
    nvml, kubelet = FakeNvml(folder, gpus=2), stack.enter_context(Kubelet())
    nvml.procfs.add_process(5000, pod_cgroup("trainer-7"))
    nvml.gpus[0].set_processes({5000: 10 * GIB})
    nvml.gpus[0].set(UtilizationRates="95 30")
    nvml.gpus[0].set_activity(graphics=95, tensor=60)
    for gpu in nvml.gpus:
        gpu.set_nvlinks(1)
        gpu.set_fields({(138, ALL_LINKS): 5, (139, ALL_LINKS): 6, 161: 0, 162: 0})
    kubelet.allocate("research", "trainer-7", "main", "nvidia.com/gpu", nvml.gpus[0].uuid)
    flags = *_PROMPT, *nvml.flags, kubelet.flag, "--probe.idle-for=0", "--health.slowed-for=1h"
    return nvml, stack.enter_context(Daemon(folder, *flags, env=nvml.env))


def _prometheus(folder, addresses):
    """Every rule group runs at the pace of the scrapes."""
    files = [*rule_tests.RULES.glob("compat-*.yml"), rule_tests.RULES / "alerts.yml"]
    groups = [group for path in files for group in yaml.safe_load(path.read_text())["groups"]]
    targets = [{"targets": [address], "labels": {"instance": name}} for name, address in addresses.items()]
    config = scraping(interval="2s", static_configs=targets) | {"rule_files": ["rules.yml"]}
    server = Prometheus(folder, config)
    (folder / "rules.yml").write_text(
        yaml.safe_dump({"groups": [group | {"interval": "2s"} for group in groups]})
    )
    return server


@contextmanager
def faulty_fleet(folder, naming="{}"):
    """Give its Prometheus, once that has seen every fault. `naming` makes a node's `instance` of its name."""
    with ExitStack() as stack:
        probed = _probed(folder / "probed", stack)
        tree, amd = _amd(folder / "amd", stack)
        nvml, nvidia = _nvidia(folder / "nvidia", stack)
        closed = stack.enter_context(socket.socket())
        closed.bind(("127.0.0.1", 0))
        addresses = {"probed": probed.address, "amd": amd.address, "nvidia": nvidia.address}
        addresses["down"] = "{}:{}".format(*closed.getsockname())
        instances = {naming.format(name): address for name, address in addresses.items()}
        prometheus = stack.enter_context(_prometheus(folder / "prometheus", instances))

        def wait_for(query):
            eventually(lambda: prometheus.query(query), _PATIENCE_SECONDS)

        wait_for("count(hip_gpu_up == 1) == 17")
        _break_amd(tree, amd)
        nvml.gpus[0].raise_xid(43)
        for query in _SETTLED:
            wait_for(query)
        yield prometheus
