/* A queue of blocks, and the threads that unpack them. */
#include "tool/trace/unpacker.h"

#include <sys/resource.h>
#include <zstd.h>

#include "tool/base/job.h"
#include "tool/base/machine.h"
#include "tool/base/thread.h"

enum {
    /* With more, the reading thread could not keep up. */
    MOST_HELPERS = 3,
    SLOT_COUNT = 6,
    LEAST_ADDRESS_SPACE = 1 << 30,
    /* Bytes of columns. A smaller block is unpacked sooner than a thread wakes. */
    LARGE_BLOCK = COLUMN_MAX_SIZE / 16
};

struct slot {
    struct text stored;
    bool finds_runs;
    bool is_done;
    bool is_sound;
    struct unpacked unpacked;
    struct span_runs runs;
    char columns[COLUMN_COUNT][COLUMN_MAX_SIZE];
    char *copy; /* of what is stored, once there are helpers */
};

/* What a thread unpacks with. */
struct worker {
    struct unpacker *unpacker;
    ZSTD_DCtx *zstd;
    struct span_scratch *scratch;
    pthread_t thread;
};

struct unpacker {
    struct worker own;
    bool finds_runs;
    bool wants_helpers;
    size_t helper_count;
    struct worker helpers[MOST_HELPERS];
    struct slot *slots[SLOT_COUNT]; /* a ring; without helpers, only the first is there */

    /* The lock guards what follows, and each slot's `is_done`. A busy slot is its thread's. */
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    pthread_cond_t has_result;
    bool is_ending;
    size_t taken; /* <= begun <= offered */
    size_t begun;
    size_t offered;
};

static struct block_header header_of(struct text stored)
{
    struct block_header header;
    memcpy(&header, stored.bytes, sizeof header);
    return header;
}

static bool is_large(struct text stored)
{
    struct block_header header = header_of(stored);
    return header.size[COLUMN_TAGS] + header.size[COLUMN_TIMES] + header.size[COLUMN_PAYLOADS] >=
           LARGE_BLOCK;
}

static bool unpack(struct slot *slot, const struct worker *worker)
{
    struct block_header header = header_of(slot->stored);
    struct text body = text_after(slot->stored, sizeof header);
    struct text *columns = slot->unpacked.columns;
    if (checksum(body.bytes, body.size) != header.body_checksum)
        return false;
    for (int i = 0; i < COLUMN_COUNT; i++) {
        columns[i] = (struct text){body.bytes, header.size[i]};
        if (header.stored_size[i] < header.size[i]) {
            columns[i].bytes = slot->columns[i];
            if (ZSTD_decompressDCtx(worker->zstd, slot->columns[i], header.size[i], body.bytes,
                                    header.stored_size[i]) != header.size[i])
                return false;
        }
        body = text_after(body, header.stored_size[i]);
    }
    slot->unpacked.runs = slot->finds_runs && header.type == BLOCK_EVENTS ? &slot->runs : NULL;
    if (slot->unpacked.runs)
        span_runs_find(&slot->runs, worker->scratch, columns, header.tick_length);
    return true;
}

/* The lock is held before and after. */
static void unpack_next(struct unpacker *unpacker, const struct worker *worker)
{
    struct slot *slot = unpacker->slots[unpacker->begun++ % SLOT_COUNT];
    pthread_mutex_unlock(&unpacker->lock);
    slot->is_sound = unpack(slot, worker);
    pthread_mutex_lock(&unpacker->lock);
    slot->is_done = true;
    pthread_cond_signal(&unpacker->has_result);
}

static void *help(void *context)
{
    struct worker *helper = context;
    struct unpacker *unpacker = helper->unpacker;
    pthread_mutex_lock(&unpacker->lock);
    while (!unpacker->is_ending) {
        if (unpacker->begun < unpacker->offered)
            unpack_next(unpacker, helper);
        else
            pthread_cond_wait(&unpacker->has_work, &unpacker->lock);
    }
    pthread_mutex_unlock(&unpacker->lock);
    return NULL;
}

/* Slots and stacks take much address space, though little memory. Under a tight `ulimit -v`, it is
 * better to read slowly than to fail. */
static int helpers_wanted(void)
{
    struct rlimit space;
    if (getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur < LEAST_ADDRESS_SPACE)
        return 0;
    return (int)MIN(machine_cpus() - 1, MOST_HELPERS);
}

