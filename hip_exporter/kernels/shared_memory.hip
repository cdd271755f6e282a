// Fills all the shared memory that the block has: with words, with their complement as bytes, and 16 bytes at a time.
// A thread of another wave reads each back.
INLINE void fill_and_read_shared(Receipt& receipt, Ramp ramp, u32 size_bytes) {
  u8* bytes = dynamic_shared();
  u32* words = (u32*)bytes;
  Quad* quads = (Quad*)bytes;
  const u32 writer = threadIdx.x, reader = THREADS - 1 - threadIdx.x;
  auto byte_at = [=](u32 i) { return (u8)(~ramp.at(i / 4) >> (i % 4 * 8)); };

  for (u32 i = writer; i < size_bytes / 4; i += THREADS) words[i] = ramp.at(i);
  __syncthreads();
  for (u32 i = reader; i < size_bytes / 4; i += THREADS) receipt.compare(words[i], ramp.at(i));
  __syncthreads();

  for (u32 i = writer; i < size_bytes; i += THREADS) bytes[i] = byte_at(i);
  __syncthreads();
  for (u32 i = reader; i < size_bytes / 4; i += THREADS) receipt.compare(~words[i], ramp.at(i));
  for (u32 i = reader; i < size_bytes; i += THREADS) receipt.wrong_bits |= (u32)(bytes[i] ^ byte_at(i)) << (i % 4 * 8);
  __syncthreads();

  for (u32 i = writer; i < size_bytes / 16; i += THREADS) quads[i] = ramp.quad_at(i);
  __syncthreads();
  for (u32 i = reader; i < size_bytes / 16; i += THREADS) receipt.compare(quads[i], ramp.quad_at(i));
  __syncthreads();
}

INLINE u64 shared_memory_receipt(Work work) {
  Receipt receipt;
  Ramp ramp(work.seed);
#pragma unroll 1
  for (u32 round = 0; round < work.rounds; round++, ramp.advance())
    fill_and_read_shared(receipt, ramp, work.shared_bytes);
#pragma unroll 1
  for (u32 word = 0; word < COMMON_WORDS; word++) {
    ramp.flatten(word);
    fill_and_read_shared(receipt, ramp, THREADS * sizeof(Quad));
  }
  return receipt.result();
}
UNIT_KERNEL(unit_shared_memory, shared_memory_receipt)
