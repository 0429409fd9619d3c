/* Runs the compiled library that it is linked with: timed THREADS SECONDS LENGTH...
 * The input's floats are in input.bin, the output's go to output.bin, and it prints the session's statistics. */
#include <time.h>

#include "harness.h"

int main(int argc, char **argv) {
    size_t lengths[8], rank = 0;
    ASSERT(argc >= 3 && argc <= 11);
    for (int i = 3; i < argc; i++) lengths[rank++] = strtoul(argv[i], NULL, 10);
    sardonyx_shape *shape = NEW(shape, shape_create, SARDONYX_F32, lengths, rank);
    sardonyx_tensor *x = NEW(tensor, tensor_zeros, shape);
    FILE *input = fopen("input.bin", "rb"), *output = fopen("output.bin", "wb");
    ASSERT(input && output && fread(GET(void *, tensor_mutable_data, x), GET(size_t, shape_byte_count, shape), 1, input));

    sardonyx_session *session = NEW(session, session_open_embedded, NULL, OPTIONS("threads", argv[1]));
    ASSERT(strstr(TEXT(session_describe, session), "\"from_cache\":true"));
    sardonyx_values *inputs = one(TEXT(session_input_name, session, 0), x);
    for (time_t start = time(NULL); difftime(time(NULL), start) <= atof(argv[2]);)
        sardonyx_values_destroy(GET(sardonyx_values *, session_run, session, inputs, NULL));
    sardonyx_values *outputs = NEW(values, session_run, session, inputs, NULL);
    sardonyx_tensor *y = NEW(tensor, values_get, outputs, TEXT(session_output_name, session, 0));
    ASSERT(fwrite(GET(const void *, tensor_data, y), GET(size_t, shape_byte_count, NEW(shape, tensor_shape, y)), 1, output));
    ASSERT(!fclose(input) && !fclose(output));
    puts(TEXT(session_statistics, session));
    end();
    return 0;
}
