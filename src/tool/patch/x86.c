/* Patches a function for x86-64: a jump of five bytes takes the place of its first instructions. */
#include "tool/patch/machine_code.h"

enum {
    CALL = 0xE8,
    JUMP = 0xE9,
    ESCAPE = 0x0F,       /* before a BRANCH */
    BRANCH = 0x80,       /* with its condition in the lower four bits */
    SHORT_BRANCH = 0x70, /* likewise */
    CONDITION = 0x0F,
    JUMP_SIZE = 5,
    SHORT_REACH = 128
};

#define EMIT(site, bytes) site_emit(site, bytes, sizeof(bytes) - 1)

static int32_t int32_at(const void *bytes)
{
    int32_t value = 0;
    memcpy(&value, bytes, sizeof value);
    return value;
}

static bool is_in_group(const cs_insn *instruction, uint8_t group)
{
    return memchr(instruction->detail->groups, group, instruction->detail->groups_count) != NULL;
}

/* Its operand whose address counts from the next instruction, or NULL. */
static const cs_x86_op *relative_operand(const cs_insn *instruction)
{
    const cs_x86 *x86 = &instruction->detail->x86;
    for (const cs_x86_op *operand = x86->operands; operand < x86->operands + x86->op_count;
         operand++) {
        if (operand->type == X86_OP_MEM &&
            (operand->mem.base == X86_REG_RIP || operand->mem.base == X86_REG_EIP))
            return operand;
    }
    return NULL;
}

static struct step step_of(const cs_insn *instruction)
{
    const cs_x86_op *operand = instruction->detail->x86.operands;
    bool is_call = is_in_group(instruction, CS_GRP_CALL);
    if (is_in_group(instruction, CS_GRP_RET) || instruction->id == X86_INS_UD2)
        return (struct step){FLOW_END};
    if (!is_call && !is_in_group(instruction, CS_GRP_JUMP) &&
        !is_in_group(instruction, CS_GRP_BRANCH_RELATIVE))
        return (struct step){FLOW_ON};
    if (operand->type == X86_OP_IMM)
        return (struct step){is_call                          ? FLOW_CALL
                             : instruction->id == X86_INS_JMP ? FLOW_JUMP
                                                              : FLOW_BRANCH,
                             (uint64_t)operand->imm};
    /* `call *(%rax)` may be for a thread's variable, and is then known to keep registers. */
    bool may_keep =
        operand->type == X86_OP_MEM && operand->mem.base == X86_REG_RAX && operand->mem.disp == 0;
    if (relative_operand(instruction) || (is_call && !may_keep))
        return (struct step){FLOW_UNSEEN};
    return (struct step){is_call ? FLOW_ON : FLOW_END};
}

static void find_calls(const struct object *object, const struct segment *code, call_list *calls)
{
    const uint8_t *bytes = (const uint8_t *)code->bytes.bytes;
    for (size_t at = 0; at + JUMP_SIZE <= code->bytes.size; at++) {
        if (bytes[at] != CALL && bytes[at] != JUMP)
            continue;
        uint64_t address = code->address + at;
        note_call(object,
                  (struct call){address, address + JUMP_SIZE + (uint64_t)int32_at(bytes + at + 1)},
                  calls);
    }
}

/* The last four bytes of an instruction. The program has put the slots within reach. */
static void emit_distance(struct site *site, uint64_t target)
{
    int32_t distance = (int32_t)(target - site_position(site) - sizeof distance);
    site_emit(site, &distance, sizeof distance);
}

static void emit_entry(struct site *site)
{
    if (site->is_careful) {
        EMIT(site, "\x41\x53");                     /* push %r11 */
        EMIT(site, "\x4C\x8D\x1D\x07\x00\x00\x00"); /* lea (what follows the jump), %r11 */
        EMIT(site, "\x3E\xFF\x25");                 /* notrack jmp *careful_entry */
        emit_distance(site, site->slot + offsetof(struct patch_slot, careful_entry));
    }
    EMIT(site, "\xF3\x0F\x1E\xFA\x4C\x8B\x1D"); /* endbr64; mov hook, %r11 */
    emit_distance(site, site->slot + offsetof(struct patch_slot, hook));
    EMIT(site, "\x3E\xFF\x25"); /* notrack jmp *entry */
    emit_distance(site, site->slot + offsetof(struct patch_slot, entry));
    site->patch->original = (uint8_t)site->size;
    EMIT(site, "\xF3\x0F\x1E\xFA"); /* endbr64 */
}

