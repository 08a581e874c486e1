/* Each fuzzer defines `fuzz`, which runs as a job. Failing is fine; crashing, leaking and hanging
 * are not. libFuzzer drives it under `make fuzz`, and replay.c under `make test`.
 *
 * A fuzzer's "Parser:" lines name the files in src whose coverage scripts/fuzz.sh reports. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include "tool/base/vector.h"

void fuzz(struct text input);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t capacity);

/* For a custom mutator. Changed bytes are seldom JSON still, so half of the time this replaces a
 * whole value: with an odd one, or with another from the input. */
size_t fuzz_mutate_json(uint8_t *bytes, size_t size, size_t capacity, unsigned seed);

/* Runs `work` as a job of its own, so that the fuzzer goes on when it fails. */
void fuzz_part(void (*work)(void *context), void *context);

void fuzz_say_nothing(const char *message);

/* When the job ends. */
void fuzz_close_later(int file);

/* The path of a file with these bytes, which lasts as long as the job. */
const char *fuzz_file(struct text bytes);

/* Gives the trace to the view or the export that `choice` picks. */
void fuzz_reader(const char *path, uint8_t choice);

#endif
