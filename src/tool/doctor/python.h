/* What can be watched in a Python, by that interpreter's own account. */
#ifndef TOOL_DOCTOR_PYTHON_H
#define TOOL_DOCTOR_PYTHON_H

#include "tool/base/vector.h"
#include "tool/doctor/program.h"

struct python_package {
    const char *name;
    const char *detail; /* its folder, or why it would not be recorded */
    bool is_recorded;
};

struct python_survey {
    const char *version; /* NULL if the interpreter did not say */
    VECTOR(struct python_package) packages;
    struct diagnosis obstacle;
};

/* Starts `program->python`, but not the script, and imports none of the packages. */
struct python_survey python_survey(const struct program *program);

#endif
