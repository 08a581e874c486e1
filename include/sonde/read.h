/* Reads traces. This is a library of its own, libsonde-read. See docs/recording.md.
 *
 * Functions that return int give 0, or -1 with the cause in sonde_read_error(). A trace that is cut
 * or damaged is read as far as it goes, and is no error. Any threads may call them at once. */
#ifndef SONDE_READ_H
#define SONDE_READ_H

#include <stdio.h>

#include <sonde/event.h>

/* Zero it and set `size`. Each takes what the option of `sonde report` with that name does. */
typedef struct sonde_report_options {
    size_t size; /* sizeof(sonde_report_options) */
    const char *view;
    const char *format;
    const char *phase;
    const char *tokens;
    const char *layer;
    const char *steps;
    const char *top;
    const char *speedup;
    bool verbose;
    const char *model;
    const char *request;
    const char *process;
    const char *positions;
} sonde_report_options;

/* Calls `visit` for each event, until it returns false. An event that ends a span also has the
 * fields `ends` and `duration_ns`. */
SONDE_EXTERN int sonde_read_events(const char *path,
                                   bool (*visit)(const sonde_event *event, void *user_data),
                                   void *user_data);

/* Writes a report. `options` may be NULL, for the summary as text. */
SONDE_EXTERN int sonde_read_report(const char *path, const sonde_report_options *options,
                                   FILE *out);

/* Of this thread's last call that failed. */
SONDE_EXTERN const char *sonde_read_error(void);

#endif
