// Attention for heads of any size, and the fastest for few queries: a block takes one query and a part of its keys.
//
// In each round a thread scores one key. Then `lanes` threads, a power of two, share each value, a chunk apiece.

// The chunks whose loads are in flight together.
constexpr int BATCH = IS_ALIGNED ? 8 : 1;

struct Arguments {
    Problem problem;
    // Null if the keys are not split.
    float* partial;
    Radix value_blocks, splits, positions;
    int split_keys, lanes;
};

DEVICE float product(const Term* query, const Term* key, int size) {
    float sum = 0.0f;
#pragma unroll 1
    for (int first = 0; first * CHUNK_TERMS < size; first += BATCH) {
        Chunk queries[BATCH], keys[BATCH];
#pragma unroll
        for (int load = 0; load < BATCH; load++) {
            keys[load] = load_chunk(key, first + load, size);
            queries[load] = load_chunk(query, first + load, size);
        }
#pragma unroll
        for (int load = 0; load < BATCH; load++) sum = dot(queries[load], keys[load], sum);
    }
    return sum;
}

KERNEL(Arguments arguments) {
    SHARED float weights[THREADS], per_wave[THREADS / WAVE], parts[THREADS * CHUNK_TERMS];
    const Problem& problem = arguments.problem;
    int item = int(problem.first_block) + blockIdx.x;
    int value_block = arguments.value_blocks.take(item), part = item, split = arguments.splits.take(item);
    int position = arguments.positions.take(item), head = problem.heads.take(item), group = problem.heads_per_group.quotient(head);
    int lanes = arguments.lanes, own_chunk = value_block * lanes + threadIdx.x % lanes;

    Span span = problem.visible(problem.extent(item), position);
    span.first = larger(span.first, split * arguments.split_keys);
    span.end = int(smaller(i64(span.end), i64(split + 1) * arguments.split_keys));
    const Term* query = problem.query.at(item, head, position);
    const Mask* mask = problem.mask.at(item, head, position);
    float largest = LOWEST, total = 0.0f, sums[CHUNK_TERMS] = {};
    for (int first = span.first; first < span.end; first += THREADS) {
        int key = first + threadIdx.x;
        float score = -INFINITE;
        if (key < span.end) {
            Mask entry = problem.mask.start ? mask[key * problem.mask_stride] : Mask();
            score = problem.score(product(query, problem.key.at(item, group, key), problem.head_size), problem.term(entry));
        }
        // A NaN is lost here, but reaches the total.
        float highest = fmaxf(largest, block_reduce(score, Larger(), per_wave));
        float shrink = expf(largest - highest), weight = expf(score - highest);
        largest = highest;
        total = total * shrink + weight;
        weights[threadIdx.x] = weight;
        __syncthreads();

#pragma unroll
        for (int index = 0; index < CHUNK_TERMS; index++) sums[index] *= shrink;
        int count = smaller(span.end - first, THREADS), stride = THREADS / lanes;
#pragma unroll 1
        for (int start = threadIdx.x / lanes; start < count; start += BATCH * stride) {
            Chunk values[BATCH];
#pragma unroll
            for (int load = 0; load < BATCH; load++) {
                int other = start + load * stride;
                values[load] = load_chunk(problem.value.at(item, group, first + other), own_chunk, other < count ? problem.value_size : 0);
            }
#pragma unroll
            for (int load = 0; load < BATCH; load++) {
                float share = weights[smaller(start + load * stride, count - 1)];
#pragma unroll
                for (int index = 0; index < CHUNK_TERMS; index++) sums[index] += share * term_of(values[load], index);
            }
        }
    }

#pragma unroll
    for (int index = 0; index < CHUNK_TERMS; index++) parts[threadIdx.x * CHUNK_TERMS + index] = sums[index];
    total = block_reduce(total, Plus(), per_wave);
    int breadth = lanes * CHUNK_TERMS;
    for (int own = threadIdx.x; own < breadth && value_block * breadth + own < problem.value_size; own += THREADS) {
        int element = value_block * breadth + own;
        float sum = 0.0f;
        for (int at = own; at < THREADS * CHUNK_TERMS; at += breadth) sum += parts[at];
        if (!arguments.partial) {
            problem.conclude(item, head, position, element, sum, total);
            continue;
        }
        float* partial = arguments.partial + i64(part) * (PARTIAL_HEADER + problem.value_size);
        partial[PARTIAL_HEADER + element] = sum;
        if (element == 0) {
            partial[0] = largest;
            partial[1] = total;
        }
    }
}
