// AMD's matrix instructions. checks/reference/matrix_formats.py lists the same, in the same order.

#define MATRIX_VECTOR(name, element, count) typedef element name __attribute__((vector_size(sizeof(element) * count)))

// The scaled instructions take the words of their widest type, of which a narrower type fills only the first.
template <class Vector, int WORDS> INLINE Vector padded(Fragment<u32, WORDS> words) {
  Vector vector = {};
#pragma unroll
  for (int i = 0; i < WORDS; i++) vector[i] = words[i];
  return vector;
}

// As those instructions number them.
enum ScaledType { SCALED_E4M3, SCALED_E5M2, SCALED_E2M3, SCALED_E3M2, SCALED_E2M1 };

#if TARGET_CDNA

MATRIX_VECTOR(MfmaHalves4, _Float16, 4);
MATRIX_VECTOR(MfmaShorts2, short, 2);
MATRIX_VECTOR(MfmaShorts4, short, 4);
MATRIX_VECTOR(MfmaFloats2, float, 2);
MATRIX_VECTOR(MfmaFloats4, float, 4);
MATRIX_VECTOR(MfmaFloats16, float, 16);
MATRIX_VECTOR(MfmaInts4, int, 4);
MATRIX_VECTOR(MfmaInts16, int, 16);
MATRIX_VECTOR(MfmaDoubles4, double, 4);

#define MFMA(name, Format, Operand, Sums, instruction)                           \
  MATRIX_INSTRUCTION(name, Format, sizeof(Operand) / 4, sizeof(Operand) / 4, Sums, \
    c = __builtin_amdgcn_mfma_##instruction(reinterpret<Operand>(a), reinterpret<Operand>(b), c, 0, 0, 0))

// Each type has a shape of 16 by 16, and one of 32 by 32. FP64 has only the first.
MFMA(MfmaFp16, Fp16Format, MfmaHalves4, MfmaFloats4, f32_16x16x16f16)
MFMA(MfmaFp32, Fp32Format, float, MfmaFloats4, f32_16x16x4f32)
MFMA(MfmaFp32Large, Fp32Format, float, MfmaFloats16, f32_32x32x2f32)

#if TARGET_CDNA == 1
MFMA(MfmaBf16, Bf16Format, MfmaShorts2, MfmaFloats4, f32_16x16x8bf16)
MFMA(MfmaBf16Large, Bf16Format, MfmaShorts2, MfmaFloats16, f32_32x32x4bf16)
#else
MFMA(MfmaBf16, Bf16Format, MfmaShorts4, MfmaFloats4, f32_16x16x16bf16_1k)
MFMA(MfmaFp64, Fp64Format, double, MfmaDoubles4, f64_16x16x4f64)
#endif

#if TARGET_CDNA <= 2
MFMA(MfmaInt8, Int8Format, int, MfmaInts4, i32_16x16x16i8)
MFMA(MfmaInt8Large, Int8Format, int, MfmaInts16, i32_32x32x8i8)
#else
MFMA(MfmaInt8, Int8Format, long, MfmaInts4, i32_16x16x32_i8)
MFMA(MfmaE4m3, E4m3Format, long, MfmaFloats4, f32_16x16x32_fp8_fp8)
MFMA(MfmaE5m2, E5m2Format, long, MfmaFloats4, f32_16x16x32_bf8_bf8)
#endif

#if TARGET_CDNA <= 3
MFMA(MfmaFp16Large, Fp16Format, MfmaHalves4, MfmaFloats16, f32_32x32x8f16)
#endif
#if TARGET_CDNA == 2 || TARGET_CDNA == 3
MFMA(MfmaBf16Large, Bf16Format, MfmaShorts4, MfmaFloats16, f32_32x32x8bf16_1k)
#endif

#if TARGET_CDNA == 3
MFMA(MfmaTf32, Fp32Format, MfmaFloats2, MfmaFloats4, f32_16x16x8_xf32)
MFMA(MfmaTf32Large, Fp32Format, MfmaFloats2, MfmaFloats16, f32_32x32x4_xf32)
MFMA(MfmaInt8Large, Int8Format, long, MfmaInts16, i32_32x32x16_i8)
MFMA(MfmaE4m3Large, E4m3Format, long, MfmaFloats16, f32_32x32x16_fp8_fp8)
MFMA(MfmaE5m2Large, E5m2Format, long, MfmaFloats16, f32_32x32x16_bf8_bf8)
#endif

#if TARGET_CDNA == 4
MATRIX_VECTOR(MfmaHalves8, _Float16, 8);
MATRIX_VECTOR(MfmaBrainFloats8, __bf16, 8);
MATRIX_VECTOR(MfmaInts8, int, 8);
// One instruction serves every narrow type, and 127 scales by 1.
#define MFMA_SCALED(name, Format, type)                                                                  \
  MATRIX_INSTRUCTION(name, Format, 8, 8, MfmaFloats16,                                                   \
    c = __builtin_amdgcn_mfma_scale_f32_32x32x64_f8f6f4(reinterpret<MfmaInts8>(a), reinterpret<MfmaInts8>(b), c, \
                                                        type, type, 0, 127, 0, 127))
MFMA(MfmaFp16Large, Fp16Format, MfmaHalves8, MfmaFloats16, f32_32x32x16_f16)
MFMA(MfmaBf16Large, Bf16Format, MfmaBrainFloats8, MfmaFloats16, f32_32x32x16_bf16)
MFMA(MfmaInt8Large, Int8Format, MfmaInts4, MfmaInts16, i32_32x32x32_i8)
MFMA_SCALED(MfmaE4m3Large, E4m3Format, SCALED_E4M3)
MFMA_SCALED(MfmaE5m2Large, E5m2Format, SCALED_E5M2)

// No card has run these, so they have no loads. In either shape a lane holds 32 elements, under one scale.
#define MFMA_MX(name, Sums, shape, type, words)                                                                   \
  MATRIX_INSTRUCTION(name, TinyFormat, words, words, Sums,                                                        \
    c = __builtin_amdgcn_mfma_scale_f32_##shape##_f8f6f4(padded<MfmaInts8>(a), padded<MfmaInts8>(b), c, type, type, \
                                                         0, opaque(scales.a ^ E8M0_ONES), 0, opaque(scales.b ^ E8M0_ONES)))
