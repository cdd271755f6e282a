"""The manual's page of metrics, from the catalogue."""

from collections.abc import Sequence
from typing import Any

from hip_exporter.metrics import catalogue
from hip_exporter.metrics.catalogue.family import Family

_INTRODUCTION = """\
# Metrics

<!-- Made by `make docs` from hip_exporter/metrics/catalogue/. -->

- `gpu` is the physical PCI address, such as `0000:05:00.0`, or `cpu` on a machine with no GPU. It survives
  reboots and repartitioning, and is known when the driver fails to bind. Join `hip_gpu_info` for the rest.
- A name that ends in `_total` is a counter, and every other is a gauge. Units are base units, and a `_ratio`
  runs from 0 to 1.
- What is unknown is absent, never 0 or the last value. So is a label with no value.
- A whole GPU has at most 200 series at the defaults. Partitions, links, pods and jobs add their own.
"""

_GROUPS: tuple[tuple[str, str, Sequence[Family[Any]]], ...] = (
    ("The node and the exporter", "The `cpu` device is not counted as a GPU.", catalogue.NODE),
    (
        "The daemon's process",
        "These are read with each sample, at most once a second, and leave out the samplers and probes.",
        catalogue.PROCESS,
    ),
    ("Each GPU", "These have `gpu`, and stay when a GPU vanishes.", catalogue.GPU),
    (
        "Readings",
        "These have `gpu`. They go when a sample fails, or is older than three times `sample.interval`.",
        catalogue.READING,
    ),
    (
        "Probes",
        "These have `gpu`, and `gpu_partition` on a divided GPU. See [each](scheduling.md) `reason`.",
        catalogue.PROBE,
    ),
)


def render() -> str:
    """Give the whole page, as Markdown."""
    lines = [_INTRODUCTION]
    for title, note, families in _GROUPS:
        lines += [f"## {title}\n", f"{note}\n", "| Metric | Further labels | Meaning |", "|---|---|---|"]
        for family in families:
            labels = ", ".join(f"`{label}`" for label in family.labels)
            lines.append(f"| `{family.name}` | {labels} | {family.help} |")
        lines.append("")
    return "\n".join(lines)


def files() -> dict[str, str]:
    return {"docs/metrics.md": render()}
