/* How to get from a function's frame to its caller's, by the tables that the compiler wrote.
 *
 * libdw reads the tables. Its own unwinder reads them anew for each frame of each stack, and where
 * they end it guesses from the frame pointer, which optimized code uses for other things. A rule is
 * made once for an address, and where there is none the caller stays unknown. */
#ifndef TOOL_SYMBOLS_FRAME_RULE_H
#define TOOL_SYMBOLS_FRAME_RULE_H

#include <elfutils/libdw.h>

#include "tool/base/perf_events.h"

/* A register or the frame's address, plus an offset; or the word in the stack there. */
struct frame_value {
    bool is_known;
    bool is_loaded;
    uint8_t base;
    int32_t offset;
};

/* A zeroed one knows no caller. */
struct frame_rule {
    struct frame_value frame; /* which is the caller's stack pointer */
    struct frame_value frame_pointer;
    struct frame_value return_address;
    bool is_outermost;
    bool is_signal; /* its caller was interrupted, and made no call */
};

struct frame_state {
    uint64_t registers[REGISTER_COUNT];
    uint64_t known; /* a bit for each */
    uint64_t stack_start;
    struct text stack;
};

struct frame_rule frame_rule_at(Dwarf_CFI *tables, uint64_t address);

/* For the few instructions through which CPython calls a function, under PYTHONPERFSUPPORT. */
struct frame_rule frame_rule_of_trampoline(const struct frame_state *state);

/* Returns false if the caller is not known. */
bool frame_step_out(struct frame_state *state, const struct frame_rule *rule);

#endif
