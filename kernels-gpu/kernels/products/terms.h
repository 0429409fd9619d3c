// The terms of a sum, which travel in chunks of 16 bytes. `Term` is float, f16, bf16 or, if IS_INTEGER, i8.

#if IS_INTEGER
typedef i32 Sum;
#else
typedef float Sum;
#endif

typedef Pack<u32, 4> Chunk;
constexpr int CHUNK_TERMS = sizeof(Chunk) / sizeof(Term);

// Divides numbers under 2^31 by a multiplication and a shift.
struct Radix {
    u32 value, multiplier, shift;

    DEVICE int quotient(int number) const { return (u32(u64(u32(number)) * multiplier >> 32) + u32(number)) >> shift; }

    // Removes the lowest digit of a number, and returns it.
    DEVICE int take(int& number) const {
        int rest = quotient(number), digit = number - rest * int(value);
        number = rest;
        return digit;
    }
};

// The pointers only select a type.
DEVICE float widen(u32 bits, const float*) { return float_from_bits(bits); }
DEVICE float widen(u32 bits, const f16*) { return half_to_float(u16(bits)); }
DEVICE float widen(u32 bits, const bf16*) { return float_from_bits(bits << 16); }

DEVICE u32 code_of(float term) { return bits_of(term); }
DEVICE u32 code_of(f16 term) { return term.bits; }
DEVICE u32 code_of(bf16 term) { return term.bits; }

// N floats as whole words. Halves that were taken apart as they are loaded would make the thread wait for them.
template <typename T, int N> struct Floats {
    static constexpr int PER_WORD = 4 / sizeof(T), WORDS = (N + PER_WORD - 1) / PER_WORD;
    Pack<u32, WORDS> words;

    static DEVICE Floats load(const T* first) {
        if (N == 1) return {{{code_of(*first)}}};
        return {*(const Pack<u32, WORDS>*)first};
    }

    static DEVICE Floats repeat(T value) {
        Floats floats;
#pragma unroll
        for (int word = 0; word < WORDS; word++) floats.words.at[word] = code_of(value) * (PER_WORD > 1 ? 0x10001u : 1);
        return floats;
    }

    DEVICE float operator[](int index) const {
        return widen(words.at[index / PER_WORD] >> index % PER_WORD * 16, (const T*)nullptr);
    }
};

#if IS_INTEGER
DEVICE Sum dot(const Chunk& a, const Chunk& b, Sum sum) {
#pragma unroll
    for (int word = 0; word < 4; word++) sum = dot4(a.at[word], b.at[word], sum);
    return sum;
}

// Sums wrap.
DEVICE Sum plus(Sum a, Sum b) { return u32(a) + u32(b); }
#else
DEVICE float term_of(const Chunk& chunk, int index) { return Floats<Term, CHUNK_TERMS>{chunk}[index]; }

// Sets a term that is zero so far.
DEVICE void put_term(Chunk& chunk, int index, Term term) {
    constexpr int PER_WORD = CHUNK_TERMS / 4;
    chunk.at[index / PER_WORD] |= code_of(term) << index % PER_WORD * 16;
}

DEVICE Sum dot(const Chunk& a, const Chunk& b, Sum sum) {
#pragma unroll
    for (int index = 0; index < CHUNK_TERMS; index++) sum += term_of(a, index) * term_of(b, index);
    return sum;
}

DEVICE Sum plus(Sum a, Sum b) { return a + b; }
#endif

// A chunk of the left factor as terms. Unsigned bytes lose 128, as their zero point does in the epilogue.
DEVICE Chunk as_terms(Chunk chunk) {
#if IS_UNSIGNED
#pragma unroll
    for (int word = 0; word < 4; word++) chunk.at[word] ^= 0x80808080u;
#endif
    return chunk;
}
