/* A hook for a function that runs hundreds of times in a token, and is only timed.
 *
 *     HOOK_WITH_SHORTCUT(gate, function, before, after) { the wrapper, as for HOOK() }
 *
 * On x86-64 `before` and `after` keep every register, so no argument or result has to be saved.
 * For that their file is compiled with -mgeneral-regs-only, and they call no function outside it.
 * The wrapper runs in their place when `before` asks for it, for a caller that is not the hook's
 * first, and on arm64.
 *
 *     HOOK_UNLESS_SHORTCUT(gate, function, before, arguments) { the wrapper }
 *
 * This one has no `after`. In both, `before` gets the function's own arguments.
 *
 * With either, a call may go straight on while `gate`, a hidden int, is 0. */
#ifndef TARGET_PROBES_INTERPOSE_SHORTCUT_H
#define TARGET_PROBES_INTERPOSE_SHORTCUT_H

#include "target/probes/interpose/hook.h"

/* What `before` returns. The assembly knows these numbers. */
enum shortcut {
    SHORTCUT_PASS_ON = 0,
    SHORTCUT_CALL_AFTER = 1, /* it vouches that SHORTCUT_STACK_BYTES of the caller's stack exist */
    SHORTCUT_USE_WRAPPER = 2
};

enum {
    SHORTCUT_STACK_BYTES = 64
};

#ifdef __x86_64__

#define KEEPS_REGISTERS __attribute__((no_caller_saved_registers, used)) static

/* clang-format off */
#define SHORTCUT_STUB_(before, call_and_return)                                       \
    "push %rax\n .cfi_adjust_cfa_offset 8\n"                                          \
    FORWARD_UNLESS_FIRST_BINDING_("8(%rsp)", "2f")                                    \
    "call " before "\n cmp $1, %eax\n ja 2f\n"                                        \
    "pop %rax\n .cfi_adjust_cfa_offset -8\n"                                          \
    "je 1f\n jmp *16(%r11)\n"                                                         \
    "1:" call_and_return                                                              \
    "2: .cfi_adjust_cfa_offset 8\n pop %rax\n .cfi_adjust_cfa_offset -8\n"            \
    "jmp forward_entry\n"

#define CALL_AND_(after)                                                              \
    "push %rbp\n .cfi_adjust_cfa_offset 8\n .cfi_offset %rbp, -16\n"                  \
    "mov %rsp, %rbp\n .cfi_def_cfa_register %rbp\n"                                   \
    "sub $64, %rsp\n and $-64, %rsp\n"                                                \
    ".irp at, 0, 16, 32, 48\n"                                                        \
    "movups 16 + \\at(%rbp), %xmm8\n movaps %xmm8, \\at(%rsp)\n"                      \
    ".endr\n"                                                                         \
    "call *16(%r11)\n call " after "\n"                                               \
    "leave\n .cfi_def_cfa %rsp, 8\n .cfi_restore %rbp\n ret\n"
/* clang-format on */

/* clang-format off */
#define GATE_(gate)                                                                   \
    "cmpl $0, " gate "(%rip)\n jne 4f\n"                                              \
    "push %rax\n .cfi_adjust_cfa_offset 8\n"                                          \
    FORWARD_UNLESS_FIRST_BINDING_("8(%rsp)", "3f")                                    \
    "pop %rax\n .cfi_adjust_cfa_offset -8\n jmp *16(%r11)\n"                          \
    "3: .cfi_adjust_cfa_offset 8\n pop %rax\n .cfi_adjust_cfa_offset -8\n 4:\n"
/* clang-format on */

#define HOOK_UNLESS_SHORTCUT(gate, function, before, ...) \
    HOOK_THROUGH_(GATE_(#gate) SHORTCUT_STUB_(#before, "ud2\n"), function, ##__VA_ARGS__)

#define HOOK_WITH_SHORTCUT(gate, function, before, after) \
    HOOK_THROUGH_(GATE_(#gate) SHORTCUT_STUB_(#before, CALL_AND_(#after)), function)

#else

#define KEEPS_REGISTERS __attribute__((unused)) static
#define HOOK_WITH_SHORTCUT(gate, function, before, after) HOOK(function)
#define HOOK_UNLESS_SHORTCUT(gate, function, before, ...) HOOK(function, ##__VA_ARGS__)

#endif

#endif
