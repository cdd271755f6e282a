"""Gives each setting a command-line flag."""

import argparse

from hip_exporter.config.keys import KEYS

CONFIG_FILE = "config.file"
CONFIG_FILE_VARIABLE = "HIP_EXPORTER_CONFIG_FILE"


def settings_flags() -> list[str]:
    """List the flags, so that a misspelt one can be matched to its nearest."""
    return [f"--{CONFIG_FILE}", *(key.flag for key in KEYS.values())]


def add_settings_flags(parser: argparse.ArgumentParser, *, listed: bool = True) -> None:
    """Add the flags that `load_settings` reads. Their text is kept as typed, and judged there."""
    heading = (
        "Each flag wins over the file's key of the same name."
        if listed
        else "It takes every flag that `hip-exporter serve --help` lists."
    )
    group = parser.add_argument_group("settings", heading)
    group.add_argument(
        f"--{CONFIG_FILE}",
        dest=CONFIG_FILE,
        metavar="PATH",
        default=argparse.SUPPRESS,
        help="A YAML file of settings, which the daemon reads again on SIGHUP. "
        f"(default: ${CONFIG_FILE_VARIABLE}, else for commands other than serve the system service's file)",
    )
    for key in KEYS.values():
        several = " Repeat the flag, or use commas." if key.takes_several else ""
        group.add_argument(
            key.flag,
            dest=key.name,
            action="append" if key.takes_several else "store",
            nargs="?" if key.is_switch else None,
            const="true" if key.is_switch else None,
            metavar=key.metavar,
            default=argparse.SUPPRESS,
            help=f"{key.help}{several} (default: {key.default_text})".replace("%", "%%")
            if listed
            else argparse.SUPPRESS,
        )
