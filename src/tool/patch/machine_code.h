/* What differs between the CPUs whose code is patched. */
#ifndef TOOL_PATCH_MACHINE_CODE_H
#define TOOL_PATCH_MACHINE_CODE_H

#include <capstone/capstone.h>

#include "core/patch/protocol.h"
#include "tool/patch/object.h"

enum flow {
    FLOW_ON,     /* to the next instruction */
    FLOW_BRANCH, /* to `target`, or on */
    FLOW_JUMP,   /* to `target` */
    FLOW_CALL,   /* of `target` */
    FLOW_UNSEEN, /* calls or jumps to a function that the compiler cannot have looked into */
    FLOW_END     /* returns, or jumps to somewhere that is not known */
};

struct step {
    enum flow flow;
    uint64_t target;
};

struct call {
    uint64_t address;
    uint64_t target;
};
typedef VECTOR(struct call) call_list;

/* One function's patch, while it is made. */
struct site {
    const struct object *object;
    const struct function *function;
    uint64_t slot;   /* its address */
    bool is_careful; /* its callers may count on any register to stay as it is */
    bool has_shadow_stack;
    struct patch *patch;
    size_t size; /* of the slot's code so far */
};

struct instruction_set {
    cs_arch architecture;
    cs_mode mode;
    struct step (*step)(const cs_insn *instruction);

    /* Direct calls and jumps to the start of a function, by their bytes alone. So there may be some
     * false ones. */
    void (*find_calls)(const struct object *object, const struct segment *code, call_list *calls);

    /* Returns NULL, or why the function is left alone, as in "it is too short". */
    const char *(*make_patch)(struct site *site, const call_list *calls);
};

extern const struct instruction_set x86_instructions, arm64_instructions;

/* Loads the disassembler for this thread's job. Returns false if it is not installed. */
bool disassembler_open(const struct instruction_set *set);

/* Valid until the next call. NULL if the bytes there are no instruction that it knows. */
const cs_insn *disassemble(const struct object *object, uint64_t address);

/* Where the next byte of the slot's code will be. */
static inline uint64_t site_position(const struct site *site)
{
    return site->slot + offsetof(struct patch_slot, code) + site->size;
}

void site_emit(struct site *site, const void *bytes, size_t size);

/* Adds the call if its target is where a function starts. */
void note_call(const struct object *object, struct call call, call_list *calls);

#endif
