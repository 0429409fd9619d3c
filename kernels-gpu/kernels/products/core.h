// A block's product of two tiles in shared memory, on the units of lanes.h or fragments.h.

// An odd number of chunks between rows puts neighbouring rows in different banks.
template <int ROWS, int CHUNKS> struct Tile {
    static constexpr int PITCH = CHUNKS + 1;
    Chunk at[ROWS][PITCH];
};

// How many of so many units lie along the rows, when the longer side is always the one that is halved.
template <int UNITS, int ROWS, int COLUMNS> struct UnitsDown {
    static constexpr bool IS_TALL = ROWS >= COLUMNS;
    static constexpr int VALUE = (IS_TALL ? 2 : 1) * UnitsDown<UNITS / 2, IS_TALL ? ROWS / 2 : ROWS, IS_TALL ? COLUMNS : COLUMNS / 2>::VALUE;
};
template <int ROWS, int COLUMNS> struct UnitsDown<1, ROWS, COLUMNS> {
    static constexpr int VALUE = 1;
};

// The units form SLICES teams, which take turns along the terms and each have sums for the whole tile.
template <int ROWS, int COLUMNS, int SLICES = 1> struct Core {
    static constexpr int TEAM = Unit::COUNT / SLICES, DOWN = UnitsDown<TEAM, ROWS, COLUMNS>::VALUE, ACROSS = TEAM / DOWN;
    static constexpr int HEIGHT = ROWS / Unit::SIZE / DOWN, BREADTH = COLUMNS / Unit::SIZE / ACROSS;
    static_assert(HEIGHT * BREADTH * TEAM * Unit::SIZE * Unit::SIZE == ROWS * COLUMNS, "the units must share the tile evenly");

    // The sums in shared memory.
    struct alignas(16) Staged {
        Sum at[SLICES][ROWS][COLUMNS + 4];
    };

    Accumulator sums[HEIGHT][BREADTH];

    static DEVICE int slice() { return SLICES > 1 ? Unit::index() / TEAM : 0; }
    static DEVICE int row(int down) { return (down * DOWN + Unit::index() % TEAM / ACROSS) * Unit::SIZE; }
    static DEVICE int column(int across) { return (across * ACROSS + Unit::index() % ACROSS) * Unit::SIZE; }

    // Adds the products of the first `chunks` chunks, and perhaps of the next one, which must be zeros.
    template <int CHUNKS> DEVICE void add(const Tile<ROWS, CHUNKS>& left, const Tile<COLUMNS, CHUNKS>& right, int chunks = CHUNKS) {
        constexpr int UNROLLED = Unit::SIZE > 1 ? 2 : 1;
#pragma unroll UNROLLED
        for (int chunk = slice() * Unit::CHUNKS; chunk < chunks; chunk += SLICES * Unit::CHUNKS) {
            Fragment rights[BREADTH];
#pragma unroll
            for (int across = 0; across < BREADTH; across++) rights[across] = load_fragment(&right.at[column(across)][chunk], CHUNKS + 1);
#pragma unroll
            for (int down = 0; down < HEIGHT; down++) {
                Fragment fragment = load_fragment(&left.at[row(down)][chunk], CHUNKS + 1);
#pragma unroll
                for (int across = 0; across < BREADTH; across++) sums[down][across].add(fragment, rights[across]);
            }
        }
    }

    // Calls `visit(row, column, sum)` for this thread's sums.
    template <typename Visit> DEVICE void for_each(Visit visit) {
#pragma unroll
        for (int down = 0; down < HEIGHT; down++) {
#pragma unroll
            for (int across = 0; across < BREADTH; across++) {
#pragma unroll
                for (int index = 0; index < Accumulator::COUNT; index++) {
                    visit(row(down) + Accumulator::row(index), column(across) + Accumulator::column(index), sums[down][across].at[index]);
                }
            }
        }
    }

    DEVICE void stage(Staged& staged) {
        for_each([&](int row, int column, Sum sum) { staged.at[slice()][row][column] = sum; });
    }
};
