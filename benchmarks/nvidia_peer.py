"""The whole daemon on an idle NVIDIA GPU, beside nvitop-exporter: `python benchmarks/nvidia_peer.py`."""

import argparse
import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tabulate import tabulate
from weighing import bare_server, count_series, cpu_seconds, port_of, pss_mib, scrape, scrape_in_turn

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from hip_exporter.config.settings import Settings
from rigs.daemon import Daemon, eventually

CYCLES = 6
INTERVAL_SECONDS = Settings().sample.interval_seconds
PROBES = 4
# As shipped, it connects a socket to a private address at every start, to learn its own.
PEER = """
import nvitop_exporter.cli as cli, nvitop_exporter.exporter as exporter
cli.get_ip_address = exporter.get_ip_address = lambda: "127.0.0.1"
cli.main()
"""


def answers(port):
    with contextlib.suppress(ConnectionError):
        return b"\ngpu_memory_used" in scrape(port)[1]


@contextlib.contextmanager
def nvitop_exporter():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-c", PEER, "--bind-address=127.0.0.1", f"--port={port}"]
    command.append(f"--interval={INTERVAL_SECONDS}")
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: answers(port))
            yield process.pid, port
        finally:
            process.kill()


def runs(count):
    return lambda now: (now.value("hip_probe_runs_total") or 0) >= count


def on_real_gpus(folder, *flags):
    return Daemon(folder, "--path.sysfs=/sys", *flags)


def cpu_ms_a_cycle(servers):
    """Each (pid, port) is scraped once an interval."""
    started, before = time.monotonic(), [cpu_seconds(pid) for pid, _ in servers]
    for cycle in range(1, CYCLES + 1):
        time.sleep(max(started + cycle * INTERVAL_SECONDS - time.monotonic(), 0))
        for _, port in servers:
            scrape(port)
    return [(cpu_seconds(pid) - was) / CYCLES * 1e3 for (pid, _), was in zip(servers, before, strict=True)]


def side_by_side(folder):
    """Both sample at our default interval. Gives our CPU for a cycle."""
    with on_real_gpus(folder) as daemon, nvitop_exporter() as peer:
        daemon.wait_for(runs(1), 120)
        time.sleep(INTERVAL_SECONDS + 1)  # activity needs two samples
        servers = [(daemon.process.pid, port_of(daemon)), peer]
        bodies = [scrape(port)[1] for _, port in servers]
        if b"\nhip_gpu_activity_ratio{" not in bodies[0]:
            print("This GPU gives no activity, so its cost is not in these figures.")
        cpu_ms = cpu_ms_a_cycle(servers)
        memory = [pss_mib(pid) for pid, _ in servers]
        with bare_server(bodies[0]) as floor:
            times = scrape_in_turn([*(port for _, port in servers), floor], 1000, 0.001)
    ours, theirs = [
        (series, *taken, cpu, cpu / series * 1e3, mib)
        for series, taken, cpu, mib in zip(map(count_series, bodies), times, cpu_ms, memory, strict=False)
    ]
    rows = [
        ("hip-exporter", *ours),
        ("nvitop-exporter", *theirs),
        ("ratio", *(one / other for one, other in zip(ours, theirs, strict=True))),
        ("target ratio", None, 0.2, None, None, 0.75, 1.45),
        ("bare http.server", ours[0], *times[2]),
    ]
    headers = ("", "Series", "Median ms", "p99 ms", "CPU ms a cycle", "CPU us a series", "PSS MiB")
    print(tabulate(rows, headers, "github", floatfmt=".2f"), end="\n\n")
    return cpu_ms[0]


def cpu_ms_a_probe(folder, *flags):
    """The daemon's part, its look and its rendering, is counted with the child's."""
    with on_real_gpus(folder, "--sample.interval=1h", *flags) as daemon:
        marks = []
        for count in (1, 1 + PROBES):
            wanted = f'hip_probe_runs_total{{gpu="{gpu_of(daemon)}"}} {count}.0'.encode()
            while wanted not in scrape(port_of(daemon))[1]:
                time.sleep(0.2)
            marks.append(cpu_seconds(daemon.process.pid))
    return (marks[1] - marks[0]) / PROBES * 1e3


def gpu_of(daemon):
    return daemon.wait_for(lambda now: now.select("hip_gpu_up")).select("hip_gpu_up")[0].labels["gpu"]


def at_the_defaults(folder, cycle_ms):
    """An hour's work, summed from its three parts."""
    probe = Settings().probe
    parts = [
        ("sample and scrape", cycle_ms, INTERVAL_SECONDS),
        ("quick probe", cpu_ms_a_probe(folder, "--probe.interval=1s"), probe.interval_seconds),
        (
            "standard probe",
            cpu_ms_a_probe(folder, "--probe.standard-interval=1s"),
            probe.standard_interval_seconds,
        ),
    ]
    rows = [(name, cpu_ms, seconds, cpu_ms / seconds / 10) for name, cpu_ms, seconds in parts]
    rows.append(("in all", None, None, sum(row[3] for row in rows)))
    print(tabulate(rows, ("At the defaults", "CPU ms", "Every (s)", "% of a core"), "github", floatfmt=".3f"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-only", action="store_true", help="leave out the cost of probes")
    peer_only = parser.parse_args().peer_only
    if not shutil.which("nvidia-smi"):
        print("There is no NVIDIA GPU, so nvitop-exporter is not measured.")
        sys.exit()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    with tempfile.TemporaryDirectory() as scratch:
        cycle_ms = side_by_side(Path(scratch))
        if not peer_only:
            at_the_defaults(Path(scratch), cycle_ms)
