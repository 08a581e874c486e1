/* Strict JSON scalars. */
#ifndef TOOL_BASE_JSON_H
#define TOOL_BASE_JSON_H

#include <stdio.h>

#include "core/common.h"

/* Bytes that are not UTF-8 become U+FFFD. No control character is left unescaped. */
void json_write_text(FILE *out, struct text text);

/* The shortest digits that read back exactly; null for NaN and the infinities. */
void json_write_real(FILE *out, double value);
void json_write_float(FILE *out, float value);

void json_write_ints(FILE *out, const int64_t *items, size_t count);

#endif
