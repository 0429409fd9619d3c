// Filters two axes of [images, rows, columns, pixel]. Between two such passes the elements are Wide, not Stored.

// The input positions that an output position reads. A negative count means that it lies outside.
struct alignas(16) Run {
    i64 first, count;
};

struct Axis {
    const Run* runs;
    // `widest` for each run.
    const Wide* weights;
    i64 input, widest;
    Divisor output;
};

struct Arguments {
    const void* x;
    void* y;
    i64 count, pixel;
    // The packs of a pixel, which hold ITEMS elements or one.
    Divisor packs;
    Axis rows, columns;
    int is_first, is_last;
    float outside;
};

template <typename T, int N> DEVICE void add_pack(Wide* sums, const void* data, i64 offset, Wide weight) {
    Pack<T, N> pack = *(const Pack<T, N>*)((const T*)data + offset);
#pragma unroll
    for (int item = 0; item < N; item++) sums[item] += weight * pack.at[item];
}

template <typename T, int N> DEVICE void store_pack(void* data, i64 index, const Wide* values) {
    Pack<T, N> pack;
#pragma unroll
    for (int item = 0; item < N; item++) pack.at[item] = T(values[item]);
    ((Pack<T, N>*)data)[index] = pack;
}

template <int N> DEVICE void interpolate(const Arguments& a, i64 index) {
    i64 image = index, element = a.packs.take(image) * N;
    i64 column = a.columns.output.take(image), row = a.rows.output.take(image);
    Run ys = a.rows.runs[row], xs = a.columns.runs[column];
    const Wide *y_weights = a.rows.weights + row * a.rows.widest, *x_weights = a.columns.weights + column * a.columns.widest;
    Wide sums[N];
#pragma unroll
    for (int item = 0; item < N; item++) sums[item] = ys.count < 0 || xs.count < 0 ? a.outside : 0.0f;
    for (i64 y = 0; y < ys.count; y++) {
        i64 line = (image * a.rows.input + ys.first + y) * a.columns.input + xs.first;
#pragma unroll 2
        for (i64 x = 0; x < xs.count; x++) {
            i64 offset = (line + x) * a.pixel + element;
            Wide weight = y_weights[y] * x_weights[x];
            if (a.is_first) add_pack<Stored, N>(sums, a.x, offset, weight);
            else add_pack<Wide, N>(sums, a.x, offset, weight);
        }
    }
    if (a.is_last) store_pack<Stored, N>(a.y, index, sums);
    else store_pack<Wide, N>(a.y, index, sums);
}

KERNEL(Arguments a) {
    FOR_EACH(index, a.count) {
        if (a.packs.value < a.pixel) interpolate<ITEMS>(a, index);
        else interpolate<1>(a, index);
    }
}
