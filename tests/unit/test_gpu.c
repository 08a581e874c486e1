/* The answers about a GPU, on a run whose every time is set. */
#include "support.h"

enum {
    US = 1000,
    TOKENS = 10,
    LAYERS = 4,
    WEIGHT_BYTES = 40000,
    CACHE_BYTES = 10000, /* of each layer */
    ACTIVATION_BYTES = 512,
    LOGITS_BYTES = 2000
};

static const struct text RUNTIME = {"Toy", 3};

/* A layer is a norm of 2 µs and a product. The first `on_cpu` are there, or only their products. */
struct setup {
    int on_cpu;
    bool only_experts;
    uint64_t cpu_us; /* of a product */
    uint64_t device_us;
    int64_t free;
    uint64_t cut_us; /* the wait before a product on the CPU, in a layer on the device */
    bool cpu_layers_are_wider;
    bool has_untimed_kernel;
    bool has_lost_events;
    bool has_two_devices; /* the last layer is on the second */
    const char *card;     /* of 4 GB/s. The kernels run on a "Toy 100". */
    uint64_t pause_us;    /* before token 5, which then begins another request */
    int64_t early_ns;     /* by which the devices' clock dates each launch too early */
};

struct run {
    struct draft *draft;
    struct setup setup;
    uint64_t now;
    uint64_t launches;
    uint64_t order;
};

static void pass_time(struct run *run, uint64_t us)
{
    run->now += us * US;
}

static void end_after(struct run *run, uint64_t us)
{
    pass_time(run, us);
    draft_add(run->draft, run->now, EVENT_END, 0, NULL);
}

static void begin_stage(struct run *run, enum stage stage)
{
    ADD(run->draft, run->now, STAGE, stage, draft_name(run->draft, "stage"), stage);
}

static uint32_t add_node(struct run *run, int layer, bool is_product, const char *backend)
{
    const char *op = !is_product ? "RMS_NORM" : run->setup.only_experts ? "MUL_MAT_ID" : "MUL_MAT";
    struct node_event node = {
        text_of("node"),
        text_of(op),
        layer,
        text_of(format("blk.%d.%s.weight", layer, is_product ? "ffn_up" : "attn_norm")),
        text_of("f16"),
        text_of(backend)};
    uint32_t id = draft_define(run->draft, EVENT_NODE, &node);
    bool is_wide = run->setup.cpu_layers_are_wider && layer < run->setup.on_cpu;
    ADD(run->draft, run->now, SHAPE, shape, id, .flops = is_product ? 1000 << is_wide : 0,
        .bytes = is_product ? WEIGHT_BYTES : 2000, .weight_bytes = is_product ? WEIGHT_BYTES : 0);
    return id;
}

/* The host waits for the work at once, and it is reported when it ends. */
static void run_on_device(struct run *run, enum event_kind kind, int64_t order, int64_t us)
{
    uint32_t name = draft_name(run->draft, kind == EVENT_COPY ? "copy" : "kernel");
    ADD(run->draft, run->now, ENQUEUE, enqueue, name, RUNTIME, ++run->launches, run->setup.early_ns,
        1, order);
    pass_time(run, (uint64_t)MAX(us, 0));
    if (kind == EVENT_COPY)
        ADD(run->draft, run->now, COPY, copy, name, RUNTIME, run->launches, 0, 0, us * US, us * US,
            1);
    else
        ADD(run->draft, run->now, KERNEL_EXECUTION, kernel_execution, name, RUNTIME, run->launches,
            0, 0, MAX(us * US, UNKNOWN), MAX(us * US, UNKNOWN));
}

