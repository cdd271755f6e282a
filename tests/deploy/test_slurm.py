"""The wrappers under a real Slurm, with the real commands on emulated AMD GPUs."""

import re
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from rigs import slurm, tools
from rigs.daemon import COMMAND, eventually
from rigs.kfd import cards, faults
from rigs.kfd.machine import Machine
from rigs.prometheus import Prometheus, scraping
from rigs.reboot import Host
from rigs.sandbox import run

pytestmark = pytest.mark.tools

DEPLOY = tools.REPOSITORY / "deploy"
# Slurm's GPU 0 is our GPU 1.
DEVICES = ["/dev/dri/renderD129", "/dev/dri/renderD128"]


class Wrappers:
    """A copy of deploy/slurm, in whose site.bash `hip-exporter` runs `script`."""

    def __init__(self, folder, script):
        self.folder = shutil.copytree(DEPLOY / "slurm", folder / "wrappers")
        self.job_directory = folder / "jobs"
        self.job_directory.mkdir()
        (self.folder / "hip-exporter").write_text(f"#!/bin/bash\n{script}\n")
        (self.folder / "hip-exporter").chmod(0o755)
        self.set(f"PATH={self.folder}:$PATH JOB_DIRECTORY={self.job_directory} TIME_LIMIT=200s")
        self.set("DRAIN_SPREAD_SECONDS=1")

    def set(self, line):
        with (self.folder / "site.bash").open("a") as site:
            print(line, file=site)

    def jobs(self):
        return {path.name: sorted(path.read_text().split()) for path in self.job_directory.glob("[!.]*")}

    def call(self, cluster, name, job=7, gpus="0", sluid="", account=""):
        variables = f"SLURM_JOB_ID={job}", f"SLURM_JOB_GPUS={gpus}", f"SLURMD_NODENAME={slurm.NODE}"
        variables += (f"SLURM_JOB_SLUID={sluid}", f"SLURM_JOB_ACCOUNT={account}")
        return cluster.sandbox.run("env", "-i", *variables, self.folder / name, check=False)


@pytest.fixture
def machine(tmp_path):
    with Machine(tmp_path / "machine", [cards.GFX1100] * 2) as machine:
        assert [f"/dev/dri/renderD{gpu.render_minor}" for gpu in machine.tree.gpus] == DEVICES[::-1]
        yield machine


@pytest.fixture
def wrappers(tmp_path, machine):
    variables = [f"{name}={value}" for name, value in machine.env.items()]
    wrappers = Wrappers(tmp_path, f'exec env {shlex.join([*variables, *machine.command])} "$@"')
    paths = f"--path.state={machine.folder}/daemon/state", f"--path.cache={tmp_path.parent}/slurm-cache"
    wrappers.set(f"EPILOG_LEVEL=quick FLAGS=({shlex.join([*machine.flags, *paths])})")
    return wrappers


def start_cluster(folder, **settings):
    gres = "".join(f"Name=gpu File={device}\n" for device in DEVICES)
    return slurm.cluster(folder, gres, DEVICES, len(DEVICES), **settings)


@pytest.fixture
def cluster(tmp_path, wrappers):
    manual = (tools.REPOSITORY / "docs/slurm.md").read_text()
    (advised,) = re.findall(r"^SchedulerParameters=(.*)", manual, re.MULTILINE)
    scripts = {"Prolog": wrappers.folder / "prolog", "Epilog": wrappers.folder / "epilog"}
    with start_cluster(tmp_path, **scripts, SchedulerParameters=f"batch_sched_delay=0,{advised}") as it:
        yield it


