/* The examples' error handling. */
#include <sardonyx.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(call)                                         \
    do {                                                    \
        if ((call) != SARDONYX_OK) {                        \
            fprintf(stderr, "%s\n", sardonyx_last_error()); \
            exit(1);                                        \
        }                                                   \
    } while (0)
