/* The ways to run, and custom operators. */
#include <pthread.h>

#include "harness.h"

static void runs(void) {
    sardonyx_session *session = NEW(session, session_create, unary(OPERATION("Neg")), OPTIONS("instrumentation", "true"));
    ASSERT(!strcmp(TEXT(session_input_signature, session), "[{\"name\":\"x\",\"type\":\"f32\",\"dims\":[-1]}]"));
    ASSERT(strstr(TEXT(session_output_signature, session), "\"y\"") && GET(size_t, session_output_count, session) == 1);

    float x[] = {1, 2}, y[2];
    sardonyx_values *inputs = one("x", NEW(tensor, tensor_wrap, SHAPE(F32, 2), x, sizeof x)), *failed;
    sardonyx_values *first = NEW(values, session_run, session, inputs, OPTIONS("output", "y", "timeout", "600"));
    sardonyx_pending *pending = NEW(pending, session_run_async, session, inputs, NULL);
    x[0] = 5;
    sardonyx_values *buffers = one("y", NEW(tensor, tensor_wrap, SHAPE(F32, 2), y, sizeof y));
    ASSERT(GET(size_t, values_count, NEW(values, session_run_into, session, inputs, buffers, NULL)) == 0);
    ASSERT(y[0] == -5 && y[1] == -2 && holds(first, "y", FLOATS(-1, -2)));
    sardonyx_context *context = NEW(context, session_context, session);
    OK(context_finish(context));
    ASSERT(GET(bool, pending_is_ready, pending) && !GET(void *, context_stream, context));
    for (int again = 0; again < 2; again++) ASSERT(holds(NEW(values, pending_wait, pending), "y", FLOATS(-1, -2)));
    char *statistics = TEXT(session_statistics, session);
    ASSERT(strstr(statistics, "\"runs\":3") && strstr(statistics, "\"calls\":3"));
    ASSERT(strstr(TEXT(session_to_string, session), "Neg"));
    OK(session_release_buffers(session));
    ASSERT(strstr(TEXT(session_statistics, session), "\"buffers\":0"));

    sardonyx_state *state = NEW(state, state_create, session, LIST(const char *, "y"), LIST(const char *, "x"));
    (void)NEW(values, state_run, state, inputs, NULL);
    ASSERT(holds(NEW(values, state_run, state, EMPTY(values), OPTIONS("output", "y")), "y", FLOATS(5, 2)));

    sardonyx_options *cancelled = EMPTY(options), *streamed = EMPTY(options);
    sardonyx_cancel_token *token = EMPTY(cancel_token);
    OK(options_set_cancel_token(cancelled, token));
    OK(cancel_token_cancel(token));
    OK(options_set_stream(streamed, NULL));
    FAILS(session_run(session, inputs, cancelled, &failed), CANCELLED, "cancelled");
    FAILS(session_run(session, inputs, streamed, &failed), BAD_PARAMETER, "needs a GPU");
    FAILS(session_run(session, inputs, OPTIONS("timeout", "-1"), &failed), BAD_PARAMETER, "-1 seconds");
    FAILS(session_run(session, one("z", FLOATS(1)), NULL, &failed), BAD_INPUT, "\"z\"");
    FAILS(pending_wait(NEW(pending, session_run_async, session, EMPTY(values), NULL), &failed), BAD_INPUT, "\"x\"");
    buffers = one("y", NEW(tensor, tensor_wrap, SHAPE(F32, 1), x + 1, sizeof *x));
    FAILS(session_run_into(session, inputs, buffers, NULL, &failed), BAD_PARAMETER, "overlaps");
    FAILS(session_run_into(session, inputs, one("y", FLOATS(0, 0)), NULL, &failed), BAD_PARAMETER, "tensor_wrap");
    FAILS(session_open_embedded(NULL, NULL, &session), BAD_PARAMETER, "holds no program");

    sardonyx_program *negate = unary(OPERATION("Neg"));
    FAILS(session_create(negate, OPTIONS("limits", "bytes=4"), &session), BAD_PARAMETER, "no limit \"bytes\"");
    session = NEW(session, session_create, negate, OPTIONS("limits", "tensor_bytes=4,rank=1"));
    FAILS(session_run(session, inputs, NULL, &failed), OUT_OF_MEMORY, "the limit tensor_bytes=4");
    ASSERT(holds(NEW(values, session_run, session, one("x", FLOATS(3)), NULL), "y", FLOATS(-3)));
}

struct shared {
    const sardonyx_session *session;
    const sardonyx_values *inputs;
    const sardonyx_tensor *expected;
};

static void *run_often(void *argument) {
    const struct shared *shared = argument;
    ASSERT(!*sardonyx_last_error());
    for (int i = 0; i < 10; i++) {
        sardonyx_values *outputs = GET(sardonyx_values *, session_run, shared->session, shared->inputs, NULL);
        sardonyx_tensor *y = GET(sardonyx_tensor *, values_get, outputs, "y");
        ASSERT(GET(bool, tensor_equal, y, shared->expected));
        sardonyx_values_destroy(outputs);
        sardonyx_tensor_destroy(y);
    }
    return NULL;
}

static void threads(void) {
    struct shared shared = {NEW(session, session_create, unary(OPERATION("Abs")), NULL), one("x", FLOATS(-1)), FLOATS(1)};
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) ASSERT(!pthread_create(&threads[i], NULL, run_often, &shared));
    for (int i = 0; i < 3; i++) ASSERT(!pthread_join(threads[i], NULL));
}

