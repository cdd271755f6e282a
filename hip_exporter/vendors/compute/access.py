"""What decides which GPUs a process can reach: its environment, and the device files."""

import errno
import grp
import os
import stat
from collections.abc import Iterable, Mapping

from hip_exporter.model.probe import Skip

_INHERITED = (
    # Each of these filters and renumbers what another left.
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    # These hide compute units.
    "HSA_CU_MASK",
    "ROC_GLOBAL_CU_MASK",
    # These make a launch wait for the device, with no deadline.
    "CUDA_LAUNCH_BLOCKING",
    "HIP_LAUNCH_BLOCKING",
    "AMD_SERIALIZE_KERNEL",
    "AMD_SERIALIZE_COPY",
    # These change the code behind the cache's back, or refuse it.
    "HIPRTC_COMPILE_OPTIONS_APPEND",
    "HIPRTC_LINK_OPTIONS_APPEND",
    "CUDA_FORCE_PTX_JIT",
    "CUDA_FORCE_JIT",
)
_DRIVERS_REFUSALS = (errno.EAGAIN, errno.EBUSY, errno.EINVAL, errno.EIO, errno.ENODEV, errno.ETIMEDOUT)


def prepare_environment(mask_name: str, mask: str | None, settings: Mapping[str, str]) -> None:
    """Leave one mask or none. Runtimes read the environment once, so this comes before they load."""
    for name in _INHERITED:
        os.environ.pop(name, None)
    os.environ.update(settings)
    if mask is not None:
        os.environ[mask_name] = mask


def closed_device_file(paths: Iterable[str]) -> Skip | None:
    """Explain the first of these files that cannot be opened. An I/O error is not explained away."""
    for path in paths:
        try:
            os.close(os.open(path, os.O_RDWR | os.O_NONBLOCK))
        except FileNotFoundError:
            return Skip(
                "no_runtime", f"{path} is missing. Load its driver, or pass the device into the container."
            )
        except PermissionError as error:
            return Skip("no_permission", f"{path} may not be opened. {_permission_cure(path, error)}")
        except OSError:
            continue
    return None


def refused_device_file(paths: Iterable[str]) -> Skip | None:
    """Name the first of these files that its driver refuses, as KFD does from the start of a reset."""
    for path in paths:
        try:
            os.close(os.open(path, os.O_RDWR | os.O_NONBLOCK))
        except OSError as error:
            if error.errno in _DRIVERS_REFUSALS:
                refused = f"The driver refuses to open {path} ({error.strerror}). See dmesg, and reboot."
                return Skip("no_runtime", refused, "device_file")
    return None


def _permission_cure(path: str, error: PermissionError) -> str:
    # A file's mode gives EACCES, and a device cgroup gives EPERM.
    if error.errno == errno.EPERM:
        return "Allow the device in the container's settings, or with the service's DeviceAllow."
    try:
        status = os.stat(path)
    except OSError:
        return "Make its folder readable."
    if status.st_gid == 0 or not status.st_mode & stat.S_IWGRP:
        return (
            "Give it mode 0660 and a group such as render with a udev rule, and add this user to that group."
        )
    try:
        group = grp.getgrgid(status.st_gid).gr_name
    except KeyError:
        group = str(status.st_gid)  # a container may not have the host's name for it
    return f"Add this user to the group {group}, then log in again or restart the service."
