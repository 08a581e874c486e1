/* The index of a model's file, which the verifier reads. The probe uses ggml's own reader.
 *
 * Parser: tool/verify/weight_files.c */
#include "fuzz.h"
#include "tool/verify/weight_files.h"

void fuzz(struct text input)
{
    struct weight_files files = weight_files_open(fuzz_file(input), UINT64_MAX);
    struct tensor weight = {"output_norm.weight",   .shape = {8, 1, 1, 1}, .strides = {4},
                            .flags = TENSOR_WEIGHT, .block_length = 1,     .block_size = 4};
    float values[8];
    weight_files_read(&files, &weight, 0, sizeof values, values);
}
