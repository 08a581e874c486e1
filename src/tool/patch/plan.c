/* A file is patched whole or not at all: a hook that missed a free would keep a stale pointer. */
#include "tool/patch/plan.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "tool/base/machine.h"
#include "tool/dialect/ollama_log.h"
#include "tool/dialect/runtime_symbols.h"
#include "tool/patch/machine_code.h"

/* In the search for a call that leaves the file. Most functions make one in their first dozen. */
enum {
    MOST_INSTRUCTIONS = 4000
};

#define OR_BUILD_SHARED "or build with -DBUILD_SHARED_LIBS=ON (docs/static-builds.md)."

struct planner {
    struct object *object;
    const struct instruction_set *set;
    struct patch_request request;
    call_list calls;
    struct patches plan;
};

typedef VECTOR(struct function) function_list;

struct map hooked_functions(void)
{
    const char *path = probe_path("ggml");
    int file = open(path, O_RDONLY | O_CLOEXEC);
    struct object *probe = file >= 0 ? object_open(file, path) : NULL;
    if (file >= 0)
        close(file);
    if (!probe)
        fail("cannot read %s; install Sonde again", path);
    object_list_functions(probe);
    struct map names = {0};
    vector_each (function, &probe->functions) {
        /* The others stand in for libc. */
        if (function->is_exported &&
            (is_runtime_function(function->name) || starts_with(function->name, "_Z")))
            map_number(&names, text_of(function->name));
    }
    return names;
}

/* A compiler that sees all of a function, and of what it calls, lets its callers keep values in the
 * registers that these leave alone. After a call that it cannot follow, they count on none. */
static bool may_keep_registers(const struct planner *planner, uint64_t start)
{
    struct map seen = {0};
    map_number_of(&seen, start);
    size_t budget = MOST_INSTRUCTIONS;
    for (size_t i = 0; i < seen.keys.count; i++) {
        uint64_t at = 0;
        memcpy(&at, seen.keys.items[i].bytes, sizeof at);
        const struct function *function = object_function_at(planner->object, at);
        uint64_t end = function ? function->address + function->size : UINT64_MAX;
        for (const cs_insn *instruction = NULL;
             budget > 0 && at < end && (instruction = disassemble(planner->object, at)); budget--) {
            struct step step = planner->set->step(instruction);
            at += instruction->size;
            if (step.flow == FLOW_UNSEEN)
                return false;
            if (step.target)
                map_number_of(&seen, step.target);
            /* Without a symbol, a call that does not return would lead on into another function. */
            if (step.flow == FLOW_JUMP || step.flow == FLOW_END ||
                (step.flow == FLOW_CALL && !function))
                break;
        }
    }
    return true;
}

/* Returns as make_patch does. */
static const char *add_patch(struct planner *planner, const struct function *function,
                             const char *hook)
{
    struct patch patch = {.function = function->address};
    if ((size_t)snprintf(patch.hook, sizeof patch.hook, "%s", hook) >= sizeof patch.hook)
        return "its name is too long";
    size_t index = planner->plan.patches.count;
    struct site site = {planner->object,
                        function,
                        (uint64_t)planner->request.area + index * sizeof patch.slot,
                        may_keep_registers(planner, function->address),
                        planner->request.has_shadow_stack,
                        &patch};
    const char *problem = planner->set->make_patch(&site, &planner->calls);
    if (!problem)
        *vector_push(&planner->plan.patches) = patch;
    return problem;
}

/* The stub through which ggml_barrier calls OpenMP's barrier, if it calls nothing else. */
static uint64_t openmp_stub(const struct planner *planner, const struct function *barrier)
{
    uint64_t stub = 0;
    const cs_insn *instruction = NULL;
    for (uint64_t at = barrier->address; at < barrier->address + barrier->size;
         at += instruction->size) {
        instruction = disassemble(planner->object, at);
        struct step step =
            instruction ? planner->set->step(instruction) : (struct step){FLOW_UNSEEN};
        bool leaves = step.target && step.target - barrier->address >= barrier->size;
        if (step.flow == FLOW_UNSEEN || (leaves && stub && step.target != stub))
            return 0;
        stub = leaves ? step.target : stub;
    }
    bool is_stub = map_holds(&planner->object->imports, text_of(OPENMP_BARRIER)) &&
                   planner->object->has_all_symbols && !object_function_at(planner->object, stub);
    return is_stub ? stub : 0;
}

