// Hamming distance as a one-bit matrix product of rolled probes with references.
//
// Both sides are laid out as (slab, unit, 64 rows, 16 bytes), so that copies are linear and fragment
// loads meet no bank conflict. Eight rows are one group of eight codes at one shift. A warp multiplies
// a stream of probe slabs, in which each group's shifts follow one another, by one slab of references.
// A thread therefore meets the shifts of a pair one after another, and keeps only the best so far.
//
// Macros: MASKED; BEST, to reduce over shifts; WIDE, where counts need more than 16 bits; a block's
// STREAMS and reference SLABS; the UNITS in each of the pipeline's STAGES.

constexpr int GROUP = 8, SLAB = 64, GROUPS = SLAB / GROUP, UNIT_BYTES = 16 * SLAB;
constexpr int THREADS = WARP * STREAMS * SLABS, PLANES = MASKED ? 3 : 1;
constexpr int CHUNK_BYTES = UNITS * UNIT_BYTES, STAGE_BYTES = (STREAMS + SLABS) * CHUNK_BYTES;
constexpr int COLUMNS = 16;  // references that one thread sees

// Lay out one group of codes at every shift, rows padded to whole words, and count their ones.
// A masked code has three planes: valid bits, valid ones and valid zeros. References swap the last
// two, so that the product over both counts the bits that differ.
extern "C" __global__ void arrange(const u8* __restrict__ codes, const u8* __restrict__ masks, int count,
                                   int rows, int width, int shifts, int stream_groups, int stream_slabs,
                                   int units, int swapped, u32* __restrict__ slabs, int* ones) {
    __shared__ int group_ones[GROUP];
    const int lane = threadIdx.x % WARP, code = blockIdx.x * GROUP + lane / 4;
    const int row_bits = 8 * width, row_words = (width + 3) / 4, steps = 2 * shifts + 1;
    const int plane_words = units * UNIT_BYTES / 4, slab_words = PLANES * plane_words;
    const int first_place = blockIdx.x % stream_groups * steps;
    slabs += i64(blockIdx.x / stream_groups) * stream_slabs * slab_words + lane;
    if (threadIdx.x < GROUP) group_ones[threadIdx.x] = 0;
    __syncthreads();

    int own_ones = 0;
    for (int unit = threadIdx.x / WARP; unit < units; unit += blockDim.x / WARP) {
        const int word = 4 * unit + lane % 4, row = word / row_words, start = word % row_words * 32;
        const bool present = code < count && row < rows;
        const u32 kept = present ? ~0u << max(0, start + 32 - row_bits) : 0;
        const i64 row_start = present ? (i64(code) * rows + row) * width : 0;
        // A window of 32 bits slides backwards round the row. It is full from step 0 on.
        u32 bits = 0, valid = 0, next_bits, next_valid;
        int position = (start + 31 + shifts) % row_bits;
        for (int step = -31; step < steps; ++step) {
            if (step == -31 || (position & 7) == 7) {
                next_bits = codes[row_start + (position >> 3)] >> (~position & 7);
                next_valid = MASKED ? masks[row_start + (position >> 3)] >> (~position & 7) : 0;
            }
            bits = __funnelshift_r(bits, next_bits, 1), next_bits >>= 1;
            valid = __funnelshift_r(valid, next_valid, 1), next_valid >>= 1;
            position = (position ? position : row_bits) - 1;
            if (step < 0) continue;
            const u32 place = first_place + step;
            u32* target = slabs + i64(place / GROUPS) * slab_words + (unit * GROUPS + place % GROUPS) * WARP;
            *target = (MASKED ? valid : bits) & kept;
            if (MASKED) {
                target[(1 + swapped) * plane_words] = valid & kept & bits;
                target[(2 - swapped) * plane_words] = valid & kept & ~bits;
            }
            if (step == shifts) own_ones += __popc(bits & kept);
        }
    }
    atomicAdd(&group_ones[lane / 4], own_ones);
    __syncthreads();
    if (threadIdx.x < WARP && lane % 4 == 0 && code < count) ones[code] = group_ones[lane / 4];
}

INLINE void load_fragments(u32 (&fragments)[4][4], u32 address) {
    UNROLL for (int i = 0; i < 4; ++i)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(fragments[i][0]), "=r"(fragments[i][1]), "=r"(fragments[i][2]),
                       "=r"(fragments[i][3])
                     : "r"(address + i * 16 * 16) : "memory");
}

