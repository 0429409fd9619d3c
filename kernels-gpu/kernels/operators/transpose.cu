// Transposes matrices through square tiles in shared memory, so that both loads and stores coalesce.

struct Arguments {
    const void* x;
    void* y;
    // The result's matrices. Its columns are neighbours there, and its rows in the input.
    i64 tiles, rows, columns, x_column_stride, y_row_stride, unit_bytes;
    Divisor tiles_across, tiles_down;
    // From a matrix to where it starts.
    Walk x_start, y_start;
};

template <typename T> DEVICE void move_tile(const Arguments& a, i64 number, T* tile) {
    i64 left = a.tiles_across.take(number) * SIDE, top = a.tiles_down.take(number) * SIDE;
    const T* x = (const T*)a.x + a.x_start.offset(number) + left * a.x_column_stride + top;
    T* y = (T*)a.y + a.y_start.offset(number) + top * a.y_row_stride + left;
    int rows = smaller(a.rows - top, i64(SIDE)), columns = smaller(a.columns - left, i64(SIDE));
    int near = threadIdx.x % SIDE;
    __syncthreads();
#pragma unroll
    for (int step = 0; step < SIDE; step += THREADS / SIDE) {
        int far = step + threadIdx.x / SIDE;
        if (near < rows && far < columns) tile[far * (SIDE + 1) + near] = x[far * a.x_column_stride + near];
    }
    __syncthreads();
#pragma unroll
    for (int step = 0; step < SIDE; step += THREADS / SIDE) {
        int far = step + threadIdx.x / SIDE;
        if (far < rows && near < columns) y[far * a.y_row_stride + near] = tile[near * (SIDE + 1) + far];
    }
}

KERNEL(Arguments a) {
    // The odd length of a row spreads a column over the banks.
    SHARED Pack<u32, 4> tile[SIDE * (SIDE + 1)];
    for (i64 number = blockIdx.x; number < a.tiles; number += gridDim.x)
        with_unit(a.unit_bytes, [&](auto unit) { move_tile(a, number, (decltype(unit)*)tile); });
}
