/* Hooks C++'s new and delete. The standard library's call malloc(), but an allocator's do not. */
#include "target/probes/heap/heap.h"
#include "target/probes/interpose/hook.h"
#include "target/probes/libc/libc_hook.h"

#define NEW(function, parameters, arguments)                                                \
    HOOK(void *, function, UNWRAP parameters)                                               \
    {                                                                                       \
        return heap_allocated(REAL(function) arguments, size, __builtin_return_address(0)); \
    }

#define DELETE(function, parameters, arguments) \
    HOOK(void, function, UNWRAP parameters)     \
    {                                           \
        heap_freeing(block);                    \
        REAL(function) arguments;               \
    }

/* Each has a twin for arrays: `nw` and `na`, or `dl` and `da`. */
#define NEWS(suffix, ...) NEW(_Znw##suffix, __VA_ARGS__) NEW(_Zna##suffix, __VA_ARGS__)
#define DELETES(suffix, ...) DELETE(_Zdl##suffix, __VA_ARGS__) DELETE(_Zda##suffix, __VA_ARGS__)

/* clang-format off */
NEWS(m, (size_t size), (size))
NEWS(mRKSt9nothrow_t, (size_t size, const void *tag), (size, tag))
NEWS(mSt11align_val_t, (size_t size, size_t alignment), (size, alignment))
NEWS(mSt11align_val_tRKSt9nothrow_t, (size_t size, size_t alignment, const void *tag),
     (size, alignment, tag))

DELETES(Pv, (void *block), (block))
DELETES(Pvm, (void *block, size_t size), (block, size))
DELETES(PvRKSt9nothrow_t, (void *block, const void *tag), (block, tag))
DELETES(PvSt11align_val_t, (void *block, size_t alignment), (block, alignment))
DELETES(PvmSt11align_val_t, (void *block, size_t size, size_t alignment), (block, size, alignment))
DELETES(PvSt11align_val_tRKSt9nothrow_t, (void *block, size_t alignment, const void *tag),
        (block, alignment, tag))
/* clang-format on */
