"""A vendor's C library, in which every call returns a status and every status is checked."""

import ctypes
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from hip_exporter.model.probe import CallFailure, Skip
from hip_exporter.vendors.runtime import CallError, CannotTestError

Signatures = Mapping[str, Sequence[Any]]  # a symbol, and the ctypes of its parameters


def call_site() -> str:
    """Give the file and line that led here, such as compute/gpu.py:40."""
    frame = sys._getframe(1)
    while frame.f_code.co_filename == __file__ and frame.f_back:
        frame = frame.f_back
    folder, name = os.path.split(frame.f_code.co_filename)
    return f"{os.path.basename(folder)}/{name}:{frame.f_lineno}"


class Library(ABC):
    def __init__(self, native: ctypes.CDLL, signatures: Signatures, device: str) -> None:
        self.native = native
        self._signatures = signatures
        self._device = device
        self._functions: dict[str, Any] = {}

    @abstractmethod
    def describe(self, status: int) -> tuple[str, str]:
        """Give the status's name and description."""

    @abstractmethod
    def skip_for(self, failure: CallFailure) -> Skip | None:
        """Say why this failure is not the GPU's fault, or give None if it may be."""

    def call(self, symbol: str, *arguments: object, allow: Sequence[int] = ()) -> int:
        """Give the status, which is 0 or one of `allow`. Any other raises CannotTestError or CallError."""
        status: int = (self._functions.get(symbol) or self._bind(symbol))(*arguments)
        if status == 0 or status in allow:
            return status
        name, description = self.describe(status)
        failure = CallFailure(
            symbol.removesuffix("_v2"), status, name, description, call_site(), self._device
        )
        if skip := self.skip_for(failure):
            raise CannotTestError(skip.reason, skip.message, failure, skip.obstacle)
        raise CallError(failure)

    def get(self, symbol: str, *arguments: object) -> int:
        """Make a call whose first parameter receives a number or a handle, and give that."""
        result = self._signatures[symbol][0]._type_()
        self.call(symbol, result, *arguments)
        return result.value or 0

    def get_text(self, symbol: str, *arguments: object) -> str:
        """Make a call whose first two parameters are a buffer and its size, and give what it wrote there."""
        buffer = ctypes.create_string_buffer(256)
        self.call(symbol, buffer, len(buffer), *arguments)
        return buffer.value.decode(errors="replace")

    def status_text(self, symbol: str, status: int) -> str:
        """Ask a function such as hipGetErrorName, which returns a string and cannot fail."""
        text: bytes | None = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_int)((symbol, self.native))(status)
        return (text or b"").decode(errors="replace")

    def _bind(self, symbol: str) -> Any:
        try:
            function = self.native[symbol]
        except AttributeError:
            message = f"{self.native._name} has no {symbol}. Install a newer release of it."
            raise CannotTestError("no_runtime", message) from None
        function.argtypes = self._signatures[symbol]
        self._functions[symbol] = function
        return function
