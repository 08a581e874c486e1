/* Writes an uncompressed trace. An earlier file is kept as PATH.old until this one is whole. */
#include "target/recorder/self/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/format/file.h"
#include "core/ring/earlier.h"
#include "target/recorder/hosts.h"
#include "target/recorder/self/drainer.h"

int output_resolve(const char *path, char out[PATH_MAX])
{
    if (realpath(path, out))
        return 0;
    if (path[0] == '\0' || errno != ENOENT)
        return errno;
    char folder[PATH_MAX] = "";
    if (path[0] != '/' && !getcwd(folder, sizeof folder))
        return errno;
    return snprintf(out, PATH_MAX, "%s%s%s", folder, folder[0] ? "/" : "", path) < PATH_MAX
               ? 0
               : ENAMETOOLONG;
}

static int append_to_file(const struct output *output, const char *bytes, size_t size)
{
    int file = open(output->path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (file < 0)
        return errno;
    struct stat status;
    int error = fstat(file, &status) != 0        ? errno
                : status.st_ino != output->inode ? ESTALE
                                                 : check_file_size((size_t)status.st_size + size);
    for (size_t done = 0; done < size && !error;) {
        ssize_t written = write(file, bytes + done, size - done);
        error = written < 0 && errno != EINTR ? errno : 0;
        done += (size_t)MAX(written, 0);
    }
    return close(file) != 0 && !error ? errno : error;
}

static int write_out(void *context, const void *bytes, size_t size)
{
    struct output *output = context;
    bool is_block = memcmp(bytes, BLOCK_MARKER, strlen(BLOCK_MARKER)) == 0;
    if (is_block && !output->first_block)
        output->first_block = checksum(bytes, sizeof(struct block_header));
    if (is_block && output->sink)
        sink_take_block(output->sink, bytes);
    return output->path[0] ? append_to_file(output, bytes, size) : 0;
}

static uint64_t tick_length(void *context)
{
    return clock_tick_length(&((struct output *)context)->clock);
}

/* A program that records itself knows no exit status, so a trace is good if it has its end. */
static bool is_whole(const char *path)
{
    struct block_header last = {0};
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    bool was_read =
        lseek(file, -(off_t)sizeof last, SEEK_END) > 0 && read(file, &last, sizeof last) > 0;
    close(file);
    return was_read && block_size(&last) && last.type == BLOCK_END;
}

static int make_way(struct output *output)
{
    struct stat status;
    struct free_name earlier;
    if (stat(output->path, &status) != 0)
        return 0;
    if (!S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
    if (access(output->path, W_OK) != 0)
        return errno;
    if (status.st_size == 0)
        return unlink(output->path) != 0 ? errno : 0;
    int error =
        earlier_put_aside(output->path, &(struct trace_judge){drainer_holds, is_whole}, &earlier);
    if (!error)
        memcpy(output->earlier, earlier.path, sizeof earlier.path);
    return error;
}

static int create_file(struct output *output)
{
    int error = make_way(output);
    if (error)
        return error;
    struct stat status = {0};
    int file = open(output->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return errno;
    error = fstat(file, &status) != 0 ? errno : 0;
    output->inode = status.st_ino;
    close(file);
    return error;
}

/* The arguments are left out: nothing here knows which are secrets. */
static void describe_recording(struct output *output)
{
    uint64_t elapsed = clock_elapsed(&output->clock);
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    struct recording_event event = {
        .version = text_of(SONDE_VERSION),
        .command = text_of(program_invocation_name),
        .unix_ns = clock_ns(CLOCK_REALTIME) - ticks_to_ns(elapsed, tick_length(output)),
        .clock = text_of(clock_name(output->clock.source)),
        .cpus = UNKNOWN,
        .host = text_of(host),
    };
    writer_note(output->writer, 0, 0, EVENT_RECORDING, &event);
}

int output_open(struct output *output, const char *path, struct sink *sink,
                const struct session *session)
{
    *output = (struct output){.clock = session_clock(session)};
    path_with_suffix(path, "", output->path);
    int error = path[0] ? create_file(output) : 0;
    if (!error)
        output->writer = writer_new((struct writer_output){write_out, NULL, tick_length, output});
    if (output->writer) {
        describe_recording(output);
        writer_flush(output->writer);
    }
    if (!error)
        error = output->writer ? writer_error(output->writer) : ENOMEM;
    if (error)
        output_discard(output);
    output->sink = sink;
    return error;
}

void output_discard(struct output *output)
{
    writer_free(output->writer);
    output->writer = NULL;
    if (output->inode)
        unlink(output->path);
    if (output->earlier[0])
        earlier_move(output->earlier, output->path);
}

int output_close(struct output *output)
{
    writer_finish(output->writer);
    int error = writer_error(output->writer);
    writer_free(output->writer);
    if (!error && is_trace_file(output->earlier))
        earlier_remove(output->earlier);
    return error;
}
