// Normalizes rows in one launch: folds the input `x` to its Centre, then to its Spread, and maps the row with both.

struct Arguments {
    Output* y;
    i64 rows, length;
    Team team;
    Parameters parameters;
    Views views;
};

// A thread's part of a row. Its first chunk, which usually is its only one, stays in registers.
struct Share {
    i64 first, end, step;
    Chunk chunk;
};

template <typename Fold>
DEVICE Wide statistic(const Arguments& a, const Share& share, const Scope& scope, typename Fold::Total* shared) {
    typename Fold::Total total = Fold::identity();
    Pack<Input, ITEMS> pack = share.chunk.x;
    for (i64 at = share.first; at < share.end; at += share.step) {
        if (at > share.first) pack = fetch<ITEMS>(a.views.x, at, share.end);
#pragma unroll
        for (int item = 0; item < ITEMS; item++)
            if (at + item < share.end) total = Fold::combine(total, Fold::term(pack.at[item], 0, scope));
    }
    return Fold::finish(a.team.fold<Fold>(total, shared), scope);
}

KERNEL(Arguments a) {
    FOR_EACH_LINE(row, a.rows, a.team) {
        i64 start = row * a.length;
        Share share{start + a.team.member() * ITEMS, row < a.rows ? start + a.length : 0, a.team.size() * ITEMS};
        if (share.first < share.end) share.chunk = fetch_chunk(a.views, share.first, share.end);

        Scope scope{a.length, Wide(0), a.parameters};
#if HAS_CENTRE
        SHARED Centre::Total centres[THREADS];
        scope.centre = statistic<Centre>(a, share, scope, centres);
#define STATISTICS scope.centre, spread
#else
#define STATISTICS spread
#endif
        SHARED Spread::Total spreads[THREADS];
        Wide spread = statistic<Spread>(a, share, scope, spreads);

        Chunk chunk = share.chunk;
        for (i64 at = share.first; at < share.end; at += share.step) {
            if (at > share.first) chunk = fetch_chunk(a.views, at, share.end);
            Pack<Output, ITEMS> result;
#pragma unroll
            for (int item = 0; item < ITEMS; item++)
                result.at[item] = compute(INPUTS(ITEM_OF_CHUNK) STATISTICS, at + item, nullptr);
            store(a.y, at, share.end, result);
        }
    }
}
