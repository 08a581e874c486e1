/* Makes passes, requests and tokens of a runner's graphs. It computes one at a time, though on any
 * of its threads. */
#include "target/probes/ollama/runner.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/small_file.h"
#include "target/probes/ggml/rows.h"
#include "target/probes/interpose/registry.h"
#include "target/probes/ollama/model.h"
#include "target/probes/ollama/slots.h"
#include "target/recorder/recorder.h"

struct slot {
    sonde_request *request;
    int64_t next;       /* the position after its last row */
    bool has_logits;    /* of that row */
    uint64_t logits_at; /* in ticks */
};

struct runner {
    struct runner_model model;
    int64_t vocabulary;
    bool is_blind;
    bool has_shifted; /* since the last pass */
    struct slot_finder finder;
    struct slot slots[MAX_SLOTS];

    /* The open pass. */
    struct run runs[MAX_SLOTS];
    sonde_batch_part parts[MAX_SLOTS];
    int64_t logits_rows[MAX_SLOTS]; /* for each run, or UNKNOWN */
    size_t run_count;
    const struct ggml_tensor *logits;
    int32_t *tokens;
    size_t token_capacity;
    int32_t *row_slots;
    size_t row_capacity;
};

static const char *model_path; /* NULL in any other program */
static bool is_go_engine;
static struct runner *the_runner;

/* glibc passes main's arguments to constructors too. */
__attribute__((constructor)) static void recognize_runner(int argc, char **argv)
{
    if (argc < 2 || strcmp(argv[1], "runner") != 0)
        return;
    for (int i = 2; i + 1 < argc; i++) {
        is_go_engine |= strcmp(argv[i], "--ollama-engine") == 0;
        if (strcmp(argv[i], "--model") == 0 && strstr(argv[i + 1], "/blobs/sha256-"))
            model_path = argv[i + 1];
    }
    ggml_graphs_are_bare = model_path && is_go_engine;
}

static int slots_in(const struct sighting *seen)
{
    const char *wish = getenv("OLLAMA_NUM_PARALLEL");
    int64_t slots = !seen->store    ? 1
                    : !is_go_engine ? tensor_viewed(seen->store)->shape[2]
                    : wish          ? number_in(wish + strspn(wish, "\"' "), 0)
                                    : 1;
    return (int)MIN(MAX(slots, 1), MAX_SLOTS);
}

static struct runner *runner_new(const void *real, const struct sighting *seen)
{
    OWN_WORK();
    struct runner *runner = calloc(1, sizeof *runner);
    if (!runner)
        return NULL;
    runner->vocabulary = seen->embedding->shape[1];
    runner->model = runner_model_describe(real, model_path, runner->vocabulary);
    runner->finder.slots = runner->model.is_embedding ? 1 : slots_in(seen);
    runner->finder.shares_cells = is_go_engine;
    runner->is_blind = !runner->model.described;
    /* The cache is rounded up, so only the server's log has the size of a slot. */
    recorder_describe_context(runner->model.described,
                              (struct context_event){.size = seen->most_cells ?: UNKNOWN,
                                                     .slot_size = UNKNOWN,
                                                     .batch_size = UNKNOWN,
                                                     .slots = runner->finder.slots,
                                                     .window = UNKNOWN});
    return runner;
}

static bool give_up(struct runner *runner, const char *reason, const char *hint)
{
    char message[256];
    snprintf(message, sizeof message,
             "Requests and tokens are not recorded for one of Ollama's models: %s.", reason);
    recorder_notice("unseen-requests", true, message, hint);
    runner->is_blind = true;
    return false;
}

static bool can_follow(struct runner *runner, const struct sighting *seen)
{
    if (!seen->has_first_layer || !(seen->logits || runner->model.is_embedding))
        return give_up(runner, "the CPU computes only a part of it",
                       "In this version of Ollama, Sonde sees only what the CPU computes. The "
                       "option num_gpu 0 runs the whole model there. Reloads and cut prompts are "
                       "reported all the same (docs/ollama.md).");
    runner->run_count = seen->positions ? slots_find(&runner->finder, seen, runner->runs) : 0;
    if (runner->run_count == 0)
        return give_up(runner, "its graph does not show where each token belongs",
                       "Its operations are recorded all the same (docs/ollama.md).");
    static bool has_explained;
    if (!has_explained)
        recorder_notice("inferred-requests", false,
                        "Ollama's requests were worked out from its graphs. They show neither the "
                        "time for tokenizing and sampling, nor the text of a prompt, nor most "
                        "endings.",
                        "Nor does Ollama say that it drops old messages from a long chat, unless "
                        "OLLAMA_DEBUG=1 is set (docs/ollama.md).");
    has_explained = true;
    return RESERVE(runner->tokens, runner->token_capacity, seen->count) &&
           RESERVE(runner->row_slots, runner->row_capacity, seen->count);
}

/* A shift drops the older half of a full context, apart from its first few tokens. */
static bool was_shifted(const struct runner *runner, const struct slot *slot, int64_t position)
{
    return runner->has_shifted && position < slot->next && position >= slot->next / 2;
}

