// Folds lines over any axes. The second axis of the grid cuts a long line into pieces, whose totals a second launch folds.

typedef Fold::Total Total;

struct Arguments {
    // Null in the second launch, which reads the totals.
    const Input* x;
    Fold::Result* y;
    Total* piece_totals;
    const Wide* centres;
    i64 lines, length, piece, count;
    Team team;
    i64 is_packed;
    Parameters parameters;
    Walk across, along;
};

// The loads that a thread has in flight.
#define BATCH 4

template <int N> DEVICE Total fold_piece(const Arguments& a, const Input* line, const Scope& scope) {
    Total total = Fold::identity();
    i64 first = blockIdx.y * a.piece, end = smaller(first + a.piece, a.length), step = a.team.size() * N;
    for (i64 at = first + a.team.member() * N; at < end; at += BATCH * step) {
        Pack<Input, N> packs[BATCH];
#pragma unroll
        for (int k = 0; k < BATCH; k++)
            packs[k] = *(const Pack<Input, N>*)(line + a.along.offset(smaller(at + k * step, end - N)));
#pragma unroll
        for (int k = 0; k < BATCH * N; k++) {
            i64 position = at + k / N * step + k % N;
            if (position < end) total = Fold::combine(total, Fold::term(packs[k / N].at[k % N], position, scope));
        }
    }
    return total;
}

KERNEL(Arguments a) {
    SHARED Total shared[THREADS];
    FOR_EACH_LINE(line, a.lines, a.team) {
        bool exists = line < a.lines;
        Scope scope{a.count, exists && a.centres ? a.centres[line] : Wide(0), a.parameters};
        Total total = Fold::identity();
        if (exists && a.x) {
            const Input* first = a.x + a.across.offset(line);
            total = a.is_packed ? fold_piece<ITEMS>(a, first, scope) : fold_piece<1>(a, first, scope);
        } else if (exists) {
            for (i64 at = a.team.member(); at < a.length; at += a.team.size())
                total = Fold::combine(total, a.piece_totals[line * a.length + at]);
        }
        total = a.team.fold<Fold>(total, shared);
        if (!exists || a.team.member() > 0) continue;
        if (gridDim.y > 1) a.piece_totals[line * gridDim.y + blockIdx.y] = total;
        else a.y[line] = Fold::finish(total, scope);
    }
}
