"""The `config` part of the chart's values.schema.json, from the daemon's settings."""

import json
from typing import Any

from generate import ROOT
from hip_exporter.config.keys import KEYS, Key
from hip_exporter.config.values import KUBELET_CONDITIONS
from hip_exporter.health.rules import RULES

Schema = dict[str, Any]

_FILE = "deploy/helm/hip-exporter/values.schema.json"
_SET_BY_THE_CHART = "web."
_SWITCH_WORDS = ("true", "false", "yes", "no", "on", "off")
_BY_METAVAR: dict[str, Schema] = {
    "DURATION": {"type": ["string", "number"], "pattern": r"^ *([0-9.]+ ?(ms|[smhdwy])? *)*$", "minimum": 0},
    "SIZE": {"type": ["string", "number"], "pattern": r"^ *[0-9.]+ ?([kKmMgGtT][iI]?)?[bB]? *$"},
    "COUNT": {"type": ["string", "integer"], "pattern": r"^\+?[0-9.]*$", "minimum": 0},
    "DEGREES": {"type": ["string", "number"], "pattern": r"^\+?[0-9.]*$", "minimum": 0},
    "SHARE": {"type": ["string", "number"], "pattern": r"^\+?[0-9.eE-]* ?%?$", "minimum": 0, "maximum": 1},
    "KEY|true": {"type": ["string", "boolean"]},
    "PATH|true": {"type": ["string", "boolean"]},
    "TYPE|true": {"type": ["string", "boolean"], "not": {"enum": list(KUBELET_CONDITIONS)}},
}
_TEXT: Schema = {"type": ["string", "number"]}


def _words(words: tuple[str, ...]) -> Schema:
    """The daemon takes a word in any case. A pattern would hide the choices from whoever reads the error."""
    return {"enum": [spelling for case in (str.lower, str.upper, str.title) for spelling in map(case, words)]}


def _section(properties: Schema) -> Schema:
    return {"type": ["object", "null"], "additionalProperties": False, "properties": properties}


def _or_empty(schema: Schema) -> Schema:
    """No value means the default."""
    if "enum" in schema:
        return {"enum": [*schema["enum"], "", None]}
    return {**schema, "type": [*schema["type"], "null"]}


def _value(key: Key) -> Schema:
    if key.is_switch:
        return {"enum": [True, False, *_words(_SWITCH_WORDS)["enum"]]}
    if key.is_mapping:
        choices = _or_empty(_words(tuple(key.metavar.partition("=")[2].split("|"))))
        names = {"enum": sorted(RULES)}
        return {
            "type": ["object", "array", "string"],
            "propertyNames": names,
            "additionalProperties": choices,
        }
    if key.takes_several:
        item = _or_empty({"enum": sorted(RULES)} if key.metavar == "RULE" else _TEXT)
        return {"type": ["array", "string"], "items": item}
    if key.metavar in _BY_METAVAR:
        return _BY_METAVAR[key.metavar]
    return _words(tuple(key.metavar.split("|"))) if "|" in key.metavar else _TEXT


def config_schema() -> Schema:
    """Describe each setting's name and form. The daemon checks ranges and addresses when it starts."""
    sections: Schema = {}
    for key in KEYS.values():
        if not key.name.startswith(_SET_BY_THE_CHART):
            section, name = key.name.split(".")
            sections.setdefault(section, {})[name] = _or_empty(_value(key))
    return {
        "description": "Made by `make docs`. The chart sets web.*, from port and webConfigSecret.",
        **_section({name: _section(keys) for name, keys in sections.items()}),
    }


def _spell(value: Any, indent: str = "") -> str:
    """Give JSON with one line for each value that holds no further schema."""
    if not isinstance(value, dict) or not any(isinstance(inner, dict) for inner in value.values()):
        return json.dumps(value)
    lines = (f"{indent}  {json.dumps(name)}: {_spell(inner, indent + '  ')}" for name, inner in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def files() -> dict[str, str]:
    schema = json.loads((ROOT / _FILE).read_text())
    schema["properties"]["config"] = config_schema()
    return {_FILE: _spell(schema) + "\n"}
