// The paths that feed the matrix units: copies between global and shared memory that bypass the registers, and the loads
// and stores of whole matrices. Every round moves new values, so a copy that is dropped leaves wrong ones.

// checks/async_copy.py holds the same sizes.
#define COPY_TILE_BYTES 16384
#define COPY_TILE_QUADS (COPY_TILE_BYTES / 16)
#define COPY_MATRIX_TURNS 16

#if __CUDA_ARCH__ >= 800 || TARGET_CDNA >= 2

INLINE void write_copy_tile(Quad* tile, Ramp ramp) {
#pragma unroll
  for (u32 i = 0; i < COPY_TILE_QUADS; i += THREADS) tile[i + threadIdx.x] = ramp.quad_at(i + threadIdx.x);
}

INLINE void read_copy_tile(Receipt& receipt, const Quad* tile, Ramp ramp) {
  const u32 reader = THREADS - 1 - threadIdx.x;
#pragma unroll
  for (u32 i = 0; i < COPY_TILE_QUADS; i += THREADS) receipt.compare(tile[i + reader], ramp.quad_at(i + reader));
}

#endif

#if __CUDA_ARCH__ >= 750

INLINE u32 shared_address(const void* pointer) { return (u32)__cvta_generic_to_shared(pointer); }

#define MATRIX_LOAD(form, quad, row)                                                                         \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];"                    \
               : "=r"(quad.words[0]), "=r"(quad.words[1]), "=r"(quad.words[2]), "=r"(quad.words[3]) : "r"(row) : "memory")

// A warp stores four 8 by 8 matrices and loads them back, as they are and transposed. Each lane names one row.
INLINE void move_matrices(Receipt& receipt, Quad* rows, Ramp ramp) {
  const u32 row = shared_address(rows + threadIdx.x);
  const Quad stored = ramp.quad_at(threadIdx.x);
#if __CUDA_ARCH__ >= 900
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
               :: "r"(row), "r"(stored.words[0]), "r"(stored.words[1]), "r"(stored.words[2]), "r"(stored.words[3]) : "memory");
#else
#pragma unroll
  for (u32 i = 0; i < 4; i++) ((u32*)(rows + threadIdx.x / 32 * 32))[32 * i + threadIdx.x % 32] = stored.words[i];
#endif
  __syncwarp();
  Quad plain, turned;
  MATRIX_LOAD("", plain, row);
  MATRIX_LOAD(".trans", turned, row);
  __syncwarp();
#pragma unroll
  for (u32 i = 0; i < 4; i++) asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(turned.words[i]));
  receipt.compare(plain, stored);
  receipt.compare(turned, stored);
}

#if __CUDA_ARCH__ >= 800
// Half of the tile comes past L1, and half through it.
INLINE void copy_to_shared(Quad* tile, const Quad* source) {
#pragma unroll
  for (u32 i = 0; i < COPY_TILE_QUADS; i += 2 * THREADS) {
    const u32 past = i + (threadIdx.x ^ 64), through = past + THREADS;
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" :: "r"(shared_address(tile + past)), "l"(source + past) : "memory");
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16;" :: "r"(shared_address(tile + through)), "l"(source + through) : "memory");
  }
  asm volatile("cp.async.commit_group; cp.async.wait_group 0;" ::: "memory");
}
#endif

#if __CUDA_ARCH__ >= 900
// The tensor map has rows of 64 words, and a box is half a tile.
#define COPY_ROW_BYTES 256
#define COPY_HALF_BYTES (COPY_TILE_BYTES / 2)
// After this many looks, which take seconds of the block's own time, a copy counts as lost.
#define COPY_PATIENCE (1u << 27)
// Blackwell would call a function for a copy that may go to another block, and the context has too little stack for it.
#if __CUDA_ARCH__ >= 1000
#define COPY_INTO ".shared::cta"
#else
#define COPY_INTO ".shared::cluster"
#endif

