// A block computes TILE_ROWS by TILE_COLUMNS results, in steps of STEP_CHUNKS.
//
// While one step is multiplied in shared memory, the next is on its way to registers. Small tiles have long steps,
// since a small problem takes as long as its chain of loads, and spread each step over several teams.

constexpr int TEAMS = Unit::COUNT * Unit::BEST_AREA / (TILE_ROWS * TILE_COLUMNS), SLICES = TEAMS > 1 ? TEAMS : 1;
typedef Core<TILE_ROWS, TILE_COLUMNS, SLICES> Sums;

// A thread loads the same chunk of every so many rows.
constexpr int ROWS_AT_ONCE = THREADS / STEP_CHUNKS;
constexpr int LEFT_LOADS = TILE_ROWS / ROWS_AT_ONCE, RIGHT_LOADS = TILE_COLUMNS / ROWS_AT_ONCE;

// It finishes the same columns of every so many rows.
constexpr int PACKS_ACROSS = TILE_COLUMNS / PACK, FINISHED_AT_ONCE = THREADS / PACKS_ACROSS;
constexpr int FINISHES = TILE_ROWS / FINISHED_AT_ONCE, PREFETCHES = FINISHES <= 4 ? FINISHES : 1;

union Memory {
    struct {
        Tile<TILE_ROWS, STEP_CHUNKS> left;
        Tile<TILE_COLUMNS, STEP_CHUNKS> right;
    } tiles;
    Sums::Staged staged;
};

DEVICE void multiply(const Problem& problem, const Problem::Share& share, Memory& memory, Sums& sums) {
    int own_chunk = threadIdx.x % STEP_CHUNKS, own_row = threadIdx.x / STEP_CHUNKS;
    // Past the edge the last row is read again, for sums that are dropped.
    LEFT::Row left_rows[LEFT_LOADS];
    RIGHT::Row right_rows[RIGHT_LOADS];
#pragma unroll
    for (int load = 0; load < LEFT_LOADS; load++) {
        int row = share.row_block * TILE_ROWS + load * ROWS_AT_ONCE + own_row;
        left_rows[load] = problem.left.row(share.product, smaller(row, problem.rows - 1));
    }
#pragma unroll
    for (int load = 0; load < RIGHT_LOADS; load++) {
        int column = share.column_block * TILE_COLUMNS + load * ROWS_AT_ONCE + own_row;
        right_rows[load] = problem.right.row(share.product, smaller(column, problem.columns - 1));
    }

    int first = share.split * problem.split_chunks, end = first + smaller(problem.split_chunks, problem.chunks - first);
    int staged_chunks = 0;
#pragma unroll 1
    for (int step = first;; step += STEP_CHUNKS) {
        Chunk lefts[LEFT_LOADS] = {};
        RIGHT::Fetched<1> rights[RIGHT_LOADS] = {};
        if (step + own_chunk < end) {
#pragma unroll
            for (int load = 0; load < RIGHT_LOADS; load++) rights[load] = problem.right.fetch(right_rows[load], step + own_chunk);
            LEFT::Cursor cursor = problem.left.cursor(step + own_chunk);
#pragma unroll
            for (int load = 0; load < LEFT_LOADS; load++) lefts[load] = problem.left.fetch(left_rows[load], cursor);
        }
        sums.add(memory.tiles.left, memory.tiles.right, staged_chunks);
        __syncthreads();
        if (step >= end) return;
#pragma unroll
        for (int load = 0; load < LEFT_LOADS; load++) memory.tiles.left.at[load * ROWS_AT_ONCE + own_row][own_chunk] = as_terms(lefts[load]);
#pragma unroll
        for (int load = 0; load < RIGHT_LOADS; load++) memory.tiles.right.at[load * ROWS_AT_ONCE + own_row][own_chunk] = RIGHT::decode(rights[load]);
        staged_chunks = smaller(end - step, STEP_CHUNKS);
        __syncthreads();
    }
}

KERNEL(Problem problem) {
    SHARED Memory memory;
    Problem::Share share = problem.share();
    int own_row = threadIdx.x / PACKS_ACROSS, own_column = threadIdx.x % PACKS_ACROSS * PACK;
    int row = share.row_block * TILE_ROWS + own_row, column = share.column_block * TILE_COLUMNS + own_column;
    Epilogue::Fetched<PACK> fetched[PREFETCHES];
#pragma unroll
    for (int turn = 0; turn < PREFETCHES; turn++) fetched[turn] = problem.prefetch<PACK>(share, row + turn * FINISHED_AT_ONCE, column);

    Sums sums = {};
    multiply(problem, share, memory, sums);
    sums.stage(memory.staged);
    __syncthreads();

#pragma unroll 1
    for (int turn = 0; turn < FINISHES; turn++, row += FINISHED_AT_ONCE, own_row += FINISHED_AT_ONCE) {
        // A queue instead of an index keeps the array in registers, with one copy of the epilogue.
        Epilogue::Fetched<PACK> current = fetched[0];
#pragma unroll
        for (int later = 1; later < PREFETCHES; later++) fetched[later - 1] = fetched[later];
        if (PREFETCHES < FINISHES) fetched[0] = problem.prefetch<PACK>(share, row + FINISHED_AT_ONCE, column);
        Pack<Sum, PACK> total = {};
#pragma unroll
        for (int slice = 0; slice < SLICES; slice++) {
#pragma unroll
            for (int index = 0; index < PACK; index++) total.at[index] = plus(total.at[index], memory.staged.at[slice][own_row][own_column + index]);
        }
        problem.deliver(share, row, column, total, current);
    }
}
