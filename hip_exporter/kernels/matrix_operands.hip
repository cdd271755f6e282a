// Random matrix operands, made on the device in each data type and each band of magnitude, and the digest of sums.

// One lane's share of a matrix, as the instructions take it.
template <class T, int N> struct Fragment {
  T values[N];
  __device__ __forceinline__ T& operator[](int i) { return values[i]; }
};

template <class Sums> using SumWords = Fragment<u32, sizeof(Sums) / 4>;

template <class Sums> INLINE u32 absorb_sums(u32 digest, Sums sums) {
  SumWords<Sums> words = reinterpret<SumWords<Sums>>(sums);
#pragma unroll
  for (u32 i = 0; i < sizeof(Sums) / 4; i++) digest = absorb(digest, words[i]);
  return digest;
}

// Cheaper than Random, since making operands is most of a matrix check's work.
struct OperandStream {
  u32 state;

  __device__ __forceinline__ OperandStream(u64 seed, u32 number) : state(Random(seed, number).next()) {}

  __device__ __forceinline__ u32 next() {
    state = state * 0xAC564B05u + 0x9E3779B9u;
    return state ^ (state >> 15);
  }
};

// A random word becomes `(word & keep) + add`. The low word of a 64-bit element becomes `(word & ~low_drop) + low_add`.
// These have constructors because NVRTC can leave undefined a member that a braced list omits.
struct alignas(8) MatrixBand {
  u32 keep, add, low_drop, low_add;

  MatrixBand() = default;
  __device__ __forceinline__ MatrixBand(u32 keep, u32 add, u32 low_drop = 0, u32 low_add = 0)
      : keep(keep), add(add), low_drop(low_drop), low_add(low_add) {}
};

struct MatrixBands {
  MatrixBand a, b, c;
  u32 a_gaps, b_gaps;  // a bit for each lane whose share is all zeros

  MatrixBands() = default;
  __device__ __forceinline__ MatrixBands(MatrixBand a, MatrixBand b, MatrixBand c, u32 a_gaps = 0, u32 b_gaps = 0)
      : a(a), b(b), c(c), a_gaps(a_gaps), b_gaps(b_gaps) {}
};

INLINE int matrix_least(int a, int b) { return a < b ? a : b; }
INLINE int matrix_greatest(int a, int b) { return a > b ? a : b; }
INLINE int matrix_clamp(int value, int least, int greatest) { return matrix_least(matrix_greatest(value, least), greatest); }

// Maps the low 16 bits of `fraction` onto the range, ends included.
INLINE int matrix_between(int least, int greatest, u32 fraction) {
  return least + (int)(((fraction & 0xFFFF) * (u32)(greatest - least + 1)) >> 16);
}

template <class Factors> struct SumValues { typedef Fp32Values Type; };
template <> struct SumValues<Fp64Values> { typedef Fp64Values Type; };
template <> struct SumValues<Int8Values> { typedef Int32Values Type; };

// Each round takes the next of these. A, B and C are sized together, so that no term swamps the others.
enum BandKind { ORDINARY, ANY_PRODUCT, TINY_PRODUCT, HUGE_PRODUCT, SUBNORMAL_OPERAND, ANY_SUM, EXTREME_SUM, ANY_BITS, BAND_KINDS };

