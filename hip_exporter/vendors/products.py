"""What a check needs from a vendor's library of matrix products."""

from collections.abc import Callable
from typing import Literal, NamedTuple, Protocol

Element = Literal["fp64", "fp32", "tf32", "fp16", "bf16", "e4m3", "e5m2", "e2m1", "int8"]
# A scale's type, and how many elements along the depth share one.
Scaling = Literal["fp32/128", "e8m0/32", "e4m3/16"]


class Product(NamedTuple):
    """D[j][i] is the sum of A[i][k] * B[j][k]. It is in FP64 or INT32 for those types, and otherwise FP32."""

    a_type: Element
    b_type: Element
    scaling: Scaling | None
    side: int  # the rows of A, of B and of D
    depth: int
    # Device addresses
    a: int
    b: int
    d: int
    scales: int  # of both A and B


class MatrixLibrary(Protocol):
    """None of its errors is the GPU's: they are all CannotTestError."""

    def prepare(self, product: Product, workspace: int, workspace_bytes: int) -> Callable[[], None] | None:
        """Give a function that queues the product, or None if the library does not offer it on this card."""
