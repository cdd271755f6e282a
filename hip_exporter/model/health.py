"""Findings, verdicts and the evidence behind them."""

from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct

from hip_exporter.model.device import Identity
from hip_exporter.model.probe import ProbeResult

Verdict = Literal["ok", "degraded", "failed", "unknown"]

# A JSON object that is kept and shown whole, whichever release wrote it.
Document = Mapping[str, Any]


class Evidence(Struct, frozen=True):
    """One record of a failed probe, fit to go back to the vendor with the card."""

    exporter_version: str
    identity: Identity
    temperatures_celsius: Mapping[str, float]
    first: ProbeResult
    repeat: ProbeResult | None
    replay_command: str


class Finding(Struct, frozen=True):
    """Something that is wrong with a GPU, or with the node, from when it began until it ended."""

    rule: str  # one of the table of rules, or one that a later release stored
    verdict: Verdict  # what it makes of the GPU
    message: str
    ends: str  # what will end it, such as "when a probe passes"
    started_unix: float
    ended_unix: float | None = None
    partition: int | None = None
    units: tuple[str, ...] = ()  # the compute units to blame
    drill: bool = False  # a drill reaches the alerts, but never the verdict
    ends_unix: float | None = None  # for one that time alone will end
    advice: str = ""  # what to do about it
    kept: bool = False  # its cause cannot be read just now, so the message tells what was last read
    # A probe showed it under a driver, runtime and exporter that have not passed on any GPU of this node.
    software_is_new: bool = False
    awaited: tuple[str, ...] = ()  # for `awaiting_proof`: the rules whose cure has yet to be proved
