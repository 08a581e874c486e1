/* What every Sonde header needs: the version, linkage, and the switch that says "recording". */
#ifndef SONDE_BASE_H
#define SONDE_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SONDE_VERSION "0.2.0"

#ifdef __cplusplus
#define SONDE_EXTERN extern "C" __attribute__((visibility("default")))
#else
#define SONDE_EXTERN extern __attribute__((visibility("default")))
#endif

/* Spares the hottest calls a jump, where the compiler can. */
#if __has_attribute(noplt) && !defined(SONDE_DISABLE)
#define SONDE_HOT_ __attribute__((noplt))
#else
#define SONDE_HOT_
#endif

/* Define SONDE_DISABLE to compile Sonde out. Every call then becomes an empty inline function,
 * which returns what its SONDE_OR() says. Macro arguments are not evaluated, and the program needs
 * no libsonde. */
#ifdef SONDE_DISABLE
#define SONDE_API static inline
/* clang-format off */
#define SONDE_OR(...) { return __VA_ARGS__; } struct sonde_compiled_out_
/* clang-format on */
#else
#define SONDE_API SONDE_EXTERN
#define SONDE_OR(...)
#endif

/* Around declarations whose compiled-out bodies ignore their parameters. */
#define SONDE_DECLARATIONS_BEGIN \
    _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Wunused-parameter\"")
#define SONDE_DECLARATIONS_END _Pragma("GCC diagnostic pop")

#ifdef SONDE_DISABLE
#define SONDE_RECORDING() false
#else
/* Read it through SONDE_RECORDING(); never write it. */
SONDE_API int sonde_active;
#define SONDE_RECORDING() __builtin_expect(__atomic_load_n(&sonde_active, __ATOMIC_RELAXED) != 0, 0)
#endif

/* SONDE_RECORDING() as a function, for other languages. */
SONDE_API bool sonde_recording(void) SONDE_OR(false);

#endif
