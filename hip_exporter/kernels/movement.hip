// What the checks of data movement share. Each moves values that the receiver can work out for itself.

struct alignas(16) Quad {
  u32 words[4];
};

// The words that jobs move most: 0, 1, -1 and the least integer, 1 and -1 in FP32, and 1 in FP16 and BF16.
#define COMMON_WORDS 8
INLINE u32 common_word(u32 number) {
  static constexpr u32 WORDS[COMMON_WORDS] = {0, 1, ~0u, 1u << 31, 0x3F800000, 0xBF800000, 0x3C003C00, 0x3F803F80};
  return WORDS[number % COMMON_WORDS];
}

// The job's own rounds, and then those in which the ramp is flat.
INLINE u32 ramp_rounds(Work work) { return work.rounds + value_rounds(work.rounds, COMMON_WORDS); }

// A different word for each index, since the step is odd, until it is made flat. It is the same in every thread of every block.
struct Ramp {
  u32 key, step, state, increment;

  __device__ __forceinline__ explicit Ramp(u64 seed)
      : key((u32)seed), step((u32)(seed >> 32) | 1), state(key), increment(step) {}

  __device__ __forceinline__ u32 at(u32 index) const { return key + index * step; }

  __device__ __forceinline__ Quad quad_at(u32 index) const {
    return Quad{{at(4 * index), at(4 * index + 1), at(4 * index + 2), at(4 * index + 3)}};
  }

  __device__ __forceinline__ void flatten(u32 number) { key = common_word(number), step = 0; }

  __device__ __forceinline__ void begin(u32 round, Work work) {
    if (round >= work.rounds) flatten(round);
  }

  // One ramp in four is of smaller numbers.
  __device__ __forceinline__ void advance() {
    state = absorb(state, increment);
    increment += 2 * state;
    const u32 shift = (increment & 6) ? 0 : (increment >> 3) & 31;
    key = step ? state >> shift : key;
    step = step ? (increment >> shift >> (shift ? 8 : 0)) | 1 : 0;
  }
};

// The high half of a thread's result is the bits that ever arrived wrong. The low half sums what arrived.
struct Receipt {
  u32 wrong_bits = 0, sum = 0;

  __device__ __forceinline__ void compare(u32 actual, u32 expected) {
    wrong_bits |= actual ^ expected;
    sum += actual;
  }

  __device__ __forceinline__ void compare(Quad actual, Quad expected) {
#pragma unroll
    for (int i = 0; i < 4; i++) compare(actual.words[i], expected.words[i]);
  }

  __device__ __forceinline__ u64 result() const { return ((u64)wrong_bits << 32) | sum; }
};

// Global memory for this block alone: the `area_bytes` of its Job.
INLINE u8* block_area(Work work, u32 size_bytes) {
  return (u8*)work.argument + (u64)((blockIdx.x + (u32)work.repeats) % gridDim.x) * size_bytes;
}
