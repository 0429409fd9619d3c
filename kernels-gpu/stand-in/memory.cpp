// Memory that starts poisoned, lies between guard pages, is never reused, and that the host cannot touch.
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "core.h"

namespace stand_in {
namespace {

constexpr size_t PAGE = 4096, ALIGNMENT = 256;
// Not a number in any float type.
constexpr char POISON = char(0xff);

struct Allocation {
    int device;
    bool is_pinned;
    size_t bytes;
    char* pages;
    size_t page_bytes;
};

auto& allocations = *new std::map<char*, Allocation>;
auto& used = *new std::map<int, size_t>;

size_t round_up(size_t bytes, size_t step) { return (bytes + step - 1) / step * step; }

// A protection key opens all the pages with one instruction. Without one, each allocation takes a system call.
int key() {
    static const int key = pkey_alloc(0, PKEY_DISABLE_ACCESS);
    return key;
}

void set_access(bool is_open) {
    if (key() >= 0) return void(pkey_set(key(), is_open ? 0 : PKEY_DISABLE_ACCESS));
    for (auto& [start, it] : allocations)
        if (!it.is_pinned) mprotect(it.pages, it.page_bytes, is_open ? PROT_READ | PROT_WRITE : PROT_NONE);
}

char* reserve(void* at, size_t bytes) {
    return (char*)mmap(at, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0), -1, 0);
}

const std::pair<char* const, Allocation>* holder(const void* address) {
    auto after = allocations.upper_bound((char*)address);
    if (after == allocations.begin()) return nullptr;
    auto& found = *--after;
    return address < found.first + found.second.bytes ? &found : nullptr;
}

}  // namespace

Access::Access() { set_access(true); }
Access::~Access() { set_access(false); }

size_t free_bytes(int device) { return machine().memory_bytes - used[device]; }

Status allocate(int device, void** address, size_t bytes, bool is_pinned) {
    if (bytes == 0) return refuse(INVALID_VALUE, "an allocation of no bytes");
    if (bytes > (is_pinned ? size_t(1) << 34 : free_bytes(device))) return OUT_OF_MEMORY;
    size_t page_bytes = round_up(bytes, PAGE), guard = 16 * PAGE;
    char* pages = reserve(nullptr, page_bytes + 2 * guard);
    if (pages == MAP_FAILED) return OUT_OF_MEMORY;
    pages += guard;
    if (mprotect(pages, page_bytes, PROT_READ | PROT_WRITE)) return OUT_OF_MEMORY;
    memset(pages, POISON, page_bytes);
    if (!is_pinned) {
        key() >= 0 ? pkey_mprotect(pages, page_bytes, PROT_READ | PROT_WRITE, key()) : mprotect(pages, page_bytes, PROT_NONE);
        used[device] += bytes;
    }
    char* start = pages + page_bytes - round_up(bytes, ALIGNMENT);
    allocations[start] = {device, is_pinned, bytes, pages, page_bytes};
    count_live(is_pinned ? "pinned allocations" : "allocations", 1);
    *address = start;
    return SUCCESS;
}

Status release(void* address, bool is_pinned) {
    auto found = allocations.find((char*)address);
    if (found == allocations.end() || found->second.is_pinned != is_pinned) fail("freeing what is not allocated");
    Allocation& it = found->second;
    reserve(it.pages, it.page_bytes);
    if (!is_pinned) used[it.device] -= it.bytes;
    count_live(is_pinned ? "pinned allocations" : "allocations", -1);
    allocations.erase(found);
    return SUCCESS;
}

bool is_within(const void* address, size_t bytes, bool is_pinned) {
    auto* found = holder(address);
    return found && found->second.is_pinned == is_pinned &&
           bytes <= size_t(found->first + found->second.bytes - (char*)address);
}

bool is_overrun(const void* address) {
    auto* found = holder(address);
    if (!found) return false;
    auto& [start, it] = *found;
    auto is_written = [](char byte) { return byte != POISON; };
    return std::any_of(std::max(it.pages, start - ALIGNMENT), start, is_written) ||
           std::any_of(start + it.bytes, it.pages + it.page_bytes, is_written);
}

}  // namespace stand_in
