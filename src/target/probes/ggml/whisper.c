/* Follows whisper.cpp through a transcription.
 *
 * It encodes a window of sound in three graphs, and then decodes text for that window, once more
 * for each fallback. Each such attempt is a request. Its own functions for that are private, so the
 * graphs tell what it is doing, and a token shows only as the input of the next pass. */
#include "target/probes/ggml/whisper.h"

#include <stdlib.h>

#include "target/probes/ggml/whisper_model.h"
#include "target/probes/interpose/hook.h"
#include "target/recorder/recorder.h"

enum {
    MAX_NORMS = 256, /* the largest model has 97 in a graph */
    ENCODER_NORMS = 2,
    DECODER_NORMS = 3
};

enum graph_kind {
    GRAPH_OTHER,
    GRAPH_CONVOLUTION,
    GRAPH_ENCODER,
    GRAPH_CROSS, /* the keys and values that the decoder attends to */
    GRAPH_DECODER
};

struct sighting {
    enum graph_kind kind;
    const struct ggml_tensor *tokens;
    const struct ggml_tensor *positions;
    int64_t frames; /* of the encoder's output */
    size_t norm_count;
    size_t norms_per_layer; /* 0 if its layers are not known */
    const struct ggml_tensor *norms[MAX_NORMS];
};

struct transcription {
    const struct whisper_model *model;
    sonde_request *request;
    bool is_in_pass;
    bool owes_token; /* the decoder has made logits, and their token has not shown */
    int64_t tokens;  /* of this attempt */
    int status;
    struct sighting graph; /* GRAPH_OTHER between graphs */
};

static THREAD_LOCAL struct transcription *at_work;

static bool is_input_named(const struct ggml_tensor *tensor, const char *name)
{
    return tensor && tensor_is_input(tensor) && strcmp(tensor_name(tensor), name) == 0;
}

static void survey(struct sighting *seen, struct ggml_graph *graph,
                   const struct whisper_model *model)
{
    bool convolves = false;
    bool is_foreign = false;
    seen->tokens = seen->positions = NULL;
    seen->norm_count = 0;
    seen->frames = 0;
    for (int i = 0; i < ggml.graph_n_nodes(graph); i++) {
        const struct ggml_tensor *node = ggml.graph_node(graph, i);
        const struct ggml_tensor *input = tensor_sources(node)[1];
        seen->tokens = is_input_named(input, "embd") ? input : seen->tokens;
        seen->positions = is_input_named(input, "position") ? input : seen->positions;
        convolves |= is_input_named(input, "mel");
        is_foreign |= is_input_named(tensor_sources(node)[0], "frame"); /* it detects speech */
        if (is_input_named(input, "mel"))
            seen->frames = input->shape[0] / 2;
        else if (!seen->frames && input && strcmp(ggml.op_desc(node), "MUL_MAT") == 0)
            seen->frames = input->shape[1];
        if (strcmp(ggml.op_desc(node), "NORM") == 0 && seen->norm_count < MAX_NORMS)
            seen->norms[seen->norm_count++] = node;
    }
    seen->kind = seen->tokens && seen->positions ? GRAPH_DECODER
                 : is_foreign || !seen->frames   ? GRAPH_OTHER
                 : convolves                     ? GRAPH_CONVOLUTION
                 : seen->norm_count > 0          ? GRAPH_ENCODER
                                                 : GRAPH_CROSS;
    /* Each part of a layer begins with a norm, and one more follows the last layer. */
    size_t each = seen->kind == GRAPH_DECODER ? DECODER_NORMS : ENCODER_NORMS;
    size_t layers =
        (size_t)(seen->kind == GRAPH_DECODER ? model->text_layers : model->audio_layers);
    seen->norms_per_layer = seen->norm_count == each * layers + 1 ? each : 0;
}

/* `token` is UNKNOWN for the last of an attempt, and where several beams each have one. */
static void tell_token(struct transcription *own, int32_t token)
{
    if (!own->owes_token)
        return;
    own->owes_token = false;
    own->tokens++;
    const char *text = whisper_text_of(own->model, token);
    if (!text) {
        recorder_sampled_unseen(own->request);
        return;
    }
    sonde_sampled(own->request, token, NULL);
    sonde_decoded(own->request, token, text, strlen(text));
}

