"""What a setting declares beside its type and default: how its text is read, and its help."""

from collections.abc import Callable
from typing import get_args

from msgspec import Struct

from hip_exporter.config import values


class Setting(Struct, frozen=True):
    """Annotates a field of `Settings`. For a list or a mapping, `parse` reads one item or one pair."""

    metavar: str
    parse: Callable[[str], object]
    help: str
    unset: str = "none"  # what holds when it has no default value
    keeps_spaces: bool = False  # only a comma ends an item of this list
    needs_restart: bool = False  # a reload leaves it as it was


def duration(least: str, most: str, help: str, unset: str = "none") -> Setting:
    return Setting("DURATION", values.duration(least, most), f"{help} From {least} to {most}.", unset)


def share(least: str, most: str, help: str, unset: str = "none") -> Setting:
    return Setting("SHARE", values.share(least, most), f"{help} From {least} to {most}.", unset)


def choice(literal: object, help: str, needs_restart: bool = False) -> Setting:
    words = get_args(literal)
    return Setting("|".join(words), values.one_of(*words), help, needs_restart=needs_restart)


def switch(help: str) -> Setting:
    return Setting("true|false", values.boolean, help)


def switch_or(metavar: str, parse: Callable[[str], str], usual: str, help: str) -> Setting:
    """Declare something that the daemon starts once, which `true` turns on under its usual name."""
    help = f"{help} With true, {usual}."
    return Setting(f"{metavar}|true", values.switch_or(parse, usual), help, needs_restart=True)


def path(help: str, unset: str = "none", needs_restart: bool = True) -> Setting:
    return Setting("PATH", values.path, help, unset, needs_restart=needs_restart)
