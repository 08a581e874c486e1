/* Follows the stack pointer, the frame pointer and the return address. Compilers need no more. */
#include "tool/symbols/frame_rule.h"

#include <dwarf.h>

enum {
    FRAME_ADDRESS = REGISTER_COUNT, /* as a base */
    WORD = sizeof(uint64_t)
};

/* Above these, arm64 signs a return address. */
static const uint64_t ADDRESS_BITS = (1ULL << 48) - 1;

static struct frame_value value_from(uint64_t base, uint64_t offset, bool is_loaded)
{
    bool fits = base <= FRAME_ADDRESS && (int64_t)offset == (int32_t)offset;
    return (struct frame_value){fits, is_loaded, (uint8_t)base, (int32_t)offset};
}

/* Some expressions give the value, and others where it is stored. */
static struct frame_value value_of(const Dwarf_Op *ops, size_t count, bool is_stored)
{
    struct frame_value value = {0};
    for (const Dwarf_Op *op = ops; op < ops + count; op++) {
        if (op->atom == DW_OP_call_frame_cfa)
            value = value_from(FRAME_ADDRESS, 0, false);
        else if (op->atom == DW_OP_bregx || op->atom == DW_OP_regx)
            value = value_from(op->number, op->atom == DW_OP_bregx ? op->number2 : 0, false);
        else if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
            value = value_from(op->atom - DW_OP_breg0, op->number, false);
        else if (op->atom == DW_OP_plus_uconst && value.is_known && !value.is_loaded)
            value = value_from(value.base, (uint64_t)value.offset + op->number, false);
        else if (op->atom == DW_OP_deref && !value.is_loaded)
            value.is_loaded = true;
        else if (op->atom != DW_OP_stack_value)
            return (struct frame_value){0};
        is_stored &= op->atom != DW_OP_stack_value && op->atom != DW_OP_regx;
    }
    value.is_known &= !(is_stored && value.is_loaded);
    value.is_loaded |= is_stored;
    return value;
}

/* x86-64's linkers write one expression for all stubs of a PLT: rsp + 8, and 8 more from some byte
 * of a stub on. */
static struct frame_value frame_address_of(Dwarf_Frame *frame, uint64_t address)
{
    static const uint8_t stub[] = {DW_OP_breg7, DW_OP_breg16, DW_OP_lit15, DW_OP_and, 0,
                                   DW_OP_ge,    DW_OP_lit3,   DW_OP_shl,   DW_OP_plus};
    Dwarf_Op *ops = NULL;
    size_t count = 0;
    if (dwarf_frame_cfa(frame, &ops, &count) != 0)
        return (struct frame_value){0};
    bool is_stub = count == COUNT_OF(stub);
    for (size_t i = 0; is_stub && i < count; i++)
        is_stub = !stub[i] || ops[i].atom == stub[i];
    if (!is_stub)
        return value_of(ops, count, false);
    bool has_pushed = (int)(address % 16) >= ops[4].atom - DW_OP_lit0;
    return value_from(STACK_POINTER, ops[0].number + (has_pushed ? WORD : 0), false);
}

static struct frame_value register_of(Dwarf_Frame *frame, int number, bool *is_undefined)
{
    Dwarf_Op space[3];
    Dwarf_Op *ops = NULL;
    size_t count = 0;
    if (dwarf_frame_register(frame, number, space, &ops, &count) != 0)
        return (struct frame_value){0};
    *is_undefined = count == 0 && ops;
    return ops ? value_of(ops, count, true) : value_from((uint64_t)number, 0, false);
}

struct frame_rule frame_rule_at(Dwarf_CFI *tables, uint64_t address)
{
    struct frame_rule rule = {0};
    Dwarf_Frame *frame = NULL;
    if (!tables || dwarf_cfi_addrframe(tables, address, &frame) != 0)
        return rule;
    int return_register = dwarf_frame_info(frame, NULL, NULL, &rule.is_signal);
    rule.frame = frame_address_of(frame, address);
    rule.frame_pointer = register_of(frame, FRAME_POINTER, &(bool){false});
    rule.return_address = register_of(frame, return_register, &rule.is_outermost);
    free(frame);
    return rule;
}

/* It takes two words of stack. Some versions save the frame pointer in one, and point it there. */
struct frame_rule frame_rule_of_trampoline(const struct frame_state *state)
{
    bool has_saved = state->registers[FRAME_POINTER] == state->registers[STACK_POINTER];
    return (struct frame_rule){
        .frame = {true, false, STACK_POINTER, 2 * WORD},
        .frame_pointer = {true, has_saved, FRAME_POINTER, 0},
        .return_address = {true, true, STACK_POINTER, WORD},
    };
}

static bool evaluate(const struct frame_state *state, struct frame_value value, uint64_t frame,
                     uint64_t *result)
{
    bool is_register = value.base != FRAME_ADDRESS;
    if (!value.is_known || (is_register && !(state->known >> value.base & 1)))
        return false;
    *result = (is_register ? state->registers[value.base] : frame) + (uint64_t)value.offset;
    if (!value.is_loaded)
        return true;
    uint64_t at = *result - state->stack_start;
    if (at >= state->stack.size || state->stack.size - at < WORD)
        return false;
    memcpy(result, state->stack.bytes + at, WORD);
    return true;
}

/* In an epilogue, gcc's tables still give the place that a register has been popped from. */
static bool was_popped(const struct frame_state *state, struct frame_value value, uint64_t frame)
{
    return value.is_loaded && value.base == FRAME_ADDRESS &&
           frame + (uint64_t)value.offset < state->stack_start;
}

bool frame_step_out(struct frame_state *state, const struct frame_rule *rule)
{
    uint64_t frame = 0;
    uint64_t return_address = 0;
    if (!evaluate(state, rule->frame, 0, &frame) || frame < state->registers[STACK_POINTER] ||
        !evaluate(state, rule->return_address, frame, &return_address))
        return false;
    uint64_t pointer = state->registers[FRAME_POINTER];
    bool has_pointer = was_popped(state, rule->frame_pointer, frame)
                           ? state->known >> FRAME_POINTER & 1
                           : evaluate(state, rule->frame_pointer, frame, &pointer);
    state->registers[STACK_POINTER] = frame;
    state->registers[FRAME_POINTER] = pointer;
    state->registers[PROGRAM_COUNTER] = return_address & ADDRESS_BITS;
    state->known = 1ULL << STACK_POINTER | (uint64_t)has_pointer << FRAME_POINTER;
    return true;
}
