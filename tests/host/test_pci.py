import pytest

from hip_exporter.host.pci import Bus
from rigs.amd_tree import AmdTree


@pytest.mark.parametrize(
    ("override", "is_a_guests"), [("vfio-pci", True), ("(null)", False), ("amdgpu", False)]
)
def test_a_gpu_between_two_drivers_is_a_guests_if_only_vfio_may_bind(tmp_path, override, is_a_guests):
    gpu = AmdTree(tmp_path).gpus[0]
    gpu.write("driver_override", override)
    assert not Bus(str(tmp_path)).scan()[0].passed_through
    gpu.unbind()
    gpu.write("driver_override", override)
    assert Bus(str(tmp_path)).scan()[0].passed_through == is_a_guests
