/* Reading, building, changing and saving programs. Its argument is the model of digits. */
#include "harness.h"

static sardonyx_values *run(const sardonyx_program *program, const sardonyx_values *inputs) {
    return NEW(values, session_run, NEW(session, session_create, program, NULL), inputs, NULL);
}

static void editing(void) {
    sardonyx_program *program = unary(NEW(operation, operation_create, "LeakyRelu", "{\"alpha\": 0.5}"));
    sardonyx_program *original = NEW(program, program_clone, program);
    sardonyx_module *graph = NEW(module, program_module, program, "run_main_graph");
    sardonyx_instruction all[2], list[2], failed;
    ASSERT(GET(size_t, module_instructions, graph, NULL, 0) == 2 && GET(size_t, module_instructions, graph, all, 2) == 2);
    sardonyx_instruction x = all[0], y = all[1];
    ASSERT(GET(size_t, module_returns, graph, list, 2) == 1 && list[0] == y);
    ASSERT(GET(size_t, instruction_arguments, graph, y, list, 2) == 1 && list[0] == x);
    ASSERT(GET(size_t, instruction_users, graph, x, list, 2) == 1 && list[0] == y);
    ASSERT(GET(sardonyx_kind, instruction_kind, graph, x) == SARDONYX_PARAMETER);
    ASSERT(GET(sardonyx_kind, instruction_kind, graph, y) == SARDONYX_OPERATION);
    ASSERT(!strcmp(TEXT(instruction_parameter, graph, x), "x"));
    sardonyx_operation *leaky = NEW(operation, instruction_operation, graph, y);
    sardonyx_tensor *alpha = NEW(tensor, values_get, NEW(values, operation_attributes, leaky), "alpha");
    ASSERT(!strcmp(TEXT(operation_name, leaky), "LeakyRelu"));
    ASSERT(*(const float *)GET(const void *, tensor_data, alpha) == 0.5f);

    sardonyx_instruction pair = GET(sardonyx_instruction, module_add_literal, graph, FLOATS(1, 2));
    ASSERT(GET(sardonyx_kind, instruction_kind, graph, pair) == SARDONYX_LITERAL);
    ASSERT(GET(bool, tensor_equal, NEW(tensor, instruction_literal, graph, pair), FLOATS(1, 2)));
    sardonyx_operation *split = NEW(operation, operation_create, "Split", "{\"num_outputs\": 2}");
    OK(operation_set_result_count(split, 2));
    ASSERT(GET(size_t, instruction_results, graph, ADD(graph, split, pair), list, 2) == 2);
    ASSERT(GET(bool, shape_equal, NEW(shape, instruction_shape, graph, list[1]), SHAPE(F32, 1)));
    sardonyx_instruction zero = GET(sardonyx_instruction, module_add_allocation, graph, SHAPE(F32, 1));
    sardonyx_operation *fill = OPERATION("ConstantOfShape");
    OK(operation_set_tensor(fill, "value", FLOATS(10)));
    sardonyx_instruction tens = ADD(graph, fill, ADD(graph, OPERATION("Shape"), x));
    FAILS(module_erase(graph, y), BAD_PARAMETER, "returned");
    OK(module_replace(graph, y, ADD(graph, OPERATION("Sum"), x, list[1], zero, tens)));
    OK(module_erase(graph, y));
    ASSERT(holds(run(program, one("x", FLOATS(-4, 4))), "y", FLOATS(8, 16)));
    ASSERT(!GET(bool, program_equal, program, original) && strstr(TEXT(program_to_string, original), "LeakyRelu"));

    FAILS(module_erase(graph, y), BAD_PARAMETER, "erased");
    FAILS(module_erase(NEW(module, program_module, original, NULL), x), BAD_PARAMETER, "not an instruction of this");
    FAILS(module_add_instruction(graph, OPERATION("relu"), &x, 1, &failed), UNSUPPORTED, "did you mean Relu");
    FAILS(operation_set_result_count(split, SIZE_MAX), BAD_PARAMETER, "results");
}

static void results_and_copies(void) {
    sardonyx_program *program = EMPTY(program);
    sardonyx_module *graph = NEW(module, program_module, program, NULL);
    sardonyx_instruction x = GET(sardonyx_instruction, module_add_parameter, graph, "x", SHAPE(F32, 1)), last = x;
    sardonyx_module *copy = NEW(module, program_add_module, program, "copy", false, graph);
    (void)GET(sardonyx_instruction, module_add_literal, copy, FLOATS(7));
    /* The result takes the place of the argument. */
    OK(module_add_instruction(graph, OPERATION("Neg"), &last, 1, &last));
    OK(module_add_return(graph, "y", last));
    ASSERT(holds(run(program, one("x", FLOATS(3))), "y", FLOATS(-3)) && !strcmp(TEXT(module_return_name, graph, 0), "y"));
    FAILS(module_add_return(copy, "y", last), BAD_PARAMETER, "another module");
    ASSERT(!*TEXT(instruction_source_name, graph, last));
}

