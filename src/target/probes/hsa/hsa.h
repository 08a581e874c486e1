/* What the parts of the HSA probe share. */
#ifndef TARGET_PROBES_HSA_HSA_H
#define TARGET_PROBES_HSA_HSA_H

#include "target/probes/gpu/gpu.h"
#include "target/probes/gpu/table.h"
#include "target/probes/hsa/api.h"

extern struct hsa_functions hsa;
extern sonde_runtime *hsa_runtime;

/* Each sets the functions that it stands in for. */
void wrap_agents(struct hsa_functions *wrappers);
void wrap_memory(struct hsa_functions *wrappers);
void wrap_signals(struct hsa_functions *wrappers, bool sees_all);
void wrap_kernels(struct hsa_functions *wrappers);
void wrap_queues(struct hsa_functions *wrappers);
void wrap_indexes(struct hsa_functions *wrappers, bool holds_back);

/* The runtime's name for an error; NULL for success. */
const char *error_of(status error, char room[64]);

/* agents.c */
void describe_agents(void);
int agent_kind(uint64_t agent);
void agent_limits(uint64_t agent, sonde_aql_context *limits);

/* kernels.c: under the lock. */
struct kernel {
    struct entry head;
    uint64_t executable;
    sonde_aql_kernel needs;
    const char *name; /* it outlasts the kernel */
};

const struct kernel *kernel_of(uint64_t object);

/* signals.c */
bool is_signal(uint64_t handle, void *unused);
/* The same, unless the runtime is so new that it may make signals by calls that Sonde does not see.
 */
bool may_be_signal(uint64_t handle, void *unused);
void keep_copy_time(uint64_t handle, struct interval time);

/* queues.c */

/* Records the ring of a doorbell, if the signal is one. */
void notice_doorbell(uint64_t signal, int64_t value);

/* The program has taken a slot of this queue. Warns if what goes there cannot be seen. */
void notice_submission(const struct hsa_queue *real);

/* The intercepting queue reads each packet at once, so a program never sees it full, and can outrun
 * the device's own queue behind it. ROCm 5 then aborts or reorders packets. This index lags behind
 * the oldest kernel that has not completed, which keeps the program in step. */
uint64_t held_back_read_index(const struct hsa_queue *real, uint64_t index);

/* completions.c */

/* Returns a signal of the probe's own for the device to complete in place of `signal`, or 0. */
uint64_t completion_begin(const sonde_device_work *work, uint64_t packet_index, uint64_t signal);
void completion_cancel(uint64_t own_signal);

/* Of the queue's oldest pending kernel, or UINT64_MAX. */
uint64_t completions_first_index(uint64_t queue);

/* Records what has completed, and passes each completion on to the program. */
void completions_settle(void);

/* The runtime is going. */
void completions_forget(void);

#endif
