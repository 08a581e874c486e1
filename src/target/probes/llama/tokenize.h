/* Text to tokens. */
#ifndef TARGET_PROBES_LLAMA_TOKENIZE_H
#define TARGET_PROBES_LLAMA_TOKENIZE_H

#include "core/common.h"

/* False in a benchmark, which makes its tokens up. */
bool tokenize_was_called(void);

/* How many texts have been tokenized. */
uint64_t tokenize_count(void);

/* Whether one after the first `skipped`, and not long ago, had so many tokens and this last one. */
bool tokenize_made(uint64_t skipped, int64_t count, int32_t last);

/* For a text that is put together from pieces: while this thread makes those, and afterwards. */
void tokenize_ignore(bool ignores);
void tokenize_note(size_t count, int32_t last);

#endif
