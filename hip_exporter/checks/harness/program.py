"""Builds the checks' kernels, so that one which the compiler rejects costs its own check and no other."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

import msgspec

from hip_exporter.kernels.source import device_source
from hip_exporter.model.checks import CHECKS, program_of
from hip_exporter.model.probe import Skip
from hip_exporter.vendors.runtime import CannotTestError, Runtime

# Code that lacks some checks is followed by this and by their skips, so that one cache entry holds both.
_LEFT_OUT = b"\0checks left out\0"
# By ELF's e_machine, a kernel's stack unless it is 0: in EIATTR_FRAME_SIZE, and in AMD's notes.
_MACHINE_OFFSET = 18
_STACKS = {190: rb"\x04\x11\x08\x00.{4}(?!\0{4})", 224: rb"\.private_segment_fixed_size(?!\0)"}


class Program(NamedTuple):
    code: bytes | None  # None if nothing could be built
    unbuilt: Mapping[str, Skip]  # the checks that it lacks, and why
    generated: bytes = b""  # a module whose `mixed` takes the place of the one in `code`


def build_program(runtime: Runtime, seed: int = 0) -> Program:
    """Build all checks as one module, which loads fastest, and the program that the seed names as another.

    Raises CannotTestError if no check builds.
    """
    built = runtime.compile(device_source(), otherwise=lambda error: _build_what_builds(runtime, error))
    code, _, skips = built.partition(_LEFT_OUT)
    unbuilt = msgspec.json.decode(skips, type=dict[str, Skip]) if skips else {}
    is_wanted = program_of(seed) and "mixed" not in unbuilt
    return Program(code, unbuilt, build_generated(runtime.compile, program_of(seed)) if is_wanted else b"")


def build_generated(compile_source: Callable[[str], bytes], program: int) -> bytes:
    """Build one program of `mixed`. Give nothing if it does not build, or needs a stack, which costs VRAM."""
    try:
        code = compile_source(device_source((check for check in CHECKS if check.name == "mixed"), program))
    except CannotTestError:
        return b""
    stack = _STACKS.get(code[_MACHINE_OFFSET])
    return b"" if stack and re.search(stack, code, re.DOTALL) else code


def without_kernels(skip: Skip) -> Program:
    """The program of a device that has no compiler. The checks that launch nothing can still run."""
    return Program(None, {check.name: skip for check in CHECKS if check.kernels})


def _build_what_builds(runtime: Runtime, error_of_all: CannotTestError) -> bytes:
    try:
        runtime.compile(device_source(()))
    except CannotTestError:
        raise error_of_all from None
    unbuilt = {}
    for check in CHECKS:
        try:
            runtime.compile(device_source([check]))
        except CannotTestError as error:
            unbuilt[check.name] = error.skip
    code = runtime.compile(device_source(check for check in CHECKS if check.name not in unbuilt))
    return code + _LEFT_OUT + msgspec.json.encode(unbuilt)
