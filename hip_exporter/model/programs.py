"""What the daemon asks of the child that builds a generated program, and its answer."""

from msgspec import Struct

from hip_exporter.model.device import Properties


class BuildRequest(Struct, frozen=True):
    properties: Properties
    program: int
    cache_directory: str


class Built(Struct, frozen=True):
    is_usable: bool
