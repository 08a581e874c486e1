/* A table in columns that fit the terminal. */
#ifndef TOOL_RENDER_TEXT_TABLE_H
#define TOOL_RENDER_TEXT_TABLE_H

#include "tool/render/terminal.h"
#include "tool/result/result.h"

void text_table(const struct terminal *terminal, const struct table *table);

#endif
