// checks/integer.py holds the same arithmetic in Python.
INLINE u64 integer_digest(Work work) {
  const u64* words = (const u64*)work.inputs;
  u64 digest = words[threadIdx.x % LANES];
  for (u32 round = 0; round < (u32)work.repeats; round++) {
    u32 a = (u32)digest, b = (u32)(digest >> 32), shift = b & 31;
    u32 products = a * b + __umulhi(a, b);
    u32 shifted = (a << shift) ^ (b >> shift) ^ (u32)((int)a >> shift);
    u32 logic = ((a & b) | (~a & products)) - (a < b ? a : b) + __popc(a);
    u32 quotient = a / ((b >> 16) | 1);
    digest = fold(digest, ((u64)(products ^ quotient) << 32) | (shifted + logic));
  }
  return digest;
}
UNIT_KERNEL(unit_integer, integer_digest)

// The instructions that C++ has no operator for.
INLINE void take_bit_operations(Digest& digest, u32 a, u32 b, u32 c, u32 round) {
#if defined(TARGET_NVIDIA)
  digest.take(PTX(r, "prmt.b32 %0, %1, %2, %3;", "r"(a), "r"(b), "r"(c)));
#if __CUDA_ARCH__ >= 610
  digest.take(PTX(r, "dp4a.s32.s32 %0, %1, %2, %3;", "r"(a), "r"(b), "r"(c)));
#endif
  if (is_first_turn(round)) {
    digest.take(PTX(r, "brev.b32 %0, %1;", "r"(a)));
    digest.take(PTX(r, "clz.b32 %0, %1;", "r"(b >> (c & 31))));
    digest.take(PTX(r, "bfind.s32 %0, %1;", "r"(a)));
    digest.take(PTX(r, "shf.r.wrap.b32 %0, %1, %2, %3;", "r"(a), "r"(b), "r"(c)));
    digest.take(PTX(r, "sad.u32 %0, %1, %2, %3;", "r"(a), "r"(b), "r"(c)));
  } else {
    digest.take(PTX(r, "bfe.s32 %0, %1, %2, %3;", "r"(a), "r"(c & 7), "r"((c >> 28) + 17)));
    digest.take(PTX(r, "bfi.b32 %0, %1, %2, %3, %4;", "r"(a), "r"(b), "r"(c & 7), "r"((c >> 28) + 17)));
    digest.take(PTX(r, "lop3.b32 %0, %1, %2, %3, 0xE8;", "r"(a), "r"(b), "r"(c)));
  }
#elif defined(TARGET_AMD)
  digest.take(__builtin_amdgcn_perm(a, b, c & 0x07070707));
#if TARGET_CDNA || TARGET_RDNA >= 3
  digest.take(__builtin_amdgcn_udot4(a, b, c, false));
#endif
  if (is_first_turn(round)) {
    digest.take(__builtin_bitreverse32(a));
    digest.take(__builtin_clz((b >> (c & 31)) | 1));
    digest.take(__builtin_amdgcn_alignbit(a, b, c));
  } else {
    digest.take(__builtin_amdgcn_ubfe(a, c & 7, (c >> 28) + 8));
    digest.take(__builtin_amdgcn_sad_u8(a, b, c));
    digest.take((a & 0xFFFFFF) * (b & 0xFFFFFF));
  }
#else
  digest.take(__builtin_bswap32(a));
  digest.take(is_first_turn(round) ? __builtin_clz((b >> (c & 31)) | 1) : __builtin_ctz(a | 0x80000000));
#endif
}

// C++ leaves out a division by 0, and that of the least number by -1.
template <class Whole> INLINE Whole divisor(Whole dividend, Whole value) {
  const bool overflows = value == (Whole)-1 && dividend == (Whole)(1ull << (8 * sizeof(Whole) - 1));
  return opaque(value == 0 || overflows ? (Whole)1 : value);
}
template <class Whole> INLINE Whole quotient_of(Whole a, Whole b) { return a / divisor(a, b); }
template <class Whole> INLINE Whole remainder_of(Whole a, Whole b) { return a % divisor(a, b); }

