/* Flags have the names that llama.cpp gives them. */
#include "options.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: engine -m FILE [OPTION]...\n"
    "  -m FILE       an f32 or f16 Llama, as GGUF\n"
    "  -p TEXT       the prompt (Once upon a time)\n"
    "  -n N          the most tokens to generate (64)\n"
    "  --temp T      the temperature; 0 takes the likeliest token (0.8)\n"
    "  --top-k N     draw from the N likeliest; 0 for all (40)\n"
    "  --seed N      for the draws (0)\n"
    "  --ignore-eos  never end the text early\n"
    "  --trace FILE  record to FILE, and print the steps on standard error\n";

static const char *text_for(const char *flag, const char *value)
{
    if (!value)
        fail("%s needs a value; see --help", flag);
    return value;
}

static double number_for(const char *flag, const char *value)
{
    char *end;
    double number = strtod(text_for(flag, value), &end);
    if (end == value || *end || !(number >= 0 && number <= UINT32_MAX))
        fail("%s needs a number from 0 to %u, not \"%s\"", flag, UINT32_MAX, value);
    return number;
}

static size_t count_for(const char *flag, const char *value)
{
    double number = number_for(flag, value);
    if (number != floor(number))
        fail("%s needs a whole number, not \"%s\"", flag, value);
    return (size_t)number;
}

static void set(struct options *options, const char *flag, const char *value)
{
    if (strcmp(flag, "-m") == 0)
        options->model = text_for(flag, value);
    else if (strcmp(flag, "-p") == 0)
        options->prompt = text_for(flag, value);
    else if (strcmp(flag, "-n") == 0)
        options->tokens = count_for(flag, value);
    else if (strcmp(flag, "--temp") == 0)
        options->sampler.temperature = number_for(flag, value);
    else if (strcmp(flag, "--top-k") == 0)
        options->sampler.top_k = count_for(flag, value);
    else if (strcmp(flag, "--seed") == 0)
        options->sampler.random = count_for(flag, value);
    else if (strcmp(flag, "--trace") == 0)
        options->trace = text_for(flag, value);
    else
        fail("there is no option %s; see --help", flag);
}

struct options options_parse(int count, char **words)
{
    struct options options = {
        .prompt = "Once upon a time",
        .tokens = 64,
        .sampler = {.temperature = 0.8, .top_k = 40},
    };
    for (int i = 1; i < count; i++) {
        const char *flag = words[i];
        if (strcmp(flag, "-h") == 0 || strcmp(flag, "--help") == 0) {
            fputs(usage, stdout);
            exit(0);
        }
        if (strcmp(flag, "--ignore-eos") == 0)
            options.sampler.ignores_eos = true;
        else
            set(&options, flag, words[++i]); /* NULL follows the last word */
    }
    if (!options.model)
        fail("name a model with -m FILE; see --help");
    return options;
}
