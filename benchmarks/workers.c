/* Decodes with a chain of NODES small products on THREADS of ggml's workers. It writes a line to
 * standard error around one pass in which each worker's waits are timed, and around one of the
 * usual kind. See workers.py. */
#include <stdio.h>
#include <stdlib.h>

#include <ggml-backend.h>
#include <ggml-cpu.h>
#include <sonde/sonde.h>

enum {
    WIDTH = 8,
    PASSES_TO_SETTLE = 2,
    PASSES_WITH_WAITS = 16
};

static void decode(sonde_request *request, ggml_backend_sched_t scheduler,
                   struct ggml_cgraph *graph, const char *label)
{
    sonde_batch_begin_parts(&(sonde_batch_part){request, NULL, 1, -1, SONDE_PASS_DECODE}, 1);
    if (label)
        fprintf(stderr, "pass %s\n", label);
    if (graph)
        ggml_backend_sched_graph_compute(scheduler, graph);
    if (label)
        fprintf(stderr, "done\n");
    sonde_batch_end(0);
}

static void print_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    for (char line[1024]; maps && fgets(line, sizeof line, maps);)
        fprintf(stderr, "map %s", line);
    if (maps)
        fclose(maps);
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: %s THREADS NODES\n", argv[0]);
        return 2;
    }
    struct ggml_context *context = ggml_init((struct ggml_init_params){1 << 20, NULL, true});
    struct ggml_tensor *weight = ggml_new_tensor_2d(context, GGML_TYPE_F32, WIDTH, WIDTH);
    struct ggml_tensor *last = ggml_new_tensor_1d(context, GGML_TYPE_F32, WIDTH);
    for (long nodes = strtol(argv[2], NULL, 10); nodes > 0; nodes--)
        last = ggml_mul_mat(context, weight, last);
    struct ggml_cgraph *graph = ggml_new_graph(context);
    ggml_build_forward_expand(graph, last);

    ggml_backend_t cpu = ggml_backend_cpu_init();
    ggml_backend_cpu_set_n_threads(cpu, (int)strtol(argv[1], NULL, 10));
    ggml_backend_sched_t scheduler = ggml_backend_sched_new(&cpu, NULL, 1, 256, false, false);
    ggml_backend_sched_alloc_graph(scheduler, graph);
    print_mappings();

    sonde_request *request =
        sonde_request_new(sonde_model_new(&(sonde_model_info){sizeof(sonde_model_info), "chain"}));
    for (int pass = 0; pass < PASSES_WITH_WAITS; pass++)
        decode(request, scheduler, pass <= PASSES_TO_SETTLE ? graph : NULL,
               pass == PASSES_TO_SETTLE ? "sampled" : NULL);
    decode(request, scheduler, graph, NULL);
    decode(request, scheduler, graph, "usual");
    return 0;
}