static struct slot *slot_new(void)
{
    struct slot *slot = allocate_unzeroed(1, sizeof *slot);
    slot->copy = NULL;
    return slot;
}

static void start_helpers(struct unpacker *unpacker)
{
    int wanted = helpers_wanted();
    for (size_t i = 0; wanted > 0 && i < SLOT_COUNT; i++) {
        struct slot *slot = unpacker->slots[i] = unpacker->slots[i] ?: slot_new();
        slot->copy = slot->copy ?: allocate(LARGEST_BLOCK, 1);
    }
    while ((int)unpacker->helper_count < wanted) {
        struct worker *helper = &unpacker->helpers[unpacker->helper_count];
        *helper = (struct worker){unpacker, .scratch = helper->scratch ?: NEW(struct span_scratch)};
        helper->zstd = ZSTD_createDCtx();
        if (!helper->zstd || thread_start(&helper->thread, help, helper) != 0) {
            ZSTD_freeDCtx(helper->zstd);
            break;
        }
        unpacker->helper_count++;
    }
}

void unpacker_rest(struct unpacker *unpacker)
{
    pthread_mutex_lock(&unpacker->lock);
    unpacker->is_ending = true;
    pthread_cond_broadcast(&unpacker->has_work);
    pthread_mutex_unlock(&unpacker->lock);
    for (size_t i = 0; i < unpacker->helper_count; i++) {
        pthread_join(unpacker->helpers[i].thread, NULL);
        ZSTD_freeDCtx(unpacker->helpers[i].zstd);
    }
    unpacker->is_ending = unpacker->wants_helpers = false;
    unpacker->helper_count = unpacker->taken = unpacker->begun = unpacker->offered = 0;
}

static void end_unpacker(void *context)
{
    struct unpacker *unpacker = context;
    unpacker_rest(unpacker);
    ZSTD_freeDCtx(unpacker->own.zstd);
}

struct unpacker *unpacker_new(void)
{
    struct unpacker *unpacker = NEW(struct unpacker);
    *unpacker = (struct unpacker){.slots = {slot_new()},
                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .has_work = PTHREAD_COND_INITIALIZER,
                                  .has_result = PTHREAD_COND_INITIALIZER};
    defer(end_unpacker, unpacker);
    unpacker->own = (struct worker){unpacker, .scratch = NEW(struct span_scratch)};
    unpacker->own.zstd = ZSTD_createDCtx();
    if (!unpacker->own.zstd)
        fail("out of memory");
    return unpacker;
}

void unpacker_find_runs(struct unpacker *unpacker)
{
    unpacker->finds_runs = true;
}

bool unpacker_has_room(struct unpacker *unpacker)
{
    if (unpacker->wants_helpers && unpacker->helper_count == 0)
        start_helpers(unpacker);
    unpacker->wants_helpers = false;
    return unpacker->helper_count > 0 && unpacker->offered - unpacker->taken < SLOT_COUNT;
}

void unpacker_offer(struct unpacker *unpacker, struct text stored)
{
    struct slot *slot = unpacker->slots[unpacker->offered % SLOT_COUNT];
    slot->stored = (struct text){memcpy(slot->copy, stored.bytes, stored.size), stored.size};
    slot->finds_runs = unpacker->finds_runs;
    pthread_mutex_lock(&unpacker->lock);
    slot->is_done = false;
    unpacker->offered++;
    pthread_mutex_unlock(&unpacker->lock);
    if (is_large(stored))
        pthread_cond_signal(&unpacker->has_work);
}

const struct unpacked *unpacker_take(struct unpacker *unpacker, struct text stored)
{
    struct slot *slot = unpacker->slots[unpacker->taken % SLOT_COUNT];
    if (unpacker->taken == unpacker->offered) {
        slot->stored = stored;
        slot->finds_runs = unpacker->finds_runs;
        slot->is_sound = unpack(slot, &unpacker->own);
        unpacker->wants_helpers = slot->is_sound && is_large(stored);
    } else {
        pthread_mutex_lock(&unpacker->lock);
        while (!slot->is_done) {
            if (unpacker->begun < unpacker->offered)
                unpack_next(unpacker, &unpacker->own);
            else
                pthread_cond_wait(&unpacker->has_result, &unpacker->lock);
        }
        unpacker->taken++;
        pthread_mutex_unlock(&unpacker->lock);
    }
    return slot->is_sound ? &slot->unpacked : NULL;
}
