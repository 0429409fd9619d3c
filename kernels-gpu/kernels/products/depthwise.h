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

KERNEL(Arguments arguments) {
    typedef Pack<Term, PACK> Terms;
    i64 filters = arguments.epilogue.columns;
    FOR_EACH(pack, arguments.packs) {
        int row = pack * PACK / filters, filter = pack * PACK - row * filters;
        Epilogue::Fetched<PACK> fetched = arguments.epilogue.fetch<PACK>(row, filter);
        Geometry::Window window = arguments.geometry.window(row);
        const Term* channel = arguments.image + arguments.multiplier.quotient(filter);
        Pack<float, PACK> sums = {};
#pragma unroll 5
        for (int tap = 0; tap < arguments.taps; tap++) {
            u32 position;
            Terms values = {}, weights = *(const Terms*)(arguments.weights + tap * filters + filter);
            if (arguments.geometry.locate(window, arguments.geometry.tap(tap), position)) {
                values = *(const Terms*)(channel + i64(position) * arguments.channels);
            }
#pragma unroll
            for (int index = 0; index < PACK; index++) sums.at[index] += float(values.at[index]) * float(weights.at[index]);
        }
        arguments.epilogue.finish(sums, fetched, row, filter);
    }
}
