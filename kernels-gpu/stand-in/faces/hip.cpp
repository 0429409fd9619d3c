// libamdhip64.
#include <cstring>
#include <utility>

#include "../core.h"

using namespace stand_in;

namespace {

thread_local int current, last_error;

template <typename Call> int on_device(Call call) {
    auto lock = enter();
    int status = machine().devices && machine().is_amd ? call(current) : NO_DEVICE;
    if (status) last_error = status;
    return status;
}

bool exists(int device) { return device >= 0 && device < machine().devices; }

// At the offsets of hipDeviceProp_tR0600.
Status describe(char* properties) {
    memset(properties, 0, 1472);
    strcpy(properties, "Stand-in for tests");
    *(size_t*)(properties + 288) = machine().memory_bytes;
    *(size_t*)(properties + 296) = machine().shared_bytes;
    *(int*)(properties + 308) = machine().wave;
    *(int*)(properties + 388) = machine().multiprocessors;
    (machine().architecture + (machine().wave == 64 ? ":sramecc+:xnack-" : "")).copy(properties + 1160, 255);
    return SUCCESS;
}

}  // namespace

#define CALL(...) { return on_device([&]([[maybe_unused]] int device) { return __VA_ARGS__; }); }

extern "C" {

int hipRuntimeGetVersion(int* version) { return *version = machine().driver_version, SUCCESS; }
const char* hipGetErrorString(int status) { return status_name(status); }
int hipGetLastError() { return std::exchange(last_error, SUCCESS); }
int hipGetDeviceCount(int* count) CALL(*count = machine().devices, SUCCESS)
int hipGetDevice(int* index) CALL(*index = device, SUCCESS)
int hipSetDevice(int index) CALL(exists(index) ? (current = index, SUCCESS) : INVALID_DEVICE)
int hipGetDevicePropertiesR0600(char* properties, int index) CALL(exists(index) ? describe(properties) : INVALID_DEVICE)

int hipModuleLoadData(Handle* module, const void* image) CALL(load_module(device, module, image))
int hipModuleGetFunction(Handle* function, Handle module, const char* name) CALL(find_function(device, function, module, name))
int hipModuleUnload(Handle module) CALL(unload_module(device, module))
int hipMalloc(void** address, size_t bytes) CALL(allocate(device, address, bytes, false))
int hipFree(void* address) CALL(release(address, false))
int hipHostMalloc(void** address, size_t bytes, unsigned) CALL(allocate(device, address, bytes, true))
int hipHostFree(void* address) CALL(release(address, true))
int hipMemGetInfo(size_t* free, size_t* total) CALL(*free = free_bytes(device), *total = machine().memory_bytes, SUCCESS)
int hipStreamCreateWithFlags(Handle* stream, unsigned) CALL(create_stream(device, stream))
int hipStreamDestroy(Handle stream) CALL(destroy_stream(device, stream))
int hipStreamSynchronize(Handle stream) CALL(finish(device, stream))
int hipMemcpyAsync(void* to, void* from, size_t bytes, Direction kind, Handle stream) CALL(copy(device, to, from, bytes, kind, stream))
int hipMemsetAsync(void* to, int byte, size_t bytes, Handle stream) CALL(fill(device, to, byte, bytes, stream))
int hipModuleLaunchKernel(Handle function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                          unsigned shared_bytes, Handle stream, void** parameters, void** extra)
    CALL(launch(device, function, {gx, gy, gz}, {bx, by, bz}, shared_bytes, stream, parameters, extra))
int hipEventCreate(Handle* event) CALL(create_event(device, event, 0))
int hipEventDestroy(Handle event) CALL(destroy_event(device, event))
int hipEventRecord(Handle event, Handle stream) CALL(record(device, event, stream))
int hipStreamWaitEvent(Handle stream, Handle event, unsigned) CALL(follow(device, stream, event))
int hipEventSynchronize(Handle event) CALL(wait(device, event))
int hipEventQuery(Handle event) CALL(query(device, event))
int hipEventElapsedTime(float* milliseconds, Handle start, Handle end) CALL(elapsed(device, milliseconds, start, end))
int hipStreamBeginCapture(Handle stream, int mode) CALL(begin_capture(device, stream, mode))
int hipStreamEndCapture(Handle stream, Handle* graph) CALL(end_capture(device, stream, graph))
int hipGraphInstantiate(Handle* executable, Handle graph, Handle*, char*, size_t) CALL(instantiate(device, executable, graph))
int hipGraphDestroy(Handle graph) CALL(destroy_graph(device, graph))
int hipGraphLaunch(Handle executable, Handle stream) CALL(replay(device, executable, stream))
int hipGraphExecDestroy(Handle executable) CALL(destroy_executable(device, executable))

}
