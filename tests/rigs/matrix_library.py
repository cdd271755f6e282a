"""A matrix library for the cpu device, which multiplies small matrices and can be made to misbehave."""

from msgspec.structs import replace

from hip_exporter.checks.harness.workspace import Workspace
from hip_exporter.checks.suite import run_check
from hip_exporter.kernels.source import device_source
from hip_exporter.model.checks import CHECKS
from rigs.checks import loaded
from rigs.probe_worker import probe_request

SIDE, ROW_BYTES = 512, 32
# Each type's bits, and those of its exponent, as IEEE 754 and OCP's MX formats have them.
_TYPES = {
    "fp64": (64, 11),
    "fp32": (32, 8),
    "tf32": (32, 8),
    "fp16": (16, 5),
    "bf16": (16, 8),
    "e4m3": (8, 4),
    "e5m2": (8, 5),
    "e2m1": (4, 2),
    "int8": (8, 0),
}
_MULTIPLY = """
#include <vector>
static std::vector<double> decoded(const u8* bytes, u64 count, u64 bits, u64 exponent_bits) {
  std::vector<double> values(count);
  for (u64 i = 0; i < count; i++) {
    u64 word = 0;
    __builtin_memcpy(&word, bytes + i * bits / 8, (bits + 7) / 8);
    word >>= i * bits % 8;
    const int places = bits - 1 - exponent_bits, exponent = (word >> places) % (1 << exponent_bits);
    const double whole = word % (1ull << places) + ((u64)!!exponent << places);
    const double size = __builtin_ldexp(whole, exponent + !exponent - places - (1 << exponent_bits) / 2 + 1);
    values[i] = !exponent_bits ? (signed char)word : (word >> (bits - 1)) % 2 ? -size : size;
  }
  return values;
}

// The tiles below row `backwards` add up in the other order.
KERNEL multiply(u8* a, u8* b, void* d, u64 side, u64 depth, u64 bits, u64 a_exponent, u64 b_exponent,
                u64 backwards, u64 bias) {
  const auto x = decoded(a, side * depth, bits, a_exponent), y = decoded(b, side * depth, bits, b_exponent);
  for (u64 j = 0; j < side; j++)
    for (u64 i = 0; i < side; i++) {
      double sum = bias;
      for (u64 step = 0; step < depth; step++) {
        const u64 k = j < backwards ? depth - 1 - step : step;
        sum += x[i * depth + k] * y[j * depth + k];
      }
      if (bits == 64) ((double*)d)[j * side + i] = sum;
      else if (a_exponent) ((float*)d)[j * side + i] = sum;
      else ((int*)d)[j * side + i] = sum;
    }
}
KERNEL flip(u8* byte) { *byte ^= 1; }
"""


class HostLibrary:
    """It ignores scales. `spoiled` gives the rows to spoil in a call, from the count of calls before it."""

    def __init__(self, offered=None, backwards_rows=0, bias=0, spoiled=lambda call: ()):
        self._offered, self._quirks, self._spoiled = offered, (backwards_rows, bias), spoiled
        self.calls = 0
        self.runtime = loaded(device_source(one for one in CHECKS if one.name == "library") + _MULTIPLY)
        self.runtime.properties = replace(self.runtime.properties, matrix_library="libhost.so")
        self.runtime.open_matrix_library = lambda: self

    def prepare(self, product, workspace, workspace_bytes):
        (bits, a_exponent), (_, b_exponent) = _TYPES[product.a_type], _TYPES[product.b_type]
        matrices = (product.a, product.b, product.d, product.side, product.depth)

        def multiply():
            self.runtime.launch("multiply", 1, 1, *matrices, bits, a_exponent, b_exponent, *self._quirks)
            for row in self._spoiled(self.calls):
                self.runtime.launch("flip", 1, 1, product.d + row * product.side * (8 if bits == 64 else 4))
            self.calls += 1

        return multiply if self._offered is None or product.a_type in self._offered else None

    def run(self, **changes):
        request = probe_request("unused", **changes)
        return run_check(Workspace(self.runtime), request, "library", lambda _: None)
