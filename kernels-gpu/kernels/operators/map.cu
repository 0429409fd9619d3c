// Each element of the result is `compute` of the inputs' elements and its own number.

struct Arguments {
    Output* y;
    Fault* fault;
    i64 count;
    Views views;
};

KERNEL(Arguments a) {
    FOR_EACH(number, (a.count + ITEMS - 1) / ITEMS) {
        i64 index = number * ITEMS;
        Chunk chunk = fetch_chunk(a.views, index, a.count);
        Pack<Output, ITEMS> result;
#pragma unroll
        for (int item = 0; item < ITEMS; item++)
            result.at[item] = compute(INPUTS(ITEM_OF_CHUNK) smaller(index + item, a.count - 1), a.fault);
        store(a.y, index, a.count, result);
    }
}
