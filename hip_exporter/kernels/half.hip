// FP16 and BF16 arithmetic, on two values packed in a word.

// By way of FP32, as a job does where the target has no instruction.
template <class Format> struct WidenedPairs {
  template <class Operation> INLINE u32 each(u32 a, u32 b, u32 c, Operation operation) {
    const auto one = [=](u32 shift) {
      return Format::narrow(operation(Format::widen(a >> shift), Format::widen(b >> shift), Format::widen(c >> shift)));
    };
    return one(0) | (one(16) << 16);
  }
  INLINE u32 add(u32 a, u32 b) { return each(a, b, 0, [](float x, float y, float) { return x + y; }); }
  INLINE u32 multiply(u32 a, u32 b) { return each(a, b, 0, [](float x, float y, float) { return x * y; }); }
  INLINE u32 fuse(u32 a, u32 b, u32 c) { return each(a, b, c, [](float x, float y, float z) { return x * y + z; }); }
  INLINE void take_others(Digest&, u32, u32, u32) {}
};

#ifdef TARGET_NVIDIA
#define PAIRS_2(opcode, a, b) PTX(r, opcode " %0, %1, %2;", "r"(a), "r"(b))
#define PAIRS_3(opcode, a, b, c) PTX(r, opcode " %0, %1, %2, %3;", "r"(a), "r"(b), "r"(c))
#define LOW(word) "h"((unsigned short)(word))
#define SINGLES_2(opcode, a, b) PTX(h, opcode " %0, %1, %2;", LOW(a), LOW(b))
#define SINGLES_3(opcode, a, b, c) PTX(h, opcode " %0, %1, %2, %3;", LOW(a), LOW(b), LOW(c))
#define SELECT_IF_LESS(type, a, b, c) \
  PTX(r, "{ .reg .pred less;\n setp.lt." type " less, %1, %2;\n selp.b32 %0, %3, %4, less;\n }", LOW(a), LOW(b), "r"(c), "r"(~c))
#endif

#if defined(TARGET_NVIDIA) && __CUDA_ARCH__ >= 530
struct Fp16Pairs {
  INLINE u32 add(u32 a, u32 b) { return PAIRS_2("add.rn.f16x2", a, b); }
  INLINE u32 multiply(u32 a, u32 b) { return PAIRS_2("mul.rn.f16x2", a, b); }
  INLINE u32 fuse(u32 a, u32 b, u32 c) { return PAIRS_3("fma.rn.f16x2", a, b, c); }
  INLINE void take_others(Digest& digest, u32 a, u32 b, u32 scale) {
    digest.take(PAIRS_2("sub.rn.f16x2", a, b));
    digest.take(PAIRS_2("set.lt.f16x2.f16x2", a, b));
    digest.take(SELECT_IF_LESS("f16", a, b, scale));
    digest.take(SINGLES_2("add.rn.f16", a, scale));
    digest.take(SINGLES_2("mul.rn.f16", b, scale));
    digest.take(SINGLES_3("fma.rn.f16", b, scale, a));
#if __CUDA_ARCH__ >= 800
    digest.take(PAIRS_2("min.f16x2", a, b));
    digest.take(PAIRS_2("max.f16x2", a, b));
    digest.take(PAIRS_3("fma.rn.relu.f16x2", b, scale, a));
#endif
  }
};
#elif defined(TARGET_AMD)
struct Fp16Pairs {
  typedef _Float16 Pair __attribute__((vector_size(4)));
  INLINE Pair pair(u32 bits) { return reinterpret<Pair>(bits); }
  INLINE u32 add(u32 a, u32 b) { return reinterpret<u32>(pair(a) + pair(b)); }
  INLINE u32 multiply(u32 a, u32 b) { return reinterpret<u32>(pair(a) * pair(b)); }
  INLINE u32 fuse(u32 a, u32 b, u32 c) { return reinterpret<u32>(__builtin_elementwise_fma(pair(a), pair(b), pair(c))); }
  INLINE void take_others(Digest& digest, u32 a, u32 b, u32 scale) {
    digest.take(__builtin_elementwise_min(pair(a), pair(b)));
    digest.take(__builtin_elementwise_max(pair(a), pair(b)));
    digest.take(pair(a)[0] < pair(b)[0] ? scale : ~scale);
    digest.take((_Float16)(pair(a)[0] - pair(scale)[1]));
    digest.take((_Float16)(pair(b)[0] * pair(scale)[1]));
#if TARGET_CDNA || TARGET_RDNA >= 3
    digest.take(__builtin_amdgcn_fdot2(pair(a), pair(scale), pair(b)[0], false));
#endif
  }
};
#else
typedef WidenedPairs<Float16> Fp16Pairs;
#endif