static bool is_called_by(const struct planner *planner, uint64_t callee, const char *name)
{
    vector_each (call, &planner->calls) {
        const struct function *caller =
            call->target == callee ? object_function_at(planner->object, call->address) : NULL;
        if (caller && starts_with(caller->name, name))
            return true;
    }
    return false;
}

/* A compiler mostly inlines it into the workers' loop. To see only the other barriers would give
 * wrong waits, and the careful entry is too slow for it. Without it, no waits are timed. */
static void add_barrier(struct planner *planner, const struct function *barrier)
{
    enum {
        STUB_SIZE = 8 /* the shortest, which is a jump through a pointer */
    };
    struct function stub = {openmp_stub(planner, barrier), STUB_SIZE, barrier->name};
    if (stub.address)
        add_patch(planner, &stub, GGML_BARRIER);
    else if (is_called_by(planner, barrier->address, GGML_WORKER_LOOP) &&
             !may_keep_registers(planner, barrier->address))
        add_patch(planner, barrier, GGML_BARRIER);
}

/* As when a linker has folded two that were alike, or a program holds two copies of ggml. */
static bool is_ambiguous(const struct object *object, const struct function *function)
{
    const char *part = format("%s.", function->name);
    vector_each (other, &object->functions) {
        bool has_its_name = strcmp(other->name, function->name) == 0;
        bool is_alias = starts_with(other->name, part);
        if (other->address == function->address ? !has_its_name && !is_alias : has_its_name)
            return true;
    }
    return false;
}

/* A compiler inlines the hooked function into the scheduler, so each backend's own gets its hook.
 * Their addresses are taken, which keeps their arguments as they are. */
static void add_backends(struct planner *planner)
{
    vector_each (function, &planner->object->functions) {
        if (is_backends_split_function(function->name) && !is_ambiguous(planner->object, function))
            add_patch(planner, function, GGML_SPLIT_FUNCTION);
    }
}

static void find_calls(struct planner *planner)
{
    vector_each (segment, &planner->object->segments) {
        if (segment->is_code)
            planner->set->find_calls(planner->object, segment, &planner->calls);
    }
}

/* As after -Bsymbolic: it calls its own exported functions, and never through the loader. */
static bool passes_loader_by(const struct planner *planner, const function_list *defined)
{
    vector_each (function, defined) {
        if (function->is_exported && map_holds(&planner->object->imports, text_of(function->name)))
            return false;
    }
    vector_each (call, &planner->calls) {
        vector_each (function, defined) {
            if (function->is_exported && call->target == function->address &&
                call->address - function->address >= function->size)
                return true;
        }
    }
    return false;
}

static function_list needing_patches(struct planner *planner, const struct map *hooked)
{
    function_list defined = {0}, needing = {0};
    vector_each (function, &planner->object->functions) {
        if (map_holds(hooked, text_of(function->name)))
            *vector_push(&defined) = *function;
    }
    if (defined.count > 0)
        find_calls(planner);
    bool needs_all = planner->object->is_program || passes_loader_by(planner, &defined);
    vector_each (function, &defined) {
        if (needs_all || !function->is_exported)
            *vector_push(&needing) = *function;
    }
    return needing;
}

/* Clang changes the arguments of a function that nothing else can call, and keeps its name. */
static bool may_be_changed(const struct object *object, const struct function *function)
{
    return object->is_by_clang && function->is_static;
}

static struct patches declined(const struct object *object, const char *reason, const char *hint)
{
    return (struct patches){
        .code = "static-ggml",
        .message = format("%s links ggml statically or hides it, and %s.", object->path, reason),
        .hint = hint};
}

static struct patches declined_for_lto(const struct object *object)
{
    return declined(object, "link-time optimization has merged the functions that Sonde hooks",
                    "Build it without -flto and with -DGGML_LTO=OFF, " OR_BUILD_SHARED);
}

