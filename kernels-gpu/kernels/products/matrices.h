// A factor is a list of rows, each a list of chunks, and a product is of every left row with every right one.
//
// A loader finds a `Row` once and a `Cursor` for each chunk. `fetch` only issues loads, so that they can be in flight
// while other terms are multiplied. On the right it takes RUN chunks at once, which `decode` and `add` pick from.

// Dense matrices.
struct Matrices {
    const Chunk* start;
    // The matrix for each product of the batch. If it is null, they are in order.
    const int* order;
    i64 stride, row_stride;

    typedef const Chunk* Row;
    typedef int Cursor;
    template <int RUN> using Fetched = Chunk;
    static constexpr int LONGEST_RUN = 1;

    DEVICE Row row(int product, int index) const {
        return start + (order ? order[product] : product) * stride + index * row_stride;
    }
    DEVICE Cursor cursor(int chunk) const { return chunk; }
    template <int RUN = 1> DEVICE Chunk fetch(Row row, Cursor chunk) const { return row[chunk]; }

    static DEVICE Chunk decode(const Chunk& fetched) { return fetched; }
    static DEVICE Sum add(const Chunk& left, const Chunk& fetched, int, Sum sum) { return dot(left, fetched, sum); }
};
