/* Creates, compresses into, and puts in place the file that a recording goes to. */
#include "tool/collect/trace_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "core/format/paths.h"
#include "core/ring/earlier.h"
#include "tool/base/job.h"
#include "tool/base/output.h"
#include "tool/model/trace.h"
#include "tool/trace/running.h"

/* Columns repeat in long runs or not at all. Searching harder saves little, and the time comes out
 * of the program's cores. */
enum {
    COMPRESSION_LEVEL = 1,
    HASH_LOG = 10,
    SHORTEST_MATCH = 7,
};

enum {
    CREATION_TRIES = 1000, /* another recorder may take a name first */
    JUDGED_TAIL = 1 << 20  /* bytes that hold a trace's last notes */
};

struct judgement {
    const char *path;
    bool is_good;
};

static void judge_tail(void *context)
{
    struct judgement *judgement = context;
    struct trace *trace = trace_new(judgement->path);
    trace->follower.tail_size = JUDGED_TAIL;
    trace_read(trace);
    judgement->is_good = trace->file.has_end && trace->exit.status <= 0 && trace->exit.signal <= 0;
    vector_each (notice, &trace->notices)
        judgement->is_good &= !starts_with(notice->message.bytes, ONLY_IO_RECORDED) &&
                              !starts_with(notice->message.bytes, NOTHING_RECORDED);
}

static bool is_good(const char *path)
{
    struct judgement judgement = {path};
    return job_run(judge_tail, &judgement, &(struct failure){0}) && judgement.is_good;
}

static const struct trace_judge judge = {running_is_writing, is_good};

const char *trace_file_put_aside(const char *path)
{
    struct free_name name;
    errno = earlier_put_aside(path, &judge, &name);
    return errno ? NULL
                 : format("the earlier %s is now %s%s", path, name.path,
                          name.was_a_trace ? ", in place of an older trace" : "");
}

static int write_all(void *context, const void *bytes, size_t size)
{
    const struct trace_file *file = context;
    for (size_t done = 0; done < size;) {
        ssize_t written = write(file->descriptor, (const char *)bytes + done, size - done);
        if (written < 0 && errno != EINTR)
            return errno;
        done += (size_t)MAX(written, 0);
    }
    return 0;
}

static size_t compress(void *context, void *out, size_t capacity, const void *in, size_t size)
{
    struct trace_file *file = context;
    size_t stored = ZSTD_compress2(file->zstd, out, capacity, in, size);
    return ZSTD_isError(stored) ? 0 : stored;
}

static uint64_t tick_length(void *context)
{
    return clock_tick_length(&((struct trace_file *)context)->clock);
}

static void free_file(void *context)
{
    struct trace_file *file = context;
    if (file->descriptor >= 0)
        close(file->descriptor);
    writer_free(file->writer);
    ZSTD_freeCCtx(file->zstd);
}

static int create_new(const char *path)
{
    return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

static void open_descriptor(struct trace_file *file)
{
    struct stat status;
    file->path = file->wanted;
    file->is_regular = stat(file->wanted, &status) != 0 || S_ISREG(status.st_mode);
    if (!file->is_regular) {
        /* The recorder takes no signals by now, so it must not wait for a pipe's reader. */
        file->descriptor = open(file->wanted, O_WRONLY | O_CLOEXEC | O_NONBLOCK);
        if (file->descriptor >= 0)
            fcntl(file->descriptor, F_SETFL, 0);
        return;
    }
    file->descriptor = create_new(file->wanted);
    if (file->descriptor >= 0 || errno != EEXIST || access(file->wanted, W_OK) != 0)
        return;
    for (int tries = 0; tries < CREATION_TRIES; tries++) {
        struct free_name name;
        errno = earlier_make_room(file->wanted, PARTIAL_SUFFIX, NULL, &judge, &name);
        if (errno)
            return;
        file->path = format("%s", name.path);
        file->descriptor = create_new(file->path);
        if (file->descriptor >= 0 || errno != EEXIST)
            return;
    }
}

struct trace_file *trace_file_create(const char *path)
{
    struct trace_file *file = NEW(struct trace_file);
    *file = (struct trace_file){
        .wanted = followed_path(path), .descriptor = -1, .clock = clock_start()};
    defer(free_file, file);
    open_descriptor(file);
    if (file->descriptor < 0)
        fail("cannot write %s: %s", path, strerror(errno));
    if (file->is_regular)
        running_mark(file->descriptor);
    file->zstd = ZSTD_createCCtx();
    if (file->zstd) {
        ZSTD_CCtx_setParameter(file->zstd, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
        ZSTD_CCtx_setParameter(file->zstd, ZSTD_c_hashLog, HASH_LOG);
        ZSTD_CCtx_setParameter(file->zstd, ZSTD_c_minMatch, SHORTEST_MATCH);
        file->writer = writer_new((struct writer_output){write_all, compress, tick_length, file});
    }
    int error = file->writer ? writer_error(file->writer) : ENOMEM;
    if (error) {
        trace_file_discard(file);
        fail("cannot write %s: %s", path, strerror(error));
    }
    return file;
}

void trace_file_discard(struct trace_file *file)
{
    if (file->is_regular && file->path)
        unlink(file->path);
    file->path = NULL;
}

static void replace_earlier(struct trace_file *file, bool keep)
{
    struct stat status;
    bool is_empty = stat(file->wanted, &status) != 0 || status.st_size == 0;
    const char *fate = NULL;
    if (!is_empty && (keep || !is_trace_file(file->wanted)) &&
        !(fate = trace_file_put_aside(file->wanted)))
        return;
    file->fate_of_earlier = fate;
    if (rename(file->path, file->wanted) == 0)
        file->path = file->wanted;
}

void trace_file_close(struct trace_file *file, bool has_events, bool succeeded)
{
    writer_finish(file->writer);
    file->error = writer_error(file->writer);
    if (close(file->descriptor) != 0 && !file->error)
        file->error = errno;
    file->descriptor = -1;
    if (file->path == file->wanted)
        return;
    struct stat status;
    bool is_placeholder = stat(file->wanted, &status) == 0 && status.st_size == 0;
    file->fate_of_earlier = format("the earlier %s is unchanged", file->wanted);
    if (is_placeholder || (has_events && !file->error))
        replace_earlier(file, !succeeded);
    else if (!has_events)
        trace_file_discard(file);
}
