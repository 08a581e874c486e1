/* Follows a request that a scheduler has set aside, and whose KV cache it has given to others.
 *
 * The request later computes its prompt and its answer so far again, as a prefill. That is no new
 * prompt, and leads to no first token if there has been one. */
#include "tool/model/inference.h"

void preemption_begin(struct open_request *open, uint64_t time)
{
    open->request.account.preemptions++;
    open->preempted_at = open->preempted_at ?: MAX(time, 1);
    open->awaits_resuming = open->has_lost_pace = true;
}

void preemption_end(struct open_request *open, uint64_t time)
{
    if (open->preempted_at)
        open->request.account.preempted_ns += time - MIN(open->preempted_at, time);
    open->preempted_at = 0;
}

void preemption_count_part(struct open_request *open, const struct batch_part *part, uint64_t time)
{
    struct request *request = &open->request;
    bool is_answering = request->generated_tokens > 0;
    /* The latest token of an answer has not been through a pass. */
    uint64_t reached = is_answering ? request->prompt_end + request->generated_tokens - 1
                                    : request->cached_tokens + request->prompt_tokens;
    uint64_t fresh = part->end - MIN(reached, part->end);
    request->account.recomputed_tokens += part->count - MIN(fresh, part->count);
    *(is_answering ? &request->decoded_tokens : &request->prompt_tokens) += fresh;
    if (fresh > 0)
        preemption_end(open, time);
}
