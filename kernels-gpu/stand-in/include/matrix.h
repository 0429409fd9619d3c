// The matrix instructions, emulated with wave_exchange. This follows target.h and precedes common.h.
//
// Which lane holds which element is as the PTX manual and AMD's guides to the instruction sets give it.

namespace stand_in {

// Each format gives the numbers in a word.
struct F16 {
    typedef float Sum;
    static constexpr int PER_WORD = 2;
    static Sum at(unsigned word, int index) { return half_to_float(word >> 16 * index); }
};
struct Bf16 : F16 {
    static Sum at(unsigned word, int index) { return float_from_bits(word >> 16 * index << 16); }
};
struct F32 {
    typedef float Sum;
    static constexpr int PER_WORD = 1;
    static Sum at(unsigned word, int) { return float_from_bits(word); }
};
struct Tf32 : F32 {
    static Sum at(unsigned word, int) { return isnan(float_from_bits(word)) ? float_from_bits(word) : float_from_bits((word + 0x1000) & ~0x1fffu); }
};
struct I8 {
    typedef int Sum;
    static constexpr int PER_WORD = 4;
    static Sum at(unsigned word, int index) { return (signed char)(word >> 8 * index); }
};

template <typename Format, int WORDS> struct Registers {
    typename Format::Sum at[WORDS][Format::PER_WORD];

    explicit Registers(const unsigned* words) {
        for (int word = 0; word < WORDS; word++) {
            for (int index = 0; index < Format::PER_WORD; index++) at[word][index] = Format::at(words[word], index);
        }
    }
};

template <typename Format, int A_WORDS, int B_WORDS> struct Factors {
    Registers<Format, A_WORDS> a;
    Registers<Format, B_WORDS> b;
};

template <typename Sum, int N> DEVICE Sum word_product(const Sum (&a)[N], const Sum (&b)[N]) {
    Sum sum = 0;
    for (int index = 0; index < N; index++) sum += a[index] * b[index];
    return sum;
}

DEVICE void add_to(float& sum, float term) { sum += term; }
DEVICE void add_to(int& sum, int term) { sum = unsigned(sum) + term; }

}  // namespace stand_in

#if defined(STAND_IN_SM) && STAND_IN_SM >= 80
#define MATRIX_MMA

// Lanes 8i to 8i + 7 name the rows of matrix i, and each run of four lanes gets one row of it.
DEVICE void load_matrices(unsigned* words, const void* row) {
    bool is_shared = row >= (const void*)__bss_start && row < (const void*)_end;
    if (!is_shared || (unsigned long)row % 16) stand_in::context.fail("a row of ldmatrix is misplaced", __FILE__, __LINE__);
    const void* const* rows = wave_exchange(row);
    unsigned lane = threadIdx.x % WAVE;
    for (int matrix = 0; matrix < 4; matrix++) __builtin_memcpy(words + matrix, (const char*)rows[8 * matrix + lane / 4] + lane % 4 * 4, 4);
}

// Lane 4g + t has word t of rows g and g + 8 of A in a0 and a1, and their word t + 4 in a2 and a3. It has those words of
// column g of B in b0 and b1, and columns 2t and 2t + 1 of row g and then of row g + 8 of the sums.
template <typename Format> DEVICE void mma(typename Format::Sum* sums, const unsigned* a, unsigned b0, unsigned b1) {
    unsigned b[2] = {b0, b1}, lane = threadIdx.x % WAVE;
    auto lanes = wave_exchange(stand_in::Factors<Format, 4, 2>{stand_in::Registers<Format, 4>(a), stand_in::Registers<Format, 2>(b)});
    for (int index = 0; index < 4; index++) {
        int row = lane / 4 + index / 2 * 8, column = lane % 4 * 2 + index % 2;
        typename Format::Sum sum = 0;
        for (int word = 0; word < 8; word++) {
            sum += stand_in::word_product(lanes[row % 8 * 4 + word % 4].a.at[row / 8 + word / 4 * 2], lanes[column * 4 + word % 4].b.at[word / 4]);
        }
        stand_in::add_to(sums[index], sum);
    }
}

#define STAND_IN_MATRIX(name, Format) \
    DEVICE void name(stand_in::Format::Sum* sums, const unsigned* a, unsigned b0, unsigned b1) { mma<stand_in::Format>(sums, a, b0, b1); }
STAND_IN_MATRIX(matrix_tf32, Tf32)

#elif defined(STAND_IN_GFX)
#if STAND_IN_GFX == 0x90a || (STAND_IN_GFX >= 0x940 && STAND_IN_GFX <= 0x950)
#define MATRIX_MFMA
#define STAND_IN_WORDS 2
#define STAND_IN_ROW(run, index) (4 * (run) + (index))
#elif STAND_IN_GFX >> 8 == 0x11
#define MATRIX_WMMA_GFX11
#define STAND_IN_WORDS 8
#define STAND_IN_ROW(run, index) (2 * (index) + (run))
#elif STAND_IN_GFX >> 4 == 0x120
#define MATRIX_WMMA_GFX12
#define STAND_IN_WORDS 4
#define STAND_IN_ROW(run, index) (8 * (run) + (index))
#endif

#ifdef STAND_IN_WORDS
// Lane 16r + i has the r-th part of row i of A and of column i of B, and some rows of column i of the sums. On gfx11 a
// part is the whole, and the two halves of the wave must agree.
template <typename Format> DEVICE void multiply_in_wave(typename Format::Sum* sums, const unsigned* a, const unsigned* b) {
    typedef stand_in::Registers<Format, STAND_IN_WORDS> Part;
    unsigned lane = threadIdx.x % WAVE;
    auto lanes = wave_exchange(stand_in::Factors<Format, STAND_IN_WORDS, STAND_IN_WORDS>{Part(a), Part(b)});
    if (STAND_IN_WORDS == 8 && __builtin_memcmp(lanes + lane, lanes + lane % 16, sizeof(*lanes))) {
        stand_in::context.fail("the halves of a wave give WMMA different factors", __FILE__, __LINE__);
    }
    for (int index = 0; index < 256 / WAVE; index++) {
        int row = STAND_IN_ROW(lane / 16, index);
        typename Format::Sum sum = 0;
        for (int word = 0; word < 8; word++) {
            int run = word / STAND_IN_WORDS * 16, own = word % STAND_IN_WORDS;
            sum += stand_in::word_product(lanes[run + row].a.at[own], lanes[run + lane % 16].b.at[own]);
        }
        stand_in::add_to(sums[index], sum);
    }
}

#define STAND_IN_MATRIX(name, Format) \
    DEVICE void name(stand_in::Format::Sum* sums, const unsigned* a, const unsigned* b) { multiply_in_wave<stand_in::Format>(sums, a, b); }
#ifdef MATRIX_MFMA
STAND_IN_MATRIX(matrix_f32, F32)
#endif
#endif
#endif

#ifdef STAND_IN_MATRIX
STAND_IN_MATRIX(matrix_f16, F16)
STAND_IN_MATRIX(matrix_bf16, Bf16)
STAND_IN_MATRIX(matrix_i8, I8)
#endif
