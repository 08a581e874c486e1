/* The wire format of Protocol Buffers. */
#include "tool/base/protobuf.h"

#include "core/format/varint.h"
#include "tool/base/unicode.h"

enum wire_type {
    WIRE_VARINT,
    WIRE_FIXED64,
    WIRE_SIZED
};

static void put_varint(proto *out, uint64_t value)
{
    uint8_t bytes[VARINT_MAX_SIZE];
    append(out, (struct text){(char *)bytes, (size_t)(varint_put(bytes, value) - bytes)});
}

void proto_varint(proto *out, unsigned field, uint64_t value)
{
    put_varint(out, field << 3 | WIRE_VARINT);
    put_varint(out, value);
}

void proto_fixed64(proto *out, unsigned field, uint64_t value)
{
    put_varint(out, field << 3 | WIRE_FIXED64);
    append(out, (struct text){(const char *)&value, sizeof value});
}

void proto_double(proto *out, unsigned field, double value)
{
    put_varint(out, field << 3 | WIRE_FIXED64);
    append(out, (struct text){(const char *)&value, sizeof value});
}

void proto_bytes(proto *out, unsigned field, struct text bytes)
{
    size_t opening = proto_open(out, field);
    append(out, bytes);
    proto_close(out, opening);
}

void proto_text(proto *out, unsigned field, struct text text)
{
    size_t opening = proto_open(out, field);
    append_valid(out, text);
    proto_close(out, opening);
}

/* Most sizes take one byte. For the others, the contents move up. */
size_t proto_open(proto *out, unsigned field)
{
    put_varint(out, field << 3 | WIRE_SIZED);
    put_varint(out, 0);
    return out->count;
}

void proto_close(proto *out, size_t opening)
{
    size_t size = out->count - opening;
    size_t more = varint_size(size) - 1;
    if (more > 0) {
        append(out, (struct text){(char[VARINT_MAX_SIZE]){0}, more});
        memmove(out->items + opening + more, out->items + opening, size);
    }
    varint_put((uint8_t *)out->items + opening - 1, size);
}
