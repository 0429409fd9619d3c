// The threads of a block that share one line of elements.
//
// They are neighbours if the line is contiguous. Otherwise neighbours take neighbouring lines, so loads coalesce.
struct Team {
    int log_size, log_stride;

    DEVICE int size() const { return 1 << log_size; }
    // The distance between two members among the threads.
    DEVICE int stride() const { return 1 << log_stride; }
    DEVICE int member() const { return (threadIdx.x >> log_stride) & (size() - 1); }
    DEVICE int per_block() const { return THREADS >> log_size; }
    DEVICE int number() const { return log_stride == 0 ? threadIdx.x >> log_size : threadIdx.x & (stride() - 1); }

    // Combines the members' totals, all of whom get the result. Every thread of the block must call it.
    template <typename Fold, typename Total> DEVICE Total fold(Total total, Total* shared_per_thread) const {
        int span = stride() << log_size;
        for (int distance = stride(); distance < smaller(span, WAVE); distance *= 2)
            total = Fold::combine(total, shuffle(total, lane() ^ distance));
        if (span <= WAVE || log_size == 0) return total;
        __syncthreads();
        shared_per_thread[threadIdx.x] = total;
        __syncthreads();
        const Total* first = shared_per_thread + (threadIdx.x - (member() << log_stride));
        int step = larger(stride(), WAVE);
        total = *first;
        for (int at = step; at < span; at += step) total = Fold::combine(total, first[at]);
        return total;
    }
};

// Visits the thread's lines. All threads take as many turns, so the last ones may be past the count.
#define FOR_EACH_LINE(line, count, team)                                                            \
    for (i64 line = i64(blockIdx.x) * team.per_block() + team.number(); line - team.number() < (count); \
         line += i64(gridDim.x) * team.per_block())
