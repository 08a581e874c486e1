/* The profile that ONNX Runtime writes of one run. Its names come from the model's file.
 *
 * Parser: target/probes/onnx/profile.c */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "fuzz.h"
#include "target/probes/onnx/profile.h"

static void require_within(const struct profile *profile, size_t size, struct text text)
{
    if (text.size > 0 &&
        (text.bytes < profile->text || text.bytes + text.size > profile->text + size))
        abort();
}

/* The rules for an op's cost divide by these. */
static void require_sizes(const struct operands *operands)
{
    for (size_t i = 0; i < operands->count; i++) {
        const struct operand *operand = &operands->items[i];
        for (size_t axis = 0; axis < operand->rank; axis++) {
            if (operand->sizes[axis] < 0 || operand->elements < 0)
                abort();
        }
    }
}

void fuzz(struct text input)
{
    int file = open(fuzz_file(input), O_RDONLY);
    struct profile profile;
    size_t count = profile_read(&profile, file) ? profile.count : 0;
    for (size_t i = 0; i < count; i++) {
        struct node_facts facts;
        node_facts_read(&facts, &profile.nodes[i]);
        require_within(&profile, input.size, profile.nodes[i].name);
        require_within(&profile, input.size, facts.op);
        require_within(&profile, input.size, facts.provider);
        require_sizes(&facts.inputs);
        require_sizes(&facts.outputs);
    }
    profile_free(&profile);
    close(file);
}
