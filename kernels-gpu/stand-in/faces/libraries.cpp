// libcublasLt and libcudnn: plain loops that follow NVIDIA's manuals, and so check how we describe a problem to them.
#include <cstring>
#include <map>
#include <vector>

#include "../core.h"

using namespace stand_in;

extern "C" int cuCtxGetCurrent(intptr_t* context);

namespace {

enum Element { F32, F16, BF16 };

float load(const void* all, Element element, int64_t at) {
    if (element == F32) return ((const float*)all)[at];
    return element == F16 ? float(((const _Float16*)all)[at]) : __builtin_bit_cast(float, uint32_t(((const uint16_t*)all)[at]) << 16);
}

void store(void* all, Element element, int64_t at, float value) {
    uint32_t bits = __builtin_bit_cast(uint32_t, value);
    if (element == F32) ((float*)all)[at] = value;
    else if (element == F16) ((_Float16*)all)[at] = value;
    else ((uint16_t*)all)[at] = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// Any handle or descriptor: its attributes, by the libraries' numbers or by those below.
struct Object {
    std::map<int, std::vector<int64_t>> attributes;

    const std::vector<int64_t>& all(int name) const {
        if (!attributes.count(name)) fail("a library needs the attribute " + std::to_string(name));
        return attributes.at(name);
    }
    int64_t one(int name, int64_t otherwise) const { return attributes.count(name) ? all(name)[0] : otherwise; }
    const Object& at(int name) const { return *(Object*)all(name)[0]; }
    int set(int name, const void* values, size_t count, size_t bytes) {
        attributes[name].assign(count, 0);
        for (size_t index = 0; index < count; index++) memcpy(&attributes[name][index], (char*)values + index * bytes, bytes);
        return 0;
    }
};
constexpr int LAYOUT = -1, STREAM = -2, IS_TF32 = -3;

int create(Object** object, Object value = {}) {
    auto lock = enter();
    return count_live("objects of libraries", 1), *object = new Object(value), 0;
}

int destroy(Object* object) {
    auto lock = enter();
    return count_live("objects of libraries", -1), delete object, 0;
}

int submit(Handle stream, std::function<void()> work) {
    intptr_t context;
    if (cuCtxGetCurrent(&context) || !context) fail("a library is called without a context");
    auto lock = enter();
    return compute(context - 1, stream, work);
}

float rounded(float value, bool is_tf32) {
    return is_tf32 ? __builtin_bit_cast(float, (__builtin_bit_cast(uint32_t, value) + 0x1000) & ~0x1fffu) : value;
}

// An operand of cuBLASLt, after its transposition.
struct Matrix {
    Element element;
    int64_t rows, columns, down, across, batch, batch_stride;

    Matrix(const Object* layout, bool is_transposed) {
        auto& sizes = layout->all(LAYOUT);
        element = sizes[0] == 0 ? F32 : sizes[0] == 2 ? F16 : BF16;
        rows = sizes[1], columns = sizes[2], down = 1, across = sizes[3], batch = layout->one(5, 1), batch_stride = layout->one(6, 0);
        if (across < rows) fail("a matrix's columns overlap");
        if (is_transposed) std::swap(rows, columns), std::swap(down, across);
    }
    int64_t at(int64_t matrix, int64_t row, int64_t column) const { return matrix * batch_stride + row * down + column * across; }
};

// An operand of cuDNN.
struct Tensor {
    std::vector<int64_t> shape, strides;
    void* data = nullptr;

    Tensor(const Object& tensor, const Object& pack) : shape(tensor.all(902)), strides(tensor.all(903)) {
        for (size_t index = 0; index < pack.all(1000).size(); index++)
            if (pack.all(1000)[index] == tensor.all(906)[0]) data = (void*)pack.all(1001)[index];
    }
    int64_t at(int64_t n, int64_t c, int64_t h, int64_t w) const {
        return n * strides[0] + c * strides[1] + h * strides[2] + w * strides[3];
    }
};

// The engines that the heuristics rank: the first rounds f32 to TF32, and says so.
constexpr int ENGINES = 2;

}  // namespace

extern "C" {

size_t cublasLtGetVersion() { return 130000; }
size_t cublasLtGetCudartVersion() { return 13000; }
const char* cublasLtGetStatusString(int status) { return status_name(status); }
int cublasLtCreate(Object** handle) { return create(handle); }
int cublasLtDestroy(Object* handle) { return destroy(handle); }
int cublasLtMatmulDescCreate(Object** operation, int compute, int) { return create(operation, {{{IS_TF32, {compute == 77}}}}); }
int cublasLtMatmulDescDestroy(Object* operation) { return destroy(operation); }
int cublasLtMatmulDescSetAttribute(Object* it, int name, const void* value, size_t bytes) { return it->set(name, value, 1, bytes); }
int cublasLtMatmulPreferenceCreate(Object** preference) { return create(preference); }
int cublasLtMatmulPreferenceDestroy(Object* preference) { return destroy(preference); }
int cublasLtMatmulPreferenceSetAttribute(Object* it, int name, const void* value, size_t bytes) { return it->set(name, value, 1, bytes); }
int cublasLtMatrixLayoutCreate(Object** layout, int type, int64_t rows, int64_t columns, int64_t stride) {
    return create(layout, {{{LAYOUT, {type, rows, columns, stride}}}});
}
int cublasLtMatrixLayoutDestroy(Object* layout) { return destroy(layout); }
int cublasLtMatrixLayoutSetAttribute(Object* it, int name, const void* value, size_t bytes) { return it->set(name, value, 1, bytes); }
int cublasLtMatmulAlgoGetHeuristic(void*, void*, void*, void*, void*, void*, void*, int, void* result, int* count) {
    return memset(result, 0, 96), *count = 1, 0;
}

int cublasLtMatmul(void*, Object* operation, const float* alpha, void* left, Object* left_layout, void* right,
                   Object* right_layout, const float* beta, void*, void*, void* result, Object* result_layout, void*,
                   void*, size_t, Handle stream) {
    Matrix a(left_layout, operation->one(3, 0)), b(right_layout, operation->one(4, 0)), c(result_layout, false);
    if (*alpha != 1 || *beta != 0 || a.columns != b.rows || c.rows != a.rows || c.columns != b.columns ||
        a.batch != c.batch || b.batch != c.batch)
        fail("the operands of cublasLtMatmul do not fit each other");
    return submit(stream, [=, is_tf32 = operation->one(IS_TF32, 0)] {
        for (int64_t at = 0; at < c.batch * c.columns * c.rows; at++) {
            int64_t row = at % c.rows, column = at / c.rows % c.columns, matrix = at / c.rows / c.columns;
            double sum = 0;
            for (int64_t term = 0; term < a.columns; term++)
                sum += rounded(load(left, a.element, a.at(matrix, row, term)), is_tf32) *
                       rounded(load(right, b.element, b.at(matrix, term, column)), is_tf32);
            store(result, c.element, c.at(matrix, row, column), sum);
        }
    });
}

size_t cudnnGetVersion() { return 90000; }
size_t cudnnGetCudartVersion() { return 13000; }
const char* cudnnGetErrorString(int status) { return status_name(status); }
int cudnnCreate(Object** handle) { return create(handle); }
int cudnnDestroy(Object* handle) { return destroy(handle); }
int cudnnSetStream(Object* handle, Handle stream) { return handle->set(STREAM, &stream, 1, sizeof stream); }
int cudnnBackendCreateDescriptor(int, Object** descriptor) { return create(descriptor); }
int cudnnBackendDestroyDescriptor(Object* descriptor) { return destroy(descriptor); }
int cudnnBackendFinalize(Object*) { return 0; }
int cudnnBackendSetAttribute(Object* it, int name, int type, int64_t count, const void* values) {
    bool is_wide = type == 0 || type == 3 || type == 6 || type == 15;
    return it->set(name, values, count, is_wide ? 8 : 4);
}

int cudnnBackendGetAttribute(Object* it, int name, int, int64_t, int64_t* count, void* values) {
    constexpr int RESULTS = 202, ENGINE = 300, WORKSPACE = 402, NUMERICAL_NOTES = 1303, TENSOR_CORE = 0;
    *count = name == RESULTS ? ENGINES : name == NUMERICAL_NOTES ? it->one(IS_TF32, 0) : name == ENGINE || name == WORKSPACE;
    for (int index = 0; index < *count; index++) {
        if (name == RESULTS || name == ENGINE) *((Object**)values)[index] = *it;
        if (name == RESULTS) ((Object**)values)[index]->attributes[IS_TF32] = {index == 0};
        if (name == WORKSPACE) *(int64_t*)values = 0;
        if (name == NUMERICAL_NOTES) *(int*)values = TENSOR_CORE;
    }
    return 0;
}

int cudnnBackendExecute(Object* handle, Object* plan, Object* pack) {
    const Object &engine = plan->at(401), &operation = engine.at(201).at(801), window = operation.at(702);
    Tensor filters(operation.at(703), *pack), image(operation.at(704), *pack), result(operation.at(705), *pack);
    int64_t type = operation.at(704).all(901)[0], per_group = filters.shape[0] / (image.shape[1] / filters.shape[1]);
    Element element = type == 0 ? F32 : type == 2 ? F16 : BF16;
    auto dilations = window.all(102), strides = window.all(103), after = window.all(104), before = window.all(105);
    for (int axis : {0, 1}) {
        int64_t span = (filters.shape[2 + axis] - 1) * dilations[axis] + 1;
        if (result.shape[2 + axis] != (image.shape[2 + axis] + before[axis] + after[axis] - span) / strides[axis] + 1)
            fail("the result of cuDNN's convolution has the wrong shape");
    }
    return submit((Handle)handle->one(STREAM, 0), [=, is_tf32 = engine.one(IS_TF32, 0)] {
        auto sum_at = [&](int64_t n, int64_t k, int64_t y, int64_t x) {
            double sum = 0;
            for (int64_t tap = 0; tap < filters.shape[2] * filters.shape[3]; tap++) {
                int64_t r = tap / filters.shape[3], h = y * strides[0] + r * dilations[0] - before[0];
                int64_t s = tap % filters.shape[3], w = x * strides[1] + s * dilations[1] - before[1];
                if (h < 0 || h >= image.shape[2] || w < 0 || w >= image.shape[3]) continue;
                for (int64_t c = 0, first = k / per_group * filters.shape[1]; c < filters.shape[1]; c++)
                    sum += rounded(load(image.data, element, image.at(n, first + c, h, w)), is_tf32) *
                           rounded(load(filters.data, element, filters.at(k, c, r, s)), is_tf32);
            }
            return sum;
        };
        for (int64_t n = 0; n < result.shape[0]; n++)
            for (int64_t k = 0; k < result.shape[1]; k++)
                for (int64_t y = 0; y < result.shape[2]; y++)
                    for (int64_t x = 0; x < result.shape[3]; x++) store(result.data, element, result.at(n, k, y, x), sum_at(n, k, y, x));
    });
}

}
