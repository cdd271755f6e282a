"""Turns the text of one value, from a file or a flag, into its type. Each parser raises UserError."""

import difflib
import math
import os
import re
from collections.abc import Callable, Collection

from hip_exporter.config.durations import parse_duration
from hip_exporter.errors import UserError
from hip_exporter.host import pci
from hip_exporter.model.device import CPU_ADDRESS

_BYTE_UNITS = {"": 1, "b": 1} | {
    f"{prefix}{suffix}": base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("b", 1000), ("i", 1024), ("ib", 1024))
}
_COMMAND_NAME_BYTES = 15
_POD_PATTERN = re.compile(r"[a-z0-9.*?!\[\]-]+/[a-z0-9.*?!\[\]-]+")
_ON, _OFF = ("true", "yes", "on"), ("false", "no", "off")
_NODE_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")
_CONDITION_TYPE = re.compile(r"([a-z0-9.-]{1,253}/)?[A-Za-z][A-Za-z0-9_.-]{0,62}")
_TAINT_KEY = re.compile(rf"({_NODE_NAME.pattern}/)?[A-Za-z0-9]([A-Za-z0-9_.-]{{0,61}}[A-Za-z0-9])?")
KUBELET_CONDITIONS = ("Ready", "MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable")
_LISTEN_ADDRESS = re.compile(r"(?:\[([0-9a-fA-F:.]+(?:%[\w.-]+)?)\]|([\w.-]*)):([0-9]{1,5})", re.ASCII)


def quoted(text: str) -> str:
    """Show what someone typed, short and on one line."""
    return repr(text if len(text) <= 60 else f"{text[:60]}...")


def closest(text: str, known: Collection[str]) -> str | None:
    """Give the known word that a misspelling most resembles."""
    return next(iter(difflib.get_close_matches(text[:100].lower(), known, n=1, cutoff=0.7)), None)


def duration(least: str, most: str) -> Callable[[str], float]:
    """Make a parser of durations in this range, which gives seconds."""

    def parse(text: str) -> float:
        seconds = parse_duration(text)
        if not parse_duration(least) <= seconds <= parse_duration(most):
            raise UserError(f"{quoted(text)} is out of range; give a duration from {least} to {most}")
        return seconds

    return parse


def whole_number(least: int, most: int) -> Callable[[str], int]:
    """Make a parser of whole numbers in this range."""

    def parse(text: str) -> int:
        if not re.fullmatch(r"\+?[0-9]{1,12}(\.0+)?", text) or not least <= float(text) <= most:
            raise UserError(f"{quoted(text)} will not do; give a whole number from {least} to {most}")
        return int(float(text))

    return parse


def number(least: float, most: float) -> Callable[[str], float]:
    """Make a parser of decimal numbers in this range."""

    def parse(text: str) -> float:
        if not re.fullmatch(r"[+-]?[0-9]*\.?[0-9]+", text) or not least <= float(text) <= most:
            raise UserError(f"{quoted(text)} will not do; give a number from {least} to {most}, such as 2.5")
        return float(text)

    return parse


def share(least: str, most: str) -> Callable[[str], float]:
    """Make a parser of shares in this range, each written as `20%` or `0.2`, which gives a ratio."""

    def ratio(text: str) -> float:
        match = re.fullmatch(r"(\+?[0-9]*\.?[0-9]+(?:[eE]-[0-9]{1,2})?) ?(%?)", text)
        return round(float(match[1]) / (100 if match[2] else 1), 12) if match else math.nan

    def parse(text: str) -> float:
        if not ratio(least) <= ratio(text) <= ratio(most):
            raise UserError(
                f"{quoted(text)} will not do; give a share from {least} to {most}, such as 5% or 0.05"
            )
        return ratio(text)

    return parse


def one_of(*choices: str) -> Callable[[str], str]:
    """Make a parser of these words, in any case."""
    by_lower_case = {choice.lower(): choice for choice in choices}

    def parse(text: str) -> str:
        if text.lower() in by_lower_case:
            return by_lower_case[text.lower()]
        guess = closest(text, by_lower_case)
        hint = f" (did you mean {by_lower_case[guess]}?)" if guess else ""
        raise UserError(f"{quoted(text)} is not a choice{hint}; give one of {', '.join(choices)}")

    return parse


def boolean(text: str) -> bool:
    return one_of("true", "false", "yes", "no", "on", "off")(text) in ("true", "yes", "on")


