// What fragments.h is without matrix instructions: a thread multiplies one chunk by another.

typedef Chunk Fragment;

DEVICE Fragment load_fragment(const Chunk* first, int) { return *first; }

struct Accumulator {
    static constexpr int COUNT = 1;
    Sum at[COUNT];

    static DEVICE int row(int) { return 0; }
    static DEVICE int column(int) { return 0; }
    DEVICE void add(const Fragment& left, const Fragment& right) { at[0] = dot(left, right, at[0]); }
};

struct Unit {
    static constexpr int COUNT = THREADS, SIZE = 1, CHUNKS = 1, BEST_AREA = 4 * 4;
    static DEVICE int index() { return threadIdx.x; }
};
