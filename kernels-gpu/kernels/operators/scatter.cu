// Writes at indices. Of the updates for one slice the last wins, so a first launch lets each claim its slice.

struct Arguments {
    // Null in that first launch.
    const void* updates;
    void* y;
    // For each slice of the data, the number of its last update. They start as zeros.
    int* claims;
    i64 visits;
    // The units of a slice.
    Divisor run;
    Addresses addresses;
};

KERNEL(Arguments a) {
    FOR_EACH(visit, a.visits) {
        i64 index = a.updates ? visit : visit * a.run.value, offset = a.addresses.offset(index);
        if (offset < 0) continue;
        int update = int(a.run.reciprocal.times(index)), *claim = a.claims + a.run.reciprocal.times(offset);
        if (!a.updates) atomicMax(claim, update);
        else if (*claim == update)
            with_unit(a.addresses.unit_bytes,
                      [&](auto unit) { ((decltype(unit)*)a.y)[offset] = ((const decltype(unit)*)a.updates)[index]; });
    }
}
