// The windows over a channels-last image with AXES spatial axes, as the left factor. A product is a group.

struct Axis {
    Radix outputs, taps, stride;
    int inputs, dilation, padding;
};

// Which position of the image each tap of each window reads.
struct Geometry {
    Axis axes[AXES];

    struct Window {
        int image, origin[AXES];
    };
    struct Tap {
        int offset[AXES];
    };

    DEVICE Window window(int index) const {
        Window window;
#pragma unroll
        for (int axis = AXES - 1; axis >= 0; axis--) {
            const Axis& along = axes[axis];
            int output = along.outputs.take(index);
            window.origin[axis] = IS_TRANSPOSED ? output + along.padding : output * int(along.stride.value) - along.padding;
        }
        window.image = index;
        return window;
    }

    DEVICE Tap tap(int index) const {
        Tap tap;
#pragma unroll
        for (int axis = AXES - 1; axis >= 0; axis--) tap.offset[axis] = axes[axis].taps.take(index) * axes[axis].dilation;
        return tap;
    }

    // Whether the tap falls on the image. If so, `position` counts through the whole batch.
    DEVICE bool locate(const Window& window, const Tap& tap, u32& position) const {
        bool is_inside = true;
        position = window.image;
#pragma unroll
        for (int axis = 0; axis < AXES; axis++) {
            int at = window.origin[axis] + (IS_TRANSPOSED ? -tap.offset[axis] : tap.offset[axis]);
            if (IS_TRANSPOSED) {
                is_inside &= at >= 0;
                at = larger(at, 0);
                is_inside &= axes[axis].stride.take(at) == 0;
            }
            is_inside &= u32(at) < u32(axes[axis].inputs);
            position = position * axes[axis].inputs + at;
        }
        return is_inside;
    }
};

struct Windows {
    const Chunk* image;
    // The byte that padding stands for, unless that is zero.
    const u8* zero_point;
    Geometry geometry;
    Radix group_chunks;
    u32 position_chunks;

    struct Row {
        const Chunk* group;
        Geometry::Window window;
    };
    struct Cursor {
        Geometry::Tap tap;
        int chunk;
    };

    DEVICE Row row(int group, int index) const { return {image + group * group_chunks.value, geometry.window(index)}; }

    DEVICE Cursor cursor(int index) const {
        int chunk = group_chunks.take(index);
        return {geometry.tap(index), chunk};
    }

    DEVICE Chunk fetch(const Row& row, const Cursor& cursor) const {
        u32 position, padding = IS_INTEGER && zero_point ? *zero_point * 0x01010101u : 0;
        Chunk chunk = {{padding, padding, padding, padding}};
        if (geometry.locate(row.window, cursor.tap, position)) chunk = row.group[u64(position) * position_chunks + cursor.chunk];
        return chunk;
    }
};
