/* The entry of every hook, and the call of the real function, for x86-64 and arm64. */
#include "target/probes/interpose/forward.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef __x86_64__
#include "core/tensor/x86.h"
#endif
#include "target/probes/interpose/hook.h"

enum {
    SMALLEST_PAGE = 4096
};

_Static_assert(offsetof(struct hooked_call, integers) == 128 &&
                   offsetof(struct hooked_call, result_vectors) == 208 &&
                   offsetof(struct hooked_call, results) == 272 &&
                   offsetof(struct hooked_call, stack) == 288 &&
                   offsetof(struct hooked_call, real) == 296 &&
                   offsetof(struct hooked_call, was_forwarded) == 304 &&
                   sizeof(struct hooked_call) == 320 && offsetof(struct binding, size) == 8 &&
                   offsetof(struct binding, real) == 16 && offsetof(struct hook, wrapper) == 24,
               "the assembly has these numbers");

/* The kernel reads the mask before it finds fault with the request, and so changes nothing. */
static bool is_readable(const char *address)
{
    enum {
        NO_SUCH_REQUEST = -1,
        MASK_BYTES = 8
    };
    int saved_errno = errno;
    syscall(SYS_rt_sigprocmask, NO_SUCH_REQUEST, address, NULL, MASK_BYTES);
    bool was_read = errno == EINVAL;
    errno = saved_errno;
    return was_read;
}

/* A coroutine's stack may end just above the caller's frame, whose page at least is there. */
__attribute__((used)) union hooked_result forward_call(struct hooked_call *call)
{
    size_t in_page = -(uintptr_t)call->stack % SMALLEST_PAGE;
    bool is_all_there = in_page >= FORWARDED_STACK_BYTES || is_readable(call->stack + in_page);
    return forward_call_with(call, is_all_there ? FORWARDED_STACK_BYTES : in_page & ~(size_t)15);
}

void forward_for_struct(void *function, void *result, void *first, uintptr_t second)
{
    struct hooked_call call = {.real = function};
#ifdef __x86_64__
    uintptr_t integers[] = {(uintptr_t)result, (uintptr_t)first, second};
#else
    uintptr_t integers[] = {(uintptr_t)first, second, [8] = (uintptr_t)result};
#endif
    memcpy(call.integers, integers, sizeof integers);
    forward_call_with(&call, 0);
}

bool forward_can_be_careful(void)
{
#ifdef __x86_64__
    return x86_supports(bit_XSAVE, 0, 0);
#else
    return true;
#endif
}

/* Returns the wrapper, for the entry to call. */
void *forward_prepare(struct hooked_call *call, struct hook *hook, const void *caller);

__attribute__((used)) void *forward_prepare(struct hooked_call *call, struct hook *hook,
                                            const void *caller)
{
    call->real = hook_real(hook, caller);
    call->was_forwarded = false;
    return hook->wrapper;
}

#define FUNCTION(name, body)                                                                   \
    ".globl " name "\n .hidden " name "\n .type " name ", %function\n .p2align 4\n" name ":\n" \
    ".cfi_startproc\n" body ".cfi_endproc\n .size " name ", . - " name "\n"

/* clang-format off */
#ifdef __x86_64__

#define EACH_VECTOR(instruction) ".irp n, 0, 1, 2, 3, 4, 5, 6, 7\n" instruction "\n .endr\n"
#define LOAD_VECTORS(call) EACH_VECTOR("movups \\n * 16(" call "), %xmm\\n")
/* rax counts the vector arguments of a variadic function. */
#define LOAD_ARGUMENTS(call)                                                             \
    LOAD_VECTORS(call)                                                                   \
    "mov 128(" call "), %rdi\n mov 136(" call "), %rsi\n mov 144(" call "), %rdx\n"      \
    "mov 152(" call "), %rcx\n mov 160(" call "), %r8\n mov 168(" call "), %r9\n"        \
    "mov 176(" call "), %rax\n"

#define SAVE_ARGUMENTS                                                                   \
    EACH_VECTOR("movups %xmm\\n, \\n * 16(%rsp)")                                        \
    "mov %rdi, 128(%rsp)\n mov %rsi, 136(%rsp)\n mov %rdx, 144(%rsp)\n"                  \
    "mov %rcx, 152(%rsp)\n mov %r8, 160(%rsp)\n mov %r9, 168(%rsp)\n"                    \
    "mov %rax, 176(%rsp)\n"
#define LOAD_RESULTS                                                                     \
    "movups 208(%rsp), %xmm0\n movups 224(%rsp), %xmm1\n"                                \
    "mov 272(%rsp), %rax\n mov 280(%rsp), %rdx\n"

