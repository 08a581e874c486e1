/* What the probe, `sonde record` and `sonde doctor` agree on about watching Python. */
#ifndef CORE_PYTHON_H
#define CORE_PYTHON_H

#include <stdlib.h>

#include "core/common.h"

/* With the value "off", Python's runtimes are left alone. */
#define PYTHON_VARIABLE "SONDE_PYTHON"
#define PYTHON_OFF "off"

/* What the probe runs, from the probes' folder. */
#define PYTHON_LAUNCHER "python/sonde/_launch.py"

#define PYTHON_OLDEST "3.10"
#define PYTHON_TOO_OLD "Sonde needs Python " PYTHON_OLDEST " or later to watch it."

static const struct python_runtime {
    const char *name;
    const char *package;
    const char *extension; /* a pattern for the file that importing the package loads */
} PYTHON_RUNTIMES[] = {
    {"PyTorch", "torch", "*/torch/_C.*"},
    {"ONNX Runtime", "onnxruntime", "*/onnxruntime_pybind11_state.*"},
    {"vLLM", "vllm", "*/torch/_C.*"},
};

static inline bool python_is_off(void)
{
    const char *choice = getenv(PYTHON_VARIABLE);
    return choice && strcmp(choice, PYTHON_OFF) == 0;
}

/* `version` begins as "3.12.1" does. */
static inline bool python_is_too_old(const char *version)
{
    return strverscmp(version, PYTHON_OLDEST) < 0;
}

#endif
