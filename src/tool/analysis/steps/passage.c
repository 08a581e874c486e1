/* Tells one pass as numbered steps. */
#include "tool/analysis/steps/passage.h"

#include <inttypes.h>

#include "core/format/faults.h"
#include "tool/analysis/devices/devices.h"
#include "tool/analysis/steps/faults.h"
#include "tool/analysis/steps/words.h"
#include "tool/base/units.h"

enum {
    NUMBERS = 8,
    LAYERS_SHOWN = 3,
    KERNELS_SHOWN = 3
};

static const enum step numbered[NUMBERS] = {STEP_TOKENIZE, STEP_EMBED,  STEP_BLOCK,
                                            STEP_LM_HEAD,  STEP_SAMPLE, STEP_DETOKENIZE,
                                            STEP_KERNEL,   STEP_BRICKS};

struct telling {
    const struct analysis *analysis;
    const struct step_list *pass;
    struct passage passage;
    struct map hinted; /* codes: a hint is given once in a pass */
};

int step_number(enum step step)
{
    step = step > STEP_BLOCK && step < STEP_LM_HEAD ? STEP_BLOCK : step;
    for (int i = 0; i < NUMBERS; i++) {
        if (numbered[i] == step)
            return i + 1;
    }
    return 0;
}

static const char *heading(enum step step)
{
    return step ? format("[%d/%d] %s", step_number(step), NUMBERS, step_name(step))
                : "outside any step";
}

static struct remark *add_remark(struct telling *telling, unsigned indent, const char *subject)
{
    struct remark *remark = vector_push(&telling->passage.remarks);
    *remark = (struct remark){indent, subject};
    return remark;
}

static void set_fault(struct telling *telling, struct remark *remark,
                      const struct fault_event *fault)
{
    remark->is_fault = true;
    remark->severity = fault->is_warning ? SEVERITY_WARNING : SEVERITY_ERROR;
    remark->verdict =
        format("%s %s: %s", severity_name(remark->severity), fault->code.bytes, fault_words(fault));
    if (!map_holds(&telling->hinted, fault->code))
        remark->hint = fault_hint(fault->code);
    map_number(&telling->hinted, fault->code);
}

static void tell_step(struct telling *telling, size_t index, unsigned indent, const char *subject)
{
    const struct listed_step *step = &telling->pass->steps.items[index];
    const struct listed_step *failed = NULL;
    const char *status = step_status(telling->pass, index, &failed);
    const char *words =
        step_words(telling->analysis->trace, step, telling->analysis->query->verbose);
    if (telling->pass->parts.count > 1 && step->request >= 0)
        words =
            format("request %" PRId64 "%s%s", step->request, words ? ": " : "", words ? words : "");

    struct remark *remark = add_remark(telling, indent, subject);
    remark->ns = count_value(step->duration);
    remark->body = words;
    remark->verdict = strcmp(status, "ok") == 0 ? "OK" : status;
    if (failed && step->faults.count == 0) {
        remark->is_fault = true;
        remark->severity = worst_fault(failed)->is_warning ? SEVERITY_WARNING : SEVERITY_ERROR;
        remark->verdict = format("%s in %s", status, step_name(failed->step));
    }
    vector_each (fault, &step->faults)
        set_fault(telling, fault == step->faults.items ? remark : add_remark(telling, indent, ""),
                  fault);
}

static const char *with_layer(const char *name, int64_t layer)
{
    return layer < 0 ? name : format("%s %" PRId64, name, layer);
}

static const char *hidden_words(uint64_t count)
{
    return count ? format("%s not shown; --verbose shows all", show_count(count)) : NULL;
}

static bool is_in_blocks(const struct listed_step *step)
{
    return step_number(step->step) == step_number(STEP_BLOCK) && !step->is_left_out;
}

static bool layer_fails(const struct step_list *pass, int64_t layer)
{
    vector_each (step, &pass->steps) {
        if (step->layer == layer && (step->faults.count > 0 || step->is_unfinished))
            return true;
    }
    return false;
}

