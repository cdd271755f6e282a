// FP32 and FP64 arithmetic on operands of every magnitude.

// Each operation is `OVERLOADED(name, its FP32 form, its FP64 form)`, on operands a and b.
#define OVERLOADED(name, in_fp32, in_fp64)                \
  INLINE float name(float a, float b = 0) { return in_fp32; } \
  INLINE double name(double a, double b = 0) { return in_fp64; }
#ifdef TARGET_NVIDIA
OVERLOADED(least, fminf(a, b), fmin(a, b))
OVERLOADED(greatest, fmaxf(a, b), fmax(a, b))
OVERLOADED(magnitude, fabsf(a), fabs(a))
OVERLOADED(root, __fsqrt_rn(a), __dsqrt_rn(a))
#else
OVERLOADED(least, __builtin_fminf(a, b), __builtin_fmin(a, b))
OVERLOADED(greatest, __builtin_fmaxf(a, b), __builtin_fmax(a, b))
OVERLOADED(magnitude, __builtin_fabsf(a), __builtin_fabs(a))
OVERLOADED(root, __builtin_sqrtf(a), __builtin_sqrt(a))
#endif

// The forms that only one vendor has. `b` is of about a's size, and `scale` is ordinary.
INLINE void take_vendor_forms(Digest& digest, float a, float b, float scale) {
#if defined(TARGET_NVIDIA)
  digest.take(PTX(f, "add.rz.f32 %0, %1, %2;", "f"(a), "f"(b)));
  digest.take(PTX(f, "mul.rp.f32 %0, %1, %2;", "f"(b), "f"(scale)));
  digest.take(PTX(f, "fma.rm.f32 %0, %1, %2, %3;", "f"(b), "f"(scale), "f"(a)));
  digest.take(PTX(f, "add.rn.ftz.f32 %0, %1, %2;", "f"(a), "f"(b)));
  digest.take(PTX(f, "mul.rn.ftz.f32 %0, %1, %2;", "f"(b), "f"(scale)));
  digest.take(PTX(f, "fma.rn.ftz.f32 %0, %1, %2, %3;", "f"(b), "f"(scale), "f"(a)));
  digest.take(PTX(f, "set.ge.f32.f32 %0, %1, %2;", "f"(a), "f"(b)));
#elif defined(TARGET_AMD)
  // From gfx90a on, CDNA does these two at a time.
  typedef float Pair __attribute__((vector_size(8)));
  const Pair left = {a, b}, right = {b, a}, scales = {scale, -scale};
  digest.take(left - right);
  digest.take(right * scales);
  digest.take(__builtin_elementwise_fma(left, scales, right));
  digest.take(__builtin_amdgcn_fmed3f(a, b, scale));
  digest.take(__builtin_amdgcn_ldexpf(a, reinterpret<int>(b) % 32));
#endif
}

INLINE void take_vendor_forms(Digest& digest, double a, double b, double scale) {
#if defined(TARGET_NVIDIA)
  digest.take(PTX(d, "add.rz.f64 %0, %1, %2;", "d"(a), "d"(b)));
  digest.take(PTX(d, "fma.rm.f64 %0, %1, %2, %3;", "d"(b), "d"(scale), "d"(a)));
#elif defined(TARGET_AMD)
  digest.take(__builtin_amdgcn_ldexp(a, (int)reinterpret<u64>(b) % 32));
#endif
}

template <class Float> INLINE u64 float_vote(Work work) {
  Random random(work.seed);
  Digest digest;
  FOR_EACH_ROUND(round, work) {
    Float a, b, scale;
    if (is_value_round(round, work)) {
      Picks picks = picks_in(round, work);
      a = Floats<Float>::picked(random, picks);
      scale = Floats<Float>::picked(random, picks, a);
      // What is related to the product cancels in an FMA.
      b = Floats<Float>::picked(random, picks, thread_pair() ? a * scale : a);
    } else {
      a = Floats<Float>::banded(random, round);
      b = Floats<Float>::near(random, a);
      scale = Floats<Float>::ordinary(random);
    }
    digest.take(a + b);
    digest.take(a * scale);
    digest.take(fused(a, scale, b));
    // At the ends of the range a division and a root take a slow path, so each has ordinary operands in one turn.
    if (is_first_turn(round)) {
      digest.take(a / scale);
      digest.take(root(magnitude(scale)));
      digest.take(a - b);
      digest.take(a * b);
      digest.take(fused(a, b, scale));
      digest.take(least(a, b));
      digest.take(a < b ? scale : a);
      digest.take(1 / b);
    } else {
      digest.take(Floats<Float>::near(random, scale) / scale);
      digest.take(root(is_value_round(round, work) ? a : magnitude(a)));
      digest.take(scale + b);
      digest.take(fused(scale, b, -a));
      digest.take(greatest(a, b));
      digest.take(magnitude(a) >= magnitude(b) ? b : scale);
      take_vendor_forms(digest, a, b, scale);
    }
  }
  return digest.value();
}
VOTE_KERNEL(unit_fp32_vote, float_vote<float>)
VOTE_KERNEL(unit_fp64_vote, float_vote<double>)
