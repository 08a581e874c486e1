/* Writes Protocol Buffers. A message's fields are put between proto_open() and proto_close(). */
#ifndef TOOL_BASE_PROTOBUF_H
#define TOOL_BASE_PROTOBUF_H

#include "tool/base/vector.h"

typedef string_builder proto;

void proto_varint(proto *out, unsigned field, uint64_t value);
void proto_fixed64(proto *out, unsigned field, uint64_t value);
void proto_double(proto *out, unsigned field, double value);
void proto_bytes(proto *out, unsigned field, struct text bytes);

/* Bytes that are not UTF-8 become U+FFFD, since parsers refuse them. */
void proto_text(proto *out, unsigned field, struct text text);

/* The first returns what the second takes. */
size_t proto_open(proto *out, unsigned field);
void proto_close(proto *out, size_t opening);

#endif