def test_a_job_has_its_own_gpu_tested_and_is_named_on_it(tmp_path, machine, wrappers, cluster):
    machine.plant(faults.wrong_result("unit_integer", machine.units()[1]), gpu=0)
    flags = "--probe.when=never", "--sample.interval=200ms"
    with machine.daemon(*flags, f"--attribution.slurm-job-directory={wrappers.job_directory}") as daemon:
        job = cluster.submit("touch started; until [ -e finish ]; do sleep 0.1; done", gpus=1)
        cluster.wait_for((tmp_path / "started").exists)
        by_prolog = machine.launches(gpu=1)
        assert by_prolog
        metrics = daemon.wait_for(lambda metrics: metrics.select("hip_gpu_slurm_job_info"))
        assert metrics.by("gpu", "hip_gpu_slurm_job_info", job_id=job) == {machine.addresses[1]: 1}

        (tmp_path / "finish").touch()
        cluster.wait_for(lambda: cluster.job_state(job) == "COMPLETED")
        daemon.wait_for(lambda metrics: not metrics.select("hip_gpu_slurm_job_info"))
    assert len(machine.launches(gpu=1)) > len(by_prolog)
    assert machine.launches(gpu=0) == []
    assert wrappers.jobs() == {}
    assert cluster.node()[0] == "idle"


def test_a_fault_that_the_prolog_finds_drains_pages_keeps_its_evidence_and_fails_the_next_prolog(
    tmp_path, machine, wrappers, cluster
):
    gpu = machine.addresses[1]
    machine.plant(faults.wrong_result("unit_integer", machine.units()[1]), gpu=1)
    with machine.daemon("--probe.when=never") as daemon:
        config = {**scraping(daemon.address), "rule_files": [str(DEPLOY / "prometheus/alerts.yml")]}
        with Prometheus(tmp_path / "prometheus", config) as prometheus:
            job = cluster.submit("touch started", gpus=1)
            cluster.wait_for(lambda: cluster.node()[0] == "drained" and cluster.job_state(job) == "PENDING")
            ((alert, _),) = eventually(lambda: prometheus.query('ALERTS{alertstate="firing"}'), 60)
        assert (alert["alertname"], alert["gpu"]) == ("HipGpuWrongAnswer", gpu)
        assert cluster.node()[1].startswith(f"hip-exporter: failed: {gpu} wrong_answer")
        assert "Priority=0 " not in cluster.sandbox.run("scontrol", "show", "job", job).stdout, "it is held"
        assert (wrappers.jobs(), (tmp_path / "started").exists()) == ({}, False)
        (evidence,) = daemon.status()["gpus"][1]["evidence"]
        assert evidence["first"]["outcome"] == evidence["repeat"]["outcome"] == "wrong_answer"

        machine.mend(gpu=1)
        assert wrappers.call(cluster, "prolog", gpus="0").returncode == 1
        assert wrappers.call(cluster, "prolog", gpus="1").returncode == 0


@pytest.mark.parametrize(("percent", "exit_code", "state"), [(20, 0, "idle"), (60, 1, "drained")])
def test_past_a_share_of_nodes_drained_by_us_the_wrappers_only_log(tmp_path, percent, exit_code, state):
    wrappers = Wrappers(tmp_path, "echo failed: node missing; exit 1")
    wrappers.set(f"MAX_DRAINED_PERCENT={percent}")
    with_gpus = "other[1-3] NodeHostname=other[1-3] NodeAddr=127.0.0.[3-5] Gres=gpu:1"
    without = "plain[1-9] NodeHostname=plain[1-9] NodeAddr=127.0.0.[11-19]"
    with start_cluster(tmp_path, NodeName=f"{with_gpus}\nNodeName={without}") as cluster:
        for nodes, reason in (("other[1-2]", "hip-exporter: failed"), ("other3", "RMA 12")):
            cluster.sandbox.run("scontrol", "update", f"NodeName={nodes}", "State=DRAIN", f"Reason={reason}")
        done = wrappers.call(cluster, "prolog")
        assert (done.returncode, cluster.node()[0]) == (exit_code, state)
    assert ("has drained 2 of 4 GPU nodes" in done.stderr) == (state == "idle")


