// A window of global memory that fits in L2 is written and read back, as in memory.hip. Then every unit reads it.

KERNEL cache_write(u64* words, u64 size_bytes, u64 first_word, u64 pattern, u64 key, u64 invert) {
  for (u32 i = blockIdx.x * THREADS + threadIdx.x; i < size_bytes / 8; i += gridDim.x * THREADS)
    words[i] = pattern_word(pattern, key, first_word + i) ^ invert;
}

#if TARGET_CDNA >= 3
// Each die has its own L2, and up to eight dies take the blocks in turn. So a reader is eight places from its writer.
INLINE u32 cache_reading_block() {
  const u32 whole_turns = gridDim.x / 8 * 8;
  return blockIdx.x < whole_turns ? (blockIdx.x + 8) % whole_turns : blockIdx.x;
}
// A volatile load would go past L2 as well, and a launch begins with nothing in L1.
typedef const u64 CachedWord;
#else
INLINE u32 cache_reading_block() { return reading_block(); }
// Volatile loads go past L1.
typedef const volatile u64 CachedWord;
#endif

KERNEL cache_verify(CachedWord* words, u64 size_bytes, u64 first_word, u64 pattern, u64 key, u64 invert,
                    Report* report) {
  Tally tally = {report, 0};
  for (u32 i = cache_reading_block() * THREADS + threadIdx.x; i < size_bytes / 8; i += gridDim.x * THREADS)
    tally.compare(first_word + i, pattern_word(pattern, key, first_word + i) ^ invert, words[i]);
  tally.finish();
}

// A tile fits in L1 twice over. checks/cache.py holds the same sizes.
#ifdef TARGET_NVIDIA
#define CACHE_TILE_QUADS (8 * THREADS)
#else
#define CACHE_TILE_QUADS (2 * THREADS)
#endif

// A ramp's low bits repeat from tile to tile, and a cell of L1 must be given both 0 and 1.
INLINE Quad cache_quad(Ramp ramp, u32 index) {
  Quad quad = ramp.quad_at(index);
#pragma unroll
  for (int i = 0; i < 4; i++) quad.words[i] ^= quad.words[i] >> 16;
  return quad;
}

// After the window comes a row of each common word.
KERNEL cache_fill(Quad* quads, u64 size_bytes, u64 seed) {
  Ramp flat(seed);
  for (u32 word = blockIdx.x; word < COMMON_WORDS; word += gridDim.x) {
    flat.flatten(word);
    quads[size_bytes / sizeof(Quad) + word * THREADS + threadIdx.x] = flat.quad_at(0);
  }
  for (u32 i = blockIdx.x * THREADS + threadIdx.x; i < size_bytes / sizeof(Quad); i += gridDim.x * THREADS)
    quads[i] = cache_quad(Ramp(seed), i);
}

INLINE void read_cache_tile(Receipt& receipt, const Quad* quads, Ramp content, u32 tile, u32 reader) {
  const u32 first = tile * CACHE_TILE_QUADS + reader % THREADS;
  Quad read[CACHE_TILE_QUADS / THREADS];
#pragma unroll
  for (u32 i = 0; i < CACHE_TILE_QUADS / THREADS; i++) read[i] = quads[first + i * THREADS];
#pragma unroll
  for (u32 i = 0; i < CACHE_TILE_QUADS / THREADS; i++) receipt.compare(read[i], cache_quad(content, first + i * THREADS));
}

// A thread's stack, to which a job's kernels spill registers, has its own loads and stores. Each byte of it costs
// a quarter of a MiB of VRAM, so it is one Quad, as vendors/nvidia/cuda.py reserves. AMD's would need scratch memory.
INLINE void pass_through_stack(Receipt& receipt, Ramp content) {
#ifdef TARGET_NVIDIA
  volatile u32 stack[4];
  // Were these loops unrolled, ptxas would keep the words in registers.
#pragma unroll 1
  for (u32 first = 4 * threadIdx.x; first < 16 * THREADS; first += 4 * THREADS) {
#pragma unroll 1
    for (u32 i = 0; i < 4; i++) stack[i] = content.at(first + i);
#pragma unroll 1
    for (u32 i = 0; i < 4; i++) receipt.compare(stack[i], content.at(first + i));
  }
#endif
}

// Each tile is read twice, so that L1 serves the second. Threads change places every time, so that all words reach each
// lane in the end. `repeats` is the window's tiles, a power of two.
INLINE u64 cache_receipt(Work work) {
  const Ramp content(*(const u64*)work.inputs);
  const u32 last_tile = work.repeats - 1;
  const Quad* quads = (const Quad*)work.argument;
  Receipt receipt;
  Ramp order(work.seed);
#pragma unroll 1
  for (u32 round = 0; round < work.rounds; round++, order.advance()) {
    const u32 tile = ((u32)work.seed + round) & last_tile, reader = threadIdx.x ^ (order.key >> 24);
    read_cache_tile(receipt, quads, content, tile, reader);
    read_cache_tile(receipt, quads, content, tile, reader ^ (order.step >> 27) ^ 1);
    pass_through_stack(receipt, order);
  }
#pragma unroll 1
  for (u32 word = 0; word < COMMON_WORDS; word++) {
    order.flatten(word);
    receipt.compare(quads[(last_tile + 1) * CACHE_TILE_QUADS + word * THREADS + threadIdx.x], order.quad_at(0));
    pass_through_stack(receipt, order);
  }
  return receipt.result();
}
UNIT_KERNEL(unit_cache, cache_receipt)
