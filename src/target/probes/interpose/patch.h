/* Hooks the functions of one loaded file that the loader cannot interpose. */
#ifndef TARGET_PROBES_INTERPOSE_PATCH_H
#define TARGET_PROBES_INTERPOSE_PATCH_H

#include <link.h>

#include "core/common.h"

/* Asks the recorder what to write, and writes it. No thread may be running the file's code. Returns
 * whether anything was written, after which the file must stay loaded. */
bool patch_file(const struct dl_phdr_info *loaded);

#endif
