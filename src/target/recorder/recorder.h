/* What libsonde offers Sonde's own probes beyond the public headers: mostly the same with less to
 * look up, for the hundreds of nodes in a token. It is exported under the symbol version
 * SONDE_PRIVATE, and changes freely. */
#ifndef TARGET_RECORDER_RECORDER_H
#define TARGET_RECORDER_RECORDER_H

#include <sonde/sonde.h>

#include "core/format/events.h"
#include "core/ring/clock.h"
#include "core/ring/session.h"
#include "target/recorder/own_work.h"

/* The id of what did not fit the dictionary. */
enum {
    ID_UNDEFINED = EVENT_ID_LIMIT - 1
};

SONDE_API const struct session *recorder_session(void);

/* Whether events are kept now: something records, and it is not paused. */
SONDE_API bool recorder_is_live(void);

/* False under --keep, during and after most of this thread's passes. Then their nodes, logits and
 * samplers are not recorded. */
SONDE_API bool recorder_wants_detail(void);

/* False in most decode passes. Of the workers' waits at barriers, only the leader's sum is then
 * recorded. */
SONDE_API bool recorder_wants_waits(void);

/* Puts a definition in the dictionary, unless an equal one is there, and returns its id. Returns 0
 * to a signal handler that interrupted the recorder. */
SONDE_API uint32_t recorder_define(enum event_kind kind, const void *fields);

/* The id of a name that is a path, or past a limit, of one that stands for the rest. */
SONDE_API uint32_t recorder_path(struct text path);

/* The same for a name that the program may make up without end, such as a kernel's or a range's. */
SONDE_API uint32_t recorder_label(struct text label);

/* Records an event. `fields` points to the kind's struct, or is NULL. */
SONDE_API void recorder_emit(enum event_kind kind, uint32_t id, const void *fields);

/* The same, backdated to `ticks`, though never to before the thread's last event. */
SONDE_API void recorder_emit_at(uint64_t ticks, enum event_kind kind, uint32_t id,
                                const void *fields);

/* The calling thread's, for sonde_put_(). */
SONDE_API sonde_place_ *recorder_place(void);

/* Adds a call on a path, which ended at `ticks`, to this thread's sums. 0 is for one that was not
 * timed. */
SONDE_API void recorder_add_io(uint32_t path, const struct io_event *call, uint64_t ticks);

/* The same for an allocation, after which `live` bytes were in use, and for a free. */
SONDE_API void recorder_add_allocation(uint64_t bytes, uint64_t live);
SONDE_API void recorder_add_free(uint64_t bytes);

/* Counts events that were lost before they reached the recorder. */
SONDE_API void recorder_count_drops(uint64_t count);

/* Counts bytes that Sonde itself has read and written. */
SONDE_API void recorder_add_own_io(uint64_t read, uint64_t written);

/* Around a batch or a load: records what the kernel counted for the process in between. */
SONDE_API void recorder_usage_begin(void);
SONDE_API void recorder_usage_end(void);
void recorder_usage_end_at(uint64_t ticks);

/* Whether the last that this thread ended had to wait for pages from a disk. */
SONDE_API bool recorder_usage_had_faults(void);

/* Under --counters: records this thread's cache hits in the layer that it was in, if that was
 * another. NOT_IN_LAYER stops counting. */
#define NOT_IN_LAYER INT64_MIN
SONDE_API void recorder_count_layer(int64_t layer);

/* Changes when a reader may have missed what this thread said earlier, so that it must be said
 * again. Never 0. */
SONDE_API uint32_t recorder_epoch(void);

/* Whether a node's shapes, of this hash, differ from those that this thread last told of it. */
SONDE_API bool recorder_shape_is_news(uint32_t node, uint64_t hash);

/* Makes this thread's next events reach the reader after all that other threads have recorded. */
SONDE_API void recorder_follow_others(void);

/* The causal probe's. Under --causal no event takes the hot path, and this is called before each.
 */
SONDE_API void (*recorder_watcher)(uint32_t tag);

