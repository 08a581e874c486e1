/* A small Llama engine, instrumented with Sonde: from a prompt to text on standard output. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <sonde/read.h>
#include <sonde/sonde.h>

#include "options.h"
#include "tokenizer.h"

static int32_t *encode(const struct model *model, sonde_request *request, struct text prompt,
                       size_t *count)
{
    sonde_step_begin(request, SONDE_STEP_TOKENIZE, SONDE_NO_LAYER, NULL);
    int32_t *tokens = tokenize(&model->vocabulary, prompt, count);
    sonde_tokenized(request, prompt.bytes, prompt.size, tokens, *count);
    sonde_step_end(request, NULL);
    return tokens;
}

static struct text decode(const struct model *model, sonde_request *request, int32_t token)
{
    sonde_step_begin(request, SONDE_STEP_DETOKENIZE, SONDE_NO_LAYER, NULL);
    struct text text = model->vocabulary.tokens[token].bytes;
    sonde_decoded(request, token, text.bytes, text.size);
    sonde_step_end(request, NULL);
    return text;
}

static void print(struct text text)
{
    SONDE_SPAN("print");
    if (fwrite(text.bytes, 1, text.size, stdout) != text.size || fflush(stdout) != 0)
        fail("cannot write the text: %s", strerror(errno));
}

/* False if the context overflows. */
static bool generate(const struct model *model, struct options *options)
{
    sonde_request *request = sonde_request_new(model->traced);
    size_t count;
    int32_t *tokens = encode(model, request, text_of(options->prompt), &count);
    if (count == 0)
        fail("the prompt has no tokens; give one with -p TEXT");
    size_t needed = count + options->tokens;
    struct sequence sequence =
        sequence_new(model, request, needed < model->context ? needed : model->context);

    print(text_of(options->prompt));
    bool fits = true;
    for (size_t generated = 0; generated < options->tokens; generated++) {
        fits = forward(&sequence, tokens, count);
        if (!fits)
            break;
        int32_t token = sample(&options->sampler, &sequence);
        print(decode(model, request, token));
        if (model->vocabulary.tokens[token].ends_text)
            break;
        tokens[0] = token;
        count = 1;
    }
    print(text_of("\n"));

    sequence_free(&sequence);
    free(tokens);
    sonde_request_free(request);
    return fits;
}

static void start_trace(const char *path)
{
    sonde_options options = {.size = sizeof options, .path = path, .flags = SONDE_RECORD_LOSSLESS};
    int error = -sonde_start(&options);
    if (error == EBUSY)
        fail("this run is being recorded already; leave out --trace");
    if (error)
        fail("cannot record to %s: %s", path, strerror(error));
}

static void print_trace(const char *path)
{
    int error = -sonde_stop();
    if (error)
        fail("cannot write %s: %s", path, strerror(error));
    sonde_report_options options = {.size = sizeof options, .view = "steps"};
    if (sonde_read_report(path, &options, stderr) != 0)
        fail("%s", sonde_read_error());
}

int main(int count, char **words)
{
    struct options options = options_parse(count, words);
    if (options.trace)
        start_trace(options.trace);
    sonde_load_begin("load model");
    sonde_load_file(options.model);
    struct model model = model_load(options.model);
    SONDE_END();
    bool fits = generate(&model, &options);
    if (options.trace)
        print_trace(options.trace);
    if (!fits)
        fail("the model's context of %zu tokens is full; shorten the prompt or lower -n",
             model.context);
    model_free(&model);
    return 0;
}
