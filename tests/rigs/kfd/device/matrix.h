// The matrix instructions. A target has only its own. No lane layout here has been compared with hardware.
// Lanes exchange operands at a barrier, so every thread of a block must reach each instruction.
#pragma once
#include "numbers.h"

namespace amdgcn {

constexpr unsigned BLOCK_THREADS = 256;

// Lane L holds part of row L % SIZE of A, and the same part of column L % SIZE of B. The lanes that share a row
// split its K elements in `PARTS`. It gets column L % SIZE of the result, and `row` says which rows.
struct Mfma {
  static constexpr unsigned SIZE = 16, LANES = 64, PARTS = 4, RESULTS = 4;
  static unsigned row(unsigned group, unsigned element) { return 4 * group + element; }
};

struct MfmaFp64 : Mfma {
  static unsigned row(unsigned group, unsigned element) { return group + 4 * element; }
};

struct LargeMfma {
  static constexpr unsigned SIZE = 32, LANES = 64, PARTS = 2, RESULTS = 16;
  static unsigned row(unsigned group, unsigned element) { return 8 * (element / 4) + 4 * group + element % 4; }
};

// The upper 16 lanes must repeat the operands of the lower.
struct WmmaGfx11 {
  static constexpr unsigned SIZE = 16, LANES = 32, PARTS = 1, RESULTS = 8;
  static unsigned row(unsigned group, unsigned element) { return group + 2 * element; }
};

struct WmmaGfx12 {
  static constexpr unsigned SIZE = 16, LANES = 32, PARTS = 2, RESULTS = 8;
  static unsigned row(unsigned group, unsigned element) { return 8 * group + element; }
};

template <unsigned SIZE, unsigned K> struct Operands {
  double rows[SIZE][K], columns[SIZE][K];
};

template <class Format, unsigned COUNT, class Packed> void unpack(const Packed& packed, double* values, bool repeated) {
  typename Format::Stored stored[COUNT];
  static_assert(sizeof stored == sizeof packed, "the operand has the wrong size for this instruction");
  __builtin_memcpy(stored, &packed, sizeof stored);
  for (unsigned i = 0; i < COUNT; i++) {
    const double value = Format::value(stored[i]);
    if (repeated && __builtin_memcmp(values + i, &value, sizeof value))
      emulator_fail("WMMA: lane %u does not repeat its twin", threadIdx.x % 32);
    values[i] = value;
  }
}

// An integer sum wraps.
inline int rounded(int, double sum) { return uint32_t(int64_t(sum)); }
template <class Float> Float rounded(Float, double sum) { return sum; }

template <class Layout, class Format, unsigned K, class Packed, class Accumulator>
Accumulator multiply(const Packed& a, const Packed& b, Accumulator sums) {
  static_assert(sizeof sums / sizeof sums[0] == Layout::RESULTS, "the accumulator has the wrong size");
  // Two sets, used in turn, so that a lane that runs ahead overwrites nothing that another still needs.
  static thread_local Operands<Layout::SIZE, K> waves[BLOCK_THREADS / Layout::LANES][2];
  static thread_local uint8_t turns[BLOCK_THREADS];
  constexpr unsigned COUNT = K / Layout::PARTS;
  const unsigned line = threadIdx.x % Layout::SIZE, group = threadIdx.x % Layout::LANES / Layout::SIZE;
  Operands<Layout::SIZE, K>& operands = waves[threadIdx.x / Layout::LANES][turns[threadIdx.x] ^= 1];

  const unsigned first = group % Layout::PARTS * COUNT;
  unpack<Format, COUNT>(a, operands.rows[line] + first, group >= Layout::PARTS);
  unpack<Format, COUNT>(b, operands.columns[line] + first, group >= Layout::PARTS);
  __syncthreads();
  for (unsigned element = 0; element < Layout::RESULTS; element++) {
    const double* row = operands.rows[Layout::row(group, element)];
    double sum = sums[element];
    for (unsigned k = 0; k < K; k++) sum += row[k] * operands.columns[line][k];
    sums[element] = rounded(sums[element], sum);
  }
  return sums;
}

}  // namespace amdgcn

#define MFMA(name, Layout, Format, K)                                                                       \
  template <class A, class C> C __builtin_amdgcn_mfma_##name(A a, A b, C c, int cbsz, int abid, int blgp) { \
    if (cbsz || abid || blgp) emulator_fail("MFMA: broadcasts are not emulated");                           \
    return amdgcn::multiply<amdgcn::Layout, amdgcn::Format, K>(a, b, c);                                    \
  }

#define WMMA(name, Layout, Format)                                            \
  template <class A, class C> C __builtin_amdgcn_wmma_##name(A a, A b, C c) { \
    return amdgcn::multiply<amdgcn::Layout, amdgcn::Format, 16>(a, b, c);     \
  }

#define WMMA_BYTES(name, Layout)                                                                              \
  template <class A, class C>                                                                                 \
  C __builtin_amdgcn_wmma_##name(bool a_signed, A a, bool b_signed, A b, C c, bool clamp) {                   \
    if (!a_signed || !b_signed || clamp) emulator_fail("WMMA: only signed bytes with no clamp are emulated"); \
    return amdgcn::multiply<amdgcn::Layout, amdgcn::Integer<int8_t>, 16>(a, b, c);                            \
  }

#ifdef __GFX9__
MFMA(f32_16x16x16f16, Mfma, Fp16, 16)
MFMA(f32_32x32x8f16, LargeMfma, Fp16, 8)
MFMA(f32_16x16x4f32, Mfma, Fp32, 4)
MFMA(f32_32x32x2f32, LargeMfma, Fp32, 2)
#endif