/* Each node has a split to itself. A launch takes 1 µs. */
static void compute(struct run *run, int layer, bool is_product, int64_t copied)
{
    const struct setup *setup = &run->setup;
    bool is_on_cpu = layer < setup->on_cpu && (is_product || !setup->only_experts);
    const char *backend = is_on_cpu                                       ? "CPU"
                          : setup->has_two_devices && layer == LAYERS - 1 ? "CUDA1"
                                                                          : "CUDA0";
    pass_time(run, is_on_cpu && setup->only_experts ? setup->cut_us : 0);
    ADD(run->draft, run->now, SPLIT, split, draft_name(run->draft, backend), 1, copied, layer);
    uint32_t node = add_node(run, layer, is_product, backend);
    if (is_on_cpu) {
        draft_add(run->draft, run->now, EVENT_NODE_BEGIN, node, NULL);
        end_after(run, is_product ? setup->cpu_us : 2);
    } else {
        pass_time(run, 1);
        ADD(run->draft, run->now, NODE_QUEUED, node_queued, node, 0);
        run_on_device(run, EVENT_KERNEL_EXECUTION, 0,
                      is_product                  ? (int64_t)setup->device_us
                      : setup->has_untimed_kernel ? UNKNOWN
                                                  : 2);
    }
    end_after(run, 0);
}

/* The call takes 3 µs, of which the device copies for 1. */
static void transfer(struct run *run, const char *tensor, bool is_read, uint64_t bytes)
{
    pass_time(run, 2);
    run_on_device(run, EVENT_COPY, UNKNOWN, 1);
    ADD(run->draft, run->now, TRANSFER, transfer, draft_name(run->draft, tensor), text_of("CUDA0"),
        is_read, bytes, bytes, 3 * (uint64_t)US);
}

static void add_graph(struct run *run)
{
    begin_stage(run, STAGE_GRAPH);
    for (int layer = 0; layer < LAYERS; layer++) {
        bool arrives = layer == run->setup.on_cpu;
        bool moves_on = run->setup.has_two_devices && layer == LAYERS - 1;
        if (arrives) {
            begin_stage(run, STAGE_COPY);
            transfer(run, format("CUDA0#l_out-%d#0", layer + 11), false, ACTIVATION_BYTES);
            end_after(run, 0);
        }
        if (moves_on) {
            pass_time(run, 1);
            run_on_device(run, EVENT_COPY, UNKNOWN, 4);
        }
        compute(run, layer, false, arrives || moves_on ? ACTIVATION_BYTES : 0);
        compute(run, layer, true, 0);
    }
    end_after(run, 0);
}

static void add_token(struct run *run, int64_t token)
{
    struct draft *draft = run->draft;
    int64_t request = run->setup.pause_us && token >= 5;
    pass_time(run, token == 5 && request ? run->setup.pause_us : 7);
    if (token == 5 * request)
        ADD(draft, run->now, REQUEST, request, 0, 1, 0, request, .shares = UNKNOWN,
            .waited_ns = UNKNOWN);
    ADD(draft, run->now, BATCH, batch, draft_name(draft, "decode"), 1, PHASE_DECODE, 1);
    ADD(draft, run->now, SEQUENCE, sequence, 0, 0, PHASE_DECODE, token, 1, .request = request,
        .context = 1);
    begin_stage(run, STAGE_BUILD);
    end_after(run, 11);
    add_graph(run);
    transfer(run, "result_output", true, LOGITS_BYTES);
    ADD(draft, run->now, BATCH_END, batch_end, 0, 0);
    pass_time(run, 5);
    begin_stage(run, STAGE_WAIT);
    end_after(run, 13);
    ADD(draft, run->now, STEP, step, draft_name(draft, "sample"), 1, 0, STEP_SAMPLE, UNKNOWN);
    pass_time(run, 17);
    ADD(draft, run->now, STEP_END, step_end, 0);
}

static void add_buffer(struct run *run, const char *device, const char *use, int64_t bytes)
{
    bool is_host = strcmp(device, "CPU") == 0;
    ADD(run->draft, 0, BUFFER, buffer, draft_name(run->draft, device), ++run->order,
        (uint64_t)bytes, text_of(device), is_host ? UNKNOWN : run->setup.free,
        is_host ? UNKNOWN : 1000000);
    ADD(run->draft, 0, BUFFER_USE, buffer_use, draft_name(run->draft, use), run->order);
}

