/* Keeps a process's mappings, and walks a copied stack by their rules. */
#include "tool/symbols/address_space.h"

static int by_start(const void *a, const void *b)
{
    return ORDER(((const struct code_mapping *)a)->start, ((const struct code_mapping *)b)->start);
}

static int by_address(const void *address, const void *item)
{
    const struct code_mapping *mapping = item;
    uint64_t sought = *(const uint64_t *)address;
    return sought < mapping->start ? -1 : sought >= mapping->end;
}

void address_space_map(struct address_space *space, uint64_t start, uint64_t size, uint64_t offset,
                       const char *path)
{
    uint64_t end = start + size;
    struct code_mapping rest = {0}; /* of the one that reaches past the end */
    size_t kept = 0;
    vector_each (old, &space->mappings) {
        if (old->start < end && old->end > end)
            rest = (struct code_mapping){end, old->end, old->offset + end - old->start, old->file};
        if (old->start < start)
            old->end = MIN(old->end, start);
        if (old->start < start || old->start >= end)
            space->mappings.items[kept++] = *old;
    }
    space->mappings.count = kept;
    if (rest.end)
        *vector_push(&space->mappings) = rest;
    struct code_file *file = starts_with(path, "//") ? NULL : code_file_at(space->files, path);
    *vector_push(&space->mappings) = (struct code_mapping){start, end, offset, file};
    vector_sort(&space->mappings, by_start);
}

void address_space_copy(struct address_space *space, const struct address_space *parent)
{
    vector_each (mapping, &parent->mappings)
        *vector_push(&space->mappings) = *mapping;
}

void address_space_clear(struct address_space *space)
{
    release(space->mappings.items);
    release(space->python.trampolines.items);
    *space = (struct address_space){space->files, space->pid};
}

/* It has no function if there is no code at the address. */
static struct code_site site_at(struct address_space *space, const struct frame_state *state,
                                uint64_t address, bool is_in_call)
{
    const struct code_mapping *mapping =
        space->mappings.count ? bsearch(&address, space->mappings.items, space->mappings.count,
                                        sizeof *mapping, by_address)
                              : NULL;
    if (!mapping)
        return (struct code_site){0};
    if (mapping->file)
        return code_site_at(mapping->file, address - mapping->start + mapping->offset);
    const struct code_function *python =
        python_function_at(&space->python, space->files, space->pid, address);
    if (python && is_in_call)
        return (struct code_site){python, frame_rule_of_trampoline(state)};
    return (struct code_site){python ?: code_function_named(space->files, "(generated code)", "")};
}

void address_space_unwind(struct address_space *space, const struct sampled_stack *sample,
                          struct unwinding_end end, struct call_stack *stack)
{
    struct frame_state state = {.known = UINT64_MAX,
                                .stack_start = sample->registers[STACK_POINTER],
                                .stack = sample->stack};
    memcpy(state.registers, sample->registers, sizeof state.registers);
    stack->depth = 0;
    stack->is_whole = false;
    for (bool is_in_call = false; sample->has_registers && stack->depth < DEEPEST_CALL_STACK;) {
        /* A return address may lie past its function's end. */
        struct code_site site =
            site_at(space, &state, state.registers[PROGRAM_COUNTER] - is_in_call, is_in_call);
        if (!site.function)
            break;
        stack->functions[stack->depth++] = site.function;
        /* What calls main() says nothing, and llama-server's frame there is too large to copy. */
        stack->is_whole =
            site.rule.is_outermost || (strcmp(site.function->name, "main") == 0 &&
                                       !ends_with(text_of(site.function->library), ".py"));
        if (stack->is_whole || (end.is_at && end.is_at(end.state, site.function)) ||
            !frame_step_out(&state, &site.rule))
            break;
        is_in_call = !site.rule.is_signal;
    }
    if (stack->depth == 0)
        stack->functions[stack->depth++] = code_function_named(space->files, "(unknown code)", "");
}
