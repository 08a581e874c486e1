/* gzip, through zlib. */
#include "tool/trace/import/source.h"

#define ZLIB_CONST
#include <zlib.h>

#include "tool/base/job.h"

enum {
    GZIP_WINDOW = 16 + MAX_WBITS
};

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