#if defined(__gfx908__) || defined(__gfx90a__)
MFMA(f32_16x16x8bf16, Mfma, Bf16, 8)
MFMA(f32_32x32x4bf16, LargeMfma, Bf16, 4)
MFMA(i32_16x16x16i8, Mfma, Integer<int8_t>, 16)
MFMA(i32_32x32x8i8, LargeMfma, Integer<int8_t>, 8)
#endif

#if defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
MFMA(f32_16x16x16bf16_1k, Mfma, Bf16, 16)
MFMA(f32_32x32x8bf16_1k, LargeMfma, Bf16, 8)
MFMA(f64_16x16x4f64, MfmaFp64, Fp64, 4)
#endif

#ifdef __gfx942__
MFMA(f32_16x16x8_xf32, Mfma, Xf32, 8)
MFMA(f32_32x32x4_xf32, LargeMfma, Xf32, 4)
MFMA(i32_16x16x32_i8, Mfma, Integer<int8_t>, 32)
MFMA(i32_32x32x16_i8, LargeMfma, Integer<int8_t>, 16)
MFMA(f32_16x16x32_fp8_fp8, Mfma, E4m3Fnuz, 32)
MFMA(f32_32x32x16_fp8_fp8, LargeMfma, E4m3Fnuz, 16)
MFMA(f32_16x16x32_bf8_bf8, Mfma, E5m2Fnuz, 32)
MFMA(f32_32x32x16_bf8_bf8, LargeMfma, E5m2Fnuz, 16)
#endif

#ifdef __gfx950__
MFMA(f32_32x32x16_f16, LargeMfma, Fp16, 16)
MFMA(f32_32x32x16_bf16, LargeMfma, Bf16, 16)
MFMA(i32_16x16x32_i8, Mfma, Integer<int8_t>, 32)
MFMA(i32_32x32x32_i8, LargeMfma, Integer<int8_t>, 32)
MFMA(f32_16x16x32_fp8_fp8, Mfma, E4m3, 32)
MFMA(f32_16x16x32_bf8_bf8, Mfma, E5m2, 32)

// A scale is in the byte that is chosen before it.
#define MFMA_SCALED(shape, Layout, K)                                                                             \
  template <class A, class C>                                                                                     \
  C __builtin_amdgcn_mfma_scale_f32_##shape##_f8f6f4(A a, A b, C c, int a_type, int b_type, int a_byte, int a_scale, \
                                                     int b_byte, int b_scale) {                                   \
    using namespace amdgcn;                                                                                       \
    return multiply<Layout, Fp64, K>(Scaled<32>(a, a_type, a_scale >> 8 * a_byte), Scaled<32>(b, b_type, b_scale >> 8 * b_byte), c); \
  }
MFMA_SCALED(16x16x128, Mfma, 128)
MFMA_SCALED(32x32x64, LargeMfma, 64)
#endif

#ifdef __GFX11__
WMMA(f32_16x16x16_f16_w32, WmmaGfx11, Fp16)
WMMA(f32_16x16x16_bf16_w32, WmmaGfx11, Bf16)
WMMA_BYTES(i32_16x16x16_iu8_w32, WmmaGfx11)
#endif

#ifdef __gfx1250__
// The flags negate an operand or hint at its reuse, and are not emulated.
#define WMMA_1250(name, Format, K)                                                                       \
  template <class A, class C> C __builtin_amdgcn_wmma_##name(bool, A a, bool, A b, short, C c, bool, bool) { \
    return amdgcn::multiply<amdgcn::WmmaGfx12, amdgcn::Format, K>(a, b, c);                              \
  }
#define WMMA_1250_FP8(name, Format)                                                          \
  template <class A, class C> C __builtin_amdgcn_wmma_##name(A a, A b, short, C c, bool, bool) { \
    return amdgcn::multiply<amdgcn::WmmaGfx12, amdgcn::Format, 128>(a, b, c);                \
  }
WMMA_1250(f32_16x16x32_f16, Fp16, 32)
WMMA_1250(f32_16x16x32_bf16, Bf16, 32)
WMMA_1250(f32_16x16x4_f32, Fp32, 4)
WMMA_1250_FP8(f32_16x16x128_fp8_fp8, E4m3)
WMMA_1250_FP8(f32_16x16x128_bf8_bf8, E5m2)

template <class A, class C> C __builtin_amdgcn_wmma_i32_16x16x64_iu8(bool a_signed, A a, bool b_signed, A b, C c, bool, bool) {
  if (!a_signed || !b_signed) emulator_fail("WMMA: only signed bytes are emulated");
  return amdgcn::multiply<amdgcn::WmmaGfx12, amdgcn::Integer<int8_t>, 64>(a, b, c);
}

// Here a lane's scales apply to its own elements.
template <class A, class C>
C __builtin_amdgcn_wmma_scale_f32_16x16x128_f8f6f4(int a_type, A a, int b_type, A b, short, C c, int, int, int a_scales,
                                                   int, int, int b_scales, bool, bool) {
  using namespace amdgcn;
  return multiply<WmmaGfx12, Fp64, 128>(Scaled<64>(a, a_type, a_scales), Scaled<64>(b, b_type, b_scales), c);
}
#elif defined(__GFX12__)
WMMA(f32_16x16x16_f16_w32_gfx12, WmmaGfx12, Fp16)
WMMA(f32_16x16x16_bf16_w32_gfx12, WmmaGfx12, Bf16)
WMMA(f32_16x16x16_fp8_fp8_w32_gfx12, WmmaGfx12, E4m3)
WMMA(f32_16x16x16_bf8_bf8_w32_gfx12, WmmaGfx12, E5m2)
WMMA_BYTES(i32_16x16x16_iu8_w32_gfx12, WmmaGfx12)
#endif

#undef MFMA
#undef WMMA
#undef WMMA_BYTES
