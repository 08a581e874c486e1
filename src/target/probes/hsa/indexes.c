/* Records what the program does to a queue's indexes. */
#include "target/probes/hsa/hsa.h"

static void record_index(const struct hsa_queue *queue, int which, uint64_t value)
{
    sonde_device_queue_index_store(hsa_runtime, queue->id, which, value);
    if (which == SONDE_INDEX_WRITE && value > 0)
        notice_submission(queue);
}

#define STORES_IN_ORDER(order)                                                     \
    static void store_write_##order(const struct hsa_queue *queue, uint64_t value) \
    {                                                                              \
        record_index(queue, SONDE_INDEX_WRITE, value);                             \
        hsa.store_write_index[order](queue, value);                                \
    }                                                                              \
    static void store_read_##order(const struct hsa_queue *queue, uint64_t value)  \
    {                                                                              \
        record_index(queue, SONDE_INDEX_READ, value);                              \
        hsa.store_read_index[order](queue, value);                                 \
    }

#define UPDATES_IN_ORDER(order)                                                                    \
    static uint64_t add_##order(const struct hsa_queue *queue, uint64_t value)                     \
    {                                                                                              \
        uint64_t before = hsa.add_write_index[order](queue, value);                                \
        record_index(queue, SONDE_INDEX_WRITE, before + value);                                    \
        return before;                                                                             \
    }                                                                                              \
    static uint64_t swap_##order(const struct hsa_queue *queue, uint64_t expected, uint64_t value) \
    {                                                                                              \
        uint64_t before = hsa.swap_write_index[order](queue, expected, value);                     \
        if (before == expected)                                                                    \
            record_index(queue, SONDE_INDEX_WRITE, value);                                         \
        return before;                                                                             \
    }

STORES_IN_ORDER(0)
STORES_IN_ORDER(1)
UPDATES_IN_ORDER(0)
UPDATES_IN_ORDER(1)
UPDATES_IN_ORDER(2)
UPDATES_IN_ORDER(3)

static uint64_t load_read_index(const struct hsa_queue *queue)
{
    return held_back_read_index(queue, hsa.load_read_index[0](queue));
}

void wrap_indexes(struct hsa_functions *wrappers, bool holds_back)
{
#define SET(member, type, ...) \
    memcpy(wrappers->member, (type *[]){__VA_ARGS__}, sizeof wrappers->member)
    SET(store_write_index, index_store, store_write_0, store_write_1);
    SET(store_read_index, index_store, store_read_0, store_read_1);
    SET(swap_write_index, index_swap, swap_0, swap_1, swap_2, swap_3);
    SET(add_write_index, index_add, add_0, add_1, add_2, add_3);
    if (holds_back)
        wrappers->load_read_index[0] = wrappers->load_read_index[1] = load_read_index;
}
