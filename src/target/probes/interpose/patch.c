/* The program's side of core/patch/protocol.h. */
#include "target/probes/interpose/patch.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "core/ring/local_socket.h"
#include "target/probes/interpose/hook.h"
#include "target/probes/interpose/patched.h"
#include "target/recorder/own_work.h"
#include "target/recorder/recorder.h"

enum {
    AREA_SIZE = 64 << 10, /* whole pages on every kernel */
    AREA_TRIES = 4096,
    COMPARED_BYTES = 1024 /* of a file's start: its headers and its build id */
};
_Static_assert(PATCH_MOST_PATCHES * sizeof(struct patch_slot) <= AREA_SIZE, "the slots fit");

/* Of a jump, less the area's own size. */
#ifdef __x86_64__
static const uintptr_t REACH = (1UL << 31) - 2UL * AREA_SIZE;
#else
static const uintptr_t REACH = (1UL << 27) - 2UL * AREA_SIZE;
#endif

/* Long enough to read a large file's symbols from a slow disk. */
static const time_t PATIENCE_SECONDS = 10;

/* So that a stopped recorder delays a process only once. */
static bool has_given_up;

struct range {
    uintptr_t start;
    uintptr_t end;
};

/* Of the segments that have all these flags. */
static struct range range_of(const struct dl_phdr_info *loaded, unsigned flags)
{
    struct range range = {UINTPTR_MAX, 0};
    for (const ElfW(Phdr) *part = loaded->dlpi_phdr; part < loaded->dlpi_phdr + loaded->dlpi_phnum;
         part++) {
        if (part->p_type == PT_LOAD && (part->p_flags & flags) == flags) {
            range.start = MIN(range.start, loaded->dlpi_addr + part->p_vaddr);
            range.end = MAX(range.end, loaded->dlpi_addr + part->p_vaddr + part->p_memsz);
        }
    }
    return range;
}

/* -1 unless it is still what was loaded: a rebuild may have replaced it since. */
static int open_file(const struct dl_phdr_info *loaded)
{
    const ElfW(Phdr) *first = loaded->dlpi_phdr;
    while (first->p_type != PT_LOAD)
        first++;
    char start[COMPARED_BYTES];
    size_t size = MIN(first->p_filesz, sizeof start);
    int file = open(loaded->dlpi_name[0] ? loaded->dlpi_name : "/proc/self/exe",
                    O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0 || (first->p_flags & PF_R &&
                     pread(file, start, size, (off_t)first->p_offset) == (ssize_t)size &&
                     memcmp(start, memory_at(loaded->dlpi_addr + first->p_vaddr), size) == 0))
        return file;
    close(file);
    return -1;
}

