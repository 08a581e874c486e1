/* Runs a fuzzer on each file that is named, in place of libFuzzer. */
#include "fuzz.h"
#include "tool/base/files.h"

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t capacity)
{
    return size;
}

static void replay(void *path)
{
    struct text bytes = file_read(path, 1 << 20);
    LLVMFuzzerTestOneInput((const uint8_t *)bytes.bytes, bytes.size);
}

int main(int argc, char **argv)
{
    bool has_read_all = argc > 1;
    for (int i = 1; i < argc; i++)
        has_read_all &= job_run(replay, argv[i], &(struct failure){0});
    return !has_read_all;
}