// Each division has a divisor of its own, or the compiler would derive the remainder from the quotient.
// A random divisor is shortened, or nearly every quotient would be 0 or 1.
INLINE void take_divisions(Digest& digest, u64 a, u64 b, u32 c, u32 round, bool is_random) {
  const u32 narrow = is_random ? 16 | (c & 15) : 0, wide = is_random ? (c >> 4) & 7 : 0;
  const u32 long_narrow = is_random ? narrow + 24 : 0;
  if (is_first_turn(round)) {
    digest.take(quotient_of<u32>(a, (u32)b >> narrow));
    digest.take(remainder_of<int>(a, (int)c >> wide));
  } else {
    digest.take(quotient_of<int>(a, (int)c >> narrow));
    digest.take(remainder_of<u32>(a, (u32)b >> wide));
  }
  // These take a hundred instructions each, so each has a quarter of the rounds. It still meets every length of operand.
  switch ((round >> 2) & 3) {
    case 0: return digest.take(quotient_of<u64>(a, b >> long_narrow));
    case 1: return digest.take(remainder_of<u64>(a, b >> (4 * wide)));
    case 2: return digest.take(quotient_of<i64>(a, (i64)b >> long_narrow));
    default: return digest.take(remainder_of<i64>(a, (i64)b >> (4 * wide)));
  }
}

INLINE u64 integer_vote(Work work) {
  Random random(work.seed);
  Digest digest;
  FOR_EACH_ROUND(round, work) {
    u32 a, b, c, choice;
    u64 long_a, long_b;
    if (is_value_round(round, work)) {
      Picks picks = picks_in(round, work);
      a = Int32Values::draw(random, picks.next());
      b = Int32Values::draw(random, picks.next(), a);
      c = Int32Values::draw(random, picks.next(), thread_pair() ? b : a);
      long_a = Int64Values::draw(random, picks.next());
      long_b = Int64Values::draw(random, picks.next(), long_a);
      choice = Int32Values::draw(random, picks.next(), thread_pair() ? (u32)long_a : a);
    } else {
      // One round in four has operands of any length, down to a single bit.
      choice = random.next();
      const u32 shorter = (round & 3) == 3 ? choice >> 27 : 0;
      a = (int)random.next() >> shorter, b = (int)random.next() >> shorter, c = (int)random.next() >> shorter;
      long_a = opaque((u64)((i64)(((u64)b << 32) | a) >> shorter));
      long_b = opaque((u64)((i64)(((u64)c << 32) | choice) >> (2 * shorter)));
    }
    const u32 shift = choice & 31;

    digest.take(a + b);
    digest.take(a * b);
    digest.take(b * c + a);
    digest.take(__umulhi(a, c));
    digest.take(__popc(a));
    if (is_first_turn(round)) {
      digest.take(a - c);
      digest.take((a << 5) + c);
      digest.take((u64)b * opaque(c));
      digest.take(a & b);
      digest.take(a | c);
      digest.take(b ^ c);
      digest.take(a << shift);
      digest.take(b >> shift);
      digest.take(a < b ? a : b);
      digest.take((int)(a + c) > (int)b ? a + c : b);
      digest.take((int)a < 0 ? 0 - a : a);
      digest.take((int)a < (int)c ? b : choice);
    } else {
      digest.take((int)(((i64)(int)a * (int)b) >> 32));
      digest.take((int)c >> shift);
      digest.take(a > c ? a : c);
      digest.take((int)b < (int)c ? b : c);
      digest.take(((a & 7) == (b & 7)) != (b > c) ? a : choice);
      digest.take(long_a + long_b);
      digest.take(long_a * long_b);
      digest.take(long_a << (choice & 63));
      digest.take(long_b >> shift);
      digest.take((i64)long_a < (i64)long_b ? long_a : long_b);
    }
    take_bit_operations(digest, a, b, choice, round);
    take_divisions(digest, long_a, long_b, choice, round, !is_value_round(round, work));
  }
  return digest.value();
}
VOTE_KERNEL(unit_integer_vote, integer_vote)
