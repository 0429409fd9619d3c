// Copies units whose position along each axis comes from a table.

struct Axis {
    Divisor length;
    i64 stride;
    // Null if each position is its own source. A negative source stands for the filler.
    const i64* sources;
};

struct Arguments {
    const void* x;
    void* y;
    // One element, or null for zero.
    const u8* filler;
    i64 count, unit_bytes, element_bytes, rank;
    // Innermost first.
    Axis axes[MOST_AXES];
};

KERNEL(Arguments a) {
    FOR_EACH(index, a.count) {
        i64 rest = index, offset = 0;
        bool is_filled = false;
#pragma unroll 1
        for (int k = 0; k < int(a.rank); k++) {
            i64 position = a.axes[k].length.take(rest);
            if (a.axes[k].sources) position = a.axes[k].sources[position];
            is_filled |= position < 0;
            offset += position * a.axes[k].stride;
        }
        with_unit(a.unit_bytes, [&](auto unit) {
            typedef decltype(unit) Unit;
            if (!is_filled) {
                ((Unit*)a.y)[index] = ((const Unit*)a.x)[offset];
                return;
            }
            union { Unit whole; u8 bytes[sizeof(Unit)]; } filler;
#pragma unroll
            for (int k = 0; k < int(sizeof(Unit)); k++) filler.bytes[k] = a.filler ? a.filler[k & (a.element_bytes - 1)] : 0;
            ((Unit*)a.y)[index] = filler.whole;
        });
    }
}
