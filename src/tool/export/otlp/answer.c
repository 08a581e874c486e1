/* Reads the Protobuf messages that a back end answers with. */
#include "tool/export/otlp/answer.h"

#include "core/format/varint.h"

enum {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5
};

enum {
    RESPONSE_PARTIAL_SUCCESS = 1,
    PARTIAL_REJECTED = 1,
    PARTIAL_MESSAGE = 2,
    STATUS_MESSAGE = 2
};

struct field {
    uint64_t integer;
    struct text bytes;
};

/* Fields come in any order, among unknown ones. The last of a number counts. */
static struct field field_of(struct text message, uint64_t number, bool *is_readable)
{
    struct field found = {0, text_of("")};
    struct cursor cursor = cursor_over(message.bytes, message.size);
    while (cursor.at < cursor.end && !cursor.failed) {
        uint64_t key = cursor_varint(&cursor);
        uint64_t wire = key & 7;
        struct field field = {0, text_of("")};
        if (wire == WIRE_VARINT)
            field.integer = cursor_varint(&cursor);
        else if (wire == WIRE_BYTES)
            field.bytes = cursor_text(&cursor);
        else if (wire == WIRE_FIXED64 || wire == WIRE_FIXED32)
            cursor_bytes(&cursor, wire == WIRE_FIXED64 ? 8 : 4);
        else
            cursor.failed = true;
        found = key >> 3 == number ? field : found;
    }
    *is_readable &= !cursor.failed;
    return found;
}

struct answer answer_to_success(struct text body)
{
    struct answer answer = {true};
    struct text partial = field_of(body, RESPONSE_PARTIAL_SUCCESS, &answer.is_readable).bytes;
    answer.rejected = field_of(partial, PARTIAL_REJECTED, &answer.is_readable).integer;
    answer.message = field_of(partial, PARTIAL_MESSAGE, &answer.is_readable).bytes;
    return answer.is_readable ? answer : (struct answer){.message = text_of("")};
}

struct answer answer_to_failure(struct text body)
{
    struct answer answer = {true};
    answer.message = field_of(body, STATUS_MESSAGE, &answer.is_readable).bytes;
    return answer.is_readable ? answer : (struct answer){.message = text_of("")};
}
