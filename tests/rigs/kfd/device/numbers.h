// The operand formats of the matrix units. Each has its stored type, and gives an element's exact value.
#pragma once

namespace amdgcn {

struct Fp64 {
  using Stored = double;
  static double value(Stored stored) { return stored; }
};

struct Fp32 {
  using Stored = float;
  static double value(Stored stored) { return stored; }
};

struct Fp16 {
  using Stored = _Float16;
  static double value(Stored stored) { return stored; }
};

struct Bf16 {
  using Stored = uint16_t;
  static double value(Stored bits) { return __builtin_bit_cast(float, uint32_t{bits} << 16); }
};

// A float, of whose mantissa the hardware uses ten bits.
struct Xf32 {
  using Stored = uint32_t;
  static double value(Stored bits) { return __builtin_bit_cast(float, bits & 0xffff'e000); }
};

template <class Byte> struct Integer {
  using Stored = Byte;
  static double value(Stored stored) { return stored; }
};

// E4M3 or E5M2. gfx942 has the FNUZ kinds, whose only NaN is the negative zero, and later targets OCP's.
template <int MANTISSA_BITS, bool FNUZ> struct Fp8 {
  using Stored = uint8_t;
  static double value(Stored bits) {
    const int magnitude = bits & 0x7f, one = 1 << MANTISSA_BITS, bias = (64 >> MANTISSA_BITS) - !FNUZ;
    if (FNUZ ? bits == 0x80 : magnitude > (MANTISSA_BITS == 3 ? 0x7e : 0x7c)) return __builtin_nan("");
    const int exponent = magnitude / one, mantissa = magnitude % one;
    double size = double(exponent ? int64_t{one + mantissa} << exponent : mantissa << 1) / (one << bias);
    if (!FNUZ && MANTISSA_BITS == 2 && magnitude == 0x7c) size = __builtin_inf();
    return bits & 0x80 ? -size : size;
  }
};
using E4m3 = Fp8<3, false>;
using E5m2 = Fp8<2, false>;
using E4m3Fnuz = Fp8<3, true>;
using E5m2Fnuz = Fp8<2, true>;

// An element of a scaled instruction's operand. Its type is 0 for E4M3, 1 for E5M2, 2 for E2M3, 3 for E3M2 or 4 for E2M1.
// The last three have no infinity or NaN, and are packed with no gaps.
inline double narrow_element(const uint8_t* packed, unsigned index, int type) {
  if (type < 2) return type ? E5m2::value(packed[index]) : E4m3::value(packed[index]);
  const unsigned width = type == 4 ? 4 : 6, one = 16 >> (type - 1), first = index * width;
  const unsigned bits = (packed[first / 8] | packed[first / 8 + 1] << 8) >> first % 8, magnitude = bits % (1 << (width - 1));
  const unsigned exponent = magnitude / one, mantissa = magnitude % one, bias = type == 3 ? 3 : 1;
  const double size = double(exponent ? (one + mantissa) << exponent : mantissa << 1) / (one << bias);
  return (bits >> (width - 1)) & 1 ? -size : size;
}

template <unsigned COUNT> struct Scaled {
  double values[COUNT];

  // Each run of 32 elements has a byte of `scales`: an exponent, biased by 127.
  template <class Packed> Scaled(const Packed& packed, int type, uint32_t scales) {
    for (unsigned i = 0; i < COUNT; i++) {
      const int exponent = uint8_t(scales >> i / 32 * 8);
      const double scale = exponent == 255 ? __builtin_nan("") : __builtin_ldexp(1, exponent - 127);
      values[i] = narrow_element((const uint8_t*)&packed, i, type) * scale;
    }
  }
};

}  // namespace amdgcn
