/* The trace reader, past the checksums, and all that observes it.
 *
 * The first byte picks the reader. The rest are records of a kind, an id, a time and a size, a byte
 * each, and then that payload. The writer makes sound blocks of them.
 *
 * Parser: core/format/payload.c tool/model/reader.c tool/model/definitions.c */
#include "core/format/varint.h"
#include "core/format/writer.h"
#include "fuzz.h"

static int keep_bytes(void *bytes, const void *more, size_t size)
{
    append(bytes, (struct text){more, size});
    return 0;
}

static uint64_t one_microsecond(void *unused)
{
    return 1000ULL << 32;
}

void fuzz(struct text input)
{
    string_builder bytes = {0};
    struct writer *writer =
        writer_new((struct writer_output){keep_bytes, NULL, one_microsecond, &bytes});
    writer_select(writer, &(struct origin){1, 1, 1}, 0);
    struct cursor cursor = cursor_over(input.bytes, input.size);
    uint8_t choice = (uint8_t)cursor_bytes(&cursor, 1).bytes[0];
    for (const uint8_t *head = NULL;
         head = (const uint8_t *)cursor_bytes(&cursor, 4).bytes, !cursor.failed;) {
        uint64_t delta = head[2] < 192 ? head[2] : 1ULL << (head[2] - 192);
        writer_add(writer, tag_of(tag_kind(head[0]), head[1]), delta,
                   cursor_bytes(&cursor, head[3]));
    }
    writer_finish(writer);
    writer_free(writer);
    fuzz_reader(fuzz_file(built(&bytes)), choice);
}
