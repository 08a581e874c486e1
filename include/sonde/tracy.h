/* What the headers in include/sonde-tracy need of the library. Nothing here is for a program to
 * use. See docs/tracy.md. */
#ifndef SONDE_TRACY_H
#define SONDE_TRACY_H

#include <sonde/span.h>

enum {
    SONDE_TRACY_FRAME_NEXT_ = 0,
    SONDE_TRACY_FRAME_START_ = 1,
    SONDE_TRACY_FRAME_END_ = 2
};

SONDE_DECLARATIONS_BEGIN

/* The id of a name, or 0 while nothing records. The texts need no NUL. Without a `name`, one is
 * made of the place in the source. */
SONDE_API uint32_t sonde_tracy_name(const char *name, size_t name_size, const char *function,
                                    size_t function_size, const char *file, size_t file_size,
                                    uint32_t line) SONDE_OR(0);

/* Returns a zone, or 0 if none was begun. One that `nests` must end on this thread, and before
 * those around it. */
SONDE_API SONDE_HOT_ uint32_t sonde_tracy_begin(uint32_t name, bool nests) SONDE_OR(0);
SONDE_API SONDE_HOT_ void sonde_tracy_end(uint32_t zone) SONDE_OR();
SONDE_API void sonde_tracy_rename(uint32_t zone, uint32_t name) SONDE_OR();

/* `edge` is one of SONDE_TRACY_FRAME_*. NULL names the main set of frames. */
SONDE_API void sonde_tracy_frame(const char *name, int edge) SONDE_OR();

/* Says whether this thread runs a fiber from now on. */
SONDE_API void sonde_tracy_fiber(bool is_inside) SONDE_OR();

SONDE_DECLARATIONS_END

#endif
