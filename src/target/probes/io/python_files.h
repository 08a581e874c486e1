/* Tells the thousands of files that Python reads for its imports from those that matter to a run.
 */
#ifndef TARGET_PROBES_IO_PYTHON_FILES_H
#define TARGET_PROBES_IO_PYTHON_FILES_H

#include "core/common.h"

/* Whether this process is a Python, and the file holds a module or describes a package. */
bool is_python_import(struct text path);

#endif
