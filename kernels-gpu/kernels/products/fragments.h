// One shape for all matrix instructions: a wave multiplies 16 rows by 16 rows, each of two chunks, to 16 by 16 sums.
//
// Both factors are spread over the lanes alike, so the order of the terms within a row does not matter.

#if defined(MATRIX_MMA)
constexpr int FRAGMENT_WORDS = 4;
#elif defined(MATRIX_MFMA)
constexpr int FRAGMENT_WORDS = 2;
#elif defined(MATRIX_WMMA_GFX11)
constexpr int FRAGMENT_WORDS = 8;
#elif defined(MATRIX_WMMA_GFX12)
constexpr int FRAGMENT_WORDS = 4;
#else
#error the target has no matrix instructions
#endif

typedef Pack<u32, FRAGMENT_WORDS> Fragment;

// From shared memory, in which rows are `pitch` chunks apart.
DEVICE Fragment load_fragment(const Chunk* first, int pitch) {
    const Chunk* row = first + lane() % 16 * pitch;
    Fragment fragment;
#if defined(MATRIX_MMA)
    load_matrices(fragment.at, row + lane() / 16);
#else
    // Each run of 16 lanes has the next part of the rows, or on gfx11 all of them again.
    const u32* words = (const u32*)row + lane() / 16 * FRAGMENT_WORDS % 8;
    __builtin_memcpy(&fragment, __builtin_assume_aligned(words, alignof(Fragment)), sizeof(Fragment));
#endif
    return fragment;
}

struct Accumulator {
    static constexpr int COUNT = 16 * 16 / WAVE;
    Sum at[COUNT];

#if defined(MATRIX_MMA)
    static DEVICE int row(int index) { return lane() / 4 + index / 2 % 2 * 8; }
    static DEVICE int column(int index) { return lane() % 4 * 2 + index % 2 + index / 4 * 8; }

    // The instruction gives eight columns.
    DEVICE void add(const Fragment& left, const Fragment& right) {
        MULTIPLY(at, left.at, right.at[0], right.at[2]);
        MULTIPLY(at + 4, left.at, right.at[1], right.at[3]);
    }
#else
#if defined(MATRIX_WMMA_GFX11)
    static DEVICE int row(int index) { return index * 2 + lane() / 16; }
#else
    static DEVICE int row(int index) { return lane() / 16 * COUNT + index; }
#endif
    static DEVICE int column(int) { return lane() % 16; }

    DEVICE void add(const Fragment& left, const Fragment& right) { MULTIPLY(at, left.at, right.at); }
#endif
};

// What the core is made of.
struct Unit {
    static constexpr int COUNT = THREADS / WAVE, SIZE = 16, CHUNKS = 2, BEST_AREA = 32 * 32;
    static DEVICE int index() { return threadIdx.x / WAVE; }
};