@pytest.mark.parametrize(
    ("state", "drains"),
    [
        ("MIXED+POWER_DOWN", True),
        ("MIXED NextState=DOWN", True),
        ("MIXED+DRAIN", False),
        ("DOWN+NOT_RESPONDING", False),
    ],
)
def test_only_a_node_that_is_out_of_service_is_spared_a_drain(tmp_path, state, drains):
    wrappers = Wrappers(tmp_path, "echo failed: node missing; exit 1")
    scontrol = wrappers.folder / "scontrol"
    scontrol.write_text(
        f'#!/bin/bash\n[[ $1 == update ]] && echo drained || echo "NodeName=a State={state}"\n'
    )
    scontrol.chmod(0o755)
    said = subprocess.run(
        [wrappers.folder / "health-check"], env={"SLURMD_NODENAME": "a"}, capture_output=True, text=True
    )
    assert ("drained" in said.stdout) == drains


def test_a_list_that_is_cut_down_to_one_jobs_gpus_is_not_remembered_for_the_next(tmp_path):
    wrappers = Wrappers(tmp_path, 'echo "$@" >&2')
    with start_cluster(tmp_path, start=False) as cluster:
        for position, device in enumerate(DEVICES):
            # What slurmd lists from inside a job's cgroup, when it detects the GPUs itself.
            listed = (
                f"slurmd: Gres Name=gpu Type=(null) Count=1 Index=0 ID=7696487 File={device} Cores=(null)"
            )
            (wrappers.folder / "slurmd").write_text(f"#!/bin/bash\necho '{listed}'\n")
            (wrappers.folder / "slurmd").chmod(0o755)
            asked = wrappers.call(cluster, "prolog", gpus=str(position)).stderr
            assert asked == f"check --level quick --gpu={device}\n"


def test_a_jobs_sluid_is_on_file_from_its_prolog_to_its_epilog(tmp_path):
    wrappers = Wrappers(tmp_path, "true")
    with start_cluster(tmp_path, start=False) as cluster:
        wrappers.call(cluster, "prolog", sluid="s8FXA1B2C3D400")
        assert (wrappers.job_directory / ".sluid-s8FXA1B2C3D400").read_text() == "7\n"
        wrappers.call(cluster, "epilog", sluid="s8FXA1B2C3D400")
        wrappers.call(cluster, "prolog", sluid="../escape")
    assert not list(tmp_path.rglob(".sluid*"))


def test_a_jobs_account_is_on_file_from_its_prolog_to_its_epilog(tmp_path):
    wrappers = Wrappers(tmp_path, "true")
    with start_cluster(tmp_path, start=False) as cluster:
        wrappers.call(cluster, "prolog", account="physics")
        assert (wrappers.job_directory / ".account-7").read_text() == "physics\n"
        wrappers.call(cluster, "epilog")
        wrappers.call(cluster, "prolog", job=8)
    assert not list(tmp_path.rglob(".account*"))


def test_a_node_that_we_drained_returns_unaided_after_a_reboot_and_a_passed_probe(tmp_path, stage, tree):
    host = Host(tmp_path, tree)
    daemon = stage.daemon(tree, host.flag)
    wrappers = Wrappers(tmp_path, f'exec {shlex.join(COMMAND)} "$@"')
    wrappers.set(f"AUTO_RESUME=yes FLAGS=(--path.state={tmp_path}/state)")
    settings = {"HealthCheckProgram": wrappers.folder / "health-check", "HealthCheckInterval": 2}
    with start_cluster(tmp_path, **settings) as cluster:
        with daemon:
            daemon.wait_for(lambda now: now.verdict(tree.addresses[0]) == "ok")
            tree.gpus[0].report_uncorrectable()
            cluster.wait_for(lambda: cluster.node()[0] == "drained")
        job = cluster.submit("true", gpus=1)
        host.reboot()
        cluster.reboot()
        stage.script("gated")
        with daemon:
            daemon.wait_for(lambda now: "awaiting_proof" in now.findings(tree.addresses[0]))
            wrappers.call(cluster, "health-check")
            assert (cluster.node()[0], cluster.job_state(job)) == ("drained", "PENDING")
            stage.open_gate()
            cluster.wait_for(lambda: cluster.job_state(job) == "COMPLETED")


