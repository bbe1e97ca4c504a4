// Sums of differences between feature vectors.
//
// Macros: a block's TILE of probes by references, its THREADS, the 16-byte UNITS of each vector that
// it holds at a time (a chunk), and the blocks RESIDENT on a multiprocessor.

constexpr int SIDE = 16, OWN = TILE / SIDE;  // a thread sums OWN x OWN pairs
constexpr int RUN = 64;  // chunks in a partial sum: integers cannot overflow, and floats round little

INLINE void add_difference(u32& sum, u32 left, u32 right) {
    asm("vabsdiff4.u32.u32.u32.add %0, %1, %2, %0;" : "+r"(sum) : "r"(left), "r"(right));
}

INLINE void add_difference(float& sum, u32 left, u32 right) {
    sum += fabsf(__uint_as_float(left) - __uint_as_float(right));
}

// Add to `totals` the sums over `span` units of each vector. The grid is (tile, span).
template <typename Sum, typename Total>
INLINE void absolute_sums(const uint4* probes, int probe_count, const uint4* references, int reference_count,
                          int units, int span, Total* totals) {
    __shared__ uint4 held[2][2 * TILE][UNITS + 1];  // the odd pitch avoids bank conflicts
    constexpr int COPIES = 2 * TILE * UNITS / THREADS;
    const int across = (reference_count + TILE - 1) / TILE;
    const int top = blockIdx.x / across * TILE, left = blockIdx.x % across * TILE;
    const int y = threadIdx.x / SIDE, x = threadIdx.x % SIDE;
    const int end = min(units, (blockIdx.y + 1) * span);

    const uint4* sources[COPIES];
    UNROLL for (int copy = 0; copy < COPIES; ++copy) {
        const int row = (copy * THREADS + threadIdx.x) / UNITS;
        sources[copy] = row < TILE ? probes + i64(min(top + row, probe_count - 1)) * units
                                   : references + i64(min(left + row - TILE, reference_count - 1)) * units;
    }
    const auto fetch = [&](int stage, int start) {
        const int row = threadIdx.x / UNITS, column = threadIdx.x % UNITS, unit = start + column;
        UNROLL for (int copy = 0; copy < COPIES; ++copy)
            start_copy(shared_address(&held[stage][row + copy * THREADS / UNITS][column]),
                       sources[copy] + min(unit, end - 1), unit < end);
        close_batch();
    };

    int start = blockIdx.y * span, stage = 0;
    fetch(stage, start);
    while (start < end) {
        Sum sums[OWN][OWN] = {};
        for (int chunk = 0; chunk < RUN && start < end; ++chunk, start += UNITS, stage ^= 1) {
            await_batches<0>();
            if (start + UNITS < end) fetch(stage ^ 1, start + UNITS);
            UNROLL for (int unit = 0; unit < UNITS; ++unit) {
                uint4 columns[OWN];
                UNROLL for (int j = 0; j < OWN; ++j) columns[j] = held[stage][TILE + x + SIDE * j][unit];
                UNROLL for (int i = 0; i < OWN; ++i) {
                    const uint4 row = held[stage][y + SIDE * i][unit];
                    UNROLL for (int j = 0; j < OWN; ++j) {
                        add_difference(sums[i][j], row.x, columns[j].x);
                        add_difference(sums[i][j], row.y, columns[j].y);
                        add_difference(sums[i][j], row.z, columns[j].z);
                        add_difference(sums[i][j], row.w, columns[j].w);
                    }
                }
            }
        }
        UNROLL for (int i = 0; i < OWN; ++i)
            UNROLL for (int j = 0; j < OWN; ++j) {
                const int probe = top + y + SIDE * i, reference = left + x + SIDE * j;
                if (probe < probe_count && reference < reference_count)
                    atomicAdd(totals + i64(probe) * reference_count + reference, Total(sums[i][j]));
            }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
    byte_sums(const uint4* probes, int probe_count, const uint4* references, int reference_count, int units,
              int span, u64* totals) {
    absolute_sums<u32>(probes, probe_count, references, reference_count, units, span, totals);
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
    float_sums(const uint4* probes, int probe_count, const uint4* references, int reference_count, int units,
               int span, float* totals) {
    absolute_sums<float>(probes, probe_count, references, reference_count, units, span, totals);
}

// Squared distances from dot products. Where nearly every digit cancels, the warp sums that pair's
// differences instead, so no distance is negative and equal vectors give exactly zero.
extern "C" __global__ void square_sums(const float* probes, const double* probe_squares,
                                       const float* references, const double* reference_squares,
                                       int reference_count, int features, const double* products, i64 pairs,
                                       float* sums) {
    constexpr double CANCELLED = 1e-7;
    const i64 own = i64(blockIdx.x) * THREADS + threadIdx.x, pair = min(own, pairs - 1);
    const int lane = threadIdx.x % WARP, probe = pair / reference_count, reference = pair % reference_count;
    const double squares = probe_squares[probe] + reference_squares[reference];
    double sum = squares - 2 * products[pair];
    const bool doubtful = own < pairs && !isnan(squares) && !(sum >= CANCELLED * squares);
    for (u32 pending = __ballot_sync(ALL_LANES, doubtful); pending; pending &= pending - 1) {
        const int owner = __ffs(pending) - 1;
        const float* left = probes + i64(__shfl_sync(ALL_LANES, probe, owner)) * features;
        const float* right = references + i64(__shfl_sync(ALL_LANES, reference, owner)) * features;
        double direct = 0;
        for (int feature = lane; feature < features; feature += WARP) {
            const double difference = left[feature] - right[feature];
            direct += difference * difference;
        }
        for (int gap = WARP / 2; gap; gap /= 2) direct += __shfl_xor_sync(ALL_LANES, direct, gap);
        if (lane == owner) sum = direct;
    }
    if (own < pairs) sums[pair] = sum;
}
