// Lanes hand values to each other: inside a wave, and between waves through shared and global memory.

#if defined(TARGET_NVIDIA)

INLINE void exchange_in_wave(Receipt& receipt, Ramp ramp) {
  const u32 everyone = ~0u, thread = threadIdx.x, lane = thread % 32, first = thread - lane;
  const u32 own = ramp.at(thread), distance = ramp.key >> 27, source = own >> 27;
  receipt.compare(__shfl_sync(everyone, own, source), ramp.at(first + source));
  receipt.compare(__shfl_xor_sync(everyone, own, distance), ramp.at(thread ^ distance));
  receipt.compare(__shfl_up_sync(everyone, own, distance), ramp.at(lane < distance ? thread : thread - distance));
  receipt.compare(__shfl_down_sync(everyone, own, distance), ramp.at(lane + distance > 31 ? thread : thread + distance));

  const u32 ayes = ramp.at(first), supporter = ramp.step >> 26, dissenter = ramp.key % 64;
  const bool aye = (ayes >> lane) & 1;
  receipt.compare(__ballot_sync(everyone, aye), ayes);
  receipt.compare(__any_sync(everyone, lane == supporter), supporter < 32);
  receipt.compare(__all_sync(everyone, lane != dissenter), dissenter >= 32);
#if __CUDA_ARCH__ >= 700
  receipt.compare(__match_any_sync(everyone, ramp.at(first + aye)), !ramp.step ? everyone : aye ? ayes : ~ayes);
#endif
#if __CUDA_ARCH__ >= 800
  receipt.compare(__reduce_add_sync(everyone, own), 32 * ramp.at(first) + 31 * 32 / 2 * ramp.step);
#endif
}

// The compiler has one instruction turn a word's bits into predicates, and keeps predicates in registers when more than
// seven are alive. Only the vote checks these.
#define EXCHANGE_PREDICATES 10
INLINE void exchange_predicates(u32& sum, Ramp ramp) {
  const u32 own = ramp.at(threadIdx.x);
  bool ayes[EXCHANGE_PREDICATES];
#pragma unroll
  for (u32 i = 0; i < EXCHANGE_PREDICATES; i++) ayes[i] = __any_sync(~0u, (own << i) < (1u << 26));
#pragma unroll 1
  for (u32 turn = 0; turn <= ramp.key % 2; turn++) {
#pragma unroll
    for (u32 i = 0; i < EXCHANGE_PREDICATES; i++) sum = ayes[i] ? 3 * sum + ramp.key : sum;
  }
#pragma unroll
  for (u32 bit = 0; bit < 7; bit++) sum = (own >> bit) & 1 ? 3 * sum + ramp.key : sum;
}

#elif TARGET_CDNA || TARGET_RDNA || defined(TARGET_VEGA)

#if TARGET_RDNA
#define EXCHANGE_LANES 32
#else
#define EXCHANGE_LANES 64
#endif
#define DPP_ROW_MIRROR 0x140
// The masks of ds_swizzle are and, or and xor, in 5 bits each.
#define SWIZZLE_XOR(mask) (((mask) << 10) | 31)

INLINE void exchange_in_wave(Receipt& receipt, Ramp ramp) {
  const u32 thread = threadIdx.x, lane = thread % EXCHANGE_LANES, first = thread - lane;
  const u32 own = ramp.at(thread), distance = (ramp.key >> 26) % EXCHANGE_LANES, source = (own >> 26) % EXCHANGE_LANES;
  receipt.compare(__builtin_amdgcn_ds_bpermute(4 * source, own), ramp.at(first + source));
  receipt.compare(__builtin_amdgcn_ds_permute(4 * (lane ^ distance), own), ramp.at(thread ^ distance));
  receipt.compare(__builtin_amdgcn_ds_swizzle(own, SWIZZLE_XOR(21)), ramp.at(thread ^ 21));
  receipt.compare(__builtin_amdgcn_update_dpp(0, (int)own, DPP_ROW_MIRROR, 15, 15, false), ramp.at(thread ^ 15));
  receipt.compare(__builtin_amdgcn_readlane(own, distance), ramp.at(first + distance));

  const bool aye = (ramp.at(first + lane / 32) >> (lane % 32)) & 1;
#if TARGET_RDNA
  receipt.compare(__builtin_amdgcn_permlanex16(0u, own, 0x76543210, 0xFEDCBA98, false, false), ramp.at(thread ^ 16));
  receipt.compare(__builtin_amdgcn_ballot_w32(aye), ramp.at(first));
#else
  const u64 ayes = __builtin_amdgcn_ballot_w64(aye);
  receipt.compare((u32)ayes, ramp.at(first));
  receipt.compare((u32)(ayes >> 32), ramp.at(first + 1));
#endif
}

#else

INLINE void exchange_in_wave(Receipt&, Ramp) {}

#endif

// checks/exchange.py holds the same number.
#define EXCHANGE_ROWS 8

// Each row of cells is written in one order and read in another. An odd stride reaches every cell once.
// In global memory, wide strides are slow, so only the first row has them.
INLINE u32 exchange_cell(u32 row, u32 order, bool strided) {
  return row * THREADS + (threadIdx.x * (strided ? (order >> 16) | 1 : 1) + (order >> 24)) % THREADS;
}

INLINE u64 exchange_receipt(Work work) {
  u32* near = (u32*)dynamic_shared();
  u32* far = (u32*)block_area(work, 4 * EXCHANGE_ROWS * THREADS);
  Receipt receipt;
  Ramp ramp(work.seed);
#pragma unroll 1
  for (u32 round = 0; round < ramp_rounds(work); round++) {
    ramp.begin(round, work);
    const Ramp cells = ramp;
#pragma unroll
    for (u32 row = 0; row < EXCHANGE_ROWS; row++) {
      const u32 in_near = exchange_cell(row, cells.key, true), in_far = exchange_cell(row, cells.key, row == 0);
      near[in_near] = cells.at(in_near);
      far[in_far] = cells.at(in_far);
    }
#pragma unroll 2
    for (u32 row = 0; row < EXCHANGE_ROWS; row++) {
      ramp.advance();
      exchange_in_wave(receipt, ramp);
    }
#ifdef TARGET_NVIDIA
    exchange_predicates(receipt.sum, ramp);
#endif
    __syncthreads();
#pragma unroll
    for (u32 row = 0; row < EXCHANGE_ROWS; row++) {
      const u32 in_near = exchange_cell(row, cells.step, true), in_far = exchange_cell(row, cells.step, row == 0);
      receipt.compare(near[in_near], cells.at(in_near));
      receipt.compare(far[in_far], cells.at(in_far));
    }
    __syncthreads();
  }
#ifdef TARGET_NVIDIA
  // Since its operands are the same in every lane, the warp's shared datapath does this.
  receipt.sum += __byte_perm(work.shared_bytes, work.rounds, 0x5041);
#endif
  return receipt.result();
}
UNIT_KERNEL(unit_exchange, exchange_receipt)
