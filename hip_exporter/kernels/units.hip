// What the kernels share: the target, the id of a compute unit, and the frame of a per-unit kernel.

typedef unsigned char u8;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

#define THREADS 256
#define LANES 64
// Without the 1, ptxas spills registers to fit more blocks, and the context has no stack to spare.
#define KERNEL_OF(threads) extern "C" __global__ void __launch_bounds__(threads, 1)
#define KERNEL KERNEL_OF(THREADS)
#define INLINE static __device__ __forceinline__

#if defined(__CUDA_ARCH__)
#define TARGET_NVIDIA
#elif defined(__gfx908__)
#define TARGET_CDNA 1
#elif defined(__gfx90a__)
#define TARGET_CDNA 2
#elif defined(__gfx940__) || defined(__gfx941__) || defined(__gfx942__)
#define TARGET_CDNA 3
#elif defined(__gfx950__)
#define TARGET_CDNA 4
#elif defined(__gfx900__) || defined(__gfx906__) || defined(__gfx90c__)
#define TARGET_VEGA
#elif defined(__GFX10__)
#define TARGET_RDNA 2
#elif defined(__gfx1100__) || defined(__gfx1101__) || defined(__gfx1102__) || defined(__gfx1103__) || \
    defined(__gfx1150__) || defined(__gfx1151__) || defined(__gfx1152__) || defined(__gfx1153__)
// Not __GFX11__, which clang also defines for gfx1170 to gfx1172. Those have other matrix instructions.
#define TARGET_RDNA 3
#elif defined(__gfx1200__) || defined(__gfx1201__)
#define TARGET_RDNA 4
#elif defined(__gfx1250__)
#define TARGET_GFX1250
#endif

#if defined(__HIP_DEVICE_COMPILE__) && !defined(TARGET_NVIDIA)
#define TARGET_AMD
#endif

// The operand of s_getreg is size - 1 in bits 15:11, the offset in 10:6 and the register in 5:0.
#define HARDWARE_REGISTER(number) ((u64)(u32)__builtin_amdgcn_s_getreg((31 << 11) | (number)))
#define REGISTER_HW_ID 4
#define REGISTER_XCC_ID 20
#define REGISTER_HW_ID1 23
#define MESSAGE_GET_REALTIME 0x83
#define MESSAGE_GET_SE_HW_ID 0x87

// Raw, as the hardware gives it. checks/harness/units.py decodes it.
INLINE u64 unit_id() {
#if defined(TARGET_NVIDIA)
  u32 id;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(id)::"memory");
  return id;
#elif TARGET_CDNA >= 3
  return HARDWARE_REGISTER(REGISTER_HW_ID) | (HARDWARE_REGISTER(REGISTER_XCC_ID) << 32);
#elif TARGET_CDNA || defined(TARGET_VEGA)
  return HARDWARE_REGISTER(REGISTER_HW_ID);
#elif TARGET_RDNA == 4 || defined(TARGET_GFX1250)
  return HARDWARE_REGISTER(REGISTER_HW_ID1) | ((u64)__builtin_amdgcn_s_sendmsg_rtn(MESSAGE_GET_SE_HW_ID) << 32);
#elif TARGET_RDNA
  return HARDWARE_REGISTER(REGISTER_HW_ID1);
#elif defined(HIP_EXPORTER_HOST) && !defined(TARGET_AMD)
  return host_unit_id();
#else
  return 0;
#endif
}

// A clock that does not follow the unit's own. Its rate differs between targets.
INLINE u64 wall_ticks() {
#if defined(TARGET_NVIDIA)
  u64 nanoseconds;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds)::"memory");
  return nanoseconds;
#elif defined(HIP_EXPORTER_HOST)
  return host_ticks();
#elif TARGET_RDNA >= 3 || defined(TARGET_GFX1250)
  return __builtin_amdgcn_s_sendmsg_rtnl(MESSAGE_GET_REALTIME);
#elif TARGET_RDNA || TARGET_CDNA || defined(TARGET_VEGA)
  return __builtin_amdgcn_s_memrealtime();
#else
  return 0;
#endif
}

// The shared memory that a launch asked for.
INLINE u8* dynamic_shared() {
#ifdef HIP_EXPORTER_HOST
  return host_dynamic_shared();
#elif defined(TARGET_NVIDIA)
  extern __shared__ __align__(1024) u8 dynamic_shared_bytes[];
  return dynamic_shared_bytes;
#else
  extern __shared__ __attribute__((aligned(16))) u8 dynamic_shared_bytes[];
  return dynamic_shared_bytes;
#endif
}

