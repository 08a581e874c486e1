/* Asks which vector instructions an x86 CPU and its kernel support.
 *
 * __builtin_cpu_supports() does not know F16C in clang 14. It also brings a constructor that asks
 * the CPU as each process starts, and in a virtual machine every such question traps. */
#ifndef CORE_TENSOR_X86_H
#define CORE_TENSOR_X86_H

#include <cpuid.h>

#include "core/common.h"

/* Bits of XCR0: the registers that the kernel saves. */
enum {
    X86_AVX_REGISTERS = 0x06,
    X86_AVX512_REGISTERS = 0xE6
};

/* `basic` has bits of ECX in CPUID's leaf 1, and `extended` has bits of EBX in leaf 7. */
static inline bool x86_supports(unsigned basic, unsigned extended, unsigned registers)
{
    unsigned eax = 0;
    unsigned ebx = 0;
    unsigned ecx = 0;
    unsigned edx = 0;
    basic |= bit_OSXSAVE; /* without which XGETBV faults */
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || (ecx & basic) != basic)
        return false;
    if (!__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) || (ebx & extended) != extended)
        return false;
    __asm__ volatile("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
    return (eax & registers) == registers;
}

#endif
