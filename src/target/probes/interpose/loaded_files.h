/* Offers each loaded file for patching, once, before its code can run.
 *
 * The program and the libraries that it links are offered as it starts. One that it opens later is
 * offered at the first dlsym() on its handle, until which the program knows none of its functions.
 */
#ifndef TARGET_PROBES_INTERPOSE_LOADED_FILES_H
#define TARGET_PROBES_INTERPOSE_LOADED_FILES_H

/* That library, and all that it needs. */
void offer_opened_library(void *handle);

#endif
