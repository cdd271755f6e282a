"""The example file and the manual's table of settings, from their declarations."""

import json
import textwrap

from hip_exporter.config.keys import KEYS, Key

_EXAMPLE = """\
# Every setting, at its default. hip-exporter needs no file: keep only the keys that you change.
#
#   hip-exporter --config.file=config.yaml --config.check    # validate it
#   hip-exporter --config.file=config.yaml                   # run; SIGHUP reads it again
#
# Each key has a flag, and the flag wins: web.listen_address is --web.listen-address.
# Durations are 500ms, 15s, 1h30m or 7d. A key with no value has its default, and a list replaces its default.
# Made by `make docs` from hip_exporter/config/settings.py."""

_PAGE = """\
# Settings

<!-- Made by `make docs` from hip_exporter/config/settings.py. -->

Each key is also a flag, with hyphens in place of underscores: `web.listen_address` is `--web.listen-address`.
[Installing](install.md#settings) says how to write values, and which file is read.

| Key | Default | Meaning |
|---|---|---|"""


def _meaning(key: Key) -> str:
    is_choice = "|" in key.metavar and key.metavar.islower() and not key.is_switch
    choices = f" One of {key.metavar.replace('|', ', ')}." if is_choice else ""
    return key.help + choices + (" A change needs a restart." if key.needs_restart else "")


def _example_value(key: Key) -> str:
    if key.default is None:
        return ""
    if key.is_mapping:
        return " {}"
    if key.takes_several:
        return "".join(f"\n  - {json.dumps(item)}" for item in key.default) or " []"
    return f" {json.dumps(key.default_text) if ':' in key.default_text else key.default_text}"


def example() -> str:
    lines, opened = [_EXAMPLE], set()
    for key in KEYS.values():
        *sections, name = key.name.split(".")
        for depth, section in enumerate(sections):
            if (way := tuple(sections[: depth + 1])) not in opened:
                opened.add(way)
                lines.append(f"{'  ' * depth or chr(10)}{section}:")
        unset = f" With no value, {key.unset}." if key.default is None and key.unset != "none" else ""
        comment = textwrap.fill(_meaning(key) + unset, 110, initial_indent="# ", subsequent_indent="# ")
        lines.append(textwrap.indent(f"{comment}\n{name}:{_example_value(key)}", "  " * len(sections)))
    return "\n".join(lines) + "\n"


def page() -> str:
    rows = (
        f"| `{key.name}` | {f'`{key.default_text}`' if key.has_default else key.unset} | {_meaning(key)} |"
        for key in KEYS.values()
    )
    return "\n".join((_PAGE, *rows)) + "\n"


def files() -> dict[str, str]:
    return {"config.example.yaml": example(), "docs/settings.md": page()}
