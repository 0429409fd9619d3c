// Running totals along an axis. A long line is cut into pieces, of which a first launch finds the totals.

typedef Fold::Total Total;

struct Arguments {
    const Input* x;
    // Null in that first launch.
    Fold::Result* y;
    Total* piece_totals;
    i64 lines, length, piece;
    Divisor inner;
    Team team;
    int is_exclusive, is_reversed;
};

// Leaves each member's total, combined with those of the members before it, in its place in `shared`.
DEVICE void scan_team(Team team, Total total, Total* own) {
    __syncthreads();
    *own = total;
    for (int distance = 1; distance < team.size(); distance *= 2) {
        __syncthreads();
        if (team.member() >= distance) total = Fold::combine(own[-distance * team.stride()], total);
        __syncthreads();
        *own = total;
    }
    __syncthreads();
}

KERNEL(Arguments a) {
    SHARED Total shared[THREADS];
    Total* own = shared + threadIdx.x;
    Scope scope{};
    int member = a.team.member();
    i64 first = blockIdx.y * a.piece, end = smaller(first + a.piece, a.length);
    FOR_EACH_LINE(line, a.lines, a.team) {
        bool exists = line < a.lines;
        i64 outer = line, column = a.inner.take(outer), step = a.is_reversed ? -a.inner.value : a.inner.value;
        i64 start = (outer * a.length + (a.is_reversed ? a.length - 1 : 0)) * a.inner.value + column;
        Total carry = Fold::identity();
        for (u32 piece = 0; exists && a.y && piece < blockIdx.y; piece++)
            carry = Fold::combine(carry, a.piece_totals[line * gridDim.y + piece]);

        for (i64 tile = first; tile < end; tile += a.team.size() * ITEMS) {
            i64 at = tile + member * ITEMS;
            Total terms[ITEMS], total = Fold::identity();
#pragma unroll
            for (int item = 0; item < ITEMS; item++) {
                bool is_inside = exists && at + item < end;
                terms[item] = is_inside ? Fold::term(a.x[start + (at + item) * step], 0, scope) : Fold::identity();
                total = Fold::combine(total, terms[item]);
            }
            scan_team(a.team, total, own);
            Total before = member > 0 ? Fold::combine(carry, own[-a.team.stride()]) : carry;
            carry = Fold::combine(carry, own[(a.team.size() - 1 - member) * a.team.stride()]);
#pragma unroll
            for (int item = 0; item < ITEMS; item++) {
                Total after = Fold::combine(before, terms[item]);
                if (exists && a.y && at + item < end)
                    a.y[start + (at + item) * step] = Fold::finish(a.is_exclusive ? before : after, scope);
                before = after;
            }
        }
        if (exists && !a.y && member == 0) a.piece_totals[line * gridDim.y + blockIdx.y] = carry;
    }
}
