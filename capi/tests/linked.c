/* Two compiled libraries, both linked into this program. */
#include "harness.h"

SARDONYX_DECLARE_EMBEDDED(digits_v1);
SARDONYX_DECLARE_EMBEDDED(pair);

int main(void) {
    sardonyx_session *digits = NEW(session, session_open_embedded, sardonyx_embedded_digits_v1(), NULL), *failed;
    ASSERT(!strcmp(TEXT(session_entry_point_name, digits, 0), "run_main_graph"));
    ASSERT(strstr(TEXT(session_describe, digits), "\"from_cache\":true"));
    ASSERT(!strcmp(TEXT(session_output_name, digits, 0), "probabilities"));

    sardonyx_session *pair = NEW(session, session_open_embedded, sardonyx_embedded_pair(), OPTIONS("tag", "pair"));
    sardonyx_values *outputs = NEW(values, session_run, pair, one("x", NEW(tensor, tensor_zeros, SHAPE(F32, 1, 2))), NULL);
    ASSERT(holds(outputs, "y", NEW(tensor, tensor_create, SHAPE(F32, 1, 2), (float[]){1, -1.5}, 2 * sizeof(float))));
    ASSERT(!strcmp(TEXT(session_input_name, NEW(session, session_select, pair, "digits"), 0), "image"));
    FAILS(session_select(pair, "other", &failed), BAD_PARAMETER, "[\"leaky\", \"digits\"]");
    FAILS(session_open_embedded(NULL, OPTIONS("tag", "pair"), &failed), BAD_PARAMETER, "tag is \"digits-v1\"");
    end();
    return 0;
}
