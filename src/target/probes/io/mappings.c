/* Hooks the calls that map a file, give advice on it, or write it out. They move no bytes that the
 * kernel counts, and `bytes` is the length that they concern. */
#include <sys/mman.h>

#include "target/probes/io/call.h"

/* The latest mappings of files. An allocator advises on its own memory all the time, so the search
 * takes no lock. At worst, advice that races with a mapping goes to another file. */
enum {
    MAPPINGS_KEPT = 64
};

static struct mapping {
    _Atomic uintptr_t start;
    _Atomic size_t size; /* 0 while the place is free */
    _Atomic uint32_t file;
} mappings[MAPPINGS_KEPT];

static atomic_uint mappings_made;

static struct mapping *mapping_at(const void *address)
{
    unsigned count = MIN(atomic_load(&mappings_made), MAPPINGS_KEPT);
    for (struct mapping *mapping = mappings; mapping < mappings + count; mapping++) {
        if ((uintptr_t)address - mapping->start < mapping->size)
            return mapping;
    }
    return NULL;
}

static void *end_map(struct call call, void *start, size_t size)
{
    call_end(call, IO_FILE_MAP, IO_VIA_UNCOUNTED, start == MAP_FAILED ? -1 : (int64_t)size);
    if (call.file & FILE_PATH_MASK && start != MAP_FAILED) {
        struct mapping *mapping = &mappings[mappings_made++ % MAPPINGS_KEPT];
        mapping->size = 0;
        mapping->start = (uintptr_t)start;
        mapping->file = call.file;
        mapping->size = size;
    }
    return start;
}

#define MAPS(function)                                                                            \
    LIBC_HOOK(void *, function, void *wanted, size_t size, int rights, int flags, int descriptor, \
              off_t at)                                                                           \
    {                                                                                             \
        struct call call = call_begin(flags & MAP_ANONYMOUS ? -1 : descriptor);                   \
        return end_map(call, NEXT(function)(wanted, size, rights, flags, descriptor, at), size);  \
    }

/* llama.cpp gives back the two ends of its mapping. */
LIBC_HOOK(int, munmap, void *start, size_t size)
{
    struct mapping *mapping = mapping_at(start);
    if (mapping && mapping->start == (uintptr_t)start) {
        mapping->size -= MIN(size, mapping->size);
        mapping->start += size;
    } else if (mapping) {
        mapping->size = (uintptr_t)start - mapping->start;
    }
    return NEXT(munmap)(start, size);
}

static struct call begin_at(const void *address)
{
    const struct mapping *mapping = mapping_at(address);
    return call_on_file(
        mapping && SONDE_RECORDING() && !recorder_own_work && files_are_ours() ? mapping->file : 0);
}

/* Returns `result`, which is -1 with errno set, or an errno itself, if the call failed. */
static int end_other(struct call call, enum io_op op, int result, int64_t bytes)
{
    int saved_errno = errno;
    errno = result > 0 ? result : errno;
    call_end(call, op, IO_VIA_UNCOUNTED, result ? -1 : bytes);
    errno = saved_errno;
    return result;
}

#define OTHER(function, op, begin, bytes, parameters, arguments)                \
    LIBC_HOOK(int, function, UNWRAP parameters)                                 \
    {                                                                           \
        struct call call = begin;                                               \
        return end_other(call, op, NEXT(function) arguments, (int64_t)(bytes)); \
    }

#define ON_MEMORY(function, op)                                                     \
    OTHER(function, op, begin_at(start), size, (void *start, size_t size, int how), \
          (start, size, how))
#define ADVISES(function)                                         \
    OTHER(function, IO_FILE_ADVISE, call_begin(descriptor), size, \
          (int descriptor, off_t at, off_t size, int advice), (descriptor, at, size, advice))
#define SYNCS(function) \
    OTHER(function, IO_FILE_SYNC, call_begin(descriptor), 0, (int descriptor), (descriptor))

/* clang-format off */
MAPS(mmap)
MAPS(mmap64)
ON_MEMORY(madvise, IO_FILE_ADVISE)
ON_MEMORY(posix_madvise, IO_FILE_ADVISE)
ON_MEMORY(msync, IO_FILE_SYNC)
ADVISES(posix_fadvise)
ADVISES(posix_fadvise64)
SYNCS(fsync)
SYNCS(fdatasync)
/* clang-format on */
