// Copies rows between matrices of different widths. The second axis of the grid chooses the rectangle.

// Its sizes are in its own units.
struct Rectangle {
    const void* x;
    void* y;
    i64 count, unit_bytes, x_stride, y_stride;
    Divisor width;
};

struct Arguments {
    Rectangle rectangles[RECTANGLES];
};

KERNEL(Arguments a) {
    const Rectangle& r = a.rectangles[blockIdx.y];
    FOR_EACH(index, r.count) {
        i64 row = index, column = r.width.take(row), from = row * r.x_stride + column, to = row * r.y_stride + column;
        with_unit(r.unit_bytes, [&](auto unit) { ((decltype(unit)*)r.y)[to] = ((const decltype(unit)*)r.x)[from]; });
    }
}
