// Where in the data the units lie that tuples of indices address.

struct IndexedAxis {
    i64 length, stride;
    Fault* fault;
};

struct Addresses {
    const Index* indices;
    i64 count, unit_bytes, depth;
    // From a unit to its tuple, and to the part of its offset that the tuple does not give.
    Walk tuple, rest;
    IndexedAxis axes[MOST_AXES];

    // Negative, and reported, if an index is out of range.
    DEVICE i64 offset(i64 unit) const {
        const Index* own = indices + tuple.offset(unit);
        i64 offset = rest.offset(unit);
#pragma unroll 1
        for (int k = 0; k < int(depth); k++) {
            i64 index = own[k], position = index < 0 ? index + axes[k].length : index;
            if (position < 0 || position >= axes[k].length) {
                report(axes[k].fault, index);
                return -1;
            }
            offset += position * axes[k].stride;
        }
        return offset;
    }
};
