/* Tensors, streams and custom operators on a GPU, or on the stand-in for one. */
#include "harness.h"

static sardonyx_status infer(void *user_data, const sardonyx_values *attributes, const sardonyx_shape *const *inputs,
                             size_t input_count, sardonyx_shape **outputs, size_t output_count) {
    (void)user_data, (void)attributes, (void)input_count, (void)output_count;
    return sardonyx_shape_with_dtype(inputs[0], SARDONYX_F32, &outputs[0]);
}

static sardonyx_status compute(void *user_data, const sardonyx_values *attributes, const sardonyx_tensor *const *inputs,
                               size_t input_count, sardonyx_tensor **outputs, size_t output_count) {
    (void)user_data, (void)attributes, (void)inputs, (void)input_count, (void)outputs, (void)output_count;
    return sardonyx_set_last_error("it runs only on a GPU"), SARDONYX_UNSUPPORTED;
}

/* Runs another session on the stream that it is given. */
static sardonyx_status enqueue(void *user_data, const sardonyx_values *attributes, const sardonyx_tensor *const *inputs,
                               size_t input_count, const sardonyx_tensor *const *outputs, size_t output_count,
                               void *stream) {
    (void)attributes, (void)input_count, (void)output_count;
    sardonyx_options *options = EMPTY(options);
    OK(options_set_stream(options, stream));
    OK(options_set_output_buffer(options, "y", outputs[0]));
    (void)NEW(values, session_run, user_data, one("x", inputs[0]), options);
    return SARDONYX_OK;
}

int main(void) {
    sardonyx_options *on_gpu = OPTIONS("target", "cuda", "strict", "true", "offload_copy", "false");
    sardonyx_session *negate = NEW(session, session_create, unary(OPERATION("Neg")), on_gpu);
    sardonyx_tensor *x = NEW(tensor, tensor_upload, negate, FLOATS(1, -2));
    void *address = GET(void *, tensor_device_data, x), *failed;
    FAILS(tensor_mutable_data(x, &failed), BAD_PARAMETER, "on a GPU");
    sardonyx_values *inputs = one("x", NEW(tensor, tensor_wrap_device, negate, SHAPE(F32, 2), address, 2 * sizeof(float)));

    sardonyx_options *streamed = EMPTY(options);
    void *stream = GET(void *, context_stream, NEW(context, session_context, negate));
    OK(options_set_stream(streamed, stream));
    sardonyx_values *outputs = NEW(values, pending_wait, NEW(pending, session_run_async, negate, inputs, streamed));
    sardonyx_tensor *y = NEW(tensor, values_get, outputs, "y");
    ASSERT(stream && GET(void *, tensor_device_data, y));
    ASSERT(!memcmp(GET(const void *, tensor_data, y), (float[]){-1, 2}, 2 * sizeof(float)));

    sardonyx_custom_operator *custom = NEW(custom_operator, custom_operator_create, "test.Negate", infer, compute, enqueue,
                                           NULL, negate, OPTIONS("runs_on", "cuda"));
    sardonyx_session *session = NEW(session, session_create, unary(NEW(operation, operation_create_custom, custom, NULL)), on_gpu);
    ASSERT(holds(NEW(values, session_run, session, inputs, NULL), "y", FLOATS(-1, 2)));
    end();
    return 0;
}