// A barrier in shared memory counts the bytes that arrive in each round.
INLINE void start_arrivals(u32 barrier) { asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" :: "r"(barrier) : "memory"); }

INLINE void expect_arrival(u32 barrier, u32 size_bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" :: "r"(barrier), "r"(size_bytes) : "memory");
}

INLINE bool await_arrival(u32 barrier, u32 round) {
  u32 done = 0;
#pragma unroll 1
  for (u32 look = 0; look < COPY_PATIENCE && !done; look++)
    asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                 : "=r"(done) : "r"(barrier), "r"(round % 2) : "memory");
  return done;
}

// The tensor memory accelerator (TMA). One thread has it store a tile, half as a tensor and half in bulk, add the second
// half to the first, and load it all again.
struct CopyEngine {
  const void* map;
  u32 arrived, first_row;
  u8* parked;

  __device__ __forceinline__ void start() const {
    start_arrivals(arrived);
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1203
    // The host has written the map where another check's inputs were.
    asm volatile("fence.proxy.tensormap::generic.acquire.sys [%0], 128;" :: "l"(map) : "memory");
#endif
    asm volatile("prefetch.tensormap [%0];" :: "l"(map) : "memory");
  }

  __device__ __forceinline__ void store(u32 tile) const {
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
                 :: "l"(map), "r"(0), "r"(first_row), "r"(tile) : "memory");
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;"
                 :: "l"(parked + COPY_HALF_BYTES), "r"(tile + COPY_HALF_BYTES), "n"(COPY_HALF_BYTES) : "memory");
    finish_stores();
    asm volatile("cp.reduce.async.bulk.tensor.2d.global.shared::cta.add.bulk_group [%0, {%1, %2}], [%3];"
                 :: "l"(map), "r"(0), "r"(first_row), "r"(tile + COPY_HALF_BYTES) : "memory");
    finish_stores();
  }

  INLINE void finish_stores() { asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory"); }

  // Each half comes back the other way, so that a wrong address does not cancel itself.
  __device__ __forceinline__ void load(u32 tile) const {
    expect_arrival(arrived, COPY_TILE_BYTES);
    asm volatile("cp.async.bulk" COPY_INTO ".global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                 :: "r"(tile), "l"(parked), "n"(COPY_HALF_BYTES), "r"(arrived) : "memory");
    asm volatile("cp.async.bulk.tensor.2d" COPY_INTO ".global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
                 :: "r"(tile + COPY_HALF_BYTES), "l"(map), "r"(0), "r"(first_row + COPY_HALF_BYTES / COPY_ROW_BYTES), "r"(arrived)
                 : "memory");
  }
};

INLINE void read_returned_tile(Receipt& receipt, const Quad* tile, Ramp ramp) {
#pragma unroll
  for (u32 i = 0; i < COPY_TILE_QUADS / 2; i += THREADS) {
    const u32 first = i + threadIdx.x, second = first + COPY_TILE_QUADS / 2;
    Quad sum = ramp.quad_at(first);
#pragma unroll
    for (int word = 0; word < 4; word++) sum.words[word] += ramp.quad_at(second).words[word];
    receipt.compare(tile[first], sum);
    receipt.compare(tile[second], ramp.quad_at(second));
  }
}
#endif

INLINE u64 async_copy_receipt(Work work) {
  Quad* fetched = (Quad*)dynamic_shared();
  Quad* returned = fetched + COPY_TILE_QUADS;
  Quad* matrices = returned + COPY_TILE_QUADS;
  Receipt receipt;
  Ramp ramp(work.seed);
#if __CUDA_ARCH__ >= 800
  Quad* source = (Quad*)block_area(work, 2 * COPY_TILE_BYTES);
#endif
#if __CUDA_ARCH__ >= 900
  u8* parked = (u8*)(source + COPY_TILE_QUADS);
  const CopyEngine engine{work.inputs, shared_address(matrices + THREADS), (u32)(((u64)parked - work.argument) / COPY_ROW_BYTES), parked};
  if (threadIdx.x == 0) engine.start();
#endif

#pragma unroll 1
  for (u32 round = 0; round < ramp_rounds(work); round++) {
    ramp.begin(round, work);
    const Ramp tile = ramp;
#if __CUDA_ARCH__ >= 800
    write_copy_tile(source, tile);
    __syncthreads();
    copy_to_shared(fetched, source);
#if __CUDA_ARCH__ >= 900
    // A barrier alone does not order ordinary accesses before the engine's.
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
    __syncthreads();
#endif
#if __CUDA_ARCH__ >= 900
    if (threadIdx.x == 0) {
      engine.store(shared_address(fetched));
      engine.load(shared_address(returned));
    }
    __syncwarp();
#endif
#pragma unroll 2
    for (u32 turn = 0; turn < COPY_MATRIX_TURNS; turn++) {
      ramp.advance();
      move_matrices(receipt, matrices, ramp);
    }
#if __CUDA_ARCH__ >= 800
    read_copy_tile(receipt, fetched, tile);
#endif
#if __CUDA_ARCH__ >= 900
    if (!__syncthreads_and(await_arrival(engine.arrived, round))) return ~0ull;
    read_returned_tile(receipt, returned, tile);
#endif
  }
  return receipt.result();
}
UNIT_KERNEL(unit_async_copy, async_copy_receipt)

#elif TARGET_CDNA >= 2

#if TARGET_CDNA >= 4
#define COPY_LANE_BYTES 16
#else
#define COPY_LANE_BYTES 4
#endif

#ifndef HIP_EXPORTER_HOST
#define IN_LDS __attribute__((address_space(3)))
// The last word of a buffer's descriptor on gfx9, as AMD's Composable Kernel sets it: 32-bit data, and nothing else.
#define PLAIN_BUFFER 0x20000
typedef int BufferDescriptor __attribute__((ext_vector_type(4)));

// By its LLVM name, since older releases have the intrinsic and no builtin for it.
__device__ void llvm_buffer_load_lds(BufferDescriptor buffer, IN_LDS void* wave_start, int lane_bytes, int lane_offset,
                                     int wave_offset, int fixed_offset, int cache_policy) __asm("llvm.amdgcn.raw.buffer.load.lds");

// A wave names one place in LDS, and its lanes' bytes land there one after another.
INLINE void load_to_lds(const u8* tile, u32 offset, u8* wave_start) {
  const BufferDescriptor buffer = {(int)(u64)tile, (int)((u64)tile >> 32), COPY_TILE_BYTES, PLAIN_BUFFER};
  llvm_buffer_load_lds(buffer, (IN_LDS void*)wave_start, COPY_LANE_BYTES, offset, 0, 0, 0);
}
#else
INLINE void load_to_lds(const u8* tile, u32 offset, u8* wave_start) { host_load_to_lds(tile + offset, wave_start, COPY_LANE_BYTES); }
#endif

INLINE u64 async_copy_receipt(Work work) {
  u8* fetched = dynamic_shared();
  u8* source = block_area(work, COPY_TILE_BYTES);
  const u32 first_lane = __builtin_amdgcn_readfirstlane(threadIdx.x);
  Receipt receipt;
  Ramp ramp(work.seed);
#pragma unroll 1
  for (u32 round = 0; round < ramp_rounds(work); round++, ramp.advance()) {
    ramp.begin(round, work);
    write_copy_tile((Quad*)source, ramp);
    __builtin_amdgcn_s_waitcnt(0);
    __syncthreads();
#pragma unroll
    for (u32 i = 0; i < COPY_TILE_BYTES; i += THREADS * COPY_LANE_BYTES)
      load_to_lds(source, i + threadIdx.x * COPY_LANE_BYTES, fetched + i + first_lane * COPY_LANE_BYTES);
    // Not every release counts these loads among what a barrier must wait for.
    __builtin_amdgcn_s_waitcnt(0);
    __syncthreads();
    read_copy_tile(receipt, (const Quad*)fetched, ramp);
  }
  return receipt.result();
}
UNIT_KERNEL(unit_async_copy, async_copy_receipt)

#endif