template <int WIDTH, int EXPONENT_BITS, class ValuesType> struct FloatFormat {
  typedef ValuesType Recipes;
  typedef FloatFormat<WIDTH == 64 ? 64 : 32, WIDTH == 64 ? 11 : 8, typename SumValues<ValuesType>::Type> SumFormat;
  static constexpr int WORDS = WIDTH == 64 ? 2 : 1;
  static constexpr int FRACTION_BITS = WIDTH / WORDS - 1 - EXPONENT_BITS;
  static constexpr int BIAS = (1 << (EXPONENT_BITS - 1)) - 1;
  // E4M3 has no infinity, and uses its top exponent for numbers.
  static constexpr int TOP_FIELD = (1 << EXPONENT_BITS) - (EXPONENT_BITS == 4 ? 1 : 2);
  static constexpr int LEAST = -BIAS, GREATEST = TOP_FIELD - BIAS;
  static constexpr u32 EACH_ELEMENT = WIDTH == 8 ? 0x01010101 : WIDTH == 16 ? 0x00010001 : 1;

  // Elements of either sign, in 2^spread binades around `exponent`. The least exponent gives subnormals.
  INLINE MatrixBand band(int exponent, u32 spread, u32 choice) {
    const int binades = 1 << spread;
    const int field = matrix_clamp(exponent + BIAS - binades / 2, 0, TOP_FIELD + 1 - binades);
    u32 keep = (1u << (FRACTION_BITS + EXPONENT_BITS)) | (((u32)binades << FRACTION_BITS) - 1);
    u32 add = (u32)field << FRACTION_BITS;
    if (WIDTH == 8) {
      // At the ends of the range, one fraction bit is fixed, or nearly every sum would hold a NaN.
      const u32 fixed = 1u << (choice & 1);
      if (EXPONENT_BITS == 4 && field + binades > TOP_FIELD) keep &= ~fixed;
#if TARGET_CDNA == 3
      if (field == 0) keep &= ~fixed, add |= fixed;
#endif
    }
    return MatrixBand{keep * EACH_ELEMENT, add * EACH_ELEMENT};
  }

  // Magnitudes from 0.5 to 2, so that no term of a long sum is lost beside the others.
  INLINE MatrixBand ordinary() { return band(0, 1, 0); }

  // `sweep` moves evenly over its range from one round of a kind to the next, and `choice` is random.
  INLINE MatrixBands bands(u32 kind, u32 sweep, u32 choice) {
    if (kind == ANY_BITS) return MatrixBands{{~0u, 0}, {~0u, 0}, {~0u, 0}};
    const int least_sum = SumFormat::LEAST, greatest_sum = SumFormat::GREATEST, step = (sweep >> 12) & 15;
    const int least = matrix_greatest(2 * LEAST, least_sum - 12), greatest = matrix_least(2 * GREATEST, greatest_sum - 2);
    // The exponent of the products, and of C.
    int sum = step - 8;
    if (kind == ANY_PRODUCT) sum = matrix_between(least, greatest, sweep);
    if (kind == TINY_PRODUCT) sum = least + step;
    if (kind == HUGE_PRODUCT) sum = greatest - step;
    if (kind == SUBNORMAL_OPERAND) sum = LEAST + matrix_between(0, GREATEST, sweep);
    if (kind == ANY_SUM) sum = matrix_between(least_sum, greatest_sum, sweep);
    if (kind == EXTREME_SUM) sum = sweep & 0x800 ? least_sum + 2 * step - 4 : greatest_sum - 2 * step + 4;

    const int product = matrix_clamp(sum, 2 * LEAST, 2 * GREATEST);
    int first = matrix_between(matrix_greatest(LEAST, product - GREATEST), matrix_least(GREATEST, product - LEAST), choice >> 16);
    if (kind == ORDINARY) first = product / 2;
    if (kind == SUBNORMAL_OPERAND) first = LEAST;
    MatrixBand one = band(first, choice & 3, choice >> 11), other = band(product - first, (choice >> 2) & 3, choice >> 12);
    // A narrow type has no product so small, and a sum this tiny comes out only beside zeros.
    if (sum < product) one = MatrixBand{0, 0};
    const MatrixBand c = SumFormat::band(sum + (int)((choice >> 4) & 15) - 9, (choice >> 8) & 3, 0);
    return choice & 0x400 ? MatrixBands{one, other, c} : MatrixBands{other, one, c};
  }
};

typedef FloatFormat<8, 4, E4m3Values> E4m3Format;
typedef FloatFormat<8, 5, E5m2Values> E5m2Format;
typedef FloatFormat<16, 5, Fp16Values> Fp16Format;
typedef FloatFormat<16, 8, Bf16Values> Bf16Format;
typedef FloatFormat<32, 8, Fp32Values> Fp32Format;  // TF32 too, which ignores the low 13 bits
typedef FloatFormat<64, 11, Fp64Values> Fp64Format;

// FP4 and FP6 have so few values that random bits reach them all, and none is infinite. Their scales give the range.
struct TinyFormat {
  typedef Fp4Values Recipes;
  static constexpr int WORDS = 1;

  INLINE MatrixBand ordinary() { return MatrixBand{~0u, 0}; }

  INLINE MatrixBands bands(u32 kind, u32 sweep, u32 choice) {
    return MatrixBands{ordinary(), ordinary(), E4m3Format::bands(kind, sweep, choice).c};
  }
};

struct Int8Format {
  typedef Int8Values Recipes;
  static constexpr int WORDS = 1;

  INLINE MatrixBand ordinary() { return MatrixBand{~0u, 0}; }