static struct result *report(struct setup setup, const struct view *view)
{
    struct run run = {draft_new(), setup};
    draft_define(run.draft, EVENT_RUNTIME,
                 &(struct runtime_event){RUNTIME, .fidelity = text_of("hardware-conformant")});
    ADD(run.draft, 0, RUNTIME_INIT, runtime_init, 0, RUNTIME, 1);
    draft_define(run.draft, EVENT_AGENT,
                 &(struct agent_event){RUNTIME, 0, text_of("gpu"), text_of("Toy 100")});
    if (setup.card)
        ADD(run.draft, 0, CARD, card, 0, text_of("0000:01:00.0"), text_of(setup.card),
            .bandwidth = 4000000000);
    add_buffer(&run, "CUDA0", "compute", 3000);
    ADD(run.draft, 0, BUFFER_END, buffer_end, 0, run.order);
    add_buffer(&run, "CUDA0", "weights", 80000);
    add_buffer(&run, "CUDA0", "KV cache", 20000);
    add_buffer(&run, "CUDA0", "compute", 5000);
    if (!setup.only_experts)
        add_buffer(&run, "CPU", "KV cache", (int64_t)setup.on_cpu * CACHE_BYTES);
    for (int64_t token = 0; token < TOKENS; token++)
        add_token(&run, token);
    ADD(run.draft, run.now, LOSS, loss, 0, .overwritten = setup.has_lost_events);
    return report_of(draft_finish(run.draft), view);
}

static const struct setup HALF = {2, .cpu_us = 100, .device_us = 20, .free = 600000};

static const struct finding *find(const struct result *result, const char *code)
{
    vector_each (finding, &result->findings) {
        if (strcmp(finding->code, code) == 0)
            return finding;
    }
    return NULL;
}

static struct value evidence(const struct finding *finding, const char *key)
{
    vector_each (fact, &finding->evidence) {
        if (strcmp(fact->key, key) == 0)
            return fact->value;
    }
    return NO_VALUE;
}

static uint64_t sum_of(const struct result *result, const char *name, const char *column)
{
    const struct table *table = result_table_named(result, name);
    uint64_t sum = 0;
    for (size_t row = 0; row < table_rows(table); row++)
        sum += table_cell(table, row, column).u;
    return sum;
}

static void test_idle_time_is_shared_out_by_what_the_host_did(void)
{
    static const struct {
        const char *host;
        const char *column;
        int us;
    } expected[] = {
        {"computing on the CPU", "idle_cpu_ns", TOKENS * 2 * 102},
        {"sampling", "idle_sample_ns", TOKENS * 17},
        {"waiting for the device", "idle_wait_ns", TOKENS * 13},
        {"in the program's own code", "idle_program_ns", TOKENS * 5 + (TOKENS - 1) * 7},
        {"building the graph", "idle_build_ns", TOKENS * 11},
        {"launching kernels", "idle_launch_ns", TOKENS * 4},
        {"copying", "idle_copy_ns", TOKENS * 2},
        {"in the rest of the pass", "idle_pass_ns", TOKENS * 2},
    };
    struct result *gpu = report(HALF, &gpu_view);
    struct result *kernels = report(HALF, &kernels_view);
    assert_int_equal(table_rows(result_table_named(gpu, "idle")), COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        assert_int_equal(cell_of(gpu, "idle", expected[i].host, "idle_ns").u, expected[i].us * US);
        assert_int_equal(sum_of(kernels, "tokens", expected[i].column), expected[i].us * US);
    }
    uint64_t before_ns = sum_of(kernels, "tokens", "idle_before_ns");
    assert_int_equal(before_ns, (TOKENS - 1) * 7 * US);
    assert_int_equal(sum_of(gpu, "idle", "idle_ns"),
                     sum_of(kernels, "tokens", "idle_ns") + before_ns);
}

static void test_the_time_between_two_requests_is_no_tokens(void)
{
    struct setup paused = HALF;
    paused.pause_us = 1000000;
    struct result *result = report(paused, &gpu_view);
    assert_int_equal(cell_of(result, "idle", "in the program's own code", "idle_ns").u,
                     (TOKENS * 5 + (TOKENS - 2) * 7) * US);
}