#if defined(TARGET_NVIDIA) && __CUDA_ARCH__ >= 800
struct Bf16Pairs {
  INLINE u32 fuse(u32 a, u32 b, u32 c) { return PAIRS_3("fma.rn.bf16x2", a, b, c); }
#if __CUDA_ARCH__ >= 900
  INLINE u32 add(u32 a, u32 b) { return PAIRS_2("add.rn.bf16x2", a, b); }
  INLINE u32 multiply(u32 a, u32 b) { return PAIRS_2("mul.rn.bf16x2", a, b); }
#else
  enum : u32 { ONES = 0x3F803F80, NEGATIVE_ZEROS = 0x80008000 };
  INLINE u32 add(u32 a, u32 b) { return fuse(a, ONES, b); }
  INLINE u32 multiply(u32 a, u32 b) { return fuse(a, b, NEGATIVE_ZEROS); }
#endif
  INLINE void take_others(Digest& digest, u32 a, u32 b, u32 scale) {
    digest.take(PAIRS_2("min.bf16x2", a, b));
    digest.take(PAIRS_2("max.bf16x2", a, b));
    digest.take(SINGLES_3("fma.rn.bf16", b, scale, a));
#if __CUDA_ARCH__ >= 900
    digest.take(PAIRS_2("sub.rn.bf16x2", a, b));
    digest.take(PAIRS_2("set.lt.bf16x2.bf16x2", a, b));
    digest.take(SELECT_IF_LESS("bf16", a, b, scale));
    digest.take(SINGLES_2("add.rn.bf16", a, b));
    digest.take(SINGLES_2("mul.rn.bf16", b, scale));
#endif
  }
};
#elif TARGET_CDNA >= 4 || TARGET_RDNA >= 3
struct Bf16Pairs : WidenedPairs<BFloat16> {
  typedef short Pair __attribute__((vector_size(4)));
  INLINE void take_others(Digest& digest, u32 a, u32 b, u32 scale) {
    digest.take(__builtin_amdgcn_fdot2_f32_bf16(reinterpret<Pair>(a), reinterpret<Pair>(scale), reinterpret<float>(b), false));
  }
};
#else
typedef WidenedPairs<BFloat16> Bf16Pairs;
#endif

template <class Pairs> INLINE u64 fold_pairs(u64 digest, const u32* operands) {
  const u32 a = operands[0], b = operands[1], c = operands[2];
  return fold(fold(fold(digest, Pairs::add(a, b)), Pairs::multiply(a, b)), Pairs::fuse(a, b, c));
}

// checks/half.py holds the same arithmetic in Python.
INLINE u64 half_digest(Work work) {
  const u32* operands = (const u32*)work.inputs + 6 * (threadIdx.x % LANES);
  return fold_pairs<Bf16Pairs>(fold_pairs<Fp16Pairs>(0, operands), operands + 3);
}
UNIT_KERNEL(unit_half, half_digest)

struct PairOperands {
  u32 a, b, scale;
};

// With so few exponents, random bits reach every band. One round in four has more of the lowest.
template <int FRACTION_BITS> INLINE PairOperands random_pairs(Random& random, u32 round) {
  const u32 both = 0x10001, high_exponent = (0x8000 - (4 << FRACTION_BITS)) * both;
  const u32 a = random.next() & ~((round & 3) == 3 ? high_exponent : 0);
  const u32 b = (a & high_exponent) | (random.next() & ~high_exponent);
  return {a, b, (random.next() & ~high_exponent) + (0x4000 - (3 << FRACTION_BITS)) * both};  // a scale of 1/4 to 4
}

template <class Pairs, class Recipes> INLINE PairOperands picked_pairs(Random& random, Picks picks) {
  const u32 a = Recipes::draw(random, picks.next()), scale = Recipes::draw(random, picks.next(), a);
  return {a, Recipes::draw(random, picks.next(), thread_pair() ? Pairs::multiply(a, scale) : a), scale};
}

template <class Pairs> INLINE void take_pairs(Digest& digest, PairOperands operands, u32 round) {
  const u32 a = operands.a, b = operands.b, scale = operands.scale;
  digest.take(Pairs::add(a, b));
  digest.take(Pairs::multiply(a, scale));
  digest.take(Pairs::fuse(a, scale, b));
  if (is_first_turn(round)) {
    digest.take(Pairs::add(b, scale));
    digest.take(Pairs::multiply(a, b));
    digest.take(Pairs::fuse(a, b, scale));
  } else {
    Pairs::take_others(digest, a, b, scale);
  }
}

INLINE u64 half_vote(Work work) {
  Random random(work.seed);
  Digest digest;
  FOR_EACH_ROUND(round, work) {
    PairOperands fp16, bf16;
    if (is_value_round(round, work)) {
      fp16 = picked_pairs<Fp16Pairs, Fp16Values>(random, picks_in(round, work));
      bf16 = picked_pairs<Bf16Pairs, Bf16Values>(random, picks_in(round, work));
    } else {
      fp16 = random_pairs<10>(random, round);
      bf16 = random_pairs<7>(random, round);
    }
    take_pairs<Fp16Pairs>(digest, fp16, round);
    take_pairs<Bf16Pairs>(digest, bf16, round);
  }
  return digest.value();
}
VOTE_KERNEL(unit_half_vote, half_vote)
