// libnvrtc, libhiprtc, and the part of libamd_comgr that lists targets.
#include <algorithm>
#include <cstring>

#include "../core.h"

using namespace stand_in;

namespace {

constexpr int INVALID_OPTION = 5, COMPILATION_FAILED = 6;
constexpr int CAPABILITIES[] = {75, 80, 86, 89, 90, 100, 120};
constexpr const char* TARGETS[] = {"amdgcn-amd-amdhsa--gfx90a",  "amdgcn-amd-amdhsa--gfx942",  "amdgcn-amd-amdhsa--gfx1030",
                                   "amdgcn-amd-amdhsa--gfx1100", "amdgcn-amd-amdhsa--gfx1201"};

struct Program {
    std::string source, image, log;
};

// The back end's own target.h is for the real compiler, so it is ignored.
int build(Program* program, int count, const char** options) {
    std::string flag = machine().is_amd ? "--offload-arch=" : "--gpu-architecture=";
    for (int index = 0; index < count; index++)
        if (std::string option = options[index]; option.rfind(flag, 0) == 0)
            return compile(program->source, option.substr(flag.size()), program->image, program->log) ? 0 : COMPILATION_FAILED;
    return INVALID_OPTION;
}

}  // namespace

#define COMPILER(prefix, Code, major_version)                                                                       \
    int prefix##Version(int* major, int* minor) { return *major = major_version, *minor = compiler_revision(), 0; } \
    const char* prefix##GetErrorString(int status) { return status == INVALID_OPTION ? "invalid option" : "compilation failed"; } \
    int prefix##CreateProgram(Program** program, const char* source, const char*, int, const char**, const char**) { \
        return *program = new Program{source, "", ""}, 0;                                                           \
    }                                                                                                               \
    int prefix##DestroyProgram(Program** program) { return delete *program, 0; }                                    \
    int prefix##CompileProgram(Program* program, int count, const char** options) { return build(program, count, options); } \
    int prefix##GetProgramLogSize(Program* program, size_t* bytes) { return *bytes = program->log.size() + 1, 0; }  \
    int prefix##GetProgramLog(Program* program, char* log) { return strcpy(log, program->log.c_str()), 0; }         \
    int prefix##Get##Code##Size(Program* program, size_t* bytes) { return *bytes = program->image.size(), 0; }      \
    int prefix##Get##Code(Program* program, char* code) { return program->image.copy(code, std::string::npos), 0; }

extern "C" {

COMPILER(nvrtc, CUBIN, setting("STAND_IN_NVRTC", 13))
COMPILER(hiprtc, Code, 9)

int nvrtcGetNumSupportedArchs(int* count) { return *count = std::size(CAPABILITIES), 0; }
int nvrtcGetSupportedArchs(int* all) { return std::copy(CAPABILITIES, std::end(CAPABILITIES), all), 0; }
int amd_comgr_get_isa_count(size_t* count) { return *count = std::size(TARGETS), 0; }
int amd_comgr_get_isa_name(size_t index, const char** name) { return *name = TARGETS[index], 0; }

}