// The products of a warp's slabs, fed by a pipeline of copies that runs on from one slab to the next.
struct Multiplier {
    const u8 *probes, *references;  // where this thread copies from next
    i64 slab_bytes, stream_bytes;
    int slab_chunks, chunks_left, chunk = 0;
    u32 write_address, left_address, right_address, write_stage = 0, read_stage = 0;
    u32 left[2][4][4], right[2][4][4];

    INLINE Multiplier(const u8* all_probes, const u8* all_references, int first_stream, int first_slab,
                      int stream_slabs, int slab_units) {
        extern __shared__ __align__(128) u8 stages[];
        const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
        slab_bytes = i64(slab_units) * UNIT_BYTES, stream_bytes = slab_bytes * stream_slabs;
        slab_chunks = slab_units / UNITS, chunks_left = slab_chunks * stream_slabs;
        probes = all_probes + first_stream * stream_bytes + 16 * threadIdx.x;
        references = all_references + first_slab * slab_bytes + 16 * threadIdx.x;
        const u32 base = shared_address(stages);
        write_address = base + 16 * threadIdx.x;
        left_address = base + warp / SLABS * CHUNK_BYTES + lane / 16 * UNIT_BYTES + lane % 16 * 16;
        right_address = base + (STREAMS + warp % SLABS) * CHUNK_BYTES + lane / 8 % 2 * UNIT_BYTES +
                        (lane / 16 * 8 + lane % 8) * 16;
        for (int stage = 1; stage < STAGES; ++stage) fetch();
        await_batches<STAGES - 2>();
        load(0);
    }

    static INLINE u32 after(u32 stage) {
        return stage == (STAGES - 1) * STAGE_BYTES ? 0 : stage + STAGE_BYTES;
    }

    INLINE void fetch() {
        constexpr int PASS_BYTES = 16 * THREADS, COPIES = STAGE_BYTES / PASS_BYTES;
        UNROLL for (int copy = 0; copy < COPIES; ++copy) {
            const int slab = copy * PASS_BYTES / CHUNK_BYTES, offset = copy * PASS_BYTES % CHUNK_BYTES;
            const u8* source =
                slab < STREAMS ? probes + slab * stream_bytes : references + (slab - STREAMS) * slab_bytes;
            start_copy(write_address + write_stage + copy * PASS_BYTES, source + offset);
        }
        close_batch();
        write_stage = after(write_stage);
        // Past the end the last chunk is copied again, which is cheaper than a branch round each copy.
        if (--chunks_left > 0) probes += CHUNK_BYTES;
        references += CHUNK_BYTES;
        if (++chunk == slab_chunks) chunk = 0, references -= slab_bytes;
    }

    INLINE void load(int pair) {
        load_fragments(left[pair % 2], left_address + read_stage + 2 * pair * UNIT_BYTES);
        load_fragments(right[pair % 2], right_address + read_stage + 2 * pair * UNIT_BYTES);
    }

