/* Names of ops, flags, tensors and copies. */
#include "tool/dialect/placement.h"

#include <ctype.h>

#include "tool/base/vector.h"

/* Of the words between separators, how many are in a list that ends with NULL. */
static unsigned count_words(struct text text, const char *separators, const char *const *words)
{
    unsigned count = 0;
    for (size_t start = 0, end = 0; start < text.size; start = ++end) {
        while (end < text.size && !strchr(separators, text.bytes[end]))
            end++;
        for (const char *const *word = words; *word; word++)
            count += text_equal((struct text){text.bytes + start, end - start}, text_of(*word));
    }
    return count;
}

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

unsigned op_role_count(struct text op, enum op_role role)
{
    static const char *const ops[OP_ROLES][3] = {
        [OP_PRODUCT] = {"MUL_MAT"},          [OP_EXPERTS] = {"MUL_MAT_ID"},
        [OP_ATTENTION] = {"FLASH_ATTN_EXT"}, [OP_CACHE_WRITE] = {"SET_ROWS", "CPY"},
        [OP_LOOKUP] = {"GET_ROWS"},
    };
    return count_words(op, "+", ops[role]);
}

bool weight_heads_layer(struct text role)
{
    return text_equal(role, text_of("attn_norm"));
}

bool command_places_weights(struct text command)
{
    return count_words(command, " =",
                       WORDS("-ot", "--override-tensor", "-cmoe", "--cpu-moe", "-ncmoe",
                             "--n-cpu-moe")) > 0;
}

bool command_places_cache(struct text command)
{
    return count_words(command, " =", WORDS("-nkvo", "--no-kv-offload")) > 0;
}

char *tensor_in_any_layer(struct text name)
{
    static const char *const before_numbers[] = {"-", "blk.", "_l", "leaf_", "node_"};
    const char *first = memchr(name.bytes, '#', name.size);
    const char *last = memrchr(name.bytes, '#', name.size);
    if (first != last)
        name = (struct text){first + 1, (size_t)(last - first - 1)};
    char *out = allocate(name.size + 1, 1);
    for (size_t at = 0, size = 0; at < name.size;) {
        bool is_number = false;
        for (size_t i = 0; isdigit((unsigned char)name.bytes[at]) && i < COUNT_OF(before_numbers);
             i++)
            is_number |= ends_with((struct text){name.bytes, at}, before_numbers[i]);
        out[size++] = name.bytes[at++];
        if (is_number)
            out[size - 1] = '*';
        while (is_number && at < name.size && isdigit((unsigned char)name.bytes[at]))
            at++;
    }
    return out;
}

bool copy_is_between_peers(struct text name)
{
    return text_equal(name, text_of("between devices"));
}

bool copy_moves_nothing(struct text name)
{
    return count_words(name, "", WORDS("fill", "vkCmdFillBuffer", "host to host", "map", "unmap")) >
           0;
}
