// A batch of products of a LEFT and a RIGHT factor, whose results lie below or beside each other.

struct Problem {
    // The number of the grid's first block, where one grid is not enough.
    i64 first_block;
    LEFT left;
    RIGHT right;
    Epilogue epilogue;
    // Unless it is null, the sums go here as they are, for each split of the terms in turn.
    Sum* partial;
    i64 result_length;
    int rows, columns, chunks, split_chunks;
    // How far each product's result is from the one before.
    int row_shift, column_shift;
    Radix column_blocks, row_blocks, splits;

    // A block's part.
    struct Share {
        int column_block, row_block, split, product;
    };

    DEVICE Share share() const {
        int block = int(first_block) + blockIdx.x;
        int column_block = column_blocks.take(block), row_block = row_blocks.take(block), split = splits.take(block);
        return {column_block, row_block, split, block};
    }

    template <int WIDTH> DEVICE Epilogue::Fetched<WIDTH> prefetch(const Share& share, int row, int column) const {
        if (partial || row >= rows || column >= columns) return {};
        return epilogue.fetch<WIDTH>(i64(share.product) * row_shift + row, share.product * column_shift + column);
    }

    template <int WIDTH>
    DEVICE void deliver(const Share& share, int row, int column, const Pack<Sum, WIDTH>& sums, const Epilogue::Fetched<WIDTH>& fetched) const {
        if (row >= rows || column >= columns) return;
        i64 result_row = i64(share.product) * row_shift + row;
        column += share.product * column_shift;
        if (partial) *(Pack<Sum, WIDTH>*)(partial + share.split * result_length + result_row * epilogue.columns + column) = sums;
        else epilogue.finish(sums, fetched, result_row, column);
    }
};
