// Conversions between floats of every width, and to and from integers.

struct ConvertOperands {
  double wide;
  float single;
  int whole;
};

// checks/convert.py holds the same conversions in Python.
INLINE u64 convert_digest(Work work) {
  const ConvertOperands operands = ((const ConvertOperands*)work.inputs)[threadIdx.x % LANES];
  const u32 half = Float16::narrow(operands.single);
  u64 digest = fold(0, half);
  digest = fold(digest, reinterpret<u32>(Float16::widen(half)));
  digest = fold(digest, BFloat16::narrow(operands.single));
  digest = fold(digest, reinterpret<u64>((double)operands.single));
  digest = fold(digest, reinterpret<u32>((float)operands.wide));
  digest = fold(digest, (u32)(int)operands.single);
  return fold(digest, reinterpret<u32>((float)operands.whole));
}
UNIT_KERNEL(unit_convert, convert_digest)

#ifdef TARGET_NVIDIA
#define CONVERT(to, opcode, from, operand) digest.take(PTX(to, opcode " %0, %1;", #from(operand)))
#define CONVERT_TWO(to, opcode, high, low) digest.take(PTX(to, opcode " %0, %1, %2;", "f"(high), "f"(low)))

INLINE int truncated(float single) { return PTX(r, "cvt.rzi.s32.f32 %0, %1;", "f"(single)); }

INLINE void take_to_integers(Digest& digest, float single, double wide) {
  CONVERT(r, "cvt.rni.s32.f32", f, single);
  CONVERT(r, "cvt.rzi.u32.f32", f, single);
  CONVERT(l, "cvt.rzi.s64.f32", f, single);
  CONVERT(r, "cvt.rzi.s32.f64", d, wide);
  CONVERT(l, "cvt.rzi.s64.f64", d, wide);
  CONVERT(f, "cvt.rni.f32.f32", f, single);
  CONVERT(f, "cvt.rmi.f32.f32", f, single);
  CONVERT(f, "cvt.rzi.f32.f32", f, single);
  CONVERT(d, "cvt.rpi.f64.f64", d, wide);
}

INLINE void take_packed(Digest& digest, float a, float b, u32 bits) {
  CONVERT(f, "cvt.sat.f32.f32", f, b);
#if __CUDA_ARCH__ >= 750
  digest.take(PTX(r, "cvt.pack.sat.s8.s32.b32 %0, %1, %2, %3;", "r"((int)bits >> 23), "r"(bits & 255), "r"(bits)));
#endif
#if __CUDA_ARCH__ >= 800
  CONVERT_TWO(r, "cvt.rn.f16x2.f32", a, b);
  CONVERT_TWO(r, "cvt.rn.bf16x2.f32", a, b);
  CONVERT(r, "cvt.rna.tf32.f32", f, a);
#endif
#if __CUDA_ARCH__ >= 900 || (__CUDA_ARCH__ >= 890 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201)
  CONVERT_TWO(h, "cvt.rn.satfinite.e4m3x2.f32", a, b);
  CONVERT_TWO(h, "cvt.rn.satfinite.e5m2x2.f32", a, b);
  CONVERT(r, "cvt.rn.f16x2.e4m3x2", h, (unsigned short)bits);
  CONVERT(r, "cvt.rn.f16x2.e5m2x2", h, (unsigned short)bits);
#endif
#if __CUDA_ARCH__ >= 900
  CONVERT(f, "cvt.f32.bf16", h, (unsigned short)bits);
#endif
}

#else

// C++ does not say what a float that is out of range converts to, so each is clamped first.
INLINE int truncated(float single) { return (int)__builtin_fminf(__builtin_fmaxf(single, -0x1p31f), 0x1p30f); }

INLINE void take_to_integers(Digest& digest, float single, double wide) {
  digest.take((u32)__builtin_fminf(__builtin_fabsf(single), 0x1p31f));
  digest.take((int)__builtin_fmin(__builtin_fmax(wide, -0x1p31), 0x1p30));
  digest.take((i64)__builtin_fmin(__builtin_fmax(wide, -0x1p63), 0x1p62));
  digest.take(__builtin_rintf(single));
  digest.take(__builtin_floorf(single));
  digest.take(__builtin_truncf(single));
  digest.take(__builtin_ceil(wide));
}

INLINE void take_packed(Digest& digest, float a, float b, u32 bits) {
#ifdef TARGET_AMD
  digest.take(__builtin_amdgcn_cvt_pkrtz(a, b));
#endif
#if TARGET_CDNA >= 3 || TARGET_RDNA >= 4
  digest.take(__builtin_amdgcn_cvt_pk_fp8_f32(a, b, bits, false));
  digest.take(__builtin_amdgcn_cvt_pk_bf8_f32(a, b, bits, true));
  digest.take(__builtin_amdgcn_cvt_f32_fp8(bits, 0));
  digest.take(__builtin_amdgcn_cvt_f32_bf8(bits, 1));
#endif
}

#endif

// The conversions that widen take the same bits, so each narrow type has one of a lane's four passes.
INLINE u32 picked_narrow_floats(Random& random, u32 pick, u32 round) {
  if (thread_pair()) return is_first_turn(round) ? E4m3Values::draw(random, pick) : E5m2Values::draw(random, pick);
  return is_first_turn(round) ? Fp16Values::draw(random, pick) : Bf16Values::draw(random, pick);
}

INLINE u64 convert_vote(Work work) {
  Random random(work.seed);
  Digest digest;
  FOR_EACH_ROUND(round, work) {
    float single, ordinary;
    double wide;
    u32 bits;
    int whole;
    i64 long_whole;
    if (is_value_round(round, work)) {
      Picks picks = picks_in(round, work);
      single = Floats<float>::picked(random, picks);
      ordinary = Floats<float>::picked(random, picks, single);
      wide = Floats<double>::picked(random, picks);
      bits = picked_narrow_floats(random, picks.next(), round);
      whole = Int32Values::draw(random, picks.next());
      long_whole = Int64Values::draw(random, picks.next());
    } else {
      single = Floats<float>::banded(random, round);
      ordinary = Floats<float>::ordinary(random);
      // In one round of four, a double is of about FP32's range, so that it narrows to every band of that.
      wide = (round & 3) == 2 ? Floats<double>::within(random, Floats<double>::BIAS - 160 + 8 * (round & 4), 256)
                              : Floats<double>::banded(random, round);
      bits = random.next();
      whole = (int)bits >> (round & 1 ? reinterpret<u32>(ordinary) & 31 : 0);
      long_whole = opaque((i64)whole * reinterpret<int>(single));
    }

    digest.take(Float16::narrow(single));
    digest.take(Float16::widen(bits));
    digest.take((float)wide);
    digest.take((float)whole);
    digest.take(truncated(single));
    const bool swaps = (round & 16) && !is_value_round(round, work);
    take_packed(digest, swaps ? ordinary : single, swaps ? single : ordinary, bits);
    if (is_first_turn(round)) {
      digest.take(Float16::narrow(ordinary));
      digest.take(BFloat16::narrow(single));
      digest.take((double)single);
      digest.take((float)(u32)whole);
      digest.take((double)whole);
      digest.take((float)long_whole);
      digest.take((double)(u64)long_whole);
    } else {
      take_to_integers(digest, single, wide);
    }
  }
  return digest.value();
}
VOTE_KERNEL(unit_convert_vote, convert_vote)
