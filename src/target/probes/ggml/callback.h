/* Times nodes through the scheduler's eval callback. That works in every build and on nearly
 * every backend, but the scheduler then computes one node at a time. */
#ifndef TARGET_PROBES_GGML_CALLBACK_H
#define TARGET_PROBES_GGML_CALLBACK_H

#include "target/probes/ggml/values.h"

/* The user data of callback_observe(). */
struct observer {
    ggml_callback *chained; /* the program's own callback, or NULL */
    void *chained_data;
    struct ggml_scheduler *scheduler; /* NULL if it is not known */
    int64_t layer;
    struct output output; /* of the node being computed */
    bool chained_wants_node;
    bool node_is_open;
};

ggml_callback callback_observe;

/* Whether the callback may stop this backend after a node. If not, that is said once. */
bool callback_can_stop(const char *backend);

/* Ends the node that a failed computation left open. */
void callback_finish(struct observer *observer);

/* Says, once, why the callback is used and what that does to the times. */
void callback_explain(bool is_warning, const char *reason);

#endif
