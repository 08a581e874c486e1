/* A program that records itself, and control over a recording. See docs/recording.md.
 *
 * Functions that return int give 0, or a negative errno. */
#ifndef SONDE_RECORD_H
#define SONDE_RECORD_H

#include <sonde/event.h>

/* Flags of a recording. */
enum {
    SONDE_RECORD_LOSSLESS = 1 << 0, /* wait when the buffer is full, rather than drop events */
    SONDE_RECORD_NO_TEXT = 1 << 1,  /* leave out prompts, token ids and token text */
    SONDE_RECORD_PAUSED = 1 << 2,   /* until sonde_resume() */
    SONDE_RECORD_RING = 1 << 3,     /* a flight recorder: keep only the newest events */
    SONDE_RECORD_TENSORS = 1 << 4   /* as `sonde record --tensors` */
};

/* Zero it and set `size`. It needs a path, a sink, or both; a flight recorder needs a path. */
typedef struct sonde_options {
    size_t size; /* sizeof(sonde_options) */
    const char *path;
    uint64_t flags;
    size_t buffer_bytes;    /* from 64 KiB to 1 GiB; 0 for the default */
    uint64_t slow_token_ns; /* a flight recorder takes a snapshot when a token takes longer */
    /* Gets every event, on Sonde's own thread, a moment after it happened; from a flight recorder,
     * those that are left at the end. */
    void (*sink)(const sonde_event *event, void *user_data);
    void *user_data;
} sonde_options;

SONDE_DECLARATIONS_BEGIN

/* Gives -EBUSY if something records already, such as `sonde record`. */
SONDE_API int sonde_start(const sonde_options *options) SONDE_OR(0);

/* Returns when the file and the sink have all that was recorded before the call. */
SONDE_API int sonde_flush(void) SONDE_OR(0);

/* Finishes what sonde_start() or SONDE_OUTPUT began, and gives the first error in writing it. That
 * also happens when the program exits. */
SONDE_API int sonde_stop(void) SONDE_OR(0);

/* For all threads of this process, whoever records it. */
SONDE_API void sonde_pause(void) SONDE_OR();
SONDE_API void sonde_resume(void) SONDE_OR();

/* Writes what a flight recorder holds now, while other threads go on. Else gives -EINVAL. */
SONDE_API int sonde_snapshot(const char *path) SONDE_OR(0);

SONDE_DECLARATIONS_END

#endif
