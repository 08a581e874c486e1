/* Runs experiments, from whichever thread passes a progress point.
 *
 * The first points only fix how many an experiment takes, so that each has the same work. Then come
 * pairs: a span with a speed-up, and its control with none, in random order. The pairs are drawn
 * from a shuffled deck. Each trial runs as long again before it is measured, for queues to settle.
 */
#include <link.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "core/quantity.h"
#include "core/random.h"
#include "target/probes/causal/delays.h"
#include "target/recorder/recorder.h"

enum {
    MOST_SPANS = 64,
    MOST_SPEEDUPS = 16,
    LEAST_POINTS = 4,
    LONGEST_NAME = 256
};

/* In thousandths. Reports lead with 20%, so it is tried most. */
static const char USUAL_SPEEDUPS[] = "200,200,200,100,400,600,800";

static const char SPINS[] = "whose threads spin while they wait, and so would pause twice";
static const char HAS_DEVICE[] = "and a device cannot be paused";

static const struct {
    const char *file; /* how its name begins */
    const char *name;
    const char *why;
} obstacles[] = {
    {"libggml", "ggml", SPINS},          {"libgomp", "OpenMP", SPINS},
    {"libomp", "OpenMP", SPINS},         {"libiomp", "OpenMP", SPINS},
    {"libcuda.so", "CUDA", HAS_DEVICE},  {"libhsa-runtime", "HSA", HAS_DEVICE},
    {"libvulkan", "Vulkan", HAS_DEVICE}, {"libOpenCL", "OpenCL", HAS_DEVICE},
};

enum progress_stage {
    UNSTARTED,
    CALIBRATING,
    SETTLING,
    MEASURING,
    REFUSED
};

static const uint32_t NOT_CHOSEN = UINT32_MAX;

static _Atomic uint32_t spans[MOST_SPANS]; /* that have ended, from the first on */
static atomic_bool has_fixed_spans;
static _Atomic uint32_t progress = UINT32_MAX; /* its name; 0 for tokens */
static _Atomic uint64_t points, boundary;
static atomic_flag is_advancing = ATOMIC_FLAG_INIT;

/* For the thread that has set that flag. */
static struct {
    enum progress_stage stage;
    uint64_t length; /* of an experiment, in points */
    uint64_t first_point;
    struct trial_totals first;
    double speedups[MOST_SPEEDUPS];
    size_t speedup_count;
    struct dice dice;
    size_t deck[MOST_SPANS * MOST_SPEEDUPS];
    size_t cards_left;
    uint64_t trials;
    uint32_t span; /* these three are the pair's */
    double speedup;
    size_t control;
} plan;

static void add_span(uint32_t span)
{
    for (size_t i = 0; span && i < MOST_SPANS; i++) {
        uint32_t there = spans[i];
        if (there == span ||
            (!there && (atomic_compare_exchange_strong(&spans[i], &there, span) || there == span)))
            return;
    }
}

static void read_choices(void)
{
    const char *given = getenv(CAUSAL_SPEEDUPS_VARIABLE);
    const char *at = given ? given : USUAL_SPEEDUPS;
    for (int64_t number = 0; plan.speedup_count < MOST_SPEEDUPS && (number = take_number(&at)) > 0;
         at += *at == ',')
        plan.speedups[plan.speedup_count++] = (double)MIN(number, 1000) / 1000;
    for (const char *names = getenv(CAUSAL_SPANS_VARIABLE); names && *names;
         names += *names == ',') {
        struct text name = {names, strcspn(names, ",")};
        add_span(recorder_define(EVENT_NAME, &(struct name_event){name}));
        names += name.size;
    }
    plan.dice.seed = clock_ns(CLOCK_REALTIME);
}

static int find_obstacle(struct dl_phdr_info *library, size_t size, void *found)
{
    const char *slash = strrchr(library->dlpi_name, '/');
    for (size_t i = 0; i < COUNT_OF(obstacles); i++) {
        if (starts_with(slash ? slash + 1 : library->dlpi_name, obstacles[i].file))
            *(size_t *)found = MIN(*(size_t *)found, i);
    }
    return 0;
}

static bool is_refused(void)
{
    size_t found = SIZE_MAX;
    dl_iterate_phdr(find_obstacle, &found);
    if (found == SIZE_MAX)
        return false;
    char message[LONGEST_NAME];
    snprintf(message, sizeof message,
             "Live experiments would not be valid here: the program uses %s, %s.",
             obstacles[found].name, obstacles[found].why);
    recorder_notice("causal-invalid", true, message,
                    "`sonde report --view causal` gives the what-if from the trace instead.");
    return true;
}

