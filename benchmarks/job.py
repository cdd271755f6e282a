"""What `hip-exporter job` costs beside one plain range query of the job's GPUs: `python benchmarks/job.py`.

A real Prometheus holds 80 minutes of the simulated fleet, with every series that the command reads. Two large
jobs and a small one have just ended, each with a rank that hung. The plain query is their GPUs' busy ratio,
at every scrape of the job. Each time is the best of five, and includes reading the reply. The command's also
includes starting it. It takes about five minutes, and 7 GiB of temporary disk.
"""

import argparse
import inspect
import json
import random
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from fleet import cpu_seconds, own_metric
from simulated_fleet import GPUS_A_NODE, SCRAPE_SECONDS, Series, real_node
from tabulate import tabulate

from hip_exporter.jobs import history
from rigs.daemon import COMMAND
from rigs.prometheus import Prometheus, promtool

GPUS = 10_000
MARGIN_SECONDS = 600  # of history, before the longest job and after all
ROUNDS = 5


class Job(NamedTuple):
    id: str
    nodes: range
    seconds: int
    stall_seconds: int


JOBS = (
    Job("101", range(512), 3600, 600),
    Job("102", range(512, 1024), 600, 240),
    Job("103", range(1024, 1032), 3600, 600),
)


def name_of(number):
    return f"rack{number // 16:02}-gpu{number % 16:02}:10942"


def write_history(path, node, end):
    """The first GPU of each job's first node is the one that hangs."""
    times = range(end - JOBS[0].seconds - MARGIN_SECONDS, end + MARGIN_SECONDS, SCRAPE_SECONDS)
    dice = random.Random(0)
    usual = {one: [f" {one.value_at(dice, when)} {when}\n" for when in times] for one in node}
    first_gpu = next(re.search(r'gpu="[^"]+"', one.labels)[0] for one in node if "gpu=" in one.labels)
    with path.open("w") as file:
        for number in range(GPUS // GPUS_A_NODE):
            job = next(
                (job for job in JOBS if number in job.nodes), Job(str(number // 8 + 1000), (), 3600, 0)
            )
            stall = range(end - job.stall_seconds, end)
            for one, samples in usual.items():
                has_hung = number in job.nodes[:1] and first_gpu in one.labels
                if one.name == "hip_gpu_slurm_job_info":
                    samples = [f" 1 {when}\n" for when in times if end - job.seconds <= when < end]
                elif one.name == "hip_gpu_waiting":
                    samples = [f" {when in stall and not has_hung:d} {when}\n" for when in times]
                elif one.name == "hip_gpu_busy_ratio":
                    idle_from = stall.start if has_hung else end
                    samples = [
                        f" 0 {when}\n" if when >= idle_from else sample
                        for when, sample in zip(times, samples, strict=True)
                    ]
                labels = one.labels.replace('job_id="1"', f'job_id="{job.id}"')
                labels = f'{labels},instance="{name_of(number)}",job="hip-exporter"'.lstrip(",")
                file.write(f"{one.name}{{{labels}}}".join(["", *samples]))
        file.write("# EOF\n")


def backfill(folder):
    """Give the time at which the jobs ended."""
    read = set(re.findall(r"hip_\w+", inspect.getsource(history))) | {"hip_gpu_slurm_job_info"}
    node = [Series("up", "", 1), *(one for one in real_node(folder / "node") if one.name in read)]
    end = int(time.time()) // 7200 * 7200 - 1800  # all of it lies in one block
    write_history(folder / "history", node, end)
    promtool("tsdb", "create-blocks-from", "openmetrics", folder / "history", folder / "data", timeout=1800)
    (folder / "history").unlink()
    return end


def best(server, act):
    """The least seconds by the clock, and the least of CPU on both sides."""

    def clocks():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.monotonic(), cpu_seconds(server) + time.process_time() + sum(children[:2])

    rounds = []
    for _ in range(ROUNDS):
        before = clocks()
        act()
        rounds.append([after - one for one, after in zip(before, clocks(), strict=True)])
    return map(min, zip(*rounds, strict=True))


def measure(server, job, end):
    gpus = len(job.nodes) * GPUS_A_NODE

    def plain():
        query = f'hip_gpu_busy_ratio and on (instance, gpu) hip_gpu_slurm_job_info{{job_id="{job.id}"}}'
        found = server.api("query_range", query=query, start=end - job.seconds, end=end, step=SCRAPE_SECONDS)
        assert len(found["result"]) == gpus

    def command():
        done = subprocess.run([*COMMAND, "job", job.id, "--prometheus", server.url, "--json"], stdout=-1)
        report = json.loads(done.stdout)
        assert (report["gpus"], [one["node"] for one in report["suspects"]]) == (
            gpus,
            [name_of(job.nodes[0])],
        )

    floor, floor_cpu = best(server, plain)
    asked = 'prometheus_http_requests_total{code="200",handler="/api/v1/query(?:_range)?"}'
    before = own_metric(server, asked)
    seconds, cpu = best(server, command)
    queries = (own_metric(server, asked) - before) / ROUNDS
    return gpus, job.seconds // 60, queries, seconds, floor, seconds / floor, cpu / floor_cpu


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prometheus", type=int, choices=(2, 3), default=2, help="its major version")
    major = parser.parse_args().prometheus
    with tempfile.TemporaryDirectory() as name:
        end = backfill(Path(name))
        with Prometheus(name, {}, major=major) as server:
            rows = [measure(server, job, end) for job in JOBS]
    headers = "GPUs", "Minutes", "Queries", "`job`, s", "Plain query, s", "Ratio", "Ratio of CPU"
    print(tabulate(rows, headers, tablefmt="github", floatfmt=".3g"))


if __name__ == "__main__":
    main()
