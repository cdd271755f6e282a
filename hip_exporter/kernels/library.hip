// Makes the operands of a vendor library's product, and digests its tiles. checks/library.py has the same side.

#define LIBRARY_TILE 256

// The words repeat with this period. Each is `(noise & keep) + add`.
KERNEL library_fill(u64* words, u64 count, u64 period, u64 seed, u64 keep, u64 add) {
  for (u32 i = blockIdx.x * THREADS + threadIdx.x; i < (u32)count; i += gridDim.x * THREADS)
    words[i] = (fold(fold(fold(seed, i % (u32)period), seed), 0) & keep) + add;
}

// Each block digests one tile of a square matrix, whose elements have `words` of 32 bits. Any one wrong word shows.
KERNEL library_digest(u64* digests, const u32* matrix, u64 side, u64 words) {
  __shared__ u64 parts[THREADS];
  const u32 tiles = (u32)side / LIBRARY_TILE, width = LIBRARY_TILE * words;
  const u32* corner = matrix + (blockIdx.x / tiles * side + blockIdx.x % tiles) * width;
  u64 digest = threadIdx.x;
  for (u32 column = threadIdx.x; column < width; column += THREADS) {
#pragma unroll 8
    for (u32 row = 0; row < LIBRARY_TILE; row++) digest = fold(digest, corner[row * side * words + column]);
  }
  parts[threadIdx.x] = digest;
  __syncthreads();
  if (threadIdx.x != 0) return;
#pragma unroll 1
  for (u32 i = 1; i < THREADS; i++) digest = fold(digest, parts[i]);
  digests[blockIdx.x] = digest;
}
