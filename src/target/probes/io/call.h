/* Times one call of the program's, and adds it to the recording. Nothing here changes errno. */
#ifndef TARGET_PROBES_IO_CALL_H
#define TARGET_PROBES_IO_CALL_H

#include "target/probes/io/files.h"
#include "target/probes/libc/libc_hook.h"
#include "target/recorder/recorder.h"

struct call {
    uint32_t file;  /* 0 if it is not recorded */
    uint64_t began; /* 0 if it is not timed */
};

static inline struct call call_on_file(uint32_t file)
{
    return (struct call){file, file ? recorder_now() : 0};
}

static inline struct call call_begin_untimed(int descriptor)
{
    if (!SONDE_RECORDING() || descriptor < 0)
        return (struct call){0};
    return (struct call){UNLIKELY(recorder_own_work) ? FILE_IS_OWN : file_of(descriptor)};
}

static inline struct call call_begin(int descriptor)
{
    return call_on_file(call_begin_untimed(descriptor).file);
}

/* `op` is the one for a file. `bytes` is negative for a failure, which errno explains. */
static inline void calls_end(struct call call, enum io_op op, enum io_via via, int64_t bytes,
                             uint64_t calls)
{
    if (!call.file)
        return;
    if (UNLIKELY(call.file == FILE_IS_OWN)) {
        if (bytes > 0 && via != IO_VIA_UNCOUNTED)
            recorder_add_own_io(op == IO_FILE_READ ? (uint64_t)bytes : 0,
                                op == IO_FILE_WRITE ? (uint64_t)bytes : 0);
        return;
    }
    uint64_t ticks = call.began ? recorder_now() : 0;
    /* "Try again" is how a program polls, and no failure. */
    int error = UNLIKELY(bytes < 0) && errno != EAGAIN && errno != EINTR ? errno : 0;
    if (call.file & FILE_IS_SOCKET && op <= IO_FILE_WRITE)
        op = op == IO_FILE_READ ? IO_NETWORK_READ : IO_NETWORK_WRITE;
    struct io_event event = {
        .op = op,
        .via = via,
        .device = call.file >> FILE_DEVICE_SHIFT & FILE_DEVICE_MASK,
        .duration = MAX(ticks, call.began) - call.began,
        .calls = calls,
        .bytes = (uint64_t)MAX(bytes, 0),
        .outcome = error ? IO_FAILED : IO_DONE,
        .error = (uint64_t)error,
        .expected = UNKNOWN,
        .queued_ns = UNKNOWN,
    };
    recorder_add_io(call.file & FILE_PATH_MASK, &event, ticks);
}

static inline void call_end(struct call call, enum io_op op, enum io_via via, int64_t bytes)
{
    calls_end(call, op, via, bytes, 1);
}

#endif
