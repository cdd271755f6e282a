// Each thread keeps this many values in registers: over 90% of the file, with room left for the loop's own few.
// One block fills an NVIDIA SM or a CDNA CU. On RDNA two or three do. checks/registers.py holds the same numbers.
#define VECTOR_REGISTERS 232
#if TARGET_CDNA
#define LIVE_REGISTERS (2 * VECTOR_REGISTERS)
#else
#define LIVE_REGISTERS VECTOR_REGISTERS
#endif

// Keeps a value in a register of its own, and the work on the values in order. It makes no instruction.
// On CDNA the later half goes to the accumulation registers.
INLINE void pin_register(u32& value, u32& sum, int number) {
#if defined(HIP_EXPORTER_HOST) || defined(TARGET_NVIDIA)
  value = opaque(value);
#else
#if TARGET_CDNA
  if (number >= VECTOR_REGISTERS) asm volatile("" : "+a"(value), "+v"(sum));
#endif
  if (number < VECTOR_REGISTERS) asm volatile("" : "+v"(value), "+v"(sum));
  __builtin_amdgcn_sched_barrier(0);
#endif
}

// Each round replaces every value by 5 * value + increment, so their sum takes a step that one register can follow.
// With a flat ramp, every register holds the one word, which that step leaves as it is.
INLINE void registers_hold(Receipt& receipt, Ramp ramp, u32 rounds) {
  const u32 increment = ramp.step ? ramp.step : 0 - 4 * ramp.key, stride = ramp.step ? THREADS * ramp.step + 1 : 0;
  u32 values[LIVE_REGISTERS], expected_sum = 0, start = ramp.at(threadIdx.x);
#pragma unroll
  for (int i = 0; i < LIVE_REGISTERS; i++) {
    values[i] = start += stride;
    expected_sum = opaque(expected_sum + start);
    pin_register(values[i], start, i);
  }
#pragma unroll 1
  for (u32 round = 0; round < rounds; round++) {
    u32 sum = 0;
#pragma unroll
    for (int i = 0; i < LIVE_REGISTERS; i++) {
      sum += values[i];
      values[i] += opaque((values[i] << 2) + increment);
      pin_register(values[i], sum, i);
    }
    receipt.compare(sum, expected_sum);
    expected_sum = 5 * expected_sum + LIVE_REGISTERS * increment;
  }
}

INLINE u64 registers_receipt(Work work) {
  Ramp ramp(work.seed);
  Receipt receipt;
  // The first pass has all of the job's own rounds, and each later one a flat ramp.
#pragma unroll 1
  for (u32 done = 0, rounds = work.rounds; done < ramp_rounds(work); done += rounds, rounds = 1) {
    ramp.begin(done, work);
    registers_hold(receipt, ramp, rounds);
  }
  return receipt.result();
}
UNIT_KERNEL(unit_registers, registers_receipt)
