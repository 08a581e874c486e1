#include "tool/collect/environment.h"
#include "tool/collect/machine.h"

static inline void heap_preload(environment *variables)
{
    environment_preload(variables, probe_path("heap"));
}
