"""Readings that tell why a GPU cannot be used."""

import pytest

from hip_exporter.vendors.nvidia.libraries import is_the_hosts_mismatch
from rigs import fake_nvml
from rigs.nvml_sampling import Watched


@pytest.mark.parametrize(
    ("config", "is_lost"),
    [
        (b"\xff" * 64, True),
        (b"\xde\x10\x30\x23" + bytes(60), False),
        (b"\xff\xff\xff\xff\x00\x00\x10\x00\xa1\x00\x02\x03" + bytes(52), False),  # a virtual function's
        (b"", False),
    ],
)
def test_a_card_whose_configuration_reads_as_all_ones_is_lost_whatever_nvml_says(
    gpu, watched, config, is_lost
):
    watched.sample()
    gpu.set(every=fake_nvml.UNKNOWN_ERROR)
    (gpu.device / "config").write_bytes(config)
    sample = watched.sample()
    assert (sample.reading, sample.lost) == (None, is_lost)


@pytest.mark.parametrize(("mode", "is_prohibited"), [(0, False), (2, True), (3, False)])
def test_only_one_compute_mode_keeps_every_job_out(gpu, watched, mode, is_prohibited):
    gpu.set(ComputeMode=mode)
    assert watched.read().is_prohibited == is_prohibited


@pytest.mark.parametrize(
    ("mounted", "is_the_hosts"), [("/proc", True), ("/lib/libnvidia-ml.so.570.86", False)]
)
def test_a_containers_stale_libraries_are_not_the_hosts(tmp_path, mounted, is_the_hosts):
    (tmp_path / "mountinfo").write_text(f"36 35 98:0 {mounted} {mounted} ro - ext4 /dev/root rw\n")
    assert is_the_hosts_mismatch(18, tmp_path / "mountinfo") == is_the_hosts


def test_a_sleeping_card_is_not_lost(gpu, watched):
    gpu.suspend()
    (gpu.device / "config").write_bytes(b"\xff" * 64)
    assert watched.read().suspended


@pytest.mark.parametrize(("state", "awaits"), [("0 0", False), ("1 0", True), ("1 1", False)])
def test_only_a_confidential_guest_awaits_attestation(nvml, watched, state, awaits):
    nvml.set(ConfCompute=state)
    assert watched.read().awaits_attestation == awaits


@pytest.mark.parametrize(
    ("action", "needs_reset"), list(enumerate([False, True, True, False, True, False, True, True]))
)
def test_every_recovery_action_is_known(gpu, watched, action, needs_reset):
    gpu.set_fields({230: action})
    state = watched.read().reliability
    assert (state.recovery_action is not None, state.needs_reset) == (True, needs_reset)


@pytest.mark.parametrize(("driver", "seconds"), [("580.65.06", 2.0), ("575.51.03", None)])
def test_braked_time_is_read_only_where_its_number_means_that(gpu, driver, seconds):
    gpu.set_fields({271: 2 * 10**9})
    assert Watched(gpu, driver_version=driver).read().throttled_seconds.get("external") == seconds
