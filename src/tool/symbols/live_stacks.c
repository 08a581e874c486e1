/* Unwinds with libdw, from the registers that /proc/PID/task/TID/syscall gives. */
#include "tool/symbols/live_stacks.h"

#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <unistd.h>

#include "tool/base/map.h"
#include "tool/base/perf_events.h"
#include "tool/symbols/debug_file.h"
#include "tool/symbols/demangle.h"

enum {
    MOST_FRAMES = 32,
    MOST_NAMED = 8
};

struct frame_name {
    const char *text; /* empty for one that says nothing, such as a wrapper of Sonde's */
    bool is_libc;
};

struct live_stacks {
    pid_t pid;
    int memory;
    Dwfl *session;
    struct map addresses; /* that have been named: threads have most in common */
    VECTOR(struct frame_name) names;

    /* Of the stack at hand. */
    Dwarf_Word stack_pointer;
    Dwarf_Word address;
    unsigned frames;
    unsigned named;
    const char *last_name;
    const char
        *libc_call; /* of the frames in libc that it begins with, only the outermost is named */
    string_builder text;
};

/* libdw's own search may attach to the process, or ask a server. */
static int find_file(Dwfl_Module *module, void **user_data, const char *name, Dwarf_Addr base,
                     char **path, Elf **elf)
{
    return name[0] == '/' ? open_regular(name) : -1;
}

static int find_no_debug_file(Dwfl_Module *module, void **user_data, const char *name,
                              Dwarf_Addr base, const char *path, const char *link,
                              GElf_Word checksum, char **found)
{
    return -1;
}

/* To libdw there is one thread, whose registers change. */
static pid_t next_thread(Dwfl *session, void *state, void **thread_state)
{
    bool is_first = *thread_state == NULL;
    *thread_state = state;
    return is_first ? ((struct live_stacks *)state)->pid : 0;
}

static bool read_word(Dwfl *session, Dwarf_Addr address, Dwarf_Word *word, void *state)
{
    return pread(((struct live_stacks *)state)->memory, word, sizeof *word, (off_t)address) ==
           sizeof *word;
}

static bool set_registers(Dwfl_Thread *thread, void *state)
{
    const struct live_stacks *stacks = state;
    dwfl_thread_state_register_pc(thread, stacks->address);
    return dwfl_thread_state_registers(thread, STACK_POINTER, 1, &stacks->stack_pointer);
}

static void close_stacks(void *state)
{
    struct live_stacks *stacks = state;
    dwfl_end(stacks->session);
    if (stacks->memory >= 0)
        close(stacks->memory);
}

struct live_stacks *live_stacks_open(pid_t pid)
{
    static const Dwfl_Callbacks files = {find_file, find_no_debug_file};
    static const Dwfl_Thread_Callbacks threads = {.next_thread = next_thread,
                                                  .memory_read = read_word,
                                                  .set_initial_registers = set_registers};
    struct live_stacks *stacks = NEW(struct live_stacks);
    stacks->pid = pid;
    stacks->memory = open(format("/proc/%d/mem", pid), O_RDONLY | O_CLOEXEC);
    stacks->session = dwfl_begin(&files);
    defer(close_stacks, stacks);
    bool is_open = stacks->memory >= 0 && stacks->session &&
                   dwfl_linux_proc_report(stacks->session, pid) == 0 &&
                   dwfl_report_end(stacks->session, NULL, NULL) == 0 &&
                   dwfl_attach_state(stacks->session, NULL, pid, &threads, stacks);
    return is_open ? stacks : NULL;
}

static struct frame_name name_at(Dwfl *session, Dwarf_Addr address)
{
    Dwfl_Module *module = dwfl_addrmodule(session, address);
    const char *path = module ? dwfl_module_info(module, 0, 0, 0, 0, 0, 0, 0) : NULL;
    if (!path || starts_with(basename(path), "libsonde"))
        return (struct frame_name){""};
    GElf_Off offset = 0;
    GElf_Sym entry;
    const char *name = dwfl_module_addrinfo(module, address, &offset, &entry, NULL, NULL, NULL);
    bool is_libc = starts_with(basename(path), "libc.so");
    if (name && offset < entry.st_size)
        return (struct frame_name){short_name(name), is_libc};
    return (struct frame_name){is_libc ? "" : basename(path), is_libc};
}

static void add_name(struct live_stacks *stacks, const char *name)
{
    if (!name[0] || strcmp(name, stacks->last_name) == 0)
        return;
    append_format(&stacks->text, "%s%s", stacks->named++ ? "\n" : "", name);
    stacks->last_name = name;
}

static int add_frame(Dwfl_Frame *frame, void *state)
{
    struct live_stacks *stacks = state;
    Dwarf_Addr address = 0;
    if (!dwfl_frame_pc(frame, &address, NULL))
        return DWARF_CB_ABORT;
    address -= stacks->frames > 0; /* a return address may lie past its function */
    struct frame_name *name = vector_at(&stacks->names, map_number_of(&stacks->addresses, address));
    *name = name->text ? *name : name_at(stacks->session, address);
    if (name->text[0] && name->is_libc) {
        stacks->libc_call = name->text;
    } else if (name->text[0]) {
        if (stacks->named == 0)
            add_name(stacks, stacks->libc_call);
        add_name(stacks, name->text);
    }
    bool is_enough = ++stacks->frames == MOST_FRAMES || stacks->named >= MOST_NAMED ||
                     strcmp(name->text, "main") == 0;
    return is_enough ? DWARF_CB_ABORT : DWARF_CB_OK;
}

const char *live_stack(struct live_stacks *stacks, uint64_t stack_pointer, uint64_t address)
{
    stacks->stack_pointer = stack_pointer;
    stacks->address = address;
    stacks->frames = stacks->named = 0;
    stacks->last_name = stacks->libc_call = "";
    stacks->text = (string_builder){0};
    dwfl_getthread_frames(stacks->session, stacks->pid, add_frame, stacks);
    if (stacks->named == 0)
        add_name(stacks, stacks->libc_call);
    return built(&stacks->text).bytes;
}
