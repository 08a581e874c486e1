/* Capstone, and what both instruction sets need. */
#include "tool/patch/machine_code.h"

#include <dlfcn.h>

/* Loaded when it is needed: its relocations would slow every start of Sonde. */
static _Thread_local struct {
    __typeof__(cs_open) *open;
    __typeof__(cs_close) *close;
    __typeof__(cs_option) *option;
    __typeof__(cs_disasm_iter) *disasm_iter;
    csh handle;
    cs_insn instruction;
    cs_detail detail;
} capstone;

static void close_disassembler(void *unused)
{
    capstone.close(&capstone.handle);
}

bool disassembler_open(const struct instruction_set *set)
{
    void *library = dlopen(format("libcapstone.so.%d", CS_API_MAJOR), RTLD_LAZY);
#define FIND(name) (capstone.name = dlsym(library, "cs_" #name))
    if (!library || !FIND(open) || !FIND(close) || !FIND(option) || !FIND(disasm_iter) ||
        capstone.open(set->architecture, set->mode, &capstone.handle) != CS_ERR_OK)
        return false;
    defer(close_disassembler, NULL);
    return capstone.option(capstone.handle, CS_OPT_DETAIL, CS_OPT_ON) == CS_ERR_OK;
}

const cs_insn *disassemble(const struct object *object, uint64_t address)
{
    struct text code = object_bytes(object, address);
    const uint8_t *bytes = (const uint8_t *)code.bytes;
    capstone.instruction.detail = &capstone.detail;
    return code.size > 0 && capstone.disasm_iter(capstone.handle, &bytes, &code.size, &address,
                                                 &capstone.instruction)
               ? &capstone.instruction
               : NULL;
}

void site_emit(struct site *site, const void *bytes, size_t size)
{
    if (size > sizeof site->patch->slot.code - site->size)
        fail("the start of %s does not fit its slot", site->function->name);
    memcpy(site->patch->slot.code + site->size, bytes, size);
    site->size += size;
}

void note_call(const struct object *object, struct call call, call_list *calls)
{
    const struct function *callee = object_function_at(object, call.target);
    if (callee && callee->address == call.target)
        *vector_push(calls) = call;
}
