/* Starts Sonde's Python package in a process, at the moment when it imports a known runtime.
 *
 * Python asks dlsym() for an extension's entry point with the interpreter's lock held, and may run
 * any code next. So no variable, path or site hook is needed, and a Python that imports no such
 * runtime runs none of Sonde's Python. */
#ifndef TARGET_PROBES_PYTHON_LAUNCH_H
#define TARGET_PROBES_PYTHON_LAUNCH_H

#include <stdbool.h>

/* For each dlsym() on a handle. Returns false if Python was interrupted meanwhile, as by Ctrl-C.
 * dlsym() must then return NULL, and the import raises that exception. */
bool python_looks_up(void *handle, const char *name);

#endif