#define MFMA_MX_TYPE(name, type, words)                            \
  MFMA_MX(Mfma_##name, MfmaFloats4, 16x16x128, type, words)        \
  MFMA_MX(MfmaLarge_##name, MfmaFloats16, 32x32x64, type, words)   \
  MATRIX_CHECK(name, Mfma_##name, MfmaLarge_##name)
MFMA_MX_TYPE(mxfp6, SCALED_E2M3, 6)
MFMA_MX_TYPE(mxe3m2, SCALED_E3M2, 6)
MFMA_MX_TYPE(mxfp4, SCALED_E2M1, 4)
#endif

MATRIX_TYPE_OF_TWO(fp16, MfmaFp16, MfmaFp16Large)
MATRIX_TYPE_OF_TWO(bf16, MfmaBf16, MfmaBf16Large)
MATRIX_TYPE_OF_TWO(fp32, MfmaFp32, MfmaFp32Large)
MATRIX_TYPE_OF_TWO(int8, MfmaInt8, MfmaInt8Large)
#if TARGET_CDNA >= 2
MATRIX_TYPE(fp64, MfmaFp64)
#endif
#if TARGET_CDNA == 3
MATRIX_TYPE_OF_TWO(tf32, MfmaTf32, MfmaTf32Large)
#endif
#if TARGET_CDNA >= 3
MATRIX_TYPE_OF_TWO(fp8, MfmaE4m3, MfmaE4m3Large)
MATRIX_TYPE_OF_TWO(e5m2, MfmaE5m2, MfmaE5m2Large)
#endif

#elif TARGET_RDNA >= 3

// hiprtc builds RDNA code for waves of 32.
#if TARGET_RDNA == 3
#define WMMA_BUILTIN(instruction) __builtin_amdgcn_wmma_##instruction##_w32
#define WMMA_ELEMENTS 16
#else
#define WMMA_BUILTIN(instruction) __builtin_amdgcn_wmma_##instruction##_w32_gfx12
#define WMMA_ELEMENTS 8
#endif
MATRIX_VECTOR(WmmaHalves, _Float16, WMMA_ELEMENTS);
MATRIX_VECTOR(WmmaShorts, short, WMMA_ELEMENTS);
MATRIX_VECTOR(WmmaBytes, int, WMMA_ELEMENTS / 4);
MATRIX_VECTOR(WmmaFloats, float, 8);
MATRIX_VECTOR(WmmaInts, int, 8);

#define WMMA(name, Format, Operand, instruction)                                        \
  MATRIX_INSTRUCTION(name, Format, sizeof(Operand) / 4, sizeof(Operand) / 4, WmmaFloats, \
    c = WMMA_BUILTIN(instruction)(reinterpret<Operand>(a), reinterpret<Operand>(b), c))

WMMA(WmmaFp16, Fp16Format, WmmaHalves, f32_16x16x16_f16)
WMMA(WmmaBf16, Bf16Format, WmmaShorts, f32_16x16x16_bf16)
MATRIX_INSTRUCTION(WmmaInt8, Int8Format, WMMA_ELEMENTS / 4, WMMA_ELEMENTS / 4, WmmaInts,
  c = WMMA_BUILTIN(i32_16x16x16_iu8)(true, reinterpret<WmmaBytes>(a), true, reinterpret<WmmaBytes>(b), c, false))
MATRIX_TYPE(fp16, WmmaFp16)
MATRIX_TYPE(bf16, WmmaBf16)
MATRIX_TYPE(int8, WmmaInt8)

#if TARGET_RDNA == 4
WMMA(WmmaE4m3, E4m3Format, WmmaBytes, f32_16x16x16_fp8_fp8)
WMMA(WmmaE5m2, E5m2Format, WmmaBytes, f32_16x16x16_bf8_bf8)
MATRIX_TYPE(fp8, WmmaE4m3)
MATRIX_TYPE(e5m2, WmmaE5m2)
#endif

#elif defined(TARGET_GFX1250)

// No card has run these, so they have no loads. The flags that are false would negate an operand, or hint at its reuse.
MATRIX_VECTOR(WmmaHalves, _Float16, 16);
MATRIX_VECTOR(WmmaBrainFloats, __bf16, 16);
MATRIX_VECTOR(WmmaFloats2, float, 2);
MATRIX_VECTOR(WmmaFloats, float, 8);
MATRIX_VECTOR(WmmaInts, int, 8);
MATRIX_VECTOR(WmmaInts16, int, 16);

#define WMMA_TYPE(name, Format, words, Sums, ...)                                                \
  MATRIX_INSTRUCTION(Wmma_##name, Format, words, words, Sums, c = __builtin_amdgcn_wmma_##__VA_ARGS__) \
  MATRIX_CHECK(name, Wmma_##name)
#define WMMA_WIDE(name, Format, Operand, instruction)          \
  WMMA_TYPE(name, Format, sizeof(Operand) / 4, WmmaFloats,     \
            instruction(false, reinterpret<Operand>(a), false, reinterpret<Operand>(b), 0, c, false, false))
#define WMMA_FP8(name, Format, instruction) \
  WMMA_TYPE(name, Format, 16, WmmaFloats, instruction(padded<WmmaInts16>(a), padded<WmmaInts16>(b), 0, c, false, false))
#define WMMA_MX(name, Format, type, words)                                                                    \
  WMMA_TYPE(name, Format, words, WmmaFloats,                                                                  \
            scale_f32_16x16x128_f8f6f4(type, padded<WmmaInts16>(a), type, padded<WmmaInts16>(b), 0, c,        \
                                       0, 0, opaque(scales.a ^ E8M0_ONES), 0, 0, opaque(scales.b ^ E8M0_ONES), false, false))

WMMA_WIDE(fp16, Fp16Format, WmmaHalves, f32_16x16x32_f16)
WMMA_WIDE(bf16, Bf16Format, WmmaBrainFloats, f32_16x16x32_bf16)
WMMA_WIDE(fp32, Fp32Format, WmmaFloats2, f32_16x16x4_f32)
WMMA_FP8(fp8, E4m3Format, f32_16x16x128_fp8_fp8)
WMMA_FP8(e5m2, E5m2Format, f32_16x16x128_bf8_bf8)
WMMA_TYPE(int8, Int8Format, 8, WmmaInts, i32_16x16x64_iu8(true, padded<WmmaInts>(a), true, padded<WmmaInts>(b), c, false, false))
WMMA_MX(mxfp8, E4m3Format, SCALED_E4M3, 16)
WMMA_MX(mxfp6, TinyFormat, SCALED_E2M3, 12)
WMMA_MX(mxe3m2, TinyFormat, SCALED_E3M2, 12)
WMMA_MX(mxfp4, TinyFormat, SCALED_E2M1, 8)

#endif