/* r11 holds the hook. */
#define ENTRY                                                                            \
    "sub $328, %rsp\n .cfi_adjust_cfa_offset 328\n"                                      \
    SAVE_ARGUMENTS                                                                       \
    "lea 336(%rsp), %rax\n mov %rax, 288(%rsp)\n"                                        \
    FORWARD_UNLESS_FIRST_BINDING_("328(%rsp)", "3f")                                     \
    "mov 16(%r11), %rax\n mov %rax, 296(%rsp)\n movb $0, 304(%rsp)\n"                    \
    "mov 24(%r11), %rax\n"                                                               \
    /* The wrapper takes the call, and then the first arguments. */                      \
    "2: mov %r8, %r9\n mov %rcx, %r8\n mov %rdx, %rcx\n mov %rsi, %rdx\n"                \
    "mov %rdi, %rsi\n mov %rsp, %rdi\n"                                                  \
    "call *%rax\n"                                                                       \
    "cmpb $0, 304(%rsp)\n jne 1f\n"                                                      \
    LOAD_ARGUMENTS("%rsp")                                                               \
    "mov 296(%rsp), %r11\n"                                                              \
    "add $328, %rsp\n .cfi_adjust_cfa_offset -328\n"                                     \
    "jmp *%r11\n"                                                                        \
    "1: .cfi_adjust_cfa_offset 328\n"                                                    \
    LOAD_RESULTS                                                                         \
    "add $328, %rsp\n .cfi_adjust_cfa_offset -328\n"                                     \
    "ret\n"                                                                              \
    "3: .cfi_adjust_cfa_offset 328\n"                                                    \
    "mov %rsp, %rdi\n mov %r11, %rsi\n mov 328(%rsp), %rdx\n call forward_prepare\n"     \
    "mov %rax, %r11\n"                                                                   \
    LOAD_ARGUMENTS("%rsp")                                                               \
    "mov %r11, %rax\n jmp 2b\n"

/* The copy is aligned to 64 bytes, as the caller's arguments are if a struct among them asks. */
#define FORWARD                                                                          \
    "push %rbp\n .cfi_adjust_cfa_offset 8\n .cfi_offset %rbp, -16\n"                     \
    "mov %rsp, %rbp\n .cfi_def_cfa_register %rbp\n"                                      \
    "push %rdi\n mov %rdi, %r11\n mov 288(%r11), %rdi\n"                                 \
    "sub %rsi, %rsp\n and $-64, %rsp\n jmp 2f\n"                                         \
    "1: movups (%rdi, %rsi), %xmm0\n movups %xmm0, (%rsp, %rsi)\n"                       \
    "2: sub $16, %rsi\n jae 1b\n"                                                        \
    LOAD_ARGUMENTS("%r11")                                                               \
    "call *296(%r11)\n"                                                                  \
    "mov -8(%rbp), %r11\n movb $1, 304(%r11)\n"                                          \
    "movups %xmm0, 208(%r11)\n movups %xmm1, 224(%r11)\n"                                \
    "mov %rax, 272(%r11)\n mov %rdx, 280(%r11)\n"                                        \
    "leave\n .cfi_def_cfa %rsp, 8\n"                                                     \
    "ret\n"

/* The call is followed by 2,688 bytes for XSAVE, whose header must be zero. The mask has the
 * registers of SSE, AVX, AVX-512 and APX. The caller need not have aligned the stack. */
#define WITH_MASK(instruction) "mov $0x800E6, %eax\n xor %edx, %edx\n" instruction " 320(%rsp)\n"
#define CAREFUL_ENTRY                                                                    \
    ".cfi_adjust_cfa_offset 8\n"                                                         \
    "push %rbp\n .cfi_adjust_cfa_offset 8\n .cfi_offset %rbp, -24\n"                     \
    "mov %rsp, %rbp\n .cfi_def_cfa_register %rbp\n"                                      \
    "push %r10\n sub $320 + 2688, %rsp\n and $-64, %rsp\n"                               \
    SAVE_ARGUMENTS                                                                       \
    "lea 24(%rbp), %rax\n mov %rax, 288(%rsp)\n mov %r11, 296(%rsp)\n"                   \
    EACH_VECTOR("movq $0, 320 + 512 + \\n * 8(%rsp)")                                    \
    WITH_MASK("xsave64")                                                                 \
    "mov %rsp, %rdi\n call forward_call\n"                                               \
    WITH_MASK("xrstor64")                                                                \
    LOAD_ARGUMENTS("%rsp")                                                               \
    LOAD_RESULTS                                                                         \
    "mov -8(%rbp), %r10\n"                                                               \
    "leave\n .cfi_def_cfa %rsp, 16\n .cfi_restore %rbp\n"                                \
    "pop %r11\n .cfi_adjust_cfa_offset -8\n"                                             \
    "ret\n"

#else

/* x8 says where a large result goes. */
#define EACH_ARGUMENT(pair, one, call)                                                   \
    pair " q0, q1, [" call "]\n" pair " q2, q3, [" call ", 32]\n"                        \
    pair " q4, q5, [" call ", 64]\n" pair " q6, q7, [" call ", 96]\n"                    \
    pair " x0, x1, [" call ", 128]\n" pair " x2, x3, [" call ", 144]\n"                  \
    pair " x4, x5, [" call ", 160]\n" pair " x6, x7, [" call ", 176]\n"                  \
    one " x8, [" call ", 192]\n"
