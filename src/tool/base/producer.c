/* A ring of batches between two jobs. */
#include "tool/base/producer.h"

#include <locale.h>

#include "tool/base/thread.h"

enum {
    BATCH_COUNT = 48, /* for the other thread to work on, while one of them stalls */
    BATCH_SIZE = 256 << 10
};

struct producer {
    void (*work)(struct producer *producer, void *context);
    void *context;
    locale_t locale;
    pthread_t thread;
    bool has_thread;
    struct failure failure;
    /* In the producer's memory. A batch is made apart and then copied, since small writes to what
     * another CPU has read are slow. */
    string_builder next;
    string_builder batches[BATCH_COUNT];

    /* The lock guards what follows. The batches from `released` to `sent` are the consumer's. */
    pthread_mutex_t lock;
    pthread_cond_t has_changed;
    size_t released; /* <= taken <= sent */
    size_t taken;
    size_t sent;
    bool is_unwanted;
    bool is_over;
    bool has_failed;
};

string_builder *producer_batch(struct producer *producer)
{
    return &producer->next;
}

/* Then waits until the consumer has no more than `most`. Returns false if it wants none. */
static bool send_batches(struct producer *producer, size_t count, size_t most)
{
    pthread_mutex_lock(&producer->lock);
    producer->sent += count;
    pthread_cond_signal(&producer->has_changed);
    while (!producer->is_unwanted && producer->sent - producer->released > most)
        pthread_cond_wait(&producer->has_changed, &producer->lock);
    bool is_wanted = !producer->is_unwanted;
    pthread_mutex_unlock(&producer->lock);
    return is_wanted;
}

static void send_next(struct producer *producer)
{
    string_builder *batch = &producer->batches[producer->sent % BATCH_COUNT];
    size_t size = producer->next.count;
    if (batch->capacity < size) {
        batch->items = reallocate(batch->items, size + size / 8, 1);
        batch->capacity = size + size / 8;
    }
    memcpy(batch->items, producer->next.items, size);
    batch->count = size;
    producer->next.count = 0;
    if (!send_batches(producer, 1, BATCH_COUNT - 1))
        fail("stopped");
}

void producer_may_send(struct producer *producer)
{
    if (producer->next.count >= BATCH_SIZE)
        send_next(producer);
}

/* The batches go with the job. */
static void wait_for_consumer(void *producer)
{
    send_batches(producer, 0, 0);
}

static void produce(void *context)
{
    struct producer *producer = context;
    defer(wait_for_consumer, producer);
    producer->work(producer, producer->context);
    if (producer->next.count > 0)
        send_next(producer);
}

static void *run(void *context)
{
    struct producer *producer = context;
    uselocale(producer->locale);
    bool succeeded = job_run(produce, producer, &producer->failure);
    pthread_mutex_lock(&producer->lock);
    producer->is_over = true;
    producer->has_failed = !succeeded;
    pthread_cond_signal(&producer->has_changed);
    pthread_mutex_unlock(&producer->lock);
    return NULL;
}

static void stop(void *context)
{
    struct producer *producer = context;
    pthread_mutex_lock(&producer->lock);
    producer->is_unwanted = true;
    pthread_cond_signal(&producer->has_changed);
    pthread_mutex_unlock(&producer->lock);
    if (producer->has_thread)
        pthread_join(producer->thread, NULL);
    producer->has_thread = false;
}

struct producer *producer_start(void (*work)(struct producer *producer, void *context),
                                void *context)
{
    struct producer *producer = NEW(struct producer);
    *producer = (struct producer){work, context, uselocale(NULL), .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .has_changed = PTHREAD_COND_INITIALIZER};
    defer(stop, producer);
    int error = thread_start(&producer->thread, run, producer);
    if (error)
        fail("cannot start a thread: %s\nA limit on memory or on processes may be in the way; see "
             "`ulimit -a`.",
             strerror(error));
    producer->has_thread = true;
    return producer;
}

struct text producer_next(struct producer *producer)
{
    pthread_mutex_lock(&producer->lock);
    producer->released = producer->taken;
    pthread_cond_signal(&producer->has_changed);
    while (producer->taken == producer->sent && !producer->is_over)
        pthread_cond_wait(&producer->has_changed, &producer->lock);
    bool has_batch = producer->taken < producer->sent;
    pthread_mutex_unlock(&producer->lock);
    if (has_batch)
        return built(&producer->batches[producer->taken++ % BATCH_COUNT]);
    stop(producer);
    if (producer->has_failed)
        fail("%s", producer->failure.message);
    return text_of("");
}
