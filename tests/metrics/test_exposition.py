import gzip
import math
import os
import re
import resource
import time
from collections import Counter
from collections.abc import Mapping
from types import SimpleNamespace

import pytest
from prometheus_client import PROCESS_COLLECTOR
from prometheus_client import exposition as text_format
from prometheus_client.metrics_core import Metric
from prometheus_client.openmetrics import exposition as open_metrics
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from hip_exporter.metrics import catalogue, reference
from hip_exporter.metrics import exposition as exposing
from hip_exporter.metrics.exposition import Exposition
from hip_exporter.model.device import Identity
from hip_exporter.model.sample import Reading
from hip_exporter.model.snapshot import GpuStatus, Snapshot
from rigs import snapshots, tools
from rigs.daemon import Metrics, eventually

GPU = Identity("0000:05:00.0", "amd")


def scrape(exposition):
    return Metrics(exposition.body("", gzipped=False)[1].decode())


def published(*gpus):
    exposition = Exposition()
    exposition.publish(Snapshot(gpus))
    return exposition


def test_the_metrics_page_is_what_the_catalogue_gives():
    assert (tools.REPOSITORY / "docs/metrics.md").read_text() == reference.render(), "run `make docs`"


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


def collected(snapshot, process):
    """Every series of a snapshot, gathered the slow way, as a collector for prometheus-client."""
    gpus = [({"gpu": gpu.identity.address}, gpu) for gpu in snapshot.gpus]
    probes = [({**whose, "gpu_partition": one.partition}, one) for whose, gpu in gpus for one in gpu.probes]
    metrics = []
    for families, subjects in (
        (catalogue.NODE, [({}, snapshot)]),
        (catalogue.PROCESS, [({}, process)]),
        (catalogue.GPU, gpus),
        (catalogue.READING, [(whose, gpu.reading) for whose, gpu in gpus if gpu.reading]),
        (catalogue.PROBE, probes),
    ):
        for family in families:
            metrics.append(Metric(family.name.removesuffix("_total"), family.help, family.kind))
            for whose, subject in subjects:
                values = family.values(subject)
                for key, number in values.items() if isinstance(values, Mapping) else [((), values)]:
                    if number is not None and math.isfinite(number):
                        further = zip(family.labels, key if isinstance(key, tuple) else [key], strict=True)
                        given = (*whose.items(), *further)
                        labels = {name: str(text) for name, text in given if text not in (None, "")}
                        metrics[-1].add_sample(family.name, labels, float(number))
    return SimpleNamespace(collect=lambda: [metric for metric in metrics if metric.samples])


@pytest.mark.parametrize(
    ("media_type", "library"), [("text/plain", text_format), ("application/openmetrics-text", open_metrics)]
)
def test_the_cached_body_is_prometheus_clients_own_through_every_change(monkeypatch, media_type, library):
    process = exposing.read_process()
    monkeypatch.setattr(exposing, "read_process", lambda: process)
    odd = Identity("a", "amd", model='a "b" \\ #\n\N{SNOWMAN} 1')
    history = [snapshots.healthy_node(), snapshots.faulty_node(), snapshots.partitioned_node(), Snapshot()]
    history += [
        Snapshot((GpuStatus(odd, "ok", reading=Reading(power_watts=watts, memory_size_bytes=192 << 30)),))
        for watts in (1, 1.0, 0.1 + 0.2, 1e21, 1e-7, -5, math.nan, 1234567.0)
    ]
    exposition = Exposition()
    for snapshot in (*history, *history[:2]):
        exposition.publish(snapshot)
        expected = library.generate_latest(collected(exposition.snapshot(), process))
        assert exposition.body(media_type, gzipped=False)[1] == expected
        assert gzip.decompress(exposition.body(media_type, gzipped=True)[1]) == expected


def test_the_process_figures_agree_with_prometheus_clients_collector():
    ours = exposing.read_process()
    theirs = {one.name: one.value for metric in PROCESS_COLLECTOR.collect() for one in metric.samples}
    assert {name: ours[name] for name in theirs} == pytest.approx(theirs, rel=0.1)
    assert ours["process_start_time_seconds"] == theirs["process_start_time_seconds"]


def test_the_process_figures_return_once_there_are_descriptors_again():
    catalogue.process._start_time.cache_clear()
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        starved = exposing.read_process()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert "process_start_time_seconds" not in starved
    assert exposing.read_process().keys() == {family.name for family in catalogue.PROCESS}


def test_a_negative_zero_does_not_spread_to_other_series():
    exposing._end_of_line.cache_clear()
    assert [exposing._end_of_line(zero) for zero in (-0.0, 0.0)] == [" 0.0\n"] * 2


def test_the_process_is_read_with_each_snapshot_and_never_by_a_scrape(monkeypatch):
    monkeypatch.setattr(exposing, "_PROCESS_SECONDS", 0)
    exposition = published()
    before = scrape(exposition)
    assert {family.name for family in catalogue.PROCESS} <= {one.name for one in before.samples}
    assert 0 < before.value("process_cpu_seconds_total") <= time.process_time()
    with open(os.devnull):
        assert scrape(exposition).text == before.text
        exposition.publish(Snapshot())
    assert scrape(exposition).value("process_open_fds") == before.value("process_open_fds") + 1
