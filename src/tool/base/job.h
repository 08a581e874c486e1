/* A unit of work that owns its memory and ends at its first error.
 *
 * Everything that the tool allocates belongs to the running job and is freed with it. fail() ends
 * the job from any depth with a message for the user, and so does running out of memory. So the
 * code in between has no error paths to get wrong. */
#ifndef TOOL_BASE_JOB_H
#define TOOL_BASE_JOB_H

#include "core/common.h"

struct failure {
    char message[1024]; /* what failed, on what, and what to do; may have several lines */
};

/* Returns false if the job failed. Jobs nest. */
bool job_run(void (*work)(void *context), void *context, struct failure *failure);

_Noreturn PRINTF_LIKE(1) void fail(const char *format, ...);

/* Has `cleanup` called when the job ends, however it ends; the latest first. If there is no memory
 * for that, calls it at once and fails. It must not fail itself. */
void defer(void (*cleanup)(void *context), void *context);

/* Zeroed, and never NULL. */
void *allocate(size_t count, size_t size);
#define NEW(type) ((type *)allocate(1, sizeof(type)))

/* For a large buffer that is seldom filled. Zeroing it may take longer than all else. */
void *allocate_unzeroed(size_t count, size_t size);

/* New bytes are not zeroed. `memory` may be NULL. */
void *reallocate(void *memory, size_t count, size_t size);

/* For memory that would otherwise pile up. `memory` may be NULL. */
void release(void *memory);

/* The copy is followed by a NUL. */
struct text text_copy(struct text text);
PRINTF_LIKE(1) char *format(const char *format, ...);

#endif
