/* Finds output that loops. Lists, tables and code repeat themselves too, but they move on: so a
 * loop must be exact, and either last to the end of the output or be very long. */
#include "tool/analysis/requests/repetition.h"

#include "tool/base/unicode.h"
#include "tool/base/units.h"

enum {
    /* Twice is a refrain. */
    LEAST_ROUNDS = 3,
    /* An output that is cut off in a table's rule, or in a row of zeros, has fewer. */
    LEAST_TOKENS = 64,
    /* For a loop that the model left by itself: more than an array of 256 zeros. */
    LEAST_TOKENS_IF_LEFT = 1024,
    /* A few paragraphs. */
    LONGEST_PERIOD = 512,
    TOKENS_PER_SEARCH = 32,
    REMEMBERED = LEAST_ROUNDS * LONGEST_PERIOD + TOKENS_PER_SEARCH,
    /* More than the slots of any server. */
    MAX_OUTPUTS = 1024,
    LONGEST_PIECE = 64,
    COLUMNS_SHOWN = 120
};

struct output_token {
    int64_t id;
    int64_t token; /* as --tokens numbers them */
    size_t text_size;
};

struct loop {
    uint64_t period; /* 0 for none */
    uint64_t start;  /* how many tokens of the output come before it */
    uint64_t length;
    int64_t first_token;
    bool was_left;
    string_builder text; /* of one round */
};

/* The latest tokens of a request that has not ended. */
struct output {
    uint64_t request;
    uint16_t model;
    uint64_t forgotten;
    VECTOR(struct output_token) tokens;
    string_builder text;
    struct loop current;
    struct loop longest;
};

struct repetition {
    VECTOR(struct output) outputs;
    uint64_t tokens;
    uint64_t requests; /* that loop */
    struct loop worst;
    uint64_t worst_request;
    uint16_t worst_model;
};

static bool repeats(const struct output *output, size_t index, size_t period)
{
    return output->tokens.items[index].id == output->tokens.items[index - period].id;
}

static size_t text_before(const struct output *output, size_t index)
{
    size_t size = 0;
    for (size_t i = 0; i < index; i++)
        size += output->tokens.items[i].text_size;
    return size;
}

/* Of the loops that reach the latest token, takes the one that began first. */
static void search(struct output *output)
{
    size_t count = output->tokens.count;
    size_t length = LEAST_TOKENS - 1;
    size_t best = 0;
    for (size_t period = 1; period <= MIN(count / LEAST_ROUNDS, (size_t)LONGEST_PERIOD); period++) {
        size_t index = count;
        while (index > period && repeats(output, index - 1, period))
            index--;
        size_t found = count - index + period;
        if (found > length && found >= LEAST_ROUNDS * period) {
            length = found;
            best = period;
        }
    }
    if (best == 0)
        return;
    size_t start = count - length;
    size_t from = text_before(output, start);
    output->current =
        (struct loop){best, output->forgotten + start, length, output->tokens.items[start].token};
    append(&output->current.text, (struct text){built(&output->text).bytes + from,
                                                text_before(output, start + best) - from});
}

/* Empties `loop`. */
static void keep_longer(struct loop *longest, struct loop *loop)
{
    bool is_longer = loop->length > longest->length;
    release(is_longer ? longest->text.items : loop->text.items);
    *longest = is_longer ? *loop : *longest;
    *loop = (struct loop){0};
}

/* One token over and over is the recorder's `repeated-token`. */
static void end_loop(struct output *output, bool was_left)
{
    struct loop *loop = &output->current;
    loop->was_left = was_left;
    if (loop->period == 1 || (was_left && loop->length < LEAST_TOKENS_IF_LEFT))
        loop->length = 0;
    keep_longer(&output->longest, loop);
}

static void forget_oldest(struct output *output)
{
    size_t count = output->tokens.count - REMEMBERED;
    size_t size = text_before(output, count);
    memmove(output->tokens.items, output->tokens.items + count,
            REMEMBERED * sizeof(struct output_token));
    output->tokens.count = REMEMBERED;
    output->forgotten += count;
    output->text.count -= size;
    if (size > 0)
        memmove(output->text.items, output->text.items + size, output->text.count + 1);
}