def switch_or(parse: Callable[[str], str], usual: str) -> Callable[[str], str | None]:
    """Make a parser that also takes `true` for the usual value, and `false` for none."""
    return lambda text: usual if text.lower() in _ON else None if text.lower() in _OFF else parse(text)


def pair(name: Callable[[str], str], value: Callable[[str], str]) -> Callable[[str], tuple[str, str]]:
    """Make a parser of `NAME=VALUE` from the parsers of its two sides."""

    def parse(text: str) -> tuple[str, str]:
        left, equals, right = text.partition("=")
        if not equals:
            raise UserError(f"{quoted(text)} is not a pair; write NAME=VALUE, or `NAME: VALUE` in a file")
        return name(left.strip()), value(right.strip())

    return parse


def rule_name(text: str) -> str:
    # The rules read the settings, so their table can be imported only once the settings are declared.
    from hip_exporter.health.rules import RULES

    return one_of(*sorted(RULES))(text)


def command_name(text: str) -> str:
    """Give a program's name as /proc/PID/comm shows it, which is its first 15 bytes."""
    if "/" in text or "*" in text or not text.isprintable():
        raise UserError(
            f"{quoted(text)} is not a command name; write it as `ps -o comm` does, with no path or pattern"
        )
    return text.encode()[:_COMMAND_NAME_BYTES].decode(errors="ignore")


def pod_pattern(text: str) -> str:
    """Accept a glob pattern that could match a pod's NAMESPACE/NAME."""
    if not _POD_PATTERN.fullmatch(text):
        raise UserError(
            f"{quoted(text)} is not a pod pattern; write NAMESPACE/NAME in lower case, such as ops/gpu-*"
        )
    return text


def node_name(text: str) -> str:
    """Accept a name that a Kubernetes Node can have."""
    if not _NODE_NAME.fullmatch(text):
        raise UserError(f"{quoted(text)} is not a node's name; write it as `kubectl get nodes` does")
    return text


def condition_type(text: str) -> str:
    """Accept a type of node condition that Kubernetes does not set itself."""
    if text in KUBELET_CONDITIONS or not _CONDITION_TYPE.fullmatch(text):
        raise UserError(f"{quoted(text)} will not do; give a condition type of its own, such as GPUUnhealthy")
    return text


def taint_key(text: str) -> str:
    """Accept a taint's key outside the prefixes that Kubernetes keeps for itself."""
    if not _TAINT_KEY.fullmatch(text) or re.search(r"(^|\.)(kubernetes|k8s)\.io/", text):
        raise UserError(
            f"{quoted(text)} will not do; give only a taint's key, of your own, such as ops/gpu-failed"
        )
    return text


def size_in_bytes(text: str) -> int:
    """Read a size such as `512MiB`."""
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?([a-z]*)", text.lower())
    if match is None or match[2] not in _BYTE_UNITS:
        raise UserError(f"{quoted(text)} is not a size; write bytes, or a size such as 512MiB or 2GiB")
    size = round(float(match[1]) * _BYTE_UNITS[match[2]])
    if not 1 << 20 <= size <= 1 << 50:
        raise UserError(f"{quoted(text)} is out of range; give a size from 1MiB to 1024TiB")
    return size


def gpu_address(text: str) -> str:
    """Give a PCI address in the spelling that the `gpu` label has."""
    address = CPU_ADDRESS if text.lower() == CPU_ADDRESS else pci.parse_address(text)
    if address is None:
        raise UserError(
            f"{quoted(text)} is not a PCI address; write one such as 0000:05:00.0 (see `hip-exporter info`)"
        )
    return address


def host_and_port(text: str) -> tuple[str, int]:
    """Split a listen address. An empty host is every interface."""
    match = _LISTEN_ADDRESS.fullmatch(text)
    if match is None or int(match[3]) > 65535:
        raise UserError(
            f"{quoted(text)} is not a host and port; write one such as :10942, 127.0.0.1:10942 or [::1]:10942"
        )
    return match[1] or match[2], int(match[3])


def listen_address(text: str) -> str:
    host_and_port(text)
    return text


def path(text: str) -> str:
    """Accept a path that the system can take."""
    if not text or not text.isprintable():
        raise UserError(f"{quoted(text)} is not a path; give one, on one line")
    try:
        os.fsencode(text)
    except UnicodeEncodeError:
        raise UserError(f"{quoted(text)} cannot be a path in this locale; set LC_ALL=C.UTF-8") from None
    return text
