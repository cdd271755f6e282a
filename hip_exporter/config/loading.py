"""Builds the settings from their defaults, then the file, then the flags."""

import argparse
import os
from collections.abc import Mapping
from typing import Any

import msgspec

from hip_exporter.config.file import read_file
from hip_exporter.config.flags import CONFIG_FILE, CONFIG_FILE_VARIABLE
from hip_exporter.config.keys import KEYS, Key
from hip_exporter.config.settings import PathSettings, Settings
from hip_exporter.errors import UserError

SERVICE_FILE = "/etc/hip-exporter/config.yaml"

_COMMANDS_THAT_OPEN_GPUS = ("check", "doctor", "info")


def load_settings(namespace: argparse.Namespace) -> Settings:
    """Read the settings afresh. Raises UserError on the first fault, even one that a flag overrides."""
    flags = vars(namespace)
    named = flags.get(CONFIG_FILE, os.environ.get(CONFIG_FILE_VARIABLE))
    chosen = _from_service(flags) if named is None else _from_file(named)
    chosen |= {name: _from_flag(key, flags[name]) for name, key in KEYS.items() if name in flags}
    tree: dict[str, Any] = {}
    for name, value in chosen.items():
        *sections, last = name.split(".")
        branch = tree
        for section in sections:
            branch = branch.setdefault(section, {})
        branch[last] = value
    return msgspec.convert(tree, Settings)


def _from_file(file: str) -> dict[str, object]:
    return read_file(file) if file else {}


def _from_service(flags: Mapping[str, Any]) -> dict[str, object]:
    """Give the system service's settings to a command, unless it is meant for another daemon."""
    command = flags.get("command", "serve")
    is_for_another = (
        command == "serve"
        or "path.state" in flags
        or "path.control_socket" in flags
        or os.path.exists(PathSettings().control_socket_path)
    )
    if is_for_another or not os.access(SERVICE_FILE, os.R_OK):
        return {}
    try:
        return _from_file(SERVICE_FILE)
    except UserError as error:
        # The daemon runs on through a bad edit, and must still be in reach of `status` and `pause`.
        if command not in _COMMANDS_THAT_OPEN_GPUS:
            return {}
        raise UserError(f"{error} (to go without this file, pass --{CONFIG_FILE}=)") from None


def _from_flag(key: Key, typed: Any) -> object:
    """Read what was typed after a flag. An empty flag undoes the file's key."""
    try:
        if key.takes_several:
            return key.gather(key.parse_items(",".join(typed)))
        return key.parse(typed.strip()) if typed or key.default is not None else None
    except UserError as error:
        raise UserError(f"{key.flag}: {error}") from None
