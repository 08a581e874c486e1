/* The importer of Chrome's JSON, and what reads its traces.
 *
 * Parser: tool/trace/import */
#include "fuzz.h"

void fuzz(struct text input)
{
    fuzz_reader(fuzz_file(input), (uint8_t)input.size);
}
