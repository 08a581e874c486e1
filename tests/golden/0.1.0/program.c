/* Calls every function of release 0.1.0 that needs no ggml, and prints the results that do not
 * depend on time.
 *
 * Each struct ends where memory does, so a library that takes it for larger crashes. */
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <sonde/aql.h>
#include <sonde/read.h>
#include <sonde/sonde.h>

enum {
    LAYERS = 2,
    HIDDEN = 4,
    VOCABULARY = 16
};

static void *at_end_of_memory(const void *value, size_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages, page, PROT_READ | PROT_WRITE);
    return memcpy(pages + page - size, value, size);
}

#define EXACT(type, ...) ((type *)at_end_of_memory(&(type){__VA_ARGS__}, sizeof(type)))
#define SIZED(type, ...) EXACT(type, sizeof(type), __VA_ARGS__)
#define SHOW(value) printf("%s = %g\n", #value, (double)(value))

static void spans(void)
{
    sonde_thread_name("main");
    SONDE_SPAN_WITH("outer", sonde_int("int", -1), sonde_uint("uint", 2), sonde_real("real", 0.5),
                    sonde_text("text", "words"));
    SONDE_BEGIN("first");
    SONDE_NEXT("second");
    SONDE_END();
    SONDE_INSTANT("moment");
    SONDE_COUNTER("level", 3);
    SONDE_FLOW_BEGIN("handed", 1);
    SONDE_FLOW_END("handed", 1);
    SONDE_PROGRESS("done");
    sonde_begin("third", EXACT(sonde_arg, "n", SONDE_ARG_INT, {7}), 1);
    sonde_next("fourth");
    sonde_end();
    sonde_instant("moment", NULL, 0);
    sonde_counter("level", 4);
    sonde_flow_begin("handed", 2);
    sonde_flow_end("handed", 2);
    sonde_pause();
    SONDE_INSTANT("unseen");
    sonde_resume();
}

static void phases(void)
{
    sonde_phase_timer *timer = sonde_phase_timer_from_env("NO_SUCH_VARIABLE", "loop");
    sonde_phase_set_interval(timer, 10);
    sonde_phase_set_outlier(timer, 3);
    SHOW(sonde_phase_enabled(timer) + (sonde_phase_enabled)(timer));
    for (uint64_t iteration = 1; iteration <= 3; iteration++) {
        sonde_phase_start(timer);
        sonde_phase_mark(timer, "wait");
        (sonde_phase_mark)(timer, "work");
        sonde_phase_emit(timer, iteration, 2);
    }
    sonde_phase_stats *stats = EXACT(sonde_phase_stats, 0);
    for (size_t i = 0; sonde_phase_stats_at(timer, i, stats); i++)
        printf("phase %s = %" PRIu64 "\n", stats->name, stats->count);
    sonde_phase_timer_free(timer);
}

static void statistics(void)
{
    const float values[] = {3, 0, -4, NAN, -INFINITY};
    sonde_tensor_stats stats = sonde_tensor_stats_f32(values, 5);
    SHOW(stats.l2);
    SHOW(stats.nan_count + 10 * stats.neg_inf_count + 100 * stats.zero_count);
    SHOW(sonde_tensor_stats_f16(&(uint16_t){0x4000}, 1).max);
    SHOW(sonde_tensor_stats_bf16(&(uint16_t){0x4040}, 1).max);
    SHOW(sonde_tensor_stats_of(EXACT(sonde_tensor, values, SONDE_F32, 1, {2}, {8})).mean);
}

static const sonde_tensor *matrix(int64_t rows, int64_t columns)
{
    static float values[8 * VOCABULARY];
    for (size_t i = 0; i < sizeof values / sizeof *values; i++)
        values[i] = (float)(i * 7 % VOCABULARY) - 5;
    return EXACT(sonde_tensor, values, SONDE_F32, 2, {rows, columns});
}

