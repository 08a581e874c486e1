/* The tables that `bench` and the suites have in common. Each comes twice: with numbers for
 * programs, and with each metric in its own unit for people. */
#ifndef TOOL_DRIVER_TABLES_H
#define TOOL_DRIVER_TABLES_H

#include "tool/driver/metrics.h"
#include "tool/result/result.h"
#include "tool/stats/ratio.h"

#define DEFAULT_MARGIN 0.02

/* `subject` is a command or a workload. */
struct measured {
    const char *subject;
    const char *metric;
    struct summary summary;
};

typedef VECTOR(struct measured) measurements;

struct compared {
    const char *subject;
    const char *metric;
    double a; /* the medians */
    double b;
    struct ratio ratio;
    enum direction direction; /* it gets a verdict unless this is unknown */
};

typedef VECTOR(struct compared) comparisons;

/* `subject` is the key of the first column. */
void add_measurements(struct result *result, const char *subject, const measurements *list,
                      bool is_shown);

/* Judges them, and adds the findings `regression` and `inconclusive`. */
void add_comparisons(struct result *result, const char *subject, comparisons *list, double margin);

/* The facts `verdict`, `ratio` and so on. All are null for NULL. */
void add_verdict_facts(struct result *result, const struct compared *compared, double margin);

/* NULL if it was not judged. */
const char *verdict_of(const struct compared *compared);

/* The same for people, to whom memory is not "faster". */
const char *verdict_in_words(const struct compared *compared);

/* "+3.1% [+2.0%, +4.2%]" */
const char *show_ratio(double estimate, double low, double high);

/* Whether there are values, and each has a logarithm. */
bool sample_is_positive(const sample *values);

#endif