/* A call from the slot could not be unwound, so it must seem to come from the function. */
static void emit_return_address(struct site *site, uint64_t address)
{
    EMIT(site, "\x50\x50\x48\x8D\x05"); /* push %rax; push %rax; lea address, %rax */
    emit_distance(site, address);
    EMIT(site, "\x48\x89\x44\x24\x08\x58"); /* mov %rax, 8(%rsp); pop %rax */
}

static bool move_branch(struct site *site, const cs_insn *instruction, uint64_t target)
{
    const uint8_t *opcode = instruction->detail->x86.opcode;
    bool is_short = (opcode[0] & ~CONDITION) == SHORT_BRANCH;
    if (!is_short && !(opcode[0] == ESCAPE && (opcode[1] & ~CONDITION) == BRANCH))
        return false;
    site_emit(site, (uint8_t[]){ESCAPE, BRANCH | (opcode[!is_short] & CONDITION)}, 2);
    emit_distance(site, target);
    return true;
}

static bool move_plainly(struct site *site, const cs_insn *instruction)
{
    uint8_t bytes[sizeof instruction->bytes];
    memcpy(bytes, instruction->bytes, instruction->size);
    const cs_x86_op *relative = relative_operand(instruction);
    if (relative) {
        size_t at = instruction->detail->x86.encoding.disp_offset;
        int64_t moved = relative->mem.disp + (int64_t)(instruction->address - site_position(site));
        if (relative->mem.base != X86_REG_RIP || at == 0 || at + 4 > instruction->size ||
            int32_at(bytes + at) != relative->mem.disp || moved != (int32_t)moved)
            return false;
        memcpy(bytes + at, &(int32_t){(int32_t)moved}, 4);
    }
    site_emit(site, bytes, instruction->size);
    return true;
}

static bool move(struct site *site, const cs_insn *instruction)
{
    struct step step = step_of(instruction);
    uint64_t next = instruction->address + instruction->size;
    const cs_x86_op *pointer = relative_operand(instruction);
    if (is_in_group(instruction, CS_GRP_CALL)) {
        if (site->has_shadow_stack || (step.flow != FLOW_CALL && !pointer))
            return false;
        emit_return_address(site, next);
        site_emit(site, pointer ? "\xFF\x25" : "\xE9", pointer ? 2 : 1);
        emit_distance(site, pointer ? next + (uint64_t)pointer->mem.disp : step.target);
        return true;
    }
    if (step.flow == FLOW_JUMP) {
        EMIT(site, "\xE9");
        emit_distance(site, step.target);
        return true;
    }
    return step.flow == FLOW_BRANCH ? move_branch(site, instruction, step.target)
                                    : move_plainly(site, instruction);
}

static bool is_padding(const struct site *site, const cs_insn *instruction)
{
    return (instruction->id == X86_INS_NOP || instruction->id == X86_INS_INT3) &&
           site->object->has_all_symbols && !object_function_at(site->object, instruction->address);
}

static const char *move_start(struct site *site)
{
    struct patch *patch = site->patch;
    uint64_t end = site->function->address + site->function->size;
    while (patch->replaced_size < JUMP_SIZE) {
        const cs_insn *instruction =
            disassemble(site->object, patch->address + patch->replaced_size);
        if (instruction && instruction->address >= end && !is_padding(site, instruction))
            return "it is too short";
        if (!instruction || !move(site, instruction))
            return "it begins with an instruction that cannot be moved";
        memcpy(patch->replaced + patch->replaced_size, instruction->bytes, instruction->size);
        patch->replaced_size += (uint8_t)instruction->size;
    }
    EMIT(site, "\xE9");
    emit_distance(site, patch->address + patch->replaced_size);
    return NULL;
}

/* From elsewhere, the start of a function is reached as a call would reach it. */
static bool is_replaced(const struct site *site, uint64_t target, bool counts_start)
{
    return target - site->patch->address < site->patch->replaced_size &&
           (counts_start || target != site->function->address);
}

