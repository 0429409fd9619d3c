/* Defines an operator that multiplies by its attribute `factor`, and runs a program that uses it. */
#include "check.h"

static sardonyx_status infer(void *user_data, const sardonyx_values *attributes, const sardonyx_shape *const *inputs,
                             size_t input_count, sardonyx_shape **outputs, size_t output_count) {
    (void)user_data, (void)attributes, (void)output_count;
    sardonyx_dtype dtype;
    if (input_count != 1 || sardonyx_shape_dtype(inputs[0], &dtype) != SARDONYX_OK || dtype != SARDONYX_F32) {
        sardonyx_set_last_error("Scale takes one tensor of f32");
        return SARDONYX_BAD_OPERANDS;
    }
    return sardonyx_shape_with_dtype(inputs[0], SARDONYX_F32, &outputs[0]);
}

static sardonyx_status compute(void *user_data, const sardonyx_values *attributes, const sardonyx_tensor *const *inputs,
                               size_t input_count, sardonyx_tensor **outputs, size_t output_count) {
    (void)user_data, (void)input_count, (void)output_count;
    sardonyx_tensor *attribute = NULL;
    sardonyx_shape *shape = NULL;
    const void *factor = NULL, *x = NULL;
    void *y = NULL;
    size_t count = 0;
    /* A call that fails leaves its message, which the run then reports. */
    sardonyx_status status = sardonyx_values_get(attributes, "factor", &attribute);
    if (!status) status = sardonyx_tensor_data(attribute, &factor);
    if (!status) status = sardonyx_tensor_shape(inputs[0], &shape);
    if (!status) status = sardonyx_shape_element_count(shape, &count);
    if (!status) status = sardonyx_tensor_data(inputs[0], &x);
    if (!status) status = sardonyx_tensor_mutable_data(outputs[0], &y);
    for (size_t i = 0; !status && i < count; i++) ((float *)y)[i] = ((const float *)x)[i] * *(const float *)factor;
    sardonyx_shape_destroy(shape);
    sardonyx_tensor_destroy(attribute);
    return status;
}

int main(void) {
    sardonyx_custom_operator *scale;
    sardonyx_operation *operation;
    CHECK(sardonyx_custom_operator_create("com.example.Scale", infer, compute, NULL, NULL, NULL, NULL, &scale));
    CHECK(sardonyx_operation_create_custom(scale, "{\"factor\": 2.5}", &operation));

    /* For a model file that names the operator, give it to sardonyx_options_add_operator instead. */
    const float elements[] = {1, 2, 4};
    const size_t length = 3;
    sardonyx_program *program;
    sardonyx_module *graph;
    sardonyx_shape *shape;
    sardonyx_instruction parameter, scaled;
    CHECK(sardonyx_program_create(&program));
    CHECK(sardonyx_program_module(program, NULL, &graph));
    CHECK(sardonyx_shape_create(SARDONYX_F32, &length, 1, &shape));
    CHECK(sardonyx_module_add_parameter(graph, "x", shape, &parameter));
    CHECK(sardonyx_module_add_instruction(graph, operation, &parameter, 1, &scaled));
    CHECK(sardonyx_module_add_return(graph, "y", scaled));

    sardonyx_session *session;
    sardonyx_values *inputs, *outputs;
    sardonyx_tensor *x, *y;
    const void *data;
    CHECK(sardonyx_session_create(program, NULL, &session));
    CHECK(sardonyx_tensor_create(shape, elements, sizeof elements, &x));
    CHECK(sardonyx_values_create(&inputs));
    CHECK(sardonyx_values_set(inputs, "x", x));
    CHECK(sardonyx_session_run(session, inputs, NULL, &outputs));
    CHECK(sardonyx_values_get(outputs, "y", &y));
    CHECK(sardonyx_tensor_data(y, &data));
    const float *results = (const float *)data;
    printf("%g %g %g\n", results[0], results[1], results[2]);

    sardonyx_tensor_destroy(y);
    sardonyx_tensor_destroy(x);
    sardonyx_values_destroy(outputs);
    sardonyx_values_destroy(inputs);
    sardonyx_session_destroy(session);
    sardonyx_shape_destroy(shape);
    sardonyx_module_destroy(graph);
    sardonyx_program_destroy(program);
    sardonyx_operation_destroy(operation);
    sardonyx_custom_operator_destroy(scale);
    return 0;
}
