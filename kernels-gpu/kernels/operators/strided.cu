// Reads units of any width along a walk, and writes them in order.

struct Arguments {
    const void* x;
    void* y;
    i64 count, unit_bytes;
    Walk walk;
};

KERNEL(Arguments a) {
    FOR_EACH(index, a.count) {
        i64 offset = a.walk.offset(index);
        with_unit(a.unit_bytes, [&](auto unit) { ((decltype(unit)*)a.y)[index] = ((const decltype(unit)*)a.x)[offset]; });
    }
}