@pytest.mark.parametrize("rule", ["awaiting_proof", "state_unreadable"])
def test_a_fault_that_no_health_check_saw_before_the_reboot_still_drains(tmp_path, stage, tree, rule):
    host, gpu = Host(tmp_path, tree), tree.addresses[0]
    wrappers = Wrappers(tmp_path, f'exec {shlex.join(COMMAND)} "$@"')
    wrappers.set(f"FLAGS=(--path.state={tmp_path}/state)")
    with stage.daemon(tree, host.flag) as daemon:
        daemon.wait_for(lambda now: now.verdict(gpu) == "ok")
        tree.gpus[0].report_uncorrectable()
        daemon.wait_for(lambda now: now.verdict(gpu) == "failed")
    host.reboot()
    if rule == "state_unreadable":
        (tmp_path / "state/state.json").write_text("{")
    stage.script("gated")
    with start_cluster(tmp_path) as cluster, daemon:
        daemon.wait_for(lambda now: rule in now.findings(gpu))
        assert wrappers.call(cluster, "health-check").returncode == 1
        state, reason = cluster.node()
    assert state == "drained"
    assert f"{gpu} {rule}" in reason


def test_only_our_own_drain_is_resumed_and_only_on_good_health_where_the_site_allows(tmp_path):
    wrappers = Wrappers(tmp_path, 'source "$(dirname "$0")/act"')
    ours = "hip-exporter: failed"
    meanwhile = f"scontrol update NodeName={slurm.NODE} State=DRAIN Reason=RMA"
    with start_cluster(tmp_path) as cluster:
        for allowed, reason, act, state in [
            ("no", ours, "exit 0", "drained"),
            ("yes", "RMA 12", "exit 0", "drained"),
            ("yes", f"see Reason={ours}", "exit 0", "drained"),
            ("yes", ours, "echo unknown; exit 2", "drained"),
            ("yes", ours, "echo failed; exit 1", "drained"),
            ("yes", ours, meanwhile, "drained"),
            ("yes", ours, "exit 0", "idle"),
        ]:
            wrappers.set(f"AUTO_RESUME={allowed}")
            (wrappers.folder / "act").write_text(act)
            cluster.sandbox.run(
                "scontrol", "update", f"NodeName={slurm.NODE}", "State=DRAIN", f"Reason={reason}"
            )
            wrappers.call(cluster, "health-check")
            assert cluster.node()[0].rstrip("*") == state, (allowed, reason, act)


def test_a_fault_that_the_job_leaves_drains_in_the_epilog(tmp_path, machine, wrappers, cluster):
    wrappers.set("PROLOG_LEVEL=none")
    machine.plant(faults.memory_fault(), gpu=1)
    job = cluster.submit("touch started", gpus=2)
    cluster.wait_for(lambda: cluster.node()[0] == "drained")
    assert machine.addresses[1] in cluster.node()[1]
    assert cluster.job_state(job) == "COMPLETED"


def test_a_gpu_that_cannot_be_tested_drains_nothing(machine, cluster):
    machine.deny()
    job = cluster.submit("true", gpus=1)
    cluster.wait_for(lambda: cluster.job_state(job) == "COMPLETED")
    assert cluster.node()[0] == "idle"