    // Add the next `units` to `sums`. One instruction takes a pair of units, while the next pair loads.
    INLINE void add(u32 (&sums)[GROUPS][COLUMNS], int units) {
        constexpr int PAIRS = UNITS / 2;
        _Pragma("unroll 1") do {
            UNROLL for (int pair = 0; pair < PAIRS; ++pair) {
                if (pair == PAIRS - 1) {
                    await_batches<STAGES - 2>();
                    read_stage = after(read_stage);
                }
                load((pair + 1) % PAIRS);
                if (pair == 0) fetch();
                UNROLL for (int i = 0; i < GROUPS; i += 2)
                    UNROLL for (int j = 0; j < COLUMNS; j += 2) {
                        const u32 *a = left[pair % 2][i / 2], *b = &right[pair % 2][j / 4][j % 4];
                        asm volatile("mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc "
                            "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                            : "+r"(sums[i][j]), "+r"(sums[i][j + 1]), "+r"(sums[i + 1][j]),
                              "+r"(sums[i + 1][j + 1])
                            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
                    }
            }
        } while (units -= UNITS);
    }
};

// A cost above a rank among shifts, so that a minimum settles ties too. The cost is the masked distance's
// own bits; without masks it is the places that are not one on both sides, which spares the division.
#if MASKED || WIDE
using Key = u64;
#else
using Key = u32;
#endif
constexpr int RANK_BITS = 4 * sizeof(Key);

// The grid is (reference tile in a band, probe tile, band): the blocks that run together share a few
// references, which stay in the second cache. `layer` is the stride of `scores` from shift to shift.
extern "C" __global__ void __launch_bounds__(THREADS, 1)
    score(const u8* probes, const int* __restrict__ probe_ones, int probe_count, const u8* references,
          const int* __restrict__ reference_ones, int reference_count, int bits, int shifts,
          int stream_groups, int stream_slabs, int units, float* scores, i64 layer, short* firsts,
          short* lasts) {
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    const int first_stream = blockIdx.y * STREAMS, first_slab = (blockIdx.z * gridDim.x + blockIdx.x) * SLABS;
    if (first_slab * SLAB >= reference_count) return;
    Multiplier multiplier(probes, references, first_stream, first_slab, stream_slabs, PLANES * units);

    const int first_reference = (first_slab + warp % SLABS) * SLAB + lane % 4 * 2;
    int probe = (first_stream + warp / SLABS) * stream_groups * GROUP + lane / 4, shift = -shifts;
    const int probe_end = min(probe_count, probe + stream_groups * GROUP);
    Key earliest[COLUMNS], latest[COLUMNS];  // they differ in which of two opposite shifts ranks first
    UNROLL for (int j = 0; j < COLUMNS; ++j) earliest[j] = latest[j] = ~Key(0);

    for (int slab = 0; slab < stream_slabs; ++slab) {
        u32 sums[GROUPS][COLUMNS] = {}, wide_valid[GROUPS][COLUMNS];
        multiplier.add(sums, units);
        if (MASKED) {
            // Registers hold one set of sums, so the valid count moves to their upper halves if it fits.
            UNROLL for (int i = 0; i < GROUPS; ++i)
                UNROLL for (int j = 0; j < COLUMNS; ++j)
                    wide_valid[i][j] = sums[i][j], sums[i][j] = WIDE ? 0 : sums[i][j] << 16;
            multiplier.add(sums, 2 * units);
        }
        UNROLL for (int i = 0; i < GROUPS; ++i) {
            const u32 rank = 2 * abs(shift) + (shift > 0);
            UNROLL for (int j = 0; j < COLUMNS; ++j) {
                u32 cost = bits - sums[i][j];
                if (MASKED) {
                    const int valid = WIDE ? wide_valid[i][j] : sums[i][j] >> 16;
                    const int differing = WIDE ? sums[i][j] : sums[i][j] & 0xFFFF;
                    cost = valid >= (bits + 9) / 10 ? __float_as_uint(__fdiv_rn(differing, valid)) : NAN_BITS;
                }
                const Key key = Key(cost) << RANK_BITS;
                earliest[j] = min(earliest[j], key + rank);
                latest[j] = min(latest[j], key + (rank ^ 1));
            }
            if (!BEST || shift == shifts) {
                UNROLL for (int j = 0; j < COLUMNS; ++j) {
                    const int reference = first_reference + j / 2 * 8 + j % 2;
                    if (probe < probe_end && reference < reference_count) {
                        const u32 cost = earliest[j] >> RANK_BITS;
                        const i64 pair = i64(probe) * reference_count + reference;
                        const u32 ones = probe_ones[probe] + reference_ones[reference];
                        scores[BEST ? pair : (shift + shifts) * layer + pair] =
                            MASKED ? __uint_as_float(cost) : __fdiv_rn(ones - 2 * (bits - cost), bits);
                        if (BEST) {
                            const int size = earliest[j] % (Key(1) << RANK_BITS) / 2;
                            const bool unscored = MASKED && cost == NAN_BITS;  // marked as on the CPU
                            firsts[pair] = unscored ? 2 * shifts : shifts + (earliest[j] & 1 ? size : -size);
                            lasts[pair] = unscored ? 0 : shifts + (latest[j] & 1 ? -size : size);
                        }
                    }
                    earliest[j] = latest[j] = ~Key(0);
                }
            }
            if (shift++ == shifts) shift = -shifts, probe += GROUP;
        }
    }
    await_batches<0>();
}
