/* Receives the rings of all the processes of a recording, and drains them. */
#ifndef TOOL_COLLECT_RINGS_H
#define TOOL_COLLECT_RINGS_H

#include "core/format/writer.h"
#include "core/ring/clock.h"
#include "core/ring/ring.h"
#include "core/ring/session.h"

struct rings;

struct rings_outcome {
    uint32_t processes;
    uint32_t marked;        /* those that recorded more than I/O */
    uint32_t still_running; /* of the marked */
    uint64_t own_read;
    uint64_t own_written;
    bool was_toggled;
    uint32_t refused;
    int refusal; /* the errno of the last */
};

/* Fills in the session's address and secret. Only this call can fail. */
struct rings *rings_listen(struct session *session, struct writer *writer,
                           const struct clock *clock);

/* Readable when rings_serve() has work. */
int rings_descriptor(const struct rings *rings);

/* Takes new rings and drains all. Returns how many milliseconds may pass until the next call. */
int rings_serve(struct rings *rings);

/* The recorder's process group has been continued, as after Ctrl-Z. It was stopped with the
 * program, and so has no sample of that. */
void rings_note_group_stop(struct rings *rings);

/* For a new part of the recording: tells again what its reader must know of each process. */
void rings_restate(struct rings *rings);

/* Pauses or resumes all processes, and those to come. Returns whether they are paused now. */
bool rings_toggle_pause(struct rings *rings);

/* Why a process of a flight recording wants a snapshot, if one does. */
enum trigger rings_trigger(const struct rings *rings);

/* Adds what the flight recorders hold now to a trace. With NULL, only lets waiting threads go on.
 */
void rings_snapshot(struct rings *rings, struct writer *writer);

struct rings_outcome rings_finish(struct rings *rings);

#endif
