"""How a vendor's metric name is declared."""

from collections.abc import Mapping
from typing import NamedTuple


class Name(NamedTuple):
    """One of a vendor's metrics, or one label value of it, and how it follows from ours."""

    record: str
    query: str  # it gives at most one series a GPU, in the vendor's unit
    labels: Mapping[str, str] = {}
    only: str = ""  # a selector for the GPUs that have this name


class Exporter(NamedTuple):
    """A vendor's exporter, as far as its users' queries can tell."""

    title: str
    vendor: str
    identity: Mapping[str, str]  # its labels, and the label of hip_gpu_info or hip_gpu_version_info for each
    job_label: str
    names: tuple[Name, ...]
    not_recorded: Mapping[tuple[str, ...], str]  # names or patterns, and the reason


def rate(counter: str) -> str:
    """The rate of a counter, over enough time for two scrapes a minute apart."""
    return f"rate({counter}[2m])"
