/* Passes a call on without knowing the function's signature, which a fork may have changed.
 *
 *     caller -> entry: saves the argument registers -> wrapper -> forward_call() -> real function
 *                      jumps to the real function, if the wrapper did not call it
 *
 * After the jump the real function finds registers and stack as the caller left them. Through
 * forward_call() it finds the same registers and a copy of the stack. Either way the caller gets
 * every register that can hold a result. */
#ifndef TARGET_PROBES_INTERPOSE_FORWARD_H
#define TARGET_PROBES_INTERPOSE_FORWARD_H

#include "core/common.h"

enum {
    /* Three times the largest struct that is passed by value today, whisper_full_params. */
    FORWARDED_STACK_BYTES = 1024
};

/* The assembly in forward.c knows these offsets. */
struct hooked_call {
    _Alignas(16) char vectors[8][16];
    void *integers[10]; /* the arguments in order, and then what else the ABI passes in registers */
    char result_vectors[4][16];
    void *results[2];
    const char *stack; /* the arguments that are not in registers */
    void *real;
    bool was_forwarded;
};

/* For a wrapper to read. It cannot change what the caller gets. */
union hooked_result {
    void *pointer;
    int32_t integer;
    bool truth;
};

union hooked_result forward_call(struct hooked_call *call);

/* For a hot function. The wrapper vouches that `bytes` of its caller's stack exist, a multiple of
 * 16, which spares the check for the stack's end. */
union hooked_result forward_call_with(struct hooked_call *call, size_t bytes);

/* Calls a function that returns a struct of over 16 bytes, which it writes to `result`. Unlike a
 * call in C, this leaves the memory after the struct as it was, which shows the struct's size. Any
 * further arguments in registers are 0. */
void forward_for_struct(void *function, void *result, void *first, uintptr_t second);

/* Among a wrapper's parameters, a struct of over 16 bytes that is passed by value. x86-64 puts it
 * on the stack and uses no register; arm64 passes a pointer to the caller's copy. */
struct by_value {
#ifdef __aarch64__
    const void *copy;
#endif
};

/* Only for a call's first such struct. */
static inline const void *by_value_bytes(const struct hooked_call *call, struct by_value argument)
{
#ifdef __aarch64__
    return argument.copy;
#else
    return call->stack;
#endif
}

/* For a patched function whose callers may count on it to leave registers alone, as a compiler lets
 * them when it has seen the function's code. It calls the stub in r11 or x17, and then puts back
 * every register that cannot hold a result. On x86-64 the caller's r11 has been pushed. */
void forward_careful_entry(void);
bool forward_can_be_careful(void);

/* A stub begins by loading its hook. A patch brings a hook of its own, and enters after that. */
#ifdef __x86_64__
#define FORWARD_LOAD_SIZE 11
#define FORWARD_LOAD_(hook) "endbr64\n lea " hook "(%rip), %r11\n"
#define FORWARD_STUB_ "jmp forward_entry\n"

/* hook_real() for the first binding of the hook in r11. It overwrites rax and r10. */
#define FORWARD_UNLESS_FIRST_BINDING_(caller, label) \
    "mov 8(%r11), %r10\n mov " caller ", %rax\n sub (%r11), %rax\n cmp %r10, %rax\n jae " label "\n"
#else
#define FORWARD_LOAD_SIZE 12
#define FORWARD_LOAD_(hook) "hint 34\n adrp x9, " hook "\n add x9, x9, :lo12:" hook "\n"
#define FORWARD_STUB_ "hint 34\n b forward_entry\n"
#endif

/* Exports `function`, and hides `entry_function`, which are both the stub. */
/* clang-format off */
#define FORWARD_EXPORT(function, stub)              \
    __asm__(".pushsection .text\n"                  \
            ".globl " #function "\n"                \
            ".globl entry_" #function "\n"          \
            ".hidden entry_" #function "\n"         \
            ".type " #function ", %function\n"      \
            ".p2align 4\n"                          \
            #function ":\n"                         \
            "entry_" #function ":\n"                \
            ".cfi_startproc\n"                      \
            FORWARD_LOAD_("hook_" #function)        \
            stub                                    \
            ".cfi_endproc\n"                        \
            ".size " #function ", . - " #function "\n" \
            ".popsection\n")
/* clang-format on */

#endif
