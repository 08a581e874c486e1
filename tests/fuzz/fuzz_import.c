/* The importer of Chrome's JSON, and what reads its traces.
 *
 * Parser: tool/trace/import */
#include "fuzz.h"

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed)
{
    return fuzz_mutate_json(bytes, size, capacity, seed);
}

void fuzz(struct text input)
{
    fuzz_reader(fuzz_file(input), (uint8_t)input.size);
}
