/* Loads libraries from `sardonyx compile`, and runs each on zeros: compiled_model ./first.so ./second.so
 * It is not linked with libsardonyx, and its models have one input and give f32. */
#include <dlfcn.h>
#include <sardonyx.h>
#include <stdio.h>
#include <stdlib.h>

/* A handle belongs to the library that made it, so each call goes to that library. */
#define API(name) (__extension__(__typeof__(sardonyx_##name) *)dlsym(library, "sardonyx_" #name))
#define CHECK(call)                                     \
    do {                                                \
        if ((call) != SARDONYX_OK) {                    \
            fprintf(stderr, "%s\n", API(last_error)()); \
            exit(1);                                    \
        }                                               \
    } while (0)

/* Zeros for an input, with 1 for each length that is open. */
static sardonyx_tensor *zeros(void *library, const sardonyx_session *session, const char *input) {
    sardonyx_shape *declared, *fixed;
    sardonyx_dtype dtype;
    sardonyx_tensor *tensor;
    size_t lengths[8], rank;
    CHECK(API(session_input_shape)(session, input, &declared));
    CHECK(API(shape_dtype)(declared, &dtype));
    CHECK(API(shape_lengths)(declared, lengths, 8, &rank));
    if (rank > 8) fprintf(stderr, "the rank of %s is unknown or above 8\n", input), exit(1);
    for (size_t axis = 0; axis < rank; axis++)
        if (lengths[axis] == SARDONYX_DYNAMIC) lengths[axis] = 1;
    CHECK(API(shape_create)(dtype, lengths, rank, &fixed));
    CHECK(API(tensor_zeros)(fixed, &tensor));
    API(shape_destroy)(fixed);
    API(shape_destroy)(declared);
    return tensor;
}

static void run(void *library) {
    sardonyx_session *session;
    sardonyx_values *inputs, *outputs;
    char *input, *output;
    const void *data;
    CHECK(API(session_open_embedded)(NULL, NULL, &session));
    CHECK(API(session_input_name)(session, 0, &input));
    CHECK(API(session_output_name)(session, 0, &output));
    sardonyx_tensor *x = zeros(library, session, input), *y;
    CHECK(API(values_create)(&inputs));
    CHECK(API(values_set)(inputs, input, x));
    CHECK(API(session_run)(session, inputs, NULL, &outputs));
    CHECK(API(values_get)(outputs, output, &y));
    CHECK(API(tensor_data)(y, &data));
    printf("%s[0] = %.2f\n", output, *(const float *)data);

    API(tensor_destroy)(y);
    API(tensor_destroy)(x);
    API(values_destroy)(outputs);
    API(values_destroy)(inputs);
    API(string_destroy)(output);
    API(string_destroy)(input);
    API(session_destroy)(session);
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        /* RTLD_LOCAL works as well. */
        void *library = dlopen(argv[i], RTLD_NOW | RTLD_GLOBAL);
        if (!library) return fprintf(stderr, "%s\n", dlerror()), 1;
        run(library);
        dlclose(library);
    }
    return 0;
}
