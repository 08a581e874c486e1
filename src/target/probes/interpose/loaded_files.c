/* Walks the loader's list of files, and leaves out those that cannot hold ggml. */
#include "target/probes/interpose/loaded_files.h"

#include <dlfcn.h>
#include <stdatomic.h>

#include "target/probes/interpose/patch.h"
#include "target/probes/interpose/patched.h"
#include "target/recorder/own_work.h"
#include "target/recorder/recorder.h"

enum {
    MOST_FILES = 2048, /* any more are left alone */
    DEEPEST_NEED = 16
};

/* Nearly every process has these, so their symbols are not even read. */
static const char *const WITHOUT_GGML[] = {"libc.so",  "libm.so",    "libstdc++.so", "libgcc_s.so",
                                           "ld-linux", "linux-vdso", "libsonde"};

static atomic_bool has_started;

/* The process whose thread is at work, or 0. After a fork that is the parent, and nobody is. No
 * call to the loader is made under it, since the loader may hold its own lock when it calls here.
 */
static _Atomic pid_t holder;

LARGE_ARRAY uint64_t offered_files[MOST_FILES];
static _Atomic size_t offered_count; /* releases them to was_offered() */

static void take_turn(void)
{
    pid_t self = getpid();
    while (atomic_exchange(&holder, self) == self)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

/* With its name, since another file may later be loaded in its place. */
static uint64_t identity_of(uintptr_t base, const char *path)
{
    for (; *path; path++)
        base = base * 131 + (unsigned char)*path;
    return base;
}

static bool was_offered(uint64_t identity)
{
    size_t count = offered_count;
    for (size_t i = 0; i < count; i++) {
        if (offered_files[i] == identity)
            return true;
    }
    return count == MOST_FILES;
}

static bool is_without_ggml(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(WITHOUT_GGML); i++) {
        if (starts_with(basename(path), WITHOUT_GGML[i]))
            return true;
    }
    return false;
}

static const ElfW(Dyn) * dynamic_section(const struct dl_phdr_info *loaded)
{
    for (int i = 0; i < loaded->dlpi_phnum; i++) {
        if (loaded->dlpi_phdr[i].p_type == PT_DYNAMIC)
            return memory_at(loaded->dlpi_addr + loaded->dlpi_phdr[i].p_vaddr);
    }
    return NULL;
}

static struct text dynamic_names(const struct dl_phdr_info *loaded)
{
    uintptr_t address = 0;
    size_t size = 0;
    for (const ElfW(Dyn) *entry = dynamic_section(loaded); entry && entry->d_tag; entry++) {
        address = entry->d_tag == DT_STRTAB ? entry->d_un.d_ptr : address;
        size = entry->d_tag == DT_STRSZ ? entry->d_un.d_val : size;
    }
    /* The loader has added the base, unless that section is read-only. */
    address += address && address < loaded->dlpi_addr ? loaded->dlpi_addr : 0;
    const char *names = memory_at(address);
    return names ? (struct text){names, size} : text_of("");
}

/* Returns whether it was patched. */
static bool offer(const struct dl_phdr_info *loaded)
{
    uint64_t identity = identity_of(loaded->dlpi_addr, loaded->dlpi_name);
    bool is_patched = false;
    take_turn();
    if (!was_offered(identity)) {
        is_patched = may_hold_ggml(dynamic_names(loaded)) && patch_file(loaded);
        offered_files[offered_count] = identity;
        offered_count++;
    }
    holder = 0;
    return is_patched;
}

static int offer_linked(struct dl_phdr_info *loaded, size_t size, void *unused)
{
    /* A child of a shell script is over before it would write to the list of those offered. */
    if (!is_without_ggml(loaded->dlpi_name) && may_hold_ggml(dynamic_names(loaded)))
        offer(loaded);
    return 0;
}

__attribute__((constructor)) static void offer_linked_files(void)
{
    if (!recorder_session()->address)
        return;
    OWN_WORK();
    dl_iterate_phdr(offer_linked, NULL);
    has_started = true;
}

/* `sought` has a link map's base and name, and gets the rest. */
static int find_headers(struct dl_phdr_info *loaded, size_t size, void *sought)
{
    struct dl_phdr_info *file = sought;
    if (loaded->dlpi_addr != file->dlpi_addr || loaded->dlpi_name != file->dlpi_name)
        return 0;
    *file = *loaded;
    return 1;
}

/* NOLINTNEXTLINE(misc-no-recursion): DEEPEST_NEED bounds it */
static void offer_with_needs(void *handle, int depth)
{
    struct link_map *map = NULL;
    if (dlinfo(handle, RTLD_DI_LINKMAP, &map) != 0 || !map->l_name[0] ||
        is_without_ggml(map->l_name) || was_offered(identity_of(map->l_addr, map->l_name)))
        return;
    struct dl_phdr_info loaded = {.dlpi_addr = map->l_addr, .dlpi_name = map->l_name};
    if (!dl_iterate_phdr(find_headers, &loaded))
        return;
    /* What it needs comes first: once it counts as offered, other threads go on to call it. */
    struct text names = dynamic_names(&loaded);
    for (const ElfW(Dyn) *entry = map->l_ld; depth < DEEPEST_NEED && entry->d_tag; entry++) {
        const char *name = entry->d_tag == DT_NEEDED ? names.bytes + entry->d_un.d_val : NULL;
        void *needed =
            name && !is_without_ggml(name) ? dlopen(name, RTLD_LAZY | RTLD_NOLOAD) : NULL;
        if (needed) {
            offer_with_needs(needed, depth + 1);
            dlclose(needed);
        }
    }
    if (offer(&loaded))
        dlopen(map->l_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

void offer_opened_library(void *handle)
{
    if (!has_started)
        return;
    OWN_WORK();
    offer_with_needs(handle, 0);
    dlerror();
}
