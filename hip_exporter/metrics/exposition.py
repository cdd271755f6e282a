"""Renders the body of /metrics ahead of the scrape that wants it."""

import gzip
import math
import operator
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec.structs import replace
from prometheus_client import exposition as text_format
from prometheus_client.metrics_core import Metric
from prometheus_client.openmetrics import exposition as open_metrics
from prometheus_client.utils import floatToGoString

from hip_exporter.metrics import catalogue
from hip_exporter.metrics.catalogue.family import Family, Values
from hip_exporter.metrics.catalogue.process import ProcessReading, read_process
from hip_exporter.model.snapshot import Snapshot

_TEXT = "text/plain; version=0.0.4; charset=utf-8"
_OPEN_METRICS = "application/openmetrics-text; version=1.0.0; charset=utf-8"
_OPEN_METRICS_END = "# EOF\n"
_ENCODERS: dict[str, Any] = {_TEXT: text_format.generate_latest, _OPEN_METRICS: open_metrics.generate_latest}
_KEEP_READY_SECONDS = 600.0
_PROCESS_SECONDS = 1.0  # one cycle may publish several times, and reads the process once

Form = tuple[str, bool]  # a content type, and whether it is gzipped
Scope = tuple[object, ...]  # the label values that say whose series these are
Scopes = Sequence[Scope]
Subjects = Sequence[tuple[Scope, Any]]


class _Encoded:
    """Caches the text of one family in one format. Most never change, and the rest change only numbers."""

    def __init__(self, family: Family[Any], content_type: str) -> None:
        self._family, self._label_names = family, catalogue.label_names(family)
        self._encode: Callable[[Any], bytes] = _ENCODERS[content_type]
        self._made_from: tuple[Scopes, list[Values]] = ([], [])
        self._series: list[Scope] = []
        self._header = self._text = ""
        self._names: list[str] = []  # each series' line, up to its number

    def of(self, scopes: Scopes, subjects: Sequence[Any]) -> str:
        values = list(map(self._family.values, subjects))
        if (scopes, values) != self._made_from:
            self._made_from, numbers = (scopes, values), _known_numbers(scopes, values)
            if list(numbers) != self._series:
                self._name(list(numbers))
            lines = map(operator.add, self._names, map(_end_of_line, numbers.values()))
            self._text = self._header + "".join(lines)
        return self._text

    def _name(self, series: list[Scope]) -> None:
        self._series = series
        *lines, _ = self._encode(self).decode().removesuffix(_OPEN_METRICS_END).split("\n")
        self._header = "".join(f"{line}\n" for line in lines if line.startswith("#"))
        self._names = [line.rpartition(" ")[0] for line in lines if not line.startswith("#")]

    def collect(self) -> Iterator[Metric]:
        """Give prometheus-client's encoders this family's series, so that they spell the names."""
        family = self._family
        metric = Metric(family.name.removesuffix("_total"), family.help, family.kind)
        for label_values in self._series:
            labels = zip(self._label_names, label_values, strict=True)
            metric.add_sample(
                family.name, {name: str(text) for name, text in labels if text not in (None, "")}, 0
            )
        if metric.samples:
            yield metric


def _known_numbers(scopes: Scopes, values: Sequence[Values]) -> dict[Scope, float]:
    return {
        scope + (key if isinstance(key, tuple) else (key,)): number
        for scope, numbers in zip(scopes, values, strict=True)
        if numbers is not None
        for key, number in ([((), numbers)] if isinstance(numbers, (float, int)) else numbers.items())
        if number is not None and math.isfinite(number)
    }


@lru_cache(maxsize=256)
def _end_of_line(number: float) -> str:
    """To the cache -0.0 is 0.0, so both are given as the second."""
    return f" {floatToGoString(number + 0.0)}\n"  # type: ignore[no-untyped-call]


class _Group:
    """Caches the text of all the families of one kind of subject. The probes' stays for minutes on end."""

    def __init__(self, families: Iterable[Family[Any]], content_type: str) -> None:
        self._families = [_Encoded(family, content_type) for family in families]
        self._subjects: Subjects = ()
        self._text = ""

    def of(self, subjects: Subjects) -> str:
        if subjects != self._subjects:
            scopes, bare = [scope for scope, _ in subjects], [subject for _, subject in subjects]
            self._subjects, self._text = subjects, "".join(one.of(scopes, bare) for one in self._families)
        return self._text


