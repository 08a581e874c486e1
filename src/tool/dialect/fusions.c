/* The fusions of the CPU, Vulkan and CUDA. */
#include "tool/dialect/fusions.h"

#include <fnmatch.h>

#include "tool/dialect/backends.h"

enum {
    LONGEST_FUSION = 8,
    ANY_ROWS = 0
};

#define GATE "*GLU*"
#define ACTIVATION "@(SILU|GELU|SIGMOID|SOFTPLUS|RELU|TANH)"
#define LIKE_CUDA "@(CUDA|ROCm|MUSA)*"

/* The names are patterns of a shell. A backend may stop after any of the ops. An ADD at the
 * start stands for any number of them. */
static const struct fusion {
    const char *devices;
    int64_t most_rows;
    const char *ops[LONGEST_FUSION];
} fusions[] = {
    {"*", ANY_ROWS, {"RMS_NORM", "MUL", "ROPE", "SET_ROWS"}},
    {"*", ANY_ROWS, {"?(RMS_)NORM", "MUL", "ADD", "MUL"}},
    {"*", ANY_ROWS, {"RMS_NORM", "@(SCALE|SET_ROWS)"}},
    {"*", ANY_ROWS, {"ROPE", "SET_ROWS"}},
    {"*", ANY_ROWS, {"ADD"}},
    {"Vulkan*", 1, {"ADD", "RMS_NORM", "MUL"}}, /* the ADD's kernel sums the squares for the norm */
    {"*", ANY_ROWS, {ACTIVATION, "@(MUL|SQR|SQRT)"}},
    {"*", ANY_ROWS, {"SSM_CONV", "ADD", "SILU"}},
    {"*", ANY_ROWS, {"SSM_CONV", "SILU"}},
    {"*", ANY_ROWS, {"SOFT_MAX", "ARGSORT", "GET_ROWS", "SUM_ROWS", "CLAMP", "DIV", "SCALE"}},
    {"*", ANY_ROWS, {"SIGMOID", "ADD", "ARGSORT", "GET_ROWS", "SUM_ROWS", "CLAMP", "DIV", "SCALE"}},
    {"*", ANY_ROWS, {"ARGSORT", "GET_ROWS", "SOFT_MAX"}},
    {"*", 1, {"MUL_MAT", "ADD", "ADD"}},
    {"*", 8, {"MUL_MAT_ID", "ADD_ID", "MUL"}},
    {"*", ANY_ROWS, {"MUL_MAT_ID", "MUL"}},
    {LIKE_CUDA, ANY_ROWS, {"SCALE", "TANH", "SCALE"}},
    {LIKE_CUDA, 1, {"MUL_MAT?(_ID)", "MUL_MAT?(_ID)", GATE}},
    {LIKE_CUDA, 1, {"MUL_MAT?(_ID)", "ADD?(_ID)", "MUL_MAT?(_ID)", "ADD?(_ID)", GATE}},
};

static const struct fusion cpu_fusion = {"CPU", ANY_ROWS, {"RMS_NORM", "MUL"}};

static bool begins_with(const struct fusion *fusion, const char *backend, const char *const *ops,
                        size_t count, int64_t rows)
{
    if (count > LONGEST_FUSION || (fusion->most_rows != ANY_ROWS && rows > fusion->most_rows))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (!fusion->ops[i] || fnmatch(fusion->ops[i], ops[i], FNM_EXTMATCH) != 0)
            return false;
    }
    return fnmatch(fusion->devices, backend, FNM_EXTMATCH) == 0;
}

bool fusion_begins_with(const char *backend, const char *const *ops, size_t count, int64_t rows)
{
    if (!backend_is_device(text_of(backend)))
        return begins_with(&cpu_fusion, backend, ops, count, rows);
    for (; count > 1 && strcmp(ops[0], "ADD") == 0 && strcmp(ops[1], "ADD") == 0; count--)
        ops++;
    for (size_t i = 0; i < COUNT_OF(fusions); i++) {
        if (begins_with(&fusions[i], backend, ops, count, rows))
            return true;
    }
    return false;
}
