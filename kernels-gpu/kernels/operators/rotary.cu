// Turns pairs of each head's values by the angles of its token.

struct Arguments {
    const Stored *x, *cosines, *sines;
    // Null if there is a row of angles for each token.
    const Index* positions;
    Stored* y;
    Fault* fault;
    i64 count, pairs, rows;
    Divisor head_size;
    // From a head to its token.
    Walk token;
};

KERNEL(Arguments a) {
    FOR_EACH(index, a.count) {
        i64 head = index, within = a.head_size.take(head);
        if (within >= 2 * a.pairs) {
            a.y[index] = a.x[index];
            continue;
        }
        bool is_second = INTERLEAVED ? within & 1 : within >= a.pairs;
        i64 distance = INTERLEAVED ? 1 : a.pairs, pair = INTERLEAVED ? within >> 1 : within - (is_second ? a.pairs : 0);
        Wide own = a.x[index], other = a.x[is_second ? index - distance : index + distance];
        i64 row = a.token.offset(head);
        if (a.positions) row = a.positions[row];
        if (row < 0 || row >= a.rows) {
            report(a.fault, row);
            continue;
        }
        Wide cosine = a.cosines[row * a.pairs + pair], sine = a.sines[row * a.pairs + pair];
        a.y[index] = Stored(own * cosine + (is_second ? other : -other) * sine);
    }
}
