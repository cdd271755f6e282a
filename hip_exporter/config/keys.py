"""The settings as a flat table of dotted keys, for the file, the flags, the reload and the manual."""

from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from typing import Any, get_args, get_origin, get_type_hints

from msgspec import Struct, structs

from hip_exporter.config.declaration import Setting
from hip_exporter.config.durations import format_duration
from hip_exporter.config.settings import AMD_HEALTH_SOCKET as AMD_HEALTH_SOCKET
from hip_exporter.config.settings import Settings


class Key(Setting, frozen=True, kw_only=True):
    """One setting, with what its field in `Settings` says of it."""

    name: str
    fields: tuple[str, ...]  # the way to it from `Settings`
    is_mapping: bool
    takes_several: bool

    def value(self, settings: Settings) -> Any:
        return reduce(getattr, self.fields, settings)

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def default(self) -> Any:
        return self.value(Settings())

    @property
    def is_switch(self) -> bool:
        return isinstance(self.default, bool)

    @property
    def has_default(self) -> bool:
        return self.default not in (None, (), {})

    @property
    def default_text(self) -> str:
        if not self.has_default:
            return self.unset
        if self.takes_several:
            return ", ".join(self.default)
        if self.is_switch:
            return str(self.default).lower()
        if self.metavar == "SHARE":
            return f"{self.default * 100:g}%"
        if self.metavar == "DURATION":
            return format_duration(self.default)
        return f"{self.default / (1 << 30):g}GiB" if self.metavar == "SIZE" else str(self.default)

    def parse_items(self, text: str) -> list[object]:
        """Read the items of a list or a mapping that one piece of text holds."""
        items = text.split(",") if self.keeps_spaces else text.replace(",", " ").split()
        return [self.parse(item.strip()) for item in items if item.strip()]

    def gather(self, items: Iterable[Any]) -> object:
        """Make this key's value from its items."""
        return dict(items) if self.is_mapping else tuple(dict.fromkeys(items))


def _keys(section: type[Struct], prefix: str = "", fields: tuple[str, ...] = ()) -> Iterator[Key]:
    hints = get_type_hints(section, include_extras=True)
    for field in structs.fields(section):
        name, way = prefix + field.encode_name, (*fields, field.name)
        if isinstance(field.default, Struct):
            yield from _keys(type(field.default), f"{name}.", way)
            continue
        kind, setting = get_args(hints[field.name])
        shapes = {get_origin(one) for one in (kind, *get_args(kind))}
        yield Key(
            **structs.asdict(setting),
            name=name,
            fields=way,
            is_mapping=Mapping in shapes,
            takes_several=bool(shapes & {Mapping, tuple}),
        )


KEYS = {key.name: key for key in _keys(Settings)}


def _with_value(section: Any, fields: tuple[str, ...], value: object) -> Any:
    first, rest = fields[0], fields[1:]
    inner = _with_value(getattr(section, first), rest, value) if rest else value
    return structs.replace(section, **{first: inner})


def keep_until_restart(old: Settings, new: Settings) -> tuple[Settings, list[str]]:
    """Give the settings that a reload can put in force, and the changed keys that it cannot."""
    fixed = [key for key in KEYS.values() if key.needs_restart and key.value(old) != key.value(new)]
    for key in fixed:
        new = _with_value(new, key.fields, key.value(old))
    return new, [key.name for key in fixed]
