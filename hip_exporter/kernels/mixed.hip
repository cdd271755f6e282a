// The frame of a generated program. mixed/generator.py writes the two rounds' bodies, which follow this file.
//
// Nothing that a step reads depends on the block or on timing. The tile and the table do not change while steps run,
// and only its own thread touches a cell, unless barriers stand on both sides.

// checks/mixed.py holds the same sizes.
#define MIXED_TABLE_BYTES 4096
#define MIXED_AREA_BYTES (THREADS * sizeof(Quad))
#define MIXED_TILE_BYTES 8192

enum class Pipe { logic, multiply, fp32, half, fp64, special, tensor, shuffle, shared, global, uniform };

// Two 16-bit floats. The integer types of a program are u32 and u64, and a `Uniform` is alike in all lanes of a wave.
typedef u32 Halves;
typedef u32 Uniform;

// Hands one step's result to the next, bit for bit, so that no other instruction stands between the two.
template <Pipe FROM, Pipe TO, class To, class From> INLINE To feed(From result) {
  if constexpr (sizeof(To) == sizeof(From)) return reinterpret<To>(result);
  else if constexpr (sizeof(To) == 4) return reinterpret<To>((u32)(reinterpret<u64>(result) >> 32));
  else return reinterpret<To>(((u64)reinterpret<u32>(result) << 32) | reinterpret<u32>(result));
}

struct alignas(128) MixedShared {
  u32 tile[MIXED_TILE_BYTES / 4];
  Quad cells[THREADS];
};

// Its exponents suit FP16, BF16 and TF32 alike, and no byte is a NaN of FP8.
INLINE Halves mixed_halves(u32 bits) { return (bits & 0x87BF87BF) | 0x38003800; }

// With these inlined, the host's compiler takes twice as long.
#ifdef HIP_EXPORTER_HOST
#define MIXER_METHOD __attribute__((noinline))
#else
#define MIXER_METHOD __device__ __forceinline__
#endif

struct Mixer {
  Random lanes;
  u32 wave, digest;
  u32 zero;  // which the compiler does not know, so that it cannot skip a trip through memory
  const u8* table;  // in global memory
  const u8* tile;  // in shared memory
  Quad* cells;
  u8* near;  // this thread's cell of shared memory
  u8* far;  // and of global memory

  // Fresh operands, of sizes that do not swamp each other.
  MIXER_METHOD u32 word() { return lanes.next(); }
  MIXER_METHOD u64 wide() { return lanes.next64(); }
  MIXER_METHOD Halves halves() { return mixed_halves(word()); }
  MIXER_METHOD float fp32() { return reinterpret<float>((word() & 0x83FFFFFF) + 0x3E000000); }
  MIXER_METHOD double fp64() {
    const u64 high = (word() & 0x807FFFFF) + 0x3FC00000;
    return reinterpret<double>((high << 32) | word());
  }
  MIXER_METHOD Uniform uniform() { return wave = (wave ^ (wave >> 15)) * 0xAC564B05u + 0x9E3779B9u; }

  // One of the values that jobs are full of. It may be related to `other`.
  template <class Table, class T> MIXER_METHOD T special(T other) {
    return reinterpret<T>(Table::draw(lanes, word(), reinterpret<typename Table::Word>(other)));
  }

  // Every result is digested as well as fed on, since a NaN or a zero further down would hide an error in it.
  template <class Result> MIXER_METHOD Result take(Result result) {
    if constexpr (sizeof(Result) == 8) {
      const u64 bits = reinterpret<u64>(result);
      digest = absorb(absorb(digest, (u32)bits), (u32)(bits >> 32));
    } else {
      digest = absorb(digest, reinterpret<u32>(result));
    }
    return result;
  }

  // The offset of an element of `bytes` within `limit` bytes. It depends on every bit of `key`.
  INLINE u32 place(u32 key, u32 bytes, u32 limit) { return (key * 0x9E3779B1u >> 16) & (limit - bytes); }
};

#if defined(TARGET_NVIDIA)

__constant__ u32 mixed_constants[4] = {0x9E3779B9, 0x7F4A7C15, 0xF39CC060, 0x5CEDC834};

INLINE u32 in_shared(const void* pointer) { return (u32)__cvta_generic_to_shared(pointer); }

