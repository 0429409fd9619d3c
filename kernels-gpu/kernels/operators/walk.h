// From the number of an element to where it lies, without a division and for any size.

// Divides numbers that are not negative by a multiplication and a shift.
struct Reciprocal {
    u64 multiplier, shift;

    DEVICE i64 times(i64 number) const {
        u64 a_low = u32(number), a_high = u64(number) >> 32, b_low = u32(multiplier), b_high = multiplier >> 32;
        u64 middle = a_high * b_low + (a_low * b_low >> 32);
        u64 high = a_high * b_high + (middle >> 32) + ((a_low * b_high + u32(middle)) >> 32);
        return (high + number) >> u32(shift);
    }
};

struct Divisor {
    i64 value;
    Reciprocal reciprocal;

    // Replaces a number by the quotient, and returns the rest.
    DEVICE i64 take(i64& number) const {
        i64 whole = number;
        number = reciprocal.times(number);
        return whole - number * value;
    }
};

#define MOST_AXES 8

// Axes with any strides. Each time that one has run its length, the offset jumps.
struct Walk {
    i64 stride, turn_count;
    struct { Reciprocal length; i64 jump; } turns[MOST_AXES - 1];

    DEVICE i64 offset(i64 index) const {
        u64 offset = u64(index) * stride;
#pragma unroll 1
        for (int axis = 0; axis < int(turn_count); axis++) {
            index = turns[axis].length.times(index);
            offset += u64(index) * turns[axis].jump;
        }
        return offset;
    }
};

// Calls `body` with a value of so many bytes, whose type it can move data in.
template <typename Body> DEVICE void with_unit(i64 bytes, Body body) {
    if (bytes == 16) body(Pack<u32, 4>());
    else if (bytes == 8) body(u64());
    else if (bytes == 4) body(u32());
    else if (bytes == 2) body(u16());
    else body(u8());
}