/* Below the file if the kernel's own choice is too far, since a program's heap grows above it. */
static void *map_area(struct range code)
{
    uintptr_t below = code.start & -(uintptr_t)AREA_SIZE;
    uintptr_t step = MAX(REACH / AREA_TRIES & -(uintptr_t)AREA_SIZE, AREA_SIZE);
    for (uintptr_t distance = AREA_SIZE; distance < MIN(below, REACH); distance += step) {
        void *area = mmap(memory_at(below - distance), AREA_SIZE, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        uintptr_t at = (uintptr_t)area;
        if (area == MAP_FAILED || MAX(code.end, at) - MIN(code.start, at) < REACH)
            return area;
        munmap(area, AREA_SIZE);
    }
    return MAP_FAILED;
}

static bool has_shadow_stack(void)
{
    uint64_t pointer = 0;
#ifdef __x86_64__
    __asm__ volatile(".byte 0xF3, 0x48, 0x0F, 0x1E, 0xC8" : "+a"(pointer)); /* rdsspq, or a nop */
#endif
    return pointer != 0;
}

/* All that is kept of one file, in one mapping. Its patches and functions follow. */
struct kept_plan {
    struct patched_file file;
    size_t size;
    struct hook hooks[];
};

static struct kept_plan *receive_patches(int socket, const struct patch_plan *plan)
{
    if (plan->patch_count == 0 || plan->patch_count > PATCH_MOST_PATCHES ||
        plan->function_count > PATCH_MOST_FUNCTIONS)
        return NULL;
    size_t sent = plan->patch_count * sizeof(struct patch) +
                  plan->function_count * sizeof(struct private_function);
    size_t size = sizeof(struct kept_plan) + plan->patch_count * sizeof(struct hook) + sent;
    struct kept_plan *kept =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (kept == MAP_FAILED)
        return NULL;
    struct patch *patches = (struct patch *)(kept->hooks + plan->patch_count);
    kept->size = size;
    kept->file = (struct patched_file){
        .patches = patches,
        .patch_count = plan->patch_count,
        .functions = (const struct private_function *)(patches + plan->patch_count),
        .function_count = plan->function_count};
    if (socket_receive(socket, patches, sent))
        return kept;
    munmap(kept, size);
    return NULL;
}

/* NULL if there is nothing to write. */
static struct kept_plan *ask(int file, struct patch_request request)
{
    int socket = session_connect(recorder_session(), PATCH_SERVICE, PATIENCE_SECONDS);
    struct iovec body = {&request, sizeof request};
    struct patch_plan plan = {0};
    bool has_answer = socket >= 0 &&
                      socket_send_file(socket, (struct msghdr){.msg_iov = &body, .msg_iovlen = 1},
                                       file, 0) == 0 &&
                      socket_receive(socket, &plan, sizeof plan);
    has_given_up = !has_answer && (errno == EAGAIN || errno == ECONNREFUSED);
    if (!has_answer && errno == EAGAIN)
        recorder_notice("static-ggml", true,
                        "The recorder did not answer in time, so any ggml that this process links "
                        "statically is not recorded.",
                        "Record again: the program's files are now in the page cache.");
    if (has_answer && plan.code[0])
        recorder_notice(plan.code, true, plan.message, plan.hint);
    struct kept_plan *kept = has_answer ? receive_patches(socket, &plan) : NULL;
    if (socket >= 0)
        close(socket);
    return kept;
}

/* Each patch gets a hook of its own, which gives every caller the one real function. */
static bool fill_slots(struct kept_plan *kept, struct range code)
{
    const struct patched_file *file = &kept->file;
    for (size_t i = 0; i < file->patch_count; i++) {
        const struct patch *patch = &file->patches[i];
        const struct hook *hook = hook_named(patch->hook);
        uintptr_t at = file->base + patch->address;
        if (!hook || at < code.start || at + patch->replaced_size > code.end ||
            memcmp(memory_at(at), patch->replaced, patch->replaced_size) != 0)
            return false;
        struct patch_slot *slot = &file->slots[i];
        kept->hooks[i] = (struct hook){.first = {0, UINTPTR_MAX, slot->code + patch->original},
                                       .wrapper = hook->wrapper,
                                       .name = hook->name,
                                       .others = hook->others};
        *slot = patch->slot;
        slot->hook = (uintptr_t)&kept->hooks[i];
        slot->entry = (uintptr_t)hook->entry + FORWARD_LOAD_SIZE;
        slot->careful_entry = (uintptr_t)forward_careful_entry;
    }
    return true;
}

/* Returns what went wrong, or NULL. */
static const char *write_patches(struct kept_plan *kept, struct range code)
{
    const struct patched_file *file = &kept->file;
    if (!forward_can_be_careful())
        return "this CPU cannot save its vector registers";
    if (!fill_slots(kept, code))
        return "its code has been changed in memory, as by a debugger's breakpoint";
    struct range pages = {UINTPTR_MAX, 0};
    for (size_t i = 0; i < file->patch_count; i++) {
        uintptr_t at = file->base + file->patches[i].address;
        pages.start = MIN(pages.start, at & -(uintptr_t)getpagesize());
        pages.end = MAX(pages.end, at + file->patches[i].jump_size);
    }
    __builtin___clear_cache((char *)file->slots, (char *)(file->slots + file->patch_count));
    if (mprotect(file->slots, AREA_SIZE, PROT_READ | PROT_EXEC) != 0 ||
        mprotect(memory_at(pages.start), pages.end - pages.start,
                 PROT_READ | PROT_WRITE | PROT_EXEC) != 0)
        return "a security policy, such as MemoryDenyWriteExecute, forbids changes to code";
    patched_add(&kept->file);
    for (const struct patch *patch = file->patches; patch < file->patches + file->patch_count;
         patch++) {
        char *at = memory_at(file->base + patch->address);
        memcpy(at, patch->jump, patch->jump_size);
        __builtin___clear_cache(at, at + patch->jump_size);
    }
    mprotect(memory_at(pages.start), pages.end - pages.start, PROT_READ | PROT_EXEC);
    return NULL;
}

static void explain(const struct dl_phdr_info *loaded, const char *problem)
{
    char message[512];
    snprintf(message, sizeof message,
             "%s links ggml statically or hides it, and cannot be hooked, since %s.",
             loaded->dlpi_name[0] ? loaded->dlpi_name : program_invocation_name, problem);
    recorder_notice("static-ggml", true, message,
                    "Run it without that, or build with -DBUILD_SHARED_LIBS=ON "
                    "(docs/static-builds.md).");
}

bool patch_file(const struct dl_phdr_info *loaded)
{
    struct range code = range_of(loaded, PF_X), whole = range_of(loaded, 0);
    int file = has_given_up || code.end == 0 ? -1 : open_file(loaded);
    if (file < 0)
        return false;
    void *area = map_area(code);
    struct patch_request request = {(int64_t)((uintptr_t)area - loaded->dlpi_addr),
                                    has_shadow_stack()};
    struct kept_plan *kept = ask(file, request);
    close(file);
    if (kept) {
        kept->file.base = loaded->dlpi_addr;
        kept->file.start = whole.start;
        kept->file.end = whole.end;
        kept->file.slots = area;
        const char *problem =
            area == MAP_FAILED ? "no memory is free near its code" : write_patches(kept, code);
        if (!problem)
            return true;
        explain(loaded, problem);
        munmap(kept, kept->size);
    }
    if (area != MAP_FAILED)
        munmap(area, AREA_SIZE);
    return false;
}
