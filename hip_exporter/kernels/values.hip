// The values that jobs are full of, and that random bits never make: zeros, ones, powers of two, short mantissas,
// ties, long carries, and operands that are related to each other. Each data type has a table of recipes for them.

// A pick chooses a recipe with its low six bits, and the opposite sign with the next.
#define VALUE_PICKS 128

// Each element is `((noise & keep) + (other & related) + add) << (some noise & shifts)`.
template <class Word> struct alignas(16) Recipe {
  Word keep, related, add, shifts;
};

// A word holds as many elements of this width as fit, and all follow one recipe.
template <class Table, class WordType, int WIDTH> struct Values {
  typedef WordType Word;
  static constexpr Word ELEMENT = ~(Word)0 >> (8 * sizeof(Word) - WIDTH), EACH = ~(Word)0 / ELEMENT;
  static constexpr Word TOP = (Word)1 << (WIDTH - 1), TOPS = TOP * EACH;

  INLINE constexpr Recipe<Word> recipe(Word keep, Word related, Word add, Word shifts = 0) {
    return {(keep & ELEMENT) * EACH, (related & ELEMENT) * EACH, (add & ELEMENT) * EACH, shifts};
  }
  INLINE constexpr Recipe<Word> exactly(Word bits) { return recipe(0, 0, bits); }
  INLINE constexpr Recipe<Word> other_plus(Word add) { return recipe(0, ELEMENT, add); }
  INLINE constexpr Recipe<Word> other_but_for(Word bits) { return recipe(bits, ~bits, 0); }

  INLINE Word make(u32 pick, Word noise, Word other) {
    const Recipe<Word> chosen = Table::at(pick);
    const Word base = (noise & chosen.keep) | (other & chosen.related);
    // No carry leaves its element.
    const Word sum = ((base & ~TOPS) + (chosen.add & ~TOPS)) ^ ((base ^ chosen.add) & TOPS);
    return (sum << (((u32)noise >> 26) & (u32)chosen.shifts)) ^ (pick & (VALUE_PICKS / 2) ? Table::OPPOSITE : 0);
  }

  INLINE Word noise(Random& random) { return sizeof(Word) == 8 ? (Word)random.next64() : random.next(); }

  // One pick in five gives a value that is related to `other`.
  INLINE Word draw(Random& random, u32 pick, Word other) { return make(pick, noise(random), other); }
  INLINE Word draw(Random& random, u32 pick) { return draw(random, pick, Table::plain(noise(random))); }
};

template <class Word, int WIDTH, int EXPONENT_BITS, int BIAS = (1 << (EXPONENT_BITS - 1)) - 1>
struct FloatValues : Values<FloatValues<Word, WIDTH, EXPONENT_BITS, BIAS>, Word, WIDTH> {
  typedef Values<FloatValues, Word, WIDTH> Base;
  using Base::exactly;
  using Base::other_but_for;
  using Base::other_plus;
  using Base::recipe;
  static constexpr int PLACES = WIDTH - 1 - EXPONENT_BITS;
  static constexpr Word BINADE = (Word)1 << PLACES, FRACTION = BINADE - 1, INFINITE = Base::TOP - BINADE;
  static constexpr Word OPPOSITE = Base::TOPS;

  INLINE constexpr Word power(int exponent) { return (BIAS + exponent) * BINADE; }
  // The first or last `count` places of the fraction, and the one place after the first.
  INLINE constexpr Word first(int count) { return FRACTION & ~(FRACTION >> count); }
  INLINE constexpr Word last(int count) { return FRACTION & (((Word)1 << count) - 1); }
  INLINE constexpr Word after(int count) { return (BINADE / 2) >> count; }
  // From 1/16 to 16, with these places of the fraction random and those set.
  INLINE constexpr Recipe<Word> near_one(Word random, Word set = 0) { return recipe(7 * BINADE | random, 0, power(-4) + set); }
  INLINE constexpr Recipe<Word> whole(int bits) { return recipe(first(bits - 1), 0, power(bits - 1)); }
  INLINE constexpr Recipe<Word> tie(int places) { return near_one(first(places), after(places)); }

  INLINE Word plain(Word noise) { return (noise & near_one(FRACTION).keep) + near_one(FRACTION).add; }

