import errno
import os

import pytest

from hip_exporter.vendors.compute.access import refused_device_file


@pytest.mark.parametrize(
    ("code", "obstacle"),
    [
        (errno.EAGAIN, "device_file"),
        (errno.EINVAL, "device_file"),
        (errno.EMFILE, None),
        (errno.EACCES, None),
    ],
)
def test_only_the_drivers_own_refusal_of_a_device_file_is_every_jobs(monkeypatch, code, obstacle):
    def refusing(*_):
        raise OSError(code, os.strerror(code))

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", refusing)
        skip = refused_device_file(["/dev/kfd"])
    assert (skip and skip.obstacle) == obstacle
