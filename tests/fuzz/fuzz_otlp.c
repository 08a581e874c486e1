/* What an OTLP back end answers.
 *
 * Parser: tool/export/otlp/answer.c */
#include "fuzz.h"
#include "tool/export/otlp/answer.h"

void fuzz(struct text input)
{
    text_copy(answer_to_success(input).message);
    text_copy(answer_to_failure(input).message);
}
