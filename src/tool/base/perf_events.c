/* Opens perf events and reads their rings, as perf_event_open(2) describes. */
#include "tool/base/perf_events.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/small_file.h"

#ifdef __x86_64__
/* All but the flags and the segments. DWARF's numbers follow, in the kernel's order. */
static const uint64_t SAMPLED_REGISTERS = 0xFF01FF;
static const uint8_t dwarf_numbers[REGISTER_COUNT] = {0, 3, 2,  1,  4,  5,  6,  7, 16,
                                                      8, 9, 10, 11, 12, 13, 14, 15};
#define DWARF_NUMBER(index) dwarf_numbers[index]
#else
static const uint64_t SAMPLED_REGISTERS = (1ULL << REGISTER_COUNT) - 1;
#define DWARF_NUMBER(index) (index)
#endif

static const uint64_t FORMAT_LOST = 1 << 4; /* which older headers lack */

static int open_event(struct perf_event_attr *wanted, pid_t tid, int cpu, clockid_t clock)
{
    wanted->type = PERF_TYPE_SOFTWARE;
    wanted->size = sizeof *wanted;
    wanted->exclude_hv = 1;
    wanted->use_clockid = 1;
    wanted->clockid = clock;
    return (int)syscall(SYS_perf_event_open, wanted, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

static struct perf_event_attr sampling(bool has_kernel)
{
    return (struct perf_event_attr){
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = SAMPLE_PERIOD_NS,
        .sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .sample_regs_user = SAMPLED_REGISTERS,
        .sample_stack_user = SAMPLED_STACK_SIZE,
        .exclude_kernel = !has_kernel,
    };
}

static int try_sampling(bool has_kernel)
{
    struct perf_event_attr wanted = sampling(has_kernel);
    wanted.disabled = 1;
    int descriptor = open_event(&wanted, 0, -1, CLOCK_MONOTONIC);
    if (descriptor < 0)
        return errno;
    close(descriptor);
    return 0;
}

int perf_sampling_error(bool *has_kernel)
{
    *has_kernel = try_sampling(true) == 0;
    return *has_kernel ? 0 : try_sampling(false);
}

struct perf_refusal perf_explain(int error)
{
    char text[16];
    small_file_read("/proc/sys/kernel/perf_event_paranoid", text, sizeof text);
    int64_t paranoia = number_in(text, 0);
    if (error == EACCES && paranoia > 2)
        return (struct perf_refusal){
            format("kernel.perf_event_paranoid is %d, which forbids perf events.", (int)paranoia),
            "Run `sudo sysctl kernel.perf_event_paranoid=2`, on the host if this is a container."};
    if (error == ENOMEM)
        return (struct perf_refusal){
            "No more memory may be locked for perf events.",
            "Raise `ulimit -l` or kernel.perf_event_mlock_kb. For Docker, add `--ulimit "
            "memlock=64000000`."};
    if (error == EMFILE)
        return (struct perf_refusal){"Too many files are open for more perf events.",
                                     "Raise `ulimit -n`."};
    const char *cause = format("The kernel refuses perf_event_open: %s.", strerror(error));
    if (error == EACCES || error == EPERM)
        return (struct perf_refusal){
            cause, "For Docker, add `--cap-add PERFMON`. For a systemd service, add "
                   "`SystemCallFilter=perf_event_open`. kernel.perf_event_paranoid must be 2 or "
                   "less, and the program must run as the same user as Sonde."};
    return (struct perf_refusal){
        cause, "It needs a kernel with CONFIG_PERF_EVENTS, which gVisor and emulators lack, and a "
               "seccomp profile that allows perf_event_open."};
}

static int map_ring(struct perf_event *event, int descriptor, size_t size)
{
    if (descriptor < 0)
        return errno;
    size_t page_size = (size_t)getpagesize();
    void *page = mmap(NULL, page_size + size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (page == MAP_FAILED) {
        int error = errno == EPERM ? ENOMEM : errno;
        close(descriptor);
        return error;
    }
    *event = (struct perf_event){descriptor, page, size};
    return 0;
}

int perf_sample_thread(struct perf_event *event, pid_t tid, clockid_t clock, bool has_kernel,
                       size_t size)
{
    struct perf_event_attr wanted = sampling(has_kernel);
    wanted.read_format = FORMAT_LOST;
    int descriptor = open_event(&wanted, tid, -1, clock);
    wanted.read_format = 0;
    if (descriptor < 0 && errno == EINVAL)
        descriptor = open_event(&wanted, tid, -1, clock);
    return map_ring(event, descriptor, size);
}

uint64_t perf_lost_total(const struct perf_event *event)
{
    uint64_t counts[2];
    return event->page && read(event->descriptor, counts, sizeof counts) == sizeof counts
               ? counts[1]
               : 0;
}

int perf_follow_children(struct perf_event *event, int cpu, clockid_t clock, size_t size)
{
    struct perf_event_attr wanted = {
        .config = PERF_COUNT_SW_DUMMY,
        .sample_type = PERF_SAMPLE_TIME,
        .sample_id_all = 1,
        .disabled = 1,
        .enable_on_exec = 1,
        .inherit = 1,
        .exclude_kernel = 1,
        .mmap = 1,
        .comm = 1,
        .comm_exec = 1,
        .task = 1,
        .watermark = 1,
        .wakeup_watermark = 1,
    };
    return map_ring(event, open_event(&wanted, 0, cpu, clock), size);
}

void perf_switch(const struct perf_event *event, bool is_on)
{
    if (event->page)
        ioctl(event->descriptor, is_on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void perf_close(struct perf_event *event)
{
    if (!event->page)
        return;
    perf_switch(event, false); /* a forked helper may still hold the descriptor */
    munmap(event->page, (size_t)getpagesize() + event->size);
    close(event->descriptor);
    *event = (struct perf_event){0};
}

const struct perf_event_header *perf_peek(const struct perf_event *event, string_builder *scratch)
{
    const struct perf_event_mmap_page *page = event->page;
    /* The kernel releases the head once a record is whole. */
    if (!page || __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE) == page->data_tail)
        return NULL;
    const char *ring = (const char *)page + page->data_offset;
    size_t at = page->data_tail & (event->size - 1);
    const struct perf_event_header *record = (const void *)(ring + at);
    size_t before_end = event->size - at;
    if (record->size <= before_end)
        return record;
    scratch->count = 0;
    append(scratch, (struct text){ring + at, before_end});
    append(scratch, (struct text){ring, record->size - before_end});
    return (const void *)scratch->items;
}

void perf_consume(const struct perf_event *event, const struct perf_event_header *record)
{
    /* The kernel reads the tail before it writes over a record. */
    __atomic_store_n(&event->page->data_tail, event->page->data_tail + record->size,
                     __ATOMIC_RELEASE);
}

struct sampled_stack perf_sampled_stack(const struct perf_event_header *record)
{
    const uint64_t *word = (const uint64_t *)(record + 1);
    struct sampled_stack sample = {.time = *word++};
    if (*word++ != PERF_SAMPLE_REGS_ABI_64)
        return sample;
    sample.has_registers = true;
    for (size_t i = 0; i < REGISTER_COUNT; i++)
        sample.registers[DWARF_NUMBER(i)] = *word++;
    uint64_t room = *word++;
    sample.stack = (struct text){(const char *)word, room ? word[room / sizeof *word] : 0};
    return sample;
}

uint64_t perf_lost_count(const struct perf_event_header *record)
{
    return ((const uint64_t *)(record + 1))[1]; /* after the event's id */
}
