// The exact and the voted check of a matrix instruction, and a load that keeps it busy. The files matrix_nvidia,
// matrix_warpgroup, matrix_amd and matrix_cpu apply them to each target's instructions.
// Nothing here knows which lane holds which element of a matrix, so no mistake about that can fail a check.

// A block-scaled instruction takes a byte of scale for each run of elements. These are the bits in which a lane's scales
// differ from 1. Other instructions ignore them.
struct MatrixScales {
  u32 a, b;
};
#define E8M0_ONES 0x7F7F7F7Fu

// An instruction takes a lane's words of A and of B, and adds their product to the lane's share of C.
#define MATRIX_INSTRUCTION(name, DataFormat, a_words, b_words, SumsType, ...)     \
  struct name {                                                                   \
    typedef DataFormat Format;                                                    \
    static constexpr int A_WORDS = a_words, B_WORDS = b_words, PRODUCTS = 1;      \
    typedef Fragment<u32, a_words> A;                                             \
    typedef Fragment<u32, b_words> B;                                             \
    typedef SumsType Sums;                                                        \
    INLINE Sums multiply_add(A a, B b, Sums c, MatrixScales scales = {0, 0}) {    \
      __VA_ARGS__;                                                                \
      return c;                                                                   \
    }                                                                             \
  };

// On RDNA 3, lanes 16 to 31 must hold copies of the A and B of lanes 0 to 15.
#if TARGET_RDNA == 3
INLINE u32 matrix_operand_lane() { return threadIdx.x & ~16u; }
#else
INLINE u32 matrix_operand_lane() { return threadIdx.x; }
#endif

INLINE MatrixBand with_gaps(MatrixBand band, u32 gaps) { return gaps & (1u << matrix_operand_lane() % 32) ? tile_of(0ull) : band; }

#define MATRIX_EXACT_ROUNDS 16

// One lane's operands, each repeated to fill the widest that any target takes.
struct MatrixRound {
  u32 a[16], b[16], c[2];
};

// All lanes hold the same operands. Every element of D is then one number, whatever the layout, and the host knows it.
template <class Instruction> INLINE u32 matrix_exact(u32 digest, const MatrixRound* rounds) {
  typedef typename Instruction::Sums Sums;
  constexpr int WORDS = Instruction::Format::WORDS, ROWS = Instruction::A_WORDS / Instruction::B_WORDS;
#pragma unroll 1
  for (const MatrixRound* round = rounds; round < rounds + MATRIX_EXACT_ROUNDS; round++) {
    typename Instruction::A a;
    typename Instruction::B b;
    SumWords<Sums> c;
    // Where a lane holds several rows of A, each gets the same values.
#pragma unroll
    for (int i = 0; i < Instruction::A_WORDS; i++) a[i] = round->a[i / (ROWS * WORDS) * WORDS + i % WORDS];
#pragma unroll
    for (int i = 0; i < Instruction::B_WORDS; i++) b[i] = round->b[i];
#pragma unroll
    for (u32 i = 0; i < sizeof(Sums) / 4; i++) c[i] = round->c[i % WORDS];
    digest = absorb_sums(digest, Instruction::multiply_add(a, b, reinterpret<Sums>(c)));
  }
  return digest;
}

#define MATRIX_PRODUCTS_A_ROUND 4
// The threads of a group share a band, because those of a wgmma share their operands.
#define MATRIX_GROUP_THREADS 128
// With fewer warps, an SM spends half of the check waiting.
#ifdef TARGET_NVIDIA
#define MATRIX_THREADS 512
#else
#define MATRIX_THREADS THREADS
#endif

// Each lane holds its own random operands. No result feeds another product, where rounding could hide a wrong bit.
template <class Instruction>
INLINE u32 matrix_voted_round(u32 digest, MatrixBands bands, OperandStream& operands, OperandStream& addends) {
  typedef typename Instruction::Format Format;
  typedef typename Instruction::Sums Sums;
  // The products of a round share A and C.
  constexpr int SUM_WORDS = sizeof(Sums) / 4, ADDEND_WORDS = SUM_WORDS / Instruction::PRODUCTS;
  const typename Instruction::A a = matrix_words<Format, Instruction::A_WORDS>(operands, with_gaps(bands.a, bands.a_gaps));
  Fragment<u32, ADDEND_WORDS> addend = matrix_words<Format, ADDEND_WORDS>(addends, bands.c);
  SumWords<Sums> c;
#pragma unroll
  for (int i = 0; i < SUM_WORDS; i++) c[i] = addend[i % ADDEND_WORDS];
#pragma unroll
  for (int product = 0; product < MATRIX_PRODUCTS_A_ROUND; product += Instruction::PRODUCTS) {
    const typename Instruction::B b = matrix_words<Format, Instruction::B_WORDS>(operands, with_gaps(bands.b, bands.b_gaps));
    // Scales stay within a factor of 128, so that no run swamps the others, unless the round is one of any bits.
    OperandStream scales = addends;
    scales.state += product;
    const u32 spread = bands.c.keep == ~0u ? ~0u : 0x07070707;
    const Sums d = Instruction::multiply_add(a, b, reinterpret<Sums>(c), {scales.next() & spread, scales.next() & spread});
    digest = absorb_sums(digest, d);
  }
  return digest;
}

