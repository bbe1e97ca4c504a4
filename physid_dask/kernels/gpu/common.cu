// Put before every other source. NVRTC has no system headers.

#define UNROLL _Pragma("unroll")
#define INLINE __device__ __forceinline__

using u8 = unsigned char;
using u32 = unsigned;
using u64 = unsigned long long;
using i64 = long long;

constexpr int WARP = 32;
constexpr u32 ALL_LANES = ~0u;
constexpr u32 NAN_BITS = 0x7FC00000;

INLINE u32 shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Start copying 16 bytes to shared memory; zeros if the source is not `present`.
INLINE void start_copy(u32 target, const void* source, bool present = true) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(source),
                 "r"(present ? 16 : 0) : "memory");
}

INLINE void close_batch() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Wait until the whole block's copies have landed, but for the latest `PENDING` batches.
template <int PENDING> INLINE void await_batches() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
    __syncthreads();
}

