/* What every analysis returns: facts, tables and findings. Renderers know nothing else. */
#ifndef TOOL_RESULT_RESULT_H
#define TOOL_RESULT_RESULT_H

#include "tool/base/vector.h"

enum value_type {
    VALUE_NULL,
    VALUE_BOOL,
    VALUE_INT,
    VALUE_UINT,
    VALUE_REAL,
    VALUE_TEXT
};

/* A zeroed value is null: not measured. */
struct value {
    enum value_type type;
    union {
        int64_t i;
        uint64_t u;
        double real;
        struct text text;
    };
};

#define NO_VALUE ((struct value){.type = VALUE_NULL})

struct value bool_value(bool value);
struct value int_value(int64_t value);
struct value uint_value(uint64_t value);
struct value real_value(double value);
struct value text_value(struct text text);     /* not copied */
struct value string_value(const char *string); /* null for NULL */

/* Null where the argument says "unknown": a negative count, an empty text, nothing to divide by,
 * NaN. */
struct value count_value(int64_t count);
struct value label_value(struct text text);
struct value ratio_value(double numerator, double denominator);
struct value finite_value(double value);

static inline struct value value_if(bool known, struct value value)
{
    return known ? value : NO_VALUE;
}

/* A number as a double, and anything else as 0. */
double value_number(struct value value);

/* How a column is shown to people. Programs get the plain value. */
enum unit {
    UNIT_PLAIN,
    UNIT_LABEL,  /* blank when null */
    UNIT_QUOTED, /* text in which spaces matter */
    UNIT_PATH,   /* text that loses its start, not its end, where it is too wide */
    UNIT_COUNT,
    UNIT_TALLY, /* a count whose column is left out when all are 0 */
    UNIT_NS,
    UNIT_NS_PART, /* a time whose column is left out when all are 0 */
    UNIT_NS_BAR,
    UNIT_BYTES,
    UNIT_SHARE, /* 0 to 1 */
    UNIT_BAR,   /* a share, with a bar */
    UNIT_GAUGE, /* the same, but the bar is full at 1, not at the largest */
    UNIT_BYTE_RATE,
    UNIT_FLOP_RATE,
};

struct table_column {
    const char *key;   /* NULL ends the list */
    const char *title; /* NULL for a column that only programs get */
    enum unit unit;
    bool is_extra; /* left out of a terminal that is too narrow */
    bool is_vital; /* left out of it last */
};

struct table {
    const char *key;   /* NULL for a table that only people get */
    const char *title; /* NULL for a table that only programs get */
    const struct table_column *columns;
    size_t width;
    size_t rows_shown; /* to people; 0 for all */
    bool is_figure;    /* only the HTML page gets it, to draw */
    VECTOR(struct value) cells;
};

struct fact {
    const char *key;
    struct value value;
};

enum severity {
    SEVERITY_ERROR,
    SEVERITY_WARNING,
    SEVERITY_NOTE
};

struct finding {
    const char *code;
    enum severity severity;
    const char *message;
    const char *hint;
    VECTOR(struct fact) evidence;
};

/* One line of a passage, which only people get. It ends in a verdict. */
struct remark {
    unsigned indent; /* in levels */
    const char *subject;
    struct value ns;
    const char *body; /* each of these may be NULL */
    const char *verdict;
    const char *hint;
    bool is_fault;
    enum severity severity;
};

struct passage {
    const char *title;
    VECTOR(struct remark) remarks;
};

/* One view's part of a whole report. Only the HTML page shows these. */
struct section {
    const char *name;
    const char *title;
    const struct result *result; /* NULL if there is nothing to show, */
    const char *remedy;          /* and what would change that */
};

struct result {
    VECTOR(const char *) headlines; /* the main facts, in words */
    VECTOR(struct fact) facts;
    VECTOR(struct passage) passages;
    VECTOR(struct table *) tables; /* the first is the main one */
    VECTOR(struct finding) findings;
    VECTOR(struct section) sections;
    bool facts_are_main; /* rather than the first table */
    const char *closing; /* the last word, or NULL */
    const char *command; /* that follows it, to be pasted: one printable line, or NULL */
    const char *next;    /* a command to try, or NULL */
};

void result_fact(struct result *result, const char *key, struct value value);

/* Null if there is no such fact. */
struct value result_get(const struct result *result, const char *key);

/* Joins the parts that are not NULL with dots. Adds nothing if all are. */
void result_headline_of(struct result *result, const char *const *parts, size_t count);
#define result_headline(result, ...)                          \
    result_headline_of(result, (const char *[]){__VA_ARGS__}, \
                       COUNT_OF(((const char *[]){__VA_ARGS__})))

struct table *result_table(struct result *result, const char *key, const char *title,
                           const struct table_column *columns);

struct table *result_figure(struct result *result, const char *key,
                            const struct table_column *columns);

/* NULL if there is none. */
const struct table *result_table_named(const struct result *result, const char *key);

void result_make_main(struct result *result, struct table *table);

/* Cells past those given are null. */
void table_add_cells(struct table *table, const struct value *cells, size_t count);
#define table_add(table, ...)                             \
    do {                                                  \
        const struct value cells_[] = {__VA_ARGS__};      \
        table_add_cells(table, cells_, COUNT_OF(cells_)); \
    } while (0)

static inline size_t table_rows(const struct table *table)
{
    return table->cells.count / table->width;
}

static inline struct value *table_row(const struct table *table, size_t row)
{
    return &table->cells.items[row * table->width];
}

/* Null if there is no such column. */
struct value table_cell(const struct table *table, size_t row, const char *key);

/* Largest first. Equal rows keep their order. */
void table_sort(struct table *table, const char *key);

/* The result is valid until the next finding is added. */
struct finding *result_finding(struct result *result, enum severity severity, const char *code,
                               const char *message, const char *hint);

static inline void finding_fact(struct finding *finding, const char *key, struct value value)
{
    *vector_push(&finding->evidence) = (struct fact){key, value};
}

/* Moves the first finding with this code, if there is one, before the others. */
void result_put_first(struct result *result, const char *code);

/* The gravest first. */
void result_sort_findings(struct result *result);

bool result_finds(const struct result *result, const char *code);
bool result_has(const struct result *result, enum severity severity);
const char *severity_name(enum severity severity);

#endif
