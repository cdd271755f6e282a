"""Builds one generated program into the cache: `python -m hip_exporter.workers.builder FD`."""

import os
from functools import partial

from hip_exporter.checks.harness.program import build_generated
from hip_exporter.model.programs import BuildRequest, Built
from hip_exporter.vendors.compiling import compile_for
from hip_exporter.workers.channel import Channel

_LOWEST_PRIORITY = 19


def main() -> None:
    """Build what stdin asks for, say whether it can be used, and exit."""
    os.nice(_LOWEST_PRIORITY)
    channel = Channel()
    request = channel.receive(BuildRequest)
    code = build_generated(partial(compile_for, request.properties, request.cache_directory), request.program)
    channel.send(Built(bool(code)))


if __name__ == "__main__":
    main()
