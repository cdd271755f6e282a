"""A real one-node Slurm, whose GPUs are device files that lead nowhere."""

import contextlib
import os
import re
import signal
import time

from rigs import tools
from rigs.daemon import eventually
from rigs.sandbox import Sandbox, children

NODE = "gpu-node-1"
_SETTINGS = """
ClusterName=test
SlurmctldHost={node}(127.0.0.1)
SlurmUser=root
StateSaveLocation=/run/slurm
SlurmdSpoolDir=/run/slurmd
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName={node} NodeAddr=127.0.0.1 CPUs=8 Gres=gpu:{gpus}
PartitionName=all Nodes={node} Default=YES
"""
# Slurm's look-ups use AI_ADDRCONFIG, which does not count 127.0.0.1 as an address.
_PREPARE = f"""
hostname {NODE}
ip address add 127.0.0.2/8 dev lo
mkdir -p /run/dev/shm /run/dev/dri /run/munge /run/slurm /run/slurmd
cp -a /dev/null /dev/zero /dev/random /dev/urandom /dev/fd /run/dev
mount --bind /run/dev /dev
mount -t tmpfs tmpfs /sys/fs/cgroup
for device; do mknod "$device" c 1 3; done
mungekey --keyfile=/run/munge/key
"""


class Slurm:
    def __init__(self, sandbox):
        self.sandbox = sandbox

    def submit(self, script, gpus):
        options = "--parsable", f"--gres=gpu:{gpus}", f"--chdir={self.sandbox.folder}"
        return self.sandbox.run("sbatch", *options, "--wrap", script).stdout.strip()

    def job_state(self, job):
        return re.search(r"JobState=(\w+)", self.sandbox.run("scontrol", "show", "job", job).stdout)[1]

    def node(self):
        """Its state and the reason, such as ("drained", "...")."""
        state, _, reason = self.sandbox.run("sinfo", "-h", "-o", "%T %E", check=False).stdout.partition(" ")
        return state, reason.strip()

    def reboot(self):
        """Have slurmd tell the controller that its machine has just started, which nobody asked for."""
        (pid,) = children(self.slurmd.pid)
        os.kill(pid, signal.SIGTERM)
        self.slurmd.wait(60)
        time.sleep(2)  # Slurm counts whole seconds since the node last answered
        self.slurmd = self.sandbox.start("slurmd", "slurmd", "-D", "-b")
        self.wait_for(lambda: "State=DOWN" in self.sandbox.run("scontrol", "show", "node", NODE).stdout)

    def wait_for(self, condition):
        try:
            return eventually(condition, 90)
        except AssertionError as error:
            logs = self.sandbox.log("slurmctld") + self.sandbox.log("slurmd")
            raise AssertionError(f"{error}\n{self.node()}\n{logs}") from None


@contextlib.contextmanager
def cluster(folder, gres, devices, gpus, start=True, **settings):
    """`gres` is gres.conf's text. Without `start`, only the commands that read the files work."""
    text = _SETTINGS.format(node=NODE, gpus=gpus) + "".join(f"{k}={v}\n" for k, v in settings.items())
    (folder / "slurm.conf").write_text(text)
    (folder / "gres.conf").write_text(gres)
    # No plugin in use touches cgroups, but slurmd always loads one. This one is content with a tmpfs.
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    tools.require_program("slurmctld")
    with Sandbox(folder) as sandbox:
        sandbox.env["PATH"] = "/usr/sbin:/usr/bin"
        sandbox.run("mount", "--bind", folder, "/etc/slurm")
        sandbox.run("bash", "-ec", _PREPARE, "bash", *devices)
        slurm = Slurm(sandbox)
        if start:
            sandbox.run(
                *("munged", "--force", "--key-file=/run/munge/key"),
                *("--log-file=/run/munge/log", "--seed-file=/run/munge/seed"),
            )
            sandbox.start("slurmctld", "slurmctld", "-D")
            slurm.slurmd = sandbox.start("slurmd", "slurmd", "-D")
            slurm.wait_for(lambda: slurm.node()[0] == "idle")
        yield slurm
