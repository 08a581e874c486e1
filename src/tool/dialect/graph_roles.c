/* The names are those that stable-diffusion.cpp logs. docs/graphs.md states the rules. */
#include "tool/dialect/graph_roles.h"

#include <fnmatch.h>

#include "core/common.h"

/* The first that matches holds. */
static const struct rule {
    const char *names;
    const char *op; /* that the graph must have */
    const char *role;
} rules[] = {
    {"control_net", "", "ControlNet"},
    {"clip_vision", "", "image encoder"},
    {"@(clip|t5|qwen2.5vl|qwen3|mistral*|ministral*)", " GET_ROWS ", "text encoder"},
    {"@(vae|wan_vae|taesd|taehv)", " UPSCALE ", "VAE decoding"},
    {"@(vae|taesd)", "", "VAE encoding"},
    {"esrgan", "", "upscaler"},
    {"*", " TIMESTEP_EMBEDDING ", "denoiser"},
};

const char *graph_role(const char *name, const char *ops)
{
    for (const struct rule *rule = rules; rule < rules + COUNT_OF(rules); rule++) {
        if (fnmatch(rule->names, name, FNM_EXTMATCH) == 0 && strstr(ops, rule->op))
            return rule->role;
    }
    return NULL;
}
