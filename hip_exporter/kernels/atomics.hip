// Threads contend in teams, each with members in every wave. No result depends on who comes first.
#define TEAMS 16

enum Cell { SUM, PARITY, LEAST, GREATEST, ANY, ALL, SWAPPED, SWAPPED_OUT, LOCK, WINNERS, CELLS };

template <class Word> INLINE u64 contend(Word* cells, Word value, u64 digest) {
  const u32 member = threadIdx.x / TEAMS;
  Word* own = cells + threadIdx.x % TEAMS * CELLS;
  const Word bit = (Word)1 << (value % (8 * sizeof(Word)));

  if (member < CELLS) atomicExch(own + member, member == LEAST || member == ALL ? ~(Word)0 : (Word)0);
  __syncthreads();
  atomicAdd(own + SUM, value);
  atomicXor(own + PARITY, value);
  atomicMin(own + LEAST, value);
  atomicMax(own + GREATEST, value);
  atomicOr(own + ANY, bit);
  atomicAnd(own + ALL, (Word)~bit);
  atomicAdd(own + SWAPPED_OUT, atomicExch(own + SWAPPED, value));
  if (atomicCAS(own + LOCK, (Word)0, (Word)(value | 1)) == 0) atomicAdd(own + WINNERS, (Word)1);
  __syncthreads();

  // Atomics act in L2, so a plain load could be served a stale line.
  auto read = [=](u32 cell) { return atomicAdd(own + cell, (Word)0); };
  for (u32 cell = SUM; cell <= ALL; cell++) digest = fold(digest, read(cell));
  digest = fold(digest, (Word)(read(SWAPPED) + read(SWAPPED_OUT)));
  digest = fold(digest, read(WINNERS));
  __syncthreads();
  return digest;
}

INLINE u64 atomics_digest(Work work) {
  __shared__ u32 shared_cells[TEAMS * CELLS];
  const u64 value = ((const u64*)work.inputs)[threadIdx.x];
  return contend(work.scratch, value, contend(shared_cells, (u32)value, 0));
}
UNIT_KERNEL(unit_atomics, atomics_digest)

// Every block of the device adds to the same cells.
KERNEL atomics_contend(u64* cells, const u64* values) { atomicAdd(cells + threadIdx.x % TEAMS, values[threadIdx.x]); }

// Elsewhere it is a loop around a compare-and-swap, which a defect could keep from ending.
#if defined(TARGET_NVIDIA) || TARGET_CDNA >= 3
#define HAS_FLOAT_ATOMIC
#endif

// Each thread has cells of its own here, so what an atomic returns is the same in every block, for floats too.
INLINE u64 atomics_vote(Work work) {
  __shared__ u32 shared_cells[VOTE_THREADS];
  u32* shared = shared_cells + threadIdx.x;
  u32* whole = (u32*)work.scratch + threadIdx.x;
  float* real = (float*)work.scratch + VOTE_THREADS + threadIdx.x;
  Random random(work.seed);
  Digest digest;
  atomicExch(shared, 0u);
  atomicExch(whole, 0u);
  atomicExch((u32*)real, 0u);
#pragma unroll 4
  for (u32 round = 0; round < work.rounds; round++) {
    const u32 value = random.next();
    digest.take(atomicAdd(whole, value));
#ifdef HAS_FLOAT_ATOMIC
    digest.take(atomicAdd(real, Floats<float>::ordinary(random)));
#endif
    digest.take(atomicAdd(shared, value));
    digest.take(atomicMax(shared, value));
    digest.take(atomicExch(shared, ~value));
    digest.take(atomicCAS(shared, ~value ^ (round & 1), value << 7));
  }
  // Here each operation finds one picked value in its cell and brings another, and the next exchange gives the result.
#pragma unroll 2
  for (u32 step = 0; step < value_rounds(work.rounds, VALUE_PICKS / 2); step++) {
    Picks picks = picks_at(step, 0, work);
    const u32 held = Int32Values::draw(random, picks.next()), value = Int32Values::draw(random, picks.next(), held);
    digest.take(atomicExch(whole, held));
    digest.take(atomicAdd(whole, value));
#ifdef HAS_FLOAT_ATOMIC
    const float first = Floats<float>::picked(random, picks);
    digest.take(atomicExch((u32*)real, reinterpret<u32>(first)));
    digest.take(atomicAdd(real, Floats<float>::picked(random, picks, first)));
#endif
    digest.take(atomicExch(shared, held));
    digest.take(atomicAdd(shared, value));
    digest.take(atomicExch(shared, held));
    digest.take(atomicMax(shared, value));
    digest.take(atomicCAS(shared, value, held));
  }
  digest.take(atomicExch(whole, 0u));
  digest.take(atomicExch((u32*)real, 0u));
  digest.take(atomicExch(shared, 0u));
  // The frame stores each thread's result over other threads' cells.
  __syncthreads();
  return digest.value();
}
VOTE_KERNEL(unit_atomics_vote, atomics_vote)