template <class To, class From> INLINE To reinterpret(From from) {
  static_assert(sizeof(To) == sizeof(From), "sizes differ");
  union { From from; To to; } both = {from};
  return both.to;
}

// Bijective in each argument, so one wrong value always changes the last digest.
INLINE u64 fold(u64 digest, u64 value) {
  digest = (digest ^ value) * 0x9E3779B97F4A7C15ull;
  return digest ^ (digest >> 32);
}

// As `fold`, in two instructions. Without the rotation, two errors in the top bit would cancel.
INLINE u32 absorb(u32 digest, u32 value) { return ((digest << 13) | (digest >> 19)) * 0x9E3779B1u + value; }

// Gives its argument back, and keeps the optimiser from knowing anything about it. It makes no instruction.
template <class T> INLINE T opaque(T value) {
#if defined(HIP_EXPORTER_HOST)
  asm("" : "+r"(value));
#elif !defined(TARGET_NVIDIA)
  asm("" : "+v"(value));
#else
  // Not an empty asm with a tied operand, whose result NVRTC 12 and 13 can lose where branches meet.
  if constexpr (sizeof(T) == 8) {
    u64 bits;
    asm("mov.b64 %0, %1;" : "=l"(bits) : "l"(reinterpret<u64>(value)));
    value = reinterpret<T>(bits);
  } else {
    u32 bits;
    asm("mov.b32 %0, %1;" : "=r"(bits) : "r"(reinterpret<u32>(value)));
    value = reinterpret<T>(bits);
  }
#endif
  return value;
}

// Operands that differ from stream to stream, and are alike in every block. It multiplies with carry, which takes
// two instructions and has a period of about 2^63.
struct Random {
  u64 state;

  // The carry starts below the multiplier, and not at 0.
  __device__ __forceinline__ Random(u64 seed, u32 stream = threadIdx.x)
      : state((fold(fold(seed, stream), seed >> 32) >> 1) | (1ull << 32)) {}

  __device__ __forceinline__ u32 next() {
    state = (u64)(u32)state * 4294883355u + (state >> 32);
    return (u32)state ^ (u32)(state >> 32);
  }

  __device__ __forceinline__ u64 next64() {
    const u64 high = next();
    return (high << 32) | next();
  }
};

template <int BLOCK_THREADS> struct Record {
  u64 id_before;
  u64 id_after;
  u64 results[BLOCK_THREADS];
};

// What a Job of checks/harness/sweep.py asks. It is the same in every block, but for `scratch`: a word of global
// memory for each thread, which the block may use while it works.
struct Work {
  const void* inputs;
  u64 repeats;
  u64* scratch;
  u64 seed;
  u32 shared_bytes;
  u64 argument;
  u32 rounds;
};

// Defines a kernel that runs `u64 function(Work)` in each thread, and says on which unit it did so and for how long.
// The blocks' times follow the last record.
// On the units whose id matches the fault's, one thread flips `fault_bit`. Which thread depends on the block,
// so that a device with one unit does not look like every unit agreeing.
#define UNIT_KERNEL_OF(name, threads, function)                                                                  \
  KERNEL_OF(threads) name(Record<threads>* records, const void* inputs, u64 repeats, u64 fault_mask, u64 fault_id, \
                          u64 fault_bit, u64 rounds, u64 seed, u64 shared_bytes, u64 argument) {                 \
    Record<threads>* record = records + blockIdx.x;                                                              \
    u64* ticks = (u64*)(records + gridDim.x) + blockIdx.x;                                                       \
    if (threadIdx.x == 0) {                                                                                      \
      record->id_before = unit_id();                                                                             \
      *ticks = wall_ticks();                                                                                     \
    }                                                                                                            \
    __syncthreads();                                                                                             \
    u64 result = function(Work{inputs, repeats, record->results, seed, (u32)shared_bytes, argument, (u32)rounds}); \
    if (threadIdx.x == blockIdx.x % (threads) && (unit_id() & fault_mask) == fault_id) result ^= fault_bit;      \
    record->results[threadIdx.x] = result;                                                                       \
    __syncthreads();                                                                                             \
    if (threadIdx.x == 0) {                                                                                      \
      *ticks = wall_ticks() - *ticks;                                                                            \
      record->id_after = unit_id();                                                                              \
    }                                                                                                            \
  }
#define UNIT_KERNEL(name, function) UNIT_KERNEL_OF(name, THREADS, function)
