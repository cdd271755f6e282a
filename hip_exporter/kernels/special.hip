// The special function unit. Each vendor approximates in its own way, so only a vote can check every bit.

#if defined(TARGET_NVIDIA)
#define APPROXIMATE(opcode, x) PTX(f, opcode ".f32 %0, %1;", "f"(x))
#define SPECIAL(name, nvidia, amd, host) INLINE float name(float x) { return APPROXIMATE(nvidia, x); }
#elif defined(TARGET_AMD)
#define SPECIAL(name, nvidia, amd, host) INLINE float name(float x) { return amd; }
#else
#define SPECIAL(name, nvidia, amd, host) INLINE float name(float x) { return host; }
#endif

#define TURNS_PER_RADIAN 0.15915494f
SPECIAL(power_of_two, "ex2.approx", __builtin_exp2f(x), __builtin_exp2f(x))
SPECIAL(logarithm, "lg2.approx", __builtin_log2f(x), __builtin_log2f(x))
SPECIAL(reciprocal, "rcp.approx", __builtin_amdgcn_rcpf(x), 1 / x)
SPECIAL(square_root, "sqrt.approx", __builtin_amdgcn_sqrtf(x), __builtin_sqrtf(x))
SPECIAL(reciprocal_root, "rsqrt.approx", __builtin_amdgcn_rsqf(x), 1 / __builtin_sqrtf(x))
SPECIAL(sine, "sin.approx", __builtin_amdgcn_sinf(x * TURNS_PER_RADIAN), __builtin_sinf(x))
SPECIAL(cosine, "cos.approx", __builtin_amdgcn_cosf(x * TURNS_PER_RADIAN), __builtin_cosf(x))

INLINE float hyperbolic_tangent(float x) {
#if defined(TARGET_NVIDIA) && __CUDA_ARCH__ >= 750
  return APPROXIMATE("tanh.approx", x);
#else
  return 1 - 2 * reciprocal(power_of_two(2.88539f * x) + 1);
#endif
}

#define SPECIAL_FUNCTIONS 8
// Four times the error that the coarsest of them, NVIDIA's tanh, may have.
#define SPECIAL_TOLERANCE 0.002f

// The inputs are x and what checks/special.py computed of it. A bit is set for each function that is far off.
INLINE u64 special_digest(Work work) {
  const float* row = (const float*)work.inputs + (1 + SPECIAL_FUNCTIONS) * (threadIdx.x % LANES);
  const float x = row[0];
  const float results[SPECIAL_FUNCTIONS] = {power_of_two(x), logarithm(x), reciprocal(x), square_root(x),
                                            reciprocal_root(x), sine(x), cosine(x), hyperbolic_tangent(x)};
  u64 far_off = 0;
#pragma unroll
  for (int i = 0; i < SPECIAL_FUNCTIONS; i++) {
    const float error = results[i] - row[1 + i];
    far_off |= (u64) !(error < SPECIAL_TOLERANCE && error > -SPECIAL_TOLERANCE) << i;
  }
  return far_off;
}
UNIT_KERNEL(unit_special, special_digest)

// The forms that flush subnormals, and those of other widths.
INLINE void take_other_forms(Digest& digest, float x, float size, float exponent, double wide, u32 pair) {
#if defined(TARGET_NVIDIA)
  digest.take(APPROXIMATE("ex2.approx.ftz", exponent));
  digest.take(APPROXIMATE("lg2.approx.ftz", size));
  digest.take(APPROXIMATE("rcp.approx.ftz", x));
  digest.take(APPROXIMATE("rsqrt.approx.ftz", size));
  digest.take(PTX(f, "div.approx.f32 %0, %1, %2;", "f"(x), "f"(reinterpret<float>(pair))));
  digest.take(PTX(d, "rcp.approx.ftz.f64 %0, %1;", "d"(wide)));
  digest.take(PTX(d, "rsqrt.approx.ftz.f64 %0, %1;", "d"(fabs(wide))));
#if __CUDA_ARCH__ >= 750
  digest.take(PTX(r, "ex2.approx.f16x2 %0, %1;", "r"(pair)));
  digest.take(PTX(r, "tanh.approx.f16x2 %0, %1;", "r"(pair)));
#endif
#if __CUDA_ARCH__ >= 900
  digest.take(PTX(r, "ex2.approx.ftz.bf16x2 %0, %1;", "r"(reinterpret<u32>(exponent))));
  digest.take(PTX(r, "tanh.approx.bf16x2 %0, %1;", "r"(reinterpret<u32>(x))));
#endif
#elif defined(TARGET_AMD)
  const _Float16 half = reinterpret<_Float16>((unsigned short)(pair & 0x7FFF));
  digest.take(__builtin_amdgcn_rcp(wide));
  digest.take(__builtin_amdgcn_rsq(__builtin_fabs(wide)));
  digest.take((_Float16)__builtin_amdgcn_rcph(half));
  digest.take((_Float16)__builtin_amdgcn_sqrth(half));
#endif
}

INLINE u64 special_vote(Work work) {
  Random random(work.seed);
  Digest digest;
  FOR_EACH_ROUND(round, work) {
    float x, size, exponent, angle;
    double wide;
    u32 bits;
    if (is_value_round(round, work)) {
      Picks picks = picks_in(round, work);
      x = size = exponent = angle = Floats<float>::picked(random, picks);
      wide = Floats<double>::picked(random, picks);
      const u32 pick = picks.next();
      bits = thread_pair() ? Fp32Values::draw(random, pick, reinterpret<u32>(x)) : Fp16Values::draw(random, pick);
    } else {
      x = Floats<float>::banded(random, round);
      size = reinterpret<float>(reinterpret<u32>(x) & 0x7FFFFFFF);
      bits = random.next();
      // Exponents from -160 to 160 give powers in every band.
      exponent = round & 1 ? x : (int)bits * (160.0f / 2147483648.0f);
      // Angles of a few radians have results that differ in every bit.
      angle = round & 1 ? x : exponent * (1.0f / 32);
      wide = reinterpret<double>(((u64)bits << 32) | reinterpret<u32>(x));
    }
    digest.take(power_of_two(exponent));
    digest.take(logarithm(size));
    digest.take(reciprocal(x));
    digest.take(square_root(size));
    digest.take(reciprocal_root(size));
    digest.take(sine(angle));
    digest.take(cosine(angle));
    digest.take(hyperbolic_tangent(angle));
    if (is_first_turn(round)) take_other_forms(digest, x, size, exponent, wide, bits);
  }
  return digest.value();
}
VOTE_KERNEL(unit_special_vote, special_vote)
