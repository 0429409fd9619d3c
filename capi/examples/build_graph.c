/* Builds y = LeakyRelu(x + bias) for 1 to 8 rows, runs it, and saves it: build_graph leaky.sdx */
#include "check.h"

static sardonyx_instruction add(sardonyx_module *module, const char *name, const char *attributes,
                                const sardonyx_instruction *arguments, size_t count) {
    sardonyx_operation *operation;
    sardonyx_instruction result;
    CHECK(sardonyx_operation_create(name, attributes, &operation));
    CHECK(sardonyx_module_add_instruction(module, operation, arguments, count, &result));
    sardonyx_operation_destroy(operation);
    return result;
}

static sardonyx_tensor *row(float first, float second) {
    const size_t lengths[] = {1, 2};
    const float elements[] = {first, second};
    sardonyx_shape *shape;
    sardonyx_tensor *tensor;
    CHECK(sardonyx_shape_create(SARDONYX_F32, lengths, 2, &shape));
    CHECK(sardonyx_tensor_create(shape, elements, sizeof elements, &tensor));
    sardonyx_shape_destroy(shape);
    return tensor;
}

int main(int argc, char **argv) {
    if (argc != 2) return fprintf(stderr, "usage: %s OUT.sdx\n", argv[0]), 2;

    const sardonyx_dimension dimensions[] = {{"rows", 1, 8, NULL, 0}, {NULL, 2, 2, NULL, 0}};
    sardonyx_program *program;
    sardonyx_module *graph;
    sardonyx_shape *shape;
    sardonyx_tensor *bias = row(1, -3);
    sardonyx_instruction operands[2];
    CHECK(sardonyx_program_create(&program));
    CHECK(sardonyx_program_module(program, NULL, &graph));
    CHECK(sardonyx_shape_create_dynamic(SARDONYX_F32, dimensions, 2, &shape));
    CHECK(sardonyx_module_add_parameter(graph, "x", shape, &operands[0]));
    CHECK(sardonyx_module_add_literal(graph, bias, &operands[1]));
    sardonyx_instruction sum = add(graph, "Add", NULL, operands, 2);
    CHECK(sardonyx_module_add_return(graph, "y", add(graph, "LeakyRelu", "{\"alpha\": 0.5}", &sum, 1)));
    CHECK(sardonyx_program_save(program, argv[1], NULL));

    sardonyx_session *session;
    sardonyx_values *inputs, *outputs;
    sardonyx_tensor *x = row(2, 2), *y;
    const void *data;
    CHECK(sardonyx_session_create(program, NULL, &session));
    CHECK(sardonyx_values_create(&inputs));
    CHECK(sardonyx_values_set(inputs, "x", x));
    CHECK(sardonyx_session_run(session, inputs, NULL, &outputs));
    CHECK(sardonyx_values_get(outputs, "y", &y));
    CHECK(sardonyx_tensor_data(y, &data));
    printf("%g %g\n", ((const float *)data)[0], ((const float *)data)[1]);

    sardonyx_tensor_destroy(y);
    sardonyx_tensor_destroy(x);
    sardonyx_tensor_destroy(bias);
    sardonyx_values_destroy(outputs);
    sardonyx_values_destroy(inputs);
    sardonyx_session_destroy(session);
    sardonyx_shape_destroy(shape);
    sardonyx_module_destroy(graph);
    sardonyx_program_destroy(program);
    return 0;
}
