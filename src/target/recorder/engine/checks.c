/* The checks, and their thresholds. docs/engines.md lists them. */
#include "target/recorder/engine/checks.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "core/utf8.h"
#include "target/recorder/process.h"

enum {
    /* Rules, indents and long numbers stay well below this. */
    ENDLESS_REPEATS = 48,
    /* A small vocabulary can be flat by chance. */
    LEAST_FLAT_LOGITS = 64,
    MESSAGE_SIZE = 160
};

/* With the top logit this near the mean, no token is twice as likely as a typical one. A trained
 * model's is 10 or more above it, and even random weights give 2. */
static const double FLAT_SPREAD = 0.5;

/* A bit for NaN and for Inf, once one has been raised in this pass. It will spread, and only where
 * it began is news. */
static THREAD_LOCAL uint8_t spoiled;

uint8_t checks_begin_pass(void)
{
    uint8_t outer = spoiled;
    spoiled = 0;
    return outer;
}

void checks_resume_pass(uint8_t outer)
{
    spoiled |= outer;
}

static const char *const tensor_names[] = {"input", "output", "logits"};

void fault_raise(const struct whereabouts *at, enum fault fault, const char *message,
                 const char *detail, const char *cause)
{
    EMIT_AT(at, FAULT, fault, 0, context_of(at), sequence_of(at), at->step, at->layer,
            text_of(fault_kinds[fault].code), fault_kinds[fault].is_warning, text_of(message),
            text_of(detail), text_of(cause));
    if (!fault_kinds[fault].is_warning)
        process_trigger(TRIGGER_ERROR);
}

/* A token is seen by several steps, and bad text goes on being bad. */
static void raise_once(const struct whereabouts *at, enum fault fault, const char *message,
                       const char *detail)
{
    if (at->request && at->request->turn.faults >> fault & 1)
        return;
    if (at->request)
        at->request->turn.faults |= 1U << fault;
    fault_raise(at, fault, message, detail, NULL);
}

#define TEXT(...) text_into((char[MESSAGE_SIZE]){0}, __VA_ARGS__)
PRINTF_LIKE(2) static const char *text_into(char out[MESSAGE_SIZE], const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(out, MESSAGE_SIZE, format, arguments);
    va_end(arguments);
    return out;
}

void check_values(const struct whereabouts *at, enum tensor_of of, const sonde_tensor_stats *stats,
                  bool input_is_finite)
{
    /* -Inf is how a model rules a token out. */
    bool may_mask =
        at->step == STEP_LM_HEAD && of != TENSOR_OF_INPUT && stats->neg_inf_count < stats->count;
    uint64_t counts[] = {
        [FAULT_NAN] = stats->nan_count,
        [FAULT_INF] = stats->inf_count - (may_mask ? stats->neg_inf_count : 0),
    };
    for (enum fault fault = FAULT_NAN; fault <= FAULT_INF; fault++) {
        bool is_news = counts[fault] > 0 && !(spoiled >> fault & 1);
        spoiled |= (uint8_t)(is_news << fault);
        const struct open_pass *pass = is_news ? pass_at_hand() : NULL;
        if (pass && pass->model)
            pass->model->spoiled_pass = pass->serial;
        if (is_news)
            fault_raise(at, fault,
                        TEXT("%" PRIu64 " of %" PRIu64 " values of the %s %s %s%s", counts[fault],
                             stats->count, tensor_names[of], counts[fault] == 1 ? "is" : "are",
                             fault == FAULT_NAN ? "NaN" : "infinite",
                             input_is_finite ? ", though the input is finite" : ""),
                        NULL, NULL);
    }
}

void checks_end_pass(sonde_request *request)
{
    /* Token 0 is often the unknown token, and is what comes of NaN. The tokenizer is not to blame.
     */
    if (request &&
        (spoiled || (request->turn.pass && request->model->spoiled_pass == request->turn.pass)))
        request->turn.faults |= 1U << FAULT_UNKNOWN_TOKEN;
    spoiled = 0;
}

void check_shape(const struct whereabouts *at, enum tensor_of of, struct list shape)
{
    bool is_logits = at->step == STEP_LM_HEAD && of != TENSOR_OF_INPUT;
    bool is_hidden = at->step >= STEP_EMBED && at->step <= STEP_LM_HEAD &&
                     !(at->step == STEP_EMBED && of == TENSOR_OF_INPUT);
    if (!at->model || at->model->info.role == SONDE_ROLE_ENCODER || shape.count == 0 || !is_hidden)
        return;
    int64_t expected = is_logits ? at->model->info.vocabulary : at->model->info.hidden;
    int64_t width = shape.items[shape.count - 1];
    if (expected > 0 && width != expected)
        fault_raise(
            at, FAULT_SHAPE_MISMATCH,
            TEXT("The last dimension of the %s is %" PRId64 ", but the model's %s is %" PRId64,
                 tensor_names[of], width, is_logits ? "vocabulary" : "hidden size", expected),
            NULL, NULL);
}

