/* Cuts text into the words within which BPE merges, by GPT-2's rules. */
#ifndef ENGINE_WORDS_H
#define ENGINE_WORDS_H

#include "support.h"

/* Removes the first word of a text that is not empty. SmolLM makes each digit a word. */
struct text take_word(struct text *text, bool splits_digits);

#endif
