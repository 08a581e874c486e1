/* Wraps dlsym, since ctypes and its like look functions up by handle and so pass a preload by.
 *
 * glibc takes the scope of RTLD_NEXT and RTLD_DEFAULT from dlsym's return address. The entry point
 * therefore only asks which function should answer, and jumps to it with the stack as it was. */
#include <dlfcn.h>

#include "target/probes/interpose/hook.h"
#include "target/probes/interpose/loaded_files.h"
#include "target/probes/python/launch.h"

static void *substitute_wrapper(void *handle, const char *name)
{
    struct hook *hook = hook_named(name);
    void *real = real_dlsym(handle, name);
    if (!real || real == hook->entry)
        return real;
    /* The wrapper can stand for one copy of a library; a second copy is called directly. */
    void *known = NULL;
    if (!atomic_compare_exchange_strong(&hook->by_handle, &known, real))
        return known == real ? hook->entry : real;
    symbol_near(real, name); /* keeps its library loaded */
    return hook->entry;
}

static void *find_nothing(void *handle, const char *name)
{
    return NULL;
}

dlsym_function *choose_dlsym(void *handle, const char *name);

__attribute__((used)) dlsym_function *choose_dlsym(void *handle, const char *name)
{
    /* A sanitizer calls dlsym before its own strcmp works, but only with RTLD_NEXT. */
    bool by_handle = handle != RTLD_NEXT && handle != RTLD_DEFAULT;
    if (by_handle)
        offer_opened_library(handle);
    if (by_handle && name && !python_looks_up(handle, name))
        return find_nothing;
    return by_handle && name && hook_named(name) ? substitute_wrapper : glibc_dlsym();
}

__asm__(".pushsection .text\n"
        ".globl dlsym\n"
        ".type dlsym, %function\n"
        ".p2align 4\n"
        "dlsym:\n"
        ".cfi_startproc\n"
#ifdef __x86_64__
        "endbr64\n"
        "sub $24, %rsp\n"
        ".cfi_adjust_cfa_offset 24\n"
        "mov %rdi, (%rsp)\n"
        "mov %rsi, 8(%rsp)\n"
        "call choose_dlsym\n"
        "mov (%rsp), %rdi\n"
        "mov 8(%rsp), %rsi\n"
        "add $24, %rsp\n"
        ".cfi_adjust_cfa_offset -24\n"
        "jmp *%rax\n"
#else
        "hint 34\n" /* bti c */
        "stp x29, x30, [sp, #-32]!\n"
        ".cfi_adjust_cfa_offset 32\n"
        ".cfi_offset x30, -24\n"
        "stp x0, x1, [sp, #16]\n"
        "bl choose_dlsym\n"
        "mov x16, x0\n"
        "ldp x0, x1, [sp, #16]\n"
        "ldp x29, x30, [sp], #32\n"
        ".cfi_adjust_cfa_offset -32\n"
        ".cfi_restore x30\n"
        "br x16\n"
#endif
        ".cfi_endproc\n"
        ".size dlsym, . - dlsym\n"
        ".popsection\n");
