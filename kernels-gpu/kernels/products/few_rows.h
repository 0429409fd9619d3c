// Products with few rows, which take as long as reading the right factor does. Each of its terms is read once, straight
// to registers. A block computes BLOCK_ROWS rows, and `lanes` threads, a power of two, share a column.

constexpr int RUN = RIGHT::LONGEST_RUN, LOADS = RUN >= 8 ? 1 : RUN > 1 ? 2 : 4;

struct Arguments {
    Problem problem;
    i64 lanes;
};

KERNEL(Arguments arguments) {
    SHARED Sum parts[BLOCK_ROWS][THREADS];
    const Problem& problem = arguments.problem;
    Problem::Share share = problem.share();
    int lanes = arguments.lanes, own_lane = threadIdx.x & (lanes - 1);
    int first_row = share.row_block * BLOCK_ROWS, rows = smaller(problem.rows - first_row, BLOCK_ROWS);
    int column = share.column_block * (THREADS / lanes) + threadIdx.x / lanes;
    // The first lanes of a column each finish a row.
    int own_row = own_lane < rows ? first_row + own_lane : problem.rows;
    Epilogue::Fetched<1> fetched = problem.prefetch<1>(share, own_row, column);

    RIGHT::Row right = problem.right.row(share.product, smaller(column, problem.columns - 1));
    Sum sums[BLOCK_ROWS] = {};
#pragma unroll 1
    for (int first = own_lane * RUN; first < problem.chunks; first += LOADS * lanes * RUN) {
        RIGHT::Fetched<RUN> rights[LOADS] = {};
#pragma unroll
        for (int load = 0; load < LOADS; load++) {
            int chunk = first + load * lanes * RUN;
            if (chunk < problem.chunks) rights[load] = problem.right.fetch<RUN>(right, chunk);
        }
#pragma unroll 1
        for (int row = 0; row < rows; row++) {
            LEFT::Row left = problem.left.row(share.product, first_row + row);
            Sum sum = 0;
            Chunk terms[LOADS * RUN] = {};
#pragma unroll
            for (int part = 0; part < LOADS * RUN; part++) {
                int chunk = first + part / RUN * lanes * RUN + part % RUN;
                if (chunk < problem.chunks) terms[part] = problem.left.fetch(left, problem.left.cursor(chunk));
            }
#pragma unroll
            for (int part = 0; part < LOADS * RUN; part++) sum = RIGHT::add(as_terms(terms[part]), rights[part / RUN], part % RUN, sum);
#pragma unroll
            for (int index = 0; index < BLOCK_ROWS; index++) sums[index] = index == row ? plus(sums[index], sum) : sums[index];
        }
    }

#pragma unroll
    for (int row = 0; row < BLOCK_ROWS; row++) {
        if (row >= rows) continue;
        for (int distance = smaller(lanes, WAVE) / 2; distance > 0; distance /= 2) {
            sums[row] = plus(sums[row], shuffle(sums[row], lane() ^ distance));
        }
        parts[row][threadIdx.x] = sums[row];
    }
    __syncthreads();
    if (own_lane >= rows) return;
    Pack<Sum, 1> total = {};
    for (int wave = 0; wave < lanes; wave += WAVE) total.at[0] = plus(total.at[0], parts[own_lane][threadIdx.x + wave]);
    problem.deliver(share, own_row, column, total, fetched);
}
