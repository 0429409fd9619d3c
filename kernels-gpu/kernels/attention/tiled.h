// Attention for many queries: a block takes QUERIES of one head, and goes through the keys KEYS at a time with a running
// softmax. Heads have at most HEAD_CHUNKS chunks, an even number, and values at most VALUE_TERMS terms.

constexpr int KEY_CHUNKS = KEYS / CHUNK_TERMS, VALUE_CHUNKS = VALUE_TERMS / CHUNK_TERMS;
constexpr int KEY_LOADS = (KEYS * HEAD_CHUNKS + THREADS - 1) / THREADS, VALUE_LOADS = KEYS * VALUE_CHUNKS / THREADS;
// In the softmax, LANES threads share a query, and each has RUN neighbouring keys.
constexpr int LANES = THREADS / QUERIES, RUN = KEYS / LANES, QUERY_LOADS = (HEAD_CHUNKS + LANES - 1) / LANES;
static_assert(RUN % CHUNK_TERMS == 0 && KEYS * VALUE_CHUNKS % THREADS == 0, "each thread must have whole chunks");

typedef Core<QUERIES, KEYS> Scores;
typedef Core<QUERIES, VALUE_TERMS> Results;

struct Round {
    Tile<QUERIES, HEAD_CHUNKS> queries;
    union {
        Tile<KEYS, HEAD_CHUNKS> keys;
        // Transposed, so that the keys are the terms.
        Tile<VALUE_TERMS, KEY_CHUNKS> values;
    };
    Scores::Staged scores;
    Tile<QUERIES, KEY_CHUNKS> weights;
};

union Memory {
    Round round;
    Results::Staged results;
};

struct Arguments {
    Problem problem;
    Radix query_blocks;
};

// A thread's part of KEYS vectors: every so many chunks of one.
template <int LOADS> struct Vectors {
    Chunk at[LOADS];

    static DEVICE int key() { return threadIdx.x % KEYS; }
    static DEVICE int chunk(int load) { return load * (THREADS / KEYS) + threadIdx.x / KEYS; }

    // Those from `end` on are zeros.
    DEVICE void fetch(const Heads<const Term>& heads, int item, int group, int first, int end, int size) {
        const Term* vector = heads.at(item, group, first + key());
#pragma unroll
        for (int load = 0; load < LOADS; load++) at[load] = load_chunk(vector, chunk(load), first + key() < end ? size : 0);
    }
};

DEVICE void store_transposed(const Vectors<VALUE_LOADS>& values, Round& round) {
#pragma unroll
    for (int load = 0; load < VALUE_LOADS; load++) {
#pragma unroll
        for (int index = 0; index < CHUNK_TERMS; index++) {
            Term* row = (Term*)round.values.at[values.chunk(load) * CHUNK_TERMS + index];
            row[values.key()] = Term(term_of(values.at[load], index));
        }
    }
}

// One query's softmax so far. The total is only of this thread's keys.
struct Softmax {
    float largest, total;

    // Turns scores into weights, and returns the factor by which the earlier weights have shrunk.
    DEVICE float advance(const float (&scores)[RUN], Chunk* weights) {
        float highest = largest;
#pragma unroll
        for (int index = 0; index < RUN; index++) highest = fmaxf(highest, scores[index]);
        highest = wave_reduce<LANES>(highest, Larger());
        float shrink = expf(largest - highest);
        largest = highest;
        total *= shrink;
#pragma unroll
        for (int chunk = 0; chunk < RUN / CHUNK_TERMS; chunk++) {
            Chunk terms = {};
#pragma unroll
            for (int index = 0; index < CHUNK_TERMS; index++) {
                Term weight(expf(scores[chunk * CHUNK_TERMS + index] - highest));
                total += float(weight);
                put_term(terms, index, weight);
            }
            weights[chunk] = terms;
        }
        return shrink;
    }
};

KERNEL(Arguments arguments) {
    SHARED Memory memory;
    SHARED float shrinks[QUERIES];
    Round& round = memory.round;
    const Problem& problem = arguments.problem;
    int item = int(problem.first_block) + blockIdx.x;
    int first_query = arguments.query_blocks.take(item) * QUERIES, last_query = smaller(first_query + QUERIES, problem.queries) - 1;
    int head = problem.heads.take(item), group = problem.heads_per_group.quotient(head);
    int own_row = threadIdx.x / LANES, own_lane = threadIdx.x % LANES, position = smaller(first_query + own_row, last_query);

    Problem::Extent extent = problem.extent(item);
    Span own = problem.visible(extent, position);
    Span all = {problem.visible(extent, first_query).first, problem.visible(extent, last_query).end};
    Vectors<KEY_LOADS> keys;
    keys.fetch(problem.key, item, group, all.first, all.end, problem.head_size);
    Chunk query[QUERY_LOADS];
#pragma unroll
    for (int load = 0; load < QUERY_LOADS; load++) {
        query[load] = load_chunk(problem.query.at(item, head, position), load * LANES + own_lane, problem.head_size);
    }
#pragma unroll
    for (int load = 0; load < QUERY_LOADS; load++) {
        if (load * LANES + own_lane < HEAD_CHUNKS) round.queries.at[own_row][load * LANES + own_lane] = query[load];
    }

    const Mask* mask = problem.mask.at(item, head, position);
    Softmax softmax = {LOWEST, 0.0f};
    Results results = {};
#pragma unroll 1
    for (int first = all.first; first < all.end; first += KEYS) {
        Vectors<VALUE_LOADS> values;
        values.fetch(problem.value, item, group, first, all.end, problem.value_size);
        int own_key = first + own_lane * RUN;
        Mask entries[RUN] = {};
        if (problem.mask.start) {
#pragma unroll
            for (int index = 0; index < RUN; index++) entries[index] = mask[smaller(own_key + index, all.end - 1) * problem.mask_stride];
        }
#pragma unroll
        for (int load = 0; load < KEY_LOADS; load++) {
            if (keys.chunk(load) < HEAD_CHUNKS) round.keys.at[keys.key()][keys.chunk(load)] = keys.at[load];
        }
        __syncthreads();
        keys.fetch(problem.key, item, group, first + KEYS, all.end, problem.head_size);
        Scores products = {};
        products.add(round.queries, round.keys);
        products.stage(round.scores);
        __syncthreads();

        store_transposed(values, round);
        float scores[RUN];
#pragma unroll
        for (int index = 0; index < RUN; index++) {
            float score = problem.score(round.scores.at[0][own_row][own_lane * RUN + index], problem.term(entries[index]));
            scores[index] = own.has(own_key + index) ? score : -INFINITE;
        }
        float shrink = softmax.advance(scores, &round.weights.at[own_row][own_lane * RUN / CHUNK_TERMS]);
        if (own_lane == 0) shrinks[own_row] = shrink;
        __syncthreads();
        results.for_each([&](int row, int, float& sum) { sum *= shrinks[row]; });
        results.add(round.weights, round.values);
        __syncthreads();
    }

    float total = wave_reduce<LANES>(softmax.total, Plus());
    // Without any keys, the queries may still be on their way to the memory that the results take over.
    __syncthreads();
    results.stage(memory.results);
    __syncthreads();
    if (first_query + own_row > last_query) return;
    for (int element = own_lane; element < problem.value_size; element += LANES) {
        problem.conclude(item, head, position, element, memory.results.at[0][own_row][element], total);
    }
}
