// Running a grid: one block at a time and one thread at a time, both in a shuffled order.
//
// A fiber calls one thread after another. Only when a thread must wait does it keep that fiber and start another, so a
// kernel that never synchronizes never switches.
#include <signal.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>

#include "core.h"

#ifndef __x86_64__
#error "the stand-in's fibers are written for x86-64"
#endif

// Saves the registers that a call preserves, leaves the stack pointer in `from`, and resumes `to`.
extern "C" __attribute__((visibility("hidden"))) void stand_in_switch(void** from, void* to);
asm(R"(
    .pushsection .text
stand_in_switch:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
    .popsection
)");

namespace stand_in {
namespace {

constexpr unsigned MOST_THREADS = 1024, SAVED_REGISTERS = 6;
constexpr size_t STACK_BYTES = 256 << 10, PAGE = 4096;

struct Wave {
    unsigned arrived, bytes, turn;
    // Two sets, since a lane may begin the next exchange while others still read this one.
    alignas(64) char slots[2][64 * MOST_EXCHANGED_BYTES];
};

const Module* module;
const Kernel* kernel;
Context* context;
const void* arguments;
void *caller, *suspended[MOST_THREADS];
Wave waves[MOST_THREADS / 32];
// `ready` is a stack, so one wave runs as far ahead of the others as it can.
unsigned order[MOST_THREADS], ready[MOST_THREADS], ready_count, started, ended, fibers, at_barrier, wave_shift;
int barrier_line;
std::minstd_rand dice(setting("STAND_IN_SEED", 1));

std::string source_line(int line) {
    size_t start = 0;
    while (--line > 0) start = module->source.find('\n', start) + 1;
    return module->source.substr(start, module->source.find('\n', start) - start);
}

[[noreturn]] void fail_in_kernel(const std::string& what, int line = 0) {
    auto [x, y, z] = context->block;
    fail(what + " in the kernel " + kernel->name + ", block (" + std::to_string(x) + ", " + std::to_string(y) + ", " +
         std::to_string(z) + "), thread " + std::to_string(context->thread.x) +
         (line ? "\n  line " + std::to_string(line) + ": " + source_line(line) : ""));
}

void fail_at(const char* what, const char* file, int line) {
    if (strcmp(file, "kernel.cu")) fail_in_kernel(std::string(what) + " at " + file + ":" + std::to_string(line));
    fail_in_kernel(what, line);
}

void on_signal(int signal) {
    fail_in_kernel(signal == SIGFPE ? "an integer division by zero or overflow" : "an access outside all live allocations");
}

// Catches a kernel's signals while it lives, on a stack that has room to word the message.
struct Traps {
    static constexpr int SIGNALS[] = {SIGSEGV, SIGBUS, SIGFPE};
    struct sigaction their_actions[3];
    stack_t their_stack;

    Traps() {
        static char room[STACK_BYTES];
        stack_t stack = {room, 0, sizeof room};
        sigaltstack(&stack, &their_stack);
        struct sigaction action = {};
        action.sa_handler = on_signal, action.sa_flags = SA_ONSTACK;
        for (int index = 0; index < 3; index++) sigaction(SIGNALS[index], &action, &their_actions[index]);
    }
    ~Traps() {
        for (int index = 0; index < 3; index++) sigaction(SIGNALS[index], &their_actions[index], nullptr);
        sigaltstack(&their_stack, nullptr);
    }
};

void run_threads();

void* new_fiber() {
    static char* stacks[MOST_THREADS];
    char*& stack = stacks[fibers];
    if (!stack) {
        stack = (char*)mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (stack == MAP_FAILED) fail("no memory for a thread's stack");
        mprotect(stack, PAGE, PROT_NONE);
    }
    // Staggered, or the tops of all stacks would compete for the same lines of the cache.
    void** top = (void**)(stack + STACK_BYTES - fibers++ * 448 % (16 * PAGE));
    top[-2] = (void*)run_threads;
    return top - 2 - SAVED_REGISTERS;
}

// Gives the processor to whatever can go on.
void yield(void** from) {
    if (ready_count) {
        context->thread.x = ready[--ready_count];
        return stand_in_switch(from, suspended[context->thread.x]);
    }
    if (started < kernel->threads) return stand_in_switch(from, new_fiber());
    if (ended == kernel->threads) return stand_in_switch(from, caller);
    if (at_barrier + ended == kernel->threads) fail_in_kernel("a barrier that some threads never reach", barrier_line);
    fail_in_kernel("a shuffle or matrix instruction that some lanes never reach");
}

void run_threads() {
    while (!ready_count && started < kernel->threads) {
        context->thread.x = order[started++];
        kernel->run_thread(arguments);
        ended++;
    }
    void* discarded;
    yield(&discarded);
}

void barrier(int line) {
    unsigned thread = context->thread.x;
    if (at_barrier && line != barrier_line)
        fail_in_kernel("a barrier other than that of line " + std::to_string(barrier_line), line);
    barrier_line = line;
    if (++at_barrier < kernel->threads) return yield(&suspended[thread]);
    at_barrier = 0;
    for (unsigned index = 0; index < kernel->threads; index++)
        if (order[index] != thread) ready[ready_count++] = order[index];
}

void* slot(unsigned bytes) {
    Wave& wave = waves[context->thread.x >> wave_shift];
    if (wave.arrived && wave.bytes != bytes) fail_in_kernel("lanes in different shuffles or matrix instructions");
    wave.bytes = bytes;
    return wave.slots[wave.turn] + (context->thread.x & (kernel->wave - 1)) * bytes;
}

const void* exchange() {
    unsigned thread = context->thread.x;
    Wave& wave = waves[thread >> wave_shift];
    const void* slots = wave.slots[wave.turn];
    if (++wave.arrived < kernel->wave) return yield(&suspended[thread]), slots;
    wave.arrived = 0, wave.turn ^= 1;
    for (unsigned other = 1; other < kernel->wave; other++) ready[ready_count++] = thread ^ other;
    return slots;
}

}  // namespace

void run_grid(const Module& launched, Index grid, const void* launch_arguments) {
    module = &launched, kernel = launched.kernel, context = kernel->context, arguments = launch_arguments;
    *context = {{}, {}, grid, barrier, slot, exchange, fail_at};
    wave_shift = __builtin_ctz(kernel->wave);
    std::iota(order, order + kernel->threads, 0);
    std::shuffle(order, order + kernel->threads, dice);

    Traps traps;

    // A step that shares no factor with the count visits every block once.
    uint64_t blocks = uint64_t(grid.x) * grid.y * grid.z, block = dice() % blocks, step = dice() % blocks;
    while (std::gcd(step, blocks) != 1) step++;
    for (uint64_t done = 0; done < blocks; done++, block = (block + step) % blocks) {
        context->block = {unsigned(block % grid.x), unsigned(block / grid.x % grid.y), unsigned(block / grid.x / grid.y)};
        memset(kernel->shared_start, 0xff, kernel->shared_end - kernel->shared_start);
        started = ended = fibers = 0;
        stand_in_switch(&caller, new_fiber());
    }
}

}  // namespace stand_in
