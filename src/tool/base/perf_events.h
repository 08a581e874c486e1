/* The kernel's perf events, as far as they sample call stacks by a software clock. */
#ifndef TOOL_BASE_PERF_EVENTS_H
#define TOOL_BASE_PERF_EVENTS_H

#include <linux/perf_event.h>
#include <sys/types.h>
#include <time.h>

#include "tool/base/vector.h"

enum {
    /* 499 samples a second: a prime, which keeps in step with no timer of the program's. */
    SAMPLE_PERIOD_NS = 1000000000 / 499,
    /* Of a stack, from its innermost frame outwards. perf's 8 kB cut llama-server's stacks short.
     */
    SAMPLED_STACK_SIZE = 32000,
    /* A sample's registers are indexed as DWARF numbers them. */
#ifdef __x86_64__
    FRAME_POINTER = 6,
    STACK_POINTER = 7,
    REGISTER_COUNT = 17,
#else
    FRAME_POINTER = 29,
    STACK_POINTER = 31,
    REGISTER_COUNT = 33,
#endif
    PROGRAM_COUNTER = REGISTER_COUNT - 1
};

/* An event, and the ring that the kernel writes its records to. A zeroed one is closed. */
struct perf_event {
    int descriptor;
    struct perf_event_mmap_page *page;
    size_t size; /* of the ring: a power of 2 */
};

struct sampled_stack {
    uint64_t time;
    bool has_registers; /* not in a 32-bit program */
    uint64_t registers[REGISTER_COUNT];
    struct text stack; /* from the stack pointer on */
};

/* 0 if threads can be sampled, and else an errno. Sets whether time in the kernel can be too. */
int perf_sampling_error(bool *has_kernel);

/* For such an errno: a sentence with the cause, and one with the setting that allows sampling. */
struct perf_refusal {
    const char *cause;
    const char *remedy;
};
struct perf_refusal perf_explain(int error);

/* These two return 0 or an errno, which is ENOMEM when no more memory may be locked. */

/* Samples one thread, and none that it starts. It is readable when its ring is half full. */
int perf_sample_thread(struct perf_event *event, pid_t tid, clockid_t clock, bool has_kernel,
                       size_t size);

/* Tells of the forks, exits, execs and mappings of code on one CPU, in each child of the caller
 * from its exec on, and in all that those start. Each record ends with its time. */
int perf_follow_children(struct perf_event *event, int cpu, clockid_t clock, size_t size);

void perf_switch(const struct perf_event *event, bool is_on);
void perf_close(struct perf_event *event);

/* The oldest record, or NULL. One that wraps around the ring's end is copied to `scratch`. */
const struct perf_event_header *perf_peek(const struct perf_event *event, string_builder *scratch);
void perf_consume(const struct perf_event *event, const struct perf_event_header *record);

/* Of a PERF_RECORD_SAMPLE. The result points into it. */
struct sampled_stack perf_sampled_stack(const struct perf_event_header *record);

/* All samples that have found no room. 0 before Linux 6.0, which tells of them only in a
 * PERF_RECORD_LOST, and so only if another sample follows. */
uint64_t perf_lost_total(const struct perf_event *event);

/* Of a PERF_RECORD_LOST. */
uint64_t perf_lost_count(const struct perf_event_header *record);

#endif
