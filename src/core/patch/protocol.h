/* How a program asks `sonde record` to hook a ggml that the loader cannot interpose.
 *
 * For each loaded file that may hold one, it connects to a stream socket:
 *
 *     program                                  recorder
 *     patch_request, with the open file  ->
 *                                        <-    patch_plan, its patches, its private functions
 *
 * The recorder reads the machine code, and the program only copies bytes. A patch leads to a slot
 * in an area that the program has mapped nearby:
 *
 *     function: jump ------> slot: go to the hook
 *               the rest <--       `original`: the instructions that the jump replaced
 *
 * All addresses are those of the file. */
#ifndef CORE_PATCH_PROTOCOL_H
#define CORE_PATCH_PROTOCOL_H

#include "core/common.h"

#define PATCH_SERVICE "-patch"

/* The hint for a program whose linker has dropped what the probe calls. */
#define PATCH_KEEP_FUNCTIONS \
    "Link with -rdynamic, or without --gc-sections (docs/static-builds.md)."

enum {
    PATCH_MOST_PATCHES = 256,
    PATCH_MOST_FUNCTIONS = 1 << 15,
    PATCH_MOST_REPLACED = 20 /* bytes: four of short instructions, and then the longest */
};

struct patch_request {
    int64_t area; /* where the slots will be, one after another */
    uint64_t has_shadow_stack;
};

/* The program fills in the addresses, which the code reads. */
struct patch_slot {
    uint64_t hook;
    uint64_t entry;         /* takes the hook in r11 or x9 */
    uint64_t careful_entry; /* keeps every register; see target/probes/interpose/forward.h */
    uint8_t code[104];
};

struct patch {
    char hook[256];
    uint64_t function;
    uint64_t address; /* of the jump, which follows any instruction that marks an entry */
    uint8_t jump_size;
    uint8_t replaced_size;
    uint8_t original; /* an offset in the slot's code */
    uint8_t jump[5];
    uint8_t replaced[PATCH_MOST_REPLACED];
    struct patch_slot slot;
};

/* One that the probe may call, but dlsym() would not find. */
struct private_function {
    uint64_t address;
    char name[56];
};

struct patch_plan {
    uint32_t patch_count;
    uint32_t function_count;
    char code[32]; /* of a finding, if the file holds a ggml that cannot be hooked; else empty */
    char message[512];
    char hint[256];
};

/* By the names of its dynamic symbols. A file that uses another's ggml names its functions, and
 * ggml itself allocates with posix_memalign. So most programs never have to ask. */
static inline bool may_hold_ggml(struct text names)
{
    return memmem(names.bytes, names.size, "ggml_", strlen("ggml_")) ||
           memmem(names.bytes, names.size, "posix_memalign", sizeof "posix_memalign");
}

#endif
