// Folds windows over AXES axes of [images, depth, height, width, channels]. A position counts all of the input.

struct Axis {
    Divisor output, dilation;
    i64 input, taps, stride, before, after;
};

struct Arguments {
    const Input* x;
    Fold::Result* y;
    i64 count, channels;
    // The packs of a pixel, which hold ITEMS channels or one.
    Divisor packs;
    i64 counts_padding;
    Parameters parameters;
    Axis axes[3];
};

// The taps of one window that fall on the input, and how many fall on it or on the padding.
struct Taps {
    i64 first, count, padded;
};

DEVICE Taps take_taps(const Axis& axis, i64& index) {
    i64 start = axis.output.take(index) * axis.stride - axis.before, dilation = axis.dilation.value;
    auto before = [&](i64 end) {
        i64 distance = larger(end - start, i64(0));
        return smaller(dilation == 1 ? distance : axis.dilation.reciprocal.times(distance + dilation - 1), axis.taps);
    };
    i64 skipped = before(0);
    return Taps{start + skipped * dilation, before(axis.input) - skipped, before(axis.input + axis.after)};
}

// The taps along a side of the square whose loads are in flight together.
#define SIDE 3
#define ROWS (AXES > 1 ? SIDE : 1)

template <int N> DEVICE void pool(const Arguments& a, i64 index) {
    const Axis &depth = a.axes[0], &height = a.axes[1], &width = a.axes[2];
    i64 image = index, channel = a.packs.take(image) * N;
    Taps xs = take_taps(width, image);
    Taps ys = AXES > 1 ? take_taps(height, image) : Taps{0, 1, 1};
    Taps zs = AXES > 2 ? take_taps(depth, image) : Taps{0, 1, 1};
    i64 count = a.counts_padding ? zs.padded * ys.padded * xs.padded : zs.count * ys.count * xs.count;
    Scope scope{count, Wide(0), a.parameters};
    Fold::Total totals[N];
#pragma unroll
    for (int item = 0; item < N; item++) totals[item] = Fold::identity();

    i64 x_step = width.dilation.value * a.channels, y_step = height.dilation.value * width.input * a.channels;
    for (i64 z = 0; z < zs.count; z++) {
        i64 plane = image * depth.input + zs.first + z * depth.dilation.value;
        i64 corner = ((plane * height.input + ys.first) * width.input + xs.first) * a.channels + channel;
        for (i64 y = 0; y < ys.count; y += ROWS)
            for (i64 x = 0; x < xs.count; x += SIDE) {
                auto position = [&](int tap) { return corner + (y + tap / SIDE) * y_step + (x + tap % SIDE) * x_step; };
                auto exists = [&](int tap) { return y + tap / SIDE < ys.count && x + tap % SIDE < xs.count; };
                Pack<Input, N> packs[ROWS * SIDE];
#pragma unroll
                for (int tap = 0; tap < ROWS * SIDE; tap++)
                    packs[tap] = *(const Pack<Input, N>*)(a.x + (exists(tap) ? position(tap) : corner));
#pragma unroll
                for (int k = 0; k < ROWS * SIDE * N; k++) {
                    int tap = k / N, item = k % N;
                    if (!exists(tap)) continue;
                    totals[item] = Fold::combine(totals[item], Fold::term(packs[tap].at[item], position(tap) + item, scope));
                }
            }
    }
    Pack<Fold::Result, N> result;
#pragma unroll
    for (int item = 0; item < N; item++) result.at[item] = Fold::finish(totals[item], scope);
    ((Pack<Fold::Result, N>*)a.y)[index] = result;
}

KERNEL(Arguments a) {
    FOR_EACH(index, a.count) {
        if (a.packs.value < a.channels) pool<ITEMS>(a, index);
        else pool<1>(a, index);
    }
}