void check_layer(const struct whereabouts *at)
{
    int64_t layers = at->model ? at->model->info.layers : 0;
    if (layers > 0 && at->layer >= layers)
        fault_raise(at, FAULT_SHAPE_MISMATCH,
                    TEXT("This is layer %" PRId64 ", but the model's are 0 to %" PRId64, at->layer,
                         layers - 1),
                    NULL, NULL);
}

void check_flatness(const struct whereabouts *at, const sonde_tensor_stats *logits)
{
    if (logits->count >= LEAST_FLAT_LOGITS && logits->nan_count + logits->inf_count == 0 &&
        logits->max - logits->mean < FLAT_SPREAD)
        raise_once(at, FAULT_FLAT_LOGITS, "The logits are flat: no token stands out", NULL);
}

void check_tokens(const struct whereabouts *at, const int32_t *tokens, size_t count)
{
    const sonde_model_info *info = at->model ? &at->model->info : NULL;
    for (size_t i = 0; info && i < count; i++) {
        if (tokens[i] < 0 || (info->vocabulary > 0 && tokens[i] >= info->vocabulary))
            raise_once(at, FAULT_VOCAB_OVERFLOW, "A token id lies outside the vocabulary",
                       TEXT("id %" PRId32 " at index %zu, of %" PRId64 " ids", tokens[i], i,
                            info->vocabulary));
        else if (info->flags & SONDE_MODEL_HAS_UNKNOWN && tokens[i] == info->unknown_token)
            raise_once(at, FAULT_UNKNOWN_TOKEN, "A token is the unknown token",
                       TEXT("id %" PRId32 " at index %zu", tokens[i], i));
    }
}

static bool adds_bos(const struct whereabouts *at)
{
    return at->model && at->model->info.flags & SONDE_MODEL_ADDS_BOS;
}

void check_single_bos(const struct whereabouts *at, const int32_t *tokens, size_t count)
{
    if (adds_bos(at) && count > 1 && tokens[0] == at->model->info.bos_token &&
        tokens[1] == tokens[0])
        raise_once(at, FAULT_BOS_DOUBLED, "The prompt begins with BOS twice", NULL);
}

void check_beginning(const struct whereabouts *at, const int32_t *tokens, size_t count)
{
    check_single_bos(at, tokens, count);
    if (adds_bos(at) && count > 0 && tokens[0] != at->model->info.bos_token)
        raise_once(at, FAULT_BOS_MISSING,
                   "The prompt does not begin with BOS, as this model expects", NULL);
}

void check_repeats(const struct whereabouts *at)
{
    if (at->request && at->request->turn.repeats >= ENDLESS_REPEATS)
        raise_once(at, FAULT_REPEATED_TOKEN,
                   TEXT("One token was sampled %d times in a row", ENDLESS_REPEATS),
                   TEXT("id %" PRId32, at->request->turn.last_token));
}

/* NULL for a character that text may hold. */
static const char *garbage_in(int32_t character)
{
    if (character == NOT_UTF8)
        return "bytes that are not UTF-8";
    if (character == 0xFFFD)
        return "a replacement character";
    if ((character >= 0xE000 && character <= 0xF8FF) || character >= 0xF0000)
        return "a private-use character";
    bool is_control = character < 0x20 || (character >= 0x7F && character < 0xA0);
    bool is_layout = character == '\n' || character == '\t' || character == '\r';
    return is_control && !is_layout ? "a control character" : NULL;
}

/* Returns the character that the byte completes, NOT_UTF8, or a space while there is none yet. */
static int32_t take_byte(struct turn *turn, char byte)
{
    /* A prompt, or a pause, may have ended in mid-character. */
    if (!turn->has_text && utf8_continues(byte))
        return ' ';
    turn->has_text = true;
    bool is_broken = turn->unfinished_size > 0 && !utf8_continues(byte);
    turn->unfinished[turn->unfinished_size++] = byte;
    if (!is_broken && turn->unfinished_size < utf8_length((unsigned char)turn->unfinished[0]))
        return ' ';
    struct text whole = {turn->unfinished, turn->unfinished_size};
    turn->unfinished_size = 0;
    return utf8_take(&whole);
}

void check_text(const struct whereabouts *at, int32_t token, struct text text)
{
    for (size_t i = 0; at->request && i < text.size; i++) {
        int32_t character = take_byte(&at->request->turn, text.bytes[i]);
        const char *garbage = garbage_in(character);
        if (garbage)
            raise_once(at, FAULT_GARBAGE_OUTPUT, TEXT("The output holds %s", garbage),
                       character == NOT_UTF8
                           ? TEXT("at id %" PRId32, token)
                           : TEXT("U+%04" PRIX32 " at id %" PRId32, character, token));
    }
}
