"""Made-up jobs at their real pace, written into a Prometheus's past. Each has nodes of its own.

A history takes minutes since the job began, and gives how one GPU differs from a sound one just then.
"""

import time
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass

from rigs.prometheus import Prometheus, promtool

SCRAPE_SECONDS = 30
WORKING = {"busy": 0.99, "waiting": 0, "megahertz": 1700, "watts": 690, "tensor": 0.6}
WAITING = {"busy": 1, "waiting": 1, "megahertz": 1980, "watts": 134, "tensor": 0}
IDLE = {"busy": 0, "waiting": 0, "megahertz": 345, "watts": 70, "tensor": 0}


@dataclass
class PastJob:
    """`happens(minute, node, gpu)` gives readings, `findings` ({rule: failed}), `xids`, `up` or `held`."""

    id: str
    happens: Callable = lambda minute, node, gpu: None
    minutes: int = 60
    nodes: int = 3
    gpus: int = 2
    scrape_seconds: int = SCRAPE_SECONDS
    labels: str = ""

    def node(self, number):
        return f"{self.id.replace('/', '-')}-n{number}:10942"

    def holder(self, node):
        namespace, slash, pod = self.id.partition("/")
        if slash:
            return f'hip_gpu_pod_info{{namespace="{namespace}",pod="{pod}-{node}",container="main",'
        return f'hip_gpu_slurm_job_info{{job_id="{self.id}",'


def address(gpu):
    return f"0000:{gpu + 1}5:00.0"


def _gpu_lines(job, node, gpu, now):
    """Each is a series up to the place for its target's labels, and its value."""
    yield f'hip_gpu_info{{index="{gpu}",serial="S{node}{gpu}",model="H100",', 1
    yield 'hip_gpu_nic_info{nic="mlx5_0",port="1",', 1
    yield "hip_gpu_power_cap_watts{", 700
    yield 'hip_gpu_clock_hertz{domain="core",', now["megahertz"] * 10**6
    yield 'hip_gpu_activity_ratio{resource="tensor",', now["tensor"]
    yield "hip_gpu_busy_ratio{", now["busy"]
    yield "hip_gpu_power_watts{", now["watts"]
    yield "hip_gpu_waiting{", now["waiting"]
    yield "hip_gpu_host_working{", now.get("host_working")
    yield 'hip_gpu_throttled{cause="thermal",', now.get("hot")
    yield "hip_gpu_last_proved_timestamp_seconds{", now.get("proved")
    yield job.holder(node), 1 if now["held"] else None
    for code, count in ({13: 0, 45: 0} | now.get("xids", {})).items():
        yield f'hip_gpu_xid_errors_total{{code="{code}",', count
    for rule, failed in now.get("findings", {}).items():
        drill = 'drill="true",' * (failed == "drill")
        yield f'hip_gpu_health_finding{{{drill}rule="{rule}",', 1
        yield f'hip_gpu_health_finding_failed{{rule="{rule}",', None if drill else int(failed)


def _scrapes(job, end_unix):
    """The job ends at `end_unix`. Its nodes are scraped from 10 minutes before it until 20 after."""
    start = end_unix - 60 * job.minutes
    for node in range(job.nodes):
        target = f'instance="{job.node(node)}",job="hip-exporter"{job.labels}'
        # Prometheus spreads its scrapes over the interval.
        for when in range(start - 600 + 7 * node, end_unix + 1200, job.scrape_seconds):
            minute = (when - start) / 60
            usual = WORKING | {"held": True} if 0 <= minute < job.minutes else IDLE | {"held": False}
            states = [usual | (job.happens(minute, node, gpu) or {}) for gpu in range(job.gpus)]
            up = states[0].get("up", 1)
            if up is not None:
                yield f"up{{{target}}} {up} {when}\n"
            for gpu, now in enumerate(states if up else ()):
                for series, value in _gpu_lines(job, node, gpu, now):
                    if value is not None:
                        yield f'{series}gpu="{address(gpu)}",{target}}} {value} {when}\n'


@contextmanager
def remembering(folder, jobs, major=2):
    """Give a Prometheus that holds these jobs, and the time at which they all ended."""
    end_unix = int(time.time()) // 3600 * 3600 - 4 * 3600 + 1020
    folder.mkdir(exist_ok=True)
    with (folder / "history").open("w") as file:
        for job in jobs:
            file.writelines(_scrapes(job, end_unix))
        file.write("# EOF\n")
    promtool(
        "tsdb",
        "create-blocks-from",
        "openmetrics",
        "--max-block-duration=200h",
        folder / "history",
        folder / "data",
    )
    with Prometheus(folder, {}, major=major) as server:
        yield server, end_unix