static const struct function *function_named(const struct object *object, const char *name)
{
    vector_each (function, &object->functions) {
        if (strcmp(function->name, name) == 0)
            return function;
    }
    return NULL;
}

/* For a file in which no hooked function is out of the loader's reach, as far as symbols say. */
static struct patches check_for_nameless_ggml(const struct object *object)
{
    const struct function *core = function_named(object, GGML_CORE_FUNCTION);
    if ((core && core->is_exported) || !object_has_constant(object, GGML_TELLTALE))
        return (struct patches){0};
    return object->has_lto
               ? declined_for_lto(object)
               : declined(object, "it has been stripped of the symbols that Sonde needs",
                          "Use a build that is not stripped, or put its debug file "
                          "beside it, " OR_BUILD_SHARED);
}

static void list_private_functions(struct planner *planner)
{
    const struct object *object = planner->object;
    vector_each (function, &object->functions) {
        struct private_function listed = {function->address};
        if ((object->is_program || !function->is_exported) && is_runtime_function(function->name) &&
            !may_be_changed(object, function) && !strchr(function->name, '.') &&
            planner->plan.functions.count < PATCH_MOST_FUNCTIONS &&
            (size_t)snprintf(listed.name, sizeof listed.name, "%s", function->name) <
                sizeof listed.name)
            *vector_push(&planner->plan.functions) = listed;
    }
}

static struct patches plan_for(struct object *object, const struct map *hooked,
                               struct patch_request request)
{
    object_list_functions(object);
    struct planner planner = {
        object, object->machine == EM_X86_64 ? &x86_instructions : &arm64_instructions, request};
    function_list needing = needing_patches(&planner, hooked);
    if (needing.count == 0)
        return check_for_nameless_ggml(object);
    if (object->has_lto)
        return declined_for_lto(object);
    if (!disassembler_open(planner.set))
        return declined(object, "Sonde needs the Capstone library to hook it",
                        format("Install libcapstone%d, " OR_BUILD_SHARED, CS_API_MAJOR));
    vector_each (function, &needing) {
        if (may_be_changed(object, function))
            return declined_for_lto(object);
    }
    vector_each (function, &needing) {
        if (strcmp(function->name, GGML_BARRIER) == 0) {
            add_barrier(&planner, function);
            continue;
        }
        if (strcmp(function->name, GGML_SPLIT_FUNCTION) == 0)
            add_backends(&planner);
        const char *problem = is_ambiguous(object, function)
                                  ? "another function shares its name or its code"
                                  : add_patch(&planner, function, function->name);
        if (problem)
            return declined(object,
                            format("%s cannot be hooked, since %s", function->name, problem),
                            "Build it with other compiler flags, " OR_BUILD_SHARED);
    }
    list_private_functions(&planner);
    return planner.plan;
}

static bool reaches(const struct object *object, const struct patches *plan, const char *name)
{
    const struct function *function = function_named(object, name);
    return function && (plan->patches.count > 0 || (function->is_exported && !object->is_program));
}

struct patches plan_patches(int file, const char *path, const struct map *hooked,
                            struct patch_request request)
{
    struct object *object = object_open(file, path);
    if (object && object_has_go_build_info(object, OLLAMA_BUILD_INFO))
        return (struct patches){.is_ollama = true};
    if (!object || (object->machine != EM_X86_64 && object->machine != EM_AARCH64) ||
        !may_hold_ggml(object->dynamic_names))
        return (struct patches){0};
    struct patches plan = plan_for(object, hooked, request);
    plan.has_ggml = reaches(object, &plan, GGML_CORE_FUNCTION);
    plan.has_llama = reaches(object, &plan, LLAMA_FUNCTION);
    plan.is_pruned =
        plan.has_llama && plan.patches.count > 0 && !function_named(object, LLAMA_RARE_FUNCTION);
    plan.has_llama &= !plan.is_pruned;
    plan.has_whisper = reaches(object, &plan, WHISPER_FUNCTION);
    return plan;
}
