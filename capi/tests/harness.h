/* What the tests in C share. Each handle that they are given is destroyed by `end`. */
#include <sardonyx.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ASSERT(condition)                                                                                 \
    ((condition) ? (void)0                                                                                \
                 : (fprintf(stderr, "%s:%d: %s\n%s\n", __FILE__, __LINE__, #condition, sardonyx_last_error()), exit(1)))
#define OK(call) ASSERT(sardonyx_##call == SARDONYX_OK)
#define FAILS(call, status, message) \
    ASSERT(sardonyx_##call == SARDONYX_##status && strstr(sardonyx_last_error(), message))

/* The result of a function, as a value or as a handle of some kind. */
#define GET(type, function, ...)                                       \
    __extension__({                                                    \
        type got;                                                      \
        ASSERT(sardonyx_##function(__VA_ARGS__, &got) == SARDONYX_OK); \
        got;                                                           \
    })
#define KEEP(kind, handle) keep(handle, (destroyer)(void (*)(void))sardonyx_##kind##_destroy)
#define NEW(kind, function, ...) ((sardonyx_##kind *)KEEP(kind, GET(sardonyx_##kind *, function, __VA_ARGS__)))
#define TEXT(function, ...) ((char *)KEEP(string, GET(char *, function, __VA_ARGS__)))
#define EMPTY(kind)                                             \
    __extension__({                                             \
        sardonyx_##kind *made;                                  \
        ASSERT(sardonyx_##kind##_create(&made) == SARDONYX_OK); \
        (sardonyx_##kind *)KEEP(kind, made);                    \
    })

/* An array and its length, as two arguments. */
#define LIST(type, ...) (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}) / sizeof(type)
#define SHAPE(dtype, ...) NEW(shape, shape_create, SARDONYX_##dtype, LIST(size_t, __VA_ARGS__))
#define FLOATS(...) floats(LIST(float, __VA_ARGS__))
#define ADD(module, operation, ...) \
    GET(sardonyx_instruction, module_add_instruction, module, operation, LIST(sardonyx_instruction, __VA_ARGS__))
#define OPERATION(name) NEW(operation, operation_create, name, NULL)
#define OPTIONS(...) options_of(LIST(const char *, __VA_ARGS__))

typedef sardonyx_status (*destroyer)(void *);
static struct {
    void *handle;
    destroyer destroy;
} kept[4096];
static size_t kept_count;

static inline void *keep(void *handle, destroyer destroy) {
    ASSERT(kept_count < sizeof kept / sizeof *kept);
    kept[kept_count].destroy = destroy;
    return kept[kept_count++].handle = handle;
}

/* Oldest first, so that each handle outlives those that it came from. */
static inline void end(void) {
    for (size_t i = 0; i < kept_count; i++) ASSERT(kept[i].destroy(kept[i].handle) == SARDONYX_OK);
    memset(kept, 0, sizeof kept);
    kept_count = 0;
}

static inline sardonyx_options *options_of(const char **words, size_t count) {
    sardonyx_options *options = EMPTY(options);
    for (size_t i = 0; i < count; i += 2) OK(options_set(options, words[i], words[i + 1]));
    return options;
}

static inline sardonyx_tensor *floats(const float *elements, size_t count) {
    return NEW(tensor, tensor_create, SHAPE(F32, count), elements, count * sizeof(float));
}

static inline sardonyx_values *one(const char *name, const sardonyx_tensor *tensor) {
    sardonyx_values *values = EMPTY(values);
    OK(values_set(values, name, tensor));
    return values;
}

static inline bool holds(const sardonyx_values *values, const char *name, const sardonyx_tensor *expected) {
    return GET(bool, tensor_equal, NEW(tensor, values_get, values, name), expected);
}

/* y = operation(x), for a vector of any length. */
static inline sardonyx_program *unary(const sardonyx_operation *operation) {
    sardonyx_program *program = EMPTY(program);
    sardonyx_module *graph = NEW(module, program_module, program, NULL);
    sardonyx_instruction x = GET(sardonyx_instruction, module_add_parameter, graph, "x", SHAPE(F32, SARDONYX_DYNAMIC));
    OK(module_add_return(graph, "y", ADD(graph, operation, x)));
    return program;
}
