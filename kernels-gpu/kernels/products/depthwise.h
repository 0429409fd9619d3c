// Convolution in which each filter reads one channel. A thread computes PACK neighbouring filters at one position.

struct Arguments {
    const Term* image;
    // By tap, then by filter.
    const Term* weights;
    Epilogue epilogue;
    Geometry geometry;
    // The filters of each channel: one, unless PACK is one.
    Radix multiplier;
    int channels, taps;
    i64 packs;
};

// The taps whose loads are in flight together.
constexpr int BATCH = 9;

KERNEL(Arguments arguments) {
    typedef Floats<Term, PACK> Terms;
    i64 filters = arguments.epilogue.columns;
    FOR_EACH(pack, arguments.packs) {
        int row = pack * PACK / filters, filter = pack * PACK - row * filters;
        Epilogue::Fetched<PACK> fetched = arguments.epilogue.fetch<PACK>(row, filter);
        Geometry::Window window = arguments.geometry.window(row);
        const Term* channel = arguments.image + arguments.multiplier.quotient(filter);
        Pack<float, PACK> sums = {};
#pragma unroll 1
        for (int first = 0; first < arguments.taps; first += BATCH) {
            Terms values[BATCH] = {}, weights[BATCH] = {};
#pragma unroll
            for (int load = 0; load < BATCH; load++) {
                u32 position;
                int tap = first + load;
                if (arguments.geometry.locate(window, arguments.geometry.tap(tap), position) & (tap < arguments.taps)) {
                    values[load] = Terms::load(channel + i64(position) * arguments.channels);
                    weights[load] = Terms::load(arguments.weights + tap * filters + filter);
                }
            }
#pragma unroll
            for (int load = 0; load < BATCH; load++) {
#pragma unroll
                for (int index = 0; index < PACK; index++) sums.at[index] += values[load][index] * weights[load][index];
            }
        }
        arguments.epilogue.finish(sums, fetched, row, filter);
    }
}
