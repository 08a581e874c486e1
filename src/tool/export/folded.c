/* Folded stacks, for flamegraph.pl, inferno and speedscope. The count is nanoseconds. */
#include <inttypes.h>

#include "tool/base/unicode.h"
#include "tool/export/export.h"
#include "tool/timeline/stacks.h"

static void write_name(FILE *out, const char *name)
{
    const char *shown = printable(text_of(name));
    for (const char *at = shown; *at; at++) {
        if (*at == ';')
            fputs("\\x3b", out);
        else
            putc(*at, out);
    }
    if (*shown)
        release((void *)shown);
}

void export_folded(const struct export_job *job)
{
    FILE *out = job->output->stream;
    struct stacks *stacks = stacks_begin(job->trace, job->window);
    trace_read(job->trace);
    const frames *all = stacks_finish(stacks);
    VECTOR(const char *) path = {0};
    vector_each (leaf, all) {
        for (const struct frame *frame = leaf; leaf->self_ns > 0 && frame > all->items;
             frame = &all->items[frame->parent])
            *vector_push(&path) = frame->name;
        while (path.count > 0) {
            write_name(out, path.items[--path.count]);
            if (path.count > 0)
                putc(';', out);
            else
                fprintf(out, " %" PRIu64 "\n", leaf->self_ns);
        }
    }
}
