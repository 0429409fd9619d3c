// What the stand-in pretends to be, and how it complains.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <map>

#include "core.h"

namespace stand_in {
namespace {

std::string text_setting(const char* name, const char* otherwise) {
    const char* value = getenv(name);
    return value && *value ? value : otherwise;
}

// Nothing here is ever destroyed, since other threads may call while the process exits.
auto& live = *new std::map<std::string, long>;

__attribute__((destructor)) void report_leaks() {
    if (!setting("STAND_IN_LEAKS", 0)) return;
    std::string leaks;
    for (auto& [sort, count] : live)
        if (count) leaks += " " + sort + "=" + std::to_string(count);
    if (!leaks.empty()) fail("never released:" + leaks);
}

}  // namespace

long setting(const char* name, long otherwise) {
    std::string value = text_setting(name, "");
    return value.empty() ? otherwise : atol(value.c_str());
}

const Machine& machine() {
    static const Machine& made = *[] {
        auto* it = new Machine;
        it->architecture = text_setting("STAND_IN_ARCHITECTURE", "sm_90");
        it->headers = text_setting("STAND_IN_HEADERS", STAND_IN_HEADERS);
        it->dump = text_setting("STAND_IN_DUMP", "");
        it->is_amd = it->architecture.rfind("gfx", 0) == 0;
        it->devices = setting("STAND_IN_DEVICES", 1);
        it->wave = setting("STAND_IN_WAVE", it->architecture.rfind("gfx9", 0) == 0 ? 64 : 32);
        it->multiprocessors = setting("STAND_IN_MULTIPROCESSORS", 8);
        it->driver_version = setting("STAND_IN_DRIVER", it->is_amd ? 70125424 : 13000);
        it->memory_bytes = setting("STAND_IN_MEMORY", 8l << 30);
        it->shared_bytes = it->is_amd ? 64 << 10 : 48 << 10;
        return it;
    }();
    return made;
}

const char* status_name(int status) {
    switch (status) {
        case SUCCESS: return "no error";
        case INVALID_VALUE: return "invalid argument";
        case OUT_OF_MEMORY: return "out of memory";
        case NOT_INITIALIZED: return "initialization error";
        case NO_DEVICE: return "no device is detected";
        case INVALID_DEVICE: return "invalid device ordinal";
        case INVALID_IMAGE: return "device kernel image is invalid";
        case INVALID_CONTEXT: return "invalid device context";
        case INVALID_HANDLE: return "invalid resource handle";
        case ILLEGAL_STATE: return "the operation cannot be performed in the present state";
        case NOT_FOUND: return "named symbol not found";
        case NOT_READY: return "device not ready";
        case CAPTURE_UNSUPPORTED: return "operation not permitted when stream is capturing";
        case CAPTURE_INVALIDATED: return "operation failed due to a previous error during capture";
        default: return "unknown error";
    }
}

Status refuse(Status status, const std::string& why) {
    fprintf(stderr, "stand-in GPU: %s\n", why.c_str());
    return status;
}

void fail(const std::string& what) {
    refuse(SUCCESS, what);
    _exit(70);
}

std::unique_lock<std::mutex> enter() {
    static const pid_t first = getpid();
    static auto& mutex = *new std::mutex;
    if (getpid() != first) fail("the driver was called in a forked child");
    return std::unique_lock(mutex);
}

void count_live(const char* sort, int change) { live[sort] += change; }

}  // namespace stand_in
