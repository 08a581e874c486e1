/* What the fuzzers share. */
#include "fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

#include "tool/base/document.h"
#include "tool/diff/diff.h"
#include "tool/export/otlp/otlp.h"
#include "tool/page/page.h"
#include "tool/render/render.h"

static void run(void *input)
{
    fuzz(*(struct text *)input);
}

void fuzz_part(void (*work)(void *context), void *context)
{
    job_run(work, context, &(struct failure){0});
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    documents_use_jobs();
    fuzz_part(run, &(struct text){(const char *)bytes, size});
    return 0;
}

static void close_file(void *file)
{
    close(*(int *)file);
}

void fuzz_close_later(int file)
{
    int *kept = NEW(int);
    *kept = file;
    defer(close_file, kept);
}

const char *fuzz_file(struct text bytes)
{
    int file = memfd_create("input", MFD_CLOEXEC);
    fuzz_close_later(file);
    if (write(file, bytes.bytes, bytes.size) != (ssize_t)bytes.size)
        abort();
    return format("/proc/self/fd/%d", file);
}

void fuzz_say_nothing(const char *message)
{
}

void fuzz_reader(const char *path, uint8_t choice)
{
    static void (*const exports[])(const struct export_job *) = {
        export_perfetto, export_chrome,         export_jsonl,       export_folded, export_sqlite,
        export_otlp,     export_inference_json, export_safetensors, export_coz};
    static const struct view *const texts[] = {&summary_view, &steps_view, &check_view,
                                               &causal_view};
    struct output *output = output_open("/dev/null", NULL);
    size_t which = choice % (COUNT_OF(exports) + COUNT_OF(texts) + 3);
    if (which < COUNT_OF(exports))
        exports[which](&(struct export_job){trace_new(path), output, .tell = fuzz_say_nothing});
    else if ((which -= COUNT_OF(exports)) < COUNT_OF(texts))
        render_text(output->stream, analyze(path, texts[which], &(struct query){.verbose = true}));
    else if (which == COUNT_OF(texts))
        render_json(output->stream, diff(&(struct diff_options){path, path}, &(enum verdict){0}));
    else
        render_html(output->stream, analyze_all(path, &(struct query){0}));
}
