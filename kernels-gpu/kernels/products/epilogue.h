// From sums to results. STEPS are statements that change `value` and read INPUT(k), for k under INPUTS.
//
// A thread finishes WIDTH neighbouring columns at once. It can fetch what they need long before it has their sums.

// A `Real` for each row, each column, both or neither. Null stands for zeros.
struct Spread {
    const Real* values;
    i64 row_stride, column_stride;
};

struct Epilogue {
    Result* result;
    i64 columns;
    Spread inputs[INPUTS];
#if IS_INTEGER
    // For each column: the sum of its weights less their zero point, and that zero point.
    const i32 *totals, *weight_zero_points;
    // For each row and group, PACKED_SUMS apart: the sum of the left terms. Null if the zero points above are all zero.
    const i32* row_sums;
    const u8* zero_point;
    const float* result_scale;
    const Result* result_zero_point;
    Radix group_columns;
    int groups;
#endif
    // A last step that only clips is not in STEPS, so that layers with and without it share a kernel.
    float least, greatest;

    template <int WIDTH> struct Fetched {
        Floats<Real, WIDTH> inputs[INPUTS];
    };

    template <int WIDTH> DEVICE Fetched<WIDTH> fetch(i64 row, int column) const {
        Fetched<WIDTH> fetched = {};
#pragma unroll
        for (int input = 0; input < INPUTS; input++) {
            const Spread& spread = inputs[input];
            if (!spread.values) continue;
            const Real* first = spread.values + row * spread.row_stride;
            if (WIDTH == 1 || spread.column_stride) {
                fetched.inputs[input] = Floats<Real, WIDTH>::load(first + column * spread.column_stride);
            } else {
                fetched.inputs[input] = Floats<Real, WIDTH>::repeat(*first);
            }
        }
        return fetched;
    }

#if IS_INTEGER
    // The exact sum of the products of terms less their zero points.
    DEVICE float real(Sum sum, i64 row, int column) const {
        u32 left_zero = i8((zero_point ? *zero_point : 0) ^ (IS_UNSIGNED ? 0x80 : 0));
        u32 exact = u32(sum) - left_zero * u32(totals[column]);
        if (row_sums) {
            exact -= u32(weight_zero_points[column]) * u32(row_sums[(row * groups + group_columns.quotient(column)) * PACKED_SUMS]);
        }
        return float(i32(exact));
    }

    DEVICE Result rounded(float value) const {
        if (sizeof(Result) > 1) return Result(value);
        float lowest = Result(-1) < 0 ? -128.0f : 0.0f, level = rintf(value / *result_scale) + float(*result_zero_point);
        return Result(level > lowest ? smaller(level, lowest + 255.0f) : lowest);
    }
#else
    DEVICE float real(Sum sum, i64, int) const { return sum; }
    DEVICE Result rounded(float value) const { return Result(value); }
#endif

    template <int WIDTH>
    DEVICE void finish(const Pack<Sum, WIDTH>& sums, const Fetched<WIDTH>& fetched, i64 row, int column) const {
        Pack<Result, WIDTH> results;
#pragma unroll
        for (int index = 0; index < WIDTH; index++) {
            float value = real(sums.at[index], row, column + index);
#define INPUT(input) fetched.inputs[input][index]
            STEPS
#undef INPUT
            results.at[index] = rounded(smaller(larger(value, least), greatest));
        }
        *(Pack<Result, WIDTH>*)(result + row * columns + column) = results;
    }
};