static struct output *output_of(const struct repetition *repetition, uint64_t request)
{
    vector_each (output, &repetition->outputs) {
        if (output->request == request)
            return output;
    }
    return NULL;
}

static void on_token(void *state, const struct token *token)
{
    struct repetition *repetition = state;
    if (!token->is_sampled || token->id == UNKNOWN || token->place.is_left_out)
        return;
    struct output *output = output_of(repetition, token->request);
    if (!output && repetition->outputs.count == MAX_OUTPUTS)
        return;
    if (!output) {
        output = vector_push(&repetition->outputs);
        *output = (struct output){token->request, token->place.model};
    }
    if (output->tokens.count == (size_t)2 * REMEMBERED)
        forget_oldest(output);
    struct text text = token->has_text ? text_prefix(token->text, LONGEST_PIECE) : text_of("");
    append(&output->text, text);
    *vector_push(&output->tokens) = (struct output_token){token->id, token->place.token, text.size};
    repetition->tokens++;

    if (output->current.period && repeats(output, output->tokens.count - 1, output->current.period))
        output->current.length++;
    else if (output->current.period)
        end_loop(output, true);
    if (!output->current.period &&
        (output->forgotten + output->tokens.count) % TOKENS_PER_SEARCH == 0)
        search(output);
}

static void end_output(struct repetition *repetition, struct output *output)
{
    if (!output->current.period)
        search(output);
    end_loop(output, false);
    repetition->requests += output->longest.length > 0;
    if (output->longest.length > repetition->worst.length) {
        repetition->worst_request = output->request;
        repetition->worst_model = output->model;
    }
    keep_longer(&repetition->worst, &output->longest);
    release(output->tokens.items);
    release(output->text.items);
    *output = repetition->outputs.items[--repetition->outputs.count];
}

static void on_request(void *state, const struct request *request)
{
    struct output *output = output_of(state, request->number);
    if (output)
        end_output(state, output);
}

struct repetition *repetition_begin(const struct analysis *analysis)
{
    struct repetition *repetition = NEW(struct repetition);
    trace_observe(analysis->trace,
                  (struct observer){repetition, .on_token = on_token, .on_request = on_request});
    return repetition;
}

static const char *quoted(struct text text)
{
    const char *whole = printable(text);
    struct text shown = prefix_of_width(whole, COLUMNS_SHOWN);
    return format(": \"%.*s%s\"", (int)shown.size, shown.bytes, whole[shown.size] ? "…" : "");
}

static const char *message_of(const struct repetition *repetition)
{
    const struct loop *loop = &repetition->worst;
    uint64_t requests = repetition->requests;
    return format("%sRequest %s loops from %s%s. The same %s tokens come %s times%s.",
                  requests > 1 ? format("%s requests loop. ", show_count(requests)) : "",
                  show_count(repetition->worst_request),
                  loop->start ? format("token %s of its output", show_count(loop->start))
                              : "its first token",
                  loop->was_left ? "" : " to its end", show_count(loop->period),
                  show_count(loop->length / loop->period),
                  loop->text.count ? quoted(built(&loop->text)) : "");
}

uint64_t repetition_finish(const struct analysis *analysis, struct repetition *repetition)
{
    const struct loop *loop = &repetition->worst;
    while (repetition->outputs.count > 0)
        end_output(repetition, repetition->outputs.items);
    if (repetition->requests == 0)
        return repetition->tokens;
    struct finding *finding = result_finding(
        analysis->result, SEVERITY_NOTE, "loop", message_of(repetition),
        "Healthy models do that too, small ones most, when they always take the likeliest token. "
        "Sample with a higher temperature or a penalty for repeats. If it goes on, check the chat "
        "template, and `sonde diff` against a run that does not loop.");
    finding_fact(finding, "requests", uint_value(repetition->requests));
    finding_fact(finding, "request", uint_value(repetition->worst_request));
    finding_fact(finding, "model",
                 string_value(trace_model(analysis->trace, repetition->worst_model)->label));
    finding_fact(finding, "tokens_before", uint_value(loop->start));
    finding_fact(finding, "token", count_value(loop->first_token));
    finding_fact(finding, "period", uint_value(loop->period));
    finding_fact(finding, "tokens", uint_value(loop->length));
    finding_fact(finding, "text", label_value(built(&loop->text)));
    return repetition->tokens;
}