def test_the_health_check_drains_on_a_failed_verdict_alone(tmp_path, machine, wrappers):
    settings = {"HealthCheckProgram": wrappers.folder / "health-check", "HealthCheckInterval": 2}
    with start_cluster(tmp_path, **settings) as cluster:
        without_daemon = wrappers.call(cluster, "health-check")
        assert (without_daemon.returncode, "exited 2" in without_daemon.stderr) == (0, True)
        with machine.daemon("--probe.when=never", "--sample.interval=200ms") as daemon:
            daemon.wait_for(lambda metrics: metrics.value("hip_gpus_detected") == 2)
            assert wrappers.call(cluster, "health-check").returncode == 0
            assert cluster.node()[0] == "idle"

            machine.tree.gpus[1].remove()
            cluster.wait_for(lambda: cluster.node()[0] == "drained")
            assert machine.addresses[1] in cluster.node()[1]

            cluster.sandbox.run(
                "scontrol", "update", f"NodeName={slurm.NODE}", "State=DRAIN", "Reason=RMA 12"
            )
            assert wrappers.call(cluster, "health-check").returncode == 1
            assert cluster.node()[1] == "RMA 12"


def test_positions_follow_gres_conf_through_ranges_and_mig_instances(tmp_path):
    gres = """
Name=gpu File=/dev/nvidia3
Name=gpu File=/dev/nvidia[0-1]
Name=gpu MultipleFiles=/dev/nvidia2,/dev/cap30,/dev/cap31
Name=gpu MultipleFiles=/dev/nvidia2,/dev/cap39,/dev/cap40
"""
    devices = [f"/dev/nvidia{n}" for n in range(4)] + [f"/dev/cap{n}" for n in (30, 31, 39, 40)]
    wrappers = Wrappers(tmp_path, 'echo "$@" >&2')
    with slurm.cluster(tmp_path, gres, devices, gpus=5, start=False) as cluster:
        asked = {
            gpus: wrappers.call(cluster, "prolog", gpus=gpus).stderr for gpus in ("0", "2", "1,3,4", "5")
        }
        # The running slurmd keeps its positions, whatever a new look would find.
        (tmp_path / "gres.conf").write_text("Name=gpu File=/dev/nvidia[0-3]\n")
        assert wrappers.call(cluster, "prolog", gpus="0").stderr == asked["0"]
    assert asked["0"] == "check --level quick --gpu=/dev/nvidia3\n"
    assert asked["2"] == "check --level quick --gpu=/dev/nvidia1\n"
    assert asked["1,3,4"] == "check --level quick --gpu=/dev/nvidia0 --gpu=/dev/nvidia2\n"
    assert "lists no GPU 5" in asked["5"]
    assert "check --level" not in asked["5"]


def test_jobs_that_share_a_gpu_come_and_go_at_once(tmp_path):
    wrappers = Wrappers(tmp_path, "true")
    with start_cluster(tmp_path, start=False) as cluster, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda job: wrappers.call(cluster, "prolog", job), [1, 11, 12, 13, 14, 14]))
        assert wrappers.jobs() == {"renderD129": ["1", "11", "12", "13", "14"]}
        # By now Slurm's list may lack the GPU.
        list(pool.map(lambda job: wrappers.call(cluster, "epilog", job, gpus="9"), [1, 12, 13]))
        assert wrappers.jobs() == {"renderD129": ["11", "14"]}


@pytest.mark.parametrize(
    "script",
    ["exec /absent", "echo ImportError >&2; exit 1", "echo report; kill -KILL $$", "exec sleep 100"],
    ids=["not-installed", "broken-install", "killed", "hung"],
)
def test_trouble_of_our_own_fails_no_wrapper(tmp_path, script):
    wrappers = Wrappers(tmp_path, script)
    wrappers.set("TIME_LIMIT=1s JOB_DIRECTORY=/dev/null/jobs")
    with start_cluster(tmp_path, start=False) as cluster:
        for name in ("prolog", "epilog", "health-check"):
            done = wrappers.call(cluster, name)
            assert (done.returncode, " exited " in done.stderr) == (0, True), done.stderr


def test_shellcheck():
    scripts = [*DEPLOY.glob("*/*sh"), *(DEPLOY / "slurm" / n for n in ("prolog", "epilog", "health-check"))]
    run([tools.require_program("shellcheck"), "--external-sources", "--source-path=SCRIPTDIR", *scripts])
