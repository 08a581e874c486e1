/* The log of `ollama serve`.
 *
 * Parser: tool/dialect/ollama_log.c */
#include "fuzz.h"
#include "tool/dialect/ollama_log.h"

void fuzz(struct text input)
{
    struct ollama_log *log = NEW(struct ollama_log);
    struct log_entry entry;
    char *rest = (char *)text_copy(input).bytes;
    for (uint64_t now_ns = 1; rest; now_ns += 1000000000) {
        /* A copy of its own, so that a read past the line's end is caught. */
        const char *line = format("%s", strsep(&rest, "\n"));
        if (ollama_log_read(log, line, now_ns, &entry) && entry.kind == EVENT_LOGGED_LOAD)
            format("%s %s", entry.path, entry.settings);
    }
}