// Choosing a round's bands takes as long as the rest of it, so each thread chooses them for one of the next rounds.
template <class Format, class... Instructions> INLINE u32 matrix_voted(Work work) {
  __shared__ MatrixBands bands[MATRIX_THREADS / MATRIX_GROUP_THREADS][MATRIX_GROUP_THREADS];
  OperandStream operands(work.seed, matrix_operand_lane()), addends(work.seed, MATRIX_THREADS + threadIdx.x);
  const u32 group = threadIdx.x / MATRIX_GROUP_THREADS, member = threadIdx.x % MATRIX_GROUP_THREADS;
  // The groups share a unit's lanes, so they share out the rounds of picked values too.
  const u32 picked = value_rounds(work.rounds, MATRIX_VALUE_ROUNDS * MATRIX_GROUP_THREADS / MATRIX_THREADS), rounds = work.rounds + picked;
  u32 digest = 0;
#pragma unroll 1
  for (u32 first = 0; first < rounds; first += MATRIX_GROUP_THREADS) {
    const u32 own = first + member;
    __syncthreads();
    bands[group][member] = own < work.rounds ? matrix_bands<Format>(work.seed, group * work.rounds + own)
                                             : matrix_value_bands<Format>(work.seed, group * picked + own - work.rounds);
    __syncthreads();
#pragma unroll 1
    for (int round = 0; round < matrix_least(MATRIX_GROUP_THREADS, rounds - first); round++) {
      // Each instruction starts from the same random words, so that the compiler makes them only once.
      const OperandStream first_operands = operands, first_addends = addends;
      ((operands = first_operands, addends = first_addends,
        digest = matrix_voted_round<Instructions>(digest, bands[group][round], operands, addends)), ...);
    }
  }
  return digest;
}

// The host knows the high half, and the units vote on the low. A data type may have several instructions.
template <class First, class... Others> INLINE u64 matrix_digest(Work work) {
  const MatrixRound* rounds = (const MatrixRound*)work.inputs;
  u32 exact = matrix_exact<First>(0, rounds);
  ((exact = matrix_exact<Others>(exact, rounds += MATRIX_EXACT_ROUNDS)), ...);
  return ((u64)exact << 32) | matrix_voted<typename First::Format, First, Others...>(work);
}

#define MATRIX_CHECK(type, ...) UNIT_KERNEL_OF(unit_matrix_##type, MATRIX_THREADS, (matrix_digest<__VA_ARGS__>))

#define MATRIX_LOAD_TURNS 64

// Products of random operands, as fast as they issue. A round is 8 of them, on 4 sums that do not wait for each
// other. Successive products differ in their operands, because switching bits is what draws power.
template <class Instruction> INLINE u64 matrix_load(Work work) {
  typedef typename Instruction::Format Format;
  typedef typename Instruction::Sums Sums;
  OperandStream operands(work.seed, matrix_operand_lane());
  u32 digest = 0;
#pragma unroll 1
  for (u32 first = 0; first < work.rounds; first += MATRIX_LOAD_TURNS) {
    typename Instruction::A a[4];
    typename Instruction::B b[4];
    Sums sums[4];
#pragma unroll
    for (int i = 0; i < 4; i++) {
      a[i] = matrix_words<Format, Instruction::A_WORDS>(operands, Format::ordinary());
      b[i] = matrix_words<Format, Instruction::B_WORDS>(operands, Format::ordinary());
      sums[i] = Sums{};
    }
#pragma unroll 1
    for (int turns = matrix_least(MATRIX_LOAD_TURNS, work.rounds - first); turns > 0; turns--) {
#pragma unroll
      for (int i = 0; i < 8; i++) sums[i % 4] = Instruction::multiply_add(a[i % 4], b[(i + i / 4 * 2) % 4], sums[i % 4]);
    }
#pragma unroll
    for (int i = 0; i < 4; i++) digest = absorb_sums(digest, sums[i]);
  }
  return digest;
}

#define MATRIX_LOAD(type, function) UNIT_KERNEL(unit_matrix_load_##type, function)

// For a data type with one instruction, or whose last is its fastest.
#define MATRIX_TYPE(type, Only) MATRIX_CHECK(type, Only) MATRIX_LOAD(type, matrix_load<Only>)
#define MATRIX_TYPE_OF_TWO(type, Small, Large) MATRIX_CHECK(type, Small, Large) MATRIX_LOAD(type, matrix_load<Large>)
