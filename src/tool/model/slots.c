/* What a server does with its slots, and how full its KV cache is. */
#include "tool/model/inference.h"

void context_define(struct reader *reader, struct process *process,
                    const struct context_event *event)
{
    struct context *context = context_at(reader, context_number(reader, process, event->context));
    context->model = process_model(reader->trace, process, event->model)->id;
    context->limits = (struct limits){event->size,  event->slot_size, event->batch_size,
                                      event->slots, event->window,    event->is_recurrent != 0};
}

void slot_hold(struct reader *reader, struct slot *slot, uint64_t count)
{
    struct context *context = context_at(reader, slot->context);
    if (!context->tells_cache_use)
        context->cached_tokens += count - slot->cached_tokens;
    slot->cached_tokens = count;
}

void slot_set_busy(struct reader *reader, struct slot *slot, bool is_busy, uint64_t time)
{
    struct context *context = context_at(reader, slot->context);
    if (slot->is_busy == is_busy)
        return;
    slot->is_busy = is_busy;
    slot->taken_as = is_busy ? ++context->slots_taken : 0;
    if (!is_busy)
        slot->freed_when_full = context->busy_slots == context->limits.slots ? time : 0;
    context->busy_slots += is_busy ? 1 : -1;
}

size_t slot_place_in_queue(const struct reader *reader, const struct process *process, uint32_t own)
{
    const struct slot *slot = slot_at(reader, own);
    size_t before = 0;
    vector_each (each, &process->slots) {
        const struct slot *other = slot_at(reader, *each);
        const struct open_request *open = request_in(reader, *each);
        before += other->context == slot->context && other->is_busy &&
                  other->taken_as < slot->taken_as && !(open && open->has_sought_client);
    }
    return before;
}

static void follow_scheduler(struct context *context, struct open_request *open,
                             const struct slot_event *event, uint64_t time)
{
    struct request_account *account = &open->request.account;
    uint64_t amount = (uint64_t)MAX(event->amount, 0);
    if (event->change == SLOT_WAITED) {
        open->has_told_wait = event->amount >= 0;
        account->limits = context->limits;
        account->slot_wait_ns = amount;
    } else if (event->change == SLOT_WAITED_FOR_CACHE) {
        account->cache_wait_ns = amount;
    } else if (event->change == SLOT_PREEMPTED) {
        preemption_begin(open, time);
    } else if (event->change == SLOT_CACHE_IN_USE) {
        context->tells_cache_use = true;
        context->cached_tokens = amount;
    }
}

void slot_follow(struct reader *reader, const struct track *track, uint32_t number,
                 const struct slot_event *event)
{
    struct slot *slot = slot_at(reader, number);
    struct open_request *open = request_in(reader, number);
    prompt_cache_follow(reader, track, number, event);
    if (event->change == SLOT_TAKEN || event->change == SLOT_RELEASED) {
        slot_set_busy(reader, slot, event->change == SLOT_TAKEN, track->now);
        track->process->serving = slot->context;
        slot->started = 0;
    } else if (event->change == SLOT_STARTED) {
        slot->started = track->now;
    } else if (event->change == SLOT_CLEARED) {
        slot_hold(reader, slot, 0);
    } else if (event->change == SLOT_SLOW && open) {
        open->request.account.slow_ns =
            MAX(open->request.account.slow_ns, (uint64_t)MAX(event->amount, 0));
    } else if (event->change == SLOT_TRUNCATED && open) {
        open->request.account.lost_tokens += (uint64_t)MAX(event->amount, 0);
        open->sampled_end = 0;
    } else if (event->change == SLOT_STOPPED && open) {
        tokens_send(reader, open, event->amount);
    } else if (open) {
        follow_scheduler(context_at(reader, slot->context), open, event, track->now);
    }
}
