/* A process's rank among those that serve a model together. */
#include <stdlib.h>
#include <unistd.h>

#include "core/quantity.h"
#include "target/recorder/engine/engine.h"

/* A forked child has its parent's, which is not its own. */
static _Atomic pid_t ranked_pid;
static atomic_int rank;

void sonde_set_rank(int given)
{
    rank = MAX(given, UNKNOWN);
    ranked_pid = getpid();
    recorder_define(EVENT_RANK, &(struct rank_event){(uint64_t)ranked_pid, rank});
}

void rank_from_environment(void)
{
    static const char *const variables[] = {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK",
                                            "SLURM_PROCID"};
    if (ranked_pid == getpid())
        return;
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *at = getenv(variables[i]);
        int64_t number = at ? take_number(&at) : UNKNOWN;
        if (number >= 0 && number <= INT32_MAX && !*at) {
            sonde_set_rank((int)number);
            return;
        }
    }
}

int64_t rank_of_process(void)
{
    return ranked_pid == getpid() ? rank : UNKNOWN;
}