static void modules_and_files(void) {
    sardonyx_program *program = EMPTY(program), *failed;
    sardonyx_module *graph = NEW(module, program_module, program, NULL);
    sardonyx_module *negate = NEW(module, program_module, unary(OPERATION("Neg")), NULL);
    sardonyx_module *keep_it = NEW(module, program_add_module, program, "keep", false, NULL);
    sardonyx_shape *vector = SHAPE(F32, SARDONYX_DYNAMIC), *flag = NEW(shape, shape_create, SARDONYX_BOOL, NULL, 0);
    OK(module_add_return(keep_it, "y", GET(sardonyx_instruction, module_add_parameter, keep_it, "x", vector)));
    (void)NEW(module, program_add_module, program, "negate", true, negate);
    OK(program_rename_module(program, "run_main_graph", "choose"));
    sardonyx_instruction x = GET(sardonyx_instruction, module_add_parameter, graph, "x", vector);
    sardonyx_instruction go = GET(sardonyx_instruction, module_add_parameter, graph, "go", flag);
    sardonyx_instruction y = GET(sardonyx_instruction, module_add_instruction_with_modules, graph, OPERATION("If"), &go,
                                 1, LIST(const sardonyx_module *, negate, keep_it), &x, 1);
    OK(module_add_return(graph, "y", y));
    sardonyx_instruction listed, copied;
    ASSERT(GET(size_t, instruction_captures, graph, y, &listed, 1) == 1 && listed == x);
    ASSERT(GET(size_t, instruction_module_count, graph, y) == 2 && !GET(size_t, instruction_module_count, graph, x));
    sardonyx_module *branch = NEW(module, instruction_module, graph, y, 0);
    (void)GET(size_t, module_returns, branch, &copied, 1);
    ASSERT(!strcmp(TEXT(operation_name, NEW(operation, instruction_operation, branch, copied)), "Neg"));
    FAILS(instruction_module(graph, y, 2, &branch), BAD_PARAMETER, "must be below 2");
    OK(program_set_tag(program, "v1"));
    ASSERT(strstr(TEXT(program_describe, program), "\"entry_points\":[\"choose\",\"negate\"]"));

    OK(program_save(program, "both.sdx", OPTIONS("cache", "true", "level", "basic")));
    sardonyx_session *session = NEW(session, session_open, "both.sdx", OPTIONS("tag", "v1", "level", "basic"));
    ASSERT(strstr(TEXT(session_describe, session), "\"from_cache\":true"));
    sardonyx_values *inputs = one("x", FLOATS(3));
    ASSERT(holds(NEW(values, session_run, NEW(session, session_select, session, "negate"), inputs, NULL), "y", FLOATS(-3)));
    OK(values_set(inputs, "go", NEW(tensor, tensor_zeros, flag)));
    ASSERT(holds(NEW(values, session_run, session, inputs, NULL), "y", FLOATS(3)));
    ASSERT(GET(size_t, session_entry_point_count, session) == 2);
    ASSERT(!strcmp(TEXT(session_entry_point_name, session, 1), "negate"));
    FAILS(session_select(session, "keep", &session), BAD_PARAMETER, "[\"choose\", \"negate\"]");
    FAILS(program_open("both.sdx", OPTIONS("tag", "v2"), &failed), BAD_PARAMETER, "tag is \"v1\"");
    FAILS(program_open("absent.onnx", NULL, &failed), IO_ERROR, "absent.onnx");
    FAILS(program_parse("text", 4, NULL, &failed), BAD_MODEL, "");

    static char bytes[1 << 16];
    OK(program_save(program, "both.json", OPTIONS("json", "true")));
    FILE *file = fopen("both.json", "rb");
    size_t size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    ASSERT(bytes[0] == '{' && GET(bool, program_equal, NEW(program, program_parse, bytes, size, NULL),
                                  NEW(program, program_open, "both.sdx", NULL)));
    ASSERT(GET(size_t, session_input_count, NEW(session, session_parse, bytes, size, NULL)) == 2);
}