static void end_attempt(struct transcription *own, int ending)
{
    tell_token(own, UNKNOWN);
    bool is_cut = ending == SONDE_ENDED_STOP && own->tokens >= own->model->most_tokens;
    sonde_request_end(own->request, is_cut ? SONDE_ENDED_LIMIT : ending);
    own->tokens = 0;
}

static void begin_pass(struct transcription *own, sonde_model *helper, sonde_batch_part part)
{
    part.request = own->request;
    sonde_batch_begin_on(helper, &part, 1);
    own->is_in_pass = true;
}

static void end_pass(struct transcription *own, int status)
{
    if (own->is_in_pass)
        sonde_batch_end(status);
    own->is_in_pass = false;
}

/* All beams take one step together, which counts as one token. */
static void begin_decoding(struct transcription *own)
{
    void *copies[2] = {NULL, NULL};
    const int32_t *tokens = tensor_data(own->graph.tokens, &copies[0]);
    const int32_t *positions = tensor_data(own->graph.positions, &copies[1]);
    size_t count = (size_t)tensor_elements(own->graph.tokens);
    end_pass(own, 0);
    if (tokens && positions && count > 0 && positions[0] == 0) {
        if (own->owes_token)
            end_attempt(own, 0);
        begin_pass(own, NULL, (sonde_batch_part){NULL, tokens, count, 0, SONDE_PASS_PREFILL});
    } else if (tokens && positions && count > 0) {
        tell_token(own, count == 1 ? tokens[0] : UNKNOWN);
        begin_pass(own, NULL,
                   (sonde_batch_part){NULL, count == 1 ? tokens : NULL, 1, positions[0],
                                      SONDE_PASS_DECODE});
    }
    free(copies[0]);
    free(copies[1]);
}

bool whisper_is_at_work(void)
{
    return at_work != NULL;
}

bool whisper_is_computing(void)
{
    return at_work && at_work->graph.kind != GRAPH_OTHER;
}

bool whisper_begin_graph(const void *real, struct ggml_graph *graph)
{
    struct transcription *own = at_work;
    if (!own || whisper_is_computing() || !library_observes(&ggml_library, real))
        return false;
    survey(&own->graph, graph, own->model);
    if (own->graph.kind == GRAPH_DECODER) {
        begin_decoding(own);
    } else if (own->graph.kind != GRAPH_OTHER && !own->is_in_pass) {
        end_attempt(own, SONDE_ENDED_STOP);
        begin_pass(
            own, own->model->encoder,
            (sonde_batch_part){NULL, NULL, (size_t)own->graph.frames, UNKNOWN, SONDE_PASS_PREFILL});
    }
    return own->graph.kind != GRAPH_OTHER;
}

void whisper_end_graph(int status)
{
    struct transcription *own = at_work;
    own->owes_token = own->graph.kind == GRAPH_DECODER && own->is_in_pass && status == GGML_SUCCESS;
    if (own->graph.kind >= GRAPH_CROSS || status != GGML_SUCCESS)
        end_pass(own, status);
    own->graph.kind = GRAPH_OTHER;
}

int64_t whisper_layer_of(const struct ggml_tensor *node, int64_t previous)
{
    const struct sighting *seen = &at_work->graph;
    for (size_t i = 0; seen->norms_per_layer && i < seen->norm_count; i++) {
        if (seen->norms[i] == node)
            return i + 1 < seen->norm_count ? (int64_t)(i / seen->norms_per_layer) : UNKNOWN;
    }
    return previous;
}

static void end_transcription(struct transcription *own)
{
    end_pass(own, own->status);
    end_attempt(own, own->status == 0 ? SONDE_ENDED_STOP : SONDE_ENDED_ERROR);
    sonde_request_free(own->request);
    at_work = NULL;
}

HOOK(whisper_full_with_state, void *context, void *state, struct by_value settings,
     const float *samples, int count)
{
    SONDE_SPAN_WITH("transcribe", sonde_int("samples", count));
    const struct whisper_model *model = at_work ? NULL : whisper_model_of(context);
    if (!model) {
        forward_call(call);
        return;
    }
    __attribute__((cleanup(end_transcription))) struct transcription own = {
        model, sonde_request_new(model->decoder), .status = UNKNOWN};
    at_work = &own;
    own.status = forward_call(call).integer;
}

HOOK(whisper_pcm_to_mel_with_state)
{
    SONDE_SPAN("mel spectrogram");
    forward_call(call);
}
