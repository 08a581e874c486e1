/* A file, and gzip through zlib. */
#include "tool/trace/import/source.h"

#include <errno.h>
#include <unistd.h>

#define ZLIB_CONST
#include <zlib.h>

#include "tool/base/job.h"

enum {
    GZIP_WINDOW = 16 + MAX_WBITS
};

struct open_file {
    struct text start;
    int descriptor;
    const char *path;
    uint64_t *size;
    char bytes[256 << 10];
};

static struct text read_more(void *state)
{
    struct open_file *file = state;
    struct text start = file->start;
    file->start.size = 0;
    if (start.size > 0)
        return start;
    size_t size = 0;
    for (ssize_t got = 1; got != 0 && size < sizeof file->bytes; size += (size_t)MAX(got, 0)) {
        got = read(file->descriptor, file->bytes + size, sizeof file->bytes - size);
        if (got < 0 && errno != EINTR)
            fail("cannot read %s: %s", file->path, strerror(errno));
    }
    *file->size += size;
    return (struct text){file->bytes, size};
}

struct source source_of_file(struct text start, int file, const char *path, uint64_t *size)
{
    struct open_file *state = NEW(struct open_file);
    state->start = start;
    state->descriptor = file;
    state->path = path;
    state->size = size;
    return (struct source){read_more, state};
}

struct inflation {
    struct source compressed;
    const char *path;
    z_stream stream;
    unsigned char out[1 << 16];
};

static void end_inflation(void *stream)
{
    inflateEnd(stream);
}

static struct text inflate_more(void *state)
{
    struct inflation *inflation = state;
    z_stream *stream = &inflation->stream;
    stream->next_out = inflation->out;
    stream->avail_out = sizeof inflation->out;
    for (bool is_over = false; !is_over && stream->next_out == inflation->out;) {
        if (stream->avail_in == 0) {
            struct text more = inflation->compressed.next(inflation->compressed.state);
            stream->next_in = (const unsigned char *)more.bytes;
            stream->avail_in = (unsigned)more.size;
            is_over = more.size == 0;
        }
        int status = inflate(stream, Z_NO_FLUSH);
        if (status == Z_STREAM_END)
            inflateReset(stream); /* another member may follow */
        else if (status != Z_OK && status != Z_BUF_ERROR)
            fail("cannot decompress %s: %s", inflation->path,
                 stream->msg ? stream->msg : zError(status));
    }
    return (struct text){(char *)inflation->out, (size_t)(stream->next_out - inflation->out)};
}

struct source source_inflated(struct source compressed, const char *path)
{
    struct inflation *inflation = NEW(struct inflation);
    inflation->compressed = compressed;
    inflation->path = path;
    if (inflateInit2(&inflation->stream, GZIP_WINDOW) != Z_OK)
        fail("out of memory");
    defer(end_inflation, &inflation->stream);
    return (struct source){inflate_more, inflation};
}
