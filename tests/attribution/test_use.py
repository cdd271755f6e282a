"""Each pod's and job's share of a GPU's time, alone or beside others."""

import pytest

from hip_exporter.attribution.attributor import Attributor
from hip_exporter.config.settings import AttributionSettings
from hip_exporter.model.sample import PartitionReading, Process, Reading, Sample
from rigs.held_gpus import AMD_DPX, NVIDIA, UUID
from rigs.kubelet import link_log
from rigs.procfs import pod_cgroup, slurm_cgroup

# Holder 1 has the processes 10 and 11, and holder 2 has 20. Process 90 is nobody's, and 404 has died.
OWNERS = {10: "1", 11: "1", 20: "2"}


@pytest.fixture(params=["pods", "jobs"])
def attribute(request, tmp_path, procfs, paths):
    """Give {holder: busy ratio} and the shared GPUs, for a sample and each device's allocated holders."""
    in_pods = request.param == "pods"
    procfs.add_process(90)
    for pid, owner in OWNERS.items():
        procfs.add_process(pid, pod_cgroup(owner) if in_pods else slurm_cgroup(owner))
    for owner in set(OWNERS.values()):
        link_log(paths.container_logs, "team", owner, "main")

    def by_pod(sample, allocated):
        kubelet = request.getfixturevalue("kubelet")
        for device, holders in allocated.items():
            for holder in holders:
                kubelet.allocate("team", holder, "main", "vendor.example/gpu", device)
        found = Attributor(AttributionSettings(str(kubelet.socket)), paths).attribute([sample])
        return {pod.name: pod.busy_ratio for some in found.pods.values() for pod in some}, found.shared

    def by_job(sample, allocated):
        for device, holders in allocated.items():
            (tmp_path / device).write_text("\n".join(holders))
        found = Attributor(AttributionSettings(None, str(tmp_path)), paths).attribute([sample])
        return {job.id: job.busy_ratio for some in found.jobs.values() for job in some}, found.shared

    return by_pod if in_pods else by_job


def share(pid, ratio):
    return Process(pid, busy_ratio=ratio)


CASES = {
    "alone": ("1", [Process(10), Process(11)], {"1": 0.875}, False),
    "alone, with its processes hidden": ("1", None, {"1": 0.875}, False),
    "alone but for a monitor": ("1", [Process(10), Process(90, compute=False)], {"1": 0.875}, True),
    "beside an idle holder": ("12", [Process(10)], {"1": 0.875, "2": 0}, False),
    "sharing": ("12", [share(10, 0.25), share(11, 0.125), share(20, 0.5)], {"1": 0.375, "2": 0.5}, True),
    "shares that overlap": ("12", [share(10, 0.75), share(11, 0.75), share(20, 0)], {"1": 1, "2": 0}, True),
    "sharing, with no figures yet": ("12", [Process(10), Process(20)], {"1": None, "2": None}, True),
    "sharing, with one figure lacking": (
        "12",
        [share(10, 0.5), Process(11), share(20, 0.25)],
        {"1": None, "2": 0.25},
        True,
    ),
    "beside a dead process": ("12", [share(10, 0.5), share(404, 0)], {"1": 0.5, "2": 0}, False),
    "sharing, with all hidden": ("12", None, {"1": None, "2": None}, False),
    "beside a stranger": ("1", [share(10, 0.25), share(90, 0.5)], {"1": 0.25}, True),
    "a process that may be anyone's": ("1", [Process(90)], {"1": None}, False),
    "with no allocation": ("1", [share(10, 0.25), share(20, 0.5)], {"1": 0.25, "2": 0.5}, True),
    "nobody to attribute to": ("", [Process(90), Process(2)], {}, False),
}


@pytest.mark.parametrize(("holders", "processes", "ratios", "is_shared"), CASES.values(), ids=CASES)
def test_each_holder_gets_its_own_share_or_none(attribute, holders, processes, ratios, is_shared):
    reading = Reading(busy_ratio=0.875, processes=processes and tuple(processes))
    shared = {NVIDIA.address} if is_shared else set()
    assert attribute(Sample(NVIDIA, reading), {UUID: holders}) == (ratios, shared)


def test_a_process_that_hidepid_hides_may_be_any_holders(attribute, procfs):
    (procfs.root / "2/comm").unlink()
    reading = Reading(busy_ratio=0.875, processes=(share(10, 0.5), share(404, 0.25)))
    assert attribute(Sample(NVIDIA, reading), {UUID: "12"}) == ({"1": None, "2": None}, set())


def test_the_holder_of_a_partition_gets_that_partitions_ratio(attribute):
    partitions = PartitionReading(0, busy_ratio=0.25), PartitionReading(1, busy_ratio=0.75)
    reading = Reading(busy_ratio=0.5, partitions=partitions, processes=(Process(10, 0), Process(20, 1)))
    ratios, _ = attribute(Sample(AMD_DPX, reading), {"renderD136": "1", "renderD137": "2"})
    assert ratios == {"1": 0.25, "2": 0.75}


def test_a_gpu_with_no_reading_gives_no_ratio(attribute):
    assert attribute(Sample(NVIDIA, None), {UUID: "1"}) == ({"1": None}, set())
