/* Reads the names from the library's own strings, so that each build is asked what it knows. */
#include "tool/replay/switches.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tool/base/files.h"
#include "tool/base/map.h"

enum {
    LONGEST_NAME = 80
};

/* Other variables are for logs, sizes and the choice of devices. */
static const struct {
    const char *names; /* a pattern of a shell */
    const char *value;
} kinds[] = {
    {"GGML_+([A-Z])_@(DISABLE|NO)_+([A-Z0-9_])", "1"},
    {"GGML_+([A-Z])_FORCE_@(MMVQ|MMQ|DMMV|CUBLAS|CUBLAS_COMPUTE_32F)", "1"},
    {"GGML_CUDA_CUBLAS_COMPUTE_TYPE", "f32"},
    {"GGML_CUDA_MMQ_PREC", "q8"},
    {"GGML_@(CUDA_PDL|CPU_TILED_MM|SYCL_ENABLE_+([A-Z0-9_]))", "0"},
};

static int by_name(const void *a, const void *b)
{
    const char *first = *(const char *const *)a, *second = *(const char *const *)b;
    size_t lengths[] = {strcspn(first, "="), strcspn(second, "=")};
    return memcmp(first, second, MIN(lengths[0], lengths[1])) ?: ORDER(lengths[0], lengths[1]);
}

static void find_switches(struct text rest, switches *found)
{
    static const char prefix[] = "GGML_";
    struct map seen = {0};
    for (const char *name = NULL; (name = memmem(rest.bytes, rest.size, prefix, strlen(prefix)));) {
        rest = text_after(rest, (size_t)(name - rest.bytes) + strlen(prefix));
        if (!memchr(rest.bytes, '\0', MIN(rest.size, LONGEST_NAME)) ||
            map_holds(&seen, text_of(name)))
            continue;
        map_number(&seen, text_of(name));
        for (size_t i = 0; i < COUNT_OF(kinds); i++) {
            if (fnmatch(kinds[i].names, name, FNM_EXTMATCH) == 0 && !getenv(name))
                *vector_push(found) = format("%s=%s", name, kinds[i].value);
        }
    }
}

/* CUDA's library may have a gigabyte, and so it is mapped. */
switches switches_in(const char *library)
{
    switches found = {0};
    size_t size = (size_t)MAX(file_size(library), 0);
    int file = open(library, O_RDONLY | O_CLOEXEC);
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    if (file >= 0)
        close(file);
    if (bytes != MAP_FAILED) {
        find_switches((struct text){bytes, size}, &found);
        munmap(bytes, size);
    }
    vector_sort(&found, by_name);
    return found;
}
