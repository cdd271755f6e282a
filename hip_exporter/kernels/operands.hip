// What the voted arithmetic kernels share: floats from every band of magnitude, and a digest of results.

// Four waves to a scheduler hide the latency of most instructions. checks/harness/vote.py has the same number.
#define VOTE_THREADS 512
#define VOTE_KERNEL(name, function) UNIT_KERNEL_OF(name, VOTE_THREADS, function)

// A round's number picks its band of magnitude and its turn. The waves that share a scheduler start four rounds
// apart, so that even a very short vote has every band and both turns.
INLINE u32 first_round() { return threadIdx.x / 128 * 4; }

// The job's own rounds have random operands. Those after them have the values of values.hip.
#define FOR_EACH_ROUND(round, work)                                                                                     \
  _Pragma("unroll 1") for (u32 round = first_round(), end = round + (work).rounds + value_rounds((work).rounds, VALUE_PICKS); \
                           round < end; round++)
INLINE bool is_value_round(u32 round, Work work) { return round - first_round() >= work.rounds; }

// The commonest instructions run in every round. The others run in one of two turns, each of which has every band.
INLINE bool is_first_turn(u32 round) { return (round & 8) == 0; }

// Four threads share each lane of a unit. Two of them make a pass, of which this is the `step`.
INLINE u32 thread_pair() { return threadIdx.x / 256; }
INLINE Picks picks_at(u32 step, u32 turn, Work work) {
  constexpr u32 STEPS = VALUE_PICKS / 2;
  return Picks(work.seed, step / STEPS * 4 + 2 * thread_pair() + turn, step % STEPS + threadIdx.x / 128 % 2 * STEPS);
}

// Each turn has passes of its own, so that every instruction meets every value.
INLINE Picks picks_in(u32 round, Work work) {
  const u32 count = round - first_round() - work.rounds;
  return picks_at(count / 16 * 8 + count % 8, is_first_turn(round), work);
}

// Every result goes in whole and by a bijection, so no later operation can hide a wrong bit. The two halves take
// turns, so that one need not wait for the other.
struct Digest {
  u32 next = 0, other = 0;

  template <class Result> __device__ __forceinline__ void take(Result result) {
    if constexpr (sizeof(Result) == 8) {
      const u64 bits = opaque(reinterpret<u64>(result));
      take_word((u32)bits);
      take_word((u32)(bits >> 32));
    } else if constexpr (sizeof(Result) == 4) {
      take_word(opaque(reinterpret<u32>(result)));
    } else {
      take_word(reinterpret<unsigned short>(result));
    }
  }

  __device__ __forceinline__ void take_word(u32 word) {
    const u32 mixed = absorb(next, word);
    next = other;
    other = mixed;
  }

  __device__ __forceinline__ u64 value() const { return ((u64)next << 32) | other; }
};

#ifdef TARGET_NVIDIA
typedef unsigned short Ptx_h;
typedef u32 Ptx_r;
typedef u64 Ptx_l;
typedef float Ptx_f;
typedef double Ptx_d;
// The result of one PTX instruction. `kind` is the letter of its register's constraint.
#define PTX(kind, instruction, ...) \
  [&] { Ptx_##kind result; asm(instruction : "=" #kind(result) : __VA_ARGS__); return result; }()
#endif

template <class Float> struct Fields;
template <> struct Fields<float> {
  typedef u32 Bits;
  typedef Fp32Values Recipes;
  enum { EXPONENT_BITS = 8, EXPONENT_AT = 23 };
};
template <> struct Fields<double> {
  typedef u64 Bits;
  typedef Fp64Values Recipes;
  enum { EXPONENT_BITS = 11, EXPONENT_AT = 20 };  // in the high word
};

// Makes floats whose sign and mantissa are random, and whose exponent is chosen.
template <class Float> struct Floats {
  enum : u32 {
    AT = Fields<Float>::EXPONENT_AT,
    EXPONENTS = 1 << Fields<Float>::EXPONENT_BITS,
    BIAS = EXPONENTS / 2 - 1,
  };

  INLINE Float with_high_word(Random& random, u32 high) {
    if constexpr (sizeof(Float) == 4) return reinterpret<Float>(high);
    else return reinterpret<Float>(((u64)high << 32) | random.next());
  }

  // The biased exponent is one of `count` from `first`. The count is a power of two.
  INLINE Float within(Random& random, u32 first, u32 count) {
    return with_high_word(random, (random.next() & ~((EXPONENTS - count) << AT)) + (first << AT));
  }

  // From 2^-16 to 2^16.
  INLINE Float ordinary(Random& random) { return within(random, BIAS - 16, 32); }

  // The rounds go through the bands in turn: ordinary, any at all, 2^-64 to 2^64, and then either subnormal or
  // the largest, with infinities and NaNs.
  INLINE Float banded(Random& random, u32 round) {
    const u32 edge = round & 4 ? 16 : 2;
    const u32 count = round & 2 ? (round & 1 ? edge : 128) : (round & 1 ? (u32)EXPONENTS : 32);
    const u32 centred = EXPONENTS / 2 - count / 2, at_edge = round & 4 ? EXPONENTS - edge : 0;
    return within(random, (round & 3) == 3 ? at_edge : centred, count);
  }

  // Within a factor of 256 of `other`, so that neither swamps the other in a sum.
  INLINE Float near(Random& random, Float other) {
    const u32 high = (u32)(reinterpret<typename Fields<Float>::Bits>(other) >> (8 * sizeof(Float) - 32));
    const u32 kept = (EXPONENTS - 8) << AT;
    return with_high_word(random, (high & kept) | (random.next() & ~kept));
  }

  // One of the values that jobs hold, which may be related to an `other` operand.
  template <class... Other> INLINE Float picked(Random& random, Picks& picks, Other... other) {
    typedef typename Fields<Float>::Recipes Recipes;
    return reinterpret<Float>(Recipes::draw(random, picks.next(), reinterpret<typename Recipes::Word>(other)...));
  }
};
