/* Text to tokens. */
#ifndef TARGET_PROBES_LLAMA_TOKENIZE_H
#define TARGET_PROBES_LLAMA_TOKENIZE_H

#include <stdbool.h>

/* False in a benchmark, which makes its tokens up. */
bool tokenize_was_called(void);

#endif