// Rows of 8 by 16 bytes lie 128 bytes apart along K, and 256 apart along the other side.
INLINE u64 tile_descriptor(const void* tile) { return ((in_shared(tile) >> 4) & 0x3FFF) | (8ull << 16) | (16ull << 32); }

INLINE Uniform broadcast(u32 value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_xor_sync(~0u, value);
#else
  return __shfl_sync(~0u, value, 0);
#endif
}

#else

// Through memcpy, since steps of different widths meet in one cell.
template <class T> INLINE T load(const u8* from) {
  T value;
  __builtin_memcpy(&value, __builtin_assume_aligned(from, sizeof(T)), sizeof(T));
  return value;
}

template <class T> INLINE void store(u8* to, T value) {
  __builtin_memcpy(__builtin_assume_aligned(to, sizeof(T)), &value, sizeof(T));
}

#endif

#if TARGET_CDNA || TARGET_RDNA || defined(TARGET_VEGA)
#define MIXED_AMD

template <class Element, int COUNT> struct VectorOf {
  typedef Element Type __attribute__((vector_size(sizeof(Element) * COUNT)));
};
template <class Element, int COUNT> using Vector = typename VectorOf<Element, COUNT>::Type;

template <int COUNT> struct Words {
  u32 words[COUNT];
};

INLINE Uniform broadcast(u32 value) { return __builtin_amdgcn_readfirstlane(value); }

// A lane's share of a matrix, made of two words in turn. On RDNA 3, lanes 16 to 31 must repeat lanes 0 to 15.
template <class Share> INLINE Share share_of(u32 first, u32 second) {
#if TARGET_RDNA == 3
  first = __builtin_amdgcn_ds_bpermute(4 * (threadIdx.x % 16), first);
  second = __builtin_amdgcn_ds_bpermute(4 * (threadIdx.x % 16), second);
#endif
  Words<sizeof(Share) / 4> share;
#pragma unroll
  for (u32 i = 0; i < sizeof(Share) / 4; i++) share.words[i] = i % 2 ? second : first;
  return reinterpret<Share>(share);
}

// Digests a product, and gives its first element.
template <class Sums> INLINE auto first_of(Mixer& m, Sums sums) {
#pragma unroll
  for (u32 i = 1; i < sizeof sums / sizeof sums[0]; i++) m.take(sums[i]);
  return sums[0];
}

#endif

INLINE void mixed_round(Mixer& m);
// ptxas gives a web of values to the uniform datapath only if none of them comes from a lane. So these steps stand apart.
INLINE void mixed_uniform_round(Mixer& m);

// The units vote on the low half. The first round is done again at the end, and the high half is what then differed.
// So a device with too few units to vote still tests something.
INLINE u64 mixed_digest(Work work) {
  __shared__ MixedShared shared;
  Random filling(~work.seed);
#pragma unroll 1
  for (u32 i = threadIdx.x; i < MIXED_TILE_BYTES / 4; i += THREADS) shared.tile[i] = mixed_halves(filling.next());
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
  __syncthreads();

  Quad* near = shared.cells + threadIdx.x;
  Quad* far = (Quad*)block_area(work, MIXED_AREA_BYTES) + threadIdx.x;
  const Mixer start{Random(work.seed), 0, 0, work.shared_bytes,
                    (const u8*)work.inputs, (const u8*)shared.tile, shared.cells, (u8*)near, (u8*)far};
  u32 first = 0, last = 0, all = 0;
  // If this loop counted up, ptxas would not use the uniform datapath.
#pragma unroll 1
  for (u32 round = work.rounds; round; round--) {
    Mixer m = start;
    m.wave = (u32)work.seed + round * 0x9E3779B9u;
    mixed_uniform_round(m);
    all = absorb(all, threadIdx.x) ^ m.digest;
  }
#pragma unroll 1
  for (u32 round = 0; round <= work.rounds; round++) {
    const u64 seed = fold(work.seed, round == work.rounds ? 0 : round);
    Mixer m = start;
    m.lanes = Random(seed);
    m.wave = (u32)seed;
#ifdef MIXED_AMD
    m.zero *= round;  // or clang makes every test of it ahead of the loop, and runs out of scalar registers
#endif
    *near = *far = Quad{{m.word(), m.word(), m.word(), m.word()}};
    mixed_round(m);
    last = m.digest;
    if (round == 0) first = last;
    all = absorb(all, last);
  }
  return ((u64)(first ^ last) << 32) | all;
}
UNIT_KERNEL(unit_mixed, mixed_digest)
