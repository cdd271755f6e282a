// Hopper's wgmma, in which four warps multiply together and read their operands from shared memory.

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

#define WGMMA_THREADS 128
#define WGMMA_WIDE_SUMS 128

// Fills the accumulator operands %0 to %127 of an instruction with 256 columns.
#define WGMMA_TEN(tens) ",%" #tens "0,%" #tens "1,%" #tens "2,%" #tens "3,%" #tens "4,%" #tens "5,%" #tens "6,%" #tens "7,%" #tens "8,%" #tens "9"
#define WGMMA_WIDE_OPERANDS                                                                                        \
  "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9" WGMMA_TEN(1) WGMMA_TEN(2) WGMMA_TEN(3) WGMMA_TEN(4) WGMMA_TEN(5) WGMMA_TEN(6)   \
  WGMMA_TEN(7) WGMMA_TEN(8) WGMMA_TEN(9) WGMMA_TEN(10) WGMMA_TEN(11) ",%120,%121,%122,%123,%124,%125,%126,%127}"
#define WGMMA_4(kind, i) kind(c[i]), kind(c[i + 1]), kind(c[i + 2]), kind(c[i + 3])
#define WGMMA_16(kind, i) WGMMA_4(kind, i), WGMMA_4(kind, i + 4), WGMMA_4(kind, i + 8), WGMMA_4(kind, i + 12)
#define WGMMA_64(kind, i) WGMMA_16(kind, i), WGMMA_16(kind, i + 16), WGMMA_16(kind, i + 32), WGMMA_16(kind, i + 48)
#define WGMMA_128(kind) WGMMA_64(kind, 0), WGMMA_64(kind, 64)

// The compiler must see that all lanes of a warp agree, or it serialises the products.
INLINE u32 wgmma_group() { return __shfl_sync(~0u, threadIdx.x / WGMMA_THREADS, 0); }

INLINE void wgmma_barrier(u32 group) { asm volatile("bar.sync %0, 128;" ::"r"(group + 1) : "memory"); }

// Makes this thread's ordinary stores visible to the tensor cores.
INLINE void wgmma_publish() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// A descriptor counts in 16 bytes: the address, the step along K, and the step to the next 8 rows.
INLINE u64 wgmma_descriptor(const void* tile, u64 k_step_bytes, u64 rows_step_bytes, u64 swizzle) {
  const u64 address = ((u32)__cvta_generic_to_shared(tile) >> 4) & 0x3FFF;
  return address | ((k_step_bytes >> 4) << 16) | ((rows_step_bytes >> 4) << 32) | (swizzle << 62);
}

// Every type's K is 32 bytes. So A has 4 words a thread, and four tiles of B with 8 columns have 2 words a thread.
struct alignas(128) WgmmaTiles {
  Fragment<u32, 4> a[WGMMA_THREADS];
  Fragment<u32, 2> b[WGMMA_THREADS];
};

struct WgmmaDescriptors {
  u64 a, b;
};

INLINE WgmmaDescriptors wgmma_stage(Fragment<u32, 4> a, Fragment<u32, 2> b) {
  __shared__ WgmmaTiles tiles[MATRIX_THREADS / WGMMA_THREADS];
  const u32 group = wgmma_group();
  // The other warps may still be multiplying the last tiles.
  wgmma_barrier(group);
  tiles[group].a[threadIdx.x % WGMMA_THREADS] = a;
  tiles[group].b[threadIdx.x % WGMMA_THREADS] = b;
  wgmma_publish();
  wgmma_barrier(group);
  return WgmmaDescriptors{wgmma_descriptor(tiles[group].a, 128, 256, 0), wgmma_descriptor(tiles[group].b, 128, 256, 0)};
}

