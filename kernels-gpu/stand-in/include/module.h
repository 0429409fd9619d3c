// What a compiled kernel and the stand-in's core know of each other.
#pragma once

namespace stand_in {

struct Index {
    unsigned x, y, z;
};

constexpr unsigned MOST_EXCHANGED_BYTES = 256;

// The core fills this in.
struct Context {
    Index thread, block, grid;
    void (*barrier)(int line);
    // Gives the lane its slot in the wave's next exchange.
    void* (*slot)(unsigned bytes);
    // Waits for the wave, and gives all the slots.
    const void* (*exchange)();
    void (*fail)(const char* what, const char* file, int line);
};

// Each module exports one, as `stand_in_kernel`.
struct Kernel {
    const char* name;
    unsigned threads, wave, argument_bytes;
    void (*run_thread)(const void* arguments);
    Context* context;
    char *shared_start, *shared_end;
};

}  // namespace stand_in