static void test_a_kernel_without_times_leaves_gaps_and_gain_unknown(void)
{
    struct setup setup = HALF;
    setup.has_untimed_kernel = true;
    struct result *result = report(setup, &gpu_view);
    assert_int_equal(table_rows(result_table_named(result, "idle")), 0);
    assert_int_equal(result_get(result, "decode_idle_share").type, VALUE_NULL);
    assert_int_equal(cell_of(result, "on_cpu", "layers", "estimated_gain_ns").type, VALUE_NULL);
}

static void test_copies_have_their_direction_tensor_and_both_times(void)
{
    struct setup setup = HALF;
    setup.has_two_devices = true;
    struct result *result = report(setup, &gpu_view);
    const char *table = "transferred_tensors";
    assert_int_equal(table_rows(result_table_named(result, table)), 3);
    assert_text(cell_of(result, table, "host to device", "tensor").text, "l_out-*");
    assert_int_equal(cell_of(result, table, "host to device", "bytes_per_token").u,
                     ACTIVATION_BYTES);
    assert_int_equal(cell_of(result, table, "device to host", "bytes").u, TOKENS * LOGITS_BYTES);
    assert_int_equal(cell_of(result, table, "device to host", "host_ns").u, TOKENS * 3 * US);
    assert_int_equal(cell_of(result, table, "device to host", "device_ns").u, TOKENS * US);
    assert_text(cell_of(result, table, "device to device", "device").text, "CUDA1");
    assert_int_equal(cell_of(result, table, "device to device", "bytes").u,
                     TOKENS * ACTIVATION_BYTES);
    assert_int_equal(cell_of(result, table, "device to device", "device_ns").u, TOKENS * 4 * US);
    assert_int_equal(cell_of(result, table, "device to device", "count").type, VALUE_NULL);
}

static void test_a_copy_belongs_to_its_call_though_the_two_clocks_disagree(void)
{
    struct setup setup = HALF;
    setup.has_two_devices = true;
    setup.early_ns = 2500;
    struct result *result = report(setup, &gpu_view);
    assert_int_equal(cell_of(result, "transfers", "host to device", "device_ns").u, TOKENS * US);
    assert_int_equal(sum_of(result, "transfers", "device_ns"), TOKENS * (1 + 1 + 4) * US);
}

static void test_memory_is_what_was_held_at_once(void)
{
    struct result *result = report(HALF, &gpu_view);
    assert_int_equal(cell_of(result, "device_buffers", "CUDA0", "compute_bytes").u, 5000);
    assert_int_equal(cell_of(result, "device_buffers", "CUDA0", "held_bytes").u, 105000);
    assert_int_equal(cell_of(result, "device_buffers", "CUDA0", "outside_bytes").u, 295000);
    assert_int_equal(cell_of(result, "device_buffers", "CUDA0", "free_bytes").u, 600000);
    assert_int_equal(cell_of(result, "device_buffers", "CPU", "total_bytes").type, VALUE_NULL);

    struct setup lossy = HALF;
    lossy.has_lost_events = true;
    result = report(lossy, &gpu_view);
    assert_int_equal(table_rows(result_table_named(result, "device_buffers")), 0);
    assert_int_equal(evidence(find(result, "partly-on-cpu"), "free_bytes").type, VALUE_NULL);
}

static int64_t token_ns(struct setup setup)
{
    return (int64_t)result_get(report(setup, &brief_view), "decode_ns").u / TOKENS;
}

/* To within the first copy and launch. In the last run the cuts outweigh a slow device. */
static void test_the_estimated_gain_is_what_moving_brings(void)
{
    for (int variant = 0; variant < 5; variant++) {
        struct setup setup = HALF;
        setup.only_experts = variant & 5;
        setup.device_us = variant & 6 ? 300 : 20;
        setup.cut_us = variant & 4 ? 500 : 0;
        struct setup moved = setup;
        moved.on_cpu = 0;
        const struct finding *note = find(report(setup, &brief_view), "partly-on-cpu");
        int64_t error = evidence(note, "estimated_gain_ns").i - (token_ns(setup) - token_ns(moved));
        assert_int_equal(note->severity, SEVERITY_NOTE);
        assert_in_range(error, 0, 4 * US);
        assert_non_null(strstr(note->message, variant & 2 ? "lose an est" : "gain an est"));
        assert_null(find(report(moved, &brief_view), "partly-on-cpu"));
    }
}

