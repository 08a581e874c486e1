/* Offers Sonde's probes to the GPU runtimes, each through the way in that it has for tools. */
#ifndef TOOL_DIALECT_GPU_RUNTIMES_H
#define TOOL_DIALECT_GPU_RUNTIMES_H

#include "core/format/events.h"
#include "tool/base/environment.h"

typedef VECTOR(struct gpu_probe_event) gpu_offers;

/* Changes the environment, and returns how that went for each runtime. */
gpu_offers gpu_offer_probes(environment *variables);

/* By the name of an `enqueue` event that may have any number of executions. */
bool gpu_call_launches_graph(const char *name);
bool gpu_call_waits(const char *name);

#endif
