// What folds are made of. A fold of elements of type Input, which are computed with as Wide, is a struct with:
//   Total, Result                the types of what is accumulated and of what comes out
//   identity()                   the total of nothing
//   term(x, position, scope)     the total of one element
//   combine(a, b)                associative and commutative
//   finish(total, scope)

// What the fold's operator gives it.
struct Parameters {
    // A power of two that keeps a sum from overflowing where the mean does not.
    double shrink;
    void* at[4];
};

struct Scope {
    // The number of elements.
    i64 count;
    // What an earlier fold made of them.
    Wide centre;
    Parameters parameters;

    template <typename T> DEVICE T& parameter(int index) const { return *(T*)parameters.at[index]; }
    DEVICE Wide shrink() const { return Wide(parameters.shrink); }
};

// An element, or none if the position is negative.
template <typename T> struct Ranked {
    T value;
    i64 position;
};

template <bool GREATEST, typename T> DEVICE bool beats(T a, T b) {
    return (GREATEST ? a > b : a < b) || (maths::is_nan(a) && !maths::is_nan(b));
}

template <bool GREATEST, bool LAST, typename T> DEVICE Ranked<T> winner(Ranked<T> a, Ranked<T> b) {
    bool wins_tie = !beats<GREATEST>(a.value, b.value) && (b.position > a.position) == LAST;
    bool wins = a.position < 0 || (b.position >= 0 && (beats<GREATEST>(b.value, a.value) || wins_tie));
    return Ranked<T>{wins ? b.value : a.value, wins ? b.position : a.position};
}

// A sum of terms up to one. Those that are one are counted apart, since they would round away the others' digits.
struct Shares {
    Wide ones, rest;
};

struct Interval {
    float low, high;
};

// The scale that spreads an interval around zero over the bytes. It also writes the zero point.
DEVICE float fit_to_bytes(Interval range, u8& zero_point) {
    float scale = range.low == range.high ? 1.0f : (range.high - range.low) / 255.0f;
    zero_point = maths::whole<u8>(rintf(-range.low / scale));
    return scale;
}