  INLINE Recipe<Word> at(u32 pick) {
    // BF16 has 7 places, FP16 and TF32 have 10, the two FP8 types 3 and 2, and FP32 has 23.
    static constexpr Recipe<Word> RECIPES[] = {
        exactly(0), exactly(0), exactly(0), exactly(0), exactly(0), exactly(0), exactly(0),
        exactly(power(0)), exactly(power(0)), exactly(power(0)), exactly(power(0)), exactly(power(0)),
        // 1/4, 1/2, 2, 4, 1.5, 2.5, 3, and the neighbours of 1
        exactly(power(-2)), exactly(power(-1)), exactly(power(1)), exactly(power(2)),
        exactly(power(0) + after(0)), exactly(power(1) + after(1)), exactly(power(1) + after(0)),
        exactly(power(0) - 1), exactly(power(0) + 1),
        // The ends of the subnormal and the normal numbers, infinity, and a NaN
        exactly(1), exactly(FRACTION), exactly(BINADE), exactly(INFINITE - 1), exactly(INFINITE), exactly(INFINITE + after(0)),
        // Powers of two, and whole numbers
        near_one(0), recipe(31 * BINADE & INFINITE, 0, power(0)), recipe(INFINITE, 0, 0), whole(3), whole(4), whole(8),
        // What came from a narrower type
        near_one(first(3)), near_one(first(7)), near_one(first(10)), near_one(first(23)), near_one(first(PLACES / 2 + 1)),
        // Halfway between two values of a narrower type, or two whole numbers
        tie(2), tie(3), tie(7), tie(10), tie(23), tie(PLACES - 1), recipe(first(3), 0, power(3) + after(3)),
        // Long carries
        near_one(0, FRACTION), near_one(last(2), FRACTION - last(2)), near_one(0, first(8)), near_one(0, first(11)),
        // With the opposite sign, these cancel the other operand, or nearly
        other_plus(0), other_plus(0), other_plus(0), other_plus(0), other_plus(0), other_plus(1), other_plus(~(Word)0),
        other_but_for(last(2)), other_but_for(last(PLACES / 2)),
        // Twice and half the other, and half of its last place, which makes their sum a tie
        other_plus(BINADE), other_plus(0 - BINADE), recipe(0, INFINITE, 0 - (PLACES + 1) * BINADE),
        near_one(FRACTION), near_one(FRACTION), near_one(FRACTION),
    };
    static_assert(sizeof RECIPES / sizeof RECIPES[0] == VALUE_PICKS / 2, "a pick must reach each recipe");
    return RECIPES[pick % (VALUE_PICKS / 2)];
  }
};

// The opposite of an integer is its complement, so 0 gives -1, and the greatest gives the least.
template <class Word, int WIDTH> struct WholeValues : Values<WholeValues<Word, WIDTH>, Word, WIDTH> {
  typedef Values<WholeValues, Word, WIDTH> Base;
  using Base::exactly;
  using Base::other_but_for;
  using Base::other_plus;
  using Base::recipe;
  static constexpr Word OPPOSITE = ~(Word)0, HALF = Base::ELEMENT >> (WIDTH / 2), ANY_SHIFT = WIDTH - 1;

  INLINE Word plain(Word noise) { return noise; }

  INLINE Recipe<Word> at(u32 pick) {
    static constexpr Recipe<Word> RECIPES[] = {
        exactly(0), exactly(0), exactly(0), exactly(0), exactly(1), exactly(1), exactly(1), exactly(2), exactly(3),
        exactly(255), exactly(HALF), exactly(HALF + 1), exactly(Base::TOP - 1), exactly(Base::ELEMENT / 3),
        // Powers of two, and runs of ones, through which a carry goes far
        recipe(0, 0, 1, ANY_SHIFT), recipe(0, 0, 1, ANY_SHIFT), recipe(0, 0, OPPOSITE, ANY_SHIFT), recipe(~HALF, 0, HALF),
        // Counts, indices and aligned addresses
        recipe(15, 0, 0), recipe(255, 0, 0), recipe(HALF, 0, 0), recipe(~HALF, 0, 0),
        // Halfway between two FP32 values, and between two BF16 values
        recipe(0xFFFFFE, 0, 0x1000001), recipe(~(Word)0xFFFF, 0, 0x8000),
        // The complement of one less than the other is its negative.
        other_plus(0), other_plus(0), other_plus(0), other_plus(1), other_plus(OPPOSITE), other_but_for(15), other_but_for(~HALF),
        recipe(OPPOSITE, 0, 0),
    };
    static_assert(sizeof RECIPES / sizeof RECIPES[0] == VALUE_PICKS / 4, "a pick must reach each recipe");
    return RECIPES[pick % (VALUE_PICKS / 4)];
  }
};

typedef FloatValues<u64, 64, 11> Fp64Values;
typedef FloatValues<u32, 32, 8> Fp32Values;
typedef FloatValues<u32, 16, 5> Fp16Values;
typedef FloatValues<u32, 16, 8> Bf16Values;
// CDNA 3 has the FNUZ forms of FP8, whose bias is one more.
#if TARGET_CDNA == 3
typedef FloatValues<u32, 8, 4, 8> E4m3Values;
typedef FloatValues<u32, 8, 5, 16> E5m2Values;
#else
typedef FloatValues<u32, 8, 4> E4m3Values;
typedef FloatValues<u32, 8, 5> E5m2Values;
#endif
typedef FloatValues<u32, 4, 2> Fp4Values;
typedef WholeValues<u64, 64> Int64Values;
typedef WholeValues<u32, 32> Int32Values;
typedef WholeValues<u32, 8> Int8Values;

// Deals the picks for one operation's operands. As `place` goes through a pass of VALUE_PICKS, each operand gets
// every pick once, so no value is left to chance. The seed and the pass decide which values meet.
struct Picks {
  u32 key, place;

  __device__ __forceinline__ Picks(u64 seed, u32 pass, u32 place) : key((u32)(seed >> 16) + pass * 0x85EBCA6Bu), place(place) {}

  __device__ __forceinline__ u32 next() {
    key = absorb(key, key >> 7) + 1;
    // Each step is a bijection of the low seven bits.
    const u32 mixed = (place * ((key >> 25) | 1) + (key >> 18)) % VALUE_PICKS;
    return ((mixed ^ (mixed >> 3)) * ((key >> 11) | 1)) % VALUE_PICKS;
  }
};

// How many rounds of these values follow a vote's random rounds. A quick vote has `enough` to deal every pick. A long
// one adds few, since it is the random rounds that find a defect which strikes seldom.
INLINE u32 value_rounds(u32 random_rounds, u32 enough) {
  const u32 most = (random_rounds + 2) / 3, wanted = enough + random_rounds / 1024 * 32;
  return wanted < most ? wanted : most;
}
