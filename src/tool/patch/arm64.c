/* Patches a function for arm64: a branch takes the place of one instruction.
 *
 * x16 and x17 are free at every call, since a linker may put code of its own in between. */
#include "tool/patch/machine_code.h"

static const uint32_t BRANCH = 0x14000000;
static const uint32_t BRANCH_X16 = 0xD61F0200;
static const uint32_t LOAD_LITERAL = 0x58000000;
static const uint32_t ADR = 0x10000000;
static const uint32_t ADRP = 0x90000000;
static const uint32_t ADD = 0x91000000;
static const uint32_t BTI_C = 0xD503245F;
static const uint32_t BTI_JC = 0xD50324DF;
static const uint32_t PACIASP = 0xD503233F; /* PACIBSP adds KEY_B; AUTIASP and AUTIBSP add UNDO */
static const uint32_t KEY_B = 0x40;
static const uint32_t UNDO = 0x80;

enum {
    SIZE = 4,
    PAGE_BITS = 12
};

static uint32_t word_at(const struct object *object, uint64_t address)
{
    struct text code = object_bytes(object, address);
    uint32_t word = 0;
    memcpy(&word, code.bytes, code.size >= SIZE ? SIZE : 0);
    return word;
}

static uint64_t last_operand(const cs_insn *instruction)
{
    const cs_arm64 *arm = &instruction->detail->arm64;
    return (uint64_t)arm->operands[arm->op_count - 1].imm;
}

/* BLR may be for a thread's variable, and is then known to keep registers. */
static struct step step_of(const cs_insn *instruction)
{
    const cs_arm64 *arm = &instruction->detail->arm64;
    switch (instruction->id) {
    case ARM64_INS_B:
        return (struct step){arm->cc == ARM64_CC_INVALID ? FLOW_JUMP : FLOW_BRANCH,
                             last_operand(instruction)};
    case ARM64_INS_CBZ:
    case ARM64_INS_CBNZ:
    case ARM64_INS_TBZ:
    case ARM64_INS_TBNZ:
        return (struct step){FLOW_BRANCH, last_operand(instruction)};
    case ARM64_INS_BL:
        return (struct step){FLOW_CALL, last_operand(instruction)};
    case ARM64_INS_BR: /* the PLT jumps through x17 */
        return (struct step){arm->operands[0].reg == ARM64_REG_X17 ? FLOW_UNSEEN : FLOW_END};
    case ARM64_INS_RET:
    case ARM64_INS_BRK:
        return (struct step){FLOW_END};
    default:
        return (struct step){FLOW_ON};
    }
}

static void find_calls(const struct object *object, const struct segment *code, call_list *calls)
{
    for (uint64_t at = code->address; at + SIZE <= code->address + code->bytes.size; at += SIZE) {
        uint32_t word = word_at(object, at);
        if ((word & 0x7C000000) == BRANCH) /* B or BL */
            note_call(object, (struct call){at, at + (uint64_t)((int32_t)(word << 6) >> 4)}, calls);
    }
}

static void emit(struct site *site, uint32_t word)
{
    site_emit(site, &word, SIZE);
}

/* The program has put the slots within reach. */
static uint32_t branch(uint64_t from, uint64_t target)
{
    return BRANCH | ((uint32_t)(target - from) >> 2 & 0x3FFFFFF);
}

static void emit_branch(struct site *site, uint64_t target)
{
    emit(site, branch(site_position(site), target));
}

static void emit_load(struct site *site, uint32_t reg, size_t member)
{
    uint32_t distance = (uint32_t)(site->slot + member - site_position(site));
    emit(site, LOAD_LITERAL | (distance >> 2 & 0x7FFFF) << 5 | reg);
}

static uint32_t with_offset(uint32_t kind, uint32_t reg, uint64_t offset)
{
    return kind | (uint32_t)(offset & 3) << 29 | (uint32_t)(offset >> 2 & 0x7FFFF) << 5 | reg;
}

