"""Builds HTML in which every string is text unless it was built here, and spells numbers for people."""

import re
import time
from collections.abc import Iterable
from html import escape

from hip_exporter.config.durations import format_duration
from hip_exporter.model.device import Identity
from hip_exporter.web.page.commands import runnable


class Html(str):
    """Markup that is safe to send as it is."""


Content = str | None | Iterable["Content"]


def join(*content: Content) -> Html:
    return Html("".join(map(_markup, content)))


def tag(selector: str, *content: Content, **attributes: str | bool) -> Html:
    """`tag("p.note.bad", text)` is a paragraph with two classes."""
    name, *classes = selector.split(".")
    if classes:
        attributes["class"] = " ".join(classes)
    spelt = "".join(
        f" {key.replace('_', '-')}" + ("" if value is True else f'="{escape(value)}"')
        for key, value in attributes.items()
        if value is not False
    )
    return Html(f"<{name}{spelt}>{join(*content)}</{name}>")


def _markup(content: Content) -> str:
    if isinstance(content, str):
        return content if isinstance(content, Html) else escape(content)
    return "" if content is None else join(*content)


def dotted(*parts: str | None) -> Html:
    return Html(" · ".join(_markup(part) for part in parts if part))


def sentence(text: str, gpu: str | None = None) -> Html:
    """Give a message as the logs have it, with its `code` set as such and its commands aimed at `gpu`."""
    parts = re.split(r"`([^`]+)`", text)
    return join(_code(runnable(part, gpu)) if index % 2 else part for index, part in enumerate(parts))


def _code(text: str) -> Html:
    """A command, which is code with arguments, can be reached with Tab and copied."""
    return tag("code.command", text, tabindex="0") if " " in text else tag("code", text)


def counted(count: int, noun: str) -> str:
    """Give a number with its noun, such as `2 processes`."""
    return f"{count} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def part_name(identity: Identity | None, index: int) -> str:
    """Name a part of a GPU as its vendor does, such as `MIG instance 2 (1g.10gb)`."""
    if identity is None or identity.vendor != "nvidia":
        return f"Partition {index}"
    profile = next((one.profile for one in identity.partitions if one.index == index), None)
    return f"MIG instance {index}" + (f" ({profile})" if profile else "")


def size(count_bytes: int) -> str:
    if count_bytes < 1 << 30:
        return f"{count_bytes / (1 << 20):.0f} MiB"
    return f"{count_bytes / (1 << 30):.1f}".removesuffix(".0") + " GiB"


def short_time(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.0f} µs"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.1f} s"


def clock(unix: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(unix))


def span(seconds: float) -> str:
    """Give a length of time roughly: in seconds, in minutes, or past a day in hours."""
    step = 1 if seconds < 60 else 60 if seconds < 86400 else 3600
    return format_duration(seconds // step * step)


def ago(unix: float, now_unix: float) -> Html:
    """Give a past time by its age, with the time itself as a tooltip."""
    age = now_unix - unix
    return tag("time", "just now" if age < 1 else f"{span(age)} ago", title=clock(unix))


def until(unix: float, now_unix: float) -> Html:
    """Give a coming time, and how far off it is."""
    left = unix - now_unix
    when = time.strftime("%H:%M UTC" if left < 12 * 3600 else "%Y-%m-%d %H:%M UTC", time.gmtime(unix))
    return tag("time", f"{when} (in {span(left)})", title=clock(unix))


def bar(label: str, used_bytes: int | None, size_bytes: int | None) -> Html | None:
    """Draw a bar, unless a figure is unknown: an empty bar would read as an empty GPU."""
    if used_bytes is None or not size_bytes:
        return None
    percent = f"{min(100, 100 * used_bytes / size_bytes):.1f}"
    fill = tag("span", style=f"width:{percent}%")
    return tag(
        "span.memory",
        tag("span.caption", tag("span", label), tag("b", f"{size(used_bytes)} of {size(size_bytes)}")),
        tag("span.bar", fill, role="meter", aria_label=label, aria_valuenow=percent),
    )
