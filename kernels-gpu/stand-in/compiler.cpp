// Compiling a kernel with g++ to a shared library, and loading that.
#include <dlfcn.h>
#include <elf.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "core.h"

namespace stand_in {
namespace {

// Unrolled and vectorized, kernels run as fast as with -O3 and compile in two thirds of the time.
const std::string FLAGS =
    " -std=c++17 -O1 -fpeel-loops -ftree-vectorize -fexpensive-optimizations -march=native"
    " -pipe -shared -fPIC -nostdlib -nostdinc -s -fvisibility=hidden -fno-gnu-unique"
    " -fno-exceptions -fno-rtti -fno-threadsafe-statics -fno-asynchronous-unwind-tables -fno-stack-protector"
    " -fno-strict-aliasing -fno-math-errno -fno-trapping-math -ffp-contract=fast -malign-data=abi"
    " -fsanitize=alignment,bounds -fno-sanitize-recover=all -Werror=return-type -Werror=narrowing -fmax-errors=5 ";

// An image is this, the source and the library. It holds the source so that cached kernels can be dumped too.
struct Header {
    char magic[16], architecture[16];
    size_t source_bytes, library_bytes;
};
constexpr char MAGIC[16] = "stand-in kernel";

std::string read_all(FILE* file) {
    std::string text;
    char chunk[1 << 14];
    while (size_t bytes = fread(chunk, 1, sizeof chunk, file)) text.append(chunk, bytes);
    return text;
}

std::string read_file(const std::string& path) {
    FILE* file = fopen(path.c_str(), "rbe");
    if (!file) fail("cannot read " + path);
    std::string text = read_all(file);
    fclose(file);
    return text;
}

void write_file(const std::string& path, const std::string& text) {
    FILE* file = fopen(path.c_str(), "wbe");
    if (!file || fwrite(text.data(), 1, text.size(), file) != text.size() || fclose(file)) fail("cannot write " + path);
}

struct Scratch {
    std::string folder = std::string(getenv("TMPDIR") ?: "/tmp") + "/stand-in-XXXXXX", source, library;
    Scratch() {
        if (!mkdtemp(folder.data())) fail("cannot create " + folder);
        source = folder + "/kernel.cu", library = folder + "/kernel.so";
    }
    ~Scratch() { unlink(source.c_str()), unlink(library.c_str()), rmdir(folder.c_str()); }
};

// Returns the file's path, if sources are being dumped.
std::string dump(const std::string& source, const std::string& architecture) {
    if (machine().dump.empty()) return "";
    char name[64] = "kernel";
    sscanf(source.c_str(), "#define KERNEL_NAME %63s", name);
    std::string folder = machine().dump + "/" + architecture;
    mkdir(machine().dump.c_str(), 0777), mkdir(folder.c_str(), 0777);
    std::string path = folder + "/" + name + "-" + std::to_string(std::hash<std::string>()(source)) + ".cu";
    if (access(path.c_str(), F_OK)) write_file(path, source);
    return path;
}

size_t shared_bytes(const std::string& library) {
    auto* elf = (const Elf64_Ehdr*)library.data();
    auto* sections = (const Elf64_Shdr*)(library.data() + elf->e_shoff);
    size_t bytes = 0;
    for (int index = 0; index < elf->e_shnum; index++)
        if (sections[index].sh_type == SHT_NOBITS) bytes += sections[index].sh_size;
    return bytes;
}

}  // namespace

int compiler_revision() {
    std::string all = FLAGS;
    for (auto name : {"/module.h", "/target.h", "/matrix.h"}) all += read_file(machine().headers + name);
    return 1000 + std::hash<std::string>()(all) % 1000000000;
}

bool compile(const std::string& source, const std::string& architecture, std::string& image, std::string& log) {
    std::string dumped = dump(source, architecture);
    Scratch scratch;
    write_file(scratch.source, source);
    std::string target = (machine().is_amd ? "-DSTAND_IN_GFX=0x" : "-DSTAND_IN_SM=") + architecture.substr(3);
    std::string command = "cd '" + scratch.folder + "' && g++" + FLAGS + target + " -I'" + machine().headers +
                          "' -x c++ kernel.cu -o kernel.so -lgcc 2>&1";
    FILE* output = popen(command.c_str(), "re");
    if (!output) fail("cannot start g++");
    log = read_all(output);
    if (pclose(output)) {
        // The tuner would drop an optional kernel without a word.
        refuse(INVALID_VALUE, "a kernel does not compile " + dumped + "\n" + log);
        return false;
    }
    std::string library = read_file(scratch.library);
    if (size_t bytes = shared_bytes(library); bytes > machine().shared_bytes) {
        log = "the kernel uses too much shared data: " + std::to_string(bytes) + " bytes";
        refuse(INVALID_VALUE, log + " " + dumped);
        return false;
    }
    Header header = {{}, {}, source.size(), library.size()};
    memcpy(header.magic, MAGIC, sizeof MAGIC);
    architecture.copy(header.architecture, sizeof header.architecture - 1);
    image = std::string((char*)&header, sizeof header) + source + library;
    return true;
}

Status open_module(const void* image, Module& module) {
    // A real compiler's code loads, so that a model can be compiled with one, but it cannot be launched.
    if (!memcmp(image, ELFMAG, SELFMAG)) return SUCCESS;
    Header header;
    memcpy(&header, image, sizeof header);
    if (memcmp(header.magic, MAGIC, sizeof MAGIC)) return refuse(INVALID_IMAGE, "the code is not the stand-in's");
    const char* source = (const char*)image + sizeof header;
    module.source.assign(source, header.source_bytes);
    dump(module.source, header.architecture);

    // Kernels link nothing, which saves the linker's time.
    [[maybe_unused]] static void* mathematics = dlopen("libm.so.6", RTLD_NOW | RTLD_GLOBAL);
    Scratch scratch;
    write_file(scratch.library, std::string(source + header.source_bytes, header.library_bytes));
    module.library = dlopen(scratch.library.c_str(), RTLD_NOW);
    if (!module.library) return refuse(INVALID_IMAGE, dlerror());
    module.kernel = (const Kernel*)dlsym(module.library, "stand_in_kernel");
    if (!module.kernel) return refuse(INVALID_IMAGE, "the source declares no KERNEL");
    if (int(module.kernel->wave) != machine().wave) return refuse(INVALID_IMAGE, "the code is for another wave size");
    return SUCCESS;
}

}  // namespace stand_in
