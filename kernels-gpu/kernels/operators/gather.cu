// Reads at indices.

struct Arguments {
    const void* x;
    void* y;
    Addresses addresses;
};

KERNEL(Arguments a) {
    FOR_EACH(index, a.addresses.count) {
        i64 offset = a.addresses.offset(index);
        if (offset < 0) continue;
        with_unit(a.addresses.unit_bytes,
                  [&](auto unit) { ((decltype(unit)*)a.y)[index] = ((const decltype(unit)*)a.x)[offset]; });
    }
}
