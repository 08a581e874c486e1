/* Sets aside the program's floating-point mode while Sonde computes.
 *
 * The program may flush denormals, round in one direction or trap on Inf - Inf, and may read its
 * exception flags afterwards. <fenv.h> would do this job, but is part of libm. */
#ifndef CORE_TENSOR_FLOAT_MODE_H
#define CORE_TENSOR_FLOAT_MODE_H

#include "core/common.h"

struct float_mode {
    uint64_t control;
    uint64_t flags;
};

#if defined(__x86_64__)

enum {
    FLOAT_CONTROL_DEFAULT = 0x1F80, /* MXCSR with every exception masked */
    FLOAT_FLAG_BITS = 0x3F
};

static inline struct float_mode float_mode_read(void)
{
    uint32_t bits;
    __asm__ volatile("stmxcsr %0" : "=m"(bits) : : "memory");
    return (struct float_mode){bits & ~(uint32_t)FLOAT_FLAG_BITS, bits & FLOAT_FLAG_BITS};
}

static inline void float_mode_write(struct float_mode mode)
{
    uint32_t bits = (uint32_t)(mode.control | mode.flags);
    __asm__ volatile("ldmxcsr %0" : : "m"(bits) : "memory");
}

#elif defined(__aarch64__)

enum {
    FLOAT_CONTROL_DEFAULT = 0
};

static inline struct float_mode float_mode_read(void)
{
    struct float_mode mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode.control) : : "memory");
    __asm__ volatile("mrs %0, fpsr" : "=r"(mode.flags) : : "memory");
    return mode;
}

static inline void float_mode_write(struct float_mode mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(mode.control) : "memory");
    __asm__ volatile("msr fpsr, %0" : : "r"(mode.flags) : "memory");
}

#else
#error "Sonde supports x86-64 and arm64"
#endif

/* Returns the program's mode. Writing one stalls the CPU, so that is done only for a change. */
static inline struct float_mode float_mode_enter(void)
{
    struct float_mode theirs = float_mode_read();
    if (theirs.control != FLOAT_CONTROL_DEFAULT)
        float_mode_write((struct float_mode){FLOAT_CONTROL_DEFAULT, theirs.flags});
    return theirs;
}

/* Compilers move arithmetic across a change of mode, but not loads and stores. So the inputs must
 * be read from memory after entering, and `results` points to where the outputs were stored. */
static inline void float_mode_leave(struct float_mode theirs, const void *results)
{
    __asm__ volatile("" : : "r"(results) : "memory");
    struct float_mode ours = float_mode_read();
    if (ours.control != theirs.control || ours.flags != theirs.flags)
        float_mode_write(theirs);
}

/* __builtin_sqrt() would leave a call into libm, to set errno. */
static inline double square_root(double value)
{
#ifdef __x86_64__
    __asm__("sqrtsd %0, %0" : "+x"(value));
#else
    __asm__("fsqrt %d0, %d0" : "+w"(value));
#endif
    return value;
}

#endif
