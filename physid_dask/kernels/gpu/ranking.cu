// Rivals and best candidates, one warp for each probe.
//
// Macros: the ROWS of probes in a block, and the PLACES in a list of candidates. Scores pass through
// shared memory, so that they are read along whichever axis is contiguous.

constexpr int OWN = 8, SPAN = OWN * WARP;  // neighbouring references for a lane, and for a warp
constexpr int SLOTS = PLACES ? (PLACES + WARP - 1) / WARP : 1, LAST = PLACES ? PLACES - 1 : 0;

// Gaps that keep shared memory free of bank conflicts, whichever way the scores lie.
INLINE int spaced(int column) { return column + column / WARP; }
constexpr int PITCH = SPAN + OWN + WARP / ROWS;

struct Entry {
    float score;
    int reference, subject;

    INLINE bool beats(const Entry& other) const {
        return score < other.score || (score == other.score && reference < other.reference);
    }
    INLINE Entry from(int lane) const {
        return {__shfl_sync(ALL_LANES, score, lane), __shfl_sync(ALL_LANES, reference, lane),
                __shfl_sync(ALL_LANES, subject, lane)};
    }
};

// A probe's list, sorted, in the registers of its warp: each lane holds SLOTS neighbouring places.
struct Candidates {
    Entry held[SLOTS];

    INLINE Entry last() const { return held[LAST % SLOTS].from(LAST / SLOTS); }

    // Let an entry displace its own subject's, or else the last, if it is better.
    INLINE void offer(const Entry& entry, int lane) {
        int target = PLACES, displaced = LAST;
        UNROLL for (int slot = SLOTS - 1; slot >= 0; --slot) {
            if (entry.beats(held[slot])) target = lane * SLOTS + slot;
            if (entry.subject == held[slot].subject) displaced = min(displaced, lane * SLOTS + slot);
        }
        target = __reduce_min_sync(ALL_LANES, target), displaced = __reduce_min_sync(ALL_LANES, displaced);
        const Entry before = held[SLOTS - 1].from(max(lane - 1, 0));
        UNROLL for (int slot = SLOTS - 1; slot >= 0; --slot) {
            const int place = lane * SLOTS + slot;
            if (place > target && place <= displaced) held[slot] = slot ? held[max(slot - 1, 0)] : before;
            if (place == target && place <= displaced) held[slot] = entry;
        }
    }
};

// Mark the subjects of a lane's rival references, and count those that are new. Neighbours mostly
// share a word, and then one atomic operation; none is waited for until all are on their way.
INLINE int count_rivals(const float (&scores)[OWN], const int* subjects, float mate_score, int own_subject,
                        int first_subject, u32* seen) {
    u32 marks[OWN], before[OWN], gathered = 0;
    UNROLL for (int i = 0; i < OWN; ++i) {
        const u32 local = subjects[i] - first_subject;
        gathered |= u32(scores[i] <= mate_score && subjects[i] != own_subject) << local % 32;
        const bool word_ends = i == OWN - 1 || u32(subjects[i + 1] - first_subject) / 32 != local / 32;
        marks[i] = word_ends ? gathered : 0, gathered ^= marks[i];
        before[i] = marks[i] ? atomicOr(seen + local / 32, marks[i]) : 0;
    }
    int found = 0;
    UNROLL for (int i = 0; i < OWN; ++i) found += __popc(marks[i] & ~before[i]);
    return found;
}

extern "C" __global__ void __launch_bounds__(ROWS * WARP, SLOTS > 4 ? 1 : 2)
    rank(const float* __restrict__ scores, int rows, int columns, int transposed, const float* mate_scores,
         const int* probes, const int* probe_subjects, const int* references, const int* reference_subjects,
         int first_subject, int seen_words, u32* seen, int* rivals, float* top_scores, int* top_references,
         int* top_subjects) {
    __shared__ float tile[ROWS][PITCH];
    __shared__ int tile_references[PITCH], tile_subjects[PITCH];
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    // Warps past the last probe help to load, and see only NaN.
    const bool present = blockIdx.x * ROWS + warp < rows;
    const i64 row = present ? blockIdx.x * ROWS + warp : 0;
    const float mate_score = mate_scores[row];
    const int own_number = probes[row], own_subject = probe_subjects[row];

    Candidates candidates = {};
    UNROLL for (int slot = 0; slot < SLOTS; ++slot) {
        const i64 at = row * PLACES + min(lane * SLOTS + slot, LAST);
        if (PLACES) candidates.held[slot] = {top_scores[at], top_references[at], top_subjects[at]};
    }
    Entry last = candidates.last();

    // Neighbouring threads load neighbouring scores, a tile ahead of their use.
    const int load_row = transposed ? threadIdx.x % ROWS : warp;
    const int load_column = transposed ? threadIdx.x / ROWS : lane;
    const int source_row = blockIdx.x * ROWS + load_row, stride = transposed ? rows : 1;
    scores += i64(source_row) * (transposed ? 1 : columns);
    float ahead[OWN];
    int reference_ahead, subject_ahead;
    const auto load = [&](int start) {
        UNROLL for (int i = 0; i < OWN; ++i) {
            const int column = start + load_column + i * WARP;
            ahead[i] = source_row < rows && column < columns ? scores[i64(column) * stride]
                                                             : __uint_as_float(NAN_BITS);
        }
        const int column = min(start + threadIdx.x % SPAN, columns - 1);
        reference_ahead = references[column], subject_ahead = reference_subjects[column];
    };

    int found = 0;
    load(0);
    for (int start = 0; start < columns; start += SPAN) {
        __syncthreads();
        UNROLL for (int i = 0; i < OWN; ++i) tile[load_row][spaced(load_column + i * WARP)] = ahead[i];
        if (threadIdx.x < SPAN)
            tile_references[spaced(threadIdx.x)] = reference_ahead,
            tile_subjects[spaced(threadIdx.x)] = subject_ahead;
        __syncthreads();
        load(start + SPAN);

        const int first = spaced(lane * OWN);
        float own[OWN], lowest = __uint_as_float(NAN_BITS);
        UNROLL for (int i = 0; i < OWN; ++i) own[i] = tile[warp][first + i], lowest = fminf(lowest, own[i]);
        if (lowest <= mate_score)
            found += count_rivals(own, tile_subjects + first, mate_score, own_subject, first_subject,
                                  seen + row * seen_words);
        if (!PLACES || !__any_sync(ALL_LANES, lowest <= last.score)) continue;
        for (int at = first; at < first + OWN; ++at) {
            const Entry entry = {tile[warp][at], tile_references[at], tile_subjects[at]};
            bool waiting = entry.reference != own_number;
            while (const u32 lanes = __ballot_sync(ALL_LANES, waiting && entry.beats(last))) {
                const int offering = __ffs(lanes) - 1;
                candidates.offer(entry.from(offering), lane);
                last = candidates.last();
                waiting &= lane != offering;
            }
        }
    }

    found = __reduce_add_sync(ALL_LANES, found);
    if (!present) return;
    if (lane == 0) rivals[row] += found;
    UNROLL for (int slot = 0; slot < SLOTS; ++slot) {
        if (lane * SLOTS + slot >= PLACES) break;
        const i64 at = row * PLACES + lane * SLOTS + slot;
        const Entry& entry = candidates.held[slot];
        top_scores[at] = entry.score, top_references[at] = entry.reference, top_subjects[at] = entry.subject;
    }
}