/* Returns false while no span has ended. */
static bool draw_pair(void)
{
    size_t count = 0;
    while (count < MOST_SPANS && spans[count])
        count++;
    if (plan.cards_left == 0) {
        plan.cards_left = count * plan.speedup_count;
        dice_shuffle(&plan.dice, plan.deck, plan.cards_left);
    }
    if (plan.cards_left == 0)
        return false;
    size_t card = plan.deck[--plan.cards_left];
    plan.span = spans[card / plan.speedup_count];
    plan.speedup = plan.speedups[card % plan.speedup_count];
    plan.control = dice_below(&plan.dice, 2);
    return true;
}

static double present_speedup(void)
{
    return plan.trials % 2 == plan.control ? 0 : plan.speedup;
}

static enum progress_stage begin_trial(void)
{
    if (plan.trials % 2 == 0 && is_refused()) {
        trial_begin(0, 0);
        return REFUSED;
    }
    if (plan.trials % 2 == 0 && !draw_pair())
        return CALIBRATING;
    trial_begin(plan.span, present_speedup());
    return SETTLING;
}

static void advance(uint64_t point)
{
    struct trial_totals totals = trial_totals();
    uint64_t done = point - plan.first_point;
    uint64_t elapsed = (uint64_t)(totals.now - plan.first.now);
    switch (plan.stage) {
    case UNSTARTED:
        read_choices();
        plan.stage = is_refused() ? REFUSED : CALIBRATING;
        break;
    case CALIBRATING:
        if (done < LEAST_POINTS || elapsed < recorder_session()->experiment_ns)
            return;
        plan.length = done;
        plan.stage = begin_trial();
        break;
    case SETTLING:
        plan.stage = MEASURING;
        break;
    case MEASURING:
        EMIT(EXPERIMENT, experiment, plan.span, plan.trials / 2, present_speedup(), progress, done,
             elapsed, (uint64_t)MAX(totals.delay - plan.first.delay, 0),
             totals.count - plan.first.count, (uint64_t)(totals.running - plan.first.running));
        plan.trials++;
        plan.stage = begin_trial();
        break;
    case REFUSED:
        break;
    }
    plan.first_point = point;
    plan.first = totals;
    boundary =
        plan.stage == REFUSED ? UINT64_MAX : point + (plan.stage == CALIBRATING ? 0 : plan.length);
}

static void pass_point(uint32_t name)
{
    if (progress == NOT_CHOSEN) {
        const char *wanted = getenv(CAUSAL_PROGRESS_VARIABLE);
        uint32_t chosen = !wanted                                 ? name
                          : strcmp(wanted, "token") == 0 && !name ? 0
                                                                  : recorder_name(wanted);
        if (chosen == name)
            atomic_compare_exchange_strong(&progress, &(uint32_t){NOT_CHOSEN}, name);
    }
    if (name != progress)
        return;
    uint64_t point = ++points;
    if (point < boundary || atomic_flag_test_and_set(&is_advancing))
        return;
    if (point >= boundary) {
        OWN_WORK();
        advance(points);
    }
    atomic_flag_clear(&is_advancing);
    delays_catch_up(); /* joins a new trial */
}

static void watch(uint32_t tag)
{
    const struct event_schema *schema = &event_schemas[tag_kind(tag)];
    bool is_point = tag_kind(tag) == EVENT_PROGRESS || tag_kind(tag) == EVENT_TOKEN;
    if (!(is_point || schema->role & ROLE_FOLLOWS) || !delays_enter())
        return;
    delays_catch_up();
    if (schema->role & ROLE_CLOSES) {
        uint32_t span = delays_close_span();
        if (!has_fixed_spans)
            add_span(span);
    }
    if (schema->role & ROLE_OPENS)
        delays_open_span(schema->subject == SUBJECT_NAME ? tag_id(tag) : 0);
    if (is_point)
        pass_point(tag_id(tag));
    delays_leave();
}

__attribute__((constructor)) static void attach(void)
{
    has_fixed_spans = getenv(CAUSAL_SPANS_VARIABLE) != NULL;
    if (recorder_session()->experiment_ns)
        recorder_watcher = watch;
}
