// Joins, in order, what the parts of each query's keys gave. A thread computes one element.

struct Arguments {
    Problem problem;
    const float* partial;
    i64 count;
    Radix positions;
    int splits;
};

KERNEL(Arguments arguments) {
    const Problem& problem = arguments.problem;
    i64 stride = PARTIAL_HEADER + problem.value_size;
    FOR_EACH(index, arguments.count) {
        int item = index / problem.value_size, element = index % problem.value_size;
        const float* partial = arguments.partial + i64(item) * arguments.splits * stride;
        float largest = LOWEST, total = 0.0f, sum = 0.0f;
        for (int split = 0; split < arguments.splits; split++) largest = fmaxf(largest, partial[split * stride]);
        for (int split = 0; split < arguments.splits; split++, partial += stride) {
            float shrink = expf(partial[0] - largest);
            total += partial[1] * shrink;
            sum += partial[PARTIAL_HEADER + element] * shrink;
        }
        int position = arguments.positions.take(item), head = problem.heads.take(item);
        problem.conclude(item, head, position, element, sum, total);
    }
}
