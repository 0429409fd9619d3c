// The epilogue on its own, for the sums of a product that was split or of a vendor's library. They are added in order.

struct Arguments {
    Epilogue epilogue;
    const PARTIAL* partial;
    i64 length;
    int splits;
};

KERNEL(Arguments arguments) {
    FOR_EACH(pack, arguments.length / PACK) {
        i64 at = pack * PACK, row = at / arguments.epilogue.columns;
        int column = at - row * arguments.epilogue.columns;
        Epilogue::Fetched<PACK> fetched = arguments.epilogue.fetch<PACK>(row, column);
        Pack<Sum, PACK> sums = {};
#pragma unroll 4
        for (int split = 0; split < arguments.splits; split++) {
            Pack<PARTIAL, PACK> part = *(const Pack<PARTIAL, PACK>*)(arguments.partial + split * arguments.length + at);
#pragma unroll
            for (int index = 0; index < PACK; index++) sums.at[index] = plus(sums.at[index], Sum(part.at[index]));
        }
        arguments.epilogue.finish(sums, fetched, row, column);
    }
}
