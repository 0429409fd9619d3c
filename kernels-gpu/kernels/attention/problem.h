// What the attention kernels share. The mask's elements are of type `Mask`.

// The lowest float. A running maximum starts here, so that a hidden key's weight is exp(-inf) and not exp(NaN).
#define LOWEST float_from_bits(0xff7fffffu)

// What a query whose softmax is undefined gives; MASKED_ROWS is one of these.
constexpr int GIVES_NAN = 0, GIVES_ZERO = 1, IS_GUARDED = 2;

template <typename T> struct Heads {
    T* start;
    i64 item_stride, head_stride, position_stride;

    DEVICE T* at(int item, int head, int position) const {
        return start + item * item_stride + head * head_stride + position * position_stride;
    }
};

struct Span {
    int first, end;
    DEVICE bool has(int key) const { return key >= first && key < end; }
};

struct Problem {
    // The number of the grid's first block, where one grid is not enough.
    i64 first_block;
    Heads<const Term> query, key, value;
    Heads<Term> result;
    Heads<const Mask> mask;
    i64 mask_stride;
    // Unless it is null, how many keys each item has, at most `stored_keys`. Its queries are the last of those.
    const i64* lengths;
    Fault* fault;
    // How many keys before and after its own position a query sees.
    i64 left_reach, right_reach;
    int queries, stored_keys, keys, cached, head_size, value_size;
    Radix heads, heads_per_group;
    float scale, softcap;
    // A term of the mask that is no higher than this replaces its score.
    float highest_fill;

    // The keys of one item, and the position of its first query among them.
    struct Extent {
        int keys, offset;
    };

    DEVICE Extent extent(int item) const {
        if (!lengths) return {keys, cached};
        i64 length = lengths[item];
        if (length < 0 || length > stored_keys) {
            report(fault, length);
            length = 0;
        }
        return {smaller(int(length), keys), int(length) - queries};
    }

    DEVICE Span visible(Extent extent, int position) const {
        i64 own = i64(extent.offset) + position, count = extent.keys;
        return {int(smaller(larger(own - left_reach, 0ll), count)), int(smaller(larger(own + right_reach + 1, 0ll), count))};
    }

    // What is added to a score, for an entry that was read if there is a mask.
    DEVICE float term(Mask entry) const { return mask.start ? MASK_TERM(entry) : 0.0f; }

    DEVICE float score(float product, float term) const {
        float scaled = product * scale;
        if (IS_CAPPED) scaled = softcap * tanhf(scaled / softcap);
        return term <= highest_fill ? term : scaled + term;
    }

    // Writes one element of the result, from the sum of the weighted values and that of the weights.
    DEVICE void conclude(int item, int head, int position, int element, float sum, float total) const {
        float outcome = sum / total;
        if (!(total > 0.0f)) {
            int count = extent(item).keys;
            if (total == 0.0f) outcome = MASKED_ROWS == GIVES_NAN && count > 0 ? NOT_A_NUMBER : 0.0f;
            if (MASKED_ROWS == IS_GUARDED) {
                // The guard makes the weights zeros, through which a NaN among the values still shows.
                outcome = 0.0f;
                const Term* values = value.at(item, heads_per_group.quotient(head), 0) + element;
                for (int key = 0; key < count; key++) outcome += 0.0f * float(values[key * value.position_stride]);
            }
        }
        result.at(item, head, position)[element] = Term(outcome);
    }
};

// A chunk of a vector of `size` terms, with zeros past its end. If IS_ALIGNED, all vectors are whole chunks.
DEVICE Chunk load_chunk(const Term* vector, int chunk, int size) {
    Chunk terms = {};
    if (IS_ALIGNED) {
        if (chunk * CHUNK_TERMS < size) terms = ((const Chunk*)vector)[chunk];
    } else {
#pragma unroll
        for (int index = 0; index < CHUNK_TERMS; index++) {
            if (chunk * CHUNK_TERMS + index < size) put_term(terms, index, vector[chunk * CHUNK_TERMS + index]);
        }
    }
    return terms;
}

struct Larger {
    DEVICE float operator()(float a, float b) const { return fmaxf(a, b); }
};
struct Plus {
    DEVICE float operator()(float a, float b) const { return a + b; }
};

// What a part of a query's keys gives: the largest score and the sum of the weights, then the weighted values.
constexpr int PARTIAL_HEADER = 2;
