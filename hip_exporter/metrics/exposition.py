"""Renders the body of /metrics ahead of the scrape that wants it."""

import gzip
import math
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace
from prometheus_client import exposition as text_format
from prometheus_client.metrics_core import Metric
from prometheus_client.openmetrics import exposition as open_metrics
from prometheus_client.samples import Sample

from hip_exporter.metrics import catalogue
from hip_exporter.metrics.catalogue.family import Family
from hip_exporter.metrics.catalogue.process import ProcessReading, read_process
from hip_exporter.model.snapshot import Snapshot

_TEXT = "text/plain; version=0.0.4; charset=utf-8"
_OPEN_METRICS = "application/openmetrics-text; version=1.0.0; charset=utf-8"
_ENCODERS: dict[str, Any] = {_TEXT: text_format.generate_latest, _OPEN_METRICS: open_metrics.generate_latest}
_KEEP_READY_SECONDS = 600.0

Form = tuple[str, bool]  # a content type, and whether it is gzipped
Subjects = Sequence[tuple[dict[str, str], Any]]  # each with the labels that say whose series it gives


class _Collector(NamedTuple):
    """Gives prometheus-client every series of one snapshot."""

    snapshot: Snapshot
    process: ProcessReading

    def collect(self) -> Iterator[Metric]:
        gpus: Subjects = [({"gpu": gpu.identity.address}, gpu) for gpu in self.snapshot.gpus]
        probes = [
            (whose | _labels(["gpu_partition"], [one.partition]), one)
            for whose, gpu in gpus
            for one in gpu.probes
        ]
        groups: Sequence[tuple[Sequence[Family[Any]], Subjects]] = (
            (catalogue.NODE, [({}, self.snapshot)]),
            (catalogue.PROCESS, [({}, self.process)]),
            (catalogue.GPU, gpus),
            (catalogue.READING, [(whose, gpu.reading) for whose, gpu in gpus if gpu.reading]),
            (catalogue.PROBE, probes),
        )
        for families, subjects in groups:
            for family in families:
                if series := _known_series(family, subjects):
                    metric = Metric(family.name.removesuffix("_total"), family.help, family.kind)
                    metric.samples = series
                    yield metric


def _known_series(family: Family[Any], subjects: Subjects) -> list[Sample]:
    """An unknown number gives no series, and an unknown label is left out."""
    series = []
    for whose, subject in subjects:
        values = family.values(subject)
        if values is None:
            continue
        for key, number in [((), values)] if isinstance(values, (float, int)) else values.items():
            if number is not None and math.isfinite(number):
                own = _labels(family.labels, key if isinstance(key, tuple) else [key]) if key != () else {}
                series.append(Sample(family.name, whose | own, number))
    return series


def _labels(names: Sequence[str], values: Sequence[object]) -> dict[str, str]:
    return {name: str(text) for name, text in zip(names, values, strict=True) if text not in (None, "")}


class _Published(NamedTuple):
    collector: _Collector
    fresh_until_monotonic: float
    bodies: dict[Form, bytes]


class Exposition:
    """Holds what is served. The loop publishes to it, and any thread may read it.

    Readings expire here, so that they do even if the loop stalls.
    """

    def __init__(self) -> None:
        self._rendering = threading.RLock()
        self._last_asked: dict[Form, float] = {}
        self._web_config_valid = True
        self.publish(Snapshot())

    def publish(self, snapshot: Snapshot) -> None:
        """Replace what is served, and render it now in each form that was asked for lately."""
        with self._rendering:
            self._given = snapshot
            if not self._web_config_valid:
                snapshot = replace(snapshot, reload_successful=False, web_config_valid=False)
            collector, lately = _Collector(snapshot, read_process()), time.monotonic() - _KEEP_READY_SECONDS
            wanted = [form for form, asked in list(self._last_asked.items()) if asked > lately]
            bodies = {form: _render(collector, form) for form in wanted}
            self._published = _Published(collector, snapshot.fresh_until_monotonic, bodies)

    def note_web_config(self, is_valid: bool) -> None:
        """Show at once whether the web config file is valid. The server reads it, and not the loop."""
        with self._rendering:
            self._web_config_valid = is_valid
            self.publish(self._given)

    def snapshot(self) -> Snapshot:
        """Give the latest snapshot, less the readings that have expired."""
        return self._fresh().collector.snapshot

    def body(self, media_type: str, gzipped: bool) -> tuple[str, bytes]:
        """Give the content type and the body in this media type, which is plain text unless OpenMetrics."""
        form = (_OPEN_METRICS if media_type.startswith("application/openmetrics-text") else _TEXT, gzipped)
        self._last_asked[form] = time.monotonic()
        published = self._fresh()
        if form not in published.bodies:
            published.bodies[form] = _render(published.collector, form)
        return form[0], published.bodies[form]

    def _fresh(self) -> _Published:
        if time.monotonic() > self._published.fresh_until_monotonic:
            with self._rendering:
                if (now := time.monotonic()) > self._published.fresh_until_monotonic:
                    self.publish(self._given.at(now))
        return self._published


def _render(collector: _Collector, form: Form) -> bytes:
    content_type, gzipped = form
    body: bytes = _ENCODERS[content_type](collector)
    return gzip.compress(body, compresslevel=1, mtime=0) if gzipped else body