static void parse_options(const char *digits) {
    sardonyx_options *options = EMPTY(options);
    sardonyx_program *failed;
    OK(options_set_dimension(options, (sardonyx_dimension){"batch", 1, 4, NULL, 0}));
    sardonyx_session *session = NEW(session, session_open, digits, options);
    ASSERT(!strcmp(TEXT(shape_to_string, NEW(shape, session_input_shape, session, "image")), "f32[batch in 1..=4, 8, 8]"));
    options = EMPTY(options);
    OK(options_set_input_shape(options, "image", SHAPE(F32, 5, 8, 8)));
    session = NEW(session, session_open, digits, options);
    ASSERT(GET(bool, shape_equal, NEW(shape, session_output_shape, session, "probabilities"), SHAPE(F32, 5, 10)));
    FAILS(program_open(digits, OPTIONS("image_layout", "nchw"), &failed), BAD_PARAMETER, "only a TensorFlow graph");

    /* A GraphDef of two nodes: x, a placeholder for floats, and y = Neg(x). */
    static const char frozen[] = "\x0a\x1d\x0a\x01x\x12\x0bPlaceholder\x2a\x0b\x0a\x05""dtype\x12\x02\x30\x01"
                                 "\x0a\x14\x0a\x01y\x12\x03Neg\x1a\x01x\x2a\x07\x0a\x01T\x12\x02\x30\x01";
    session = NEW(session, session_parse, frozen, sizeof frozen - 1, OPTIONS("output", "y:0"));
    ASSERT(GET(size_t, shape_lengths, NEW(shape, session_input_shape, session, "x:0"), NULL, 0) == SARDONYX_DYNAMIC);
    sardonyx_values *outputs = NEW(values, session_run, session, one("x:0", FLOATS(1)), NULL);
    ASSERT(holds(outputs, "y:0", FLOATS(-1)) && !strcmp(TEXT(values_name, outputs, 0), "y"));
    sardonyx_module *graph = NEW(module, program_module, NEW(program, program_parse, frozen, sizeof frozen - 1, NULL), NULL);
    sardonyx_instruction y;
    ASSERT(GET(size_t, module_returns, graph, &y, 1) == 1 && !strcmp(TEXT(instruction_source_name, graph, y), "y"));
}

static const float *probabilities(const sardonyx_program *program, const sardonyx_values *inputs) {
    return GET(const void *, tensor_data, NEW(tensor, values_get, run(program, inputs), "probabilities"));
}

static void transforming(const char *digits) {
    const sardonyx_values *sample = one("image", NEW(tensor, tensor_generate, SHAPE(F32, 1, 8, 8), 1));
    const float *expected = probabilities(NEW(program, program_open, digits, NULL), sample);
    const char *modes[][2] = {{"fp16", "f16"}, {"static", "i8"}, {"fp8", "f8e4m3fn"}};
    for (size_t mode = 0; mode < 3; mode++) {
        sardonyx_program *program = NEW(program, program_open, digits, NULL);
        sardonyx_module *graph = NEW(module, program_module, program, NULL);
        ASSERT(TEXT(module_quantize, graph, modes[mode][0], &sample, mode > 0, OPTIONS("include", "Gemm"))[0] == '{');
        OK(module_export(graph, "quantized.onnx", OPTIONS("opset", "21")));
        program = NEW(program, program_open, "quantized.onnx", NULL);
        ASSERT(strstr(TEXT(program_to_string, program), modes[mode][1]));
        const float *actual = probabilities(program, sample);
        for (size_t i = 0; i < 10; i++) ASSERT(actual[i] - expected[i] < 0.02f && expected[i] - actual[i] < 0.02f);
    }

    sardonyx_program *program = unary(OPERATION("Neg"));
    sardonyx_module *graph = NEW(module, program_module, program, NULL);
    sardonyx_instruction y;
    char *failed;
    (void)GET(size_t, module_returns, graph, &y, 1);
    FAILS(module_quantize(graph, "static", NULL, 0, NULL, &failed), BAD_PARAMETER, "needs calibration samples");
    (void)ADD(graph, OPERATION("Abs"), y);
    ASSERT(TEXT(module_optimize, graph, OPTIONS("level", "basic"))[0] == '{');
    ASSERT(!strstr(TEXT(program_to_string, program), "Abs"));
    FAILS(module_erase(graph, y), BAD_PARAMETER, "another module");
}

int main(int argc, char **argv) {
    ASSERT(argc == 2);
    editing();
    results_and_copies();
    modules_and_files();
    parse_options(argv[1]);
    transforming(argv[1]);
    end();
    return 0;
}
