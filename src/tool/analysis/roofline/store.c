/* Keeps a machine's roofs in a text file: a heading, a line for each, and a last word. */
#include <inttypes.h>
#include <sys/stat.h>

#include "core/hash.h"
#include "core/quantity.h"
#include "core/small_file.h"
#include "tool/analysis/roofline/roofline.h"
#include "tool/base/output.h"

static const char HEADING[] = "threads bytes_per_s flops_per_s";
static const char LAST_WORD[] = "end";
static const char BLANKS[] = " \t\r\n";

const char *roofs_path(struct text cpu)
{
    const char *caches = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");
    if (!caches || caches[0] != '/')
        caches = home && home[0] ? format("%s/.cache", home) : NULL;
    return caches ? format("%s/sonde/roofline-%08" PRIx32 ".txt", caches,
                           (uint32_t)hash_bytes(cpu.bytes, cpu.size))
                  : NULL;
}

void roofs_store(const char *path, roofs measured)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));)
        mkdir(format("%.*s", (int)(slash - path), path), 0700); /* output_open() says what failed */
    struct output *output = output_open(path, NULL);
    fprintf(output->stream, "%s\n", HEADING);
    vector_each (roof, &measured)
        fprintf(output->stream, "%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", roof->threads,
                roof->bytes_per_s, roof->flops_per_s);
    fprintf(output->stream, "%s\n", LAST_WORD);
    output_commit(output);
}

static uint64_t take_figure(const char **at)
{
    int64_t number = take_number(at);
    size_t blanks = strspn(*at, BLANKS);
    *at += blanks;
    return number > 0 && blanks > 0 ? (uint64_t)number : 0;
}

roofs roofs_load(const char *path)
{
    char text[4096];
    const char *at =
        path && small_file_read(path, text, sizeof text) ? strstr(text, HEADING) : NULL;
    roofs loaded = {0};
    if (!at)
        return loaded;
    at += strlen(HEADING);
    for (at += strspn(at, BLANKS); !starts_with(at, LAST_WORD);) {
        struct roof *roof = vector_push(&loaded);
        roof->threads = take_figure(&at);
        roof->bytes_per_s = take_figure(&at);
        roof->flops_per_s = take_figure(&at);
        if (!roof->threads || !roof->bytes_per_s || !roof->flops_per_s)
            return (roofs){0};
    }
    return loaded;
}

struct roof roof_for(roofs all, uint64_t threads)
{
    struct roof best = {0};
    vector_each (roof, &all) {
        best = (struct roof){roof->threads, MAX(best.bytes_per_s, roof->bytes_per_s),
                             MAX(best.flops_per_s, roof->flops_per_s)};
        if (threads > 0 && roof->threads >= threads)
            break;
    }
    return best;
}