/* Whether any four bytes might be the distance of a jump into what is replaced. */
static bool has_far_jump(const struct site *site, uint64_t address, size_t size, bool counts_start)
{
    struct text code = object_bytes(site->object, address);
    const uint8_t *bytes = (const uint8_t *)code.bytes;
    for (size_t at = 0; at + JUMP_SIZE <= MIN(size, code.size); at++) {
        bool is_jump = bytes[at] == JUMP ||
                       (at > 0 && bytes[at - 1] == ESCAPE && (bytes[at] & ~CONDITION) == BRANCH);
        if (is_jump &&
            is_replaced(site, address + at + JUMP_SIZE + (uint64_t)int32_at(bytes + at + 1),
                        counts_start))
            return true;
    }
    return false;
}

/* A switch's table holds distances from its own start, or else addresses. It has ended where an
 * entry leads out of the code. */
static bool table_leads_back(const struct site *site, uint64_t address, bool is_relative)
{
    struct text table = object_bytes(site->object, address);
    for (size_t at = 0; at + 4 <= table.size; at += is_relative ? 4 : 8) {
        uint64_t target = (uint64_t)int32_at(table.bytes + at) + (is_relative ? address : 0);
        if (!object_is_code(site->object, target))
            return false;
        if (is_replaced(site, target, false))
            return true;
    }
    return false;
}

/* Whether the function takes the address of a label there, or of a table with one. */
static bool has_computed_jump(const struct site *site)
{
    const struct function *function = site->function;
    struct text code = object_bytes(site->object, function->address);
    for (size_t at = 1; at + 4 <= MIN(function->size, code.size); at++) {
        uint64_t value = (uint64_t)int32_at(code.bytes + at);
        uint64_t relative = function->address + at + 4 + value;
        bool is_lea = at >= 2 && (uint8_t)code.bytes[at - 2] == 0x8D &&
                      ((uint8_t)code.bytes[at - 1] & 0xC7) == 0x05;
        bool is_indexed = ((uint8_t)code.bytes[at - 1] & 0xC7) == 0xC5; /* table(,index,8) */
        if ((is_lea &&
             (is_replaced(site, relative, false) || table_leads_back(site, relative, true))) ||
            (is_indexed && table_leads_back(site, value, false)))
            return true;
    }
    return false;
}

static bool has_jump_from_other_part(const struct site *site)
{
    const struct object *object = site->object;
    const char *cold = format("%s.cold", site->function->name);
    vector_each (other, &object->functions) {
        if (starts_with(other->name, cold) && has_far_jump(site, other->address, other->size, true))
            return true;
    }
    vector_each (segment, &object->segments) {
        if (!object->has_all_symbols && segment->is_code &&
            has_far_jump(site, segment->address, segment->bytes.size, false))
            return true;
    }
    return false;
}

/* Short jumps are decoded. The rest are sought by their bytes, which cannot miss one, and spares
 * the disassembler the vector instructions that it may not know. */
static const char *check_jumps(const struct site *site)
{
    static const char jumps_back[] = "it jumps back into its first instructions";
    const struct function *function = site->function;
    uint64_t end = MIN(function->address + function->size,
                       site->patch->address + site->patch->replaced_size + SHORT_REACH);
    for (uint64_t at = function->address; at < end;) {
        const cs_insn *instruction = disassemble(site->object, at);
        if (!instruction)
            return "the disassembler does not know one of its instructions";
        struct step step = step_of(instruction);
        if (step.target && is_replaced(site, step.target, step.flow != FLOW_CALL))
            return jumps_back;
        at += instruction->size;
    }
    return has_far_jump(site, function->address, function->size, true) || has_computed_jump(site) ||
                   has_jump_from_other_part(site)
               ? jumps_back
               : NULL;
}

static const char *make_patch(struct site *site, const call_list *calls)
{
    struct patch *patch = site->patch;
    const cs_insn *first = disassemble(site->object, patch->function);
    patch->address = patch->function + (first && first->id == X86_INS_ENDBR64 ? first->size : 0);
    int32_t distance = (int32_t)(site_position(site) - patch->address - JUMP_SIZE);
    patch->jump_size = JUMP_SIZE;
    patch->jump[0] = JUMP;
    memcpy(patch->jump + 1, &distance, sizeof distance);
    emit_entry(site);
    const char *problem = move_start(site);
    return problem ? problem : check_jumps(site);
}

const struct instruction_set x86_instructions = {CS_ARCH_X86, CS_MODE_64, step_of, find_calls,
                                                 make_patch};
