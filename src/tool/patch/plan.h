/* Decides which functions of a program or library must be patched, and whether they can be. */
#ifndef TOOL_PATCH_PLAN_H
#define TOOL_PATCH_PLAN_H

#include "core/patch/protocol.h"
#include "tool/base/map.h"

struct patches {
    VECTOR(struct patch) patches;
    VECTOR(struct private_function) functions;

    /* What it holds that the probe will see, through the loader or through the patches. */
    bool has_ggml;
    bool has_llama;
    bool has_whisper;
    bool is_ollama; /* which is followed through its graphs, and so left as it is */
    bool is_pruned; /* it holds llama.cpp, less functions that the probe needs */

    /* If it holds a ggml that cannot be hooked. There are no patches then. */
    const char *code;
    const char *message;
    const char *hint;
};

/* The names of the functions that the ggml probe hooks. */
struct map hooked_functions(void);

/* Nothing is planned for a file that the loader can interpose, or that is no ELF file. */
struct patches plan_patches(int file, const char *path, const struct map *hooked,
                            struct patch_request request);

#endif
