// A GPU for tests, which runs the real kernels' source on the processor. See docs/gpu-testing.md.
//
// What a real driver refuses is refused with its status. What it would leave undefined ends the process, so that no
// caller can swallow it. The files in faces/ give this core the vendors' names.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>

#include "include/module.h"

namespace stand_in {

// CUDA and HIP agree on these numbers.
enum Status {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_INITIALIZED = 3,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    INVALID_IMAGE = 200,
    INVALID_CONTEXT = 201,
    INVALID_HANDLE = 400,
    ILLEGAL_STATE = 401,
    NOT_FOUND = 500,
    NOT_READY = 600,
    CAPTURE_UNSUPPORTED = 900,
    CAPTURE_INVALIDATED = 901,
};

enum Direction { UPLOAD = 1, DOWNLOAD = 2, WITHIN = 3 };

using Handle = void*;

// machine.cpp
struct Machine {
    std::string architecture, headers, dump;
    bool is_amd;
    int devices, wave, multiprocessors, driver_version;
    size_t memory_bytes, shared_bytes;
};
const Machine& machine();
long setting(const char* name, long otherwise);
const char* status_name(int status);
[[noreturn]] void fail(const std::string& what);
Status refuse(Status status, const std::string& why);
// Held during every call of a driver.
std::unique_lock<std::mutex> enter();
void count_live(const char* sort, int change);

// memory.cpp
Status allocate(int device, void** address, size_t bytes, bool is_pinned);
Status release(void* address, bool is_pinned);
size_t free_bytes(int device);
bool is_within(const void* address, size_t bytes, bool is_pinned);
// Whether something wrote just outside the allocation that holds this address.
bool is_overrun(const void* address);
// Device memory is accessible only while one of these lives.
struct Access {
    Access();
    ~Access();
};

// compiler.cpp
// Changes with the headers, so that no cache holds stale code.
int compiler_revision();
bool compile(const std::string& source, const std::string& architecture, std::string& image, std::string& log);
struct Module {
    int device;
    void* library;
    const Kernel* kernel;
    std::string source;
};
Status open_module(const void* image, Module& module);

// threads.cpp
void run_grid(const Module& module, Index grid, const void* arguments);

// streams.cpp. `device` is the calling thread's current one.
Status load_module(int device, Handle* module, const void* image);
Status find_function(int device, Handle* function, Handle module, const char* name);
Status unload_module(int device, Handle module);
Status create_stream(int device, Handle* stream);
Status destroy_stream(int device, Handle stream);
Status finish(int device, Handle stream);
Status copy(int device, void* to, const void* from, size_t bytes, Direction direction, Handle stream);
Status fill(int device, void* to, unsigned char byte, size_t bytes, Handle stream);
Status launch(int device, Handle function, Index grid, Index block, unsigned shared_bytes, Handle stream,
              void** parameters, void** extra);
Status compute(int device, Handle stream, std::function<void()> work);
Status create_event(int device, Handle* event, unsigned flags);
Status destroy_event(int device, Handle event);
Status record(int device, Handle event, Handle stream);
Status follow(int device, Handle stream, Handle event);
Status wait(int device, Handle event);
Status query(int device, Handle event);
Status elapsed(int device, float* milliseconds, Handle start, Handle end);
Status begin_capture(int device, Handle stream, int mode);
Status end_capture(int device, Handle stream, Handle* graph);
Status instantiate(int device, Handle* executable, Handle graph);
Status destroy_graph(int device, Handle graph);
Status replay(int device, Handle executable, Handle stream);
Status destroy_executable(int device, Handle executable);

}  // namespace stand_in
