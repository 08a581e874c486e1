/* What a request's drafts came to, and what they cost. drafts.c keeps this up. */
#ifndef TOOL_MODEL_DRAFT_ACCOUNT_H
#define TOOL_MODEL_DRAFT_ACCOUNT_H

#include "core/common.h"

/* llama.cpp's longest drafts, by default. */
enum {
    DRAFT_POSITIONS = 64
};

/* Decode passes of a request, beside what decoding without drafts would have taken. */
struct draft_costs {
    uint64_t passes;
    uint64_t tokens;   /* that came of them */
    uint64_t spent_ns; /* in those passes, and in drafting for them */
    uint64_t plain_ns; /* for as many plain passes as there are tokens */
    uint64_t most_ns; /* the same, if a plain pass took as long as the one that a token came from */
    uint64_t base_ns; /* for as many as there are passes */
    uint64_t fixed_ns;   /* of the drafting, which even a pass without a draft has */
    uint64_t references; /* the passes whose time was taken for a plain one's */
};

struct draft_account {
    uint64_t drafted;
    uint64_t accepted;
    /* By position in the draft. The last stands for all later ones too. */
    uint32_t drafted_at[DRAFT_POSITIONS];
    uint32_t accepted_at[DRAFT_POSITIONS];
    unsigned drafters; /* a bit for each enum drafter that worked for it */

    /* Requests that were served together each have their share. */
    uint64_t draft_ns;
    uint64_t verify_ns;

    struct draft_costs measured; /* against its own passes without a draft */
    /* Where it had none: against those with its shortest drafts, which take no less. */
    struct draft_costs bounded;
    uint64_t longest_round; /* of one pass in these, with its drafting */
};

static inline void draft_costs_add(struct draft_costs *sum, const struct draft_costs *more)
{
    sum->passes += more->passes;
    sum->tokens += more->tokens;
    sum->spent_ns += more->spent_ns;
    sum->plain_ns += more->plain_ns;
    sum->most_ns += more->most_ns;
    sum->base_ns += more->base_ns;
    sum->fixed_ns += more->fixed_ns;
    sum->references += more->references;
}

#endif
