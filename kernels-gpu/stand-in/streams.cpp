// Streams, events and graphs. Work runs as late as it may, and only what was waited for, so a missing wait shows.
#include <dlfcn.h>

#include <chrono>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "core.h"

namespace stand_in {
namespace {

using Work = std::function<void()>;
using Queue = std::deque<Work>;

// One recording of an event.
struct Mark {
    std::shared_ptr<Queue> queue;
    bool has_happened = false, was_queried = false;
    std::chrono::steady_clock::time_point time = {};
};

struct Stream {
    int device;
    std::shared_ptr<Queue> queue = std::make_shared<Queue>();
    std::shared_ptr<Queue> captured = nullptr;
    bool is_invalidated = false;
};

struct Event {
    int device;
    bool is_timed;
    std::shared_ptr<Mark> mark = nullptr;
};

struct Graph {
    int device;
    std::shared_ptr<Queue> work;
};

// Handles are never reused, and no two sorts share one.
uintptr_t last_handle = 0x1000;

template <typename T> struct Registry {
    const char* sort;
    std::map<Handle, T>& all = *new std::map<Handle, T>;

    Status add(Handle* handle, T object) {
        all.emplace(*handle = Handle(last_handle += 16), std::move(object));
        count_live(sort, 1);
        return SUCCESS;
    }
    T& at(Handle handle) {
        auto found = all.find(handle);
        if (found == all.end()) fail(std::string("a handle is used that is none of the live ") + sort);
        return found->second;
    }
    T& at(int device, Handle handle) {
        if (at(handle).device != device) fail(std::string("one of another device's ") + sort + " is used");
        return at(handle);
    }
    Status remove(int device, Handle handle) {
        at(device, handle);
        all.erase(handle);
        count_live(sort, -1);
        return SUCCESS;
    }
};

Registry<Module> modules{"modules"};
Registry<Stream> streams{"streams"};
Registry<Event> events{"events"};
Registry<Graph> graphs{"graphs"}, executables{"executable graphs"};

// A function's handle is its module's plus this.
constexpr int FUNCTION = 8;

// The null stream, the legacy one and the thread's own.
bool is_default(Handle stream) { return uintptr_t(stream) <= 2; }

Stream& stream_at(int device, Handle handle) {
    static auto& defaults = *new std::map<int, Stream>;
    return is_default(handle) ? defaults.try_emplace(device, Stream{device}).first->second : streams.at(device, handle);
}

void run_first(Queue& queue) {
    Work work = std::move(queue.front());
    queue.pop_front();
    work();
}

void reach(const Mark& mark) {
    while (!mark.has_happened) run_first(*mark.queue);
}

Status enqueue(Stream& stream, Work work) {
    if (stream.is_invalidated) return CAPTURE_INVALIDATED;
    (stream.captured ? stream.captured : stream.queue)->push_back(std::move(work));
    return SUCCESS;
}

Status invalidate(Stream& stream, const std::string& what) {
    stream.is_invalidated = true;
    return refuse(CAPTURE_UNSUPPORTED, what + " on a stream that is being captured");
}

void require_device_memory(const void* address, size_t bytes) {
    if (!is_within(address, bytes, false))
        fail("a copy or fill of " + std::to_string(bytes) + " bytes is not within a live allocation on the device");
}

bool fits(Index grid, unsigned threads) {
    uint64_t most_x = machine().is_amd ? 0xffffffff / threads : 0x7fffffff;
    return grid.x && grid.y && grid.z && grid.x <= most_x && grid.y <= 65535 && grid.z <= 65535;
}

}  // namespace

Status load_module(int device, Handle* handle, const void* image) {
    Module module = {device, nullptr, nullptr, ""};
    Status status = open_module(image, module);
    return status ? status : modules.add(handle, std::move(module));
}

Status find_function(int device, Handle* function, Handle module, const char* name) {
    *function = (char*)module + FUNCTION;
    const Kernel* kernel = modules.at(device, module).kernel;
    return kernel && strcmp(kernel->name, name) ? NOT_FOUND : SUCCESS;
}

Status unload_module(int device, Handle module) {
    if (void* library = modules.at(module).library) dlclose(library);
    return modules.remove(device, module);
}

Status create_stream(int device, Handle* stream) { return streams.add(stream, {device}); }

Status destroy_stream(int device, Handle stream) {
    Status status = finish(device, stream);
    return status ? status : streams.remove(device, stream);
}

Status finish(int device, Handle handle) {
    Stream& stream = stream_at(device, handle);
    if (stream.captured) return invalidate(stream, "a wait");
    Access access;
    while (!stream.queue->empty()) run_first(*stream.queue);
    return SUCCESS;
}

Status copy(int device, void* to, const void* from, size_t bytes, Direction direction, Handle handle) {
    Stream& stream = stream_at(device, handle);
    const void* host = direction == UPLOAD ? from : direction == DOWNLOAD ? to : nullptr;
    bool is_pinned = host && is_within(host, 1, true);
    if (host && is_within(host, 1, false)) fail("the host's side of a copy is on the device");
    if (host && !is_pinned && stream.captured) return invalidate(stream, "a copy of pageable memory");
    if (!host && to < (char*)from + bytes && from < (char*)to + bytes) fail("the two sides of a copy overlap");
    auto check = [=] {
        if (direction != DOWNLOAD) require_device_memory(to, bytes);
        if (direction != UPLOAD) require_device_memory(from, bytes);
        if (is_pinned && !is_within(host, bytes, true)) fail("a copy is not within a live pinned allocation");
    };
    check();
    return enqueue(stream, [=] { check(), memcpy(to, from, bytes); });
}

Status fill(int device, void* to, unsigned char byte, size_t bytes, Handle stream) {
    return enqueue(stream_at(device, stream), [=] { require_device_memory(to, bytes), memset(to, byte, bytes); });
}

Status launch(int device, Handle function, Index grid, Index block, unsigned shared_bytes, Handle stream,
              void** parameters, void** extra) {
    Handle module = (char*)function - FUNCTION;
    if (!modules.at(device, module).kernel) fail("a real compiler's code cannot be launched");
    const Kernel& kernel = *modules.at(module).kernel;
    std::string name = std::string("the kernel ") + kernel.name;
    if (block.x != kernel.threads || block.x > 1024 || block.x % kernel.wave || block.y != 1 || block.z != 1 || shared_bytes)
        return refuse(INVALID_VALUE, name + " cannot have blocks of " + std::to_string(block.x) + " threads");
    if (!fits(grid, block.x))
        return refuse(INVALID_VALUE, name + " cannot have a grid of " + std::to_string(grid.x) + " by " +
                                         std::to_string(grid.y) + " by " + std::to_string(grid.z));
    void* end = machine().is_amd ? (void*)3 : nullptr;
    if (!parameters == !extra || (extra && (extra[0] != (void*)1 || extra[2] != (void*)2 || extra[4] != end)))
        return refuse(INVALID_VALUE, name + " is not given its parameter in one of the two ways");
    size_t bytes = extra ? *(size_t*)extra[3] : kernel.argument_bytes;
    if (bytes != kernel.argument_bytes)
        fail(name + " takes " + std::to_string(kernel.argument_bytes) + " bytes, but is given " + std::to_string(bytes));
    if (bytes > 4096) return refuse(INVALID_VALUE, name + " takes more than 4096 bytes");

    std::vector<void*> words((bytes + 7) / 8);
    memcpy(words.data(), extra ? extra[1] : parameters[0], bytes);
    return enqueue(stream_at(device, stream), [=] {
        run_grid(modules.at(module), grid, words.data());
        for (void* word : words)
            if (is_overrun(word)) fail(name + " wrote just outside an allocation");
    });
}

Status compute(int device, Handle stream, std::function<void()> work) { return enqueue(stream_at(device, stream), work); }

Status create_event(int device, Handle* event, unsigned flags) {
    constexpr unsigned DISABLE_TIMING = 2;
    return events.add(event, {device, !(flags & DISABLE_TIMING)});
}

Status destroy_event(int device, Handle event) { return events.remove(device, event); }

Status record(int device, Handle event, Handle handle) {
    Stream& stream = stream_at(device, handle);
    if (stream.captured) return invalidate(stream, "an event");
    auto mark = events.at(device, event).mark = std::make_shared<Mark>(Mark{stream.queue});
    return enqueue(stream, [mark] { mark->has_happened = true, mark->time = std::chrono::steady_clock::now(); });
}

Status follow(int device, Handle handle, Handle event) {
    Stream& stream = stream_at(device, handle);
    if (stream.captured) return invalidate(stream, "a wait for outside work");
    auto mark = events.at(event).mark;
    return mark ? enqueue(stream, [mark] { reach(*mark); }) : SUCCESS;
}

Status wait(int, Handle event) {
    Access access;
    if (auto mark = events.at(event).mark) reach(*mark);
    return SUCCESS;
}

// The first answer is no, and the second yes, so that polling ends.
Status query(int device, Handle event) {
    auto mark = events.at(event).mark;
    if (!mark || mark->has_happened || mark->was_queried) return wait(device, event);
    mark->was_queried = true;
    return NOT_READY;
}

Status elapsed(int device, float* milliseconds, Handle start, Handle end) {
    Event &first = events.at(device, start), &second = events.at(device, end);
    if (!first.mark || !second.mark || !first.is_timed || !second.is_timed) return INVALID_HANDLE;
    if (!first.mark->has_happened || !second.mark->has_happened) return NOT_READY;
    *milliseconds = std::chrono::duration<float, std::milli>(second.mark->time - first.mark->time).count();
    return SUCCESS;
}

Status begin_capture(int device, Handle handle, int mode) {
    constexpr int RELAXED = 2;
    Stream& stream = stream_at(device, handle);
    if (mode != RELAXED) fail("a capture that is not relaxed would make allocations fail while it lasts");
    if (is_default(handle)) return refuse(CAPTURE_UNSUPPORTED, "the default stream cannot be captured");
    if (stream.captured) return ILLEGAL_STATE;
    stream.captured = std::make_shared<Queue>();
    return SUCCESS;
}

Status end_capture(int device, Handle handle, Handle* graph) {
    Stream& stream = stream_at(device, handle);
    *graph = nullptr;
    if (!stream.captured) return ILLEGAL_STATE;
    auto work = std::move(stream.captured);
    if (!stream.is_invalidated) return graphs.add(graph, {device, work});
    stream.is_invalidated = false;
    return CAPTURE_INVALIDATED;
}

Status instantiate(int device, Handle* executable, Handle graph) { return executables.add(executable, graphs.at(device, graph)); }
Status destroy_graph(int device, Handle graph) { return graphs.remove(device, graph); }
Status destroy_executable(int device, Handle executable) { return executables.remove(device, executable); }

Status replay(int device, Handle executable, Handle handle) {
    Stream& stream = stream_at(device, handle);
    if (stream.captured) return invalidate(stream, "a graph's launch");
    return enqueue(stream, [all = executables.at(device, executable).work] {
        for (Work& work : *all) work();
    });
}

}  // namespace stand_in
