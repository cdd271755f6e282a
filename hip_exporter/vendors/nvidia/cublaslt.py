"""cuBLASLt, through which jobs multiply. It reaches each card's newest tensor instructions for us."""

import ctypes
from collections.abc import Callable
from ctypes import POINTER, c_double, c_float, c_int, c_int32, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from enum import IntEnum
from typing import Any

from hip_exporter.model.device import Properties
from hip_exporter.model.probe import CallFailure, Skip
from hip_exporter.vendors.compute.library import Library, Signatures
from hip_exporter.vendors.products import Element, Product, Scaling
from hip_exporter.vendors.runtime import CannotTestError


class Choice(ctypes.Structure):
    """cublasLtMatmulHeuristicResult_t."""

    _fields_ = (
        ("algorithm", c_uint64 * 8),
        ("workspace_bytes", c_size_t),
        ("state", c_int),
        ("waves", c_float),
        ("reserved", c_int * 4),
    )


SIGNATURES: Signatures = {
    "cublasLtCreate": (POINTER(c_void_p),),
    "cublasLtMatmulDescCreate": (POINTER(c_void_p), c_int, c_int),
    "cublasLtMatmulDescSetAttribute": (c_void_p, c_int, c_void_p, c_size_t),
    "cublasLtMatrixLayoutCreate": (POINTER(c_void_p), c_int, c_uint64, c_uint64, c_int64),
    "cublasLtMatmulPreferenceCreate": (POINTER(c_void_p),),
    "cublasLtMatmulPreferenceSetAttribute": (c_void_p, c_int, c_void_p, c_size_t),
    "cublasLtMatmulAlgoGetHeuristic": (*[c_void_p] * 7, c_int, POINTER(Choice), POINTER(c_int)),
    "cublasLtMatmul": (*[c_void_p] * 14, c_size_t, c_void_p),
}


class Description(IntEnum):
    TRANSA = 3
    A_SCALE_POINTER = 17
    B_SCALE_POINTER = 18
    A_SCALE_MODE = 31
    B_SCALE_MODE = 32


class Preference(IntEnum):
    MAX_WORKSPACE_BYTES = 1
    REDUCTION_SCHEME_MASK = 3


_FIRST_FOR_BLACKWELL = 120800
_TRANSPOSED = 1
_NO_REDUCTION = 0
_NOT_OFFERED = (7, 8, 15)  # INVALID_VALUE, ARCH_MISMATCH and NOT_SUPPORTED

_DATA_TYPES: dict[Element, int] = {
    "fp32": 0,
    "tf32": 0,
    "fp64": 1,
    "fp16": 2,
    "int8": 3,
    "bf16": 14,
    "e4m3": 28,
    "e5m2": 29,
    "e2m1": 33,
}
# The compute type, and the sums' data type as CUDA and as C have it.
_FLOAT_SUMS = (68, 0, c_float)
_OTHER_SUMS: dict[Element, tuple[int, int, Any]] = {
    "tf32": (77, 0, c_float),
    "fp64": (70, 1, c_double),
    "int8": (72, 10, c_int32),
}
_SCALE_MODES: dict[Scaling, int] = {"e4m3/16": 1, "e8m0/32": 2, "fp32/128": 4}


class Cublaslt(Library):
    """A MatrixLibrary in the current context. Its descriptors last as long as the process."""

    def __init__(self, properties: Properties, stream: int, device: str) -> None:
        path = properties.matrix_library
        try:
            native = ctypes.CDLL(path)
        except OSError as error:
            raise CannotTestError("unsupported", f"cuBLASLt does not load ({error}). Reinstall it.") from None
        super().__init__(native, SIGNATURES, device)
        is_after_hopper = int(properties.architecture.removeprefix("sm_")) >= 100
        if is_after_hopper and native.cublasLtGetVersion() < _FIRST_FOR_BLACKWELL:
            # It might still multiply, with an older card's instructions.
            raise CannotTestError("unsupported", f"{path} is older than this GPU. Install 12.8 or newer.")
        self._stream = stream
        self._handle = self.get("cublasLtCreate")

    def describe(self, status: int) -> tuple[str, str]:
        name, description = (
            self.status_text(f"cublasLtGetStatus{part}", status) for part in ("Name", "String")
        )
        return name, description

    def skip_for(self, failure: CallFailure) -> Skip:
        cure = f"Install a release of {self.native._name} that supports this GPU and driver."
        return Skip("unsupported", f"{failure.call} gave {failure.name}. {cure}")

    def prepare(self, product: Product, workspace: int, workspace_bytes: int) -> Callable[[], None] | None:
        try:
            return self._prepare(product, workspace, workspace_bytes)
        except CannotTestError as error:
            if error.failure and error.failure.code in _NOT_OFFERED:
                return None
            raise

    def _prepare(self, product: Product, workspace: int, workspace_bytes: int) -> Callable[[], None] | None:
        compute_type, sums_type, number = _OTHER_SUMS.get(product.a_type, _FLOAT_SUMS)
        side, depth = product.side, product.depth
        a, b, d = (
            self.get("cublasLtMatrixLayoutCreate", data_type, rows, side, rows)
            for data_type, rows in (
                (_DATA_TYPES[product.a_type], depth),
                (_DATA_TYPES[product.b_type], depth),
                (sums_type, side),
            )
        )
        description = self.get("cublasLtMatmulDescCreate", compute_type, sums_type)
        self._set("Desc", description, c_int32(_TRANSPOSED), Description.TRANSA)
        if product.scaling:
            mode, scales = c_int32(_SCALE_MODES[product.scaling]), c_void_p(product.scales)
            self._set("Desc", description, mode, Description.A_SCALE_MODE, Description.B_SCALE_MODE)
            self._set("Desc", description, scales, Description.A_SCALE_POINTER, Description.B_SCALE_POINTER)
        preference = self.get("cublasLtMatmulPreferenceCreate")
        self._set("Preference", preference, c_uint64(workspace_bytes), Preference.MAX_WORKSPACE_BYTES)
        # A sum that is split rounds differently from tile to tile, and maybe from call to call.
        self._set("Preference", preference, c_uint32(_NO_REDUCTION), Preference.REDUCTION_SCHEME_MASK)
        choice, count = Choice(), c_int()
        problem = (self._handle, description, a, b, d, d)
        self.call("cublasLtMatmulAlgoGetHeuristic", *problem, preference, 1, choice, count)
        if not count.value or choice.state:
            return None
        alpha, beta, algorithm = map(ctypes.byref, (number(1), number(0), choice))
        operands = (alpha, product.a, a, product.b, b, beta, product.d, d, product.d, d)
        arguments = (
            self._handle,
            description,
            *operands,
            algorithm,
            workspace,
            workspace_bytes,
            self._stream,
        )

        def multiply() -> None:
            self.call("cublasLtMatmul", *arguments)

        multiply()  # the first call loads the kernel, and may still refuse
        return multiply

    def _set(self, kind: str, handle: int, value: Any, *attributes: int) -> None:
        for attribute in attributes:
            buffer = (ctypes.byref(value), ctypes.sizeof(value))
            self.call(f"cublasLtMatmul{kind}SetAttribute", handle, attribute, *buffer)
