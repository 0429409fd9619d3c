/* Shapes, tensors, values and options. */
#include "harness.h"

static void shapes(void) {
    sardonyx_dimension dimensions[] = {{"batch", 1, 8, (size_t[]){2, 4}, 2}, {NULL, 3, 3, NULL, 0}};
    sardonyx_shape *dynamic = NEW(shape, shape_create_dynamic, SARDONYX_F32, dimensions, 2), *failed = dynamic;
    ASSERT(!strcmp(TEXT(shape_to_string, dynamic), "f32[batch in 1..=8, 3]"));
    sardonyx_dimension batch = GET(sardonyx_dimension, shape_dimension, dynamic, 0);
    ASSERT(!strcmp(batch.name, "batch") && batch.max == 8 && batch.preferred_count == 2 && batch.preferred[1] == 4);
    size_t lengths[2] = {0, 7}, count;
    ASSERT(GET(size_t, shape_lengths, dynamic, lengths, 1) == 2 && lengths[0] == SARDONYX_DYNAMIC && lengths[1] == 7);
    sardonyx_shape *halves = NEW(shape, shape_with_dtype, dynamic, SARDONYX_F16);
    ASSERT(GET(sardonyx_dtype, shape_dtype, halves) == SARDONYX_F16 && !GET(bool, shape_equal, halves, dynamic));
    ASSERT(GET(size_t, shape_strides, SHAPE(I64, 2, 3), lengths, 2) == 2 && lengths[0] == 3);
    ASSERT(GET(size_t, shape_element_count, SHAPE(I64, 2, 3)) == 6);
    ASSERT(GET(size_t, shape_byte_count, SHAPE(I64, 2, 3)) == 48);

    FAILS(shape_byte_count(dynamic, &count), BAD_PARAMETER, "is dynamic");
    FAILS(shape_dimension(dynamic, 2, &batch), BAD_PARAMETER, "must be below 2");
    FAILS(shape_create(99, NULL, 0, &failed), BAD_PARAMETER, "99 is not an element type");
    ASSERT(!failed);
    FAILS(shape_create(SARDONYX_F32, lengths, SIZE_MAX, &failed), BAD_PARAMETER, "no array has");
    dimensions[0].min = 9;
    FAILS(shape_create_dynamic(SARDONYX_F32, dimensions, 2, &failed), BAD_PARAMETER, "from 9 to 8");
}

static void tensors(void) {
    float elements[] = {1, 2, 3, 4, 5, 6};
    sardonyx_shape *transposed = NEW(shape, shape_create_strided, SARDONYX_F32, LIST(size_t, 3, 2), LIST(size_t, 1, 3));
    sardonyx_tensor *copy = NEW(tensor, tensor_create, transposed, elements, sizeof elements), *failed;
    sardonyx_tensor *view = NEW(tensor, tensor_wrap, transposed, elements, sizeof elements);
    ASSERT(!memcmp(GET(const void *, tensor_data, copy), (float[]){1, 4, 2, 5, 3, 6}, sizeof elements));
    ASSERT(GET(const void *, tensor_data, view) == elements && GET(bool, tensor_equal, copy, view));
    ASSERT(GET(bool, shape_equal, NEW(shape, tensor_shape, copy), SHAPE(F32, 3, 2)));
    ASSERT(!GET(void *, tensor_device_data, copy));

    sardonyx_tensor *zeros = NEW(tensor, tensor_zeros, SHAPE(F32, 2));
    sardonyx_values *before = one("x", zeros);
    *(float *)GET(void *, tensor_mutable_data, zeros) = 1;
    ASSERT(holds(before, "x", FLOATS(0, 0)) && GET(bool, tensor_equal, zeros, FLOATS(1, 0)));
    sardonyx_tensor *seeded = NEW(tensor, tensor_generate, transposed, 1);
    ASSERT(GET(bool, tensor_equal, seeded, NEW(tensor, tensor_generate, transposed, 1)));
    ASSERT(!GET(bool, tensor_equal, seeded, NEW(tensor, tensor_generate, transposed, 2)));
    ASSERT(GET(bool, tensor_equal, NEW(tensor, tensor_wrap, SHAPE(F32, 0), NULL, 0), floats(NULL, 0)));

    sardonyx_tensor *words = NEW(tensor, tensor_create_strings, SHAPE(STRING, 2), LIST(const char *, "one", "two"));
    ASSERT(!strcmp(TEXT(tensor_string, words, 1), "two"));
    FAILS(tensor_create_strings(SHAPE(STRING, 1), LIST(const char *, NULL), &failed), BAD_PARAMETER, "item 0 is null");
    FAILS(tensor_create_strings(SHAPE(STRING, 1), LIST(const char *, "\xff"), &failed), BAD_PARAMETER, "not UTF-8");
    FAILS(tensor_create(SHAPE(F32, 7), elements, sizeof elements, &failed), BAD_PARAMETER, "takes 28 bytes");
    FAILS(tensor_zeros(SHAPE(F32, SIZE_MAX / 2, 4), &failed), OUT_OF_MEMORY, "too large");
}

static void values(void) {
    sardonyx_values *values = one("a", FLOATS(1));
    sardonyx_tensor *failed;
    OK(values_set(values, "a", FLOATS(2)));
    OK(values_set_sequence(values, "list", one("item", FLOATS(3))));
    OK(values_set_map(values, "map", NEW(tensor, tensor_zeros, SHAPE(I64, 1)), FLOATS(4)));
    ASSERT(GET(size_t, values_count, values) == 3 && !strcmp(TEXT(values_name, values, 1), "list"));
    ASSERT(holds(values, "a", FLOATS(2)) && holds(NEW(values, values_get_items, values, "list"), "0", FLOATS(3)));
    ASSERT(holds(NEW(values, values_get_items, values, "map"), "values", FLOATS(4)));
    FAILS(values_get(values, "b", &failed), BAD_PARAMETER, "[\"a\", \"list\", \"map\"]");
    FAILS(values_get(values, "list", &failed), BAD_PARAMETER, "not a tensor");
}

static void options(void) {
    sardonyx_program *program = unary(OPERATION("Neg"));
    sardonyx_session *failed;
    FAILS(session_create(program, OPTIONS("thread", "2"), &failed), BAD_PARAMETER, "\"threads\"");
    FAILS(session_create(program, OPTIONS("threads", "two"), &failed), BAD_PARAMETER, "cannot be \"two\"");
    FAILS(session_create(program, OPTIONS("target", "tpu"), &failed), BAD_PARAMETER, "no target \"tpu\"");
    sardonyx_options *for_reading = EMPTY(options);
    OK(options_set_input_shape(for_reading, "x", SHAPE(F32, 2)));
    FAILS(session_create(program, for_reading, &failed), BAD_PARAMETER, "only for reading");
    sardonyx_session *session = NEW(session, session_create, program, OPTIONS("threads", "1", "threads", "3"));
    ASSERT(strstr(TEXT(session_describe, session), "\"threads\":3"));
}

int main(void) {
    char *version, *targets;
    OK(version(&version));
    OK(targets(&targets));
    ASSERT(!strcmp(KEEP(string, version), SARDONYX_VERSION) && strstr(KEEP(string, targets), "\"target\":\"cpu\""));
    shapes();
    tensors();
    values();
    options();
    end();
    return 0;
}
