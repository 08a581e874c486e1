/* Each fuzzer defines `fuzz`, which runs as a job. Failing is fine; crashing, leaking and hanging
 * are not. libFuzzer drives it under `make fuzz`, and replay.c under `make test`. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include "tool/base/vector.h"

void fuzz(struct text input);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* The path of a file with these bytes, which lasts as long as the job. */
const char *fuzz_file(struct text bytes);

/* Gives the trace to the view or the export that `choice` picks. */
void fuzz_reader(const char *path, uint8_t choice);

#endif