static bool emit_address(struct site *site, uint32_t reg, uint64_t address)
{
    int64_t pages = (int64_t)(address >> PAGE_BITS) - ((int64_t)site_position(site) >> PAGE_BITS);
    emit(site, with_offset(ADRP, reg, (uint64_t)pages));
    emit(site, ADD | (uint32_t)(address & 0xFFF) << 10 | reg << 5 | reg);
    return pages >= -(1 << 20) && pages < 1 << 20 && reg != 31;
}

static void emit_entry(struct site *site)
{
    if (site->is_careful) {
        emit(site, with_offset(ADR, 17, 3 * (uint64_t)SIZE));
        emit_load(site, 16, offsetof(struct patch_slot, careful_entry));
        emit(site, BRANCH_X16);
    }
    emit_load(site, 9, offsetof(struct patch_slot, hook));
    emit_load(site, 16, offsetof(struct patch_slot, entry));
    emit(site, BRANCH_X16);
    site->patch->original = (uint8_t)site->size;
}

static bool move(struct site *site, const cs_insn *instruction, uint32_t word)
{
    struct step step = step_of(instruction);
    if (instruction->id == ARM64_INS_ADR || instruction->id == ARM64_INS_ADRP)
        return emit_address(site, word & 31, last_operand(instruction));
    if (step.flow == FLOW_BRANCH) {
        /* It now leads past a branch back, to one that reaches its target. */
        bool tests_bit = instruction->id == ARM64_INS_TBZ || instruction->id == ARM64_INS_TBNZ;
        emit(site, (word & ~((tests_bit ? 0x3FFFU : 0x7FFFFU) << 5)) | 2 << 5);
        emit_branch(site, instruction->address + SIZE);
    }
    bool loads_literal = (word & 0x3B000000) == 0x18000000;
    if (step.flow == FLOW_CALL || instruction->id == ARM64_INS_BLR || loads_literal)
        return false;
    if (step.target)
        emit_branch(site, step.target);
    else
        emit(site, word);
    return true;
}

static bool jumps_back(const struct site *site, const struct function *part)
{
    for (uint64_t at = part->address; at < part->address + part->size; at += SIZE) {
        const cs_insn *instruction = disassemble(site->object, at);
        struct step step = instruction ? step_of(instruction) : (struct step){FLOW_ON};
        if (step.flow != FLOW_CALL && step.target == site->patch->address)
            return true;
    }
    return false;
}

/* The careful entry keeps 128 bits of each vector, and no predicates. */
static bool has_caller_with_sve(const struct site *site, const call_list *calls)
{
    vector_each (call, calls) {
        const struct function *caller = call->target == site->function->address
                                            ? object_function_at(site->object, call->address)
                                            : NULL;
        for (uint64_t at = 0; caller && at < caller->size; at += SIZE) {
            if ((word_at(site->object, caller->address + at) >> 25 & 0xF) == 2)
                return true;
        }
    }
    return false;
}

static const char *make_patch(struct site *site, const call_list *calls)
{
    struct patch *patch = site->patch;
    /* An indirect call must still land on these. */
    uint32_t first = word_at(site->object, patch->function);
    bool signs = (first & ~KEY_B) == PACIASP;
    patch->address = patch->function + (signs || first == BTI_C || first == BTI_JC ? SIZE : 0);
    if (patch->address + SIZE > patch->function + site->function->size)
        return "it is too short";
    uint32_t word = word_at(site->object, patch->address);
    uint32_t jump = branch(patch->address, site_position(site));
    patch->jump_size = patch->replaced_size = SIZE;
    memcpy(patch->jump, &jump, SIZE);
    memcpy(patch->replaced, &word, SIZE);

    if (signs)
        emit(site, first + UNDO);
    emit_entry(site);
    if (signs)
        emit(site, first);
    const cs_insn *instruction = disassemble(site->object, patch->address);
    if (!instruction || !move(site, instruction, word))
        return "it begins with an instruction that cannot be moved";
    emit_branch(site, patch->address + SIZE);
    if (jumps_back(site, site->function))
        return "it jumps back into its first instructions";
    return site->is_careful && has_caller_with_sve(site, calls)
               ? "its caller may keep values in SVE registers"
               : NULL;
}

const struct instruction_set arm64_instructions = {CS_ARCH_ARM64, CS_MODE_ARM, step_of, find_calls,
                                                   make_patch};
