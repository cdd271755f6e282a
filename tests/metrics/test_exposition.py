import gzip
import os
import re
import resource
import time
from collections import Counter

import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from hip_exporter.metrics import catalogue
from hip_exporter.metrics import exposition as exposing
from hip_exporter.metrics.exposition import Exposition
from hip_exporter.model.device import Identity
from hip_exporter.model.sample import Reading
from hip_exporter.model.snapshot import GpuStatus, Snapshot
from rigs import snapshots
from rigs.daemon import Metrics, eventually

GPU = Identity("0000:05:00.0", "amd")


def scrape(exposition):
    return Metrics(exposition.body("", gzipped=False)[1].decode())


def published(*gpus):
    exposition = Exposition()
    exposition.publish(Snapshot(gpus))
    return exposition


def test_names_are_unique_and_in_base_units():
    names = [family.name for family in catalogue.FAMILIES]
    assert max(Counter(name.removesuffix("_total") for name in names).values()) == 1
    assert not [
        name for name in names if re.search(r"_(mhz|percent|ms|mib|milli\w*|micro\w*|age)(_|$)", name)
    ]


@pytest.mark.parametrize("unknown", [None, float("nan"), float("inf")])
def test_unknown_is_absent_and_zero_is_not(unknown):
    metrics = scrape(published(GpuStatus(GPU, "ok", reading=Reading(power_watts=unknown, busy_ratio=0.0))))
    assert "hip_gpu_power_watts" not in metrics.text
    assert metrics.value("hip_gpu_busy_ratio") == 0


def test_a_body_follows_every_change_and_keeps_nothing_old():
    exposition = Exposition()
    for address, watts in (("a", 1), ("a", 2), ("b", 2), ("b", None), ("b", 2)):
        exposition.publish(
            Snapshot((GpuStatus(Identity(address, "amd"), "ok", reading=Reading(power_watts=watts)),))
        )
        assert scrape(exposition).by("gpu", "hip_gpu_power_watts") == ({address: watts} if watts else {})


def test_readings_expire_one_gpu_at_a_time_with_nobody_publishing():
    now, reading = time.monotonic(), Reading(power_watts=1)
    exposition = published(
        GpuStatus(Identity("soon", "amd"), "ok", reading=reading, fresh_until_monotonic=now + 0.2),
        GpuStatus(Identity("faulty", "amd"), "failed", reading=reading, fresh_until_monotonic=now + 0.2),
        GpuStatus(Identity("late", "amd"), "ok", reading=reading, fresh_until_monotonic=now + 600),
    )
    eventually(lambda: scrape(exposition).by("gpu", "hip_gpu_power_watts") == {"late": 1})
    metrics = scrape(exposition)
    assert [metrics.verdict(gpu) for gpu in ("soon", "faulty", "late")] == ["unknown", "failed", "ok"]


def test_outside_text_stays_text_in_both_formats():
    model = 'a"} 1\nhip_forged 1\\'
    exposition = published(GpuStatus(Identity("a", "amd", model=model), "ok"))
    assert scrape(exposition).value("hip_gpu_info", model=model) == 1
    families = text_string_to_metric_families(
        exposition.body("application/openmetrics-text", False)[1].decode()
    )
    assert [one.samples[0].labels["model"] for one in families if one.name == "hip_gpu_info"] == [model]


@pytest.mark.parametrize("node", [snapshots.healthy_node, snapshots.faulty_node, snapshots.partitioned_node])
def test_every_form_holds_the_same_series(node):
    exposition = Exposition()
    exposition.publish(node())
    body = gzip.decompress(exposition.body("application/openmetrics-text", gzipped=True)[1]).decode()
    families = text_string_to_metric_families(body)
    assert [one for family in families for one in family.samples] == scrape(exposition).samples


def test_the_process_figures_return_once_there_are_descriptors_again():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        starved = exposing.read_process()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert "process_open_fds" not in starved
    assert exposing.read_process().keys() == {family.name for family in catalogue.PROCESS}


def test_the_process_is_read_with_each_snapshot_and_never_by_a_scrape():
    exposition = published()
    before = scrape(exposition)
    assert {family.name for family in catalogue.PROCESS} <= {one.name for one in before.samples}
    assert before.value("process_cpu_seconds_total") > 0
    with open(os.devnull):
        assert scrape(exposition).text == before.text
        exposition.publish(Snapshot())
    assert scrape(exposition).value("process_open_fds") == before.value("process_open_fds") + 1
