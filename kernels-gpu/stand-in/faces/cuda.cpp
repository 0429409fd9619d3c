// libcuda.
#include <cstdio>
#include <vector>

#include "../core.h"

using namespace stand_in;

namespace {

bool is_initialized;
// A context's handle is its device's number plus one.
thread_local std::vector<intptr_t> contexts;

template <typename Call> int in_context(Call call) {
    auto lock = enter();
    return contexts.empty() ? INVALID_CONTEXT : call(int(contexts.back() - 1));
}

int check(int device) {
    auto lock = enter();
    return !is_initialized ? NOT_INITIALIZED : device < 0 || device >= machine().devices ? INVALID_DEVICE : SUCCESS;
}

}  // namespace

#define CALL(...) { return in_context([&]([[maybe_unused]] int device) { return __VA_ARGS__; }); }

extern "C" {

int cuInit(unsigned flags) {
    auto lock = enter();
    is_initialized = !flags && machine().devices && !machine().is_amd;
    return is_initialized ? SUCCESS : flags ? INVALID_VALUE : NO_DEVICE;
}
int cuDriverGetVersion(int* version) { return *version = machine().driver_version, SUCCESS; }
int cuGetErrorString(int status, const char** text) { return *text = status_name(status), SUCCESS; }
int cuDeviceGetCount(int* count) { return *count = machine().devices, check(0); }
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, check(ordinal); }
int cuDeviceGetName(char* name, int bytes, int device) { return snprintf(name, bytes, "Stand-in for tests"), check(device); }
int cuDeviceTotalMem_v2(size_t* bytes, int device) { return *bytes = machine().memory_bytes, check(device); }
int cuDeviceGetAttribute(int* value, int attribute, int device) {
    int capability = atoi(machine().architecture.c_str() + 3);
    switch (attribute) {
        case 8: *value = machine().shared_bytes; break;
        case 10: *value = machine().wave; break;
        case 16: *value = machine().multiprocessors; break;
        case 75: *value = capability / 10; break;
        case 76: *value = capability % 10; break;
        default: return INVALID_VALUE;
    }
    return check(device);
}

int cuDevicePrimaryCtxRetain(intptr_t* context, int device) { return *context = device + 1, check(device); }
int cuCtxGetCurrent(intptr_t* context) { return *context = contexts.empty() ? 0 : contexts.back(), check(0); }
int cuCtxPushCurrent_v2(intptr_t context) {
    if (check(context - 1)) return INVALID_CONTEXT;
    return contexts.push_back(context), SUCCESS;
}
int cuCtxPopCurrent_v2(intptr_t* context) {
    if (contexts.empty()) return INVALID_CONTEXT;
    if (context) *context = contexts.back();
    return contexts.pop_back(), SUCCESS;
}

int cuModuleLoadData(Handle* module, const void* image) CALL(load_module(device, module, image))
int cuModuleGetFunction(Handle* function, Handle module, const char* name) CALL(find_function(device, function, module, name))
int cuModuleUnload(Handle module) CALL(unload_module(device, module))
int cuMemAlloc_v2(void** address, size_t bytes) CALL(allocate(device, address, bytes, false))
int cuMemFree_v2(void* address) CALL(release(address, false))
int cuMemHostAlloc(void** address, size_t bytes, unsigned) CALL(allocate(device, address, bytes, true))
int cuMemFreeHost(void* address) CALL(release(address, true))
int cuMemGetInfo_v2(size_t* free, size_t* total) CALL(*free = free_bytes(device), *total = machine().memory_bytes, SUCCESS)
int cuStreamCreate(Handle* stream, unsigned) CALL(create_stream(device, stream))
int cuStreamDestroy_v2(Handle stream) CALL(destroy_stream(device, stream))
int cuStreamSynchronize(Handle stream) CALL(finish(device, stream))
int cuMemcpyHtoDAsync_v2(void* to, void* from, size_t bytes, Handle stream) CALL(copy(device, to, from, bytes, UPLOAD, stream))
int cuMemcpyDtoHAsync_v2(void* to, void* from, size_t bytes, Handle stream) CALL(copy(device, to, from, bytes, DOWNLOAD, stream))
int cuMemcpyDtoDAsync_v2(void* to, void* from, size_t bytes, Handle stream) CALL(copy(device, to, from, bytes, WITHIN, stream))
int cuMemsetD8Async(void* to, unsigned char byte, size_t bytes, Handle stream) CALL(fill(device, to, byte, bytes, stream))
int cuLaunchKernel(Handle function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                   unsigned shared_bytes, Handle stream, void** parameters, void** extra)
    CALL(launch(device, function, {gx, gy, gz}, {bx, by, bz}, shared_bytes, stream, parameters, extra))
int cuEventCreate(Handle* event, unsigned flags) CALL(create_event(device, event, flags))
int cuEventDestroy_v2(Handle event) CALL(destroy_event(device, event))
int cuEventRecord(Handle event, Handle stream) CALL(record(device, event, stream))
int cuStreamWaitEvent(Handle stream, Handle event, unsigned) CALL(follow(device, stream, event))
int cuEventSynchronize(Handle event) CALL(wait(device, event))
int cuEventQuery(Handle event) CALL(query(device, event))
int cuEventElapsedTime(float* milliseconds, Handle start, Handle end) CALL(elapsed(device, milliseconds, start, end))
int cuStreamBeginCapture_v2(Handle stream, int mode) CALL(begin_capture(device, stream, mode))
int cuStreamEndCapture(Handle stream, Handle* graph) CALL(end_capture(device, stream, graph))
int cuGraphInstantiateWithFlags(Handle* executable, Handle graph, unsigned long long) CALL(instantiate(device, executable, graph))
int cuGraphDestroy(Handle graph) CALL(destroy_graph(device, graph))
int cuGraphLaunch(Handle executable, Handle stream) CALL(replay(device, executable, stream))
int cuGraphExecDestroy(Handle executable) CALL(destroy_executable(device, executable))

}
