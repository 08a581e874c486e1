/* What a reading learns of a recording that is made with --keep.
 *
 * Such a recording is a row of parts. An old part is reduced to what observers were told while it
 * was read: accounts of requests, sums and findings. The last part that has been reduced is still
 * read, but told to nobody, so that the requests that reach into the next one are known whole. */
#ifndef TOOL_MODEL_HISTORY_H
#define TOOL_MODEL_HISTORY_H

#include "tool/model/identity.h"

/* All that reduced parts found of one code, by the latest. */
struct earlier_finding {
    struct notice_event notice;
    uint64_t parts;
    uint64_t time; /* of the latest one's end */
};

struct history {
    const char *folder;  /* NULL unless the whole recording is read */
    uint64_t first_part; /* 0 for any other trace */
    bool is_excerpt;
    uint64_t runs;        /* of `sonde record` */
    uint64_t killed_runs; /* but for the last */
    int64_t last_signal;
    uint64_t lost_parts;
    uint64_t reduced_requests;
    uint64_t forgotten_requests; /* those before the oldest account */
    uint64_t events_from;        /* the time up to which events have been reduced */
    uint64_t next_request;       /* the number that the next would get */
    uint64_t requests_before;    /* all that have ever been reduced */
    uint64_t part_end;           /* these two are of the selection's part */
    uint64_t part_events;
    VECTOR(struct earlier_finding) findings;
    VECTOR(uint64_t) slow_requests; /* whose events are kept in a file each */

    /* What is added to the times and the process numbers of the run that is being read. */
    uint64_t time_base;
    uint64_t process_base;
};

/* Room for what an `account` event points to. */
struct account_space {
    int64_t numbers[EVENT_MAX_LIST];
};

struct trace;

/* For an observer. The event's `model` is the trace's id. */
struct account_event account_event_of(const struct trace *trace, const struct request *request,
                                      struct account_space *space);

#endif