static void test_there_is_no_estimate_without_a_like_layer_on_the_device(void)
{
    struct setup wider = HALF;
    struct setup all_experts = HALF;
    wider.cpu_layers_are_wider = all_experts.only_experts = true;
    all_experts.on_cpu = LAYERS;
    const struct setup setups[] = {wider, all_experts};
    for (size_t i = 0; i < COUNT_OF(setups); i++) {
        const struct finding *note = find(report(setups[i], &brief_view), "partly-on-cpu");
        assert_true(evidence(note, "per_token_ns").i >= 200L * US);
        assert_int_equal(evidence(note, "estimated_gain_ns").type, VALUE_NULL);
    }
}

static void test_the_note_says_how_many_layers_fit(void)
{
    for (int64_t fit = 0; fit <= 2; fit++) {
        struct setup setup = HALF;
        setup.free = fit * WEIGHT_BYTES + WEIGHT_BYTES / 2;
        const struct finding *note = find(report(setup, &brief_view), "partly-on-cpu");
        assert_int_equal(evidence(note, "needed_bytes").u, 2 * WEIGHT_BYTES);
        assert_int_equal(evidence(note, "layers_that_fit").i, fit);
    }
}

/* The CPU's part makes the device wait, which is that note's to tell. */
static void test_experts_on_the_cpu_are_a_warning_only_if_the_device_may_lack_their_op(void)
{
    struct setup setup = {2, true, 5000, 20};
    struct result *result = report(setup, &brief_view);
    assert_int_equal(find(result, "cpu-fallback")->severity, SEVERITY_NOTE);
    assert_false(result_has(result, SEVERITY_WARNING));
    assert_false(
        result_has(report((struct setup){2, false, 5000, 20}, &brief_view), SEVERITY_WARNING));
    setup.on_cpu = LAYERS;
    assert_int_equal(find(report(setup, &brief_view), "cpu-fallback")->severity, SEVERITY_WARNING);
}

static long per_mille(struct value share)
{
    return (long)(share.real * 1000 + 0.5);
}

/* 40,000 bytes in 20 µs are 2 GB/s, and with the norm 42,000 bytes take 22 µs. */
static void test_bandwidth_is_bytes_over_the_kernels_own_time(void)
{
    struct setup setup = {.device_us = 20, .card = "Toy 100"};
    struct result *result = report(setup, &roofline_view);
    assert_int_equal(per_mille(cell_of(result, "roofline", "MUL_MAT", "bandwidth_share")), 500);
    assert_int_equal(per_mille(cell_of(result, "roofline", "RMS_NORM", "bandwidth_share")), 250);
    assert_int_equal(per_mille(result_get(result, "device_bandwidth_share")), 477);

    setup.card = "Another";
    result = report(setup, &roofline_view);
    assert_int_equal((uint64_t)result_get(result, "device_bytes_per_s").real, 42000000000 / 22);
    assert_int_equal(result_get(result, "device_bandwidth_share").type, VALUE_NULL);
    assert_int_equal(cell_of(result, "roofline", "MUL_MAT", "bandwidth_share").type, VALUE_NULL);
}

RUN_TESTS(TEST(test_idle_time_is_shared_out_by_what_the_host_did),
          TEST(test_the_time_between_two_requests_is_no_tokens),
          TEST(test_a_kernel_without_times_leaves_gaps_and_gain_unknown),
          TEST(test_copies_have_their_direction_tensor_and_both_times),
          TEST(test_a_copy_belongs_to_its_call_though_the_two_clocks_disagree),
          TEST(test_memory_is_what_was_held_at_once),
          TEST(test_the_estimated_gain_is_what_moving_brings),
          TEST(test_there_is_no_estimate_without_a_like_layer_on_the_device),
          TEST(test_the_note_says_how_many_layers_fit),
          TEST(test_experts_on_the_cpu_are_a_warning_only_if_the_device_may_lack_their_op),
          TEST(test_bandwidth_is_bytes_over_the_kernels_own_time))
