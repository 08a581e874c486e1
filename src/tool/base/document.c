/* Fits Jansson to jobs. */
#include "tool/base/document.h"

#include <math.h>

#include "tool/base/output.h"
#include "tool/base/unicode.h"

/* 0.1 stays 0.1, and nothing that is measured has more digits. */
static const size_t STYLE = JSON_REAL_PRECISION(15) | JSON_ENCODE_ANY;

static void *take(size_t size)
{
    return allocate(size, 1);
}

void documents_use_jobs(void)
{
    json_set_alloc_funcs(take, release);
}

json_t *document_text(const char *string)
{
    if (!string)
        return json_null();
    string_builder valid = {0};
    append_valid(&valid, text_of(string));
    json_t *text = json_string(built(&valid).bytes);
    release(valid.items);
    return text;
}

json_t *document_number(double number)
{
    if (!isfinite(number))
        return json_null();
    return number == trunc(number) && fabs(number) < 0x1p63 ? json_integer((json_int_t)number)
                                                            : json_real(number);
}

const char *member_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

double member_number(const json_t *object, const char *key)
{
    const json_t *member = json_object_get(object, key);
    return json_is_number(member) ? json_number_value(member) : NAN;
}

void document_save(const char *path, const json_t *document)
{
    struct output *output = output_open(path, NULL);
    json_dumpf(document, output->stream, STYLE | JSON_INDENT(2));
    putc('\n', output->stream);
    output_commit(output);
}

void document_save_lines(const char *path, const json_t *items)
{
    struct output *output = output_open(path, NULL);
    for (size_t i = 0; i < json_array_size(items); i++) {
        json_dumpf(json_array_get(items, i), output->stream, STYLE);
        putc('\n', output->stream);
    }
    output_commit(output);
}

struct errand {
    json_t *(*work)(void *context);
    void *context;
    string_builder text; /* begun outside the job, so that it outlives that however it grows */
};

static void run_errand(void *context)
{
    struct errand *errand = context;
    append(&errand->text, text_of(json_dumps(errand->work(errand->context), STYLE)));
}

json_t *document_from_job(json_t *(*work)(void *context), void *context, struct failure *failure)
{
    struct errand errand = {work, context};
    append(&errand.text, text_of(" "));
    json_t *document = NULL;
    if (job_run(run_errand, &errand, failure) &&
        !(document = json_loads(errand.text.items, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL)))
        snprintf(failure->message, sizeof failure->message, "its figures are nested too deeply");
    release(errand.text.items);
    return document;
}
