// Writes the present keys and values, which are the past ones and then the new. A thread copies a `Piece`.

struct Cache {
    Piece* present;
    const Piece *past, *added;
    // Of the added vectors, in pieces.
    i64 item_stride, head_stride, position_stride;
    i64 size, count;
};

struct Arguments {
    Cache caches[2];
    i64 heads, cached, length;
};

DEVICE void extend(const Arguments& arguments, const Cache& cache) {
    FOR_EACH(index, cache.count) {
        i64 vector = index / cache.size, piece = index - vector * cache.size;
        i64 plane = vector / arguments.length, position = vector - plane * arguments.length;
        if (position < arguments.cached) {
            cache.present[index] = cache.past[(plane * arguments.cached + position) * cache.size + piece];
        } else {
            i64 start = plane / arguments.heads * cache.item_stride + plane % arguments.heads * cache.head_stride;
            cache.present[index] = cache.added[start + (position - arguments.cached) * cache.position_stride + piece];
        }
    }
}

KERNEL(Arguments arguments) {
    if (blockIdx.y == 0) extend(arguments, arguments.caches[0]);
    else extend(arguments, arguments.caches[1]);
}
