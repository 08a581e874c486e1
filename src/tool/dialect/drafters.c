/* The llama.cpp probe names its stages of drafting after the kinds of --spec-type. */
#include "tool/dialect/drafters.h"

#include "tool/base/vector.h"
#include "tool/dialect/remedies.h"

static const struct {
    const char *stage;
    const char *flags; /* each {} is the length */
} known[DRAFTER_LIMIT] = {
    [DRAFTER_MODEL] = {NULL, "--spec-draft-n-max {}"},
    /* It drafts nothing if m is below n. */
    [DRAFTER_NGRAM_SIMPLE] = {"ngram-simple", "--spec-ngram-simple-size-m {} (and a "
                                              "--spec-ngram-simple-size-n of at most that)"},
    [DRAFTER_NGRAM_MAP] = {"ngram-map",
                           "--spec-ngram-map-k-size-m {} or --spec-ngram-map-k4v-size-m {}"},
    [DRAFTER_NGRAM_MOD] = {"ngram-mod", "--spec-ngram-mod-n-max {} --spec-ngram-mod-n-min {}"},
    [DRAFTER_NGRAM_CACHE] = {"ngram-cache", NULL},
    [DRAFTER_LOOKUP] = {"lookup", "--spec-draft-n-max {}"},
};

unsigned drafters_named(struct text stage)
{
    for (enum drafter drafter = 0; drafter < DRAFTER_LIMIT; drafter++) {
        if (known[drafter].stage && text_equal(stage, text_of(known[drafter].stage)))
            return 1U << drafter;
    }
    return 0;
}

const char *drafters_flags(struct text runtime, unsigned drafters, uint64_t length)
{
    string_builder flags = {0};
    for (enum drafter drafter = 0; is_llama_cpp(runtime) && drafter < DRAFTER_LIMIT; drafter++) {
        if (drafters >> drafter & 1 && known[drafter].flags)
            append_format(&flags, "%s %s", flags.count ? " and" : "with",
                          with_number(known[drafter].flags, length));
    }
    return flags.items;
}

const char *drafters_off(struct text runtime, unsigned drafters)
{
    return !is_llama_cpp(runtime)           ? ""
           : drafters >> DRAFTER_LOOKUP & 1 ? ", as llama-completion does"
           : drafters >> DRAFTER_MODEL & 1  ? ": leave out -md and --spec-type"
                                            : ": leave out --spec-type";
}