// `multiply_add` makes four narrow products: two take A from registers, and two from shared memory.
// `start_wide` begins one of the size that libraries use, which `finish_wide` waits for.
// After the scale of C, the types differ in which flags they take, and so do the two sources of A.
#define WGMMA(name, DataFormat, SumType, kind, k_and_types, register_flags, shared_flags)                                \
  struct name {                                                                                                          \
    typedef DataFormat Format;                                                                                           \
    static constexpr int A_WORDS = 4, B_WORDS = 2, PRODUCTS = 4;                                                         \
    typedef Fragment<u32, 4> A;                                                                                          \
    typedef Fragment<u32, 2> B;                                                                                          \
    typedef Fragment<SumType, 16> Sums;                                                                                  \
    typedef Fragment<SumType, WGMMA_WIDE_SUMS> WideSums;                                                                 \
    INLINE Sums multiply_add(A a, B b, Sums c, MatrixScales = {}) {                                                      \
      const WgmmaDescriptors tiles = wgmma_stage(a, b);                                                                  \
      asm volatile("wgmma.fence.sync.aligned;\n\t"                                                                       \
                   "wgmma.mma_async.sync.aligned.m64n8" k_and_types " {%0,%1,%2,%3}, {%16,%17,%18,%19}, %21, 1" register_flags ";\n\t" \
                   "wgmma.mma_async.sync.aligned.m64n8" k_and_types " {%4,%5,%6,%7}, {%16,%17,%18,%19}, %22, 1" register_flags ";\n\t" \
                   "wgmma.mma_async.sync.aligned.m64n8" k_and_types " {%8,%9,%10,%11}, %20, %23, 1" shared_flags ";\n\t" \
                   "wgmma.mma_async.sync.aligned.m64n8" k_and_types " {%12,%13,%14,%15}, %20, %24, 1" shared_flags ";\n\t" \
                   "wgmma.commit_group.sync.aligned;\n\t"                                                                \
                   "wgmma.wait_group.sync.aligned 0;"                                                                    \
                   : WGMMA_16(kind, 0)                                                                                   \
                   : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(tiles.a), "l"(tiles.b), "l"(tiles.b + 16),          \
                     "l"(tiles.b + 32), "l"(tiles.b + 48)                                                                \
                   : "memory");                                                                                          \
      return c;                                                                                                          \
    }                                                                                                                    \
    INLINE void start_wide(A a, u64 b, WideSums& c) {                                                                    \
      asm volatile("wgmma.mma_async.sync.aligned.m64n256" k_and_types " " WGMMA_WIDE_OPERANDS                            \
                   ", {%128,%129,%130,%131}, %132, 1" register_flags ";"                                                 \
                   : WGMMA_128(kind) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b));                              \
    }                                                                                                                    \
    INLINE void finish_wide(WideSums& c) {                                                                               \
      asm volatile("wgmma.commit_group.sync.aligned;\n\twgmma.wait_group.sync.aligned 0;" : WGMMA_128(kind)::"memory");  \
    }                                                                                                                    \
  };

WGMMA(WgmmaFp16, Fp16Format, float, "+f", "k16.f32.f16.f16", ", 1, 1, 0", ", 1, 1, 0, 0")
WGMMA(WgmmaBf16, Bf16Format, float, "+f", "k16.f32.bf16.bf16", ", 1, 1, 0", ", 1, 1, 0, 0")
WGMMA(WgmmaTf32, Fp32Format, float, "+f", "k8.f32.tf32.tf32", ", 1, 1", ", 1, 1")
WGMMA(WgmmaE4m3, E4m3Format, float, "+f", "k32.f32.e4m3.e4m3", ", 1, 1", ", 1, 1")
WGMMA(WgmmaE5m2, E5m2Format, float, "+f", "k32.f32.e5m2.e5m2", ", 1, 1", ", 1, 1")
WGMMA(WgmmaInt8, Int8Format, int, "+r", "k32.s32.s8.s8", "", "")

// B has 256 rows of 128 bytes, which is four steps of K, in the layout that is swizzled by 128 bytes.
#define WGMMA_TILE_WORDS (256 * 128 / 4)
#define WGMMA_LOAD_TURNS 32

// As matrix_load, with 8 products a round. While one group of warps folds its sums, the other keeps the cores busy.
template <class Instruction> INLINE u64 wgmma_load(Work work) {
  typedef typename Instruction::Format Format;
  __shared__ __align__(1024) u32 tile[WGMMA_TILE_WORDS];
  OperandStream operands(work.seed, threadIdx.x);
#pragma unroll 1
  for (u32 i = threadIdx.x; i < WGMMA_TILE_WORDS; i += THREADS) tile[i] = matrix_words<Format, 1>(operands, Format::ordinary())[0];
  wgmma_publish();
  __syncthreads();
  const u64 b = wgmma_descriptor(tile, 16, 1024, 1);

  u32 digest = 0;
  // Unrolled, these loops take ptxas minutes.
#pragma unroll 1
  for (u32 first = 0; first < work.rounds; first += WGMMA_LOAD_TURNS) {
    typename Instruction::A a[8];
#pragma unroll
    for (int i = 0; i < 8; i++) a[i] = matrix_words<Format, 4>(operands, Format::ordinary());
    typename Instruction::WideSums sums = {};
#pragma unroll 1
    for (int turns = matrix_least(WGMMA_LOAD_TURNS, work.rounds - first); turns > 0; turns--) {
      asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
      for (int i = 0; i < 8; i++) Instruction::start_wide(a[i], b + i % 4 * 2, sums);
      Instruction::finish_wide(sums);
    }
    digest = absorb_sums(digest, sums);
  }
  return digest;
}

#endif
