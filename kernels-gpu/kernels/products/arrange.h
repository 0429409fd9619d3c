// Gathers `Cell`s along four axes into dense rows, which are padded with zeros.

struct Arguments {
    Cell* result;
    const Cell* source;
    i64 lengths[4], strides[4];
    i64 padded, count;
};

template <typename Index> DEVICE Cell gather(const Arguments& arguments, Index index) {
    Index padded = arguments.padded, rest = index / padded, inner = index - rest * padded;
    if (inner >= Index(arguments.lengths[3])) return 0;
    i64 at = inner * arguments.strides[3];
#pragma unroll
    for (int axis = 2; axis > 0; axis--) {
        Index length = arguments.lengths[axis];
        at += rest % length * arguments.strides[axis];
        rest /= length;
    }
    return arguments.source[at + rest * arguments.strides[0]];
}

KERNEL(Arguments arguments) {
    // Division in 64 bits is several times slower.
    bool is_small = arguments.count >> 32 == 0;
    FOR_EACH(index, arguments.count) arguments.result[index] = is_small ? gather(arguments, u32(index)) : gather(arguments, index);
}
