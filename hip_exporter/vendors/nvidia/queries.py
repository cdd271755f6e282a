"""Asks NVML about one device, so that each value fails alone and none is asked for too often."""

import math
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeVar

import pynvml

from hip_exporter.model.sample import Problem

Key = TypeVar("Key")
Field = int | tuple[int, int]  # an NVML_FI_ number, with its scope where it has one

CONSTANT = math.inf
# Some calls wait on the GPU's firmware, for up to 4 ms of CPU each, so not every sample repeats them.
COSTLY_SECONDS = 29.0  # every second sample at the default interval
RETRY_UNSUPPORTED_SECONDS = 600.0

_UNSUPPORTED = {
    pynvml.NVML_ERROR_NOT_SUPPORTED,
    pynvml.NVML_ERROR_FUNCTION_NOT_FOUND,
    pynvml.NVML_ERROR_INVALID_ARGUMENT,  # a field or sensor that this driver does not know
    pynvml.NVML_ERROR_ARGUMENT_VERSION_MISMATCH,
    pynvml.NVML_ERROR_VGPU_ECC_NOT_SUPPORTED,
    pynvml.NVML_ERROR_DEPRECATED,
}
_NOTHING_NOW = {pynvml.NVML_ERROR_NOT_FOUND, pynvml.NVML_ERROR_NO_DATA, pynvml.NVML_ERROR_TIMEOUT}
_FATAL = {
    pynvml.NVML_ERROR_GPU_IS_LOST,
    pynvml.NVML_ERROR_UNINITIALIZED,
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED,
}
_NOT_AVAILABLE = (2**32 - 1, 2**64 - 1)
_VALUE_MEMBERS = dict(enumerate(("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal", "usVal")))


class Queries:
    """None stands for every answer but a value. An error that ends the whole sample raises NVMLError."""

    def __init__(self, handle: Any, clock: Callable[[], float] = time.monotonic) -> None:
        self.handle = handle
        self._clock = clock
        self._kept: dict[Hashable, tuple[float, Any]] = {}  # until when, and the answer
        self._answered: set[Hashable] = set()
        self.begin()

    def begin(self) -> None:
        """Start a sample."""
        self.now = self._clock()
        self.problems: list[Problem] = []
        self.errors: set[int] = set()

    def forget(self) -> None:
        self._kept.clear()

    def get(self, name: str, *arguments: int, keep_seconds: float = 0.0) -> Any:
        """Call nvmlDeviceGet<name> on the device."""
        key = (name, arguments)
        if self._is_kept(key):
            return self._kept[key][1]
        what = f"nvmlDeviceGet{name}"
        return self.ask(key, what, getattr(pynvml, what), *arguments, keep_seconds=keep_seconds)

    def ask(
        self, key: Hashable, what: str, call: Callable[..., Any], *arguments: Any, keep_seconds: float = 0.0
    ) -> Any:
        """Give the device's handle and `arguments` to `call`, whose answer is kept under `key`."""
        if self._is_kept(key):
            return self._kept[key][1]
        try:
            value = call(self.handle, *arguments)
        except pynvml.NVMLError as error:
            self._failed(key, what, error.value, keep_seconds)
            return None
        return self._keep(key, value, keep_seconds)

    def get_each(self, name: str, arguments: Mapping[Key, int], keep_seconds: float = 0.0) -> dict[Key, Any]:
        return known({key: self.get(name, one, keep_seconds=keep_seconds) for key, one in arguments.items()})

    def fields(self, wanted: Mapping[Key, Field], keep_seconds: float = 0.0) -> dict[Key, int]:
        """Give those of the fields that are known, in one call at most."""
        if due := [field for field in wanted.values() if not self._is_kept(field)]:
            self._fetch(due, keep_seconds)
        return known({key: self._kept[field][1] for key, field in wanted.items() if field in self._kept})

    def lacks(self, field: Field) -> bool:
        """Whether the driver refuses a field that has been asked for, and has never given it."""
        return field not in self._answered and self._is_kept(field)

    def report(self, what: str, code: int) -> None:
        """Account for an error of a call that was not made through this class."""
        self.errors.add(code)
        error = pynvml.NVMLError(code)
        if code in _FATAL:
            raise error
        if code == pynvml.NVML_ERROR_NO_PERMISSION:
            cure = "check this user's access to /dev/nvidiaN, and under MIG to /dev/nvidia-caps"
            self.problems.append(Problem(None, f"{what} is not permitted: {cure}"))
        elif code not in _UNSUPPORTED and code not in _NOTHING_NOW:
            self.problems.append(Problem("field", f"{what} failed: {error}"))

    def _fetch(self, fields: Sequence[Field], keep_seconds: float) -> None:
        try:
            answers = pynvml.nvmlDeviceGetFieldValues(self.handle, fields)
        except pynvml.NVMLError as error:
            for field in fields:
                self._failed(field, "nvmlDeviceGetFieldValues", error.value, keep_seconds)
            return
        for field, answer in zip(fields, answers, strict=True):
            if code := answer.nvmlReturn:
                self._failed(field, f"NVML field {answer.fieldId}", code, keep_seconds)
            else:
                member = _VALUE_MEMBERS.get(answer.valueType)
                self._keep(field, member and getattr(answer.value, member), keep_seconds)

    def _is_kept(self, key: Hashable) -> bool:
        return key in self._kept and self.now < self._kept[key][0]

    def _keep(self, key: Hashable, value: Any, seconds: float) -> Any:
        if isinstance(value, int) and value in _NOT_AVAILABLE:
            value = None
        if value is not None:
            self._answered.add(key)
        self._kept[key] = (self.now + seconds, value)
        return value

    def _failed(self, key: Hashable, what: str, code: int, keep_seconds: float) -> None:
        """What was once supported keeps its usual pace, or one refusal could hide a fault for minutes."""
        retry_seconds = min(keep_seconds if key in self._answered else math.inf, RETRY_UNSUPPORTED_SECONDS)
        self._keep(key, None, retry_seconds if code in _UNSUPPORTED else 0.0)
        self.report(what, code)


def known(values: Mapping[Key, Any]) -> dict[Key, Any]:
    return {key: value for key, value in values.items() if value is not None}
