/* Tells the ggml probe which node a backend is about to queue; see ggml/walk.c.
 *
 * It is a probe of its own, loaded by --gpu only, because the CPU backend calls this function too,
 * for every node on every thread. */
#include "target/probes/interpose/hook.h"
#include "target/recorder/recorder.h"

HOOK(ggml_is_empty, const void *tensor)
{
    if (recorder_cursor.visit)
        recorder_cursor.visit(tensor);
}