/* The operator Positive gives its input, and those of the elements that are positive. It keeps its last input. */
struct positive {
    sardonyx_values *seen;
    int releases;
};

static sardonyx_status infer(void *user_data, const sardonyx_values *attributes, const sardonyx_shape *const *inputs,
                             size_t input_count, sardonyx_shape **outputs, size_t output_count) {
    (void)user_data, (void)input_count;
    OK(shape_with_dtype(inputs[0], SARDONYX_F32, &outputs[0]));
    if (GET(size_t, values_count, attributes)) return sardonyx_set_last_error("no attributes, please"), SARDONYX_BAD_MODEL;
    return output_count == 2 ? sardonyx_shape_create(SARDONYX_F32, LIST(size_t, SARDONYX_DYNAMIC), &outputs[1]) : 0;
}

static sardonyx_status compute(void *user_data, const sardonyx_values *attributes, const sardonyx_tensor *const *inputs,
                               size_t input_count, sardonyx_tensor **outputs, size_t output_count) {
    (void)attributes, (void)input_count, (void)output_count;
    OK(values_set(((struct positive *)user_data)->seen, "x", inputs[0]));
    size_t length = GET(size_t, shape_element_count, NEW(shape, tensor_shape, inputs[0])), count = 0;
    const float *x = GET(const void *, tensor_data, inputs[0]);
    float found[8];
    for (size_t i = 0; i < length; i++)
        if (x[i] > 0) found[count++] = x[i];
    if (!count) return 1234;
    sardonyx_tensor_destroy(outputs[1]);
    return sardonyx_tensor_create(SHAPE(F32, count), found, count * sizeof *found, &outputs[1]);
}

static void release(void *user_data) { ((struct positive *)user_data)->releases++; }

static void custom_operators(void) {
    struct positive data = {EMPTY(values), 0};
    sardonyx_custom_operator *positive = NEW(custom_operator, custom_operator_create, "test.Positive", infer, compute, NULL,
                                             release, &data, OPTIONS("output_count", "2", "alias", "0"));
    sardonyx_program *program = unary(NEW(operation, operation_create_custom, positive, NULL));
    sardonyx_module *graph = NEW(module, program_module, program, NULL);
    sardonyx_instruction y, results[2];
    (void)GET(size_t, module_returns, graph, &y, 1);
    (void)GET(size_t, instruction_results, graph, y, results, 2);
    OK(module_add_return(graph, "positive", results[1]));
    sardonyx_operation *with_attribute = NEW(operation, operation_create_custom, positive, "{\"a\": 1}");
    FAILS(module_add_instruction(graph, with_attribute, results, 1, &y), BAD_MODEL, "no attributes, please");

    sardonyx_options *options = EMPTY(options);
    OK(options_add_operator(options, positive));
    OK(program_save(program, "custom.sdx", NULL));
    sardonyx_session *session = NEW(session, session_open, "custom.sdx", options);
    float x[] = {1, -2, 3};
    sardonyx_values *inputs = one("x", NEW(tensor, tensor_wrap, SHAPE(F32, 3), x, sizeof x));
    sardonyx_values *outputs = NEW(values, session_run, session, inputs, NULL);
    x[0] = x[2] = 0;
    ASSERT(holds(outputs, "y", FLOATS(1, -2, 3)) && holds(outputs, "positive", FLOATS(1, 3)));
    ASSERT(holds(data.seen, "x", FLOATS(1, -2, 3)));
    FAILS(session_run(session, inputs, NULL, &outputs), BAD_OPERANDS, "`compute` returned the status 1234");
    FAILS(custom_operator_create("a.B", infer, compute, NULL, release, &data, OPTIONS("runs_on", "cuda"), &positive),
          BAD_PARAMETER, "go together");
    ASSERT(data.releases == 0);
    end();
    ASSERT(data.releases == 1);
}

/* Gives its first output a handle of its own, and its second that one again or the input's. */
static sardonyx_status infer_shared(void *user_data, const sardonyx_values *attributes, const sardonyx_shape *const *inputs,
                                    size_t input_count, sardonyx_shape **outputs, size_t output_count) {
    (void)attributes, (void)input_count, (void)output_count;
    OK(shape_with_dtype(inputs[0], SARDONYX_F32, &outputs[0]));
    outputs[1] = *(bool *)user_data ? outputs[0] : (sardonyx_shape *)inputs[0];
    return SARDONYX_OK;
}

static void shared_handles(void) {
    bool repeats;
    sardonyx_custom_operator *custom = NEW(custom_operator, custom_operator_create, "test.Shared", infer_shared, compute, NULL,
                                           NULL, &repeats, OPTIONS("output_count", "2"));
    sardonyx_operation *operation = NEW(operation, operation_create_custom, custom, NULL);
    sardonyx_module *graph = NEW(module, program_module, EMPTY(program), NULL);
    sardonyx_instruction x = GET(sardonyx_instruction, module_add_parameter, graph, "x", SHAPE(F32, 1)), failed;
    for (int way = 0; way < 2; way++) {
        repeats = way;
        FAILS(module_add_instruction(graph, operation, &x, 1, &failed), BAD_PARAMETER, "output 1, which needs its own");
    }
}

int main(void) {
    runs();
    threads();
    shared_handles();
    custom_operators();
    return 0;
}