static void forward(int64_t rows)
{
    const sonde_tensor *hidden = matrix(rows, HIDDEN);
    for (int layer = 0; layer < LAYERS; layer++) {
        sonde_step_begin(NULL, SONDE_STEP_TRANSFORMER_BLOCK, layer, hidden);
        const sonde_op_info *product = SIZED(sonde_op_info, "MUL_MAT", layer, "up", "f32",
                                             "product", "CPU", hidden, hidden, 100, 200, 16, 64);
        sonde_op_begin(product);
        sonde_kernel_launched(NULL, layer,
                              SIZED(sonde_kernel_info, "gemm", {1, 2, 3}, {4, 5, 6}, 7, "tiles"));
        sonde_op_next(SIZED(sonde_op_info, "ADD", layer));
        SONDE_END();
        sonde_op_values(product);
        sonde_step_end(NULL, hidden);
    }
    sonde_batch_end(0);
}

static void sample(sonde_request *request, int32_t token)
{
    sonde_logits(request, matrix(1, VOCABULARY));
    sonde_sampled(request, token,
                  SIZED(sonde_sampling, 0.5, 2, (float[]){0.75F, 0.25F}, (int32_t[]){token, 3}, 2));
    sonde_decoded(request, token, "word ", 5);
}

/* A request alone; then one that joins it, so that a batch holds a prompt and a token. */
static void inference(void)
{
    sonde_load_begin("load");
    sonde_load_file("/dev/null");
    sonde_model *model = sonde_model_new(SIZED(sonde_model_info, "tiny", LAYERS, HIDDEN, VOCABULARY,
                                               2, "f32", "llama", "engine", "tiny.gguf", 1000, 4000,
                                               SONDE_MODEL_ADDS_BOS, 1, 0, NULL));
    sonde_end();
    sonde_request *first = sonde_request_new(model);
    sonde_request *second = sonde_request_new(model);
    const int32_t prompt[] = {1, 5, 6};
    SHOW(sonde_step_enabled(first, SONDE_STEP_FFN));
    SHOW(sonde_token_to_follow(first));
    SHOW(sonde_values_wanted());
    sonde_tokenized(first, "a b", 3, prompt, 3);
    sonde_batch_begin(first, prompt, 3);
    forward(3);
    sample(first, 7);
    sonde_tokenized(second, "a", 1, prompt, 2);
    for (int32_t token = 7; token < 10; token++) {
        size_t count = token == 7 ? 2 : 1;
        sonde_batch_part parts[] = {{first, &token, 1, -1},
                                    {second, count == 2 ? prompt : &token, count, -1}};
        sonde_batch_begin_parts(at_end_of_memory(parts, sizeof parts), 2);
        forward(1 + (int64_t)count);
        sample(first, token + 1);
        sample(second, token + 1);
    }
    sonde_execution_failed(second, "out of memory", "on purpose");
    sonde_request_free(first);
    sonde_request_free(second);
    sonde_model_free(model);
}

static void layer(void)
{
    sonde_layer_begin(
        SIZED(sonde_layer_info, "block", "ffn", 5, matrix(1, 2), matrix(1, 3), 10, 20, 30, 40, 0));
    sonde_layer_add_time(SONDE_TIME_GPU, 1234);
    SHOW(sonde_layer_end().gpu_ns);
}

static void transfers(void)
{
    sonde_io_monitor *monitor = sonde_io_monitor_new(SIZED(sonde_io_options, 4, 2, 3, 1ULL << 40));
    sonde_io_profile *profile = EXACT(sonde_io_profile, 0);
    int64_t id = sonde_io_submit(monitor, SONDE_IO_CACHE_LOAD, "shard", 100);
    SHOW(sonde_io_started(monitor, id));
    SHOW(sonde_io_set_device(monitor, id, SONDE_DEVICE_SSD));
    SHOW(sonde_io_finish(monitor, id, 60, profile));
    printf("%s = %" PRIu64 " of %" PRId64 "\n", profile->path, profile->bytes,
           profile->expected_bytes);
    SHOW(sonde_io_fail(monitor, sonde_io_start(monitor, SONDE_IO_CACHE_STORE, "a", 1), EIO, NULL));
    SHOW(sonde_io_cancel(monitor, sonde_io_start(monitor, SONDE_IO_CACHE_STORE, "b", 1), NULL));
    sonde_io_totals *totals = EXACT(sonde_io_totals, 0);
    SHOW(sonde_io_totals_of(monitor, SONDE_DEVICE_ALL, totals));
    SHOW(totals->done + 10 * totals->failed + 100 * totals->cancelled);
    SHOW(sonde_io_history(monitor, EXACT(sonde_io_interval, 0), 1));
    SHOW(sonde_io_slowest(monitor, profile, 1));
    SHOW(sonde_io_monitor_free(monitor));
}