  // Numbers of one sign, in which only the low `bits` vary.
  INLINE MatrixBand narrow(u32 bits, u32 each_element, bool negative) {
    const u32 keep = ((1u << bits) - 1) * each_element;
    return MatrixBand{keep, negative ? ~keep : 0};
  }

  INLINE MatrixBands bands(u32 kind, u32 sweep, u32 choice) {
    const u32 a_bits = kind == TINY_PRODUCT ? 1 : 1 + (choice & 7), b_bits = kind == TINY_PRODUCT ? 2 : 1 + ((choice >> 3) & 7);
    const u32 c_bits = kind == TINY_PRODUCT ? 4 : (sweep >> 11) & 31;
    const MatrixBand c = narrow(c_bits, 1, choice & 0x100);
    if (kind % 2) return MatrixBands{ordinary(), ordinary(), kind == ANY_PRODUCT ? c : ordinary()};
    return MatrixBands{narrow(a_bits, 0x01010101, choice & 0x40), narrow(b_bits, 0x01010101, choice & 0x80), c};
  }
};

template <class Format> INLINE MatrixBands matrix_bands(u64 seed, u32 round) {
  const u32 number = (u32)seed + round;
  // Steps of the golden ratio leave no wide gap, however few they are.
  const u32 sweep = ((u32)(seed >> 32) + number / BAND_KINDS * 0x9E3779B9u) >> 16;
  return Format::bands(number % BAND_KINDS, sweep, Random(~seed, round).next());
}

// A tile of one word, but for the bits that stay random.
INLINE MatrixBand tile_of(u32 word, u32 keep = 0) { return MatrixBand{keep, word}; }
INLINE MatrixBand tile_of(u64 word, u64 keep = 0) { return MatrixBand{(u32)(keep >> 32), (u32)(word >> 32), ~(u32)keep, (u32)word}; }

// A tile whose elements all follow one recipe.
template <class Recipes> INLINE MatrixBand picked_band(Random& random, u32 pick, typename Recipes::Word other) {
  const typename Recipes::Word keep = Recipes::at(pick).keep;
  return tile_of(Recipes::make(pick, Recipes::noise(random) & ~keep, other), keep);
}

// Four rounds in five deal the picks. The fifth has the tiles that no recipe makes: sparse ones, padding, and equal factors.
#define MATRIX_VALUE_ROUNDS (VALUE_PICKS * 5 / 4)

template <class Format> INLINE MatrixBands matrix_value_bands(u64 seed, u32 round) {
  typedef typename Format::Recipes Factors;
  typedef typename SumValues<Factors>::Type Sums;
  Random random(seed, ~round);
  const u32 fifth = round / 5, place = 4 * fifth + round % 5;
  Picks picks(seed, round / MATRIX_VALUE_ROUNDS, place);
  const typename Factors::Word other = Factors::plain(Factors::noise(random));
  const MatrixBand a = picked_band<Factors>(random, picks.next(), other), b = picked_band<Factors>(random, picks.next(), other);
  const MatrixBand c = picked_band<Sums>(random, picks.next(), Sums::plain(Sums::noise(random)));
  if (round % 5 < 4) return MatrixBands{a, b, c};

  // A job's first product is added to zeros.
  const MatrixBand start = fifth & 4 ? tile_of(0ull) : c, dense = Format::ordinary();
  // Where a word has several elements, half of them are zeros, as in a pruned layer.
  const u32 held = Factors::EACH == 1 ? ~0u : fifth & 8 ? 0xFFFF0000 : 0x0000FFFF;
  const MatrixBand thin = {dense.keep & held, dense.add & held};
  switch (fifth % 4) {
    case 0: return MatrixBands{thin, dense, start, random.next(), 0};
    case 1: return MatrixBands{dense, thin, start, random.next() | random.next(), fifth & 8 ? ~0u : random.next()};
    case 2: return MatrixBands{a, a, start};
    default: return MatrixBands{tile_of(other), tile_of(fifth & 8 ? other ^ Factors::OPPOSITE : other), start};
  }
}

template <class Format, int COUNT> INLINE Fragment<u32, COUNT> matrix_words(OperandStream& stream, MatrixBand band) {
  Fragment<u32, COUNT> words;
#pragma unroll
  for (int i = 0; i < COUNT; i++) {
    const u32 word = stream.next();
    words[i] = i % Format::WORDS == Format::WORDS - 1 ? (word & band.keep) + band.add : (word & ~band.low_drop) + band.low_add;
  }
  return words;
}
