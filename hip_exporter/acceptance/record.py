"""Reads the `--json` of a `check`. A later release's extra keys are passed over."""

import hashlib
import json
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from hip_exporter.errors import UserError
from hip_exporter.examining.card import Card
from hip_exporter.model.health import Finding
from hip_exporter.model.peers import PeerReport
from hip_exporter.model.probe import ProbeResult

_MOST_BYTES = 64 << 20


class Target(Struct, frozen=True):
    """One partition, or one whole GPU."""

    gpu: str
    model: str | None
    verdict: str
    probes: tuple[ProbeResult, ...]
    message: str = ""
    findings: tuple[Finding, ...] = ()
    profile: str | None = None
    card: Card | None = None


class Record(Struct, frozen=True):
    """The parts of a report that other runs are held against."""

    gpus: tuple[Target, ...]
    verdict: str = "unknown"
    message: str = ""
    findings: tuple[Finding, ...] = ()
    host: str | None = None
    finished_unix: Annotated[float, Meta(ge=0, le=1e11)] = 0.0
    level: str | None = None
    duration_seconds: Annotated[float, Meta(ge=0, le=1e9)] = 0.0
    kernels: str | None = None
    exporter_version: str | None = None
    injected: bool = False
    interrupted: bool = False
    probe_only: bool = False
    kernel_log_error: str | None = None
    peers: PeerReport | None = None
    sha256: str = ""  # of its file


def read_record(path: str) -> Record:
    """Raises UserError with the rest of a sentence whose subject is the file."""
    try:
        with open(path, "rb") as file:
            data = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise UserError(f"cannot be read: {error.strerror}") from None
    if len(data) > _MOST_BYTES:
        raise UserError(f"is over {_MOST_BYTES >> 20} MiB")
    if not data.strip():
        raise UserError("is empty, so its check did not finish")
    try:
        record = msgspec.json.decode(data.decode(json.detect_encoding(data)), type=Record)
    except (ValueError, RecursionError) as error:
        raise UserError(f"is not the output of `check --json`: {error}") from None
    return replace(record, sha256=hashlib.sha256(data).hexdigest())
