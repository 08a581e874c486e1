/* Writes the file that core/ring/follow.h describes. */
#include "tool/collect/follow.h"

#include "core/ring/follow.h"
#include "tool/base/files.h"
#include "tool/base/output.h"

static void add_ids(token_ids *ids, const struct request_tokens *request, const char *path)
{
    for (size_t at = 0; at < MIN(request->prompt_end, request->fed.count); at++)
        *vector_push(ids) = request->fed.items[at];
    vector_each (token, &request->sampled) {
        if (token->id < 0)
            fail("cannot follow %s: it was recorded with --no-text, and holds no token ids", path);
        *vector_push(ids) = (int32_t)token->id;
    }
}

struct text follow_contents(const struct trace *trace, const struct requests *requests,
                            bool omits_last_tokens)
{
    VECTOR(struct followed_request) entries = {0};
    token_ids ids = {0};
    vector_each (request, &requests->all) {
        if (request->sampled.count == 0)
            continue;
        const struct model_event *about = &trace_model(trace, request->model)->about;
        *vector_push(&entries) = (struct followed_request){
            .rank = (int32_t)request->process.rank,
            .model = followed_model_of(about->name, about->quantization, about->path),
            .prompt_count = (uint32_t)MIN(request->prompt_end, request->fed.count),
            .sampled_count = (uint32_t)request->sampled.count - omits_last_tokens,
            .offset = ids.count * sizeof *ids.items,
        };
        add_ids(&ids, request, trace->path);
    }
    if (entries.count == 0)
        return text_of("");
    vector_each (entry, &entries)
        entry->offset += sizeof(struct follow_file) + entries.count * sizeof *entry;

    string_builder contents = {0};
    append(&contents, (struct text){(const char *)&(uint64_t){entries.count}, sizeof(uint64_t)});
    append(&contents,
           (struct text){(const char *)entries.items, entries.count * sizeof *entries.items});
    append(&contents, (struct text){(const char *)ids.items, ids.count * sizeof *ids.items});
    return built(&contents);
}

const char *follow_save(const char *path, struct text contents)
{
    struct output *output = output_open(path, NULL);
    fwrite(contents.bytes, 1, contents.size, output->stream);
    output_commit(output);
    return absolute_path(path);
}

const char *follow_file_for(const char *path)
{
    struct trace *trace = trace_new(path);
    struct requests *requests = requests_begin(trace);
    trace_read(trace);
    struct text contents = follow_contents(trace, requests, false);
    if (contents.size == 0)
        fail("cannot follow %s: no token was sampled in it", path);
    return follow_save(format("%s/follow", folder_for_scratch()), contents);
}
