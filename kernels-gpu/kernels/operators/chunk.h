// ITEMS neighbouring elements of inputs that broadcast together.
//
// INPUTS(EACH) lists EACH(name, type, count), where the count is ITEMS, or 1 for an input that is a single value.

template <typename T> struct View {
    const T* data;
    // Whether the elements of a chunk are all one, or lie in an aligned row.
    i64 is_packed;
    Walk walk;
};

// The elements from `index` on. The last one before `end` stands in for any after it.
template <int N, typename T> DEVICE Pack<T, N> fetch(const View<T>& view, i64 index, i64 end) {
    Pack<T, N> pack;
    if (N == 1) {
        pack.at[0] = *view.data;
    } else if (view.is_packed && index + N <= end) {
        const T* first = view.data + view.walk.offset(index);
        if (view.walk.stride != 0) return *(const Pack<T, N>*)first;
#pragma unroll
        for (int item = 0; item < N; item++) pack.at[item] = *first;
    } else {
#pragma unroll
        for (int item = 0; item < N; item++) pack.at[item] = view.data[view.walk.offset(smaller(index + item, end - 1))];
    }
    return pack;
}

// Writes those of the elements that come before `end`.
template <typename T> DEVICE void store(T* data, i64 index, i64 end, const Pack<T, ITEMS>& pack) {
    if ((index & (ITEMS - 1)) == 0 && index + ITEMS <= end) {
        *(Pack<T, ITEMS>*)(data + index) = pack;
        return;
    }
#pragma unroll
    for (int item = 0; item < ITEMS; item++)
        if (index + item < end) data[index + item] = pack.at[item];
}

#define DECLARE_VIEW(name, T, N) View<T> name;
#define DECLARE_PACK(name, T, N) Pack<T, N> name;
#define FETCH_PACK(name, T, N) fetch<N>(views.name, index, end),
// The arguments of `compute` for one `item` of a `chunk`.
#define ITEM_OF_CHUNK(name, T, N) chunk.name.at[item % N],

struct Views { INPUTS(DECLARE_VIEW) };
struct Chunk { INPUTS(DECLARE_PACK) };

DEVICE Chunk fetch_chunk(const Views& views, i64 index, i64 end) { return Chunk{INPUTS(FETCH_PACK)}; }
