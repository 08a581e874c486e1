/* A passage, in lines that fit the terminal. */
#ifndef TOOL_RENDER_TEXT_PASSAGE_H
#define TOOL_RENDER_TEXT_PASSAGE_H

#include "tool/render/terminal.h"
#include "tool/result/result.h"

void text_passage(const struct terminal *terminal, const struct passage *passage);

#endif
