/* Reads a handwritten digit: run_model examples/digits/model.onnx */
#include "check.h"

static float seven[8][8] = {
    {0, 0, 2, 13, 16, 9, 0, 0}, {0, 0, 12, 12, 7, 16, 3, 0}, {0, 1, 14, 3, 0, 16, 4, 0}, {0, 0, 0, 4, 10, 16, 6, 0},
    {0, 0, 0, 13, 16, 16, 9, 0}, {0, 0, 0, 5, 13, 1, 0, 0},  {0, 0, 0, 11, 9, 0, 0, 0},  {0, 0, 1, 16, 4, 0, 0, 0},
};

int main(int argc, char **argv) {
    if (argc != 2) return fprintf(stderr, "usage: %s MODEL\n", argv[0]), 2;

    sardonyx_options *options;
    sardonyx_session *session;
    CHECK(sardonyx_options_create(&options));
    CHECK(sardonyx_options_set(options, "threads", "2"));
    CHECK(sardonyx_session_open(argv[1], options, &session));

    const size_t lengths[] = {1, 8, 8};
    sardonyx_shape *shape;
    sardonyx_tensor *image;
    sardonyx_values *inputs, *outputs;
    CHECK(sardonyx_shape_create(SARDONYX_F32, lengths, 3, &shape));
    CHECK(sardonyx_tensor_wrap(shape, seven, sizeof seven, &image));
    CHECK(sardonyx_values_create(&inputs));
    CHECK(sardonyx_values_set(inputs, "image", image));
    CHECK(sardonyx_session_run(session, inputs, NULL, &outputs));

    sardonyx_tensor *output;
    const void *data;
    CHECK(sardonyx_values_get(outputs, "probabilities", &output));
    CHECK(sardonyx_tensor_data(output, &data));
    const float *probabilities = (const float *)data;
    int best = 0;
    for (int digit = 1; digit < 10; digit++)
        if (probabilities[digit] > probabilities[best]) best = digit;
    printf("%d\n", best);

    sardonyx_tensor_destroy(output);
    sardonyx_values_destroy(outputs);
    sardonyx_values_destroy(inputs);
    sardonyx_tensor_destroy(image);
    sardonyx_shape_destroy(shape);
    sardonyx_session_destroy(session);
    sardonyx_options_destroy(options);
    return 0;
}