#define EMIT(kind, name, id, ...) \
    recorder_emit(EVENT_##kind, (id), &(struct name##_event){__VA_ARGS__})

static inline uint32_t recorder_name(const char *name)
{
    return recorder_define(EVENT_NAME, &(struct name_event){text_of(name)});
}

/* Looks a name that never changes up once. */
static inline uint32_t recorder_site_id(sonde_site *site)
{
    uint32_t id = __atomic_load_n(&site->id, __ATOMIC_ACQUIRE);
    if (UNLIKELY(!id)) {
        id = recorder_name(site->name);
        __atomic_store_n(&site->id, id, __ATOMIC_RELEASE); /* acquired above, and by sonde/span.h */
    }
    return id;
}

#define LITERAL_ID(name)                     \
    ({                                       \
        static sonde_site site_ = {"" name}; \
        recorder_site_id(&site_);            \
    })

static inline uint64_t recorder_now(void)
{
    return clock_ticks((enum clock_source)recorder_session()->clock);
}

/* Tells the reader of the report something, once, however much is dropped or overwritten. */
SONDE_API void recorder_notice(const char *code, bool is_warning, const char *message,
                               const char *hint);

/* For a node or a weight: the id of a model, and of the one whose pass this thread is in. Or 0. */
SONDE_API uint32_t recorder_model_id(const sonde_model *model);
SONDE_API uint32_t recorder_model_at_work(void);

/* Under --verify: the file of that model and when it was loaded, or NULL. */
SONDE_API const char *recorder_model_file_at_work(uint64_t *loaded_unix_ns);

/* sonde_batch_end(), backdated to `ticks` unless that is 0. */
SONDE_API void recorder_batch_end_at(uint64_t ticks, int status);

/* Whether this thread is in any pass or step. */
SONDE_API bool recorder_is_in_step(void);

/* Under --tensors, an encoder's rows are then those of its parts' tokens. */
SONDE_API void recorder_model_reads_tokens(sonde_model *model);

/* Whether this thread is in a warm-up pass. */
SONDE_API bool recorder_is_warming_up(void);

/* A request whose sequence has the runtime's own number. Where each begins counts as inferred,
 * until the program is seen to mark that. */
SONDE_API sonde_request *recorder_request_numbered(sonde_model *model, int64_t sequence);
SONDE_API void recorder_request_is_marked(sonde_request *request);

/* Begins one whose prompt is that of `source`, which has just computed it. */
SONDE_API void recorder_request_share_prompt(sonde_request *request, const sonde_request *source);

/* The program has asked for logits or embeddings, so it has not given the request up. */
SONDE_API void recorder_request_has_result(sonde_request *request);

/* Its cache was replaced, or its positions were shifted, by other means than a pass. */
SONDE_API void recorder_request_cache_changed(sonde_request *request, bool was_shifted);

/* `amount` may be UNKNOWN. */
SONDE_API void recorder_slot_changed(sonde_request *request, enum slot_change change,
                                     int64_t amount);
SONDE_API void recorder_slot_saved(sonde_request *request, const void *to, int64_t bytes);

/* SLOT_STARTED, backdated to `ticks` unless that is 0. */
SONDE_API void recorder_slot_started(uint64_t ticks, sonde_request *request);

/* Fills in the first two fields. */
SONDE_API void recorder_describe_context(const sonde_model *model, struct context_event limits);

/* The same for Python, which then need not follow that struct as it grows. */
SONDE_API void recorder_describe_limits(const sonde_model *model, int64_t size, int64_t slot_size,
                                        int64_t batch_size, int64_t slots);

/* Use recorder_wants_logits(). */
SONDE_API bool recorder_filters_allow_logits(void);

/* Whether rows of logits are sampled, for the KL divergence. A plain recording tests two flags. */
static inline bool recorder_wants_logits(void)
{
    const struct session *session = recorder_session();
    return (session->logits || session->tensors) && recorder_filters_allow_logits();
}

/* The text of a token that leads up to such a row, or is its best. */
SONDE_API void recorder_token_text(sonde_request *request, int32_t token, struct text text);

/* If recorder_wants_logits(): records the sample of a row of rank 1. Returns its best token, or
 * UNKNOWN if it has none or is left out. */
SONDE_API int32_t recorder_sample_logits(sonde_request *request, int64_t position,
                                         const sonde_tensor *row);

/* The rest of sonde_logits(), for the row at a position, which may be UNKNOWN. */
SONDE_API void recorder_logits_at(sonde_request *request, int64_t position,
                                  const sonde_tensor *logits);

/* sonde_sampled() in the same way, backdated to `ticks` unless that is 0. */
SONDE_API void recorder_sampled_at(uint64_t ticks, sonde_request *request, int64_t position,
                                   int32_t token, bool is_last, const sonde_sampling *sampling);

/* sonde_tokenized(), for a prompt in which ids below -1 stand for the tokens of images or sounds.
 */
SONDE_API void recorder_tokenized_with_media(struct text text, const int32_t *tokens, size_t count);

/* A token was sampled, but which is not known. */
SONDE_API void recorder_sampled_unseen(sonde_request *request);

/* Where a backend that queues its work has got to in the open split. The ggml probe moves it, and
 * a GPU's probe claims it for each kernel that it will time. The functions are NULL outside such a
 * split. */
struct node_cursor {
    void (*visit)(const void *tensor);
    uint64_t (*signature)(void);   /* the same for splits whose orders mean the same */
    void (*replay)(int64_t order); /* a captured graph has launched that node's kernels */
    bool is_recorded;              /* else its orders are only for a capture to keep */
    bool is_on_node;
    bool is_claimed;
    int64_t order; /* how many of the split's computed nodes come before this one */
};

SONDE_API THREAD_LOCAL struct node_cursor recorder_cursor;

/* Returns the node's order, or UNKNOWN. */
static inline int64_t recorder_claim_node(void)
{
    recorder_cursor.is_claimed |= recorder_cursor.is_on_node;
    return recorder_cursor.is_on_node ? recorder_cursor.order : UNKNOWN;
}

/* The fields of an `enqueue` event that the public call leaves out. */
struct launch_facts {
    int64_t order;
    uint64_t graph_launch;
    uint64_t capture_ns;
};

SONDE_API void recorder_enqueued(sonde_runtime *runtime, const sonde_device_work *work,
                                 struct launch_facts facts);

/* sonde_device_executed(), with the event's `graph_node`. */
SONDE_API void recorder_executed(sonde_runtime *runtime, const sonde_device_work *work,
                                 uint64_t graph_node);

/* For the watch on hangs (core/ring/pulse.h). Each call follows an event of the same thread. */

/* Around work that a request waits for. These nest, and the first returns true, for WORK_SCOPE. */
SONDE_API bool recorder_work_begins(bool reads_prompt);
SONDE_API void recorder_work_ends(void);

/* This thread serves a client that arrived `waited_ns` ago; has read more from it; is done. */
SONDE_API void recorder_client_waits(uint64_t waited_ns);
SONDE_API void recorder_client_sends(void);
SONDE_API void recorder_client_is_done(void);

SONDE_API void recorder_model_loads(void);

static inline void end_work_scope(const bool *begun)
{
    if (*begun)
        recorder_work_ends();
}

#define WORK_SCOPE(condition)                                                 \
    __attribute__((cleanup(end_work_scope), unused)) const bool work_begun_ = \
        (condition) && recorder_work_begins(false)

/* Returns true, for STAGE_SCOPE. */
static inline bool recorder_begin_stage(enum stage stage, uint32_t name)
{
    EMIT(STAGE, stage, name, stage);
    if (stage == STAGE_LOAD)
        recorder_model_loads();
    return true;
}

/* If `condition` holds, a stage that ends with the scope, even when an exception ends that. */
#define STAGE_SCOPE(condition, stage, literal) \
    NAMED_STAGE_SCOPE(condition, stage, LITERAL_ID(literal))
#define NAMED_STAGE_SCOPE(condition, stage, id) \
    SONDE_SCOPED_(__COUNTER__, (condition) && recorder_begin_stage(stage, id))

static inline void end_step_scope(const bool *begun)
{
    if (*begun)
        sonde_step_end(NULL, NULL);
}

/* The same for a step. */
#define STEP_SCOPE(condition, request, step)                                       \
    __attribute__((cleanup(end_step_scope))) const bool step_begun_ = (condition); \
    if (step_begun_)                                                               \
    sonde_step_begin(request, step, SONDE_NO_LAYER, NULL)

#endif
