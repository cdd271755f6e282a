// NVIDIA's matrix instructions. checks/reference/matrix_formats.py lists the same, in the same order.

#if defined(TARGET_NVIDIA) && __CUDA_ARCH__ >= 700

typedef Fragment<float, 4> MmaFloats4;
typedef Fragment<float, 8> MmaFloats8;
typedef Fragment<int, 2> MmaInts2;
typedef Fragment<int, 4> MmaInts4;
typedef Fragment<double, 2> MmaDoubles2;
typedef Fragment<double, 4> MmaDoubles4;

#if __CUDA_ARCH__ < 750

MATRIX_INSTRUCTION(MmaFp16, Fp16Format, 2, 2, MmaFloats8,
  asm volatile("mma.sync.aligned.m8n8k4.row.col.f32.f16.f16.f32 "
               "{%0,%1,%2,%3,%4,%5,%6,%7}, {%8,%9}, {%10,%11}, {%0,%1,%2,%3,%4,%5,%6,%7};"
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]), "+f"(c[4]), "+f"(c[5]), "+f"(c[6]), "+f"(c[7])
               : "r"(a[0]), "r"(a[1]), "r"(b[0]), "r"(b[1])))
MATRIX_TYPE(fp16, MmaFp16)

#elif __CUDA_ARCH__ < 800

MATRIX_INSTRUCTION(MmaFp16, Fp16Format, 2, 1, MmaFloats4,
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "r"(a[0]), "r"(a[1]), "r"(b[0])))
MATRIX_INSTRUCTION(MmaInt8, Int8Format, 1, 1, MmaInts2,
  asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%2}, {%3}, {%0,%1};"
               : "+r"(c[0]), "+r"(c[1]) : "r"(a[0]), "r"(b[0])))
MATRIX_TYPE(fp16, MmaFp16)
MATRIX_TYPE(int8, MmaInt8)

#else

#define MMA_16X8(name, Format, Sums, kind, k_and_types)                                                       \
  MATRIX_INSTRUCTION(name, Format, 4, 2, Sums,                                                                \
    asm volatile("mma.sync.aligned.m16n8" k_and_types " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
                 : kind(c[0]), kind(c[1]), kind(c[2]), kind(c[3])                                             \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1])))
#define MMA_DOUBLE(words, i) "d"(__hiloint2double(words[2 * i + 1], words[2 * i]))

MMA_16X8(MmaFp16, Fp16Format, MmaFloats4, "+f", "k16.row.col.f32.f16.f16.f32")
MMA_16X8(MmaBf16, Bf16Format, MmaFloats4, "+f", "k16.row.col.f32.bf16.bf16.f32")
MMA_16X8(MmaTf32, Fp32Format, MmaFloats4, "+f", "k8.row.col.f32.tf32.tf32.f32")
MMA_16X8(MmaInt8, Int8Format, MmaInts4, "+r", "k32.row.col.s32.s8.s8.s32")
MATRIX_INSTRUCTION(MmaFp64, Fp64Format, 2, 2, MmaDoubles2,
  asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
               : "+d"(c[0]), "+d"(c[1]) : MMA_DOUBLE(a, 0), MMA_DOUBLE(b, 0)))

// PTX gained these in CUDA 12.4.
#if __CUDA_ARCH__ >= 890 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1204
#define MMA_HAS_FP8
MMA_16X8(MmaE4m3, E4m3Format, MmaFloats4, "+f", "k32.row.col.f32.e4m3.e4m3.f32")
MMA_16X8(MmaE5m2, E5m2Format, MmaFloats4, "+f", "k32.row.col.f32.e5m2.e5m2.f32")
#endif

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

MATRIX_INSTRUCTION(MmaFp64Large, Fp64Format, 8, 4, MmaDoubles4,
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
               : "+d"(c[0]), "+d"(c[1]), "+d"(c[2]), "+d"(c[3])
               : MMA_DOUBLE(a, 0), MMA_DOUBLE(a, 1), MMA_DOUBLE(a, 2), MMA_DOUBLE(a, 3), MMA_DOUBLE(b, 0), MMA_DOUBLE(b, 1)))

