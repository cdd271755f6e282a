"""The manual's ways to gather a delivery's records, on a real Slurm and a real control plane."""

import json
import os
import shlex
import shutil
import subprocess

import pytest

from hip_exporter.cli.main import main
from rigs import kubernetes, manual, slurm, tools

pytestmark = pytest.mark.tools


def example(words):
    (block,) = (block for block in manual.blocks("commands.md") if words in block)
    return block


@pytest.fixture
def programs(tmp_path, tree, stage):
    """A folder whose `hip-exporter` gives two staged GPUs a short burn-in."""
    node = stage.daemon(tree)
    flags = [
        *(flag for flag in node.flags if flag.startswith("--path.")),
        "--duration=1s",
        "--gpus.expected=2",
    ]
    (folder := tmp_path / "bin").mkdir()
    (folder / "hip-exporter").write_text(
        f'#!/bin/sh\nexec {shlex.join(node.command)} "$@" {shlex.join(flags)}\n'
    )
    (folder / "hip-exporter").chmod(0o755)
    return folder


def judged(capsys, *records):
    main(["compare", *map(str, records), "--json"])
    delivery = json.loads(capsys.readouterr().out)
    return [node["host"] for node in delivery["nodes"]], delivery["accepted"], delivery["uncounted"]


def test_the_srun_line_leaves_a_record_named_for_each_node(tmp_path, programs, capsys):
    devices = [f"/dev/dri/renderD{128 + number}" for number in range(8)]
    line = example("srun").replace("--nodes=64", "--nodes=1")
    with slurm.cluster(tmp_path, "Name=gpu File=/dev/dri/renderD[128-135]\n", devices, 8) as cluster:
        cluster.sandbox.run("bash", "-c", f"cd {tmp_path}; PATH={programs}:$PATH; {line}")
    assert judged(capsys, tmp_path / f"{slurm.NODE}.json") == ([slurm.NODE], 2, [])


def test_the_job_lands_on_each_new_node_and_its_log_is_the_record(tmp_path, programs, capsys):
    shutil.copy(tools.REPOSITORY / "deploy/kubernetes/examples/acceptance-job.yaml", tmp_path)
    with kubernetes.control_plane(tmp_path) as cluster:
        kubernetes.register_node(cluster, "old-node")
        cluster.label("delivery=new")
        cluster.kubectl("cordon", kubernetes.NODE)
        cluster.kubectl("create", "serviceaccount", "default")
        kubectl = shlex.join([str(tools.require_program("kubectl")), f"--kubeconfig={tmp_path}/kubeconfig"])
        # There is no kubelet to give a log, so the container's command is run here.
        prelude = f'cd {tmp_path}; kubectl() {{ if [ $1 = logs ]; then cat $2; else {kubectl} "$@"; fi; }}; '
        cluster.sandbox.run("bash", "-ec", prelude + example("kubectl create"))
        pod = cluster.scheduled_pod("default")
        assert len(cluster.items("default", "jobs")) == 1
        (container,) = pod["spec"]["containers"]
        command = [word.replace("/tmp/", f"{tmp_path}/") for word in container["command"]]
        env = os.environ | {"PATH": f"{programs}:{os.defpath}", "NODE_NAME": pod["spec"]["nodeName"]}
        with (tmp_path / pod["metadata"]["name"]).open("w") as log:
            subprocess.run([*command, *container["args"]], env=env, stdout=log, stderr=log, check=True)
        cluster.sandbox.run("bash", "-ec", prelude + example("kubectl logs"))
    assert judged(capsys, tmp_path / f"{kubernetes.NODE}.json") == ([kubernetes.NODE], 2, [])
    assert (tmp_path / "termination-log").read_text()
