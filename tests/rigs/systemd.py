"""A booted Debian 12 with the real systemd as its PID 1."""

import contextlib
import os
from pathlib import Path

from rigs import tools
from rigs.daemon import eventually
from rigs.sandbox import Sandbox, children, run

_CGROUP_MOUNTS = {"name=systemd": ("systemd",), "": ("unified", ".")}


@contextlib.contextmanager
def _own_cgroups():
    """One below ours in each hierarchy that systemd tracks processes in."""
    made = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        for mount in _CGROUP_MOUNTS.get(controllers, ()):
            ours = Path("/sys/fs/cgroup", mount, path.lstrip("/"))
            if (ours / "cgroup.procs").exists():
                made.append(ours / f"hip-exporter-test-{os.getpid()}")
                made[-1].mkdir()
    try:
        yield made
    finally:
        for cgroup in made:
            run(["find", cgroup, "-depth", "-type", "d", "-delete"])


class Host:
    def __init__(self, sandbox, init):
        self.sandbox = sandbox
        self._init = init

    def path(self, inside):
        return Path(f"/proc/{self._init}/root{inside}")

    def shell(self, script, check=True):
        enter = ["nsenter", f"--target={self._init}", "--all", "--root", "--wd"]
        env = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin", "HOME": "/root"}
        return run([*enter, "bash", "-ec", script], check, env=env)

    def show(self, name):
        return self.shell(f"systemctl show --value --property={name} hip-exporter").stdout.strip()

    def journal(self):
        return self.shell("journalctl --unit=hip-exporter --output=cat --lines=100").stdout

    def wait_for(self, condition, timeout=90):
        return self.sandbox.wait_for_metrics(condition, self.journal, timeout=timeout)


@contextlib.contextmanager
def boot(folder, *nspawn_flags):
    """Boot a throwaway copy. The clone is at /clone."""
    roots = tools.require_path("debian-roots/.pyproject").parent
    nspawn = tools.require_program("systemd-nspawn")
    sandbox = Sandbox(folder)
    with _own_cgroups() as cgroups, sandbox:
        sandbox.run("mkdir", "/run/root", "/run/changes", "/run/work")
        layers = f"lowerdir={roots}/systemd,upperdir=/run/changes,workdir=/run/work"
        sandbox.run("mount", "-t", "overlay", "-o", layers, "overlay", "/run/root")
        join = "".join(f"echo 0 >'{cgroup}/cgroup.procs'; " for cgroup in cgroups)
        process = sandbox.start(
            "boot",
            *("sh", "-ec", join + 'exec "$@"', "sh", nspawn, "--boot", "--directory=/run/root"),
            *("--register=no", "--keep-unit", "--link-journal=no", "--console=read-only"),
            *(f"--bind-ro={tools.REPOSITORY}:/clone", f"--bind-ro={roots}/wheels:/wheels"),
            *("--capability=CAP_SYSLOG", *nspawn_flags),
        )
        host = Host(sandbox, eventually(lambda: _booted_init(sandbox, process), 90))
        host.shell("systemctl is-system-running --wait", check=False)
        yield host


def _booted_init(sandbox, process):
    assert process.poll() is None, sandbox.log("boot")
    inits = (init for nspawn in children(process.pid) for init in children(nspawn))
    return next((init for init in inits if os.path.exists(f"/proc/{init}/root/run/systemd/private")), None)
