/* glibc's own dlsym, past the wrapper that the ggml probe exports. */
#ifndef TARGET_PROBES_INTERPOSE_REAL_DLSYM_H
#define TARGET_PROBES_INTERPOSE_REAL_DLSYM_H

typedef void *dlsym_function(void *handle, const char *name);

dlsym_function *glibc_dlsym(void);

/* Calls it, with RTLD_NEXT counting from this probe. */
void *real_dlsym(void *handle, const char *name);

#endif
