/* Finds functions in the files that have been patched. */
#include "target/probes/interpose/patched.h"

#include <stdatomic.h>

/* Released by patched_add(), and acquired by each search. */
static _Atomic(const struct patched_file *) files;

void patched_add(struct patched_file *file)
{
    file->next = files;
    files = file;
}

void *patched_original(void *function)
{
    for (const struct patched_file *file = files; file; file = file->next) {
        for (size_t i = 0; i < file->patch_count; i++) {
            if (file->base + file->patches[i].function == (uintptr_t)function)
                return file->slots[i].code + file->patches[i].original;
        }
    }
    return function;
}

const void *patched_home(const void *address)
{
    for (const struct patched_file *file = files; file; file = file->next) {
        size_t index = ((uintptr_t)address - (uintptr_t)file->slots) / sizeof *file->slots;
        if (index < file->patch_count)
            return memory_at(file->base + file->patches[index].function);
    }
    return address;
}

static bool holds(const struct patched_file *file, const void *address)
{
    return (uintptr_t)address - file->start < file->end - file->start;
}

bool patched_holds(const void *address)
{
    const struct patched_file *file = files;
    while (file && !holds(file, patched_home(address)))
        file = file->next;
    return file != NULL;
}

void *patched_private(const void *neighbour, const char *name)
{
    for (const struct patched_file *file = files; file; file = file->next) {
        if (neighbour && !holds(file, neighbour))
            continue;
        for (size_t i = 0; i < file->function_count; i++) {
            if (strncmp(file->functions[i].name, name, sizeof file->functions[i].name) == 0)
                return memory_at(file->base + file->functions[i].address);
        }
    }
    return NULL;
}
