"""A /proc for `--path.procfs`, with tenants of a test's choosing."""

import hashlib
from pathlib import Path


def slurm_cgroup(job):
    return f"0::/system.slice/slurmstepd.scope/job_{job}/step_0/user/task_0\n"


def pod_cgroup(name):
    digest = hashlib.sha256(name.encode()).hexdigest()
    uid = "_".join((digest[:8], digest[8:12], digest[12:16], digest[16:20], digest[20:32]))
    return f"0::/kubepods.slice/kubepods-pod{uid}.slice/cri-containerd-{digest}.scope\n"


class FakeProcfs:
    """It starts as the host's, seen from the host's PID namespace."""

    def __init__(self, root):
        self.root = Path(root)
        (self.root / "self/ns").mkdir(parents=True)
        (self.root / "self/ns/pid").symlink_to("pid:[4026531836]")
        for name in ("meminfo", "cpuinfo"):
            (self.root / name).symlink_to(f"/proc/{name}")
        self.add_process(2, command="kthreadd")

    def add_process(self, pid, cgroup="0::/user.slice\n", uid=0, command="python"):
        folder = self.root / str(pid)
        folder.mkdir(exist_ok=True)
        (folder / "cgroup").write_text(cgroup)
        (folder / "comm").write_text(f"{command}\n")
        (folder / "status").write_text(f"Name:\tx\nPid:\t{pid}\nUid:\t{uid}\t{uid}\t{uid}\t{uid}\n")

    def add_fabric_manager(self, pid, config, *flags, path="/usr/share/nvidia/nvswitch/fabricmanager.cfg"):
        """It has a root of its own, as in the GPU Operator's driver container."""
        self.add_process(pid, command="nv-fabricmanager"[:15])
        (self.root / f"{pid}/cmdline").write_text("\0".join(("/usr/bin/nv-fabricmanager", *flags, "")))
        file = self.root / f"{pid}/root{path}"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(config)
        return file

    def enter_container(self, host_procfs=False):
        """Give the reader a PID namespace of its own, with its own /proc or the host's."""
        (self.root / "self/ns/pid").unlink()
        (self.root / "self/ns/pid").symlink_to("pid:[4026532901]")
        if not host_procfs:
            self.add_process(2, command="sh")
