// Weights of BITS bits with a scale for each block of BLOCK terms, as the right factor. They are widened in registers.
//
// A `Code` is u8 or a minifloat. ZERO_POINTS is one of the constants below.

constexpr int CENTRED = 0, PACKED = 1, REAL = 2, NO_ZERO_POINTS = 3;

// The pointers only select a type. Bits under those of 2^23 count units, which spares a slow conversion.
DEVICE float level_of(u32 bits, const u8*) { return float_from_bits(bits | 0x4b000000u) - 8388608.0f; }
template <typename Float> DEVICE float level_of(u32 bits, const Float*) {
    Float code;
    code.bits = bits;
    return code;
}

struct Blocks {
    const u8* codes;
    const Term* scales;
    const void* zero_points;
    i64 blocks;

    typedef i64 Row;
    typedef int Cursor;
    static constexpr int CHUNK_BYTES = CHUNK_TERMS * BITS / 8;
    // At most 16 bytes or 32 terms, within one block.
    static constexpr int LONGEST_RUN = (BITS == 8 || BLOCK == 16 ? 16 : 32) / CHUNK_TERMS;

    template <int RUN> struct Fetched {
        static constexpr int BYTES = RUN * CHUNK_BYTES, WORDS = (BYTES + 3) / 4;
        Pack<u32, WORDS> codes;
        Floats<Term, 1> scale, zero_point;
        u32 packed_zero_points, shift;

        DEVICE float term(int index) const {
            constexpr u32 MASK = (1 << BITS) - 1;
            float level = level_of(codes.at[index * BITS / 32] >> index * BITS % 32 & MASK, (const Code*)nullptr);
            if (ZERO_POINTS == CENTRED) level -= float(1 << (BITS - 1));
            if (ZERO_POINTS == PACKED) level -= float(packed_zero_points >> shift & MASK);
            if (ZERO_POINTS == REAL) level -= zero_point[0];
            return level * scale[0];
        }
    };

    DEVICE Row row(int, int index) const { return index; }
    DEVICE Cursor cursor(int chunk) const { return chunk; }

    template <int RUN = 1> DEVICE Fetched<RUN> fetch(Row row, Cursor chunk) const {
        Fetched<RUN> fetched = {};
        const u8* first = codes + row * blocks * (BLOCK / 8 * BITS) + i64(chunk) * CHUNK_BYTES;
        if (fetched.BYTES == 1) fetched.codes.at[0] = *first;
        else if (fetched.BYTES == 2) fetched.codes.at[0] = *(const u16*)first;
        else fetched.codes = *(const Pack<u32, Fetched<RUN>::WORDS>*)first;
        u32 block = u32(chunk) / (BLOCK / CHUNK_TERMS);
        fetched.scale = Floats<Term, 1>::load(scales + row * blocks + block);
        if (ZERO_POINTS == REAL) fetched.zero_point = Floats<Term, 1>::load((const Term*)zero_points + row * blocks + block);
        if (ZERO_POINTS == PACKED) {
            fetched.packed_zero_points = ((const u8*)zero_points)[row * ((blocks * BITS + 7) >> 3) + block * BITS / 8];
            fetched.shift = block * BITS % 8;
        }
        return fetched;
    }

    static DEVICE Chunk decode(const Fetched<1>& fetched) {
        Chunk chunk = {};
#pragma unroll
        for (int index = 0; index < CHUNK_TERMS; index++) put_term(chunk, index, Term(fetched.term(index)));
        return chunk;
    }

    static DEVICE Sum add(const Chunk& left, const Fetched<LONGEST_RUN>& fetched, int chunk, Sum sum) {
#pragma unroll
        for (int index = 0; index < CHUNK_TERMS; index++) sum += term_of(left, index) * fetched.term(chunk * CHUNK_TERMS + index);
        return sum;
    }
};