/* Returns false if there are none. */
static bool tell_blocks(struct telling *telling)
{
    const struct step_list *pass = telling->pass;
    const struct query *query = telling->analysis->query;
    uint64_t layers = 0;
    uint64_t hidden = 0;
    uint64_t total_ns = 0;
    bool is_told = false;
    bool is_shown = false;
    int64_t layer = INT64_MIN;
    size_t outer_end = 0;
    size_t after_layers = 0; /* the final norm comes after the total */
    for (size_t i = 0; i < pass->steps.count; i++) {
        const struct listed_step *step = &pass->steps.items[i];
        if (!is_in_blocks(step))
            continue;
        bool is_outer = i >= outer_end;
        if (is_outer && step->layer != layer) {
            layer = step->layer;
            is_shown =
                layer_fails(pass, layer) ||
                (query->layers.is_set ? range_holds(query->layers, layer)
                                      : query->verbose || layer < 0 || layers < LAYERS_SHOWN);
            layers += layer >= 0;
            hidden += layer >= 0 && !is_shown;
        }
        if (is_outer) {
            outer_end = step_extent(pass, i);
            total_ns += layer >= 0 ? (uint64_t)MAX(step->duration, 0) : 0;
        }
        const char *name =
            is_outer ? with_layer(step_name(step->step), layer) : step_name(step->step);
        if (is_shown && step->step == STEP_BLOCK && is_outer)
            tell_step(telling, i, 0, with_layer(heading(STEP_BLOCK), layer));
        else if (is_shown)
            tell_step(telling, i, !is_outer, is_outer ? format("[3/%d] %s", NUMBERS, name) : name);
        is_told = true;
        after_layers = layer >= 0 ? telling->passage.remarks.count : after_layers;
    }
    if (layers > 0) {
        struct remark *last = vector_push(&telling->passage.remarks);
        struct remark *total = telling->passage.remarks.items + after_layers;
        memmove(total + 1, total, (size_t)(last - total) * sizeof *total);
        *total = (struct remark){1, format("all %s", show_plural(layers, "layer")),
                                 uint_value(total_ns), hidden_words(hidden)};
    }
    return is_told;
}

static bool tell_kind(struct telling *telling, enum step kind)
{
    const struct query *query = telling->analysis->query;
    uint64_t told = 0;
    uint64_t hidden = 0;
    for (size_t i = 0; i < telling->pass->steps.count; i++) {
        const struct listed_step *step = &telling->pass->steps.items[i];
        if (step->step != kind || step->is_left_out)
            continue;
        bool is_hidden = kind == STEP_KERNEL && step->faults.count == 0 &&
                         (query->layers.is_set ? !range_holds(query->layers, step->layer)
                                               : told >= KERNELS_SHOWN && !query->verbose);
        hidden += is_hidden;
        told += !is_hidden;
        if (!is_hidden)
            tell_step(telling, i, 0, with_layer(heading(kind), step->layer));
    }
    if (hidden > 0)
        add_remark(telling, 1, format("all %s", show_plural(told + hidden, "launch")))->body =
            hidden_words(hidden);
    return told + hidden > 0;
}

static bool tell_bricks(struct telling *telling)
{
    const struct brick_profile *profile = &telling->pass->profile;
    if (profile->all.count == 0 || steps_hold(telling->pass->left_out, STEP_BRICKS))
        return false;
    struct remark *remark = add_remark(telling, 0, heading(STEP_BRICKS));
    remark->ns = uint_value(profile->all.ns);
    remark->body = times_words(profile->bricks, brick_names, BRICK_LIMIT);
    remark->verdict = "OK";
    add_remark(telling, 1, "by category")->body =
        times_words(profile->categories, category_names, CATEGORY_LIMIT);
    return true;
}

static const char *title_of(const struct step_list *pass)
{
    string_builder title = {0};
    uint64_t tokens = 0;
    if (pass->place.token >= 0)
        append_format(&title, "token %" PRId64 " · ", pass->place.token);
    vector_each (part, &pass->parts)
        tokens += part->count;
    if (pass->parts.count == 1 && pass->parts.items->request >= 0)
        append_format(&title, "request %" PRId64 " · ", pass->parts.items->request);
    else if (pass->parts.count > 1)
        append_format(&title, "%s · ", show_plural(pass->parts.count, "request"));
    append(&title, text_of(pass->place.context ? format("%s of %s", phase_name(pass->place.phase),
                                                        show_plural(tokens, "token"))
                                               : "outside any batch"));
    append(&title, text_of(pass->has_failed ? " · failed" : ""));
    return title.items;
}

struct passage passage_of(const struct analysis *analysis, const struct step_list *pass)
{
    struct telling telling = {analysis, pass, {title_of(pass)}};
    for (int i = 0; i < NUMBERS; i++) {
        enum step kind = numbered[i];
        bool is_told = kind == STEP_BLOCK    ? tell_blocks(&telling)
                       : kind == STEP_BRICKS ? tell_bricks(&telling)
                                             : tell_kind(&telling, kind);
        bool is_expected = pass->parts.count > 0 && !steps_hold(pass->left_out, kind) &&
                           (kind != STEP_TOKENIZE || pass->place.phase == PHASE_PREFILL);
        bool is_on_device = (kind == STEP_BLOCK || kind == STEP_KERNEL) &&
                            analysis->devices->busy->kernels.count > 0;
        if (!is_told && is_expected)
            add_remark(&telling, 0, heading(kind))->verdict =
                is_on_device ? "on the device: see --view kernels" : "not captured";
    }
    tell_kind(&telling, STEP_NONE);
    return telling.passage;
}