#define EACH_RESULT(pair, call)                                                          \
    pair " q0, q1, [" call ", 208]\n" pair " q2, q3, [" call ", 240]\n"                  \
    pair " x0, x1, [" call ", 272]\n"
#define LEAVE_ENTRY                                                                      \
    "ldp x29, x30, [sp, 320]\n add sp, sp, 336\n"                                        \
    ".cfi_def_cfa_offset 0\n .cfi_restore x29\n .cfi_restore x30\n"

/* x9 holds the hook. */
#define ENTRY                                                                            \
    "sub sp, sp, 336\n .cfi_def_cfa_offset 336\n"                                        \
    "stp x29, x30, [sp, 320]\n .cfi_offset x29, -16\n .cfi_offset x30, -8\n"             \
    "add x29, sp, 320\n"                                                                 \
    EACH_ARGUMENT("stp", "str", "sp")                                                    \
    "add x0, sp, 336\n str x0, [sp, 288]\n"                                              \
    "mov x0, sp\n mov x1, x9\n mov x2, x30\n bl forward_prepare\n mov x16, x0\n"         \
    /* The wrapper takes the call, and then the first arguments. */                      \
    "mov x0, sp\n ldp x1, x2, [sp, 128]\n ldp x3, x4, [sp, 144]\n ldr x5, [sp, 160]\n"   \
    "ldr q0, [sp]\n"                                                                     \
    "blr x16\n"                                                                          \
    "ldrb w0, [sp, 304]\n cbnz w0, 1f\n"                                                 \
    EACH_ARGUMENT("ldp", "ldr", "sp")                                                    \
    "ldr x16, [sp, 296]\n .cfi_remember_state\n"                                         \
    LEAVE_ENTRY                                                                          \
    "br x16\n"                                                                           \
    "1: .cfi_restore_state\n"                                                            \
    EACH_RESULT("ldp", "sp")                                                             \
    LEAVE_ENTRY                                                                          \
    "ret\n"

#define FORWARD                                                                          \
    "stp x29, x30, [sp, -32]!\n .cfi_def_cfa_offset 32\n"                                \
    ".cfi_offset x29, -32\n .cfi_offset x30, -24\n"                                      \
    "mov x29, sp\n .cfi_def_cfa_register x29\n"                                          \
    "str x0, [x29, 16]\n mov x9, x0\n ldr x0, [x9, 288]\n"                               \
    "sub sp, sp, x1\n b 2f\n"                                                            \
    "1: ldr q0, [x0, x1]\n str q0, [sp, x1]\n"                                           \
    "2: subs x1, x1, 16\n b.hs 1b\n"                                                     \
    EACH_ARGUMENT("ldp", "ldr", "x9")                                                    \
    "ldr x16, [x9, 296]\n blr x16\n"                                                     \
    "ldr x9, [x29, 16]\n mov w10, 1\n strb w10, [x9, 304]\n"                             \
    EACH_RESULT("stp", "x9")                                                             \
    "mov sp, x29\n ldp x29, x30, [sp], 32\n"                                             \
    ".cfi_def_cfa sp, 0\n .cfi_restore x29\n .cfi_restore x30\n"                         \
    "ret\n"

/* The call is followed by the registers that carry no argument, and then by the frame record. */
#define EACH_OTHER(pair, one)                                                            \
    pair " x9, x10, [sp, 320]\n" pair " x11, x12, [sp, 336]\n"                           \
    pair " x13, x14, [sp, 352]\n" pair " x15, x18, [sp, 368]\n"                          \
    ".irp n, 8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"    \
    one " q\\n, [sp, 256 + \\n * 16]\n .endr\n"
#define CAREFUL_ENTRY                                                                    \
    "hint 34\n stp x29, x30, [sp, -16]!\n .cfi_def_cfa_offset 16\n"                      \
    ".cfi_offset x29, -16\n .cfi_offset x30, -8\n"                                       \
    "mov x29, sp\n .cfi_def_cfa_register x29\n sub sp, sp, 768\n"                        \
    EACH_ARGUMENT("stp", "str", "sp")                                                    \
    EACH_OTHER("stp", "str")                                                             \
    "add x0, x29, 16\n stp x0, x17, [sp, 288]\n"                                         \
    "mov x0, sp\n bl forward_call\n"                                                     \
    EACH_OTHER("ldp", "ldr")                                                             \
    EACH_ARGUMENT("ldp", "ldr", "sp")                                                    \
    EACH_RESULT("ldp", "sp")                                                             \
    "mov sp, x29\n ldp x29, x30, [sp], 16\n"                                             \
    ".cfi_def_cfa sp, 0\n .cfi_restore x29\n .cfi_restore x30\n"                         \
    "ret\n"

#endif

__asm__(".pushsection .text\n"
        FUNCTION("forward_entry", ENTRY)
        FUNCTION("forward_call_with", FORWARD)
        FUNCTION("forward_careful_entry", CAREFUL_ENTRY)
        ".popsection\n");
/* clang-format on */