static void device(void)
{
    sonde_runtime *runtime = sonde_runtime_new(
        SIZED(sonde_runtime_info, "emulator", "gfx1201", "1", SONDE_FIDELITY_PROTOCOL));
    const uint16_t packet[32] = {2};
    char detail[256];
    SHOW(sonde_aql_validate(packet, SIZED(sonde_aql_context, {8, 8, 8}), detail, sizeof detail));
    sonde_device_agent(runtime, 1, SONDE_AGENT_GPU, "gpu");
    sonde_device_runtime_init(runtime, 1);
    sonde_device_unsupported(runtime, "images", "none");
    sonde_device_agent_iterate_begin(runtime, 1);
    sonde_device_agent_iterate_visit(runtime, 1, SONDE_AGENT_GPU);
    sonde_device_agent_get_info(runtime, 1, "name", NULL);
    sonde_device_memory_allocate(runtime, "vram", 4096, 0x1000, NULL);
    sonde_device_signal_create(runtime, 2, 1);
    sonde_device_queue_create(runtime, 3, 64, 1);
    sonde_device_queue_index_store(runtime, 3, SONDE_INDEX_WRITE, 1);
    sonde_device_queue_doorbell(runtime, 3, 0);
    sonde_device_packet_observed(runtime, 3, 0, 2, NULL);
    sonde_device_packet_validate_failed(runtime, 3, 0, 2, detail);
    sonde_device_dispatch_validated(runtime, 3, 0, packet, SONDE_KERNARG_NULL);
    sonde_device_dispatch_rejected(runtime, 3, 0, 2, "no kernel", "none");
    sonde_device_diagnostic_complete(runtime, 3, 0, 2, "none", "note");
    sonde_device_work *work =
        SIZED(sonde_device_work, SONDE_WORK_KERNEL, 0, "add", 9, 1, 3, {64, 1, 1}, {8, 1, 1});
    sonde_device_enqueued(runtime, work);
    work->start_ns = sonde_device_now();
    work->end_ns = sonde_device_now();
    sonde_device_executed(runtime, work);
    sonde_device_queue_destroy(runtime, 3);
    sonde_device_signal_destroy(runtime, 2);
    sonde_device_memory_free(runtime, "vram", 4096, 0x1000, NULL);
    sonde_device_runtime_shutdown(runtime, 0);
    sonde_runtime_free(runtime);
}

static bool count_token(const sonde_event *event, void *count)
{
    *(int *)count += strcmp(event->type, "token") == 0;
    return true;
}

static void sink(const sonde_event *event, void *count)
{
    count_token(event, count);
}

int main(void)
{
    int sunk = 0;
    SHOW(sonde_start(SIZED(sonde_options, "trace.sonde", SONDE_RECORD_TENSORS, 0, 0, sink, &sunk)));
    SHOW(sonde_recording());
    spans();
    phases();
    statistics();
    inference();
    layer();
    transfers();
    device();
    SHOW(sonde_snapshot("snapshot.sonde"));
    SHOW(sonde_flush());
    SHOW(sonde_stop());
    SHOW(sunk);

    int read = 0;
    SHOW(sonde_read_events("trace.sonde", count_token, &read));
    SHOW(read);
    FILE *nowhere = fopen("/dev/null", "w");
    SHOW(sonde_read_report("trace.sonde", SIZED(sonde_report_options, "ops", "csv"), nowhere));
    SHOW(sonde_read_report("absent.sonde", NULL, nowhere));
    SHOW(strstr(sonde_read_error(), "absent.sonde") != NULL);
    fclose(nowhere);
}