static sonde_batch_part part_of(struct runner *runner, const struct sighting *seen, struct run run)
{
    struct slot *slot = &runner->slots[run.slot];
    int64_t position = integer_at(seen->positions, run.first);
    const int32_t *tokens = seen->tokens ? runner->tokens + run.first : NULL;
    if (!slot->request)
        slot->request = recorder_request_numbered(runner->model.described, run.slot);
    bool decodes = slot->has_logits && run.count == 1 && tokens &&
                   (position == slot->next || was_shifted(runner, slot, position));
    return (sonde_batch_part){slot->request, tokens, run.count, position,
                              decodes ? SONDE_PASS_DECODE : SONDE_PASS_PREFILL};
}

/* The engine in Go prepares a request's next pass before it knows whether there is to be one, and
 * so computes the last token too. Logits therefore prove no token there, but such a pass does. No
 * other event may come first, or these could not be dated back. */
static void count_go_tokens(const struct runner *runner)
{
    for (size_t i = 0; i < runner->run_count; i++) {
        const struct slot *slot = &runner->slots[runner->runs[i].slot];
        const sonde_batch_part *part = &runner->parts[i];
        if (part->pass == SONDE_PASS_DECODE)
            recorder_sampled_at(slot->logits_at, slot->request, slot->next - 1, part->tokens[0],
                                part->tokens[0] == runner->model.end_token, NULL);
    }
}

/* Which token was sampled shows only as the input of its request's next pass. */
static void move_slot_on(const struct runner *runner, struct slot *slot,
                         const sonde_batch_part *part, int64_t last_position)
{
    bool decodes = part->pass == SONDE_PASS_DECODE;
    if (decodes)
        runner_model_tell_text(&runner->model, slot->request, part->tokens[0]);
    else if (slot->has_logits)
        sonde_request_end(slot->request, 0);
    if (decodes && part->position < slot->next) {
        sonde_request_truncated(slot->request, (uint64_t)(slot->next - part->position));
        recorder_request_cache_changed(slot->request, true);
    }
    slot->next = last_position + 1;
    slot->has_logits = false;
}

static int64_t logits_row_of(const struct sighting *seen, struct run run)
{
    int64_t last = (int64_t)(run.first + run.count - 1);
    if (!seen->outputs || seen->outputs->shape[0] != seen->logits->shape[1])
        return (size_t)seen->logits->shape[1] == seen->count ? last : UNKNOWN;
    for (size_t row = 0; row < (size_t)seen->outputs->shape[0]; row++) {
        if (integer_at(seen->outputs, row) == last)
            return (int64_t)row;
    }
    return UNKNOWN;
}

static void begin_pass(struct runner *runner, const struct sighting *seen)
{
    for (size_t row = 0; seen->tokens && row < seen->count; row++)
        runner->tokens[row] = (int32_t)integer_at(seen->tokens, row);
    runner->logits = runner->model.is_embedding ? NULL : seen->logits;
    for (size_t i = 0; i < runner->run_count; i++)
        runner->parts[i] = part_of(runner, seen, runner->runs[i]);
    if (is_go_engine)
        count_go_tokens(runner);
    for (size_t i = 0; i < runner->run_count; i++) {
        struct run run = runner->runs[i];
        move_slot_on(runner, &runner->slots[run.slot], &runner->parts[i],
                     integer_at(seen->positions, run.first + run.count - 1));
        runner->logits_rows[i] = runner->logits ? logits_row_of(seen, run) : UNKNOWN;
        for (size_t row = run.first; row < run.first + run.count; row++)
            runner->row_slots[row] = run.slot;
    }
    runner->has_shifted = false;
    sonde_batch_begin_parts(runner->parts, runner->run_count);
    rows_begin_batch(runner->row_slots, sizeof *runner->row_slots);
}

bool ollama_begin_graph(const void *real, struct ggml_graph *graph)
{
    struct runner *runner = the_runner;
    if (!model_path || (runner && runner->is_blind) || !library_observes(&ggml_library, real))
        return false;
    struct sighting seen = sighting_of(graph, runner ? runner->vocabulary : 0);
    if (!runner && seen.embedding)
        runner = the_runner = runner_new(real, &seen);
    if (!runner || runner->is_blind)
        return false;
    runner->has_shifted |= seen.shifts_cache;
    if (seen.count == 0 || !can_follow(runner, &seen))
        return false;
    begin_pass(runner, &seen);
    return true;
}

/* The runner is killed when its model is unloaded, so a token is counted as soon as it is sure. */
static void take_logits(const struct runner *runner, struct slot *slot, int64_t row)
{
    const char *data = (const char *)tensor_address(runner->logits);
    sonde_tensor logits = sonde_matrix(SONDE_F32, data + (size_t)row * runner->logits->strides[1],
                                       1, runner->vocabulary);
    slot->has_logits = true;
    slot->logits_at = recorder_now();
    sonde_logits(slot->request, &logits);
    if (!is_go_engine)
        recorder_sampled_unseen(slot->request);
}

void ollama_end_graph(int status)
{
    struct runner *runner = the_runner;
    sonde_batch_end(status);
    rows_begin_batch(NULL, 0);
    for (size_t i = 0; status == GGML_SUCCESS && i < runner->run_count; i++) {
        if (runner->logits_rows[i] >= 0)
            take_logits(runner, &runner->slots[runner->runs[i].slot], runner->logits_rows[i]);
    }
}
