"""Six jobs go wrong and one does not, on real daemons under a real Prometheus and a real VictoriaMetrics.

Each job has one GPU on the node `peers` and two on a node of its own, where the second is to blame.
"""

import json
import subprocess
import time
from contextlib import ExitStack

import pytest

from rigs.daemon import COMMAND, Daemon, eventually
from rigs.fake_nvml import FakeNvml
from rigs.nics import Switch
from rigs.prometheus import Prometheus, VictoriaMetrics, scraping
from rigs.staged import Stage

pytestmark = [pytest.mark.tools, pytest.mark.timeout(600)]

STORIES = ("hung", "slow", "epilog", "crashing", "flapping", "dead", "sound")
PHASE_SECONDS = 12


def work(gpu, megahertz=1700, watts=690):
    gpu.set(UtilizationRates="100 40", PowerUsage=watts * 1000, ClockInfo_1=megahertz)
    gpu.set_activity(graphics=100, sm=95, tensor=60, dram=20)


def spin(gpu):
    gpu.set(UtilizationRates="100 0", PowerUsage=134_000)
    gpu.set_activity(graphics=100, sm=18)


def rest(gpu):
    gpu.set(UtilizationRates="0 0", PowerUsage=70_000)
    gpu.set_activity()


class Node:
    def __init__(self, folder, gpus):
        self.nvml, self.jobs = FakeNvml(folder, gpus), folder / "jobs"
        self.jobs.mkdir()
        self.gpus, self.nics = self.nvml.gpus, []
        for number, gpu in enumerate(self.gpus):
            switch = Switch(self.nvml.sysfs)
            switch.take_in(gpu)
            self.nics.append(switch.add_nic(f"mlx5_{number}"))
        flags = "--sample.interval=1s", "--probe.when=never", f"--attribution.slurm-job-directory={self.jobs}"
        command = Stage(folder, probes="wrong").command
        self.daemon = Daemon(folder, *self.nvml.flags, *flags, env=self.nvml.env, command=command)
        self._records = 0

    def give(self, index, job):
        (self.jobs / self.gpus[index].address).write_text(job)

    def crash(self, index, program):
        self._records += 1
        place = self.gpus[index].address.removesuffix(".0")
        with self.daemon.kernel_log.open("a") as log:
            said = f"NVRM: Xid (PCI:{place}): 13, pid=70{self._records}, name={program}, Graphics Exception"
            log.write(f"4,{self._records},{int(time.monotonic() * 1e6)},-;{said}\n")


def play(nodes):
    peers = nodes["peers"]
    ranks = {
        name: [(peers, number), (nodes[name], 0), (nodes[name], 1)] for number, name in enumerate(STORIES)
    }

    def each(names, act):
        for name in names:
            for node, index in ranks[name]:
                act(name, node, index)

    crashing = nodes["crashing"]
    for earlier in ("first", "second"):
        crashing.give(1, earlier)
        crashing.daemon.wait_for(lambda now, job=earlier: now.select("hip_gpu_slurm_job_info", job_id=job))
        crashing.crash(1, earlier)
        time.sleep(3)
    each(STORIES, lambda name, node, index: (node.give(index, name), work(node.gpus[index])))
    work(nodes["slow"].gpus[1], megahertz=1200, watts=400)
    time.sleep(PHASE_SECONDS)

    each(("hung", "flapping", "dead"), lambda _, node, index: spin(node.gpus[index]))
    rest(nodes["hung"].gpus[1])
    nodes["flapping"].nics[1].flap(3)
    nodes["dead"].daemon.process.kill()
    crashing.crash(1, "third")
    time.sleep(PHASE_SECONDS)

    each(STORIES, lambda _, node, index: (node.give(index, ""), rest(node.gpus[index])))
    epilog = nodes["epilog"]
    epilog.daemon.wait_for(lambda now: not now.select("hip_gpu_slurm_job_info"))
    time.sleep(2)
    checked = epilog.daemon.run("check", "--probe-only", f"--gpu={epilog.gpus[1].address}")
    assert checked.returncode == 1, checked.stdout + checked.stderr


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stories")
    nodes = {name: Node(folder / name, 2) for name in STORIES} | {
        "peers": Node(folder / "peers", len(STORIES))
    }
    with ExitStack() as stack:
        for node in nodes.values():
            stack.enter_context(node.daemon).wait_for(lambda now: now.select("hip_gpu_waiting"), 120)
        targets = [
            {"targets": [one.daemon.address], "labels": {"instance": name}} for name, one in nodes.items()
        ]
        config = scraping(scrape_interval="1s", static_configs=targets)
        prometheus = stack.enter_context(Prometheus(folder / "prometheus", config))
        victoria = stack.enter_context(VictoriaMetrics(folder / "victoria", config))
        eventually(lambda: prometheus.query(f"sum(up) == {len(nodes)}"), 120)
        play(nodes)
        # VictoriaMetrics shows a sample only after 30 s.
        found = {"query": 'min_over_time(hip_gpu_health_finding{rule="wrong_answer"}[5s] offset 2s)'}
        eventually(
            lambda: json.loads(victoria.get("/api/v1/query", found)[1])["data"]["result"] or time.sleep(1),
            120,
        )
        yield {"prometheus": prometheus.url, "victoria": victoria.url}


def ask(url, job):
    done = subprocess.run(
        [*COMMAND, "job", job, "--prometheus", url, "--json"], capture_output=True, text=True
    )
    assert not done.stderr
    return done.returncode, json.loads(done.stdout)


@pytest.mark.parametrize("server", ["prometheus", "victoria"])
@pytest.mark.parametrize(
    ("job", "indexes", "reasons"),
    [
        ("hung", ["1"], {"went idle first"}),
        ("slow", ["1"], {"ran at 71% of its peers' clock, below the usual power cap"}),
        ("epilog", ["1"], {"wrong_answer"}),
        ("crashing", ["1"], {"Xid 13", "crashing_jobs"}),
        ("flapping", ["1"], {"nic_errors (mlx5_1 port 1)"}),
        ("dead", [], {"stopped answering"}),
    ],
)
def test_the_planted_cause_is_the_only_suspect(servers, server, job, indexes, reasons):
    code, report = ask(servers[server], job)
    assert (code, report["nodes"], report["gpus"]) == (1, 2, 3), report
    (suspect,) = report["suspects"]
    assert (suspect["node"], [card["index"] for card in suspect["gpus"]]) == (job, indexes)
    assert {reason["text"] for reason in suspect["reasons"]} - {"mismatch"} == reasons
    assert bool(suspect["reasons"][0]["seconds_after_job"]) == (job == "epilog")


@pytest.mark.parametrize("server", ["prometheus", "victoria"])
def test_a_sound_job_has_no_suspect(servers, server):
    code, report = ask(servers[server], "sound")
    assert (code, report["suspects"], report["stalled_unix"]) == (0, [], None), report
