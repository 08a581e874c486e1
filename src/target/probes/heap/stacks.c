/* Takes call stacks as bare addresses, and lists the modules that they lie in. */
#include "target/probes/heap/stacks.h"

#include <execinfo.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>

#include "core/hash.h"
#include "target/recorder/recorder.h"

/* A stack costs microseconds. The interval begins small, so that a short program is seen nearly
 * whole, and doubles until it is that of tcmalloc and jemalloc. */
enum {
    FIRST_INTERVAL = LEAST_WEIGHT,
    LAST_INTERVAL = 512 << 10,
    SAMPLES_PER_DOUBLING = 512,
    MOST_FRAMES = 40,
    MOST_BUILD_ID = 32
};

struct code_range recorder_code, ggml_probe_code, loader_code;
_Atomic uint64_t sampling_interval;
THREAD_LOCAL uint64_t sampling_state;

static struct code_range own_code, unwinder_code;
static _Atomic uint64_t samples;
static _Atomic uint64_t modules_listed; /* the loader's count of loads at the time */

static struct code_range range_of(const struct dl_phdr_info *module)
{
    uintptr_t start = UINTPTR_MAX;
    uintptr_t end = 0;
    for (const ElfW(Phdr) *part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum;
         part++) {
        if (part->p_type == PT_LOAD) {
            start = MIN(start, module->dlpi_addr + part->p_vaddr);
            end = MAX(end, module->dlpi_addr + part->p_vaddr + part->p_memsz);
        }
    }
    return (struct code_range){start, end - MIN(start, end)};
}

static struct text build_id_of(const struct dl_phdr_info *module)
{
    for (const ElfW(Phdr) *part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum;
         part++) {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers */
        const char *notes = (const char *)(module->dlpi_addr + part->p_vaddr);
        for (size_t at = 0; part->p_type == PT_NOTE && at + sizeof(ElfW(Nhdr)) <= part->p_memsz;) {
            const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)(notes + at);
            size_t body = at + sizeof *note + (note->n_namesz + 3UL) / 4 * 4;
            at = body + (note->n_descsz + 3UL) / 4 * 4;
            if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == sizeof "GNU" &&
                at <= part->p_memsz)
                return (struct text){notes + body, MIN(note->n_descsz, MOST_BUILD_ID)};
        }
    }
    return text_of("");
}

/* Stops at once if nothing was loaded since the last time. */
static int list_module(struct dl_phdr_info *module, size_t size, void *is_first)
{
    if (*(bool *)is_first &&
        atomic_exchange(&modules_listed, module->dlpi_adds) == module->dlpi_adds)
        return 1;
    *(bool *)is_first = false;
    char *path = realpath(module->dlpi_name[0] ? module->dlpi_name : "/proc/self/exe", NULL);
    struct text id = build_id_of(module);
    char digits[2 * MOST_BUILD_ID + 1] = "";
    for (size_t i = 0; i < id.size; i++)
        snprintf(digits + 2 * i, 3, "%02x", (unsigned char)id.bytes[i]);
    struct code_range range = range_of(module);
    recorder_define(EVENT_MODULE, &(struct module_event){text_of(path ? path : module->dlpi_name),
                                                         text_of(digits), module->dlpi_addr,
                                                         range.start, range.start + range.size});
    free(path);
    return 0;
}

void stacks_sample(struct block *block, uint64_t interval, const void *caller)
{
    /* These two allocate under locks that unwinding takes. */
    if (interval == 0 || block->size == 0 || code_holds(unwinder_code, caller) ||
        code_holds(loader_code, caller))
        return;
    OWN_WORK();
    void *addresses[MOST_FRAMES];
    int64_t frames[MOST_FRAMES];
    size_t count = 0;
    for (int i = 0, found = backtrace(addresses, MOST_FRAMES); i < found; i++) {
        if (!code_holds(own_code, addresses[i]) && !code_holds(ggml_probe_code, addresses[i]))
            frames[count++] = (intptr_t)addresses[i];
    }
    if (count == 0)
        frames[count++] = (intptr_t)caller;
    dl_iterate_phdr(list_module, &(bool){true});
    block->stack = hash_bytes(frames, count * sizeof *frames);
    block->stands_for = block->size < LEAST_WEIGHT ? block->size * (interval / LEAST_WEIGHT)
                                                   : MAX(block->size, interval);
    EMIT(HEAP_SAMPLE, heap_sample, 0, block->stack, block->size, block->stands_for,
         {frames, count});
    if (++samples % SAMPLES_PER_DOUBLING == 0 && interval < LAST_INTERVAL)
        sampling_interval = 2 * interval;
}

static int note_range(struct dl_phdr_info *module, size_t size, void *unused)
{
    static const struct {
        const char *name;
        struct code_range *range;
    } known[] = {{"libsonde.so", &recorder_code},
                 {"libsonde-ggml.so", &ggml_probe_code},
                 {"libsonde-heap.so", &own_code},
                 {"libgcc_s.so", &unwinder_code},
                 {"ld-linux", &loader_code}};
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (starts_with(basename(module->dlpi_name), known[i].name))
            *known[i].range = range_of(module);
    }
    return 0;
}

void stacks_prepare(void)
{
    OWN_WORK();
    void *address = NULL;
    dl_iterate_phdr(note_range, NULL);
    backtrace(&address, 1); /* libc loads the unwinder, which is not safe inside malloc() */
    dl_iterate_phdr(note_range, NULL);
    sampling_interval = FIRST_INTERVAL;
}