#define HOPPER_TYPE(type, Mma, Wgmma) MATRIX_CHECK(type, Mma, Wgmma) MATRIX_LOAD(type, wgmma_load<Wgmma>)
HOPPER_TYPE(fp16, MmaFp16, WgmmaFp16)
HOPPER_TYPE(bf16, MmaBf16, WgmmaBf16)
HOPPER_TYPE(tf32, MmaTf32, WgmmaTf32)
HOPPER_TYPE(int8, MmaInt8, WgmmaInt8)
MATRIX_TYPE_OF_TWO(fp64, MmaFp64, MmaFp64Large)
#ifdef MMA_HAS_FP8
HOPPER_TYPE(fp8, MmaE4m3, WgmmaE4m3)
// Here mma.sync only widens FP8 and multiplies it as FP16, so one form of that is enough.
MATRIX_CHECK(e5m2, WgmmaE5m2)
MATRIX_LOAD(e5m2, wgmma_load<WgmmaE5m2>)
#endif

#else

MATRIX_TYPE(fp16, MmaFp16)
MATRIX_TYPE(bf16, MmaBf16)
MATRIX_TYPE(tf32, MmaTf32)
MATRIX_TYPE(int8, MmaInt8)
MATRIX_TYPE(fp64, MmaFp64)
#ifdef MMA_HAS_FP8
MATRIX_TYPE(fp8, MmaE4m3)
MATRIX_TYPE(e5m2, MmaE5m2)
#endif

// No card has run these, so they have no loads. `held` is the bits of a word that its elements may set.
#if defined(__CUDA_ARCH_FEAT_SM120_ALL) || defined(__CUDA_ARCH_FEAT_SM121_ALL)
#define MMA_SCALED(name, Format, held, form, scale_ones, scale_bits)                                                  \
  MATRIX_INSTRUCTION(name, Format, 4, 2, MmaFloats4,                                                                  \
    asm volatile("mma.sync.aligned.kind::" form " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3}, %10, {0,0}, %11, {0,0};" \
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                                                     \
                 : "r"(a[0] & held), "r"(a[1] & held), "r"(a[2] & held), "r"(a[3] & held), "r"(b[0] & held), "r"(b[1] & held), \
                   "r"((scales.a ^ scale_ones) & scale_bits), "r"((scales.b ^ scale_ones) & scale_bits)))
// An FP6 element has a byte to itself.
#define MMA_MX(name, Format, held, type) \
  MMA_SCALED(name, Format, held, "mxf8f6f4.block_scale.scale_vec::1X.m16n8k32.row.col.f32." type "." type ".f32.ue8m0", E8M0_ONES, ~0u)
#define MMA_FP4(name, runs, scale_type, scale_ones, scale_bits) \
  MMA_SCALED(name, TinyFormat, ~0u, "mxf4nvf4.block_scale.scale_vec::" runs ".m16n8k64.row.col.f32.e2m1.e2m1.f32." scale_type, scale_ones, scale_bits)
MMA_MX(MmaMxFp8, E4m3Format, ~0u, "e4m3")
MMA_MX(MmaMxFp6, TinyFormat, 0x3F3F3F3Fu, "e2m3")
MMA_MX(MmaMxE3m2, TinyFormat, 0x3F3F3F3Fu, "e3m2")
MMA_FP4(MmaMxFp4, "2X", "ue8m0", E8M0_ONES, ~0u)
MMA_FP4(MmaNvFp4, "4X", "ue4m3", 0x38383838u, 0x7F7F7F7Fu)
MATRIX_CHECK(mxfp8, MmaMxFp8)
MATRIX_CHECK(mxfp6, MmaMxFp6)
MATRIX_CHECK(mxe3m2, MmaMxE3m2)
MATRIX_CHECK(mxfp4, MmaMxFp4)
MATRIX_CHECK(nvfp4, MmaNvFp4)
#endif

#endif
#endif
#endif
