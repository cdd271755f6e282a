"""Whether a driver's PIDs mean the same here as on the host."""

import os

from hip_exporter.host.procfs import read_proc

# The kernel gives its first PID namespace a fixed inode: PROC_PID_INIT_INO in include/linux/proc_ns.h.
HOST_PID_NAMESPACE = "pid:[4026531836]"


def in_host_pid_namespace(procfs: str) -> bool:
    try:
        return os.readlink(f"{procfs}/self/ns/pid") == HOST_PID_NAMESPACE
    except OSError:
        return False


def is_the_hosts_procfs(procfs: str) -> bool:
    """Only the host's namespace has kernel threads."""
    return in_host_pid_namespace(procfs) or read_proc(procfs, 2, "comm") == "kthreadd\n"


def knows_pids_of(vendor: str, procfs: str) -> bool:
    """KFD gives the host's PIDs. NVML gives the host's or the caller's, by the driver's version."""
    return in_host_pid_namespace(procfs) if vendor == "nvidia" else is_the_hosts_procfs(procfs)