class _Renderer:
    def __init__(self, content_type: str) -> None:
        self._end = _OPEN_METRICS_END if content_type == _OPEN_METRICS else ""
        self._node, self._process, self._gpus, self._readings, self._probes = (
            _Group(families, content_type)
            for families in (
                catalogue.NODE,
                catalogue.PROCESS,
                catalogue.GPU,
                catalogue.READING,
                catalogue.PROBE,
            )
        )

    def render(self, snapshot: Snapshot, process: ProcessReading) -> bytes:
        gpus = [((gpu.identity.address,), gpu) for gpu in snapshot.gpus]
        parts = (
            self._node.of([((), snapshot)]),
            self._process.of([((), process)]),
            self._gpus.of(gpus),
            self._readings.of([(scope, gpu.reading) for scope, gpu in gpus if gpu.reading]),
            self._probes.of([((*scope, one.partition), one) for scope, gpu in gpus for one in gpu.probes]),
            self._end,
        )
        return "".join(parts).encode()


class _Published(NamedTuple):
    snapshot: Snapshot
    process: ProcessReading
    fresh_until_monotonic: float
    bodies: dict[Form, bytes]


class Exposition:
    """Holds what is served. The loop publishes to it, and any thread may read it.

    Readings expire here, so that they do even if the loop stalls.
    """

    def __init__(self) -> None:
        self._renderers = {content_type: _Renderer(content_type) for content_type in _ENCODERS}
        self._rendering = threading.RLock()
        self._last_asked: dict[Form, float] = {}
        self._process_read_at = -math.inf
        self._given, self._web_config_valid = Snapshot(), True
        self._published = _Published(Snapshot(), read_process(), math.inf, {})

    def publish(self, snapshot: Snapshot) -> None:
        """Replace what is served, and render it now in each form that was asked for lately."""
        with self._rendering:
            self._given = snapshot
            if not self._web_config_valid:
                snapshot = replace(snapshot, reload_successful=False, web_config_valid=False)
            lately = time.monotonic() - _KEEP_READY_SECONDS
            wanted = [form for form, asked in list(self._last_asked.items()) if asked > lately]
            published = _Published(snapshot, self._process(), snapshot.fresh_until_monotonic, {})
            published.bodies.update({form: self._render(published, form) for form in wanted})
            self._published = published

    def note_web_config(self, is_valid: bool) -> None:
        """Show at once whether the web config file is valid. The server reads it, and not the loop."""
        with self._rendering:
            self._web_config_valid = is_valid
            self.publish(self._given)

    def snapshot(self) -> Snapshot:
        """Give the latest snapshot, less the readings that have expired."""
        return self._fresh().snapshot

    def body(self, media_type: str, gzipped: bool) -> tuple[str, bytes]:
        """Give the content type and the body in this media type, which is plain text unless OpenMetrics."""
        form = (_OPEN_METRICS if media_type.startswith("application/openmetrics-text") else _TEXT, gzipped)
        self._last_asked[form] = time.monotonic()
        published = self._fresh()
        if form not in published.bodies:
            with self._rendering:
                if form not in published.bodies:
                    published.bodies[form] = self._render(published, form)
        return form[0], published.bodies[form]

    def _process(self) -> ProcessReading:
        if time.monotonic() < self._process_read_at + _PROCESS_SECONDS:
            return self._published.process
        self._process_read_at = time.monotonic()
        return read_process()

    def _fresh(self) -> _Published:
        if time.monotonic() > self._published.fresh_until_monotonic:
            with self._rendering:
                if (now := time.monotonic()) > self._published.fresh_until_monotonic:
                    self.publish(self._given.at(now))
        return self._published

    def _render(self, published: _Published, form: Form) -> bytes:
        content_type, gzipped = form
        body = self._renderers[content_type].render(published.snapshot, published.process)
        return gzip.compress(body, compresslevel=1, mtime=0) if gzipped else body
