/* Tells of a server's requests through the public API, and computes nothing: four slots share each
 * pass, and each request arrives, has a prompt of its own, and gets from 4 to 12 tokens.
 *
 * usage: traffic REQUESTS */
#include <stdio.h>
#include <stdlib.h>

#include <sonde/sonde.h>

#include "core/random.h"

enum {
    SLOTS = 4,
    VOCABULARY = 32000,
    SHORTEST_PROMPT = 16,
    LONGEST_PROMPT = 80,
    FEWEST_TOKENS = 4,
    MOST_TOKENS = 12,
    WORD_SIZE = 8
};

struct slot {
    sonde_request *request; /* NULL while it is free */
    int32_t tokens[LONGEST_PROMPT];
    size_t count; /* for the next pass */
    uint64_t tokens_left;
};

static struct dice dice = {1};

static uint64_t between(uint64_t least, uint64_t most)
{
    return least + dice_below(&dice, most - least + 1);
}

static size_t write_word(char *out, int32_t token)
{
    return (size_t)snprintf(out, WORD_SIZE, " %x", (unsigned)token);
}

static void admit(struct slot *slot, sonde_model *model)
{
    char text[LONGEST_PROMPT * WORD_SIZE];
    size_t size = 0;
    slot->request = sonde_request_new(model);
    slot->count = between(SHORTEST_PROMPT, LONGEST_PROMPT);
    slot->tokens_left = between(FEWEST_TOKENS, MOST_TOKENS);
    for (size_t i = 0; i < slot->count; i++) {
        slot->tokens[i] = (int32_t)between(0, VOCABULARY - 1);
        size += write_word(text + size, slot->tokens[i]);
    }
    sonde_request_arrived(slot->request, between(0, 100000));
    sonde_tokenized(slot->request, text, size, slot->tokens, slot->count);
}

static void sample(struct slot *slot)
{
    char text[WORD_SIZE];
    slot->tokens[0] = (int32_t)between(0, VOCABULARY - 1);
    slot->count = 1;
    sonde_step_begin(slot->request, SONDE_STEP_SAMPLE, SONDE_NO_LAYER, NULL);
    sonde_step_end(slot->request, NULL);
    sonde_sampled(slot->request, slot->tokens[0], NULL);
    sonde_decoded(slot->request, slot->tokens[0], text, write_word(text, slot->tokens[0]));
    if (--slot->tokens_left > 0)
        return;
    sonde_request_end(slot->request, between(0, 1) ? SONDE_ENDED_STOP : SONDE_ENDED_LIMIT);
    sonde_request_free(slot->request);
    slot->request = NULL;
}

int main(int count, char **arguments)
{
    long left = count > 1 ? strtol(arguments[1], NULL, 10) : 0;
    sonde_model *model = sonde_model_new(
        &(sonde_model_info){sizeof(sonde_model_info), "traffic", .vocabulary = VOCABULARY});
    struct slot slots[SLOTS] = {0};
    while (model) {
        sonde_batch_part parts[SLOTS];
        size_t busy = 0;
        for (struct slot *slot = slots; slot < slots + SLOTS; slot++) {
            if (!slot->request && left-- > 0)
                admit(slot, model);
            if (slot->request)
                parts[busy++] = (sonde_batch_part){slot->request, slot->tokens, slot->count, -1};
        }
        if (busy == 0)
            break;
        sonde_batch_begin_parts(parts, busy);
        sonde_batch_end(0);
        for (struct slot *slot = slots; slot < slots + SLOTS; slot++) {
            if (slot->request)
                sample(slot);
        }
    }
    sonde_model_free(model);
    return model == NULL;
}
