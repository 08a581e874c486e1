/* The file's blocks: any header and any columns, with the checksums put right. */
#include "core/format/file.h"
#include "fuzz.h"
#include "tool/model/trace.h"

void fuzz(struct text input)
{
    char *bytes = (char *)text_copy(input).bytes;
    struct block_header header;
    for (size_t at = sizeof(struct file_header); at + sizeof header <= input.size;) {
        memcpy(&header, bytes + at, sizeof header);
        size_t size = (size_t)header.stored_size[0] + header.stored_size[1] + header.stored_size[2];
        size = MIN(size, input.size - at - sizeof header);
        header.body_checksum = checksum(bytes + at + sizeof header, size);
        header.header_checksum = block_header_checksum(&header);
        memcpy(bytes + at, &header, sizeof header);
        at += sizeof header + size;
    }
    trace_read(trace_new(fuzz_file((struct text){bytes, input.size})));
}
